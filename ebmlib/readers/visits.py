"""One row per visit, with every column read as its kind. Fitting and staging both start here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, Problems, quoted
from ebmlib.readers import cells
from ebmlib.readers.names import fold_text
from ebmlib.readers.plausibility import Range, suspect_codes
from ebmlib.readers.tables import RawTable, read_table

DAYS_PER_MONTH = 365.25 / 12
_SUMMARIES = ["total", "grand total", "sum", "mean", "average", "median", "sd", "min", "max"]


@dataclass
class Layout:
    """How to read a study's table. A saved model keeps it, to read new tables alike."""

    kinds: dict[str, str]  # column: "number", "category", or "either" to let its values decide
    subject: str | None = None
    diagnosis: str | None = None
    months: str | None = None
    date: str | None = None
    diagnoses: list[Any] = field(default_factory=list)
    missing: list[Any] = field(default_factory=list)
    own_missing: dict[str, list[Any]] = field(default_factory=dict)  # these columns aren't screened
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None

    @property
    def identifiers(self) -> list[str]:
        return [name for name in (self.subject, self.diagnosis, self.months, self.date) if name]

    def codes(self, column: str) -> list[Any]:
        return [*self.missing, *self.own_missing.get(column, [])]


class Visits(NamedTuple):
    about: pd.DataFrame  # those of subject, months and diagnosis that the table has
    values: pd.DataFrame
    n_limits: dict[str, int]


def without_filler(table: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, and headers repeated where files were pasted together."""
    empty = repeated = np.arange(len(table))
    for name, column in table.items():
        empty = empty[cells.as_text(column.iloc[empty]).isna().to_numpy()]
        text = cells.as_text(column.iloc[repeated]).str.lower()
        repeated = repeated[text.isin([fold_text(name)]).to_numpy()]
    return (
        table.drop(table.index[np.union1d(empty, repeated)])
        if len(empty) + len(repeated)
        else table
    )


def _without_summaries(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Drop the totals and means that spreadsheets carry beneath their subjects."""
    if layout.subject not in table:
        return table
    last = table.tail(10)
    summary = cells.as_text(last[layout.subject]).str.lower().str.rstrip(":").isin(_SUMMARIES)
    if layout.diagnosis in last:
        summary &= cells.as_text(last[layout.diagnosis]).isna()
    return table.drop(last.index[summary]) if summary.any() else table


def labelled(table: RawTable, name: str, known: list[Any] | None = None) -> pd.Series:
    """An SPSS or Stata column by its value labels, unless the study names its codes."""
    column, labels = table.cells[name], table.labels.get(name, {})
    named = set(map(fold_text, known or []))
    labels = {code: label for code, label in labels.items() if fold_text(code) not in named}
    return column.astype(object).replace(labels) if labels else column


def _screen_codes(values: pd.Series, usual: Range | None) -> None:
    for code in suspect_codes(values.to_numpy(), usual):
        cells.refuse(
            values.map("{:g}".format),
            values == code,
            f"looks like a code for a missing value. If it is, add missing = [{code:g}] to the "
            "study file, or blank it. If it is real, add missing = [] to that column's section"
            + (", or use --trust-units." if usual else "."),
        )


def _months_since_first(dates: pd.Series, subjects: pd.Series) -> pd.Series:
    return ((dates - dates.groupby(subjects).transform("min")).dt.days / DAYS_PER_MONTH).round(2)


def read_visits(
    source: Path | pd.DataFrame,
    layout: Layout,
    problems: Problems,
    required: list[str],
    screened: dict[str, Range | None],
) -> Visits:
    """Read what can be read. A column that is absent or faulty is reported and left out."""
    wanted = list(dict.fromkeys([*layout.identifiers, *layout.kinds]))
    table = read_table(source, wanted, layout.sheet, layout.encoding)
    if absent := [name for name in required if name not in table.cells]:
        problems.add(
            f"There is no column {quoted(absent)}. Check the spelling"
            + (
                f" against the header: {quoted(table.header, 40)}."
                if table.cells.shape[1]
                else ", and that the table has a header."
            )
        )
    table.cells = without_filler(table.cells)
    table.cells = _without_summaries(table.cells, layout)
    if table.cells.empty:
        problems.check()
        raise InputError("The table has a header, but no rows.")

    kinds = {name: kind for name, kind in layout.kinds.items() if name in table.cells}
    for name in [name for name, kind in kinds.items() if kind == "either"]:
        numeric = cells.mostly_numbers(labelled(table, name), layout.codes(name))
        kinds[name] = "number" if numeric else "category"
    numeric_columns = [
        name for name in table.cells if kinds.get(name) == "number" or name == layout.months
    ]
    reader = cells.NumberReader(table.cells[numeric_columns], table.separator, layout.decimal)

    values, about = {}, {}
    for name, kind in kinds.items():
        with problems.gather():
            if kind == "category":
                values[name] = cells.read_labels(labelled(table, name), layout.codes(name))
                continue
            column = reader.read(table.cells[name], layout.codes(name))
            if name in screened and name not in layout.own_missing:
                _screen_codes(column, screened[name])
            values[name] = column

    if layout.subject in table.cells:
        about["subject"] = cells.as_text(table.cells[layout.subject])
    with problems.gather():
        if layout.months in table.cells:
            about["months"] = reader.read(cells.visit_codes_as_months(table.cells[layout.months]))
        elif layout.date in table.cells and "subject" in about:
            dates = cells.read_dates(table.cells[layout.date], layout.date_format, layout.missing)
            about["months"] = _months_since_first(dates, about["subject"])
    if layout.diagnosis and layout.diagnosis in table.cells:
        column = labelled(table, layout.diagnosis, layout.diagnoses)
        about["diagnosis"] = cells.read_labels(column, layout.missing, layout.diagnoses)
    rows = table.cells.index
    return Visits(pd.DataFrame(about, rows), pd.DataFrame(values, rows), reader.n_limits)


def fill_constants(visits: Visits, columns: list[str]) -> None:
    """Sex is often typed at one visit only. Copy whatever never differs within a subject."""
    if "subject" not in visits.about or "months" not in visits.about:
        return
    for name in columns:
        if name in visits.values and visits.values[name].hasnans:
            by_subject = visits.values[name].groupby(visits.about["subject"])
            if by_subject.nunique().max() == 1:
                column = visits.values[name]
                visits.values[name] = column.where(column.notna(), by_subject.transform("first"))


def stage_table(about: pd.DataFrame, stages: pd.DataFrame) -> pd.DataFrame:
    """The columns of stages.csv."""
    table = pd.concat([about.reset_index(drop=True), stages.reset_index(drop=True)], axis=1)
    if "months" in table and (table["months"].dropna() % 1 == 0).all():
        table["months"] = table["months"].astype("Int64")
    return table.assign(
        **table[["conformity", "progress"]].round(3) + 0.0
    )  # + 0.0 turns -0.0 to 0.0
