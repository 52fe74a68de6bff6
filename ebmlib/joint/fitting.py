"""The joint model's fit: the best mode of each of many resamples, until their spread is known."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ebmlib.core.diagnostics import Samples, run_until_converged
from ebmlib.core.scaling import Scaled
from ebmlib.joint.cells import completion, fill_cells, time_grid
from ebmlib.joint.likelihood import weigh_all
from ebmlib.joint.optimiser import MAX_STEPS, Problem, climb
from ebmlib.joint.parameters import Prior, new_prior, split
from ebmlib.joint.starts import Drawn, broad_start, guess_variances, step_start
from ebmlib.joint.subjects import Subjects, draw_rows, lay_out
from ebmlib.joint.ties import Intervals, find_intervals
from ebmlib.parallel import run_all

N_SERIES = 4  # resamples are dealt into series, which R-hat compares as it would chains
FIRST_DRAWS, MORE_DRAWS, MOST_DRAWS = 32, 6, 250  # in each series
RHAT_GOAL, ESS_GOAL, SETTLED_GOAL = 1.05, 100, 0.95
N_QUICK = 8  # resamples behind a fit that needs no intervals
N_COMPARED = 16  # resamples that are also fitted with all events at once
_MOST_HELD_OUT = 20_000  # subjects
_LEAST_DRAWS = 4  # for R-hat to have halves to compare


class Resample(NamedTuple):
    vector: np.ndarray
    settled: bool
    held_out: np.ndarray | None  # (2, subjects): with no order and with one; NaN if drawn


class JointFit(NamedTuple):
    vectors: np.ndarray  # (resamples, parameters)
    samples: Samples | None
    evidence: np.ndarray | None


@dataclass(frozen=True)
class Cohort:
    intervals: Intervals
    groups: np.ndarray
    parts: list[np.ndarray]  # the rows of the subgroup, then of any others
    prior: Prior

    @property
    def n_events(self) -> int:
        return len(self.intervals.values)


def _held_out(
    cohort: Cohort, drawn: np.ndarray, vectors: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """The log-likelihood under each of `vectors` of the subgroup's subjects who weren't drawn."""
    judges = cohort.parts[0][:: -(-len(cohort.parts[0]) // _MOST_HELD_OUT)]
    subjects = lay_out(cohort.intervals.draw(judges, rng), cohort.groups[judges])
    grid, fits = time_grid(cohort.n_events), []
    for vector in vectors:
        parameters = split(vector, cohort.n_events)
        cells = fill_cells(parameters, 0, grid, completion(parameters, 0, grid))
        fits.append(weigh_all(subjects, cells, np.empty((0, 0)))[0][: len(judges)])
    return np.where(np.isin(judges, drawn), np.nan, fits)


def fit_resample(cohort: Cohort, seed: int, n_compared: int, index: int) -> Resample:
    rng = np.random.default_rng([seed, index])
    draws = [draw_rows(rows, cohort.groups, rng) for rows in cohort.parts]
    parts = [
        Drawn(cohort.intervals.draw(rows, rng), cohort.groups[rows], weight)
        for rows, weight in draws
    ]
    subjects: list[Subjects] = [lay_out(*part) for part in parts]
    problem = Problem(subjects[0], subjects[-1], cohort.prior, False)
    variances, broad = guess_variances(parts, cohort.prior), broad_start(parts, cohort.prior, rng)
    modes = [
        climb(start, variances, problem, MAX_STEPS)
        for start in (broad, step_start(parts, broad, rng))
    ]
    best = max(modes, key=lambda mode: mode.height)
    if index >= n_compared:
        return Resample(best.vector, best.settled, None)
    together = broad.copy()
    split(together, cohort.n_events).logit_times[0] = 0
    at_once = climb(together, variances, problem._replace(at_once=True), MAX_STEPS)
    held_out = _held_out(cohort, draws[0][0], [at_once.vector, best.vector], rng)
    return Resample(best.vector, best.settled and at_once.settled, held_out)


def _evidence(resamples: list[Resample]) -> np.ndarray | None:
    """For no order and for one: the held-out fit per subject, its gain, and that gain's SE."""
    fits = np.array([each.held_out for each in resamples if each.held_out is not None])
    fits = fits[..., ~np.isnan(fits).all(axis=(0, 1))]
    if fits.shape[-1] < 2:
        return None
    counts = np.count_nonzero(~np.isnan(fits), axis=0)
    without, with_order = np.logaddexp.reduce(np.nan_to_num(fits, nan=-np.inf)) - np.log(counts)
    gains = with_order - without
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return np.array([[without.mean(), 0, 0], [with_order.mean(), gains.mean(), error]])


def orders_of(vectors: np.ndarray, n_events: int) -> np.ndarray:
    return np.array([split(vector, n_events).logit_times[0].argsort() for vector in vectors])


def fit_joint(
    scaled: Scaled,
    groups: np.ndarray,
    subset: np.ndarray,
    seed: int,
    thorough: bool,
    n_jobs: int | None,
    max_draws: int | None,
) -> JointFit:
    """Unless `thorough`, a few resamples give an order and stages, but no intervals."""
    parts = [np.flatnonzero(mask) for mask in (subset, ~subset) if mask.any()]
    n_events = len(scaled.values)
    cohort = Cohort(
        find_intervals(scaled), groups, parts, new_prior(n_events, len(parts), len(groups))
    )
    if not thorough:
        vectors = [fit_resample(cohort, seed, 0, index).vector for index in range(N_QUICK)]
        return JointFit(np.array(vectors), None, None)

    resamples: list[Resample] = []
    cap = max(max_draws or MOST_DRAWS, _LEAST_DRAWS)

    def run_to(n_draws: int) -> tuple[np.ndarray, int]:
        n_draws = min(n_draws, cap)
        task, indices = (
            partial(fit_resample, cohort, seed, N_COMPARED),
            range(len(resamples), N_SERIES * n_draws),
        )
        resamples.extend(run_all(task, indices, n_jobs, "Resampling"))
        orders = orders_of(np.array([each.vector for each in resamples]), n_events)
        return orders.reshape(n_draws, N_SERIES, n_events).swapaxes(0, 1), n_draws

    samples = run_until_converged(
        run_to(FIRST_DRAWS)[0], lambda _, done: run_to(done + MORE_DRAWS), RHAT_GOAL, ESS_GOAL, cap
    )
    settled = np.mean([each.settled for each in resamples]) >= SETTLED_GOAL
    samples = samples._replace(converged=bool(samples.converged and settled))
    return JointFit(np.array([each.vector for each in resamples]), samples, _evidence(resamples))
