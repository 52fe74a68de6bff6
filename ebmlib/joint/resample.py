"""One resample: who is drawn, the best mode for them, and how the others fit it."""

import math
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebmlib.core.scaling import CONTROL, PATIENT, Scaled, moments
from ebmlib.joint.correlation import are_correlated
from ebmlib.joint.design import N_GROUPS, N_KEPT, RATING, Design, without_ratings
from ebmlib.joint.optimiser import LEAST_GAIN, MAX_STEPS, Problem, climb
from ebmlib.joint.parameters import Prior, anchor, new_prior, shaken, split
from ebmlib.joint.scaling import thirds
from ebmlib.joint.starts import Drawn, broad_start, guess_variances, step_start, together
from ebmlib.joint.subjects import Part, Schedule, lay_out
from ebmlib.joint.ties import Intervals, find_intervals
from ebmlib.joint.timing import sort_levels

_ROUGH_GAIN = 1.5  # a resample that stages nobody gives only its order, and can end sooner
_MANY_BIOMARKERS = 20  # past these, an optimisation is settled by its gain for each
_FINE_GAIN = 0.15  # years, unlike an order, show where an optimisation stopped short


@dataclass(frozen=True)
class Pool:
    """All that resamples are drawn from, and the model that is fitted to them."""

    intervals: Intervals
    groups: np.ndarray  # each row's. A subject's group is that of their first row.
    guides: np.ndarray  # the same, or where there are no diagnoses, the group that a row looks like
    schedule: Schedule | None  # without one, each row is a subject
    parts: list[np.ndarray]  # the first rows of the subgroup, then of any others
    design: Design
    correlated: bool
    as_measured: Pool | None  # where there are ratings: the same data, with none counted as one
    at_once: bool = False
    # Ratings as measurements get the freest fit of one order, or a subtype would mend its faults.
    is_free: bool = False

    @cached_property
    def prior(self) -> Prior:
        prior = new_prior(self.design, self.correlated, repeats=self.schedule is not None)
        diagnosed = (self.groups == CONTROL).any()
        if self.correlated and diagnosed and not (self.schedule or self.is_free):
            controls, patients = (
                moments(self.intervals.values[:, self.groups == group])[0]
                for group in (CONTROL, PATIENT)
            )
            anchor(prior, self.design, patients - controls)
        return prior

    @property
    def n_cases(self) -> int:
        """The subgroup's subjects who are ever more than a control."""
        rows = self.visits_of(self.parts[0])
        rows = rows[self.groups[rows] != CONTROL]
        return len(np.unique(self.schedule.subject[rows]) if self.schedule else rows)

    def visits_of(self, firsts: np.ndarray) -> np.ndarray:
        """All rows of the subjects who have these first rows."""
        if self.schedule is None:
            return firsts
        return np.flatnonzero(np.isin(self.schedule.subject, self.schedule.subject[firsts]))

    def lay_out(self, rows: np.ndarray, values: np.ndarray) -> Part:
        schedule = self.schedule and self.schedule.take(rows)
        return lay_out(self.design, values, self.groups[rows], schedule)

    def with_orders(self, count: int) -> Pool:
        """The same with `count` subtypes. With none, all biomarkers change at once."""
        design = self.design._replace(n_subtypes=max(count, 1))
        return replace(self, design=design, at_once=count == 0)


class Resample(NamedTuple):
    vector: np.ndarray
    settled: bool
    drawn: np.ndarray  # the subgroup's first rows


def new_pool(
    scaled: Scaled,
    design: Design,
    groups: np.ndarray,
    subset: np.ndarray,
    schedule: Schedule | None = None,
) -> Pool:
    first = True if schedule is None else schedule.is_first
    parts = [np.flatnonzero(mask & first) for mask in (subset, ~subset) if mask.any()]
    rated, as_measured = design.kinds == RATING, None
    correlated = are_correlated(scaled.values[~rated][:, (groups == groups.min()) & first])
    diagnosed, repeats = (groups == CONTROL).any(), schedule is not None
    if rated.any():
        plain = new_pool(scaled, without_ratings(design, repeats), groups, subset, schedule)
        as_measured = replace(plain, is_free=True)
    design, schedule = design._replace(n_parts=len(parts)), schedule and schedule.binned()
    intervals = find_intervals(scaled, rated)
    guides = groups if diagnosed else thirds(scaled.values)
    return Pool(intervals, groups, guides, schedule, parts, design, correlated, as_measured)


def _half(
    rows: np.ndarray, groups: np.ndarray, second: bool, rng: np.random.Generator
) -> np.ndarray:
    """Half of each diagnostic group's `rows`, and at least one of them.

    Given the same random numbers, the `second` half has those whom the first left out.
    """
    drawn = []
    for group in range(N_GROUPS):
        members, rounding = rng.permutation(rows[groups[rows] == group]), rng.random()
        if second:
            members, rounding = members[::-1], 1 - rounding
        drawn.append(members[: max(math.floor(len(members) / 2 + rounding), 1)])
    return np.concatenate(drawn)


def fit_resample(pool: Pool, seed: int, index: int) -> Resample:
    """Fit half of the subjects, counted twice. Halves 0 and 1 split the cohort, and so on.

    Such halves vary about the whole as bootstrap resamples do, at half the cost.
    """
    design, rng = pool.design, np.random.default_rng([seed, index])
    dealer = np.random.default_rng([seed, index // 2, 1])
    halves = [_half(rows, pool.groups, bool(index % 2), dealer) for rows in pool.parts]
    parts, subjects = [], []
    for half in halves:
        rows = pool.visits_of(half)
        values = pool.intervals.draw(rows, rng)
        parts.append(Drawn(values, pool.guides[rows], 2 * len(half) / len(rows)))
        subjects.append(pool.lay_out(rows, values))
    prior, least_gain = pool.prior, LEAST_GAIN * design.n_subtypes
    if pool.schedule:  # the years of the outermost events rest on curves that are seen in part
        prior = shaken(prior, design, rng)
        least_gain = _FINE_GAIN if design.n_subtypes == 1 and not pool.at_once else least_gain
    elif index >= N_KEPT:
        least_gain = max(least_gain, _ROUGH_GAIN)
    least_gain *= max(len(design.kinds) / _MANY_BIOMARKERS, 1)
    problem = Problem(subjects[0], subjects[-1], design, prior, 2.0, pool.at_once, least_gain)
    variances = guess_variances(parts, design, pool.prior)
    start = broad_start(parts, design, pool.prior, rng)
    if pool.at_once:
        split(start, design).logit_times[0] = together(design)
    elif design.n_subtypes > 1 or not pool.is_free:
        start = step_start(parts, design, start, rng)
    best = climb(start, variances, problem, MAX_STEPS)
    return Resample(sort_levels(best.vector, design)[0], best.settled, halves[0])
