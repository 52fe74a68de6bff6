"""What is fixed before a fit: each biomarker's kind and events, the subtypes and the time grid."""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled

# A plain biomarker has one event. A ramp is measured, and has an event at each of its levels.
# A rating has levels too, and so few values that only the levels reached are counted.
PLAIN, RAMP, RATING = range(3)
N_GROUPS = 3
# The grid needs a point between most pairs of events. The cap keeps a wide table's cost linear.
_POINTS_PER_EVENT, _FEWEST_POINTS, _MOST_POINTS = 1.6, 8, 30
# With repeat visits, paces and lags fill in the times between starts, and an event can lie before
# everyone's start or after it.
_STARTS = np.linspace(0.2, 0.68, 20)


class Design(NamedTuple):
    kinds: np.ndarray  # (biomarkers,)
    firsts: np.ndarray  # (biomarkers + 1,): each one's first event, then the number of events
    levels: np.ndarray  # (events,): scaled, and 0 for a plain biomarker's
    grid: np.ndarray
    n_subtypes: int = 1
    n_parts: int = 1  # a subgroup and the rest are two

    @property
    def owners(self) -> np.ndarray:
        """Each event's biomarker."""
        return np.repeat(np.arange(len(self.kinds)), self.firsts[1:] - self.firsts[:-1])

    @property
    def ranks(self) -> np.ndarray:
        """Each event's place among its biomarker's events, from 0."""
        return np.asarray(np.arange(len(self.levels)) - self.firsts[self.owners])

    @property
    def span(self) -> float:
        """Of the times at which subjects can start."""
        return float(len(self.grid) * (self.grid[1] - self.grid[0]))

    def events(self, marker: int | np.integer) -> slice:
        return slice(self.firsts[marker], self.firsts[marker + 1])

    def reached(self, marker: int | np.integer, values: np.ndarray) -> np.ndarray:
        """How many of a biomarker's levels each scaled value has reached, or -1 if missing."""
        counts = np.searchsorted(self.levels[self.events(marker)], values, side="right")
        return np.where(np.isnan(values), -1, counts)


def even_grid(size: int) -> np.ndarray:
    return np.linspace(0.5 / size, 1 - 0.5 / size, size)


def new_design(
    kinds: np.ndarray, owners: np.ndarray, levels: np.ndarray, repeats: bool = False
) -> Design:
    """`owners` and `levels` have an entry for each event, sorted by biomarker."""
    size = min(max(math.ceil(_POINTS_PER_EVENT * len(owners)), _FEWEST_POINTS), _MOST_POINTS)
    firsts = np.searchsorted(owners, np.arange(len(kinds) + 1))
    return Design(kinds, firsts, levels, _STARTS if repeats else even_grid(size))


def plain_design(n_markers: int) -> Design:
    return new_design(np.full(n_markers, PLAIN), np.arange(n_markers), np.zeros(n_markers))


def without_ratings(design: Design, repeats: bool) -> Design:
    """The same, but each rating is a plain measurement with one event."""
    rated, owners = design.kinds == RATING, design.owners
    kept = ~rated[owners] | (design.ranks == 0)
    levels = np.where(rated[owners], 0, design.levels)
    return new_design(np.where(rated, PLAIN, design.kinds), owners[kept], levels[kept], repeats)


@compiled
def count_categories(design: Design) -> tuple[int, int]:
    """Over the ratings: the most categories that one has, or 0, and how many they have in all."""
    most = total = 0
    for marker, kind in enumerate(design.kinds):
        if kind == RATING:
            count = design.firsts[marker + 1] - design.firsts[marker] + 1
            most, total = max(most, count), total + count
    return most, total
