"""The climb to a mode of the posterior, by L-BFGS (Nocedal and Wright, chapter 7).

It is written out because SciPy's takes longer over a step than the likelihood does, and holds
the interpreter's lock.
"""

from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled
from ebmlib.joint.cells import (
    add_marker_gradients,
    add_spread_gradients,
    completion,
    fill_cells,
    time_grid,
)
from ebmlib.joint.likelihood import dot, log_likelihood
from ebmlib.joint.parameters import Prior, log_prior, split
from ebmlib.joint.subjects import Subjects

MAX_STEPS = 400
_MEMORY = 10  # steps
_SETTLED_GAIN, _SETTLED_STEPS = 0.3, 5  # a climb ends when so many steps gain less than this
_SHORTENINGS, _SHORTER, _SUFFICIENT = 12, 0.35, 1e-4  # of a backtracking line search


class Problem(NamedTuple):
    part: Subjects  # those whose order is wanted
    rest: Subjects  # the others, who have times of their own; unused without a subgroup
    prior: Prior
    at_once: bool  # whether the first part's events keep one time between them


class Mode(NamedTuple):
    vector: np.ndarray
    height: float  # the log posterior
    settled: bool


@compiled
def log_posterior(vector: np.ndarray, problem: Problem) -> tuple[float, np.ndarray]:
    """The objective and its gradient."""
    n_events = problem.part.seen.shape[1]
    total, flat_gradient = log_prior(vector, problem.prior, n_events)
    parameters, gradient, grid = (
        split(vector, n_events),
        split(flat_gradient, n_events),
        time_grid(n_events),
    )
    for part in range(len(parameters.logit_times)):
        done = completion(parameters, part, grid)
        cells = fill_cells(parameters, part, grid, done)
        fit, slopes = log_likelihood(problem.rest if part else problem.part, cells)
        add_marker_gradients(parameters, part, grid, done, slopes, gradient)
        add_spread_gradients(cells.log_shares, grid, slopes.log_shares, gradient.spreads[part])
        total += fit
    if problem.at_once:
        gradient.logit_times[0].fill(gradient.logit_times[0].sum() / n_events)
    return total, flat_gradient


@compiled
def _add(target: np.ndarray, multiple: float, source: np.ndarray) -> None:
    for index in range(target.size):
        target[index] += multiple * source[index]


@compiled
def _direction(
    gradient: np.ndarray, variances: np.ndarray, moves: np.ndarray, turns: np.ndarray, count: int
) -> np.ndarray:
    """The gradient times the inverse curvature that the last of `count` steps imply."""
    direction, alphas, oldest = gradient.copy(), np.empty(_MEMORY), max(count - _MEMORY, 0)
    for step in range(count - 1, oldest - 1, -1):
        move, turn = moves[step % _MEMORY], turns[step % _MEMORY]
        alphas[step % _MEMORY] = dot(move, direction) / dot(move, turn)
        _add(direction, -alphas[step % _MEMORY], turn)
    move, turn = moves[(count - 1) % _MEMORY], turns[(count - 1) % _MEMORY]
    size = dot(move, turn) / dot(turn, variances * turn) if count else 0.5
    for index in range(direction.size):
        direction[index] *= size * variances[index]
    for step in range(oldest, count):
        move, turn = moves[step % _MEMORY], turns[step % _MEMORY]
        _add(direction, alphas[step % _MEMORY] - dot(turn, direction) / dot(move, turn), move)
    return direction


@compiled
def climb(vector: np.ndarray, variances: np.ndarray, problem: Problem, max_steps: int) -> Mode:
    """Climb from `vector`. `variances` guess the posterior's, and set only the speed."""
    moves, turns, count = np.zeros((_MEMORY, vector.size)), np.zeros((_MEMORY, vector.size)), 0
    heights = np.empty(max_steps)
    height, gradient = log_posterior(vector, problem)
    for step in range(max_steps):
        heights[step] = height
        if step >= _SETTLED_STEPS and height - heights[step - _SETTLED_STEPS] < _SETTLED_GAIN:
            return Mode(vector, height, True)
        direction = _direction(gradient, variances, moves, turns, count)
        length = min(1, 1 / np.abs(direction).max())  # no parameter moves by more than 1
        for _ in range(_SHORTENINGS):
            trial = vector.copy()
            _add(trial, length, direction)
            new_height, new_gradient = log_posterior(trial, problem)
            if new_height >= height + _SUFFICIENT * length * dot(gradient, direction):
                break
            length *= _SHORTER
        else:  # what is left to gain is lost in rounding
            return Mode(vector, height, bool(np.isfinite(height)))
        if dot(direction, gradient) > dot(direction, new_gradient):
            for index in range(vector.size):
                moves[count % _MEMORY, index] = length * direction[index]
                turns[count % _MEMORY, index] = gradient[index] - new_gradient[index]
            count += 1
        vector, height, gradient = trial, new_height, new_gradient
    return Mode(vector, height, False)
