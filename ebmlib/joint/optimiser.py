"""L-BFGS (Nocedal and Wright, chapter 7), to find a mode of the posterior.

It is written out because SciPy's takes longer over an iteration than the likelihood does, and
holds the interpreter's lock.
"""

from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, dot, inner
from ebmlib.joint.posterior import PartsVisits, Problem, log_posterior

# Iterations, which is all that most fits take. With fewer, it creeps along the valley of a curve
# that is seen in part.
_MEMORY = 150
_PATIENCE = 5  # iterations over which the gain is judged, since single ones often gain little
_SHORTER, _SUFFICIENT, _SHORTEST = 0.35, 1e-4, 1e-5  # the usual backtracking line search


class Mode(NamedTuple):
    vector: np.ndarray
    log_posterior: float
    converged: bool


@inner
def _add(target: np.ndarray, multiple: float, source: np.ndarray) -> None:
    for index in range(target.size):
        target[index] += multiple * source[index]


@inner
def _direction(
    gradient: np.ndarray, variances: np.ndarray, moves: np.ndarray, turns: np.ndarray, count: int
) -> np.ndarray:
    """The gradient times the inverse curvature that the last of `count` moves imply."""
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
    return direction / max(1, np.abs(direction).max())  # no parameter moves by more than 1


@inner
def _renewed(variances: np.ndarray, move: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """The diagonal of a BFGS update, after rescaling (Gilbert and Lemaréchal, 1989)."""
    slope = dot(move, turn)
    curvatures = dot(turn, variances * turn) / slope / variances
    pulls = curvatures * move
    return 1 / (curvatures + turn**2 / slope - pulls**2 / dot(move, pulls))


@compiled
def optimise(
    start: np.ndarray,
    variances: np.ndarray,
    problem: Problem,
    visits: PartsVisits,
    tolerance: float,
    max_iterations: int,
) -> Mode:
    """It ends when a few iterations gain less than `tolerance`.

    `variances` guess the posterior's, and set only the speed.
    """
    moves, turns, count = np.zeros((_MEMORY, start.size)), np.zeros((_MEMORY, start.size)), 0
    vector, values = start, np.empty(max_iterations)
    # So the first iteration only evaluates the start. A second call would be compiled in again.
    value, gradient = -np.inf, np.zeros(start.size)
    for iteration in range(max_iterations):
        values[iteration] = value
        if iteration >= _PATIENCE and value - values[iteration - _PATIENCE] < tolerance:
            return Mode(vector, value, True)
        direction, length = _direction(gradient, variances, moves, turns, count), 1.0
        while True:
            trial = vector.copy()
            _add(trial, length, direction)
            new_value, new_gradient = log_posterior(trial, problem, visits)
            if new_value >= value + _SUFFICIENT * length * dot(gradient, direction):
                break
            if (length := length * _SHORTER) < _SHORTEST:  # the rest is lost in rounding
                return Mode(vector, value, bool(np.isfinite(value)))
        if dot(direction, gradient) > dot(direction, new_gradient):
            for index in range(vector.size):
                moves[count % _MEMORY, index] = length * direction[index]
                turns[count % _MEMORY, index] = gradient[index] - new_gradient[index]
            variances = _renewed(variances, moves[count % _MEMORY], turns[count % _MEMORY])
            count += 1
        vector, value, gradient = trial, new_value, new_gradient
    return Mode(vector, value, False)
