"""Comparing a subject's stage at baseline with their stage at a later visit."""

from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from ebmlib.models.base import OrderModel
from ebmlib.study.cohort import Cohort

MIN_PAIRS = 5
CHANGES = ["rose", "same", "fell within the band", "fell"]


class Pairs(NamedTuple):
    stages: pd.DataFrame  # per subject: baseline, follow_up, change
    reverted: pd.DataFrame  # per subject and event: abnormal at baseline, then normal

    def summary(self) -> pd.Series:
        counts = self.stages["change"].value_counts().reindex(CHANGES, fill_value=0)
        return pd.concat([pd.Series({"n": len(self.stages)}), counts])


def blocks(model: OrderModel, level: float = 0.8) -> list[tuple[int, int]]:
    """Runs of positions (from 1, inclusive) within which the order is uncertain.

    A run ends where every earlier event precedes every later one in `level` of the draws. An event
    that doesn't separate the groups could be anywhere, and would join all, so it has no say.
    With several subtypes, a run ends only where that holds in each.
    """
    own = np.arange(len(model.events_))
    doubtful = np.zeros((len(own), len(own)), bool)
    for subtype in model.subtypes_:
        firm = subtype.summary_["separates"].to_numpy()
        doubtful |= np.triu(subtype.precedence_.to_numpy() < level, 1) & np.outer(firm, firm)
    reach = np.maximum.accumulate(np.where(doubtful, own, own[:, None]).max(axis=1))
    ends = (own[reach == own] + 1).tolist()
    return list(zip([1, *(end + 1 for end in ends[:-1])], ends, strict=True))


def too_wide(spans: list[tuple[int, int]]) -> bool:
    """Whether the band would excuse most of the falls that are possible."""
    excused = sum(comb(end - start + 2, 2) for start, end in spans if end > start)
    return excused > comb(spans[-1][1] + 1, 2) / 2


def later_visits(cohort: Cohort, subjects: pd.Index) -> pd.DataFrame:
    """The `subjects`' later visits that repeat half of the biomarkers of their baseline.

    Each has its months `elapsed`, the label of that baseline as `first`, and the share `shared`.
    """
    first = pd.Series(subjects, cohort.visits.loc[subjects, "person"])
    later = cohort.visits[cohort.visits["person"].isin(first.index)].query("elapsed > 0")
    later = later.assign(first=first[later["person"]].to_numpy())
    measured = cohort.measured(cohort.values)
    in_both = measured.loc[later.index] & measured.loc[later["first"]].to_numpy()
    return later.assign(shared=in_both.mean(axis=1)).query("shared >= 0.5")


def on_shared_biomarkers(
    cohort: Cohort, model: OrderModel, later: pd.DataFrame
) -> list[pd.DataFrame]:
    """Both visits' values under the earlier one's label, with only the biomarkers that both have.

    `later` has one row of `later_visits` for each subject. Pairs that share under half of the
    biomarkers are left out.
    """
    earlier = pd.Index(later["first"]).rename(None)
    tables = [cohort.values.loc[rows].set_axis(earlier) for rows in (earlier, later.index)]
    for name, marker in cohort.study.biomarkers.items():
        if marker.same_batch:
            both = tables[0][marker.same_batch].notna() & tables[1][marker.same_batch].notna()
            for table in tables:
                table[name] = table[name].mask(both, table[marker.same_batch])

    shared = model.preprocess(tables[0]).notna() & model.preprocess(tables[1]).notna()
    index = shared.index[shared.mean(axis=1) >= 0.5]
    kept = shared.reindex(index, columns=tables[0].columns, fill_value=True)
    return [table.loc[index].where(kept) for table in tables]


def paired_visits(cohort: Cohort, model: OrderModel, subjects: pd.Index, months: float) -> Pairs:
    """Stage baseline and the visit nearest `months`, on the biomarkers that both have.

    A pair needs half of the biomarkers. `subjects` are labels of `cohort.baseline`.
    """
    later = later_visits(cohort, subjects)
    gap = (later["elapsed"] - months).abs().round(6)  # a visit on the window's edge is inside it
    nearest = gap[gap <= cohort.study.analysis.window].groupby(later["person"]).idxmin()
    tables = on_shared_biomarkers(cohort, model, later.loc[nearest])
    index = tables[0].index
    before, after = (model.predict(table) for table in tables)
    was, now = (model.log_ratios(table) for table in tables)

    within = np.zeros(len(index), bool)
    for start, end in blocks(model):
        within |= (end > start) & (after >= start - 1) & (before <= end)
    change = np.select([after > before, after == before, within], CHANGES[:3], CHANGES[3])
    return Pairs(
        pd.DataFrame({"baseline": before, "follow_up": after, "change": change}, index),
        (was > 0) & (now < 0),
    )
