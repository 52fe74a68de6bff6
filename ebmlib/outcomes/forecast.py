"""Cox models for forecasting, and the risks that they predict beside a competing event."""

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter

from ebmlib.outcomes.endpoint import MIN_EVENTS, Endpoint
from ebmlib.outcomes.hazards import STRATUM, fit_cox
from ebmlib.outcomes.incidence import cumulative_hazard, cumulative_incidence, intervals

_MOST_TIMES = 100  # lifelines' cost grows with the distinct times, and more change next to nothing


def _coarse_times(data: pd.DataFrame) -> np.ndarray:
    """Times on a grid of the events' own, which loses nothing unless there are more than it has."""
    time, event = data["_time"].to_numpy(float), data["_event"].to_numpy(bool)
    shares = np.linspace(0, 1, _MOST_TIMES + 1)
    grid = np.append(0, np.unique(np.quantile(time[event], shares, method="inverted_cdf")))
    return grid[np.where(event, grid.searchsorted(time), grid.searchsorted(time, "right") - 1)]


class Cause:
    """The hazard of one cause, from a frame of `_time`, `_event` and any predictors.

    Unless a fitted `cox` is given, each log ratio per SD has a standard normal prior, so that a few
    events give a finite one. With no predictor that varies, or too few events, all are alike.
    """

    def __init__(self, data: pd.DataFrame, cox: CoxPHFitter | None = None) -> None:
        varying = data.drop(columns=["_time", "_event", STRATUM], errors="ignore").nunique() > 1
        strata = [STRATUM] if STRATUM in data else []
        self.data, self.cox, self.columns = data, cox, [*varying.index[varying], *strata]
        if cox is None and varying.any() and data["_event"].sum() >= MIN_EVENTS:
            coarse = data[[*self.columns, "_event"]].assign(_time=_coarse_times(data))
            self.cox = fit_cox(coarse, penalizer=1 / len(data), batch_mode=True)

    def score(self, subjects: pd.DataFrame) -> pd.Series:
        """The log of each subject's relative hazard."""
        if self.cox is None:
            return pd.Series(0.0, subjects.index)
        return self.cox.predict_log_partial_hazard(subjects[self.columns])

    def cumulative_hazard(self, endpoint: Endpoint, subjects: pd.DataFrame) -> pd.DataFrame:
        """A row for each time, and a column for each of `subjects`, who share any stratum.

        The baseline comes from the record, since the frame's one time each hides the intervals.
        """
        data = self.data
        if STRATUM in data:
            data = data[data[STRATUM] == subjects[STRATUM].iloc[0]]
        endpoint = endpoint.among(data.index)
        relative = np.exp(self.score(data)[endpoint.time.index].to_numpy())
        baseline = cumulative_hazard(*intervals(endpoint), relative)
        hazard = np.outer(baseline, np.exp(self.score(subjects)))
        return pd.DataFrame(hazard, baseline.index, subjects.index)


class Forecast:
    """An endpoint's risk, by the model of its `own` cause and a like one of any competing event."""

    def __init__(self, endpoint: Endpoint, own: Cause) -> None:
        rival = endpoint.rival
        other = Cause(own.data.assign(_time=rival.time.clip(lower=0), _event=rival.event))
        self._causes = (endpoint, own), (rival, other)

    def risk(self, subjects: pd.DataFrame) -> pd.DataFrame:
        """A row for each time, and a column for each of `subjects`, who share any stratum."""
        hazards = (cause.cumulative_hazard(record, subjects) for record, cause in self._causes)
        return cumulative_incidence(*hazards)
