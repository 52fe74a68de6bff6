"""What happened to subjects later: times to event, and classes at a horizon."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ebmlib.outcomes.competing import with_competitors
from ebmlib.study.cohort import RANKS, Cohort
from ebmlib.study.dated_events import is_prevalent, onset_times, outcome_times

if TYPE_CHECKING:
    from lifelines import KaplanMeierFitter

MIN_EVENTS = 5  # for a Cox model or a cross-validation


@dataclass(frozen=True)
class Endpoint:
    """An event that subjects are followed for. Times are months since baseline."""

    name: str  # the baseline group of a conversion, or the study's name for an outcome
    title: str
    time: pd.Series  # to the event, or to the last news without it
    event: pd.Series
    is_conversion: bool = False
    window: float = 0
    history: pd.DataFrame | None = None  # a conversion's later visits: subject, elapsed, change
    competed: pd.Index | None = None  # whose `time` is a competing event's, if the study names any
    competed_later: pd.Index | None = None  # who had one too long after the last news to count
    n_prevalent: int = 0  # who had the event by baseline, and so are left out

    @cached_property
    def competing(self) -> pd.Series:
        """Whose follow-up ended with a competing event."""
        subjects = self.time.index
        return pd.Series(subjects.isin([] if self.competed is None else self.competed), subjects)

    @cached_property
    def last_free(self) -> pd.Series:
        """When each subject was last known to be without the event."""
        if self.history is None:
            return self.time
        visits = self.history
        event_at = visits["subject"].map(self.time.where(self.event)).astype(float)
        free = visits[~(visits["elapsed"] >= event_at)].groupby("subject")["elapsed"].max()
        return free.reindex(self.time.index, fill_value=0.0)

    @cached_property
    def at_risk_until(self) -> pd.Series:
        """`time`, but a last visit without the event counts until halfway to the next one due.

        Otherwise those who came early to a visit would leave the risk set before the latecomers'
        conversions at that same visit. The grace is at most the width of the window.
        """
        if self.history is None:
            return self.time
        subject, elapsed = self.history["subject"], self.history["elapsed"]
        gap = elapsed.groupby(subject).diff().fillna(elapsed).groupby(subject).median()
        grace = (gap / 2).clip(upper=2 * self.window).reindex(self.time.index, fill_value=0.0)
        return self.time + grace.mask(self.event | self.competing, 0.0)

    def _seen_free(self, horizon: float) -> pd.Series:
        return (self.last_free >= horizon - self.window) & (self.last_free > 0)

    def classes(self, horizon: float) -> pd.Series:
        """At a horizon, each subject is a converter, stable, improved, competing, lost or unknown.

        Unknown is for a conversion found later, with no visit to say on which side it fell.
        """
        by_then, free = self.time <= horizon + self.window, self._seen_free(horizon)
        better = False
        if self.history is not None:
            later = self.history[self.history["elapsed"] >= horizon - self.window]
            better = later.groupby("subject")["change"].first().reindex(self.time.index) < 0
        rules = {  # the first that holds
            "converter": self.event & by_then,
            "improved": free & better,
            "stable": free,
            "competing": self.competing & by_then,
            "unknown": self.event,
        }
        holds = [rule.to_numpy(bool) for rule in rules.values()]
        return pd.Series(np.select(holds, list(rules), "lost"), self.time.index, object)

    def converted(self, horizon: float) -> pd.Series:
        """1 for a converter, 0 for a stable subject, and NaN for those left out."""
        return self.classes(horizon).map({"converter": 1.0, "stable": 0.0}).astype(float)

    def call(self, horizon: float) -> str:
        """The name under which a model keeps its threshold for this horizon."""
        kind = "conversion from" if self.is_conversion else "outcome"
        return f"{kind} {self.name} by {horizon:g} months"

    @cached_property
    def _still_followed(self) -> KaplanMeierFitter:
        from lifelines import KaplanMeierFitter

        # Where an event and a loss tie, the event is taken to come first.
        lost = ~self.event & ~self.competing
        return KaplanMeierFitter().fit(self.at_risk_until + 1e-6 * lost, lost)

    def censoring_weights(self, horizon: float) -> pd.Series:
        """One over the chance of having been followed long enough to be classed."""
        needed = self.time.clip(upper=max(horizon - self.window, 0))
        return 1 / self._still_followed.survival_function_at_times(needed).set_axis(needed.index)

    def among(self, subjects: pd.Index) -> Endpoint:
        kept = self.time.index.isin(subjects)
        return replace(self, time=self.time[kept], event=self.event[kept])

    def after(self, landmark: float) -> Endpoint:
        """The clock restarted at `landmark`, for those then seen to be without the event."""
        kept = (self.time > landmark + self.window) & self._seen_free(landmark)
        history = self.history
        if history is not None:
            history = history.assign(elapsed=history["elapsed"] - landmark)
            history = history[history["elapsed"] > self.window]
        time = self.time[kept] - landmark
        return replace(self, time=time, event=self.event[kept], history=history)

    def frame(self, predictors: pd.DataFrame) -> pd.DataFrame:
        """What lifelines takes: time, event and predictors, for subjects with any follow-up."""
        table = pd.DataFrame({"_time": self.at_risk_until, "_event": self.event}).join(predictors)
        return table[(table["_time"] > 0) | table["_event"]]


def conversion(
    visits: pd.DataFrame, baseline: pd.DataFrame, group: str, title: str, window: float
) -> Endpoint:
    """A worse diagnosis than at baseline, for the subjects who began in `group`."""
    start = baseline[baseline["group"] == group]
    later = visits[
        (visits["elapsed"] > 0) & visits["group"].notna() & visits["person"].isin(start["person"])
    ]
    history = pd.DataFrame(
        {
            "subject": later["person"].map(pd.Series(start.index, start["person"])),
            "elapsed": later["elapsed"].astype(float),
            "change": later["group"].map(RANKS) - RANKS[group],
        }
    ).sort_values("elapsed", kind="stable")
    worse = history[history["change"] > 0].groupby("subject")["elapsed"].min().reindex(start.index)
    last = history.groupby("subject")["elapsed"].max().reindex(start.index, fill_value=0.0)
    return Endpoint(group, title, worse.fillna(last), worse.notna(), True, window, history)


def _without_prevalent(name: str, title: str, times: pd.DataFrame) -> Endpoint:
    """For times on the visits' clock, which may lie before baseline."""
    prevalent = is_prevalent(times)
    time, event = times["time"][~prevalent].clip(lower=0), times["event"][~prevalent]
    return Endpoint(name, title, time, event, n_prevalent=int(prevalent.sum()))


def _conversions(cohort: Cohort, members: pd.Series) -> list[Endpoint]:
    study = cohort.study
    control, intermediate, patient = map(study.group_name, RANKS)
    worse = f"{intermediate} or {patient}" if study.diagnoses.intermediate else patient
    titles = {"intermediate": f"{intermediate} to {patient}", "control": f"{control} to {worse}"}
    if study.onset_outcome:
        return []
    if study.columns.onset:
        title = f"Onset ({study.columns.onset_flag})" if patient == "patient" else titles["control"]
        dated = _without_prevalent("control", title, onset_times(cohort)[members])
        return [replace(dated, is_conversion=True)]
    return [
        conversion(cohort.visits, cohort.baseline[members], group, title, study.analysis.window)
        for group, title in titles.items()
    ]


def _outcome(cohort: Cohort, members: pd.Series, name: str) -> Endpoint:
    times, title = outcome_times(cohort, name), name[:1].upper() + name[1:]
    times, rivals = times[members[times.index]], cohort.study.outcomes[name].competed
    if name in cohort.study.clocked_outcomes:
        endpoint = _without_prevalent(name, title, times)
    else:
        endpoint = Endpoint(name, title, times["time"], times["event"])
    return replace(endpoint, competed=times.index[times["status"].isin(rivals)] if rivals else None)


def endpoints(cohort: Cohort, subgroup: str = "all") -> list[Endpoint]:
    """The conversions and the study's outcomes, wherever anyone was followed up."""
    members = cohort.members(subgroup)
    found = _conversions(cohort, members)
    found += [_outcome(cohort, members, name) for name in cohort.study.outcomes]
    return [endpoint for endpoint in with_competitors(found, cohort) if (endpoint.time > 0).any()]
