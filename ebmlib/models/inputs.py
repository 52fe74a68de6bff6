"""Checking what a caller passes as X, and as one value for each of its rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers.names import find_columns


def as_table(X: Any, columns: list[Any] | None = None) -> pd.DataFrame:
    """A DataFrame as it is; a Series or dict of one subject as a row; an array under `columns`."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series | dict):
        return pd.DataFrame([X])
    if np.ndim(X) != 2 or (columns and np.shape(X)[1] != len(columns)):
        width = len(columns) if columns else "biomarkers"
        raise InputError(f"X must be a DataFrame or an array of (subjects, {width}).")
    return pd.DataFrame(X, columns=columns)


def match_columns(table: pd.DataFrame, wanted: Iterable[Any]) -> pd.DataFrame:
    """The wanted columns, under the wanted names."""
    names = list(dict.fromkeys(wanted))
    found = find_columns(list(table.columns), names)
    if absent := [name for name in names if name not in found]:
        raise InputError(
            f"The table has no column {quoted(absent)}. Its columns are {quoted(table.columns)}. "
            "If a biomarker wasn't measured, add it as an empty column."
        )
    return table.iloc[:, list(found.values())].set_axis(names, axis=1)


def numbers(table: pd.DataFrame, column: Any, positive: bool = False) -> np.ndarray:
    """A column as floats, or an error that names the first row that isn't one."""
    cells = table[column]
    parsed = cells if cells.dtype == float else pd.to_numeric(cells, errors="coerce")
    values: np.ndarray = parsed.to_numpy(float, na_value=np.nan)
    bad = np.isinf(values)
    if parsed is not cells:
        bad |= (np.isnan(values) | (cells.dtype.kind in "mM")) & cells.notna().to_numpy()
    if positive:
        bad |= values <= 0
    if bad.any():
        row = int(bad.argmax())
        need = "above zero, to be logged or divided by" if positive else "a finite number"
        raise InputError(
            f"Column {quoted([column])}, row {table.index[row]}: {quoted([cells.iloc[row]])} "
            f"must be {need}. Correct it, or mark it as missing."
        )
    return values


def per_row(values: Any, table: pd.DataFrame, what: str) -> np.ndarray:
    """One value for each row. A Series with the table's index in another order is aligned."""
    if isinstance(values, pd.Series) and not values.index.equals(table.index):
        unique = values.index.is_unique and table.index.is_unique
        if unique and len(values) == len(table) and table.index.isin(values.index).all():
            values = values.loc[table.index]
    array = np.asarray(values)
    if array.shape != (len(table),):
        raise InputError(f"{what} must hold one value for each of the table's {len(table)} rows.")
    return array


def as_mask(values: Any, table: pd.DataFrame, what: str) -> np.ndarray:
    mask = np.ones(len(table), bool) if values is None else per_row(values, table, what)
    if mask.dtype != bool:
        raise InputError(f"{what} must hold True or False for each row.")
    if mask.sum() < 2:
        raise InputError(f"{what} selects {mask.sum()} subjects, too few to learn an order from.")
    return mask
