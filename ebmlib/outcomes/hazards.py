"""Cox models of an endpoint on stage and covariates, as in the paper's Table 3."""

import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError
from lifelines.statistics import proportional_hazard_test

from ebmlib.errors import quoted
from ebmlib.outcomes.endpoint import MIN_EVENTS, Endpoint
from ebmlib.readers.names import fold_text
from ebmlib.study.cohort import Cohort

STRATUM = "_diagnosis"  # the column of a model that gives each baseline diagnosis its own hazard
EVENTS_PER_VARIABLE = 10  # the usual rule for stable ratios
_COLLINEAR = 1e-3  # the share of a covariate's variance that the others must leave unexplained
_WIDEST_ERROR = 10  # of a log ratio per SD. A larger one means that the estimate has run away.


class Hazards(NamedTuple):
    table: pd.DataFrame  # one row per variable; empty if no model could be fitted
    model: CoxPHFitter | None  # with all the variables together
    data: pd.DataFrame  # the rows that it was fitted on
    notes: list[str]

    @property
    def covariates(self) -> list[str]:
        """Those that the adjusted model kept."""
        return [] if self.model is None else list(self.model.params_.index.drop("stage"))

    @property
    def by_diagnosis(self) -> bool:
        """Whether the adjusted model compares subjects within their baseline diagnosis."""
        return self.model is not None and STRATUM in self.data

    def proportionality(self) -> pd.Series:
        """For each variable of the adjusted model, the p-value of a ratio that is constant."""
        if self.model is None or self.data["_time"][self.data["_event"]].nunique() < 2:
            return pd.Series(name="p", dtype=float)
        # lifelines' "rank" counts events stratum after stratum, which isn't the order of time.
        test = proportional_hazard_test(self.model, self.data, time_transform="km")
        return test.summary["p"][self.model.params_.index].rename_axis("variable")


def design(cohort: Cohort) -> tuple[pd.DataFrame, pd.Series]:
    """The covariates as numbers, with categories as flags, and their reference values."""
    columns, reference = {}, {}
    for name in cohort.study.columns.covariates:
        label, stated = cohort.study.label(name), cohort.study.covariate(name).reference
        values = cohort.covariates[label].dropna()
        if not pd.api.types.is_numeric_dtype(values):
            counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
            wanted = None if stated is None else fold_text(stated)
            named = [level for level in counts.index if fold_text(level) == wanted]
            for level in counts.index.drop(named or counts.index[:1]):
                columns[f"{label}: {level}"] = (values == level).astype(float)
                reference[f"{label}: {level}"] = 0.0
        else:
            key = f"{label} (covariate)" if label == "stage" else label
            usual = np.round(values.mean()) if values.isin([0, 1]).all() else values.mean()
            columns[key], reference[key] = values, usual if stated is None else float(stated)
    return pd.DataFrame(columns, cohort.X.index), pd.Series(reference, dtype=float)


def fit_cox(
    data: pd.DataFrame, penalizer: float = 0, batch_mode: bool | None = None
) -> CoxPHFitter:
    """On a frame of `_time`, `_event`, the predictors and any stratum."""
    strata, model = [STRATUM] if STRATUM in data else None, CoxPHFitter(penalizer=penalizer)
    # lifelines warns of separation, which the standard errors show and a penalty mends.
    with warnings.catch_warnings(action="ignore"):
        return model.fit(data, "_time", "_event", strata=strata, batch_mode=batch_mode)


def _fit(data: pd.DataFrame) -> CoxPHFitter | None:
    """None where the likelihood has no finite maximum, as when a predictor separates perfectly."""
    with suppress(ConvergenceError, ZeroDivisionError):
        model = fit_cox(data)
        if (model.standard_errors_ * data[model.params_.index].std() < _WIDEST_ERROR).all():
            return model
    return None


def _ratios(model: CoxPHFitter) -> pd.DataFrame:
    columns = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
    names = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high", "p"]
    counts = {"n": len(model.durations), "n_events": int(model.event_observed.sum())}
    return model.summary[columns].set_axis(names, axis=1).assign(**counts)


def _obstacle(data: pd.DataFrame, name: str) -> str | None:
    """Why a predictor can't join the others in `data`, which holds complete rows, if so."""
    if (n_events := data["_event"].sum()) < MIN_EVENTS:
        return f"is known for too few subjects, with {n_events} events"
    if data[name].nunique() < 2:
        return "is constant here"
    others = pd.get_dummies(data, dtype=float).drop(columns=["_time", "_event", name])
    others = others.loc[:, others.nunique() > 1]
    basis, own = ((table - table.mean()) / table.std() for table in (others, data[name]))
    slopes = np.linalg.lstsq(basis.to_numpy(float), own.to_numpy(float), rcond=None)[0]
    if np.var(own - basis.to_numpy(float) @ slopes) >= _COLLINEAR:
        return None
    partners = others.columns[np.abs(slopes) > np.abs(slopes).max() / 10]
    shown = ("baseline diagnosis" if other.startswith(STRATUM) else other for other in partners)
    return f"is collinear with {quoted(dict.fromkeys(shown))}"


def _adjusted(
    data: pd.DataFrame, covariates: list[str], notes: list[str]
) -> tuple[CoxPHFitter | None, pd.DataFrame]:
    """Stage with as many of the covariates as can be fitted, the earlier ones first."""
    base = [name for name in ("_time", "_event", STRATUM, "stage") if name in data]
    # The second pass refits at each step, to find the covariate that makes the fit run away.
    for refit in (False, True):
        kept, dropped = list(base), []
        for name in covariates:
            trial = data[[*kept, name]].dropna()
            reason = _obstacle(trial, name)
            if not reason and refit and _fit(trial) is None:
                reason = "has no finite hazard ratio beside the other variables"
            if reason:
                dropped.append(f"{name!r} {reason}, and is dropped from the adjusted model.")
            else:
                kept.append(name)
        if model := _fit(complete := data[kept].dropna()):
            notes.extend(dropped)
            return model, complete
    notes.append("Stage has no finite ratio within the baseline diagnoses, so nothing is adjusted.")
    return None, data


def _left_out(rows: pd.DataFrame, why: str) -> list[str]:
    counts = f"{len(rows)} subject(s), with {rows['_event'].sum()} event(s),"
    return [f"{counts} {why}."] if len(rows) else []


def cox_table(
    endpoint: Endpoint,
    predictors: pd.DataFrame,
    each_alone: bool = True,
    diagnosis: pd.Series | None = None,
) -> Hazards:
    """Each predictor alone, then all together. `predictors` starts with the column `stage`.

    Without `each_alone`, only the stage is fitted alone and has a row. Given the baseline
    `diagnosis`, the adjusted model compares subjects within each.
    """
    data = endpoint.frame(predictors.astype(float))
    notes = _left_out(data[data["stage"].isna()], "have no stage, and are left out")
    data = data.dropna(subset="stage")
    if (n_events := data["_event"].sum()) < MIN_EVENTS:
        too_few = f"{n_events} events, and a Cox model needs {MIN_EVENTS}."
        return Hazards(pd.DataFrame(), None, data, [too_few])
    if data["_event"].all() and data["_time"].nunique() == 1:
        return Hazards(pd.DataFrame(), None, data, ["Everyone has the event at the same time."])

    alone, usable = {}, list(predictors)
    for name in predictors if each_alone else ["stage"]:
        reason = _obstacle(own := data[["_time", "_event", name]].dropna(), name)
        if not reason and (model := _fit(own)):
            alone[name] = _ratios(model)
            continue
        reason = reason or "has no finite hazard ratio here"
        if name == "stage":
            return Hazards(pd.DataFrame(), None, data, [f"Stage {reason}."])
        notes.append(f"{name!r} {reason}, and is dropped.")
        usable.remove(name)

    if diagnosis is not None and diagnosis[data.index].nunique() > 1:
        data = data.assign(**{STRATUM: diagnosis.astype(str)})
    together, complete = _adjusted(data, usable[1:], notes)
    table = pd.concat(alone.values())
    adjusted = table * np.nan if together is None else _ratios(together)
    table = table.join(adjusted.add_prefix("adjusted_"))
    table = table.astype({"adjusted_n": "Int64", "adjusted_n_events": "Int64"})
    per_variable = np.nan if together is None else complete["_event"].sum() / len(adjusted)
    table["events_per_variable"] = per_variable
    lacking = data.loc[data.index.difference(complete.index), complete.columns]
    absent = quoted(lacking.columns[lacking.isna().any()])
    notes += _left_out(lacking, f"lack {absent}, and are left out of the adjusted model")
    if per_variable < EVENTS_PER_VARIABLE:
        notes.append(
            f"With under {EVENTS_PER_VARIABLE} events per variable, adjusted ratios are unstable."
        )
    return Hazards(table.rename_axis("variable").reset_index(), together, complete, notes)
