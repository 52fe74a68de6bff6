"""The joint model's fit: independent resamples, until their spread is known well enough."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax

from ebmlib.core.orders import positions
from ebmlib.joint import evidence
from ebmlib.joint.parameters import Parameters
from ebmlib.joint.resample import Pool, Resample, fit_resample
from ebmlib.parallel import run_all

# With 60 resamples, a pair is 95% sure with three against it, so no single fit decides that.
FIRST_RESAMPLES, MORE_RESAMPLES, MOST_RESAMPLES = 60, 10, 1000
ERROR_GOAL = 0.05  # the Monte Carlo standard error of the chance that one event precedes another
CONVERGED_GOAL = 0.95  # of the optimisations: the rest can't move a 90% interval far
N_QUICK = 8  # resamples behind a fit that needs no intervals: few, as every fold repeats it
_ROUNDS, _CANDIDATES = 3, 12  # of matching subtypes: few, as each solves one match per fit


class JointFit(NamedTuple):
    pool: Pool
    fits: list[Parameters]  # the resamples', with their subtypes matched
    converged: bool = False
    evidence: np.ndarray | None = None

    def narrowed(self, draws: np.ndarray) -> np.ndarray:
        """The resamples' `draws`, spread as an estimate from the whole cohort is.

        Halves are already. Smaller subsamples vary more (Politis and Romano, 1994).
        """
        mean = draws.mean(axis=0)
        return np.asarray(mean + (draws - mean) / (self.pool.n_subsamples - 1) ** 0.5)

    @property
    def times(self) -> np.ndarray:
        """The subgroup's, as (resamples, subtypes, events)."""
        return self.narrowed(expit([fit.logit_times[0] for fit in self.fits]))

    @property
    def weights(self) -> np.ndarray:
        """Each subtype's share of the subgroup, as (resamples, subtypes)."""
        return self.narrowed(softmax([fit.log_weights[0] for fit in self.fits], axis=1))

    @property
    def draws(self) -> np.ndarray:
        """Each resample's orders."""
        return np.argsort(self.times, kind="stable")

    @property
    def central_times(self) -> np.ndarray:
        """The mean of each time's middle half, which resamples in a stray mode can't drag."""
        quarter = len(self.fits) // 4
        return np.asarray(np.sort(self.times, axis=0)[quarter:-quarter].mean(axis=0))

    @property
    def orders(self) -> np.ndarray:
        return np.argsort(self.central_times, kind="stable")

    @property
    def errors(self) -> np.ndarray:
        """For each subtype's events, the largest Monte Carlo error of preceding another.

        The two halves of a split aren't independent, so their mean counts as one draw. Its variance
        is taken as one multiple of p(1 - p) for all pairs, or the largest would be mostly noise.
        """
        places, moments = positions(self.draws), []
        splits = places.reshape(-1, 2, *places.shape[1:])
        for event in range(places.shape[-1]):
            precedes = (splits[..., [event]] < splits).mean(axis=1)
            moments.append((precedes.mean(axis=0), precedes.var(axis=0, ddof=1)))
        chances, variances = np.transpose(moments, (1, 2, 0, 3))
        binomial = chances * (1 - chances)
        multiple = (binomial * variances).sum() / ((binomial**2).sum() or 1)
        return np.asarray(np.sqrt(multiple * binomial.max(axis=-1) / len(splits)))


def _match(places: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, float]:
    """For each fit, which of its subtypes stands for each in `centre`; and the distance left."""
    costs = ((centre[None, :, None] - places[:, None]) ** 2).sum(axis=-1)
    matches = np.array([linear_sum_assignment(cost)[1] for cost in costs])
    return matches, float(np.take_along_axis(costs, matches[..., None], -1).sum())


def _matched(pool: Pool, resamples: list[Resample]) -> JointFit:
    """Each fit numbers its subtypes as it likes. Number them alike, in place, the largest first."""
    fits = [each.fit for each in resamples]
    if pool.design.n_subtypes > 1:
        places = positions(np.argsort([fit.logit_times[0] for fit in fits], kind="stable"))
        centre = min(places[:_CANDIDATES], key=lambda candidate: _match(places, candidate)[1])
        for _ in range(_ROUNDS):
            matches = _match(places, centre)[0]
            centre = np.take_along_axis(places, matches[..., None], 1).mean(axis=0)
        sizes = np.take_along_axis(JointFit(pool, fits).weights, matches, 1).mean(axis=0)
        for fit, match in zip(fits, matches[:, np.argsort(-sizes, kind="stable")], strict=True):
            for table in (fit.logit_times, fit.log_weights):
                table[0] = table[0, match]
    return JointFit(pool, fits)


def fit_quickly(pool: Pool, seed: int, count: int | None) -> JointFit:
    """Orders and the means to stage, but no intervals. With no `count`, subtypes are sought."""
    if count is None:
        count, trials = evidence.choose(pool, seed, 1)
        return _matched(pool.with_orders(count), trials[count].resamples)
    pool = pool.with_orders(count)
    return _matched(pool, [fit_resample(pool, seed, index) for index in range(N_QUICK)])


def fit_joint(pool: Pool, seed: int, count: int | None, n_jobs: int | None, most: int) -> JointFit:
    """`most` caps the resamples, and is even."""
    if count is None:
        count, trials = evidence.choose(pool, seed, n_jobs)
    else:
        trials = evidence.run_trials(pool, seed, n_jobs, count)
    pool, resamples = pool.with_orders(count), list(trials[count].resamples)
    for size in range(min(FIRST_RESAMPLES, most), most + MORE_RESAMPLES, MORE_RESAMPLES):
        indices = range(len(resamples), min(size, most))
        resamples += run_all(partial(fit_resample, pool, seed), indices, n_jobs, "Resampling")
        fit = _matched(pool, resamples)
        if precise := fit.errors.max() <= ERROR_GOAL:
            break
    converged = precise and np.mean([each.converged for each in resamples]) >= CONVERGED_GOAL
    return fit._replace(converged=bool(converged), evidence=evidence.evidence_table(trials))
