"""How likely a biomarker's value is at each point of disease time.

A biomarker is one row of parameters. Its values pass through a Yeo-Johnson transform, and are
then Student-t about a location and a log scale that move along a sigmoid. Tables are float32
and (cells, subjects). The cells are the points of the time grid, and one more for subjects who
follow no order. Densities leave out the constant LOG_NORMALISER.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, exp, sum_of_logs

POWER, LOCATION, LOG_SCALE, SHIFT, LOG_SCALE_RATIO, LOG_WIDTH, TIME = range(7)
DEGREES = 15  # makes the density an eighth power, which is three squarings
LOG_NORMALISER = math.lgamma(8) - math.lgamma(7.5) - 0.5 * math.log(math.pi)
_REACH = math.log(99)
_ONE, _HALF = np.float32(1), np.float32(0.5)
_FLAT = np.float32(31)  # the density is flat past 21 scales, so that no ratio passes 1e12
_FLOOR = np.float32(1e-30)  # keeps tables out of the slow subnormal range


class Column(NamedTuple):
    """One biomarker in one block of subjects, ready to be weighed."""

    values: np.ndarray  # transformed
    offsets: np.ndarray  # the part of each residual that correlated biomarkers share
    seen: np.ndarray
    curve: np.ndarray  # the location and the inverse scale at each point of the grid
    start: int  # points before this one are as the first
    stop: int  # and from this one on, as the last


def time_grid(n_events: int) -> np.ndarray:
    """Points of time, from one where all is normal to one where all is abnormal."""
    size = min(max(math.ceil(1.6 * n_events), 8), max(n_events, 30))
    return np.concatenate([[-1e6], (np.arange(size) + 0.5) * n_events / size, [1e6]])


@compiled
def signed_log(values: Any) -> Any:
    """The form in which values are kept, since the transform needs nothing else."""
    return np.sign(values) * np.log1p(np.abs(values))


@compiled
def _yeo_johnson(signed: float, power: float) -> float:
    rate = power if signed > 0 else power - 2
    rate = rate if abs(rate) > 1e-4 else 1e-4
    return (exp(rate * signed) - 1) / rate


@compiled
def transform(signed_logs: np.ndarray, power: float, out: np.ndarray) -> None:
    """Yeo-Johnson. Its log Jacobian is (power - 1) * signed_logs."""
    for j in range(out.size):
        out[j] = _yeo_johnson(signed_logs[j], power)


@compiled
def transformed(marker: np.ndarray) -> tuple[float, float, float, float]:
    """Location, log scale, shift and log scale ratio, carried through the transform.

    They are stored as they look before it, so that the power can change without them.
    """
    power = marker[POWER]
    normal, abnormal = signed_log(marker[LOCATION]), signed_log(marker[LOCATION] + marker[SHIFT])
    location = _yeo_johnson(normal, power)
    return (
        location,
        marker[LOG_SCALE] + (power - 1) * normal,
        _yeo_johnson(abnormal, power) - location,
        marker[LOG_SCALE_RATIO] + (power - 1) * (abnormal - normal),
    )


@compiled
def progress_at(point: float, time: float, rate: float) -> float:
    """How far a biomarker has gone from normal (0) to abnormal (1).

    The sigmoid's last 1% at each end is cut off, so that most cells share one of two densities.
    """
    distance = (point - time) * rate
    if abs(distance) >= _REACH:
        return 1.0 if distance > 0 else 0.0
    return (1 / (1 + exp(-distance)) - 0.01) / 0.98


@compiled
def fill_curve(
    marker: np.ndarray, time: float, loading: float, grid: np.ndarray, curve: np.ndarray
) -> tuple[int, int]:
    """Fill both ends of `curve`, and the points on the way between them, whose range is given."""
    location, log_scale, shift, log_ratio = transformed(marker)
    rate, own_part = exp(-marker[LOG_WIDTH]), math.sqrt(DEGREES * (1 - loading * loading))
    last = grid.size - 1
    start, stop = 1, 1
    for g in range(last + 1):
        gone = progress_at(grid[g], time, rate) if 0 < g < last else g / last
        start, stop = (g + 1 if gone <= 0 else start), (g + 1 if gone < 1 else stop)
        if 0 < gone < 1 or g in (0, last):
            curve[0, g] = location + gone * shift
            curve[1, g] = exp(-log_scale - gone * log_ratio) / own_part
    return start, stop


@compiled
def _falloff(value: Any, offset: Any, location: Any, inverse_scale: Any) -> Any:
    """The peak of the density over its height here."""
    z = (value - location) * inverse_scale - offset
    base = min(_ONE + z * z, _FLAT)
    base *= base
    base *= base
    return base * base


@compiled
def end_densities(value: Any, offset: Any, curve: np.ndarray) -> tuple[Any, Any]:
    """The density when normal, and when fully abnormal."""
    last = curve.shape[1] - 1
    return (
        curve[1, 0] / _falloff(value, offset, curve[0, 0], curve[1, 0]),
        curve[1, last] / _falloff(value, offset, curve[0, last], curve[1, last]),
    )


@compiled
def accumulate(table: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> None:
    """Sum the grid's rows from the first up to each, and from each up to the last."""
    last = len(table) - 2
    for j in range(table.shape[1]):
        heads[0, j], tails[last, j] = table[0, j], table[last, j]
    for g in range(1, last):
        for j in range(table.shape[1]):
            heads[g, j] = heads[g - 1, j] + table[g, j]
        for j in range(table.shape[1]):
            tails[last - g, j] = tails[last - g + 1, j] + table[last - g, j]


@compiled
def weigh(
    table: np.ndarray, heads: np.ndarray, tails: np.ndarray, column: Column, totals: np.ndarray
) -> float:
    """The log-likelihood, if the biomarker were multiplied into `table`."""
    values, offsets, seen, curve, start, stop = column
    before, after, unordered = heads[start - 1], tails[stop], table[-1]
    for j in range(totals.size):
        normal, abnormal = end_densities(values[j], offsets[j], curve)
        either = _HALF * unordered[j]
        totals[j] = (before[j] + either) * normal + (after[j] + either) * abnormal
    for g in range(start, stop):
        row, location, inverse_scale = table[g], curve[0, g], curve[1, g]
        for j in range(totals.size):
            totals[j] += (
                row[j] * inverse_scale / _falloff(values[j], offsets[j], location, inverse_scale)
            )
    for j in range(totals.size):
        totals[j] = totals[j] if seen[j] else _ONE
    return sum_of_logs(totals)


@compiled
def fold(table: np.ndarray, column: Column, factors: np.ndarray, remove: bool) -> None:
    """Multiply the biomarker's density into `table`, or divide it out. `factors` is scratch."""
    values, offsets, seen, curve, start, stop = column
    last = curve.shape[1] - 1
    for g in range(last + 2):
        if g > last:
            for j in range(factors.size):
                normal, abnormal = end_densities(values[j], offsets[j], curve)
                density = _HALF * (normal + abnormal) if seen[j] else _ONE
                factors[j] = _ONE / density if remove else density
        elif g == 0 or start <= g <= stop:
            point = last if g == stop else g
            location, inverse_scale = curve[0, point], curve[1, point]
            for j in range(factors.size):
                falloff = _falloff(values[j], offsets[j], location, inverse_scale)
                factor = falloff / inverse_scale if remove else inverse_scale / falloff
                factors[j] = factor if seen[j] else _ONE
        for j in range(factors.size):
            table[g, j] = max(table[g, j] * factors[j], _FLOOR)


@compiled
def fold_correlated(
    table: np.ndarray, column: Column, correlation: float, history: np.ndarray
) -> None:
    """Multiply in a biomarker's density, given the residuals of its cluster's earlier members.

    This sums the cluster's factor out, exactly so for normal residuals. `history` holds the sum
    of those residuals at each point, and in its last row how many there are.
    """
    values, _, seen, curve, start, stop = column
    last, counts, rho = curve.shape[1] - 1, history[-1], np.float32(correlation)
    pulls, stretches = np.empty(values.size, np.float32), np.empty(values.size, np.float32)
    for j in range(values.size):
        pulls[j] = rho / (_ONE + (counts[j] - _ONE) * rho)
        stretches[j] = _ONE / np.sqrt(_ONE - counts[j] * rho * pulls[j])
        counts[j] += seen[j]
        normal, abnormal = end_densities(values[j], np.float32(0), curve)
        table[last + 1, j] = max(
            table[last + 1, j] * (_HALF * (normal + abnormal) if seen[j] else _ONE), _FLOOR
        )
    for g in range(last + 1):
        point = 0 if g < start else g if g < stop else last
        row, sums, location, inverse_scale = table[g], history[g], curve[0, point], curve[1, point]
        for j in range(values.size):
            own_scale = inverse_scale * stretches[j]
            falloff = _falloff(values[j], pulls[j] * sums[j] * stretches[j], location, own_scale)
            row[j] = max(row[j] * (own_scale / falloff if seen[j] else _ONE), _FLOOR)
        for j in range(
            values.size
        ):  # bounded at four scales, so that an outlier can't sway the rest
            sums[j] += np.float32(seen[j]) * min(
                max((values[j] - location) * inverse_scale, -_ONE), _ONE
            )


@compiled
def normalise(table: np.ndarray, totals: np.ndarray) -> float:
    """Make each column sum to 1; give the log-likelihood, and leave 1 / sum in `totals`."""
    for j in range(totals.size):
        totals[j] = table[0, j]
    for g in range(1, len(table)):
        for j in range(totals.size):
            totals[j] += table[g, j]
    for j in range(totals.size):
        totals[j] = _ONE / totals[j]
    for g in range(len(table)):
        for j in range(totals.size):
            table[g, j] *= totals[j]
    return -sum_of_logs(totals)
