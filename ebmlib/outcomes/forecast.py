"""Cox models for forecasting, and the risks that they predict beside a competing event."""

import warnings

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, NelsonAalenFitter

from ebmlib.outcomes.endpoint import MIN_EVENTS
from ebmlib.outcomes.hazards import STRATUM

_MOST_TIMES = 100  # lifelines' cost grows with the distinct times, and more change next to nothing


def _coarse_times(data: pd.DataFrame) -> np.ndarray:
    """Times on a grid of the events' own, which loses nothing unless there are more than it has."""
    time, event = data["_time"].to_numpy(float), data["_event"].to_numpy(bool)
    shares = np.linspace(0, 1, _MOST_TIMES + 1)
    grid = np.append(0, np.unique(np.quantile(time[event], shares, method="inverted_cdf")))
    return grid[np.where(event, grid.searchsorted(time), grid.searchsorted(time, "right") - 1)]


class Cause:
    """The hazard of one cause, from a frame of `_time`, `_event` and any predictors.

    Each log ratio per SD has a standard normal prior, so that a few events give a finite one.
    With no predictor that varies, or with too few events, everyone has the same hazard.
    """

    def __init__(self, data: pd.DataFrame) -> None:
        varying = data.drop(columns=["_time", "_event", STRATUM], errors="ignore").nunique() > 1
        strata = [STRATUM] if STRATUM in data else []
        self.columns = [*varying.index[varying], *strata]
        self.cox: CoxPHFitter | None = None
        if varying.any() and data["_event"].sum() >= MIN_EVENTS:
            coarse = data[[*self.columns, "_event"]].assign(_time=_coarse_times(data))
            with warnings.catch_warnings(action="ignore"):  # of separation, which the prior mends
                self.cox = CoxPHFitter(penalizer=1 / len(data)).fit(
                    coarse, "_time", "_event", strata=strata or None, batch_mode=True
                )
        else:
            fitter = NelsonAalenFitter(nelson_aalen_smoothing=False)
            hazard = fitter.fit(data["_time"], data["_event"]).cumulative_hazard_.iloc[:, 0]
            self.common = hazard.drop_duplicates()

    def score(self, subjects: pd.DataFrame) -> pd.Series:
        """The log of each subject's relative hazard."""
        if self.cox is None:
            return pd.Series(0.0, subjects.index)
        return self.cox.predict_log_partial_hazard(subjects[self.columns])

    def cumulative_hazard(self, subjects: pd.DataFrame) -> pd.DataFrame:
        """A row for each time, and a column for each subject."""
        if self.cox is None:
            same = np.outer(self.common, np.ones(len(subjects)))
            return pd.DataFrame(same, self.common.index, subjects.index)
        return self.cox.predict_cumulative_hazard(subjects[self.columns])[subjects.index]

    def expected(self, subjects: pd.DataFrame) -> np.ndarray:
        """The events that each subject was expected to have by their own `_time`."""
        if self.cox is None:
            baseline = self.common
        else:
            baseline = self.cox.baseline_cumulative_hazard_.iloc[:, 0]
        reached = baseline.reindex(subjects["_time"], method="ffill").fillna(0)
        return np.asarray(reached.to_numpy() * np.exp(self.score(subjects).to_numpy()))


def predicted_risk(own: pd.DataFrame, competing: pd.DataFrame | None = None) -> pd.DataFrame:
    """Cumulative incidence from cumulative hazards, as `Cause` gives them.

    This is Aalen and Johansen's product, which unlike exp(-hazard) stays right where times tie.
    """
    competing = 0 * own if competing is None else competing
    times = own.index.union(competing.index)
    wanted, other = (
        np.diff(hazard.reindex(times, method="ffill").fillna(0), axis=0, prepend=0)
        for hazard in (own, competing)
    )
    either = wanted + other
    free = np.cumprod(1 - np.minimum(either, 1), axis=0)
    free_before = np.vstack([np.ones(own.shape[1]), free[:-1]])
    risk = np.cumsum(free_before * wanted / np.maximum(either, 1), axis=0)
    return pd.DataFrame(risk, times, own.columns)
