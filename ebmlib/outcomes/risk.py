"""The share who have had an event by a horizon, allowing for those who left or missed visits."""

import numpy as np
import pandas as pd

from ebmlib.core.compiling import compiled
from ebmlib.outcomes.endpoint import Endpoint
from ebmlib.outcomes.incidence import incidence

_MAX_STEPS = 5000
_TOLERANCE = 1e-8


@compiled
def _self_consistent(first: np.ndarray, end: np.ndarray, n_times: int) -> np.ndarray:
    """Each subject shares their event out over their times, until the shares reproduce the mass."""
    mass, total = np.full(n_times, 1 / n_times), np.zeros(n_times + 1)
    for _ in range(_MAX_STEPS):
        for time in range(n_times):
            total[time + 1] = total[time] + mass[time]
        steps = np.zeros(n_times + 1)
        for subject in range(first.size):
            claim = 1 / (total[end[subject]] - total[first[subject]]) / first.size
            steps[first[subject]] += claim
            steps[end[subject]] -= claim
        factor = change = 0.0
        for time in range(n_times):
            factor += steps[time]
            change = max(change, abs(mass[time] * (factor - 1)))
            mass[time] *= factor
        if change < _TOLERANCE:
            break
    return mass


def turnbull(after: np.ndarray, by: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times and their probabilities, from events known only to lie in (after, by].

    This is Kaplan and Meier's estimate, extended to intervals. lifelines' version is too slow for
    a large cohort.
    """
    times = np.unique(by)
    times = times[np.unique(np.searchsorted(times, after, "right"))]  # no other time can get mass
    first, end = (np.searchsorted(times, edge, "right") for edge in (after, by))
    return times, _self_consistent(first, end, len(times))


def risk_name(endpoint: Endpoint) -> str:
    """The column in which `risk` goes."""
    return "kaplan_meier_risk" if endpoint.competed is None else "cumulative_incidence"


def _between_visits(endpoint: Endpoint, horizon: float, classes: pd.Series) -> bool:
    if (visits := endpoint.history) is None:
        return False
    seen = visits["subject"][(visits["elapsed"] - horizon).abs() <= endpoint.window]
    return bool(classes.index.isin(seen).sum() < (classes == "unknown").sum())


def risk(endpoint: Endpoint, horizon: float) -> float:
    """Visits inside the window count as on the horizon. NaN where follow-up can't tell."""
    classes = endpoint.classes(horizon)
    converter, free = classes == "converter", classes.isin(["stable", "improved"])
    if not free.any():
        all_known = converter.any() and classes.isin(["converter", "competing"]).all()
        return float(converter.mean()) if all_known else np.nan
    if _between_visits(endpoint, horizon, classes):
        return np.nan
    if endpoint.competed is not None:
        return incidence(endpoint, horizon + endpoint.window)[0]
    if endpoint.history is None:
        from lifelines import KaplanMeierFitter

        return float(1 - KaplanMeierFitter().fit(endpoint.time, endpoint.event).predict(horizon))

    after, by = endpoint.last_free, endpoint.time.where(endpoint.event, np.inf)
    after = after.mask(free, after.clip(lower=horizon))
    after = after.mask(converter, after.clip(upper=horizon - endpoint.window))
    by = by.mask(converter, by.clip(upper=horizon))
    times, mass = turnbull(after.to_numpy(float), by.to_numpy(float))
    return float(mass[times <= horizon].sum())
