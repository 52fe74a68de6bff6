"""Cox models of an endpoint on stage and covariates, as in the paper's Table 3."""

import warnings
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError

from ebmlib.errors import quoted
from ebmlib.outcomes.endpoint import MIN_EVENTS, Endpoint
from ebmlib.readers.names import fold_text

if TYPE_CHECKING:
    from ebmlib.study.cohort import Cohort


class Hazards(NamedTuple):
    table: pd.DataFrame  # one row per variable; empty if no model could be fitted
    model: CoxPHFitter | None  # with all the variables together
    data: pd.DataFrame  # the rows that it was fitted on
    notes: list[str]


def design(cohort: "Cohort") -> tuple[pd.DataFrame, pd.Series]:
    """The covariates as numbers, with categories as flags, and their reference values."""
    columns, reference = {}, {}
    for name in cohort.study.columns.covariates:
        label, stated = cohort.study.label(name), cohort.study.covariate(name).reference
        values = cohort.covariates[label].dropna()
        if values.dtype == object:
            counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
            named = [level for level in counts.index if fold_text(level) == fold_text(stated)]
            for level in counts.index.drop(
                named if stated is not None and named else counts.index[:1]
            ):
                columns[f"{label}: {level}"] = (values == level).astype(float)
                reference[f"{label}: {level}"] = 0.0
        else:
            key = f"{label} (covariate)" if label == "stage" else label
            usual = np.round(values.mean()) if values.isin([0, 1]).all() else values.mean()
            columns[key], reference[key] = values, usual if stated is None else float(stated)
    return pd.DataFrame(columns, cohort.X.index), pd.Series(reference, dtype=float)


def _fit(data: pd.DataFrame) -> CoxPHFitter | None:
    """None where the likelihood has no finite maximum, as when a predictor separates perfectly."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the same trouble shows in the standard errors below
        try:
            model = CoxPHFitter().fit(data, "_time", "_event")
        except (ConvergenceError, ZeroDivisionError):
            return None
    spread = model.standard_errors_ * data[model.params_.index].std()
    return model if np.isfinite(spread).all() and spread.max() < 10 else None


def _ratios(model: CoxPHFitter) -> pd.DataFrame:
    columns = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
    names = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high", "p"]
    return model.summary[columns].set_axis(names, axis=1)


def cox_table(endpoint: Endpoint, predictors: pd.DataFrame, each_alone: bool = True) -> Hazards:
    """Each predictor alone, then all together. `predictors` starts with the column `stage`.

    Without `each_alone`, only the stage is fitted alone and has a row.
    """
    data, notes = endpoint.frame(predictors.astype(float)), []
    if data["_event"].sum() < MIN_EVENTS:
        reason = f"{data['_event'].sum()} events, and a Cox model needs {MIN_EVENTS}."
        return Hazards(pd.DataFrame(), None, data, [reason])
    constant = [name for name in predictors if data[name].nunique() < 2]
    if constant:
        notes.append(f"{quoted(constant)} is constant here, and is dropped.")
    varying = [name for name in predictors if name not in constant]
    alone = {
        name: _fit(data[["_time", "_event", name]].dropna())
        for name in varying[: None if each_alone else 1]
    }
    if failed := [name for name, model in alone.items() if model is None]:
        notes.append(f"{quoted(failed)} has no finite hazard ratio here, and is dropped.")
    if alone.get("stage") is None:
        return Hazards(pd.DataFrame(), None, data, notes)

    table = pd.concat([_ratios(model) for model in alone.values() if model is not None])
    used = [name for name in varying if name not in failed]
    complete = data[["_time", "_event", *used]].dropna()
    if len(complete) < len(data):
        notes.append(
            f"{len(data) - len(complete)} subjects lack a covariate, and "
            "are left out of the adjusted model."
        )
    n_events = int(complete["_event"].sum())
    together = (
        alone["stage"] if len(used) == 1 else _fit(complete) if n_events >= MIN_EVENTS else None
    )
    if together is None:
        notes.append("The model with all covariates did not converge, so nothing is adjusted.")
    elif n_events < 10 * len(used):
        notes.append("With under 10 events per variable, the adjusted ratios are unstable.")
    adjusted = table * np.nan if together is None else _ratios(together)
    table = table.join(adjusted.add_prefix("adjusted_"))
    table = table.assign(
        n=len(complete), n_events=n_events, events_per_variable=n_events / len(used)
    )
    return Hazards(table.rename_axis("variable").reset_index(), together, complete, notes)
