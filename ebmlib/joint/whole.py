"""The posterior given all subjects. It sharpens the reported order, and no interval rests on it."""

from functools import partial

import numpy as np

from ebmlib.joint.optimiser import MAX_STEPS, Mode, Problem, climb
from ebmlib.joint.parameters import new_prior
from ebmlib.joint.resample import Pool, draw_parts, fit_resample, pose
from ebmlib.joint.sampler import sample
from ebmlib.parallel import run_all

N_FRESH, N_FROM_HALVES = 4, 7  # starts, besides the halves' mean
N_CHAINS = 3
N_DRAWS, MOST_DRAWS = 36, 150  # in a chain: for one order with no levels, and for any model


def _climb(variances: np.ndarray, problem: Problem, start: np.ndarray) -> Mode:
    """Workers import a plain function, but would be sent a compiled one and compile it again."""
    mode: Mode = climb(start, variances, problem, MAX_STEPS)
    return mode


def _chain(
    variances: np.ndarray, problem: Problem, seed: int, start: tuple[int, Mode]
) -> np.ndarray:
    (index, mode), design = start, problem.design
    difficulty = design.n_subtypes**0.5 * len(design.levels) / len(design.kinds)
    count = min(round(N_DRAWS * difficulty), MOST_DRAWS)
    draws = sample(mode.vector, variances, problem, count, np.random.default_rng([seed, index, 4]))
    return np.asarray(draws[count // 6 :])  # the rest is warm-up


def posterior_draws(
    pool: Pool, seed: int, halves: np.ndarray, n_jobs: int | None
) -> list[np.ndarray]:
    """Short chains from the best modes, each as (draws, parameters). `halves` are matched."""
    rng = np.random.default_rng([seed, 0, 3])
    variances, problem = pose(pool, draw_parts(pool, seed, 0, 1.0, rng)[1])
    fresh = run_all(partial(fit_resample, pool, seed, share=1.0), range(N_FRESH), n_jobs)
    starts = [halves.mean(axis=0), *halves[:N_FROM_HALVES], *(each.vector for each in fresh)]
    modes = run_all(partial(_climb, variances, problem), starts, n_jobs)
    best = sorted(modes, key=lambda mode: -mode.height)[:N_CHAINS]
    sampled = problem._replace(prior=new_prior(pool.design, pool.correlated, for_sampling=True))
    return run_all(partial(_chain, variances, sampled, seed), list(enumerate(best)), n_jobs)
