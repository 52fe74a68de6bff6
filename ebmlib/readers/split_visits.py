"""One visit on several rows: an export's repeated forms, or tests on different days."""

from typing import Any

import pandas as pd

from ebmlib.readers import cells
from ebmlib.readers.headers import RawTable
from ebmlib.readers.tables import Layout
from ebmlib.readers.visits import Visits

LONGEST_VISIT = 2.99  # months from its first test to its last: under 3, so 90 days


def leading_rows(visits: Visits, biomarkers: list[str], flags: Any = None) -> pd.Series:
    """For each row of a split visit, the row that stands for it: the nearest to month 0.

    Rows make up one visit if they are close in time, share no biomarker, and agree in their
    diagnosis, their categories and any `flags`.
    """
    about, measured = visits.about, visits.values.filter(biomarkers).notna()
    parts = [about.filter(["diagnosis"]), visits.values.select_dtypes(exclude="number"), flags]
    labels = pd.concat(parts, axis=1, ignore_index=True)
    known = pd.concat([measured, about.filter(["diagnosis"]).notna()], axis=1, ignore_index=True)
    rows = about.reindex(columns=["months"]).assign(person=pd.factorize(about["subject"])[0])
    # A form with no time, test or diagnosis describes the subject, so it goes with their baseline.
    start = rows["months"].clip(lower=0).groupby(rows["person"]).transform("min")
    undated = start.isna() | ~known.any(axis=1)
    rows["time"] = rows["months"].fillna(start.fillna(0)[undated])
    rows = rows[rows["person"] >= 0].sort_values(["person", "time"])
    gaps = rows["time"].diff().where(rows["person"].diff() == 0)
    leading: dict[Any, float] = {}
    for reach in (0, LONGEST_VISIT):
        near = gaps <= reach
        run = (~near).cumsum()[near | near.shift(-1, fill_value=False)]
        own, filled = rows.loc[run.index], known.loc[run.index]
        whole = own["time"].groupby(run).max() - own["time"].groupby(run).min() <= reach
        whole &= (measured.loc[run.index].groupby(run).sum() <= 1).all(axis=1)
        whole &= (labels.loc[run.index].groupby(run).nunique() <= 1).all(axis=1)
        if reach:  # a later row that adds nothing still says that the subject was seen then
            whole &= filled.sum(axis=1).groupby(run).max() < filled.groupby(run).any().sum(axis=1)
        first = own["months"].abs().fillna(float("inf")).groupby(run).idxmin()
        leading |= run.map(first[whole]).dropna().to_dict()
    return pd.Series(leading, dtype=int)


def _filled(frame: pd.DataFrame, blank: pd.DataFrame, leading: pd.Series) -> pd.DataFrame:
    """Blanks take their value from another row of the same visit."""
    others = frame.mask(blank).groupby(leading).transform("first")
    return frame.mask(blank & others.notna(), others)


def join_split_visits(
    table: RawTable, layout: Layout, visits: Visits, biomarkers: list[str]
) -> Visits:
    """The visits with one row for each. The table's cells are joined alike."""
    if "subject" not in visits.about or (layout.clock and "months" not in visits.about):
        return visits
    flags = table.cells.filter(items=[layout.onset_flag])
    flags = flags.apply(cells.read_labels, missing=layout.missing)
    leading = leading_rows(visits, biomarkers, flags)
    if leading.empty:
        return visits
    extra = leading.index[leading.index != leading]
    blank = table.cells.apply(lambda own: cells.without_blanks(cells.as_text(own)).isna())
    table.cells = _filled(table.cells, blank, leading).drop(extra)
    about, values = (_filled(own, own.isna(), leading).drop(extra) for own in visits[:2])
    note = (
        f"{len(extra)} row(s), such as row {extra.min()}, were joined to another of the same "
        "visit: they are under 3 months apart, and share no biomarker."
    )
    return Visits(about, values, [*visits.notes, note])
