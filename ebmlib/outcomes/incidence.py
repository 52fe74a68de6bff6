"""Observed cumulative incidence: the risk of an event that a competing one can forestall."""

from typing import Any

import numpy as np
import pandas as pd

from ebmlib.outcomes import ranking
from ebmlib.outcomes.endpoint import Endpoint

_MOMENT = 1e-6  # months


def causes(endpoint: Endpoint) -> tuple[pd.Series, pd.Series]:
    """Times, and what came then: 1 for the event, 2 for a competing one, and 0 for the last news.

    lifelines would part tied causes at random. Here they are a moment apart, in that order,
    which gives exactly the estimate for tied times. It would also miss an event at time zero.
    """
    cause = endpoint.event.astype(int).mask(endpoint.competing, 2)
    moments = cause.map({1: 1, 2: 2, 0: 3})
    return endpoint.at_risk_until.round(4) + _MOMENT * moments, cause


def _fitted(time: pd.Series, cause: pd.Series, variance: bool) -> Any:
    from lifelines import AalenJohansenFitter  # slow to load, and `ebm fit` has no need of it

    with np.errstate(all="ignore"):  # there is no variance once nobody is left
        return AalenJohansenFitter(calculate_variance=variance).fit(time, cause, 1)


def incidence_curve(endpoint: Endpoint) -> pd.Series:
    """The risk by each time. With no competing event, it is one minus Kaplan and Meier's curve."""
    return _fitted(*causes(endpoint), variance=False).cumulative_density_.iloc[:, 0]


def incidence(endpoint: Endpoint, months: float) -> ranking.Estimate:
    """The risk by a time, with a 95% interval. NaN if follow-up ends before it.

    The interval is that of a proportion, in as many trials as would give lifelines' variance.
    """
    time, cause = causes(endpoint)
    end = months + 4 * _MOMENT
    if time.max() < months and cause[time.idxmax()] == 0:
        return np.nan, np.nan, np.nan
    fitter = _fitted(time.clip(upper=end), cause.where(time < end, 0), variance=True)
    risk = float(np.clip(fitter.cumulative_density_.iloc[-1, 0], 0, 1))
    variance = fitter.variance_.iloc[-1]
    if variance > 0 and 0 < risk < 1:
        return ranking.proportion(risk, risk * (1 - risk) / variance)
    return ranking.proportion(risk, ((time >= months) | (cause > 0)).sum())
