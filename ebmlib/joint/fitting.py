"""The joint model's fit: independent resamples, until their spread is known well enough."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ebmlib.core.diagnostics import Samples, run_until_converged
from ebmlib.core.orders import kendall_distance
from ebmlib.joint import evidence, subtypes
from ebmlib.joint.design import Design
from ebmlib.joint.resample import Pool, Resample, fit_resample
from ebmlib.joint.whole import posterior_draws
from ebmlib.parallel import run_all

N_SERIES = 4  # resamples are dealt into series, which R-hat compares as it would chains
FIRST_DRAWS, MORE_DRAWS, MOST_DRAWS = 32, 4, 250  # in each series
RHAT_GOAL, ESS_GOAL, SETTLED_GOAL = 1.05, 100, 0.95
N_QUICK = 8  # resamples behind a fit that needs no intervals
WHOLE_WEIGHT = 3  # of the posterior in the reported order, where the halves have 1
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
    """The order of mean times, over the `halves` and the chains of the whole cohort's posterior.

    A chain far from the halves' order has found a mode of its own. It is passed over, since
    the reported order must be one that the intervals bear out.
    """
    centre = halves.mean(axis=0)
    total = centre.copy()
    for own in wholes:
        near = kendall_distance(own.argsort(), centre.argsort()) <= _FURTHEST_WHOLE
        total += WHOLE_WEIGHT * (own if near else centre) / len(wholes)
    return np.argsort(total, kind="stable")


def _summed_up(design: Design, halves: np.ndarray, chains: Sequence[np.ndarray] = ()) -> JointFit:
    """`halves` are matched, and keep their subtypes' numbers."""
    times = expit(subtypes.logit_times(halves, design))
    wholes = [
        expit(subtypes.logit_times(subtypes.matched_to(chain, halves, design), design)).mean(axis=0)
        for chain in chains
    ]
    orders = [
        central_order(times[:, subtype], np.array([whole[subtype] for whole in wholes]))
        for subtype in range(design.n_subtypes)
    ]
    return JointFit(design, halves, np.array(orders))


def fit_quickly(pool: Pool, seed: int, wanted: Wanted) -> JointFit:
    """Orders and the means to stage, but no intervals."""
    if wanted.at_most:
        count, trials = evidence.choose(pool, seed, 1, wanted.n_subtypes)
        pool, halves = pool.with_orders(count), trials[count].halves
    else:
        pool = pool.with_orders(wanted.n_subtypes)
        halves = [fit_resample(pool, seed, index) for index in range(N_QUICK)]
    return _summed_up(pool.design, _matched(halves, pool.design))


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

    def run_to(draws: int) -> tuple[np.ndarray, int]:
        indices = range(len(halves), N_SERIES * min(draws, cap))
        halves.extend(run_all(partial(fit_resample, pool, seed), indices, n_jobs, "Resampling"))
        vectors = _matched(halves, pool.design)
        return _end_to_end(subtypes.orders(vectors, pool.design)), min(draws, cap)

    samples = run_until_converged(
        run_to(FIRST_DRAWS)[0], lambda _, done: run_to(done + MORE_DRAWS), RHAT_GOAL, ESS_GOAL, cap
    )
    settled = np.mean([each.settled for each in halves]) >= SETTLED_GOAL
    vectors = _matched(halves, pool.design)
    fit = _summed_up(pool.design, vectors, posterior_draws(pool, seed, vectors, n_jobs))
    orders = samples.orders.reshape(N_SERIES, -1, *fit.orders.shape) % fit.orders.shape[1]
    return fit._replace(
        samples=samples._replace(orders=orders, converged=bool(samples.converged and settled)),
        evidence=evidence.evidence_table(trials),
        agreement=evidence.agreement(pool, seed, fit.vectors) if count > 1 else None,
    )
