"""The joint model's fit: independent resamples, until their spread is known well enough."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from ebmlib.core.orders import positions
from ebmlib.joint import evidence, subtypes
from ebmlib.joint.design import Design
from ebmlib.joint.resample import Pool, Resample, fit_resample
from ebmlib.parallel import run_all

# With 60 resamples, a pair is 95% sure with three against it, so no single fit decides that.
FIRST_RESAMPLES, MORE_RESAMPLES, MOST_RESAMPLES = 60, 10, 1000
ERROR_GOAL = 0.05  # the Monte Carlo standard error of the chance that one event precedes another
SETTLED_GOAL = 0.95  # the share of optimisations that must end before their cap
N_QUICK = 8  # resamples behind a fit that needs no intervals


class Wanted(NamedTuple):
    n_subtypes: int
    at_most: bool  # whether the evidence may choose fewer


class JointFit(NamedTuple):
    design: Design
    vectors: np.ndarray  # (resamples, parameters), with their subtypes matched
    converged: bool = False
    evidence: np.ndarray | None = None
    agreement: np.ndarray | None = None

    @property
    def times(self) -> np.ndarray:
        """As (resamples, subtypes, events)."""
        return np.asarray(expit(subtypes.logit_times(self.vectors, self.design)))

    @property
    def orders(self) -> np.ndarray:
        """Each subtype's events, by their mean times."""
        return np.argsort(self.times.mean(axis=0), kind="stable")

    def has_sure_pair(self, free: np.ndarray) -> bool:
        """Whether one of the `free` pairs of events has a sure order, allowing for their number."""
        times, largest = self.times, 0.0
        for event, others in enumerate(free):
            gaps = times[..., others] - times[..., [event]]
            largest = (abs(gaps.mean(axis=0)) / (gaps.std(axis=0) + 1e-9)).max(initial=largest)
        n_tests = max(free.sum() * self.design.n_subtypes, 2)  # each pair counts both ways
        return bool(largest > -ndtri(0.05 / n_tests))

    @property
    def errors(self) -> np.ndarray:
        """For each subtype's events, the largest Monte Carlo error of preceding another.

        The two halves of a split aren't independent, so their mean counts as one draw.
        """
        places = positions(subtypes.orders(self.vectors, self.design))
        splits = places.reshape(-1, 2, *places.shape[1:])
        spreads = [
            (splits[..., [event]] < splits).mean(axis=1).std(axis=0, ddof=1).max(axis=-1)
            for event in range(places.shape[-1])
        ]
        return np.asarray(np.transpose(spreads) / len(splits) ** 0.5)


def _matched(resamples: list[Resample], design: Design) -> JointFit:
    return JointFit(design, subtypes.matched(np.array([each.vector for each in resamples]), design))


def fit_quickly(pool: Pool, seed: int, wanted: Wanted) -> JointFit:
    """Orders and the means to stage, but no intervals."""
    if wanted.at_most:
        count, trials = evidence.choose(pool, seed, 1, wanted.n_subtypes)
        return _matched(trials[count].halves, pool.with_orders(count).design)
    pool = pool.with_orders(wanted.n_subtypes)
    return _matched([fit_resample(pool, seed, index) for index in range(N_QUICK)], pool.design)


def fit_joint(pool: Pool, seed: int, wanted: Wanted, n_jobs: int | None, most: int) -> JointFit:
    """`most` caps the resamples, and is even."""
    count = wanted.n_subtypes
    if wanted.at_most:
        count, trials = evidence.choose(pool, seed, n_jobs, count)
    else:
        trials = evidence.run_trials(pool, seed, n_jobs, count)
    pool, halves = pool.with_orders(count), list(trials[count].halves)
    for size in range(min(FIRST_RESAMPLES, most), most + MORE_RESAMPLES, MORE_RESAMPLES):
        indices = range(len(halves), min(size, most))
        halves += run_all(partial(fit_resample, pool, seed), indices, n_jobs, "Resampling")
        fit = _matched(halves, pool.design)
        if precise := fit.errors.max() <= ERROR_GOAL:
            break
    return fit._replace(
        converged=bool(precise and np.mean([each.settled for each in halves]) >= SETTLED_GOAL),
        evidence=evidence.evidence_table(trials),
        agreement=evidence.agreement(pool, seed, fit.vectors) if count > 1 else None,
    )
