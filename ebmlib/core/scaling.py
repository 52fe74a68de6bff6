"""Put every biomarker on one footing: unit-free, and rising with disease.

Tables here are (biomarkers, subjects), with NaN for a missing value.
"""

from typing import NamedTuple

import numpy as np

CONTROL, INTERMEDIATE, PATIENT = range(3)
SEPARATION_Z = 2.58  # two-sided 1%
# Rounding to this many steps a unit hides the last bits, in which a table differs from itself in
# other units. It is no round number, so that scores never land on the edge between two steps.
GRAIN = 4093.7
_GAP = -77.7  # stands for a missing value when sorting: far outside the usual values


class Scaled(NamedTuple):
    values: np.ndarray  # (raw - centre) / unit
    centre: np.ndarray
    unit: np.ndarray  # negative for a biomarker that falls with disease
    resolution: np.ndarray  # the step of a score, in scaled units
    separation: np.ndarray  # how surely patients differ from controls, as a z


def _median_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # np.nanquantile loops over rows in Python, which would take most of a refit's time.
    ordered = np.sort(values, axis=1)
    last = np.count_nonzero(~np.isnan(values), axis=1)[:, None] - 1
    # Rounding inwards keeps one wild value out of the spread of even a tiny group.
    inner = np.minimum(np.ceil(0.16 * last), last // 2).astype(int)
    picks = np.hstack([inner, last // 2, last - last // 2, last - inner])
    low, below, above, high = np.take_along_axis(ordered, picks, axis=1).T
    return (below + above) / 2, (high - low) / 2


def _resolution(values: np.ndarray) -> np.ndarray:
    """The usual gap between distinct values; unlike the smallest, one odd entry can't set it."""
    gaps = np.diff(np.sort(values, axis=1), axis=1)
    gaps[~(gaps > 1e-12 * np.fmax.reduce(np.abs(values), axis=1)[:, None])] = np.nan
    middle = (np.count_nonzero(~np.isnan(gaps), axis=1) - 1) // 2
    return np.sort(gaps, axis=1)[np.arange(len(gaps)), middle]


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's mean, sample SD and count, without its missing values."""
    seen = ~np.isnan(values)
    count = np.maximum(seen.sum(axis=1), 1)
    mean = np.where(seen, values, 0).sum(axis=1) / count
    squares = np.where(seen, values - mean[:, None], 0) ** 2
    return mean, np.sqrt(squares.sum(axis=1) / np.maximum(count - 1, 1)), count


def typical(values: np.ndarray) -> np.ndarray:
    """Those within 4.5 robust SDs of the median. A patient's value is atypical of controls."""
    distances = np.abs(values - np.median(values))
    sd = np.quantile(distances, 0.9, method="lower") / 1.645
    return np.asarray((distances <= 4.5 * sd) | (sd <= 1e-9 * distances.max()))


def scale(raw: np.ndarray, groups: np.ndarray, directions: np.ndarray) -> Scaled:
    """Scale by the groups' medians and spreads. `directions` is 1, -1, or 0 to infer it."""
    controls, patients = groups == CONTROL, groups == PATIENT
    resolution = np.nan_to_num(_resolution(raw), nan=1.0)
    medians, spreads = [], []
    for members in (controls, patients):
        median, spread = _median_and_spread(raw[:, members])
        medians.append(median)
        spreads.append(np.fmax(spread, resolution))
    unit = (spreads[0] + spreads[1]) / 2
    # A resample can lack a biomarker in a whole group, and then learns nothing from it.
    unknown = np.isnan(medians[0] + medians[1])[:, None]
    values = np.where(unknown, np.nan, (raw - medians[0][:, None]) / unit[:, None])

    mean_0, sd_0, count_0 = moments(values[:, controls])
    mean_1, sd_1, count_1 = moments(values[:, patients])
    error = np.sqrt(np.maximum(sd_0**2 / count_0 + sd_1**2 / count_1, 1e-12))
    # Wallace's approximation turns Welch's t into a z, so that a handful of values proves little.
    t, freedom = (mean_1 - mean_0) / error, np.maximum(np.minimum(count_0, count_1) - 1, 1)
    separation = np.sign(t) * np.sqrt(freedom * np.log1p(t * t / freedom))
    # Equal means leave the skew to decide, which flips with the sign as the means would.
    tied = np.abs(separation) < 1e-9
    if tied.any():
        separation[tied] = 1e-9 * np.sign(np.nansum(values[tied] ** 3, axis=1))
    sign = np.where(directions != 0, directions, np.where(separation < 0, -1, 1))
    values *= sign[:, None]
    return Scaled(values, medians[0], unit * sign, resolution / unit, separation * sign)


def canonical_order(values: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order of biomarkers and of subjects (sorted by `keys` first) set by the data alone.

    Fitting in this order gives the same random draws however the table was arranged.
    """
    coarse = np.round(np.where(np.isnan(values), _GAP, values) * GRAIN).astype(np.int64)
    # Both sorts are by a hash: of a biomarker's values with their keys, and of a subject's values.
    markers = np.argsort((coarse * (coarse + 2 * keys + 1)).sum(axis=1), kind="stable")
    mixers = np.random.default_rng(0).integers(2**40, size=len(markers))
    return markers, np.lexsort((mixers @ coarse[markers], keys))
