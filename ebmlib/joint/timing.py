"""When events happen, and how a group's subjects spread over the cells, with the gradients.

The cells are: all normal, each subtype's points of the time grid, all abnormal, and astray.
"""

import math

import numpy as np

from ebmlib.core.compiling import compiled, exp
from ebmlib.joint.design import N_GROUPS, N_LUMPS, Design
from ebmlib.joint.parameters import (
    ALL_ABNORMAL,
    ALL_NORMAL,
    ASTRAY,
    BEND,
    OWN_WIDTH,
    SLOPE,
    TWIST,
    WIDTH,
    Parameters,
    split,
)


@compiled
def expit(logit: float) -> float:
    return 1 / (1 + exp(-logit))


@compiled
def softmax(logs: np.ndarray) -> np.ndarray:
    weights = np.empty(logs.size)
    for index in range(logs.size):
        weights[index] = exp(logs[index])
    weights /= weights.sum()
    return weights


@compiled
def sort_levels(vector: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """A copy in which each biomarker's times rise, and where each of its entries came from.

    The earliest time always stands for the first level, so the climb needs no constraint.
    """
    ordered, sources = vector.copy(), np.arange(vector.size).astype(np.float64)
    times, places = split(ordered, design).logit_times, split(sources, design).logit_times
    for part, subtype, marker in np.ndindex(design.n_parts, design.n_subtypes, design.kinds.size):
        own, origins, first = times[part, subtype], places[part, subtype], design.firsts[marker]
        for last in range(design.firsts[marker + 1] - 1, first, -1):
            for event in range(first, last):
                if own[event] > own[event + 1]:
                    own[event], own[event + 1] = own[event + 1], own[event]
                    origins[event], origins[event + 1] = origins[event + 1], origins[event]
    return ordered, sources.astype(np.int64)


@compiled
def _steepness(parameters: Parameters, marker: int) -> float:
    return float(exp(-parameters.shared[WIDTH] - parameters.markers[marker, OWN_WIDTH]))


@compiled
def completion(parameters: Parameters, part: int, design: Design) -> np.ndarray:
    """How far each event has gone in each cell, from not begun (0) to complete (1)."""
    grid = design.grid
    done = np.zeros((design.levels.size, design.n_subtypes * grid.size + N_LUMPS))
    for marker in range(design.kinds.size):
        first, end = design.firsts[marker], design.firsts[marker + 1]
        rate = _steepness(parameters, marker)
        for event in range(first, end):
            for subtype in range(design.n_subtypes):
                time = expit(parameters.logit_times[part, subtype, event])
                row = done[event, 1 + subtype * grid.size :]
                for point in range(grid.size):
                    row[point] = expit((grid[point] - time) * rate)
            # Someone astray is as likely to be at one of a biomarker's levels as at another.
            done[event, -2], done[event, -1] = 1, (end - event) / (end - first + 1)
    return done


@compiled
def add_time_gradients(
    parameters: Parameters,
    part: int,
    design: Design,
    done: np.ndarray,
    by_done: np.ndarray,
    gradient: Parameters,
    by_grid: np.ndarray,
) -> None:
    """The chain rule through `completion`."""
    grid = design.grid
    for subtype, marker in np.ndindex(design.n_subtypes, design.kinds.size):
        rate, start = _steepness(parameters, marker), 1 + subtype * grid.size
        for event in range(design.firsts[marker], design.firsts[marker + 1]):
            time = expit(parameters.logit_times[part, subtype, event])
            row, slopes, by_time, by_width = done[event, start:], by_done[event, start:], 0.0, 0.0
            for point in range(grid.size):
                slope = -slopes[point] * row[point] * (1 - row[point]) * rate
                by_time += slope
                by_width += slope * (grid[point] - time)
                by_grid[point] -= slope
            gradient.logit_times[part, subtype, event] += by_time * time * (1 - time)
            gradient.markers[marker, OWN_WIDTH] += by_width
            gradient.shared[WIDTH] += by_width


@compiled
def _polynomials(grid: np.ndarray, point: int) -> tuple[float, float, float]:
    """Legendre's first three, over the starts, which the slope, bend and twist multiply."""
    span = grid[-1] - grid[0] + grid[1] - grid[0]
    place = (2 * grid[point] - grid[0] - grid[-1]) / span
    return place, place * place - 1 / 3, place * (place * place - 0.6)


@compiled
def log_shares(spreads: np.ndarray, log_weights: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The log of each group's share in each cell."""
    logs = np.empty((N_GROUPS, log_weights.size * grid.size + N_LUMPS))
    for group in range(N_GROUPS):
        spread, row, on_grid = spreads[group], logs[group], 0.0
        for subtype, point in np.ndindex(log_weights.size, grid.size):
            slope, bend, twist = _polynomials(grid, point)
            height = spread[SLOPE] * slope + spread[BEND] * bend + spread[TWIST] * twist
            row[1 + subtype * grid.size + point] = height + log_weights[subtype]
            on_grid += exp(height + log_weights[subtype])
        log_total = math.log(
            1 + exp(spread[ALL_NORMAL]) + exp(spread[ALL_ABNORMAL]) + exp(spread[ASTRAY])
        )
        for cell in range(1, row.size - 2):
            row[cell] -= math.log(on_grid) + log_total
        for cell, term in ((0, ALL_NORMAL), (-2, ALL_ABNORMAL), (-1, ASTRAY)):
            row[cell] = spread[term] - log_total
    return logs


@compiled
def add_share_gradients(
    logs: np.ndarray, grid: np.ndarray, counts: np.ndarray, part: int, gradient: Parameters
) -> None:
    """The chain rule through `log_shares`: the counts in the cells, less those expected."""
    by_spread, by_weight = gradient.spreads[part], gradient.log_weights[part]
    for group in range(N_GROUPS):
        count, share = counts[group], softmax(logs[group])
        on_grid = count[1:-2].sum() / share[1:-2].sum()
        for subtype, point in np.ndindex(by_weight.size, grid.size):
            cell = 1 + subtype * grid.size + point
            excess = count[cell] - on_grid * share[cell]
            by_weight[subtype] += excess
            for term, value in enumerate(_polynomials(grid, point)):
                by_spread[group, term] += value * excess
        for cell, term in ((0, ALL_NORMAL), (-2, ALL_ABNORMAL), (-1, ASTRAY)):
            by_spread[group, term] += count[cell] - count.sum() * share[cell]
