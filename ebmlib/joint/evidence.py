"""How many orders the data support, judged on the subjects whom each half left out."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ebmlib.core.orders import kendall_distance
from ebmlib.joint import histories, subtypes
from ebmlib.joint.cells import first_cells
from ebmlib.joint.design import Design, membership
from ebmlib.joint.likelihood import log_likelihoods, weigh_all
from ebmlib.joint.parameters import split
from ebmlib.joint.resample import Pool, Resample, fit_resample
from ebmlib.joint.subjects import Part, lay_out
from ebmlib.parallel import run_all

N_COMPARED = 12  # halves behind each row of the evidence
CLEAR_GAIN = 2  # standard errors
LEAST_SUBTYPE_GAIN = 0.02  # per visit: among thousands, any small fault of the model is sure
FEWEST_PER_SUBTYPE = 20  # subjects who aren't controls
N_GLANCE = 4  # halves behind a first look for subtypes that nobody asked for
_MOST_HELD_OUT = 20_000


class Trial(NamedTuple):
    """One number of orders."""

    halves: list[Resample]
    held_out: np.ndarray  # the log-likelihood of each subject whom any half left out
    as_measured: np.ndarray | None  # the same, with any ratings taken as measurements


def most_subtypes(n_cases: int, n_events: int) -> int:
    """As many as have enough subjects who aren't controls, and each an order of their own."""
    return min(max(n_cases // FEWEST_PER_SUBTYPE, 1), math.factorial(n_events))


def _scored(pool: Pool) -> np.ndarray:
    """The first rows of the subjects on whom fits are compared."""
    return pool.parts[0][:: math.ceil(len(pool.parts[0]) / _MOST_HELD_OUT)]


def _log_likelihoods(part: Part, vector: np.ndarray, design: Design) -> np.ndarray:
    if part.visits is None:
        return log_likelihoods(part.subjects, first_cells(split(vector, design), 0, design)[0])
    return np.asarray(histories.log_likelihoods(*part, split(vector, design), design))


def _held_out(pool: Pool, seed: int, halves: list[Resample]) -> np.ndarray:
    """Each subject's log-likelihood under the halves without them. The mean is per visit."""
    firsts = _scored(pool)
    rows = pool.visits_of(firsts)
    part = pool.lay_out(rows, pool.intervals.draw(rows, np.random.default_rng([seed, 0, 2])))
    fits = np.array([_log_likelihoods(part, half.vector, pool.design) for half in halves])
    left_out = np.array([~np.isin(firsts, half.drawn) for half in halves])
    counts = left_out.sum(axis=0)
    totals = np.logaddexp.reduce(np.where(left_out, fits[:, : len(firsts)], -np.inf))
    visits_each = len(rows) / len(firsts)
    return np.asarray((totals[counts > 0] - np.log(counts[counts > 0])) / visits_each)


def _trial(
    pool: Pool, count: int, seed: int, n_jobs: int | None, known: Sequence[Resample] = ()
) -> Trial:
    own = pool.with_orders(count)
    halves = [
        *known,
        *run_all(partial(fit_resample, own, seed), range(len(known), N_COMPARED), n_jobs),
    ]
    if pool.as_measured is None or count == 0:
        return Trial(halves, _held_out(own, seed, halves), None)
    as_measured = _trial(pool.as_measured, count, seed, n_jobs).held_out
    return Trial(halves, _held_out(own, seed, halves), as_measured)


def _gain(held_out: list[np.ndarray]) -> tuple[float, float]:
    """What the last gains on the best of those before it, and that gain's SE."""
    gains = held_out[-1] - max(held_out[:-1], key=np.mean)
    return gains.mean(), gains.std(ddof=1) / len(gains) ** 0.5


def _margin(gain: float, error: float, n_orders: int) -> float:
    return gain - max(CLEAR_GAIN * error, LEAST_SUBTYPE_GAIN if n_orders > 1 else 0)


def evidence_table(trials: list[Trial]) -> np.ndarray | None:
    """Each trial's held-out fit, its gain on the best of those before it, and that gain's SE.

    Ratings have no correlated noise in the model, so a subtype could stand in for it. A subtype
    therefore gets the weaker of two gains: with ratings as they are, and as measurements.
    """
    if len(trials[0].held_out) < 2:
        return None
    rows = [[trials[0].held_out.mean(), 0, 0]]
    for count, trial in enumerate(trials[1:], 1):
        gains = [_gain([each.held_out for each in trials[: count + 1]])]
        measured = [
            each.as_measured for each in trials[: count + 1] if each.as_measured is not None
        ]
        if len(measured) > 1:
            gains.append(_gain(measured))
        margins = [_margin(*gain, count) for gain in gains]
        rows.append([trial.held_out.mean(), *gains[np.argmin(margins)]])
    return np.array(rows)


def gains_clearly(evidence: np.ndarray | None, n_orders: int) -> bool:
    if evidence is None:
        return False
    _, gain, error = evidence[n_orders]
    return bool(_margin(gain, error, n_orders) > 0)


def shows_no_order(evidence: np.ndarray | None) -> bool:
    """Whether orders were compared with none, and no number of them won clearly."""
    if evidence is None or len(evidence) < 2:
        return False
    return not any(gains_clearly(evidence, count) for count in range(1, len(evidence)))


def _with_hidden_subtypes(
    pool: Pool, seed: int, n_jobs: int | None, trials: list[Trial]
) -> list[Trial]:
    """The trials of one order, and that of two if they clearly fit better.

    Most cohorts are spared the whole trial, since its first halves already gain nothing.
    """
    one, two = pool.with_orders(1), pool.with_orders(2)
    halves = run_all(partial(fit_resample, two, seed), range(N_GLANCE), n_jobs)
    gains = _held_out(two, seed, halves) - _held_out(one, seed, trials[1].halves[:N_GLANCE])
    if gains.sum() <= 0:
        return trials
    more = [*trials, _trial(pool, 2, seed, n_jobs, halves)]
    return more if gains_clearly(evidence_table(more), 2) else trials


def run_trials(pool: Pool, seed: int, n_jobs: int | None, n_orders: int) -> list[Trial]:
    """From no order up to `n_orders`. One order is also tried against two."""
    trials = [_trial(pool, count, seed, n_jobs) for count in range(n_orders + 1)]
    if n_orders == 1 and most_subtypes(pool.n_cases, len(pool.design.levels)) > 1:
        return _with_hidden_subtypes(pool, seed, n_jobs, trials)
    return trials


def choose(pool: Pool, seed: int, n_jobs: int | None, most: int) -> tuple[int, list[Trial]]:
    """Add a subtype while it clearly gains. The trials end with the first that didn't."""
    trials = [_trial(pool, count, seed, n_jobs) for count in range(2)]
    for count in range(2, most + 1):
        trials.append(_trial(pool, count, seed, n_jobs))
        if not gains_clearly(evidence_table(trials), count):
            return count - 1, trials
    return most, trials


def agreement(pool: Pool, seed: int, vectors: np.ndarray) -> np.ndarray:
    """How far two halves with no subject in common find each subtype alike, on average.

    The columns are the Kendall distance between their orders, and the correlation of the
    probabilities that they give to first visits. `vectors` are the matched halves.
    """
    design, rows, chances = pool.design, _scored(pool), []
    values = pool.intervals.draw(rows, np.random.default_rng([seed, 0, 2]))
    subjects = lay_out(design, values, pool.groups[rows]).subjects
    vectors = vectors[:N_COMPARED]
    for vector, weights in zip(vectors, subtypes.weights(vectors, design), strict=True):
        members = membership(weights, len(design.grid))
        cells = first_cells(split(vector, design), 0, design)[0]
        own = weigh_all(subjects, cells, members)[1][:, : len(rows)]
        own -= own.mean(axis=1, keepdims=True)
        chances.append(own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-6))
    orders = subtypes.orders(vectors, design)
    distances = [
        list(map(kendall_distance, *pair, strict=True))
        for pair in zip(orders[::2], orders[1::2], strict=True)
    ]
    correlations = np.multiply(chances[::2], chances[1::2]).sum(axis=-1)
    return np.column_stack([np.mean(distances, axis=0), correlations.mean(axis=0)])
