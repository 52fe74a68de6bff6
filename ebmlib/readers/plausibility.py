"""Telling measurements from values in another unit, and from codes that stand for missing."""

from typing import NamedTuple

import numpy as np

MISSING_CODES = (-1, -2, -4, -7, -8, -9, -77, -88, -99, -777, -888, -999, -9999, -99999)
MISSING_CODES += (88, 99, 777, 888, 999, 8888, 9999, 99999, 999999)  # type: ignore[assignment]
MANY_ROWS = 10


class Range(NamedTuple):
    """A training column in outline. It is rounded, so that it gives away no one's value."""

    low: float  # the lowest of the groups' 5th percentiles
    median: float
    high: float  # the highest of their 95th
    whole: bool  # a score or count
    signed: bool  # some values were below zero


def outline(values: np.ndarray, groups: np.ndarray) -> Range:
    seen = ~np.isnan(values)
    parts = [np.sort(values[seen & (groups == group)]) for group in np.unique(groups[seen])]
    low = min(part[len(part) // 20] for part in parts)
    high = max(part[-1 - len(part) // 20] for part in parts)
    step = 10 ** np.floor(np.log10((high - low) or abs(high) or 1)) / 10
    marks = np.floor(low / step), np.round(np.median(values[seen]) / step), np.ceil(high / step)
    low, median, high = (float(f"{mark * step:.12g}") for mark in marks)
    return Range(low, median, high, bool((values[seen] % 1 == 0).all()), bool((values < 0).any()))


def in_other_units(values: np.ndarray, usual: Range) -> bool:
    """Whether a column's typical value is past belief. Few rows must be further out than many."""
    values = values[~np.isnan(values)]
    if not len(values):
        return False
    lower, median, upper = np.quantile(values, [0.05, 0.5, 0.95])
    span, many = usual.high - usual.low, len(values) >= MANY_ROWS
    if many and span > 0 and not usual.whole and 0 < upper - lower < span / 50:
        return True
    if many and span > 0 and min(median - lower, upper - median) > 5 * span:
        return True
    if usual.low <= median <= usual.high:
        return False
    if usual.low <= 0 or usual.signed:
        return bool(span > 0 and abs(median - usual.median) > (3 if many else 20) * span)
    if median < usual.low and usual.whole and usual.high <= 200 and (values % 1 == 0).all():
        return False  # a very poor score
    if many:
        near = abs(median - usual.median) < 4 * span
        return not (near and usual.median / 2.5 < median < usual.median * 2.5)
    return not usual.low / 5 < median < usual.high * 5


def suspect_codes(values: np.ndarray, usual: Range | None = None) -> list[float]:
    """Customary codes for missing that stand apart from a column's other values."""
    is_code = np.isin(values, MISSING_CODES)
    if not is_code.any():
        return []
    others = values[~is_code & ~np.isnan(values)]
    if usual:
        span = usual.high - usual.low
        floor = usual.low - span if usual.signed else max(usual.low - span, 0)
        others = np.append(others, [floor, usual.high + span])
    if len(np.unique(others)) < 2:
        return []
    low, high = others.min(), others.max()
    margin = (high - low) / 2
    return [
        float(code)
        for code in np.unique(values[is_code])
        if code < 0 <= low or not low - margin <= code <= high + margin
    ]
