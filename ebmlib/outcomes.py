"""What happened to subjects later: times to event, classes at a horizon, thresholds and hazards."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ebmlib.preprocessing import fold_text

if TYPE_CHECKING:
    from ebmlib.cohort.cohort import Cohort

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
        found.append(
            Endpoint(
                name,
                name[:1].upper() + name[1:],
                known[outcome.time] * _MONTHS_PER[outcome.unit],
                event,
            )
        )
    return [endpoint for endpoint in found if (endpoint.time > 0).any()]


def by_threshold(stage: pd.Series | np.ndarray, positive: pd.Series | np.ndarray) -> pd.DataFrame:
    """How well `stage >= threshold` finds the positives, at every threshold."""
    stages, positives = np.asarray(stage, int), np.asarray(positive, bool)
    size = stages.max() + 2
    found, mistaken = (
        np.bincount(stages[mask], minlength=size)[::-1].cumsum()[::-1]
        for mask in (positives, ~positives)
    )
    sensitivity, specificity = found / found[0], 1 - mistaken / mistaken[0]
    return pd.DataFrame(
        {
            "accuracy": (found + mistaken[0] - mistaken) / len(stages),
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "sensitivity": sensitivity,
            "specificity": specificity,
        }
    ).rename_axis("threshold")


def best_threshold(stage: pd.Series | np.ndarray, positive: pd.Series | np.ndarray) -> int:
    """The threshold with the best balanced accuracy; of several, the middle one."""
    accuracy = by_threshold(stage, positive)["balanced_accuracy"].to_numpy()
    best = np.flatnonzero(accuracy >= accuracy.max() - 1e-12)
    return int(best[(len(best) - 1) // 2])


def conversion_table(endpoint: Endpoint, stage: pd.Series, horizons: list[float]) -> pd.DataFrame:
    """The paper's Table 2, with who was left out, and an AUC weighted for censoring."""
    from lifelines import KaplanMeierFitter
    from sklearn.metrics import roc_auc_score

    free = KaplanMeierFitter().fit(endpoint.time, endpoint.event)
    rows = []
    for months in horizons:
        counts, converted = (
            endpoint.classes(months).value_counts(),
            endpoint.converted(months).dropna(),
        )
        row = {"months": int(months) if months % 1 == 0 else months}
        row |= {"n_converters": counts.get("converter", 0), "n_stable": counts.get("stable", 0)}
        if converted.nunique() == 2:
            stages = stage[converted.index]
            row["threshold"] = threshold = best_threshold(stages, converted)
            row |= by_threshold(stages, converted).loc[threshold].drop("accuracy").to_dict()
            weights = endpoint.censoring_weights(months)[converted.index]
            row["auc"] = roc_auc_score(converted, stages)
            row["weighted_auc"] = roc_auc_score(converted, stages, sample_weight=weights)
        row |= {"n_lost": counts.get("lost", 0), "n_improved": counts.get("improved", 0)}
        followed = endpoint.time.max() >= months - endpoint.window
        row["kaplan_meier_risk"] = (
            1 - free.predict(months + endpoint.window) if followed else np.nan
        )
        rows.append(row)
    measures = [
        "threshold",
        "balanced_accuracy",
        "sensitivity",
        "specificity",
        "auc",
        "weighted_auc",
    ]
    columns = [
        "months",
        "n_converters",
        "n_stable",
        *measures,
        "n_lost",
        "n_improved",
        "kaplan_meier_risk",
    ]
    return pd.DataFrame(rows, columns=columns).astype({"threshold": "Int64"})
