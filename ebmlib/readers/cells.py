"""From cells as people type them to numbers and labels."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ebmlib.errors import InputError, quoted
from ebmlib.readers.names import fold_name, fold_text
from ebmlib.readers.plausibility import Range

TEXT = pd.ArrowDtype(pa.string())
_BLANKS = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", ".", "-", "--"]
_BLANKS += ["\u2013", "\u2014"]  # en and em dashes
_SPACES = " \t\r\n\u00a0\u202f\u2009\u200b\ufeff"
_LIMIT = "^[<>\u2264\u2265]=?"
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 could be a thousand or one
_DECIMAL = {
    mark: rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+(?:[{mark}]\d*)?"  # with thousands
    rf"|(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][+-]?\d+)?)"
    for mark, other in (".,", ",.")
}
_NOT_A_NUMBER = "isn't a number. Correct it, or declare it as `missing` in the study file."
_STATE_MARK = 'give "." or "," as `decimal` in the study file.'


def _holds_text(cells: pd.Series) -> bool:
    return bool(cells.dtype == TEXT or not pd.api.types.is_numeric_dtype(cells))


def as_text(cells: pd.Series) -> pd.Series:
    """Trimmed text, missing where blank. A spreadsheet's 7.0 is written 7."""
    if cells.dtype != TEXT:
        codes, distinct = pd.factorize(cells)
        words = [fold_name(value) if isinstance(value, float) else str(value) for value in distinct]
        cells = pd.Series(
            pa.array([*words, None], pa.string()).take(codes % (len(words) + 1)),
            cells.index,
            TEXT,
            cells.name,
        )
    text = cells.str.strip(_SPACES)
    return text.mask((text == "").fillna(False))


def without_blanks(text: pd.Series, missing: Iterable[Any] = ()) -> pd.Series:
    return text.mask(text.str.lower().isin([*_BLANKS, *map(fold_name, missing)]))


def refuse(cells: pd.Series, bad: Any, complaint: str) -> None:
    """Raise for the first bad cell, and count the others."""
    if (bad := np.asarray(bad, bool)).any():
        found = cells[bad]
        others = f" (and {len(found) - 1} more rows)" if len(found) > 1 else ""
        value = "a blank" if pd.isna(found.iloc[0]) else quoted([found.iloc[0]])
        raise InputError(
            f"Column {cells.name!r}, row {found.index[0]}{others}: {value} {complaint}"
        )


def read_labels(
    cells: pd.Series, missing: Iterable[Any] = (), known: Iterable[Any] = ()
) -> pd.Series:
    """Categories, each in one spelling: that in `known`, or else its commonest."""
    text, spelling = as_text(cells), {fold_text(label): str(label) for label in known}
    blank = {*_BLANKS, *map(fold_text, missing)} - set(spelling)
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    mapping = {}
    for label in counts.index:
        key = fold_text(label)
        mapping[label] = None if key in blank else spelling.setdefault(key, label)
    return text.astype(object).map(mapping).astype(object)


def _tidy_digits(text: pd.Series) -> pd.Series:
    """Without a limit's sign, and without spaces or apostrophes between thousands."""
    digits = pc.replace_substring_regex(pa.array(text), _LIMIT + " *", "")
    grouped = "(\\d)[ '\u2019\u00a0\u202f\u2009](\\d{3})"
    for pattern, replacement in (("\u2212", "-"), (grouped, r"\1\2"), (grouped, r"\1\2")):
        digits = pc.replace_substring_regex(digits, pattern, replacement)
    return pd.Series(digits, text.index, TEXT)


def _matches(text: pd.Series, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(pa.array(text), f"^(?:{pattern})$").fill_null(False))


def _marks_shown(cells: pd.Series) -> set[str]:
    """The decimal marks that a column's values prove."""
    if not _holds_text(cells):
        return set()
    if cells.dtype != TEXT:
        cells = cells[[isinstance(value, str) for value in cells]]
    text = _tidy_digits(as_text(cells).drop_duplicates())
    point, comma = _matches(text, _DECIMAL["."]), _matches(text, _DECIMAL[","])
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _floats(text: pd.Series, decimal_comma: np.ndarray | bool) -> np.ndarray:
    from_comma = text.str.replace(".", "").str.replace(",", ".")
    plain = from_comma.where(np.broadcast_to(decimal_comma, len(text)), text.str.replace(",", ""))
    return np.array(pa.array(plain).cast(pa.float64()))


@dataclass
class NumberReader:
    """Reads a table's number columns, which settle the decimal mark between them."""

    cells: pd.DataFrame
    separator: str | None
    stated: str | None  # the decimal mark
    usual: dict[Any, Range] = field(default_factory=dict)  # a saved model's ranges
    notes: dict[Any, str] = field(default_factory=dict)  # by column

    @cached_property
    def _shown(self) -> set[str]:
        return set().union(*(_marks_shown(column) for _, column in self.cells.items()))

    def _mark(self, cells: pd.Series) -> str | None:
        """The column's decimal mark: as stated, or as it or else the table shows, if they agree."""
        shown = _marks_shown(cells)
        if self.stated:
            return self.stated if self.stated in shown or not shown else None
        if len(shown := shown or self._shown) == 1:
            return next(iter(shown))
        # Only where semicolons or other commas hint at it can a point be a thousands mark.
        commas = as_text(cells).str.contains(",", regex=False).any()
        return None if self.separator == ";" or commas else "."

    def _with_comma(self, cells: pd.Series, open_cells: pd.Series) -> Any:
        """Which of the cells like 1,234 have a decimal comma."""
        mark = self._mark(cells)
        settled = np.full(len(open_cells), mark is not None)
        comma = np.full(len(open_cells), mark == ",")
        if (usual := self.usual.get(cells.name)) and not self.stated:
            # The readings are 1,000 times apart, so other rows can't sway a stage by their marks.
            wild = {sign: usual.excludes(_floats(open_cells, sign == ",")) for sign in ".,"}
            telling = wild["."] != wild[","]
            refuse(
                open_cells,
                telling & settled & (comma != wild["."]),
                "is 1,000 times off the training data, as this file's decimal mark reads it. "
                f"Check its unit, or {_STATE_MARK}",
            )
            comma, settled = np.where(telling, wild["."], comma), settled | telling
        refuse(
            open_cells,
            ~settled,
            f"could have a decimal or a thousands mark. Use one mark throughout, and {_STATE_MARK}",
        )
        return comma

    def _parse(self, cells: pd.Series, missing: Sequence[Any], complaint: str) -> np.ndarray:
        if not _holds_text(cells):
            return np.asarray(cells.to_numpy(float, na_value=np.nan))
        if self.separator == "," and self.stated != "," and cells.dtype == TEXT:
            with suppress(pa.ArrowInvalid):  # most large files hold plain numbers and blanks
                plain = pa.array(cells)
                blank = pc.is_in(plain, pa.array(["", "NA"]))
                return np.asarray(pc.if_else(blank, None, plain).cast(pa.float64()))
        typed = without_blanks(as_text(cells), missing)
        if count := typed.str.contains(_LIMIT).sum():
            note = f"{cells.name}: {count} value(s) written with < or > were read as the limit."
            self.notes[cells.name] = note
        text = _tidy_digits(typed).rename(cells.name)
        point, comma = _matches(text, _DECIMAL["."]), _matches(text, _DECIMAL[","])
        refuse(typed, typed.notna().to_numpy() & ~point & ~comma, complaint)
        either = _matches(text, _EITHER)
        if cells.dtype != TEXT:  # a cell that a spreadsheet holds as a number needs no guess
            either &= np.array([isinstance(value, str) for value in cells], bool)
        comma &= ~point
        if either.any():
            comma[either] = self._with_comma(cells, text[either])
        return _floats(text, comma)

    def read(
        self, cells: pd.Series, missing: Sequence[Any] = (), complaint: str = _NOT_A_NUMBER
    ) -> pd.Series:
        """Floats. `<80` and `>1700` are read as the limit, and counted in `notes`."""
        values = self._parse(cells, missing, complaint)
        refuse(cells, np.isinf(values), "isn't a finite number. Correct it, or leave it blank.")
        codes = pd.to_numeric(list(map(fold_text, missing)), errors="coerce")
        values = np.where(np.isin(values, codes), np.nan, values)
        return pd.Series(values, cells.index, name=cells.name)


def mostly_numbers(cells: pd.Series, missing: Iterable[Any] = ()) -> bool:
    if not _holds_text(cells):
        return True
    counts = cells.value_counts()
    text = without_blanks(as_text(pd.Series(counts.index)), missing)
    numeric = _matches(_tidy_digits(text), "|".join(_DECIMAL.values()))
    return bool(counts[numeric].sum() > counts[text.notna().to_numpy()].sum() / 2)
