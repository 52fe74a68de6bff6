"""One resample: who is drawn, the best mode for them, and how the others fit it."""

import math
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebmlib.core.scaling import CONTROL, Scaled
from ebmlib.joint.correlation import are_correlated
from ebmlib.joint.design import N_GROUPS, N_KEPT, RATING, Design, without_ratings
from ebmlib.joint.optimiser import LEAST_GAIN, MAX_STEPS, Problem, climb
from ebmlib.joint.parameters import Prior, new_prior, split
from ebmlib.joint.starts import Drawn, broad_start, guess_variances, step_start, together
from ebmlib.joint.subjects import lay_out
from ebmlib.joint.ties import Intervals, find_intervals
from ebmlib.joint.timing import sort_levels

HALF = 0.5  # halves drawn without replacement vary about the whole as bootstrap resamples do
MOST_SUBJECTS = 5000  # a larger part is resampled as if it had this many, but from all its rows
_ROUGH_GAIN = 1.5  # a resample that stages nobody gives only its times, and can end sooner
_LARGE = 1500  # subjects, past which a climb is settled by its gain for each of them


@dataclass(frozen=True)
class Pool:
    """All that resamples are drawn from, and the model that is fitted to them."""

    intervals: Intervals
    groups: np.ndarray
    parts: list[np.ndarray]  # the rows of the subgroup, then of any others
    design: Design
    correlated: bool
    as_measured: Pool | None  # where there are ratings: the same data, with none counted as one
    at_once: bool = False

    @cached_property
    def prior(self) -> Prior:
        return new_prior(self.design, self.correlated)

    def with_orders(self, count: int) -> Pool:
        """The same with `count` subtypes. With none, all biomarkers change at once."""
        design = self.design._replace(n_subtypes=max(count, 1))
        return replace(self, design=design, at_once=count == 0)


class Resample(NamedTuple):
    vector: np.ndarray
    settled: bool
    drawn: np.ndarray  # the subgroup's rows


def new_pool(scaled: Scaled, design: Design, groups: np.ndarray, subset: np.ndarray) -> Pool:
    parts = [np.flatnonzero(mask) for mask in (subset, ~subset) if mask.any()]
    rated = design.kinds == RATING
    correlated = are_correlated(scaled.values[~rated][:, groups == CONTROL])
    as_measured = new_pool(scaled, without_ratings(design), groups, subset) if rated.any() else None
    design = design._replace(n_parts=len(parts))
    return Pool(find_intervals(scaled, rated), groups, parts, design, correlated, as_measured)


def _draw_rows(
    rows: np.ndarray, groups: np.ndarray, share: float, second: bool, rng: np.random.Generator
) -> np.ndarray:
    """A share of each diagnostic group's `rows`, and at least one of them.

    Given the same random numbers, the `second` half has those whom the first left out.
    """
    share, drawn = share * min(1, MOST_SUBJECTS / len(rows)), []
    for group in range(N_GROUPS):
        members, rounding = rng.permutation(rows[groups[rows] == group]), rng.random()
        if second:
            members, rounding = members[::-1], 1 - rounding
        drawn.append(members[: max(math.floor(share * len(members) + rounding), 1)])
    return np.concatenate(drawn)


def pose(pool: Pool, parts: list[Drawn], rough: bool = False) -> tuple[np.ndarray, Problem]:
    """A guess at the posterior's variances, and the problem, as `climb` and `sample` take them."""
    subjects = [lay_out(pool.design, *part) for part in parts]
    size = sum(part.weight * len(part.groups) for part in parts)
    least_gain = max(LEAST_GAIN * pool.design.n_subtypes, _ROUGH_GAIN if rough else 0)
    least_gain *= max(size / _LARGE, 1)
    problem = Problem(subjects[0], subjects[-1], pool.design, pool.prior, pool.at_once, least_gain)
    return guess_variances(parts, pool.design, pool.prior), problem


def draw_parts(
    pool: Pool, seed: int, index: int, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[Drawn]]:
    """The subgroup's rows that are drawn, and each part's values."""
    pair, second = divmod(index, 2)
    dealer = np.random.default_rng([seed, pair, 1])
    draws = [_draw_rows(rows, pool.groups, share, bool(second), dealer) for rows in pool.parts]
    parts = [Drawn(pool.intervals.draw(rows, rng), pool.groups[rows], 1 / share) for rows in draws]
    return draws[0], parts


def fit_resample(pool: Pool, seed: int, index: int, share: float = HALF) -> Resample:
    """Fit a `share` of the subjects. Halves 0 and 1 split the cohort between them, and so on."""
    design, rng = pool.design, np.random.default_rng([seed, index])
    rows, parts = draw_parts(pool, seed, index, share, rng)
    variances, problem = pose(pool, parts, rough=index >= N_KEPT)
    broad = broad_start(parts, design, pool.prior, rng)
    if pool.at_once:
        split(broad, design).logit_times[0] = together(design)
        starts = [broad]
    elif design.n_subtypes == 1:
        starts = [broad, step_start(parts, design, broad, rng)]
    else:
        starts = [step_start(parts, design, broad, rng)]
    modes = [climb(start, variances, problem, MAX_STEPS) for start in starts]
    best = max(modes, key=lambda mode: mode.height)
    return Resample(sort_levels(best.vector, design)[0], best.settled, rows)
