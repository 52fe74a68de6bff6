"""What the parameters say of each cell, and the gradient's way back from cells to parameters."""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, exp
from ebmlib.joint import ramps
from ebmlib.joint.design import N_GROUPS, PLAIN, RATING, Design, count_states
from ebmlib.joint.parameters import (
    LOADINGS,
    LOCATION,
    LOG_EFFECT,
    LOG_RATIO,
    LOG_SCALE,
    N_COLUMNS,
    N_FACTORS,
    SKEW,
    TAILS,
    Parameters,
)
from ebmlib.joint.ratings import add_rating_gradients, fill_rating
from ebmlib.joint.timing import add_time_gradients, completion, log_shares

_ASTRAY_VARIANCE = 1.3  # in scales squared, besides that of not knowing if the event has happened


class Cells(NamedTuple):
    """One part's model, as the likelihood takes it. The gradient has the same form."""

    log_powers: np.ndarray  # (measured biomarkers, 2): of the transform, below and above zero
    means: np.ndarray  # (measured biomarkers, cells)
    log_scales: np.ndarray  # (measured biomarkers, cells): of the residual that the factors leave
    loadings: np.ndarray  # (measured biomarkers, factors)
    log_shares: np.ndarray  # (classes, cells): the groups, then each state of each rating


@compiled
def empty_cells(n_measured: int, n_classes: int, n_cells: int) -> Cells:
    return Cells(
        np.zeros((n_measured, 2)),
        np.zeros((n_measured, n_cells)),
        np.zeros((n_measured, n_cells)),
        np.zeros((n_measured, N_FACTORS)),
        np.zeros((n_classes, n_cells)),
    )


@compiled
def _variance_with_factors(marker: np.ndarray) -> float:
    total = 1.0
    for column in range(LOADINGS, N_COLUMNS):
        total += marker[column] ** 2
    return total


@compiled
def heights(marker: np.ndarray, kind: int, levels: np.ndarray) -> np.ndarray:
    """A measured biomarker's means after the transform: normal, at any levels, and abnormal."""
    if kind != PLAIN:
        return np.asarray(ramps.knots(marker, levels))
    ends = np.full(2, marker[LOCATION])
    ends[1] += exp(marker[LOG_EFFECT] + marker[LOG_SCALE])
    return ends


@compiled
def _curve(
    parameters: Parameters, part: int, design: Design, done: np.ndarray, index: int
) -> tuple[np.ndarray, np.ndarray]:
    """A measured biomarker's `heights`, and each cell's place among them."""
    marker, first, end = parameters.markers[index], design.firsts[index], design.firsts[index + 1]
    knots = heights(marker, design.kinds[index], design.levels[first:end])
    if design.kinds[index] == PLAIN:
        return knots, done[first]
    return knots, ramps.places(marker, parameters.logit_times[part, :, first:end], design.grid)


@compiled
def _fill_measured(
    marker: np.ndarray, knots: np.ndarray, places: np.ndarray, cells: Cells, row: int
) -> None:
    effect = (knots[-1] - knots[0]) * exp(-marker[LOG_SCALE])
    log_scale = marker[LOG_SCALE] - math.log(_variance_with_factors(marker)) / 2
    for cell, place in enumerate(places):
        knot, way = ramps.between(knots, place)
        cells.means[row, cell] = knots[knot] + way * (knots[knot + 1] - knots[knot])
        change = place / (knots.size - 1)
        cells.log_scales[row, cell] = log_scale + marker[LOG_RATIO] * (change - 0.5)
    cells.log_scales[row, -1] += math.log(_ASTRAY_VARIANCE + effect**2 / 4) / 2
    cells.log_powers[row, 0] = marker[TAILS] - marker[SKEW]
    cells.log_powers[row, 1] = marker[TAILS] + marker[SKEW]
    for factor in range(N_FACTORS):
        cells.loadings[row, factor] = marker[LOADINGS + factor]


@compiled
def fill_cells(parameters: Parameters, part: int, design: Design, done: np.ndarray) -> Cells:
    """All but the groups' shares, which count at a subject's first visit alone."""
    n_measured, n_cells = (design.kinds != RATING).sum(), done.shape[1]
    cells = empty_cells(n_measured, N_GROUPS + count_states(design)[1], n_cells)
    row, state = np.int64(0), N_GROUPS
    for index, kind in enumerate(design.kinds):
        if kind == RATING:
            own = done[design.firsts[index] : design.firsts[index + 1]]
            fill_rating(parameters.slips[index], own, cells.log_shares[state:][: len(own) + 1])
            state += len(own) + 1
        else:
            knots, places = _curve(parameters, part, design, done, index)
            _fill_measured(parameters.markers[index], knots, places, cells, row)
            row += 1
    return cells


@compiled
def first_cells(parameters: Parameters, part: int, design: Design) -> tuple[Cells, np.ndarray]:
    """The cells at a first visit, with the groups' shares; and how far each event has gone."""
    done = completion(parameters, part, design)
    cells = fill_cells(parameters, part, design, done)
    shares = log_shares(parameters.spreads[part], parameters.log_weights[part], design.grid)
    for group, cell in np.ndindex(shares.shape):
        cells.log_shares[group, cell] = shares[group, cell]
    return cells, done


@compiled
def _measured_gradients(
    marker: np.ndarray,
    knots: np.ndarray,
    places: np.ndarray,
    slopes: Cells,
    row: int,
    result: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The chain rule through `_fill_measured`. It gives the slopes in the knots and places."""
    by_mean, by_scale = slopes.means[row], slopes.log_scales[row]
    by_knot, by_place, n_segments = np.zeros(knots.size), np.empty(places.size), knots.size - 1
    for cell, place in enumerate(places):
        knot, way = ramps.between(knots, place)
        by_knot[knot] += by_mean[cell] * (1 - way)
        by_knot[knot + 1] += by_mean[cell] * way
        by_place[cell] = by_mean[cell] * (knots[knot + 1] - knots[knot])
        by_place[cell] += by_scale[cell] * marker[LOG_RATIO] / n_segments
        result[LOG_RATIO] += by_scale[cell] * (place / n_segments - 0.5)
    shift = knots[-1] - knots[0]
    by_shift = by_scale[-1] * shift / (4 * _ASTRAY_VARIANCE * exp(2 * marker[LOG_SCALE]) + shift**2)
    by_knot[0] -= by_shift
    by_knot[-1] += by_shift
    by_log_scale = by_scale.sum()
    result[LOG_SCALE] += by_log_scale - by_shift * shift
    result[TAILS] += slopes.log_powers[row, 1] + slopes.log_powers[row, 0]
    result[SKEW] += slopes.log_powers[row, 1] - slopes.log_powers[row, 0]
    for factor in range(N_FACTORS):
        taken = marker[LOADINGS + factor] / _variance_with_factors(marker)
        result[LOADINGS + factor] += slopes.loadings[row, factor] - by_log_scale * taken
    return by_knot, by_place


@compiled
def add_gradients(
    parameters: Parameters,
    part: int,
    design: Design,
    done: np.ndarray,
    slopes: Cells,
    gradient: Parameters,
) -> np.ndarray:
    """The chain rule through `fill_cells` and `completion`. It gives the gradient in the grid."""
    by_grid = np.zeros(design.grid.size)
    row, state, by_done = np.int64(0), N_GROUPS, np.zeros(done.shape)
    for index, kind in enumerate(design.kinds):
        marker, result = parameters.markers[index], gradient.markers[index]
        own = slice(design.firsts[index], design.firsts[index + 1])
        if kind == RATING:
            counts = slopes.log_shares[state:][: own.stop - own.start + 1]
            slips, by_slips = parameters.slips[index], gradient.slips[index]
            add_rating_gradients(slips, done[own], counts, by_slips, by_done[own])
            state += len(counts)
            continue
        knots, places = _curve(parameters, part, design, done, index)
        by_knot, by_place = _measured_gradients(marker, knots, places, slopes, row, result)
        row += 1
        if kind == PLAIN:
            result[LOCATION] += by_knot[0] + by_knot[1]
            result[LOG_EFFECT] += by_knot[1] * (knots[1] - knots[0])
            result[LOG_SCALE] += by_knot[1] * (knots[1] - knots[0])
            for cell, slope in enumerate(by_place):
                by_done[own.start, cell] = slope
        else:
            times, by_times = (
                parameters.logit_times[part, :, own],
                gradient.logit_times[part, :, own],
            )
            ramps.add_knot_gradients(marker, design.levels[own], by_knot, result)
            ramps.add_place_gradients(
                marker, times, design.grid, by_place, result, by_times, by_grid
            )
    add_time_gradients(parameters, part, design, done, by_done, gradient, by_grid)
    return by_grid
