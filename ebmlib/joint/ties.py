"""A tied value stands for an interval, from which each resample draws a value of its own."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ebmlib.core.scaling import GRAIN, Scaled
from ebmlib.joint.correlation import near_copies

_COPY_STEP = 0.8  # in the groups' spreads
_TIED_BELOW = 0.8  # distinct values for each value seen
_CONTINUOUS_FROM = 30  # distinct values
_SMALLEST_PILE = 0.05  # of the values seen


class Intervals(NamedTuple):
    values: np.ndarray  # (biomarkers, subjects)
    steps: np.ndarray  # (biomarkers,): the width that a score covers, or 0
    piles: np.ndarray  # as values: the share piled at an assay's limit, negative at the lower

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values for `rows`: uniform over a score's step, and a normal tail beyond a limit."""
        values, piles = self.values[:, rows], self.piles[:, rows]
        if self.steps.any():
            values += self.steps[:, None] * (rng.random(values.shape) - 0.5)
        shares = np.abs(piles[piled := piles != 0])
        beyond = ndtri(shares) - ndtri(shares * (1 - rng.random(len(shares))))
        values[piled] += np.sign(piles[piled]) * beyond
        return values


def find_intervals(scaled: Scaled, rated: np.ndarray) -> Intervals:
    """The `rated` biomarkers are counted as they are."""
    values = np.round(scaled.values * GRAIN) / GRAIN
    steps, piles = np.round(np.nan_to_num(scaled.resolution), 5), np.zeros(values.shape)
    for event, row in enumerate(values):
        distinct, counts = np.unique(row[~np.isnan(row)], return_counts=True)
        if len(distinct) >= _TIED_BELOW * counts.sum():
            steps[event] = 0
        if len(distinct) > _CONTINUOUS_FROM:
            usual = max(_SMALLEST_PILE * counts.sum(), 3 * np.quantile(counts, 0.9))
            for end, outward in ((0, -1), (-1, 1)):
                if counts[end] > usual:
                    piles[event, row == distinct[end]] = outward * counts[end] / counts.sum()
    # Two copies of one biomarker have a likelihood with no ceiling, which would drown the rest.
    steps = np.where(near_copies(values), np.maximum(steps, _COPY_STEP), steps)
    return Intervals(values, np.where(rated, 0, steps), piles)
