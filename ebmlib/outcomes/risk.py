"""The share who have had an event by a horizon, allowing for those who left or missed visits."""

import numpy as np

from ebmlib.outcomes.endpoint import Endpoint
from ebmlib.outcomes.incidence import incidence


def risk_name(endpoint: Endpoint) -> str:
    """The column in which `risk` goes."""
    return "kaplan_meier_risk" if endpoint.competed is None else "cumulative_incidence"


def risk(endpoint: Endpoint, horizon: float) -> float:
    """Visits inside the window count as on the horizon. NaN where follow-up can't tell."""
    classes = endpoint.classes(horizon)
    if (visits := endpoint.history) is not None:
        seen = visits["subject"][(visits["elapsed"] - horizon).abs() <= endpoint.window]
        if classes.index.isin(seen).sum() < (classes == "unknown").sum():  # between the visits
            return np.nan
    return incidence(endpoint, horizon)[0] if len(classes) else np.nan
