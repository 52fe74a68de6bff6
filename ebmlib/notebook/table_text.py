"""A table's numbers and headings as a journal would print them."""

import re
from typing import Any

import pandas as pd

MAX_ROWS = 200


def _number(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _with_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """Fold `x_low` and `x_high` into `x`, as a journal would print them."""
    table = table.copy()
    for name in list(table):
        ends = [f"{name}_low", f"{name}_high"]
        if set(ends) <= set(table):
            middle, low, high = (
                table[column].astype(object).map(_number) for column in (name, *ends)
            )
            to = " to " if low.astype(str).str.startswith("-").any() else "\u2013"
            table[name] = middle.mask(low != "", middle + " (" + low + to + high + ")")
            table = table.drop(columns=ends)
    return table


def heading(column: Any) -> str:
    """Our own column names in words. Any other name is a user's, and stays as it is."""
    if not re.fullmatch("[a-z_]+", str(column)):
        return str(column)
    spelt = {"auc": "AUC", "ess": "ESS", "rhat": "R-hat", "sd": "SD"}
    spelt |= {"kaplan": "Kaplan", "meier": "Meier"}
    return " ".join(spelt.get(word, word) for word in column.split("_"))


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """The first MAX_ROWS rows, with any named index as columns."""
    flat = _with_intervals(table.reset_index() if any(table.index.names) else table)
    return flat.head(MAX_ROWS).astype(object).map(_number).rename_axis(columns=None)
