"""Telling measurements from values in another unit, and from codes that stand for missing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MISSING_CODES = (-1, -2, -4, -7, -8, -9, -77, -88, -99, -777, -888, -999, -9999, -99999)
MISSING_CODES += (88, 99, 777, 888, 999, 8888, 9999, 99999, 999999)  # type: ignore[assignment]
MANY_ROWS = 10
SOME_ROWS = 5
_HIGHEST_SCORE = 200


class Range(NamedTuple):
    """A training column in outline. It is rounded, so that it gives away no one's value."""

    low: float  # the lowest of the groups' 5th percentiles
    median: float
    high: float  # the highest of their 95th
    whole: bool  # a score or count
    signed: bool  # some values were below zero
    floor: float = -np.inf  # past these two, a value is far outside all of the training data
    ceiling: float = np.inf

    def excludes(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values < self.floor) | (values > self.ceiling))

    def fenced(self, lowest: float, highest: float) -> Range:
        """With a floor and a ceiling that leave room for patients worse than any that were seen.

        The room is a span or two. For positive values it also follows the ratio of the extreme to
        the median, which allows for a long upper tail and keeps clear of zero.
        """
        width = (highest - lowest) or abs(highest) or 1
        span = (self.high - self.low) or width
        floor, ceiling = lowest - 2 * width, highest + 2 * width
        if not self.signed:
            median = self.median or span / 100  # below a long tail, it may have been rounded to 0
            ratio = highest / median
            floor, growth = lowest - span, max(min(ratio, 3) ** 2, ratio)
            if self.whole and self.high <= _HIGHEST_SCORE:  # it can be very poor, but has no tail
                floor, growth = 0, min(ratio, 4)
            elif lowest > median / 10:
                floor = max(floor, lowest * np.clip((lowest / median) ** 2, 0.1, 0.8))
            ceiling = max(highest + 1.5 * span, max(highest, width) * growth)
        return self._replace(floor=float(f"{floor:.6g}"), ceiling=float(f"{ceiling:.6g}"))


def _first_digit(value: float) -> float:
    power = 10 ** np.floor(np.log10(value))
    return float(value // power * power)


def outline(values: np.ndarray, groups: np.ndarray) -> Range:
    seen = ~np.isnan(values)
    parts = [np.sort(values[seen & (groups == group)]) for group in np.unique(groups[seen])]
    low = min(part[len(part) // 20] for part in parts)
    high = max(part[-1 - len(part) // 20] for part in parts)
    step = 10 ** np.floor(np.log10((high - low) or abs(high) or 1)) / 10
    marks = np.floor(low / step), np.round(np.median(values[seen]) / step), np.ceil(high / step)
    low, median, high = (float(f"{mark * step:.12g}") for mark in marks)
    usual = Range(low, median, high, bool((values[seen] % 1 == 0).all()), bool((values < 0).any()))
    # The outermost values may be typing errors, and the next are rounded to a quarter of the span.
    ordered, coarse = np.sort(values[seen]), (high - low) / 4 or step
    skipped = min(1 + len(ordered) // 200, (len(ordered) - 1) // 2)
    lowest, highest = min(ordered[skipped], low), max(ordered[-1 - skipped], high)
    one_digit = 0.0 if ordered[skipped] <= 0 else _first_digit(ordered[skipped])
    lowest = low - np.ceil((low - lowest) / coarse) * coarse
    highest = high + np.ceil((highest - high) / coarse) * coarse
    return usual.fenced(lowest if usual.signed else max(lowest, one_digit), highest)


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
    poor_score = usual.whole and usual.high <= _HIGHEST_SCORE and (values % 1 == 0).all()
    if len(values) >= SOME_ROWS and usual.low > 0 and not usual.signed and not poor_score:
        # Halved or doubled, as one side is against both: hardly a value is like any in training.
        if upper < usual.low - span / 5 and median < usual.median / 1.8:
            return True
        if lower > usual.high + span / 2 and median > usual.median * 1.8:
            return True
    if usual.low <= 0 or usual.signed:
        return bool(span > 0 and abs(median - usual.median) > (3 if many else 20) * span)
    if median < usual.low and poor_score:
        return False
    if many:
        near = abs(median - usual.median) < 4 * span
        return not (near and usual.median / 2.5 < median < usual.median * 2.5)
    return not usual.low / 5 < median < usual.high * 5


def suspect_codes(
    values: np.ndarray, usual: Range | None = None, codes: Sequence[float] = MISSING_CODES
) -> list[float]:
    """Customary codes for missing that stand apart from a column's other values."""
    is_code = np.isin(values, codes)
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
