"""One biomarker on its own: its distribution after each number of its events."""

import numpy as np

from ebmlib.joint.design import PLAIN, RATING, Design
from ebmlib.joint.emissions import confusion, knot_values
from ebmlib.joint.gaussian import signed_log, untransformed
from ebmlib.joint.parameters import LOG_RATIO, LOG_SCALE, SKEW, TAILS

REACH = 2.5  # SDs beyond normal and abnormal at which values are held, so that none decides alone


def _powers(markers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Below zero and above it."""
    tails, skew = markers[..., [TAILS]], markers[..., [SKEW]]
    return np.exp(tails - skew), np.exp(tails + skew)


def transformed(values: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """One biomarker's scaled values after its transform, or each row's after its own."""
    below, above = _powers(markers)
    rates = np.where(values > 0, above, -below)
    return np.asarray(np.expm1(rates * signed_log(values)) / rates)


def _means_and_sds(marker: np.ndarray, design: Design, index: int) -> tuple[np.ndarray, np.ndarray]:
    """After the transform. Between two levels, the mean is their middle."""
    levels = design.levels[design.events(index)]
    knots = knot_values(marker, levels[:0] if design.kinds[index] == PLAIN else levels)
    means = np.array([knots[0], *(knots[1:-2] + knots[2:-1]) / 2, knots[-1]])
    return means, np.exp(marker[LOG_SCALE] + marker[LOG_RATIO] * np.linspace(-0.5, 0.5, len(means)))


def log_ratios(
    values: np.ndarray, design: Design, markers: np.ndarray, slips: np.ndarray
) -> np.ndarray:
    """The evidence for each event, were it a step, as (events, subjects); 0 where missing."""
    ratios = np.empty((len(design.levels), values.shape[1]))
    for index, (row, marker) in enumerate(zip(values, markers, strict=True)):
        own = design.events(index)
        if design.kinds[index] == RATING:
            table = confusion(slips[index], own.stop - own.start + 1)
            densities = np.log(table)[:, design.reached(index, row)]
        else:
            means, sds = _means_and_sds(marker, design, index)
            distances = transformed(row, marker) - means[:, None]
            densities = -((distances / sds[:, None]) ** 2) / 2 - np.log(sds[:, None])
        ratios[own] = np.where(np.isnan(row), 0, np.diff(densities, axis=0))
    return ratios


def limits(marker: np.ndarray, design: Design, index: int) -> np.ndarray:
    """Where to hold values: at REACH, or sooner where the wider component would win again."""
    if design.kinds[index] == RATING:
        levels = design.levels[design.events(index)]
        return np.array([levels[0] - 1, levels[-1] + 1])
    (low, *_, high), (low_sd, *_, high_sd) = _means_and_sds(marker, design, index)
    lowest, highest = low - REACH * low_sd, high + REACH * high_sd
    if high_sd != low_sd and high > low:
        turn = (low * high_sd**2 - high * low_sd**2) / (high_sd**2 - low_sd**2)
        lowest, highest = (
            (max(lowest, turn), highest) if high_sd > low_sd else (lowest, min(highest, turn))
        )
    return untransformed(np.array([lowest, highest]), *_powers(marker))
