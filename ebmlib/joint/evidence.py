"""How many orders the data support, judged on the subjects whom each half left out."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ebmlib.core.orders import kendall_distance
from ebmlib.joint import subtypes
from ebmlib.joint.cells import Cells, fill_cells
from ebmlib.joint.design import Design, membership
from ebmlib.joint.likelihood import log_likelihoods, weigh_all
from ebmlib.joint.parameters import split
from ebmlib.joint.resample import Pool, Resample, fit_resample
from ebmlib.joint.subjects import Subjects, lay_out
from ebmlib.joint.timing import completion
from ebmlib.parallel import run_all

N_COMPARED = 12  # halves behind each row of the evidence
CLEAR_GAIN = 2  # standard errors
LEAST_SUBTYPE_GAIN = 0.02  # per subject: among thousands, any small fault of the model is sure
_MOST_JUDGES = 20_000


class Trial(NamedTuple):
    """One number of orders."""

    halves: list[Resample]
    held_out: np.ndarray  # the log-likelihood of each subject whom any half left out
    as_measured: np.ndarray | None  # the same, with any ratings taken as measurements


def _cells(vector: np.ndarray, design: Design) -> Cells:
    parameters = split(vector, design)
    cells: Cells = fill_cells(parameters, 0, design, completion(parameters, 0, design))
    return cells


def _judges(pool: Pool, seed: int) -> tuple[np.ndarray, Subjects]:
    rows = pool.parts[0][:: math.ceil(len(pool.parts[0]) / _MOST_JUDGES)]
    values = pool.intervals.draw(rows, np.random.default_rng([seed, 0, 2]))
    return rows, lay_out(pool.design, values, pool.groups[rows])


def _trial(pool: Pool, count: int, seed: int, n_jobs: int | None) -> Trial:
    own = pool.with_orders(count)
    halves = run_all(partial(fit_resample, own, seed), range(N_COMPARED), n_jobs)
    rows, judges = _judges(own, seed)
    fits = np.array([log_likelihoods(judges, _cells(half.vector, own.design)) for half in halves])
    left_out = np.array([~np.isin(rows, half.drawn) for half in halves])
    counts = left_out.sum(axis=0)
    totals = np.logaddexp.reduce(np.where(left_out, fits[:, : len(rows)], -np.inf))
    held_out = totals[counts > 0] - np.log(counts[counts > 0])
    if pool.as_measured is None or count == 0:
        return Trial(halves, held_out, None)
    return Trial(halves, held_out, _trial(pool.as_measured, count, seed, n_jobs).held_out)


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


def run_trials(pool: Pool, seed: int, n_jobs: int | None, n_orders: int) -> list[Trial]:
    """From no order up to `n_orders`."""
    return [_trial(pool, count, seed, n_jobs) for count in range(n_orders + 1)]


def choose(pool: Pool, seed: int, n_jobs: int | None, most: int) -> tuple[int, list[Trial]]:
    """Add a subtype while it clearly gains. The trials end with the first that didn't."""
    trials = run_trials(pool, seed, n_jobs, 1)
    for count in range(2, most + 1):
        trials.append(_trial(pool, count, seed, n_jobs))
        if not gains_clearly(evidence_table(trials), count):
            return count - 1, trials
    return most, trials


def agreement(pool: Pool, seed: int, vectors: np.ndarray) -> np.ndarray:
    """How far two halves with no subject in common find each subtype alike, on average.

    The columns are the Kendall distance between their orders, and the correlation of the
    probabilities that they give to subjects. `vectors` are the matched halves.
    """
    design, (rows, judges), chances = pool.design, _judges(pool, seed), []
    vectors = vectors[:N_COMPARED]
    for vector, weights in zip(vectors, subtypes.weights(vectors, design), strict=True):
        members = membership(weights, len(design.grid))
        own = weigh_all(judges, _cells(vector, design), members)[1][:, : len(rows)]
        own -= own.mean(axis=1, keepdims=True)
        chances.append(own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-6))
    orders = subtypes.orders(vectors, design)
    distances = [
        list(map(kendall_distance, *pair, strict=True))
        for pair in zip(orders[::2], orders[1::2], strict=True)
    ]
    correlations = np.multiply(chances[::2], chances[1::2]).sum(axis=-1)
    return np.column_stack([np.mean(distances, axis=0), correlations.mean(axis=0)])
