"""How many orders the data support, judged on the subjects whom each resample left out."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ebmlib.joint import histories, likelihood
from ebmlib.joint.resample import N_KEPT, Pool, Resample, fit_resample
from ebmlib.joint.tables import empty_tables, fill_tables
from ebmlib.parallel import run_all

CLEAR_GAIN = 2  # standard errors
LEAST_SUBTYPE_GAIN = 0.02  # per visit: among thousands, any small fault of the model is sure
MAX_SUBTYPES = 8  # as many as a figure has marks and colours for
FEWEST_PER_SUBTYPE = 20  # subjects who aren't controls: ten in a half
N_GLANCE = 4  # resamples behind a first look for subtypes that nobody asked for
_MOST_HELD_OUT = 20_000  # subjects, whose standard error is far under the least gain


class Trial(NamedTuple):
    """One number of orders."""

    resamples: list[Resample]
    held_out: np.ndarray  # the log-likelihood of each subject whom any resample left out
    as_measured: np.ndarray | None  # the same, with any ratings taken as measurements


def most_subtypes(n_cases: int, n_events: int) -> int:
    """As many as have enough subjects who aren't controls, and each an order of their own."""
    return min(max(n_cases // FEWEST_PER_SUBTYPE, 1), math.factorial(n_events), MAX_SUBTYPES)


def scored_rows(pool: Pool) -> np.ndarray:
    """The first rows of the subjects on whom fits are compared."""
    return pool.parts[0][:: math.ceil(len(pool.parts[0]) / _MOST_HELD_OUT)]


def _held_out(pool: Pool, seed: int, resamples: list[Resample]) -> np.ndarray:
    """Each subject's log-likelihood under the resamples without them. The mean is per visit."""
    firsts, design, states, fits = scored_rows(pool), pool.design, pool.states, []
    rows, rng = pool.visits_of(firsts), np.random.default_rng([seed, 0, 2])
    subjects, visits = pool.lay_out(rows, pool.intervals.draw(rows, rng))
    unused = empty_tables(design, states, np.float32)  # the gradient
    for fit, *_ in resamples:
        tables = fill_tables(fit, 0, design, states, np.float32)
        if visits:
            fits.append(histories.log_likelihoods(subjects, visits, states, tables, unused))
        else:
            fits.append(likelihood.log_likelihoods(subjects, tables, unused)[: len(firsts)])
    left_out = np.array([~np.isin(firsts, each.drawn) for each in resamples])
    counts, totals = left_out.sum(axis=0), np.logaddexp.reduce(np.where(left_out, fits, -np.inf))
    return np.asarray((totals[counts > 0] - np.log(counts[counts > 0])) * len(firsts) / len(rows))


def _trial(
    pool: Pool, count: int, seed: int, n_jobs: int | None, known: Sequence[Resample] = ()
) -> Trial:
    own, as_measured = pool.with_orders(count), None
    more = run_all(partial(fit_resample, own, seed), range(len(known), N_KEPT), n_jobs)
    if pool.as_measured and count:
        as_measured = _trial(pool.as_measured, count, seed, n_jobs).held_out
    return Trial([*known, *more], _held_out(own, seed, [*known, *more]), as_measured)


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
        measured = [own for *_, own in trials[: count + 1] if own is not None]
        if len(measured) > 1:
            gains.append(_gain(measured))
        rows.append(
            [trial.held_out.mean(), *min(gains, key=lambda own: _margin(own[0], own[1], count))]
        )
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


def run_trials(pool: Pool, seed: int, n_jobs: int | None, n_orders: int) -> list[Trial]:
    """From no order up to `n_orders`. One order is also tried against two, in case they win."""
    trials = [_trial(pool, count, seed, n_jobs) for count in range(n_orders + 1)]
    if n_orders > 1 or most_subtypes(pool.n_cases, len(pool.design.levels)) == 1:
        return trials
    # Most cohorts are spared the whole trial, since its first resamples already gain too little.
    one, two = pool.with_orders(1), pool.with_orders(2)
    glance = run_all(partial(fit_resample, two, seed), range(N_GLANCE), n_jobs)
    alone = _held_out(one, seed, trials[1].resamples[:N_GLANCE])
    gain, error = _gain([alone, _held_out(two, seed, glance)])
    if gain <= max(LEAST_SUBTYPE_GAIN - CLEAR_GAIN * error, 0):
        return trials
    more = [*trials, _trial(pool, 2, seed, n_jobs, glance)]
    return more if gains_clearly(evidence_table(more), 2) else trials


def choose(pool: Pool, seed: int, n_jobs: int | None) -> tuple[int, list[Trial]]:
    """Add a subtype while it clearly gains. The trials end with the first that didn't."""
    trials = [_trial(pool, count, seed, n_jobs) for count in range(2)]
    most = most_subtypes(pool.n_cases, len(pool.design.levels))
    for count in range(2, most + 1):
        trials.append(_trial(pool, count, seed, n_jobs))
        if not gains_clearly(evidence_table(trials), count):
            return count - 1, trials
    return most, trials
