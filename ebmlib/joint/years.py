"""The years between events, from the same resamples as the order."""

import numpy as np
from scipy.special import expit

from ebmlib.joint.fitting import JointFit
from ebmlib.joint.paces import PACES, pace_chances
from ebmlib.joint.parameters import PACE, PACE_SD, Parameters, split


def _median_pace(fit: Parameters, grid: np.ndarray) -> float:
    """Of those who start among the events, taking their log paces to be symmetric."""
    middle = expit(fit.logit_times[0]).mean()
    usual = np.interp(middle, grid, PACES @ pace_chances(fit.shared, grid, 0.0))
    return float(np.exp(fit.shared[PACE] + np.exp(fit.shared[PACE_SD]) * usual))


def event_years(fit: JointFit, datable: np.ndarray) -> np.ndarray:
    """Years after the first dated event, at the median pace, and their 90% intervals.

    The result is (subtypes, 3, events). An event has NaN if it isn't `datable`, or if its place
    among the others is less sure than their whole course is long.
    """
    paces = np.array([_median_pace(split(own, fit.design), fit.design.grid) for own in fit.vectors])
    found = np.full((fit.design.n_subtypes, 3, len(datable)), np.nan)
    if datable.sum() < 2:
        return found
    for result, times in zip(found, fit.times.swapaxes(0, 1), strict=True):
        # Means are linear, so these years rise along the order, which is that of the mean times.
        means, draws = times.mean(axis=0) / paces.mean(), times / paces[:, None]
        places = draws - np.median(draws[:, datable], axis=1, keepdims=True)
        doubt = np.ptp(np.quantile(places, [0.05, 0.95], axis=0), axis=0)
        dated = np.flatnonzero(datable & (doubt < np.ptp(means[datable])))
        if len(dated) >= 2:
            first = dated[means[dated].argmin()]
            years = means[dated] - means[first]
            low, high = np.quantile(draws[:, dated] - draws[:, [first]], [0.05, 0.95], axis=0)
            result[:, dated] = years, np.minimum(low, years), np.maximum(high, years)
    return found
