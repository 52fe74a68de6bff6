"""Checking what a caller passes as X, and as one value for each of its rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers.names import find_columns, fold_text


def as_table(X: Any, columns: list[Any] | None = None) -> pd.DataFrame:
    """Any library's frame by its names, a Series or dict as one row, an array under `columns`."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series | dict) and not hasattr(X, "toarray"):  # one sparse kind is a dict
        return pd.DataFrame([X])
    if not isinstance(X, np.ndarray):
        import narwhals

        frame = narwhals.from_native(X, pass_through=True, eager_only=True)
        if isinstance(frame, narwhals.DataFrame):
            return frame.to_pandas()
    from sklearn.utils import check_array

    try:
        width = check_array(X, dtype=None, ensure_all_finite=False).shape[1]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X must be a DataFrame, or an array with a row per subject. {error}"
        ) from None
    if columns and width != len(columns):
        raise InputError(
            f"X has {width} features, but the model is expecting {len(columns)} features as input."
        )
    return pd.DataFrame(X, columns=columns)


def has_names(columns: Iterable[Any]) -> bool:
    """As scikit-learn has it: only strings are feature names."""
    return all(isinstance(name, str) for name in columns)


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
    if cells.dtype.kind == "c":
        raise InputError(f"Column {quoted([column])} holds complex numbers.")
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


def folded(labels: Any) -> pd.Series:
    """Labels in the form in which they are matched. A missing one is None."""
    codes, distinct = pd.factorize(np.asarray(labels, object))
    return pd.Series(np.array([*map(fold_text, distinct), None], object)[codes], dtype=object)


def is_labelled(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | pd.Series)


def check_one_row_each(index: pd.Index) -> None:
    """Refuse an index that shows visits. Bare numbers may repeat, as they do after `pd.concat`."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    bare = index.names == [None] and pd.api.types.is_integer_dtype(index)
    if not bare and not any(level.is_unique for level in levels):
        raise InputError(
            "X's index repeats, so its rows seem to be visits, and the fit takes one row per "
            "subject. Keep the baselines. If all are different people, reset the index."
        )


def per_row(values: Any, X: Any, what: str) -> np.ndarray:
    """One value for each row of X: by label if both have an index, and else by position."""
    if np.shape(values) != (len(X),):
        raise InputError(f"{what} must hold one value for each of the table's {len(X)} rows.")
    if is_labelled(values) and is_labelled(X) and not values.index.equals(X.index):
        if not (values.index.is_unique and X.index.is_unique and X.index.isin(values.index).all()):
            raise InputError(
                f"The index of {what} doesn't match that of X. Give both the same one or, if their "
                f"rows are in the same order, pass {what}.to_numpy()."
            )
        values = values.loc[X.index]
    return np.asarray(values)


def as_mask(values: Any, X: Any, what: str) -> np.ndarray:
    mask = np.ones(len(X), bool) if values is None else per_row(values, X, what)
    if mask.dtype != bool:
        raise InputError(f"{what} must hold True or False for each row.")
    if mask.sum() < 2:
        raise InputError(f"{what} selects {mask.sum()} subjects, too few to learn an order from.")
    return mask
