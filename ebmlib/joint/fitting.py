"""The joint model's fit: independent resamples, until their spread is known well enough."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ebmlib.core.diagnostics import Samples, run_until_converged
from ebmlib.core.orders import kendall_distance
from ebmlib.joint import evidence, subtypes
from ebmlib.joint.design import Design
from ebmlib.joint.resample import Pool, Resample, fit_resample
from ebmlib.parallel import run_all

N_SERIES = 4  # resamples are dealt into series, which R-hat compares as it would chains
FIRST_DRAWS, MORE_DRAWS, MOST_DRAWS = 32, 4, 250  # in each series
RHAT_GOAL, ESS_GOAL, SETTLED_GOAL = 1.05, 100, 0.95
N_QUICK = 8  # resamples behind a fit that needs no intervals
N_WHOLE = 4  # fits to all subjects, which sharpen the reported order
_FURTHEST_WHOLE = 0.25  # in Kendall distance: halfway to chance
_LEAST_DRAWS = 4  # for R-hat to have halves to compare


class Wanted(NamedTuple):
    n_subtypes: int
    at_most: bool  # whether the evidence may choose fewer


class JointFit(NamedTuple):
    design: Design
    vectors: np.ndarray  # (resamples, parameters)
    orders: np.ndarray  # (subtypes, events)
    samples: Samples | None = None  # its orders are (series, draws, subtypes, events)
    evidence: np.ndarray | None = None
    agreement: np.ndarray | None = None


def _matched(resamples: list[Resample], design: Design) -> np.ndarray:
    return subtypes.matched(np.array([each.vector for each in resamples]), design)


def central_order(halves: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """The order of mean times, with as much weight for the `wholes` as for the `halves`.

    A whole fit far from the halves' order has found a mode of its own. It is passed over, since
    the reported order must be one that the intervals bear out.
    """
    centre = halves.mean(axis=0)
    total = centre.copy()
    for own in wholes:
        near = kendall_distance(own.argsort(), centre.argsort()) <= _FURTHEST_WHOLE
        total += (own if near else centre) / len(wholes)
    return np.argsort(total, kind="stable")


def _summed_up(design: Design, halves: list[Resample], wholes: list[Resample]) -> JointFit:
    vectors, count = _matched(halves + wholes, design), len(halves)
    times = expit(subtypes.logit_times(vectors, design)).swapaxes(0, 1)
    orders = [central_order(own[:count], own[count:]) for own in times]
    return JointFit(design, vectors[:count], np.array(orders))


def fit_quickly(pool: Pool, seed: int, wanted: Wanted) -> JointFit:
    """Orders and the means to stage, but no intervals."""
    if wanted.at_most:
        count, trials = evidence.choose(pool, seed, 1, wanted.n_subtypes)
        return _summed_up(pool.with_orders(count).design, trials[count].halves, [])
    pool = pool.with_orders(wanted.n_subtypes)
    return _summed_up(pool.design, [fit_resample(pool, seed, i) for i in range(N_QUICK)], [])


def _end_to_end(orders: np.ndarray) -> np.ndarray:
    """Deal (resamples, subtypes, events) into series, with each resample's orders joined as one."""
    _, n_subtypes, n_events = orders.shape
    joined = orders + n_events * np.arange(n_subtypes)[:, None]
    return np.asarray(joined.reshape(-1, N_SERIES, n_subtypes * n_events).swapaxes(0, 1))


def fit_joint(
    pool: Pool, seed: int, wanted: Wanted, n_jobs: int | None, max_draws: int | None
) -> JointFit:
    count, cap = wanted.n_subtypes, max(max_draws or MOST_DRAWS, _LEAST_DRAWS)
    if wanted.at_most:
        count, trials = evidence.choose(pool, seed, n_jobs, count)
    else:
        trials = evidence.run_trials(pool, seed, n_jobs, count)
    pool, halves = pool.with_orders(count), list(trials[count].halves)
    wholes = run_all(partial(fit_resample, pool, seed, share=1.0), range(N_WHOLE), n_jobs)

    def run_to(draws: int) -> tuple[np.ndarray, int]:
        indices = range(len(halves), N_SERIES * min(draws, cap))
        halves.extend(run_all(partial(fit_resample, pool, seed), indices, n_jobs, "Resampling"))
        vectors = _matched(halves + wholes, pool.design)[: len(halves)]
        return _end_to_end(subtypes.orders(vectors, pool.design)), min(draws, cap)

    samples = run_until_converged(
        run_to(FIRST_DRAWS)[0], lambda _, done: run_to(done + MORE_DRAWS), RHAT_GOAL, ESS_GOAL, cap
    )
    settled = np.mean([each.settled for each in halves]) >= SETTLED_GOAL
    fit = _summed_up(pool.design, halves, wholes)
    orders = samples.orders.reshape(N_SERIES, -1, *fit.orders.shape) % fit.orders.shape[1]
    return fit._replace(
        samples=samples._replace(orders=orders, converged=bool(samples.converged and settled)),
        evidence=evidence.evidence_table(trials),
        agreement=evidence.agreement(pool, seed, fit.vectors) if count > 1 else None,
    )
