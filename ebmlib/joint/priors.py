"""The joint model's priors, for values that are scaled as in `ebmlib.core.scaling`."""

import math

import numpy as np

from ebmlib.core.compiling import compiled, exp
from ebmlib.joint.density import (
    LOCATION,
    LOG_SCALE,
    LOG_SCALE_RATIO,
    LOG_WIDTH,
    POWER,
    SHIFT,
    transformed,
)

# What the biomarkers share, each with a normal prior. Widths are in units of the whole course.
MEAN_LOG_WIDTH, MEAN_LOG_EFFECT, LOG_SD_EFFECT, MEAN_LOG_RATIO, LOG_SD_RATIO, LOG_SD_POWER = range(
    6
)
SHARED_MEANS = np.log([0.03, 2.5, 0.3, 1.1, 0.3, 0.2])
SHARED_SDS = np.array([1.0, 0.4, 0.25, 0.2, 0.7, 0.7])
LOG_WIDTH_SD = 0.3
MEAN_LOG_SCALE, LOG_SCALE_SD = -0.2, 0.7
LOG_SCALE_BOUNDS = (-3.0, 4.0)
IDLE_SHARE, IDLE_EFFECT_SD = 0.02, 0.5  # biomarkers that hardly change
BACKWARD_SHARE = 0.05  # those whose inferred direction is the wrong one
SPACING = 1.3  # the gaps between event times are Dirichlet with this parameter

# A group's spread over time. First the slope, bend and twist of its log density, then the log
# odds of being all normal, all abnormal, and of following no order.
SHAPE_MEANS = np.array(
    [
        [-2.5, 0.0, 0.0, 1.5, -4.0, -3.5],  # controls
        [0.0, -0.3, 0.0, -2.0, -2.0, -3.5],  # intermediate
        [1.0, -0.5, 0.0, -4.5, -2.5, -3.5],  # patients
    ]
)
SHAPE_SDS = np.array([1.1, 1.1, 0.6, 2.0, 2.5, 1.7])
_PROPOSED_SHARE = 0.3  # of idle and of backward changes, when one is drawn afresh


@compiled
def _normal(value: float, mean: float, log_sd: float) -> float:
    return -0.5 * ((value - mean) * exp(-log_sd)) ** 2 - log_sd


@compiled
def _shift_density(marker: np.ndarray, shared: np.ndarray, idle: float, backward: float) -> float:
    """The effect, a shift in units of the mean scale, is log-normal or else near zero."""
    log_scale = marker[LOG_SCALE] + marker[LOG_SCALE_RATIO] / 2
    effect = abs(marker[SHIFT]) * exp(-log_scale) + 1e-12
    real = exp(_normal(math.log(effect), shared[MEAN_LOG_EFFECT], shared[LOG_SD_EFFECT])) / effect
    slight = 2 * exp(_normal(effect, 0.0, math.log(IDLE_EFFECT_SD)))
    side = 1 - backward if marker[SHIFT] > 0 else backward
    return math.log(side * ((1 - idle) * real + idle * slight + 1e-300)) - log_scale


@compiled
def _fresh_change_density(marker: np.ndarray, shared: np.ndarray) -> float:
    ratio = _normal(marker[LOG_SCALE_RATIO], 0.0, shared[LOG_SD_RATIO])
    return ratio + _shift_density(marker, shared, _PROPOSED_SHARE, _PROPOSED_SHARE)


@compiled
def redraw_change(marker: np.ndarray, shared: np.ndarray, rng: np.random.Generator) -> float:
    """Draw the shift and the scale ratio afresh, much like the prior; give the Hastings term."""
    before = _fresh_change_density(marker, shared)
    marker[LOG_SCALE_RATIO] = rng.standard_normal() * exp(shared[LOG_SD_RATIO])
    noise = rng.standard_normal()
    effect = exp(shared[MEAN_LOG_EFFECT] + noise * exp(shared[LOG_SD_EFFECT]))
    if rng.random() < _PROPOSED_SHARE:
        effect = IDLE_EFFECT_SD * abs(noise)
    sign = -1 if rng.random() < _PROPOSED_SHARE else 1
    marker[SHIFT] = sign * effect * exp(marker[LOG_SCALE] + marker[LOG_SCALE_RATIO] / 2)
    return before - _fresh_change_density(marker, shared)


@compiled
def marker_prior(marker: np.ndarray, shared: np.ndarray, n_events: int, stated: bool) -> float:
    """Log prior of one biomarker's parameters, but for its times. A stated direction is kept."""
    normal, abnormal = marker[LOG_SCALE], marker[LOG_SCALE] + marker[LOG_SCALE_RATIO]
    low, high = LOG_SCALE_BOUNDS
    if not (-1 < marker[POWER] < 3 and low < normal < high and low < abnormal < high):
        return -np.inf
    return (
        _shift_density(marker, shared, IDLE_SHARE, 0.0 if stated else BACKWARD_SHARE)
        + _normal(marker[LOCATION], 0.0, 0.0)
        + _normal((normal + abnormal) / 2, MEAN_LOG_SCALE, math.log(LOG_SCALE_SD))
        + _normal(transformed(marker)[3], shared[MEAN_LOG_RATIO], shared[LOG_SD_RATIO])
        + _normal(marker[POWER], 1.0, shared[LOG_SD_POWER])
        + _normal(
            marker[LOG_WIDTH] - math.log(n_events), shared[MEAN_LOG_WIDTH], math.log(LOG_WIDTH_SD)
        )
    )


@compiled
def time_prior(markers: np.ndarray, event: int, column: int, time: float) -> float:
    """Log prior of one event's time, given the others'."""
    before, after = 0.0, float(len(markers))
    if not before < time < after:
        return -np.inf
    for other in range(len(markers)):
        if other != event:
            if markers[other, column] < time:
                before = max(before, markers[other, column])
            else:
                after = min(after, markers[other, column])
    return (SPACING - 1) * math.log((time - before) * (after - time) / (after - before) + 1e-300)


@compiled
def shared_prior(markers: np.ndarray, shared: np.ndarray) -> float:
    """All the terms that hold the shared parameters."""
    total = 0.0
    for index in range(shared.size):
        total -= 0.5 * ((shared[index] - SHARED_MEANS[index]) / SHARED_SDS[index]) ** 2
    for event in range(len(markers)):
        total += marker_prior(markers[event], shared, len(markers), False)
    return total


@compiled
def shape_prior(shape: np.ndarray, group: int) -> float:
    total = 0.0
    for index in range(shape.size):
        total -= 0.5 * ((shape[index] - SHAPE_MEANS[group, index]) / SHAPE_SDS[index]) ** 2
    return total


@compiled
def fill_weights(shape: np.ndarray, weights: np.ndarray) -> None:
    """A group's prior over the cells: a smooth curve over the inner points, and three lumps."""
    n_inner, inner_total = weights.size - 3, 0.0
    for g in range(n_inner):
        place = (2 * g + 1) / n_inner - 1
        bend, twist = place * place - 1 / 3, place * (place * place - 0.6)
        weights[g + 1] = exp(shape[0] * place + shape[1] * bend + shape[2] * twist)
        inner_total += weights[g + 1]
    normal, abnormal, unordered = exp(shape[3]), exp(shape[4]), exp(shape[5])
    total = 1 + normal + abnormal + unordered
    for g in range(n_inner):
        weights[g + 1] /= inner_total * total
    weights[0], weights[-2], weights[-1] = normal / total, abnormal / total, unordered / total
