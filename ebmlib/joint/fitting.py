"""The joint model's fit: independent resamples, until their spread is known well enough."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ebmlib.core.diagnostics import Samples, run_until_converged
from ebmlib.core.orders import kendall_distance
from ebmlib.joint.resample import HALF, Pool, Resample, fit_resample
from ebmlib.parallel import run_all

N_SERIES = 4  # resamples are dealt into series, which R-hat compares as it would chains
FIRST_DRAWS, MORE_DRAWS, MOST_DRAWS = 32, 4, 250  # in each series
RHAT_GOAL, ESS_GOAL, SETTLED_GOAL = 1.05, 100, 0.95
N_QUICK = 8  # resamples behind a fit that needs no intervals
N_WHOLE = 4  # fits to all subjects, which sharpen the reported order
N_COMPARED = 12  # resamples that are also fitted with all events at once
_FURTHEST_WHOLE = 0.25  # in Kendall distance: halfway to chance
_LEAST_DRAWS = 4  # for R-hat to have halves to compare


class JointFit(NamedTuple):
    vectors: np.ndarray  # (resamples, parameters)
    order: np.ndarray
    samples: Samples | None = None
    evidence: np.ndarray | None = None


def _orders(resamples: list[Resample]) -> np.ndarray:
    return np.argsort([each.times for each in resamples])


def _central_order(halves: list[Resample], wholes: list[Resample]) -> np.ndarray:
    """The order of mean times, with as much weight for the `wholes` as for the `halves`.

    A whole fit far from the halves' order has found a mode of its own. It is passed over, since
    the reported order must be one that the intervals bear out.
    """
    centre = expit([half.times for half in halves]).mean(axis=0)
    total = centre.copy()
    for own in (expit(whole.times) for whole in wholes):
        near = kendall_distance(own.argsort(), centre.argsort()) <= _FURTHEST_WHOLE
        total += (own if near else centre) / len(wholes)
    return np.argsort(total, kind="stable")


def _evidence(resamples: list[Resample]) -> np.ndarray | None:
    """For no order and for one: the held-out fit per subject, its gain, and that gain's SE."""
    fits = np.array([each.held_out for each in resamples if each.held_out is not None])
    counts = np.count_nonzero(~np.isnan(fits[:, 0]), axis=0)
    if np.count_nonzero(counts) < 2:
        return None
    totals = np.logaddexp.reduce(np.nan_to_num(fits[..., counts > 0], nan=-np.inf))
    without, with_order = totals - np.log(counts[counts > 0])
    gains = with_order - without
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return np.array([[without.mean(), 0, 0], [with_order.mean(), gains.mean(), error]])


def _fit_half(pool: Pool, seed: int, index: int) -> Resample:
    return fit_resample(pool, seed, index, HALF, compare=index < N_COMPARED)


def order_evidence(pool: Pool, seed: int, n_jobs: int | None) -> np.ndarray | None:
    """One order against all events at once, as `fit_joint` gives it, without the rest."""
    return _evidence(run_all(partial(_fit_half, pool, seed), range(N_COMPARED), n_jobs))


def fit_quickly(pool: Pool, seed: int) -> JointFit:
    """An order and the means to stage, but no intervals."""
    halves = [fit_resample(pool, seed, index) for index in range(N_QUICK)]
    return JointFit(np.array([each.vector for each in halves]), _central_order(halves, []))


def fit_joint(pool: Pool, seed: int, n_jobs: int | None, max_draws: int | None) -> JointFit:
    halves: list[Resample] = []
    cap = max(max_draws or MOST_DRAWS, _LEAST_DRAWS)

    def run_to(wanted: int) -> tuple[np.ndarray, int]:
        n_draws = min(wanted, cap)
        indices = range(len(halves), N_SERIES * n_draws)
        halves.extend(run_all(partial(_fit_half, pool, seed), indices, n_jobs, "Resampling"))
        return _orders(halves).reshape(n_draws, N_SERIES, -1).swapaxes(0, 1), n_draws

    samples = run_until_converged(
        run_to(FIRST_DRAWS)[0], lambda _, done: run_to(done + MORE_DRAWS), RHAT_GOAL, ESS_GOAL, cap
    )
    settled = np.mean([each.settled for each in halves]) >= SETTLED_GOAL
    wholes = run_all(partial(fit_resample, pool, seed, share=1.0), range(N_WHOLE), n_jobs)
    return JointFit(
        np.array([each.vector for each in halves]),
        _central_order(halves, wholes),
        samples._replace(converged=bool(samples.converged and settled)),
        _evidence(halves),
    )
