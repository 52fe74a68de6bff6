"""One resample: who is drawn, the best mode for them, and how the others fit it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebmlib.core.scaling import CONTROL, Scaled
from ebmlib.joint.cells import completion, fill_cells, time_grid
from ebmlib.joint.correlation import are_correlated
from ebmlib.joint.likelihood import log_likelihoods
from ebmlib.joint.optimiser import MAX_STEPS, Problem, climb
from ebmlib.joint.parameters import N_GROUPS, Prior, new_prior, split
from ebmlib.joint.starts import Drawn, broad_start, guess_variances, step_start
from ebmlib.joint.subjects import lay_out
from ebmlib.joint.ties import Intervals, find_intervals

HALF = 0.5  # halves drawn without replacement vary about the whole as bootstrap resamples do
MOST_SUBJECTS = 5000  # a larger part is resampled as if it had this many, but from all its rows
_MOST_HELD_OUT = 20_000


@dataclass(frozen=True)
class Pool:
    """All that resamples are drawn from."""

    intervals: Intervals
    groups: np.ndarray
    parts: list[np.ndarray]  # the rows of the subgroup, then of any others
    prior: Prior

    @property
    def n_events(self) -> int:
        return len(self.intervals.values)


class Resample(NamedTuple):
    vector: np.ndarray
    times: np.ndarray  # the subgroup's, as logits
    settled: bool
    held_out: np.ndarray | None  # (2, subjects): with no order and with one; NaN if drawn


def new_pool(scaled: Scaled, groups: np.ndarray, subset: np.ndarray) -> Pool:
    parts = [np.flatnonzero(mask) for mask in (subset, ~subset) if mask.any()]
    correlated = are_correlated(scaled.values[:, groups == CONTROL])
    prior = new_prior(len(scaled.values), len(parts), correlated)
    return Pool(find_intervals(scaled), groups, parts, prior)


def _draw_rows(
    rows: np.ndarray, groups: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """A share of each diagnostic group's `rows`, and at least one of them."""
    share, drawn = share * min(1, MOST_SUBJECTS / len(rows)), []
    for group in range(N_GROUPS):
        members = rows[groups[rows] == group]
        count = max(math.floor(share * len(members) + rng.random()), 1)
        drawn.append(rng.permutation(members)[:count])
    return np.concatenate(drawn)


def _held_out(
    pool: Pool, drawn: np.ndarray, vectors: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """The log-likelihood under each of `vectors` of the subgroup's subjects who weren't drawn."""
    judges = pool.parts[0][:: math.ceil(len(pool.parts[0]) / _MOST_HELD_OUT)]
    subjects = lay_out(pool.intervals.draw(judges, rng), pool.groups[judges])
    grid, fits = time_grid(pool.n_events), []
    for vector in vectors:
        parameters = split(vector, pool.n_events)
        cells = fill_cells(parameters, 0, grid, completion(parameters, 0, grid))
        fits.append(log_likelihoods(subjects, cells)[: len(judges)])
    return np.where(np.isin(judges, drawn), np.nan, fits)


def fit_resample(
    pool: Pool, seed: int, index: int, share: float = HALF, compare: bool = False
) -> Resample:
    """Fit a `share` of the subjects. With `compare`, fit it with all events at once as well."""
    rng = np.random.default_rng([seed, index])
    draws = [_draw_rows(rows, pool.groups, share, rng) for rows in pool.parts]
    parts = [Drawn(pool.intervals.draw(rows, rng), pool.groups[rows], 1 / share) for rows in draws]
    subjects = [lay_out(*part) for part in parts]
    problem = Problem(subjects[0], subjects[-1], pool.prior, at_once=False)
    variances, broad = guess_variances(parts, pool.prior), broad_start(parts, pool.prior, rng)
    starts = broad, step_start(parts, broad, rng)
    best = max(
        (climb(start, variances, problem, MAX_STEPS) for start in starts),
        key=lambda mode: mode.height,
    )
    times = split(best.vector, pool.n_events).logit_times[0]
    if not compare:
        return Resample(best.vector, times, best.settled, None)
    together = broad.copy()
    split(together, pool.n_events).logit_times[0] = 0
    at_once = climb(together, variances, problem._replace(at_once=True), MAX_STEPS)
    held_out = _held_out(pool, draws[0], [at_once.vector, best.vector], rng)
    return Resample(best.vector, times, best.settled and at_once.settled, held_out)
