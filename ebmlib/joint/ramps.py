"""A measured biomarker with levels follows one rising curve, which meets each at its time.

The curve has a knot at time 0, one at each level, and one at time 1. It is straight between
levels. Its two ends may bend, so that it can lie flat before the change and after it.
"""

import math

import numpy as np

from ebmlib.core.compiling import compiled, exp
from ebmlib.joint.design import N_LUMPS
from ebmlib.joint.parameters import LOCATION, LOG_BEND, LOG_RISE, SKEW, TAILS
from ebmlib.joint.timing import expit

_TINY = 1e-9


@compiled
def _transformed(marker: np.ndarray, level: float) -> tuple[float, float]:
    """A level after the biomarker's transform, and its slope in the log of the power."""
    side, log = np.sign(level), math.log1p(abs(level))
    power = exp(marker[TAILS] + side * marker[SKEW])
    value = side * (exp(power * log) - 1) / power
    return value, side * log * exp(power * log) - value


@compiled
def knots(marker: np.ndarray, levels: np.ndarray) -> np.ndarray:
    heights = np.full(levels.size + 2, marker[LOCATION])
    for index, level in enumerate(levels):
        heights[index + 1] = _transformed(marker, level)[0]
    heights[-1] = heights[-2] + exp(marker[LOG_RISE])
    return heights


@compiled
def _knot_times(logit_times: np.ndarray) -> np.ndarray:
    times = np.zeros(logit_times.size + 2)
    for index, logit in enumerate(logit_times):
        times[index + 1] = expit(logit)
    times[-1] = 1
    return times


@compiled
def _locate(times: np.ndarray, bend: float, time: float) -> tuple[int, float, float, float, float]:
    """The segment, the share of its climb that is made, and that share's slopes.

    They are in the segment's start, in its end, and in the log of the bend.
    """
    if time >= 1:  # a later visit can lie past the end
        return times.size - 2, 1.0, 0.0, 0.0, 0.0
    segment = 0
    while times[segment + 1] < time:
        segment += 1
    length = times[segment + 1] - times[segment] + _TINY
    passed = (time - times[segment]) / length
    made, slope, by_bend = passed, 1.0, 0.0
    if segment == 0 or segment == times.size - 2:
        inward = (1 - passed if segment else passed) + _TINY  # from the flat end
        log = math.log(inward)
        made = exp(bend * log)
        slope, by_bend = bend * made / inward, bend * made * log
        if segment:
            made, by_bend = 1 - made, -by_bend
    return segment, made, slope * (passed - 1) / length, -slope * passed / length, by_bend


@compiled
def places(marker: np.ndarray, logit_times: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Each cell's place along the curve, counted in knots. Times are (subtypes, levels)."""
    found, bend = np.zeros(len(logit_times) * grid.size + N_LUMPS), exp(marker[LOG_BEND])
    for subtype in range(len(logit_times)):
        times = _knot_times(logit_times[subtype])
        for point in range(grid.size):
            segment, made = _locate(times, bend, grid[point])[:2]
            found[1 + subtype * grid.size + point] = segment + made
    found[-2] = logit_times.shape[1] + 1
    found[-1] = found[-2] / 2
    return found


@compiled
def between(heights: np.ndarray, place: float) -> tuple[int, float]:
    """The knot below a place, and the way from it to the next."""
    knot = min(int(place), heights.size - 2)
    return knot, place - knot


@compiled
def add_knot_gradients(
    marker: np.ndarray, levels: np.ndarray, by_height: np.ndarray, result: np.ndarray
) -> None:
    """The chain rule through `knots`."""
    result[LOCATION] += by_height[0]
    result[LOG_RISE] += by_height[-1] * exp(marker[LOG_RISE])
    for index, level in enumerate(levels):
        by_level = by_height[index + 1] + (by_height[-1] if index == levels.size - 1 else 0)
        by_power = by_level * _transformed(marker, level)[1]
        result[TAILS] += by_power
        result[SKEW] += by_power * np.sign(level)


@compiled
def add_place_gradients(
    marker: np.ndarray,
    logit_times: np.ndarray,
    grid: np.ndarray,
    by_place: np.ndarray,
    result: np.ndarray,
    by_logit: np.ndarray,
    by_grid: np.ndarray,
) -> None:
    """The chain rule through `places`."""
    bend = exp(marker[LOG_BEND])
    for subtype in range(len(logit_times)):
        times = _knot_times(logit_times[subtype])
        by_time = np.zeros(times.size)
        for point in range(grid.size):
            segment, _, by_start, by_end, by_bend = _locate(times, bend, grid[point])
            slope = by_place[1 + subtype * grid.size + point]
            by_time[segment] += slope * by_start
            by_time[segment + 1] += slope * by_end
            by_grid[point] -= slope * (by_start + by_end)
            result[LOG_BEND] += slope * by_bend
        for knot in range(1, times.size - 1):
            by_logit[subtype, knot - 1] += by_time[knot] * times[knot] * (1 - times[knot])
