"""Checking new values against the outline of the training data."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import FitWarning, Problems, quoted
from ebmlib.models.inputs import numbers
from ebmlib.models.preprocessing import Recipe
from ebmlib.readers.plausibility import HIGHEST_SCORE, Range

type Ranges = list[tuple[Any, Range]]
MANY_ROWS, SOME_ROWS = 10, 5
_IN_PYTHON = "If it is right as it is, set check_units=False."


def in_other_units(values: np.ndarray, usual: Range) -> bool:
    """Whether a column's typical value is past belief. Few rows must be further out than many."""
    values = values[~np.isnan(values)]
    if not len(values):
        return False
    lower, median, upper = np.quantile(values, [0.05, 0.5, 0.95])
    span, many = usual.high - usual.low, len(values) >= MANY_ROWS
    if many and span > 0 and not usual.whole and 0 < upper - lower < span / 50:
        return True
    if many and span > 0 and min(median - lower, upper - median) > 5 * span:
        return True
    if usual.low <= median <= usual.high:
        return False
    poor_score = usual.whole and usual.high <= HIGHEST_SCORE and (values % 1 == 0).all()
    if len(values) >= SOME_ROWS and usual.low > 0 and not usual.signed and not poor_score:
        # Halved or doubled, as one side is against both: hardly a value is like any in training.
        if upper < usual.low - span / 5 and median < usual.median / 1.8:
            return True
        if lower > usual.high + span / 2 and median > usual.median * 1.8:
            return True
    if usual.low <= 0 or usual.signed:
        return bool(span > 0 and abs(median - usual.median) > (3 if many else 20) * span)
    if median < usual.low and poor_score:
        return False
    if many:
        near = abs(median - usual.median) < 4 * span
        return not (near and usual.median / 2.5 < median < usual.median * 2.5)
    return not usual.low / 5 < median < usual.high * 5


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


def listed(rows: pd.Index) -> str:
    """The first few rows, for a note."""
    return f"row {', '.join(map(str, rows[:5]))}{', ...' if len(rows) > 5 else ''}"


def wild_notes(wild: pd.DataFrame, ranges: Ranges, fate: str = "left out") -> list[str]:
    """Rows are given by position or file row, and values not at all, as notes reach reports."""
    notes = []
    for name, usual in ranges:
        if count := wild[name].sum():
            notes.append(
                f"{name!r} has {count} value(s) far outside all training data, which mostly lay "
                f"between {usual.low:.4g} and {usual.high:.4g} "
                f"({listed(wild.index[wild[name]])}). They are {fate}. Check them for typing "
                "errors, codes and other units."
            )
    return notes


def blank_notes(table: pd.DataFrame, recipes: list[Recipe]) -> list[str]:
    """Which measurements can't be used for lack of a divisor, a covariate or a site."""
    lost: dict[Any, dict[Any, np.ndarray]] = {}
    for recipe in recipes:
        for name in recipe.inputs[1:]:
            known = recipe.offsets_for(table, name) if name in recipe.strays else table[name]
            if (rows := np.asarray(pd.isna(known) & table[recipe.column].notna())).any():
                lost.setdefault(name, {})[recipe.column] = rows
    notes = []
    for name, markers in lost.items():
        rows = table.index[np.any(list(markers.values()), axis=0)]
        notes.append(
            f"{len(rows)} row(s) have no usable {name!r} ({listed(rows)}), so they are staged "
            f"without {quoted(markers)}. Their stages may be far off until it is filled in."
        )
    return notes


def check_columns(table: pd.DataFrame, ranges: Ranges, from_study: bool) -> None:
    """For a Python caller. A handful of rows may be someone asking "what if?", and so pass."""
    check_ranges(table, ranges, _IN_PYTHON, SOME_ROWS if from_study else MANY_ROWS)


def screened(table: pd.DataFrame, ranges: Ranges, recipes: list[Recipe]) -> pd.DataFrame:
    """A Python caller's table without its wild values, of which it is warned.

    A row that has nothing else can only be a "what if?", and stays as it is.
    """
    named = not pd.api.types.is_integer_dtype(table.index)  # the labels may be people's IDs
    numbered = table.reset_index(drop=True) if named else table
    wild = wild_cells(numbered, ranges)
    others = (table[wild.columns].notna().to_numpy() & ~wild.to_numpy()).any(axis=1)[:, None]
    dropped = wild & np.broadcast_to(others, wild.shape)
    notes = wild_notes(dropped, ranges, "left out, unless you set check_units=False")
    notes += wild_notes(wild & ~dropped, ranges, "used, as their rows have no other")
    for note in notes + blank_notes(numbered, recipes):
        warnings.warn(note, FitWarning, stacklevel=4)
    return without(table, dropped)
