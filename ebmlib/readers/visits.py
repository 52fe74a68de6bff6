"""One row per visit, with every column read as its kind. Fitting and staging both start here."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, Problems, quoted
from ebmlib.readers import cells
from ebmlib.readers.headers import RawTable
from ebmlib.readers.identity import MIN_SHARING, numbers_are_labels
from ebmlib.readers.plausibility import Range, stands_apart, suspect_codes, typed_as_code
from ebmlib.readers.shapes import shape_of
from ebmlib.readers.tables import Layout, read_table
from ebmlib.readers.tidying import labelled, tidy
from ebmlib.readers.times import Clock


class Visits(NamedTuple):
    about: pd.DataFrame  # those of subject, months and diagnosis that the table has
    values: pd.DataFrame
    notes: list[str]


def open_table(
    source: Path | pd.DataFrame,
    layout: Layout,
    problems: Problems,
    required: list[str],
    optional: Iterable[str] = (),
) -> RawTable:
    """The layout's columns. One that is required and absent is reported."""
    wanted = list(dict.fromkeys([*layout.identifiers, *layout.kinds, *optional]))
    telling = None if set(required) == set(wanted) else required
    table = read_table(source, wanted, layout.sheet, layout.encoding, telling)
    if absent := [name for name in dict.fromkeys(required) if name not in table.cells]:
        shape = None
        with suppress(InputError):
            shape = shape_of(read_table(source, None, layout.sheet, layout.encoding).cells, absent)
        hint = ", and that the table has a header."
        if table.cells.shape[1]:
            hint = f" against the header: {quoted(table.header, 40)}."
        problems.add(f"There is no column {quoted(absent)}. {shape or f'Check the spelling{hint}'}")
        if shape or table.cells.empty:
            problems.check()
    return table


def _kind(table: RawTable, name: str, missing: list[Any]) -> str:
    column = labelled(table, name)
    numeric = cells.mostly_numbers(column, missing)
    sample = column.iloc[:: len(column) // 20_000 + 1]
    is_amount = numeric and not numbers_are_labels(name, cells.read_labels(sample, missing))
    return "number" if is_amount else "category"


def _refuse_codes(
    values: pd.Series, labels: dict[Any, str], people: pd.Series, usual: Range | None
) -> None:
    """Of the values that stand apart, those are codes that are typed, labelled or shared as one."""
    column, name = values.to_numpy(), values.name
    if usual:  # the training data's spread stands in for the rows that a short table lacks
        span = usual.high - usual.low
        known = np.linspace(usual.low - span if usual.signed else 0, usual.high + span)
        apart = usual.excludes(column) | values.isin(suspect_codes(np.append(column, known)))
        apart &= typed_as_code(column, usual.signed) | values.isin(list(labels))
    else:
        far = values[stands_apart(column) & (column != 0)]  # 0 may be below an assay's limit
        holders = people[far.index].groupby(far).transform("nunique")
        shared = far[(holders >= MIN_SHARING) | far.isin(list(labels))]
        apart = values.isin([*suspect_codes(column), *shared])
    if apart.any():
        found = values[apart].map("{:.10g}".format)
        label = labels.get(values[apart].iloc[0])
        option = f"`ebm stage` takes --missing {quoted([f'{name}={found.iloc[0]}'])}."
        complaint = (
            f"{f'({quoted([label])}) ' if label else ''}looks like a code for a missing value. "
            f"Blank it, or add missing = [{', '.join(sorted(set(found)))}] to this column's "
            f"section of the study file, [biomarkers.{name}] or else [covariates.{name}]. "
        )
        other = option if usual else "If it is real, write missing = [] there."
        cells.refuse(found, found.notna(), complaint + other)


def read_visits(
    table: RawTable,
    layout: Layout,
    problems: Problems,
    unscreened: Iterable[str] = (),
    usual: dict[str, Range] | None = None,
) -> Visits:
    """Read what can be read. A faulty column is reported and left out.

    `usual` has a saved model's ranges, against which codes and decimal marks are judged.
    """
    notes, usual = tidy(table, layout.subject, layout.diagnosis), usual or {}
    if table.cells.empty:
        problems.check()
        raise InputError("The table has a header, but no rows.")
    kinds = {
        name: _kind(table, name, layout.codes(name)) if kind == "either" else kind
        for name, kind in layout.kinds.items()
        if name in table.cells
    }
    numeric = [name for name in table.cells if kinds.get(name) == "number" or name == layout.time]
    reader = cells.NumberReader(table.cells[numeric], table.separator, layout.decimal, usual)

    values, about = {}, {}
    if layout.subject in table.cells:
        about["subject"] = cells.as_text(table.cells[layout.subject])
    people = about.get("subject", table.cells.index.to_series())
    for name, kind in kinds.items():
        with problems.gather():
            if kind == "category":
                values[name] = cells.read_labels(labelled(table, name), layout.codes(name))
                continue
            column = reader.read(table.cells[name], layout.codes(name))
            if name not in unscreened and layout.own_missing.get(name) != []:
                _refuse_codes(column, table.labels.get(name, {}), people, usual.get(name))
            values[name] = column

    if layout.clock in table.cells and (layout.months or "subject" in about):
        with problems.gather():
            clock = Clock(table, layout, people)
            about["months"] = clock.months(clock.visits)
    if layout.diagnosis and layout.diagnosis in table.cells:
        column = labelled(table, layout.diagnosis, layout.diagnoses)
        about["diagnosis"] = cells.read_labels(column, layout.missing, layout.diagnoses)
    rows = table.cells.index
    notes += reader.notes.values()
    return Visits(pd.DataFrame(about, rows), pd.DataFrame(values, rows), notes)


def fill_constants(visits: Visits, columns: Iterable[str]) -> None:
    """Head size is often typed at one visit only. Copy what a subject's own rows agree on."""
    if "subject" not in visits.about:
        return
    for name in columns:
        if name in visits.values and (column := visits.values[name]).hasnans:
            by_subject = column.groupby(visits.about["subject"])
            blank = column.isna() & (by_subject.transform("nunique") == 1)
            visits.values[name] = column.mask(blank, by_subject.transform("first"))
