"""What happened to subjects later: times to event, and classes at a horizon."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from ebmlib.readers.names import fold_text

if TYPE_CHECKING:
    from ebmlib.study.cohort import Cohort

MIN_EVENTS = 5  # for a Cox model or a cross-validation
_RANK = {"control": 0, "intermediate": 1, "patient": 2}
_MONTHS_PER = {"days": 12 / 365.25, "weeks": 7 * 12 / 365.25, "months": 1, "years": 12}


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

    def classes(self, horizon: float) -> pd.Series:
        """At a horizon, each subject is a converter, stable, improved, or lost before it."""
        result = pd.Series("lost", self.time.index)
        if self.history is None:
            result[self.time >= horizon] = "stable"
        else:
            later = self.history[self.history["elapsed"] >= horizon - self.window]
            change = later.groupby("subject")["change"].first().reindex(result.index)
            result = result.mask(change >= 0, "stable").mask(change < 0, "improved")
        return result.mask(self.event & (self.time <= horizon + self.window), "converter")

    def converted(self, horizon: float) -> pd.Series:
        """1 for a converter, 0 for a stable subject, and NaN for those left out."""
        return self.classes(horizon).map({"converter": 1.0, "stable": 0.0})

    def censoring_weights(self, horizon: float) -> pd.Series:
        """One over the chance of having been followed long enough to be classed."""
        from lifelines import KaplanMeierFitter

        # Where an event and a loss tie, the event is taken to come first.
        still_followed = KaplanMeierFitter().fit(self.time - 1e-7 * self.event, ~self.event)
        needed = self.time.clip(upper=horizon - self.window) - 1e-6
        return 1 / pd.Series(
            still_followed.survival_function_at_times(needed).to_numpy(), self.time.index
        )

    def among(self, subjects: pd.Index) -> "Endpoint":
        kept = self.time.index.isin(subjects)
        return replace(self, time=self.time[kept], event=self.event[kept])

    def after(self, landmark: float) -> "Endpoint":
        """The clock restarted at `landmark`, for those then followed and without the event."""
        kept = self.time > landmark + self.window
        return replace(self, time=self.time[kept] - landmark, event=self.event[kept], history=None)

    def frame(self, predictors: pd.DataFrame) -> pd.DataFrame:
        """What lifelines takes: time, event and predictors, for subjects with any follow-up."""
        table = pd.DataFrame({"_time": self.time, "_event": self.event}).join(predictors)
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
            "elapsed": later["elapsed"],
            "change": later["group"].map(_RANK) - _RANK[group],
        }
    )
    worse = history[history["change"] > 0].groupby("subject")["elapsed"].min().reindex(start.index)
    last = history.groupby("subject")["elapsed"].max().reindex(start.index, fill_value=0.0)
    return Endpoint(group, title, worse.fillna(last), worse.notna(), True, window, history)


def endpoints(cohort: "Cohort", subgroup: str = "all") -> list[Endpoint]:
    """The two conversions and the study's outcomes, wherever anyone was followed up."""
    study, members = cohort.study, cohort.members(subgroup)
    control, intermediate, patient = map(study.group_name, _RANK)
    worse = f"{intermediate} or {patient}" if study.diagnoses.intermediate else patient
    titles = {"intermediate": f"{intermediate} to {patient}", "control": f"{control} to {worse}"}
    found = [
        conversion(cohort.visits, cohort.baseline[members], group, title, study.analysis.window)
        for group, title in titles.items()
    ]
    for name, outcome in study.outcomes.items():
        known = cohort.X.loc[members, [outcome.time, outcome.event]].dropna()
        event = known[outcome.event].map(fold_text).isin(outcome.happened)
        time = known[outcome.time] * _MONTHS_PER[outcome.unit]
        found.append(Endpoint(name, name[:1].upper() + name[1:], time, event))
    return [endpoint for endpoint in found if (endpoint.time > 0).any()]
