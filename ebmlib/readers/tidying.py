"""What spreadsheets and statistics packages add to a table: filler, totals, errors and labels."""

from typing import Any

import numpy as np
import pandas as pd

from ebmlib.readers import cells
from ebmlib.readers.headers import RawTable
from ebmlib.readers.names import fold_name, fold_text

_SUMMARIES = ["total", "grand total", "sum", "mean", "average", "median", "sd", "min", "max"]
_ERRORS = ["#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#N/A", "#SPILL!", "#CALC!"]


def _without_filler(table: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, and headers repeated where files were pasted together."""
    empty = repeated = np.arange(len(table))
    for name, column in table.items():
        if not len(empty) and not len(repeated):
            break
        empty = empty[cells.as_text(column.iloc[empty]).isna().to_numpy()]
        text = cells.as_text(column.iloc[repeated]).str.lower()
        repeated = repeated[text.isin([fold_name(name), str(name).lower()]).to_numpy()]
    filler = np.union1d(empty, repeated)
    return table.drop(table.index[filler]) if len(filler) else table


def _unlike_subjects(rows: pd.DataFrame, table: pd.DataFrame, subject: str) -> pd.Series:
    """Which of the rows have a word or a blank where the table's IDs have digits."""
    numbered = cells.as_text(table[subject].head(1000)).str.contains(r"\d").mean(skipna=True)
    if pd.isna(numbered) or numbered <= 0.5:
        return cells.as_text(rows[subject]).isna()
    return ~cells.as_text(rows[subject]).str.contains(r"\d").fillna(False).astype(bool)


def _summary_rows(table: pd.DataFrame, subject: str | None, diagnosis: str | None) -> pd.Index:
    """The totals and means that spreadsheets carry beneath their subjects."""
    if not subject or subject not in table:
        return table.index[:0]
    last = table.tail(10)
    names = cells.as_text(last[subject]).str.lower().str.rstrip(":")
    # Below an empty row, any word will do, such as an assay's "LOD".
    set_apart = (last.index.to_series().diff() > 1).cummax() & names.notna()
    summary = names.isin(_SUMMARIES) | (set_apart & _unlike_subjects(last, table, subject))
    if diagnosis in last:
        summary &= cells.as_text(last[diagnosis]).isna()
    beneath = (summary | names.isna())[::-1].cummin()[::-1]  # higher up, Max is someone's name
    return last.index[summary & beneath]


def _caption_rows(table: pd.DataFrame, subject: str) -> pd.Index:
    """More header rows, such as units or assays' codes: no ID, and words above the numbers."""
    top = table.head(10)
    top = top[_unlike_subjects(top, table, subject).cummin()]
    if top.empty:
        return top.index
    below = table.iloc[len(top) :].head(100).drop(columns=subject).iloc[:, :100]
    numeric = [name for name, column in below.items() if cells.mostly_numbers(column)]
    typed = top[numeric].apply(cells.as_text)
    worded = [not cells.mostly_numbers(row) for _, row in typed.astype(object).iterrows()]
    return top.index[np.minimum.accumulate(worded) & bool(numeric)]


def tidy(table: RawTable, subject: str | None = None, diagnosis: str | None = None) -> list[str]:
    """Drop the rows that aren't visits, and blank the error cells. Gives notes for the user."""
    table.cells, notes = _without_filler(table.cells), []
    anchor = next((name for name in (subject, diagnosis) if name and name in table.cells), None)
    for what, rows in (
        ("part of the header", _caption_rows(table.cells, anchor) if anchor else []),
        ("a total or summary", _summary_rows(table.cells, subject, diagnosis)),
    ):
        if len(rows):
            table.cells = table.cells.drop(rows)
            notes.append(f"Row {', '.join(map(str, rows))} was skipped as {what}.")
    for name, column in table.cells.items():
        if not pd.api.types.is_string_dtype(column.dtype):
            continue
        if (broken := column.array.isin(_ERRORS)).any():
            table.cells = table.cells.assign(**{str(name): column.mask(broken)})
            notes.append(
                f"{name}: {broken.sum()} spreadsheet error(s), such as {column[broken].iloc[0]} "
                f"in row {column.index[broken][0]}, were read as missing."
            )
    return notes


def labelled(table: RawTable, name: str, known: list[Any] | None = None) -> pd.Series:
    """An SPSS or Stata column by its value labels, unless the study names its codes."""
    column, labels = table.cells[name], table.labels.get(name, {})
    named = set(map(fold_text, known or []))
    labels = {code: label for code, label in labels.items() if fold_text(code) not in named}
    return column.astype(object).replace(labels) if labels else column
