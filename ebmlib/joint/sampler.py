"""Draws from the posterior, by Hamiltonian Monte Carlo (Neal, Handbook of MCMC, chapter 5)."""

import math

import numpy as np

from ebmlib.core.compiling import compiled
from ebmlib.joint.likelihood import dot
from ebmlib.joint.optimiser import Problem, log_posterior
from ebmlib.joint.timing import sort_levels

_N_LEAPS = 20  # in each draw
_FIRST_LEAP, _ACCEPTED = 0.15, 0.7  # its length is tuned until this share of moves is accepted


@compiled
def sample(
    vector: np.ndarray,
    variances: np.ndarray,
    problem: Problem,
    n_draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """A chain from `vector`. `variances` guess the posterior's, and set only the speed."""
    draws, sds, usual_leap = np.empty((n_draws, vector.size)), np.sqrt(variances), _FIRST_LEAP
    height, gradient = log_posterior(vector, problem)
    for draw in range(n_draws):
        momentum, leap = np.empty(vector.size), usual_leap * (0.6 + 0.8 * rng.random())
        for index in range(vector.size):
            momentum[index] = rng.standard_normal()
        before = height - dot(momentum, momentum) / 2
        trial, new_height, new_gradient = vector.copy(), height, gradient
        for _ in range(_N_LEAPS):
            for index in range(vector.size):
                momentum[index] += leap / 2 * sds[index] * new_gradient[index]
                trial[index] += leap * sds[index] * momentum[index]
            new_height, new_gradient = log_posterior(trial, problem)
            for index in range(vector.size):
                momentum[index] += leap / 2 * sds[index] * new_gradient[index]
        change = new_height - dot(momentum, momentum) / 2 - before
        chance = math.exp(min(change, 0)) if np.isfinite(change) else 0.0
        if rng.random() < chance:
            vector, height, gradient = trial, new_height, new_gradient
        usual_leap *= math.exp(2 * (chance - _ACCEPTED) / (draw + 3) ** 0.7)  # ever less
        for index, value in enumerate(sort_levels(vector, problem.design)[0]):
            draws[draw, index] = value
    return draws
