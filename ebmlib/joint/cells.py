"""What the parameters say of each cell, and the gradient's way back from cells to parameters.

A subject is in one cell: all normal, at one point of the time grid, all abnormal, or astray.
"""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, exp
from ebmlib.joint.parameters import (
    ALL_ABNORMAL,
    ALL_NORMAL,
    ASTRAY,
    BEND,
    LOADINGS,
    LOCATION,
    LOG_EFFECT,
    LOG_RATIO,
    LOG_SCALE,
    N_COLUMNS,
    N_FACTORS,
    N_GROUPS,
    SKEW,
    SLOPE,
    TAILS,
    TWIST,
    Parameters,
)

N_LUMPS = 3  # the cells that aren't on the grid
_ASTRAY_VARIANCE = 1.3  # in scales squared, besides that of not knowing if the event has happened


class Cells(NamedTuple):
    """One part's model, as the likelihood takes it. The gradient has the same form."""

    log_powers: np.ndarray  # (biomarkers, 2): of the transform, below and above zero
    means: np.ndarray  # (biomarkers, cells)
    log_scales: np.ndarray  # (biomarkers, cells): of the residual that the factors leave
    loadings: np.ndarray  # (biomarkers, factors)
    log_shares: np.ndarray  # (groups, cells)


@compiled
def time_grid(n_events: int) -> np.ndarray:
    size = min(max(math.ceil(1.6 * n_events), 8), 30)
    return np.linspace(0.5 / size, 1 - 0.5 / size, size)


@compiled
def empty_cells(n_events: int, n_cells: int) -> Cells:
    return Cells(
        np.zeros((n_events, 2)),
        np.zeros((n_events, n_cells)),
        np.zeros((n_events, n_cells)),
        np.zeros((n_events, N_FACTORS)),
        np.zeros((N_GROUPS, n_cells)),
    )


@compiled
def expit(logit: float) -> float:
    return 1 / (1 + exp(-logit))


@compiled
def completion(parameters: Parameters, part: int, grid: np.ndarray) -> np.ndarray:
    """How far each biomarker has gone in each cell, from normal (0) to abnormal (1)."""
    logit_times, rate = parameters.logit_times[part], exp(-parameters.log_width[0])
    done = np.zeros((logit_times.size, grid.size + N_LUMPS))
    for event in range(logit_times.size):
        time = expit(logit_times[event])
        for point in range(grid.size):
            done[event, point + 1] = expit((grid[point] - time) * rate)
        done[event, -2], done[event, -1] = 1, 0.5
    return done


@compiled
def _polynomials(time: float) -> tuple[float, float, float]:
    """Legendre's first three, which the slope, bend and twist multiply."""
    place = 2 * time - 1
    return place, place * place - 1 / 3, place * (place * place - 0.6)


@compiled
def log_shares(spreads: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The log of each group's share in each cell."""
    logs = np.empty((N_GROUPS, grid.size + N_LUMPS))
    for group in range(N_GROUPS):
        spread, row, on_grid = spreads[group], logs[group], 0.0
        for point in range(grid.size):
            slope, bend, twist = _polynomials(grid[point])
            row[point + 1] = spread[SLOPE] * slope + spread[BEND] * bend + spread[TWIST] * twist
            on_grid += exp(row[point + 1])
        log_total = math.log(
            1 + exp(spread[ALL_NORMAL]) + exp(spread[ALL_ABNORMAL]) + exp(spread[ASTRAY])
        )
        for point in range(grid.size):
            row[point + 1] -= math.log(on_grid) + log_total
        for cell, term in ((0, ALL_NORMAL), (-2, ALL_ABNORMAL), (-1, ASTRAY)):
            row[cell] = spread[term] - log_total
    return logs


@compiled
def _variance_with_factors(marker: np.ndarray) -> float:
    total = 1.0
    for column in range(LOADINGS, N_COLUMNS):
        total += marker[column] ** 2
    return total


@compiled
def fill_cells(parameters: Parameters, part: int, grid: np.ndarray, done: np.ndarray) -> Cells:
    cells = empty_cells(*done.shape)
    for event in range(len(done)):
        marker = parameters.markers[event]
        effect = exp(marker[LOG_EFFECT])
        shift = effect * exp(marker[LOG_SCALE])
        log_scale = marker[LOG_SCALE] - math.log(_variance_with_factors(marker)) / 2
        for cell in range(done.shape[1]):
            cells.means[event, cell] = marker[LOCATION] + shift * done[event, cell]
            cells.log_scales[event, cell] = log_scale + marker[LOG_RATIO] * (
                done[event, cell] - 0.5
            )
        cells.log_scales[event, -1] += math.log(_ASTRAY_VARIANCE + effect**2 / 4) / 2
        cells.log_powers[event, 0] = marker[TAILS] - marker[SKEW]
        cells.log_powers[event, 1] = marker[TAILS] + marker[SKEW]
        for factor in range(N_FACTORS):
            cells.loadings[event, factor] = marker[LOADINGS + factor]
    shares = log_shares(parameters.spreads[part], grid)
    return Cells(cells.log_powers, cells.means, cells.log_scales, cells.loadings, shares)


@compiled
def add_marker_gradients(
    parameters: Parameters,
    part: int,
    grid: np.ndarray,
    done: np.ndarray,
    slopes: Cells,
    gradient: Parameters,
) -> None:
    """The chain rule through `fill_cells` and `completion`, from the `slopes` in the cells."""
    rate = exp(-parameters.log_width[0])
    for event in range(len(done)):
        marker, result = parameters.markers[event], gradient.markers[event]
        by_mean, by_scale = slopes.means[event], slopes.log_scales[event]
        effect, time = exp(marker[LOG_EFFECT]), expit(parameters.logit_times[part, event])
        shift = effect * exp(marker[LOG_SCALE])
        by_log_shift = by_log_scale = 0.0
        for cell in range(done.shape[1]):
            by_log_shift += by_mean[cell] * done[event, cell] * shift
            by_log_scale += by_scale[cell]
            result[LOCATION] += by_mean[cell]
            result[LOG_RATIO] += by_scale[cell] * (done[event, cell] - 0.5)
        result[LOG_SCALE] += by_log_shift + by_log_scale
        result[LOG_EFFECT] += by_log_shift + by_scale[-1] * effect**2 / (
            4 * _ASTRAY_VARIANCE + effect**2
        )
        result[TAILS] += slopes.log_powers[event, 1] + slopes.log_powers[event, 0]
        result[SKEW] += slopes.log_powers[event, 1] - slopes.log_powers[event, 0]
        for factor in range(N_FACTORS):
            taken = marker[LOADINGS + factor] / _variance_with_factors(marker)
            result[LOADINGS + factor] += slopes.loadings[event, factor] - by_log_scale * taken
        for point in range(grid.size):
            by_done = by_mean[point + 1] * shift + by_scale[point + 1] * marker[LOG_RATIO]
            by_time = -by_done * done[event, point + 1] * (1 - done[event, point + 1]) * rate
            gradient.logit_times[part, event] += by_time * time * (1 - time)
            gradient.log_width[0] += by_time * (grid[point] - time)


@compiled
def add_spread_gradients(
    logs: np.ndarray, grid: np.ndarray, counts: np.ndarray, gradient: np.ndarray
) -> None:
    """The chain rule through `log_shares`: the counts in the cells, less those expected."""
    for group in range(N_GROUPS):
        count, share = counts[group], np.exp(logs[group])
        on_grid = count[1:-2].sum() / share[1:-2].sum()
        for point in range(grid.size):
            for term, value in enumerate(_polynomials(grid[point])):
                gradient[group, term] += value * (count[point + 1] - on_grid * share[point + 1])
        for cell, term in ((0, ALL_NORMAL), (-2, ALL_ABNORMAL), (-1, ASTRAY)):
            gradient[group, term] += count[cell] - count.sum() * share[cell]
