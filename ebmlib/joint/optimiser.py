"""The climb to a mode of the posterior, by L-BFGS (Nocedal and Wright, chapter 7).

It is written out because SciPy's takes longer over a step than the likelihood does, and holds
the interpreter's lock.
"""

from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled
from ebmlib.joint import histories
from ebmlib.joint.cells import add_gradients, first_cells
from ebmlib.joint.design import Design
from ebmlib.joint.likelihood import dot, log_likelihood
from ebmlib.joint.parameters import Parameters, Prior, log_prior, split
from ebmlib.joint.subjects import Part, Subjects, Visits
from ebmlib.joint.timing import add_share_gradients, sort_levels

MAX_STEPS = 400
_MEMORY = 40  # steps. With fewer, it creeps along the valley of a curve that is seen in part.
LEAST_GAIN, _SETTLED_STEPS = 0.3, 5
_SHORTENINGS, _SHORTER, _SUFFICIENT = 12, 0.35, 1e-4  # of a backtracking line search


class Problem(NamedTuple):
    part: Part  # those whose order is wanted
    rest: Part  # the others, who have times of their own; unused without a subgroup
    design: Design
    prior: Prior
    weight: float  # how many of the cohort each subject stands for
    at_once: bool  # whether the first part's biomarkers keep their times in common
    least_gain: float = LEAST_GAIN  # a climb ends when a few steps gain less


class Mode(NamedTuple):
    vector: np.ndarray
    height: float  # the log posterior
    settled: bool


@compiled
def _tie(slopes: np.ndarray, design: Design) -> None:
    """Give one slope to every biomarker's first event, one to every second event, and so on."""
    totals, counts = np.zeros(slopes.size), np.zeros(slopes.size)
    for marker in range(design.kinds.size):
        for rank, event in enumerate(range(design.firsts[marker], design.firsts[marker + 1])):
            totals[rank] += slopes[event]
            counts[rank] += 1
    for marker in range(design.kinds.size):
        for rank, event in enumerate(range(design.firsts[marker], design.firsts[marker + 1])):
            slopes[event] = totals[rank] / counts[rank]


@compiled
def _add_part(
    subjects: Subjects,
    visits: Visits | None,
    parameters: Parameters,
    part: int,
    design: Design,
    gradient: Parameters,
) -> float:
    """One part's log-likelihood, whose gradient is added to `gradient`."""
    if visits is not None:
        return float(histories.log_likelihood(subjects, visits, parameters, part, design, gradient))
    cells, done = first_cells(parameters, part, design)
    fit, slopes = log_likelihood(subjects, cells)
    add_gradients(parameters, part, design, done, slopes, gradient)
    add_share_gradients(cells.log_shares, design.grid, slopes.log_shares, part, gradient)
    return float(fit)


@compiled
def log_posterior(vector: np.ndarray, problem: Problem) -> tuple[float, np.ndarray]:
    """The objective and its gradient."""
    design = problem.design
    ordered, sources = sort_levels(vector, design)
    total, flat_gradient = 0.0, np.zeros(vector.size)
    parameters, gradient = split(ordered, design), split(flat_gradient, design)
    for part in range(design.n_parts):
        subjects, visits = problem.rest if part else problem.part
        total += _add_part(subjects, visits, parameters, part, design, gradient)
    prior, by_prior = log_prior(ordered, problem.prior, design)
    for index in range(vector.size):
        flat_gradient[index] = problem.weight * flat_gradient[index] + by_prior[index]
    if problem.at_once:
        _tie(gradient.logit_times[0, 0], design)
    unsorted = np.empty(vector.size)
    for index, source in enumerate(sources):
        unsorted[source] = flat_gradient[index]
    return problem.weight * total + prior, unsorted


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
        if step >= _SETTLED_STEPS and height - heights[step - _SETTLED_STEPS] < problem.least_gain:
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
