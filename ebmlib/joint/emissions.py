"""One biomarker's distribution at each place in its change, and the chain rule back from it.

A measurement's mean runs straight from knot to knot: normal, any levels, and abnormal. Its place
is counted in knots. A rating is its true category, which is the number of levels passed, or else
a slip from that.
"""

import math

import numpy as np

from ebmlib.core.compiling import exp, inner
from ebmlib.joint.curves import Curve
from ebmlib.joint.parameters import (
    LOADINGS,
    LOCATION,
    LOG_EFFECT,
    LOG_RATIO,
    LOG_RISE,
    LOG_SCALE,
    N_COLUMNS,
    SKEW,
    TAILS,
)

# In scales squared, besides that of not knowing if the event has happened. It is over 1 so that a
# few wild values count as outliers, and don't widen everyone's noise.
_OUTLIER_VARIANCE = 1.3


@inner
def _transformed(marker: np.ndarray, level: float) -> tuple[float, float]:
    """A level after the biomarker's transform, and its derivative in the log of the power."""
    side, log = math.copysign(1, level), math.log1p(abs(level))
    power = exp(marker[TAILS] + side * marker[SKEW])
    value = side * (exp(power * log) - 1) / power
    return value, side * log * exp(power * log) - value


@inner
def knot_values(marker: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A measurement's means after the transform. A plain one has no `levels`."""
    knots = np.full(levels.size + 2, marker[LOCATION])
    for index, level in enumerate(levels):
        knots[index + 1] = _transformed(marker, level)[0]
    log_rise = marker[LOG_RISE] if levels.size else marker[LOG_EFFECT] + marker[LOG_SCALE]
    knots[-1] = knots[-2] + exp(log_rise)
    return knots


@inner
def _add_knot_gradient(
    marker: np.ndarray, levels: np.ndarray, d_knots: np.ndarray, d_marker: np.ndarray
) -> None:
    """The chain rule through `knot_values`."""
    if levels.size:
        d_marker[LOG_RISE] += d_knots[-1] * exp(marker[LOG_RISE])
    else:
        for column in (LOG_EFFECT, LOG_SCALE):
            d_marker[column] += d_knots[-1] * exp(marker[LOG_EFFECT] + marker[LOG_SCALE])
    d_knots[-2] += d_knots[-1]
    d_marker[LOCATION] += d_knots[0]
    for index, level in enumerate(levels):
        d_power = d_knots[index + 1] * _transformed(marker, level)[1]
        d_marker[TAILS] += d_power
        d_marker[SKEW] += d_power * math.copysign(1, level)


@inner
def _variance_with_factors(marker: np.ndarray) -> float:
    total = 1.0
    for column in range(LOADINGS, N_COLUMNS):
        total += marker[column] ** 2
    return total


@inner
def fill_measured(
    curve: Curve, places: np.ndarray, means: np.ndarray, log_scales: np.ndarray
) -> None:
    """A measurement's mean in each state, and the scale of the noise that the factors leave."""
    marker, levels, outliers = curve.marker, curve.levels, curve.outliers
    knots, n_segments = knot_values(marker, levels), levels.size + 1
    effect = (knots[-1] - knots[0]) * exp(-marker[LOG_SCALE])
    log_scale = marker[LOG_SCALE] - math.log(_variance_with_factors(marker)) / 2
    wider = math.log(_OUTLIER_VARIANCE + effect**2 / 4) / 2
    for state, place in enumerate(places):
        knot = min(int(place), levels.size)
        means[state] = knots[knot] + (place - knot) * (knots[knot + 1] - knots[knot])
        change = marker[LOG_RATIO] * (place / n_segments - 0.5)
        log_scales[state] = log_scale + change + wider * outliers[state]


@inner
def add_measured_gradient(
    curve: Curve, places: np.ndarray, d: tuple[np.ndarray, ...], d_marker: np.ndarray
) -> None:
    """The chain rule through `fill_measured`. `d` is for its means, log scales and places."""
    d_means, d_log_scales, d_places = d
    marker, levels, outliers = curve.marker, curve.levels, curve.outliers
    knots, n_segments = knot_values(marker, levels), levels.size + 1
    d_knots, d_log_scale, d_wider, d_ratio = np.zeros(knots.size), 0.0, 0.0, 0.0
    for state, place in enumerate(places):
        knot = min(int(place), levels.size)
        d_knots[knot] += d_means[state] * (knot + 1 - place)
        d_knots[knot + 1] += d_means[state] * (place - knot)
        d_places[state] = d_means[state] * (knots[knot + 1] - knots[knot])
        d_places[state] += d_log_scales[state] * marker[LOG_RATIO] / n_segments
        d_log_scale += d_log_scales[state]
        d_wider += d_log_scales[state] * outliers[state]
        d_ratio += d_log_scales[state] * (place / n_segments - 0.5)
    shift = knots[-1] - knots[0]
    d_shift = d_wider * shift / (4 * _OUTLIER_VARIANCE * exp(2 * marker[LOG_SCALE]) + shift**2)
    d_knots[0] -= d_shift
    d_knots[-1] += d_shift
    d_marker[LOG_SCALE] += d_log_scale - d_shift * shift
    d_marker[LOG_RATIO] += d_ratio
    for column in range(LOADINGS, N_COLUMNS):
        d_marker[column] -= d_log_scale * marker[column] / _variance_with_factors(marker)
    _add_knot_gradient(marker, levels, d_knots, d_marker)


@inner
def confusion(slips: np.ndarray, n_categories: int) -> np.ndarray:
    """P(the column's category is seen, given the row's true one)."""
    table = np.empty((n_categories, n_categories))
    for true, row in enumerate(table):
        for seen in range(n_categories):
            row[seen] = exp(slips[true, seen])
        row /= row.sum()
    return table


@inner
def _chances(table: np.ndarray, done: np.ndarray, seen: int) -> np.ndarray:
    """The chance of one category in each state, from `confusion` and how far each level is done."""
    chances = np.full(done.shape[1], table[0, seen])
    for level in range(len(done)):
        change = table[level + 1, seen] - table[level, seen]
        for state in range(chances.size):
            chances[state] += change * done[level, state]
    return chances


@inner
def fill_rating(slips: np.ndarray, done: np.ndarray, logs: np.ndarray) -> None:
    """The log chance of each category in each state."""
    table = confusion(slips, len(done) + 1)
    for seen in range(len(table)):
        for state, chance in enumerate(_chances(table, done, seen)):
            logs[seen, state] = math.log(chance)


@inner
def add_rating_gradient(
    slips: np.ndarray, done: np.ndarray, counts: np.ndarray, d_slips: np.ndarray, d_done: np.ndarray
) -> None:
    """The chain rule from the `counts` of each category in each state."""
    size = len(done) + 1
    table, d_table = confusion(slips, size), np.zeros((size, size))
    for seen in range(size):
        d_chances = counts[seen] / _chances(table, done, seen)
        d_table[0, seen] = d_chances.sum()
        for level in range(len(done)):
            change, d_change = table[level + 1, seen] - table[level, seen], 0.0
            for state in range(d_chances.size):
                d_done[level, state] += change * d_chances[state]
                d_change += d_chances[state] * done[level, state]
            d_table[level + 1, seen] += d_change
            d_table[level, seen] -= d_change
    for true in range(size):
        mean = (d_table[true] * table[true]).sum()
        for seen in range(size):
            d_slips[true, seen] += table[true, seen] * (d_table[true, seen] - mean)
