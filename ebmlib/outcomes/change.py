"""Comparing a subject's stage at baseline with their stage at a later visit."""

from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from ebmlib.models.base import OrderModel
from ebmlib.study.cohort import Cohort

MIN_PAIRS = 5  # shares of fewer would describe individuals
CHANGES = ["rose", "same", "fell within the band", "fell"]


class Pairs(NamedTuple):
    """What `stage_changes` gives."""

    stages: pd.DataFrame  # per subject: baseline, follow_up, change
    reverted: pd.DataFrame  # per subject and event: abnormal at baseline, then normal

    def summary(self) -> pd.Series:
        """The number of subjects, and of those with each kind of change."""
        counts = self.stages["change"].value_counts().reindex(CHANGES, fill_value=0)
        return pd.concat([pd.Series({"n": len(self.stages)}), counts])


def runs(doubtful: np.ndarray) -> list[np.ndarray]:
    """An order's positions, cut wherever no `doubtful` pair, of this matrix, spans the cut."""
    places = np.arange(len(doubtful))
    reach = np.maximum.accumulate(np.where(doubtful, places, places[:, None]).max(axis=1))
    return np.split(places, places[reach == places][:-1] + 1)


def blocks(model: OrderModel, level: float = 0.8) -> list[tuple[int, int]]:
    """Runs of positions within which the order is uncertain.

    An event that doesn't separate the groups could be anywhere, and would join all, so it has no
    say. With several subtypes, a run ends only where it does in each.

    Parameters
    ----------
    model : a fitted model
    level : float
        A run ends where each earlier event precedes each later one with this probability.

    Returns
    -------
    list of (first, last)
        Positions from 1, inclusive.

    Examples
    --------
    >>> import ebmlib
    >>> X, diagnosis, _ = ebmlib.toy_cohort(n_events=3)
    >>> blocks(ebmlib.EventBasedModel(n_resamples=0).fit(X, diagnosis))
    [(1, 1), (2, 2), (3, 3)]
    """
    doubtful = np.zeros((len(model.events_),) * 2, bool)
    for subtype in model.subtypes_:
        firm = subtype.summary_["separates"].to_numpy()
        doubtful |= np.triu(subtype.precedence_.to_numpy() < level, 1) & np.outer(firm, firm)
    return [(int(run[0]) + 1, int(run[-1]) + 1) for run in runs(doubtful)]


def too_wide(spans: list[tuple[int, int]]) -> bool:
    """Whether these `blocks` would excuse most of the falls that are possible."""
    excused = sum(comb(end - start + 2, 2) for start, end in spans if end > start)
    return excused > comb(spans[-1][1] + 1, 2) / 2


def paired_visits(
    cohort: Cohort, subjects: pd.Index, months: float | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each subject's baseline and one later visit, with only the biomarkers that both have.

    A pair needs half of the biomarkers.

    Parameters
    ----------
    cohort : Cohort
    subjects : Index
        Labels of `cohort.X`.
    months : float, optional
        Takes the visit nearest to this month, within the study's window. By default, takes the
        first of those that repeat the most biomarkers.

    Returns
    -------
    before, after : DataFrame
        Raw values, under the subjects' labels.

    Examples
    --------
    >>> import ebmlib
    >>> cohort = ebmlib.load_cohort("pbc")
    >>> before, after = paired_visits(cohort, cohort.X.index, 12)
    >>> before["bili"].isna().equals(after["bili"].isna())
    True
    """
    first = pd.Series(subjects, cohort.visits.loc[subjects, "person"])
    later = cohort.visits[cohort.visits["person"].isin(first.index)].query("elapsed > 0")
    first = first[later["person"]].set_axis(later.index)
    before, after = cohort.values.loc[first].set_axis(later.index), cohort.values.loc[later.index]
    for name, marker in cohort.study.biomarkers.items():
        if marker.same_batch:
            both = before[marker.same_batch].notna() & after[marker.same_batch].notna()
            for table in (before, after):
                table.loc[both, name] = table[marker.same_batch]

    shared = cohort.measured(before) & cohort.measured(after)
    usable, distance = shared.mean(axis=1) >= 0.5, -shared.sum(axis=1)
    if months is not None:
        distance = (later["elapsed"] - months).abs().round(6)  # the window's edge is inside it
        usable &= distance <= cohort.study.analysis.window
    rows = pd.Index(distance[usable].groupby(later["person"]).idxmin())
    kept, labels = shared.reindex(rows, columns=before.columns, fill_value=True), first[rows].array
    before, after = (own.loc[rows].where(kept).set_axis(labels) for own in (before, after))
    return before, after


def stage_changes(model: OrderModel, before: pd.DataFrame, after: pd.DataFrame) -> Pairs:
    """How each subject's stage changed between two visits, each of which is staged alone.

    Parameters
    ----------
    model : a fitted model
    before, after : DataFrame
        As from `paired_visits`.

    Returns
    -------
    Pairs
        A fall that stays inside one of the `blocks` is "within the band".

    Examples
    --------
    >>> import ebmlib
    >>> X, diagnosis, _ = ebmlib.toy_cohort()
    >>> model = ebmlib.EventBasedModel(n_resamples=0).fit(X, diagnosis)
    >>> set(stage_changes(model, X, X).stages["change"])
    {'same'}
    """
    was, now = model.predict(before), model.predict(after)
    within = np.zeros(len(was), bool)
    for start, end in blocks(model):
        within |= (end > start) & (now >= start - 1) & (was <= end)
    change = np.select([now > was, now == was, within], CHANGES[:3], CHANGES[3])
    stages = pd.DataFrame({"baseline": was, "follow_up": now, "change": change}, before.index)
    reverted = (model.log_ratios(before) > 0) & (model.log_ratios(after) < 0)
    staged = stages.notna().all(axis=1)
    return Pairs(stages[staged], reverted[staged])
