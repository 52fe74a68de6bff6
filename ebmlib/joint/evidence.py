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
_MOST_JUDGES = 20_000


class Trial(NamedTuple):
    """One number of orders."""

    halves: list[Resample]
    held_out: np.ndarray  # the log-likelihood of each subject whom any half left out


def _cells(vector: np.ndarray, design: Design) -> Cells:
    parameters = split(vector, design)
    cells: Cells = fill_cells(parameters, 0, design, completion(parameters, 0, design))
    return cells


def _judges(pool: Pool, seed: int) -> tuple[np.ndarray, Subjects]:
    rows = pool.parts[0][:: math.ceil(len(pool.parts[0]) / _MOST_JUDGES)]
    values = pool.intervals.draw(rows, np.random.default_rng([seed, 0, 2]))
    return rows, lay_out(pool.design, values, pool.groups[rows])


def _trial(pool: Pool, seed: int, n_jobs: int | None) -> Trial:
    halves = run_all(partial(fit_resample, pool, seed), range(N_COMPARED), n_jobs)
    rows, judges = _judges(pool, seed)
    fits = np.array([log_likelihoods(judges, _cells(half.vector, pool.design)) for half in halves])
    left_out = np.array([~np.isin(rows, half.drawn) for half in halves])
    counts = left_out.sum(axis=0)
    totals = np.logaddexp.reduce(np.where(left_out, fits[:, : len(rows)], -np.inf))
    return Trial(halves, totals[counts > 0] - np.log(counts[counts > 0]))


def evidence_table(trials: list[Trial]) -> np.ndarray | None:
    """Each trial's held-out fit, its gain on the best of those before it, and that gain's SE."""
    if len(trials[0].held_out) < 2:
        return None
    rows = [[trials[0].held_out.mean(), 0, 0]]
    for count, trial in enumerate(trials[1:], 1):
        gains = trial.held_out - max((each.held_out for each in trials[:count]), key=np.mean)
        rows.append([trial.held_out.mean(), gains.mean(), gains.std(ddof=1) / len(gains) ** 0.5])
    return np.array(rows)


def gains_clearly(evidence: np.ndarray | None, n_orders: int) -> bool:
    if evidence is None:
        return False
    _, gain, error = evidence[n_orders]
    return bool(gain > CLEAR_GAIN * error)


def run_trials(pool: Pool, seed: int, n_jobs: int | None, n_orders: int) -> list[Trial]:
    """From no order up to `n_orders`."""
    return [_trial(pool.with_orders(count), seed, n_jobs) for count in range(n_orders + 1)]


def choose(pool: Pool, seed: int, n_jobs: int | None, most: int) -> tuple[int, list[Trial]]:
    """Add a subtype while it clearly gains. The trials end with the first that didn't."""
    trials = run_trials(pool, seed, n_jobs, 1)
    for count in range(2, most + 1):
        trials.append(_trial(pool.with_orders(count), seed, n_jobs))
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
        list(map(kendall_distance, *pair)) for pair in zip(orders[::2], orders[1::2], strict=True)
    ]
    correlations = np.multiply(chances[::2], chances[1::2]).sum(axis=-1)
    return np.column_stack([np.mean(distances, axis=0), correlations.mean(axis=0)])
