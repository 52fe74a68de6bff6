"""The posterior given all subjects. It sharpens the reported order, and no interval rests on it."""

from functools import partial

import numpy as np

from ebmlib.joint.optimiser import MAX_STEPS, climb
from ebmlib.joint.parameters import new_prior
from ebmlib.joint.resample import Pool, draw_parts, fit_resample, pose
from ebmlib.joint.sampler import sample
from ebmlib.parallel import run_all

N_FRESH, N_FROM_HALVES = 4, 7  # starts, besides the halves' mean
N_CHAINS = 3
N_DRAWS, MOST_DRAWS = 36, 150  # in a chain: for one order with no levels, and for any model


def posterior_draws(
    pool: Pool, seed: int, halves: np.ndarray, n_jobs: int | None
) -> list[np.ndarray]:
    """Short chains from the best modes, each as (draws, parameters). `halves` are matched."""
    design, rng = pool.design, np.random.default_rng([seed, 0, 3])
    variances, problem = pose(pool, draw_parts(pool, seed, 0, 1.0, rng)[1])
    fresh = run_all(partial(fit_resample, pool, seed, share=1.0), range(N_FRESH), n_jobs)
    starts = [halves.mean(axis=0), *halves[:N_FROM_HALVES], *(each.vector for each in fresh)]
    modes = run_all(lambda start: climb(start, variances, problem, MAX_STEPS), starts, n_jobs)
    best = sorted(modes, key=lambda mode: -mode.height)[:N_CHAINS]

    sampled = problem._replace(prior=new_prior(design, pool.correlated, for_sampling=True))
    difficulty = design.n_subtypes**0.5 * len(design.levels) / len(design.kinds)
    count = min(round(N_DRAWS * difficulty), MOST_DRAWS)

    def run_chain(index: int) -> np.ndarray:
        own = np.random.default_rng([seed, index, 4])
        return sample(best[index].vector, variances, sampled, count, own)[count // 6 :]

    return run_all(run_chain, range(N_CHAINS), n_jobs)
