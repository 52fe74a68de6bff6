"""Competing events: those, such as death, after which an endpoint can no longer happen."""

from copy import replace
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from ebmlib.outcomes.endpoint import Endpoint
    from ebmlib.study.cohort import Cohort

_LONG_GAP = 0.9  # the quantile of the gaps between visits, after which a visit is overdue


def _overdue_after(cohort: Cohort) -> float:
    """The months within which a subject who was still in the study would have been seen again."""
    visits = cohort.visits[~_is_competing_label(cohort)]
    gaps = visits.groupby("person")["elapsed"].diff().dropna()
    return cohort.study.analysis.window + (float(gaps.quantile(_LONG_GAP)) if len(gaps) else 0)


def _is_competing_label(cohort: Cohort) -> pd.Series:
    return cohort.visits["diagnosis"].isin(list(map(str, cohort.study.diagnoses.competing)))


def _labelled_times(cohort: Cohort) -> pd.Series:
    """When each analysed subject first had a diagnosis that the study lists as competing."""
    labelled = cohort.visits[_is_competing_label(cohort) & (cohort.visits["elapsed"] >= 0)]
    first = labelled.groupby("person")["elapsed"].min()
    return cohort.baseline["person"].map(first).astype(float)


def ended_by(endpoint: Endpoint, times: pd.Series, reach: float) -> Endpoint:
    """The endpoint, for subjects who have a competing event at `times`, and NaN for none.

    At a tie the endpoint's own event comes first. More than `reach` months after the last news,
    that event may have come unseen, so the subject stays censored.
    """
    times = times.reindex(endpoint.time.index)
    still_at_risk = ~endpoint.event & ~endpoint.competing
    follows = still_at_risk & (times >= endpoint.time)
    overdue = follows & (times > endpoint.time + reach)
    ends = (times < endpoint.time) | (follows & ~overdue)
    history = endpoint.history
    if history is not None:
        history = history[~(history["elapsed"] > history["subject"].map(times).astype(float))]
    return replace(
        endpoint,
        time=endpoint.time.mask(ends, times),
        event=endpoint.event & ~ends,
        history=history,
        competed=ends.index[ends | endpoint.competing],
        competed_later=ends.index[overdue],
    )


def with_competitors(endpoints: list[Endpoint], cohort: Cohort) -> list[Endpoint]:
    """Each endpoint, ended by the study's competing outcomes and diagnoses."""
    study = cohort.study
    names = [name for name, outcome in study.outcomes.items() if outcome.competing]
    if not names and not study.diagnoses.competing:
        return endpoints
    stated = [own for own in endpoints if not own.is_conversion and own.name in study.outcomes]
    rivals = [own for own in stated if own.name in names]
    reach, result = _overdue_after(cohort), []
    for endpoint in endpoints:
        times = [own.time[own.event | own.competing] for own in rivals if own is not endpoint]
        # An outcome with its own columns may be the very death that the label records.
        if study.diagnoses.competing and not any(own is endpoint for own in stated):
            times.append(_labelled_times(cohort))
        first = pd.concat(times, axis=1).min(axis=1) if times else None
        result.append(endpoint if first is None else ended_by(endpoint, first, reach))
    return result
