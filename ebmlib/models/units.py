"""Checking new values against the outline of the training data."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import FitWarning, Problems
from ebmlib.models.inputs import numbers
from ebmlib.readers.plausibility import MANY_ROWS, SOME_ROWS, Range, in_other_units

type Ranges = list[tuple[Any, Range]]
_IN_PYTHON = "If it is right as it is, set check_units=False."


def check_ranges(table: pd.DataFrame, ranges: Ranges, remedy: str, n_distinct: int = 0) -> None:
    """Refuse a column that is in other units, if it has at least `n_distinct` values."""
    problems = Problems()
    for name, usual in ranges:
        with problems.gather():
            values = numbers(table, name)
            if len(pd.unique(values[:5000])) >= n_distinct and in_other_units(values, usual):
                problems.add(
                    f"Column {name!r} seems to be in other units: its median is "
                    f"{np.nanmedian(values):.4g}, while the training values mostly lay between "
                    f"{usual.low:.4g} and {usual.high:.4g}. Convert it. {remedy}"
                )
    problems.check()


def wild_cells(table: pd.DataFrame, ranges: Ranges) -> pd.DataFrame:
    """Where a value lies far outside all of the training data. No other row has a say."""
    wild = {name: usual.excludes(numbers(table, name)) for name, usual in ranges}
    return pd.DataFrame(wild, table.index)


def without(table: pd.DataFrame, wild: pd.DataFrame) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name in wild.columns[wild.any()]:
        table[name] = np.where(wild[name], np.nan, numbers(table, name))
    return table


def wild_notes(wild: pd.DataFrame, ranges: Ranges, fate: str = "left out") -> list[str]:
    """Rows are given by position or file row, and values not at all, as notes reach reports."""
    notes = []
    for name, usual in ranges:
        if count := wild[name].sum():
            rows = ", ".join(map(str, wild.index[wild[name]][:5]))
            notes.append(
                f"{name!r} has {count} value(s) far outside all training data, which mostly lay "
                f"between {usual.low:.4g} and {usual.high:.4g} (row {rows}"
                f"{', ...' if count > 5 else ''}). They are {fate}. Check them for typing errors, "
                "codes and other units."
            )
    return notes


def check_columns(table: pd.DataFrame, ranges: Ranges, from_study: bool) -> None:
    """For a Python caller. A handful of rows may be someone asking "what if?", and so pass."""
    check_ranges(table, ranges, _IN_PYTHON, SOME_ROWS if from_study else MANY_ROWS)


def screened(table: pd.DataFrame, ranges: Ranges) -> pd.DataFrame:
    """A Python caller's table without its wild values, of which it is warned.

    A row that has nothing else can only be a "what if?", and stays as it is.
    """
    wild = wild_cells(table, ranges)
    if not wild.any(axis=None):
        return table
    if not pd.api.types.is_integer_dtype(table.index):  # the labels may be people's IDs
        wild = wild.reset_index(drop=True)
    others = (table[wild.columns].notna().to_numpy() & ~wild.to_numpy()).any(axis=1)[:, None]
    dropped = wild & np.broadcast_to(others, wild.shape)
    kept = wild & ~dropped
    notes = wild_notes(dropped, ranges, "left out, unless you set check_units=False")
    for note in notes + wild_notes(kept, ranges, "used, as their rows have no other"):
        warnings.warn(note, FitWarning, stacklevel=4)
    return without(table, dropped)
