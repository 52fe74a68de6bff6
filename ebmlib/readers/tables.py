"""A table's cells, without what spreadsheets add to them, and read column by column."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ebmlib.errors import quoted
from ebmlib.readers import cells, formats
from ebmlib.readers.names import find_columns, fold_name, fold_text, stem_and_visit, words
from ebmlib.readers.plausibility import Range

type Source = Path | pd.DataFrame
type Items = Sequence[Any]
RESHAPE = "Reshape it to one row per subject and visit, with one column per biomarker."
_NO_NUMBER = "isn't a number. Correct it, or declare it as `missing` in the study file."
_SUMMARIES = ["total", "grand total", "sum", "mean", "average", "median", "sd", "min", "max"]
_ERRORS = ["#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#N/A", "#SPILL!", "#CALC!"]


@dataclass
class Layout:
    """How to read a study's table. A saved model keeps it, to read new tables alike."""

    kinds: dict[str, str]  # column: "number", "category", or "either" to let its values decide
    subject: str | None = None
    diagnosis: str | None = None
    months: str | None = None
    date: str | None = None
    time: str | None = None
    time_unit: str | None = None
    diagnoses: list[Any] = field(default_factory=list)
    missing: list[Any] = field(default_factory=list)
    own_missing: dict[str, list[Any]] = field(default_factory=dict)  # [] says that it has none
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    onset: str | None = None
    onset_flag: str | None = None
    flag_values: dict[str, list[Any]] = field(default_factory=dict)  # for control, patient, ignore

    @property
    def clock(self) -> str | None:
        """The column that says when a visit took place."""
        return self.months or self.date or self.time

    @property
    def columns(self) -> list[str]:
        names = (self.subject, self.diagnosis, self.clock, self.onset, self.onset_flag, *self.kinds)
        return [name for name in names if name]

    def codes(self, column: str) -> list[Any]:
        return [*self.missing, *self.own_missing.get(column, [])]


@dataclass
class Table:
    """The wanted columns of a file, under the names and in the layout that were asked for."""

    sheet: formats.Sheet  # with all of the file's columns
    layout: Layout
    cells: pd.DataFrame
    value_labels: dict[str, dict[Any, str]]
    usual: dict[str, Range] = field(default_factory=dict)  # a saved model's ranges
    notes: list[str] = field(default_factory=list)

    def labelled(self, name: str, known: Items = ()) -> pd.Series:
        """An SPSS or Stata column by its value labels, but for the codes that are `known`."""
        named, labels = set(map(fold_text, known)), self.value_labels[name]
        labels = {code: label for code, label in labels.items() if fold_text(code) not in named}
        return self.cells[name].astype(object).replace(labels) if labels else self.cells[name]

    def numbers(self, column: pd.Series, missing: Items = (), fault: str = _NO_NUMBER) -> pd.Series:
        """Floats. `<80` and `>1700` are read as the limit, and counted in `notes`."""
        values = self._parse(column, missing, fault)
        cells.refuse(column, np.isinf(values), "isn't a finite number. Correct it, or blank it.")
        codes = pd.to_numeric(list(map(fold_text, missing)), errors="coerce") if missing else []
        values = np.where(np.isin(values, codes), np.nan, values)
        return pd.Series(values, column.index, name=column.name)

    def _parse(self, column: pd.Series, missing: Items, fault: str) -> Any:
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(float, na_value=np.nan)
        if self.sheet.separator == "," and self.layout.decimal != ",":
            with suppress(pa.ArrowInvalid):  # most large files hold plain numbers and blanks
                blank = pc.is_in(text := pa.array(column, pa.string()), pa.array(["", "NA"]))
                return np.asarray(pc.if_else(blank, None, text).cast(pa.float64()))
        typed = cells.filled(self.without_errors(column), missing)
        read = cells.readings(column).where(typed.notna(), axis=0)
        cells.refuse(typed, typed.notna() & read.isna().all(axis=1), fault)
        if count := typed.str.contains(cells.LIMIT).sum():
            note = f"{column.name}: {count} value(s) written with < or > were read as the limit."
            self.notes.append(note)
        doubtful = (read["."] - read[","]).abs() > 0  # such as 1,234
        mark = self._decimal_mark(column) if doubtful.any() else None
        usual = None if self.layout.decimal else self.usual.get(str(column.name))
        if mark:  # the readings are 1,000 times apart, so a saved model's range shows a wrong one
            wild = read.apply(usual.excludes, raw=True) if usual else read.isna()
            doubtful &= wild[mark] & ~wild.all(axis=1)
        remedy = 'Use one mark throughout, and give "." or "," as `decimal` in the study file.'
        cells.refuse(typed, doubtful, f"could have a decimal or a thousands mark. {remedy}")
        return read[mark or "."].fillna(read.max(axis=1))

    def without_errors(self, column: pd.Series) -> pd.Series:
        """With blanks in place of #REF! and the like, which are counted in `notes`."""
        if pd.api.types.is_string_dtype(column.dtype) and (broken := column.isin(_ERRORS)).any():
            first = f"such as {column[broken].iloc[0]} in row {broken.idxmax()}"
            count = f"{column.name}: {broken.sum()} spreadsheet error(s)"
            self.notes.append(f"{count}, {first}, were read as missing.")
            return column.mask(broken)
        return column

    @cached_property
    def _marks_shown(self) -> set[str]:
        measured = self.cells.drop(columns=[self.layout.subject], errors="ignore")
        return set().union(*(cells.marks_shown(column) for _, column in measured.items()))

    def _decimal_mark(self, column: pd.Series) -> str | None:
        """As stated, or as the column or else the table shows, unless they disagree."""
        shown = cells.marks_shown(column)
        if stated := self.layout.decimal:
            return stated if stated in shown or not shown else None
        if len(shown := shown or self._marks_shown) == 1:
            return min(shown)
        # Only where semicolons or commas hint at it can a point be a thousands mark.
        commas = self.sheet.separator == ";" or cells.as_text(column).str.contains(",").any()
        return None if commas else "."

    def tidy(self, subject: str | None = None, diagnosis: str | None = None) -> None:
        """Drop the rows that aren't visits."""
        if len(filler := _filler_rows(self.cells)):
            self.cells = self.cells.drop(filler)
        subject, diagnosis = (own if own in self.cells else None for own in (subject, diagnosis))
        summaries = partial(_summary_rows, listed=self.layout.diagnoses)
        for what, find in (("part of the header", _caption_rows), ("a summary", summaries)):
            if len(rows := find(self.cells, subject, diagnosis)):
                self.cells = self.cells.drop(rows)
                self.notes.append(f"Row {', '.join(map(str, rows))} was skipped as {what}.")

    def why_absent(self, absent: list[str]) -> str:
        """The table's shape, if that is why it lacks these columns, or else its header."""
        header, stems = list(map(str, self.sheet.cells)), set(map(words, absent))
        if len(spread := [name for name in header if stem_and_visit(name)[0] in stems]) > 1:
            return f"The table is in wide format, as {quoted(spread, 3)} show. {RESHAPE}"
        for name, column in self.sheet.cells.select_dtypes(exclude="number").items():
            if len(stems.intersection(map(words, cells.as_text(column).dropna().unique()))) > 1:
                return f"The table is in long format: {name!r} names the biomarkers. {RESHAPE}"
        if self.cells.columns.empty:  # then the first row may be a subject's
            return "Check the spelling, and that the table has a header."
        return f"Check the spelling against the header: {quoted(header, 40)}."


def open_table(source: Source, layout: Layout, required: Items = (), optional: Items = ()) -> Table:
    """Those of these columns that the table has. If none is named, all of its columns."""
    if isinstance(source, pd.DataFrame):
        sheet = formats.Sheet(formats.numbered(source))
    else:
        whole = bool(required) and not optional
        sheet = formats.read_file(source, required, whole, layout.sheet, layout.encoding)
    header = list(sheet.cells)
    every = [" ".join(str(name).split()) for name in header if str(name).strip()]
    places = find_columns(header, [*required, *optional] or every)
    found = sheet.cells.iloc[:, list(places.values())].set_axis(list(places), axis=1)
    labels = {name: sheet.value_labels.get(header[place], {}) for name, place in places.items()}
    return Table(sheet, layout, found, labels)


def _filler_rows(table: pd.DataFrame) -> pd.Index:
    """Empty rows, and headers that repeat where files were pasted together."""
    empty = repeated = table.index
    for name, column in table.items():  # few rows are left to look at after the first column
        if empty.empty and repeated.empty:
            break
        empty = empty[cells.as_text(column.loc[empty]).isna().to_numpy()]
        text = cells.as_text(column.loc[repeated]).str.lower()
        repeated = repeated[text.isin([fold_name(name), str(name).lower()]).to_numpy()]
    return empty.union(repeated)


def _unlike_ids(names: pd.Series, ids: pd.Series) -> pd.Series:
    """Which of the `names` are blank, or have no digit where most IDs do."""
    numbered = cells.as_text(ids.head(1000)).dropna().str.contains(r"\d").astype(bool).mean() > 0.5
    return ~cells.as_text(names).str.contains(r"\d" if numbered else ".").fillna(False).astype(bool)


def _caption_rows(table: pd.DataFrame, subject: str | None, diagnosis: str | None) -> Any:
    """More header rows, such as units or assays' codes: no ID, and words above the numbers."""
    ids = table.get(subject or diagnosis)
    if ids is None or not (n_rows := _unlike_ids(ids.head(10), ids).cummin().sum()):
        return []
    below = table.drop(columns=ids.name).iloc[n_rows : n_rows + 100, :100]
    numeric = [name for name, column in below.items() if cells.mostly_numbers(column)]
    top = table[numeric].iloc[:n_rows].astype(object)
    worded = [bool(numeric) and not cells.mostly_numbers(row) for _, row in top.iterrows()]
    return top.index[np.minimum.accumulate(worded)]


def _summary_rows(
    table: pd.DataFrame, subject: str | None, diagnosis: str | None, listed: Items
) -> Any:
    """The totals and means that spreadsheets carry beneath their subjects."""
    if not subject:
        return []
    last = table.tail(10)
    names = cells.as_text(last[subject]).str.lower().str.rstrip(":")
    # Below an empty row, any word will do, such as an assay's "LOD".
    set_apart = (last.index.to_series().diff() > 1).cummax() & names.notna()
    summary = names.isin(_SUMMARIES) | (set_apart & _unlike_ids(names, table[subject]))
    if diagnosis:  # which a summary lacks, unless codes were summed into one that isn't `listed`
        labels = cells.read_labels(last[diagnosis], known=listed)
        unlisted = ~labels.isin(list(map(str, listed))) & bool(listed)
        summary &= labels.isna() | unlisted & pd.to_numeric(labels, errors="coerce").notna()
    beneath = (summary | names.isna())[::-1].cummin()[::-1]  # higher up, Max is someone's name
    return last.index[summary & beneath]
