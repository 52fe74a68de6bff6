"""Cox models of an endpoint: the hazard ratios of the paper's Table 3, and predicted risks."""

import warnings
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError

from ebmlib.errors import InputError, quoted
from ebmlib.outcomes.endpoint import MIN_EVENTS, Endpoint
from ebmlib.outcomes.incidence import cumulative_hazard, cumulative_incidence, intervals
from ebmlib.readers.names import fold_text
from ebmlib.study.cohort import Cohort

STRATUM = "_diagnosis"  # the column of a model that gives each baseline diagnosis its own hazard
EVENTS_PER_VARIABLE = 10  # the usual rule for stable ratios
_COLLINEAR = 5e-4  # the least eigenvalue of a correlation of 0.9995: one measure in two units
_WIDEST_ERROR = 10  # of a log ratio per SD. A larger one means that the estimate has run away.
_MOST_TIMES = 100  # lifelines' cost grows with the distinct times, and more change next to nothing


def _coarse_times(data: pd.DataFrame) -> np.ndarray:
    """Times on a grid of the events' own, which loses nothing unless there are more than it has."""
    time, event = data["_time"].to_numpy(float), data["_event"].to_numpy(bool)
    shares = np.linspace(0, 1, _MOST_TIMES + 1)
    grid = np.append(0, np.unique(np.quantile(time[event], shares, method="inverted_cdf")))
    return grid[np.where(event, grid.searchsorted(time), grid.searchsorted(time, "right") - 1)]


class Cox:
    """lifelines' Cox model, with risks that allow for intervals and for a competing event.

    Parameters
    ----------
    endpoint : Endpoint
    data : DataFrame
        From `endpoint.frame`, with no missing value. A column `STRATUM` stratifies the model.
    penalised : bool
        Gives each log ratio per SD a standard normal prior, so that a few events give a finite one.

    Attributes
    ----------
    predictors : list of str
        The columns that vary.
    fitter : CoxPHFitter or None
        None with no predictor or too few events. All subjects are then alike.

    Examples
    --------
    >>> import ebmlib
    >>> cohort = ebmlib.load_cohort("pbc")
    >>> death = ebmlib.outcomes.endpoints(cohort)[-1]
    >>> model = Cox(death, death.frame(cohort.X[["bili"]]))
    >>> model.risk(pd.DataFrame({"bili": [1, 10]})).asof(48).round(1).tolist()
    [0.2, 0.5]
    """

    def __init__(self, endpoint: Endpoint, data: pd.DataFrame, penalised: bool = False) -> None:
        varying = data.drop(columns=["_time", "_event", STRATUM], errors="ignore").nunique() > 1
        self.endpoint, self.data, self.predictors = endpoint, data, list(varying.index[varying])
        self.fitter: CoxPHFitter = None
        if not self.predictors or data["_event"].sum() < MIN_EVENTS:
            return
        frame, strata = data.drop(columns=varying.index[~varying]), STRATUM in data and STRATUM
        if penalised:
            frame["_time"] = _coarse_times(data)
        # lifelines warns of separation, which the standard errors show and a penalty mends.
        with warnings.catch_warnings(action="ignore"):
            self.fitter = CoxPHFitter(penalizer=penalised / len(data), strata=strata or None)
            self.fitter.fit(frame, "_time", "_event", batch_mode=penalised or None)

    def ratios(self) -> pd.DataFrame:
        """Each predictor's hazard ratio with its 95% interval, its p-value and the counts."""
        columns = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
        names = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high", "p"]
        table = self.fitter.summary[columns].set_axis(names, axis=1)
        return table.assign(n=len(self.data), n_events=self.data["_event"].sum())

    def score(self, subjects: pd.DataFrame) -> pd.Series:
        """The log of each subject's hazard, relative to the average subject's."""
        if self.fitter is None:
            return pd.Series(0.0, subjects.index)
        centred = subjects[self.predictors] - self.data[self.predictors].mean()
        return centred.astype(float) @ self.fitter.params_

    def _cumulative_hazard(self, subjects: pd.DataFrame) -> pd.DataFrame:
        # The baseline comes from the record, since the frame's one time each hides the intervals.
        data = self.data
        if STRATUM in data:
            data = data[data[STRATUM] == subjects[STRATUM].iloc[0]]
        endpoint = self.endpoint.among(data.index)
        relative = np.exp(self.score(data)[endpoint.time.index].to_numpy())
        baseline = cumulative_hazard(*intervals(endpoint), relative)
        hazard = np.outer(baseline, np.exp(self.score(subjects)))
        return pd.DataFrame(hazard, baseline.index, subjects.index)

    @cached_property
    def _rival(self) -> Cox:
        """A like model of the competing event."""
        rival = self.endpoint.rival
        return Cox(
            rival, self.data.assign(_time=rival.time.clip(lower=0), _event=rival.event), True
        )

    def risk(self, subjects: pd.DataFrame) -> pd.DataFrame:
        """A row for each time, and a column for each of `subjects`, who share any stratum."""
        hazards = self._cumulative_hazard(subjects), self._rival._cumulative_hazard(subjects)
        return cumulative_incidence(*hazards)


class Hazards(NamedTuple):
    """What `cox_table` gives."""

    table: pd.DataFrame  # one row per variable; empty if no model could be fitted
    model: Cox | None  # with all the variables together
    notes: list[str]


def design(cohort: Cohort) -> tuple[pd.DataFrame, pd.Series]:
    """The study's covariates as a Cox model takes them.

    Parameters
    ----------
    cohort : Cohort

    Returns
    -------
    covariates : DataFrame
        Numbers, with a flag for each category but the reference: the stated one, or the commonest.
    reference : Series
        Each column's value in the subject for whom curves are drawn.

    Examples
    --------
    >>> import ebmlib
    >>> list(design(ebmlib.load_cohort("synthetic-adni"))[0])
    ['Age', 'Education', 'APOE4 carrier', 'Male']
    """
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
            usual = values.mode().min() if values.nunique() == 2 else values.mean()
            columns[key], reference[key] = values, usual if stated is None else float(stated)
    return pd.DataFrame(columns, cohort.X.index), pd.Series(reference, dtype=float)


def _fit(endpoint: Endpoint, data: pd.DataFrame) -> Cox:
    """The model of the complete rows. An InputError says why the last column can't be in it."""
    data = data.dropna()
    if (n_events := data["_event"].sum()) < MIN_EVENTS:
        raise InputError(f"has {n_events} events, and a Cox model needs {MIN_EVENTS}")
    if data["_event"].all() and data["_time"].nunique() == 1:
        raise InputError("can't be fitted, since everyone has the event at the same time")
    if data.iloc[:, -1].nunique() < 2:
        raise InputError("is constant here")
    variables = pd.get_dummies(data.drop(columns=["_time", "_event"]), drop_first=True)
    if np.linalg.eigvalsh(variables.corr().fillna(0))[0] < _COLLINEAR:
        raise InputError("is collinear with the variables before it")
    with suppress(ConvergenceError, ZeroDivisionError):
        model = Cox(endpoint, data)
        if (model.fitter.standard_errors_ * data[model.predictors].std() < _WIDEST_ERROR).all():
            return model
    raise InputError("has no finite hazard ratio")  # as when it separates the events perfectly


def _adjusted(endpoint: Endpoint, data: pd.DataFrame, notes: list[str]) -> Cox | None:
    """Stage with as many of the later columns as can be fitted, the earlier ones first."""
    with suppress(InputError):
        return _fit(endpoint, data)
    model = None
    for name in data.loc[:, "stage":]:  # type: ignore[misc]
        try:
            model = _fit(endpoint, data.loc[:, :name])  # type: ignore[misc]
        except InputError as error:
            notes.append(f"{name!r} {error}, so it is dropped from the adjusted model.")
            data = data.drop(columns=name)
        if model is None:
            break
    return model


def cox_table(
    endpoint: Endpoint,
    predictors: pd.DataFrame,
    each_alone: bool = True,
    diagnosis: pd.Series | None = None,
) -> Hazards:
    """The paper's Table 3: each predictor's hazard ratio alone, and then beside the others.

    An event is dated to the middle of its interval, and a competing one ends the time at risk. A
    predictor that is constant, collinear with those before it, known for under 5 events or without
    a finite ratio is named and dropped. The rest still adjust.

    Parameters
    ----------
    endpoint : Endpoint
    predictors : DataFrame
        Numbers, starting with the column `stage`.
    each_alone : bool
        If false, only the stage is fitted alone and has a row.
    diagnosis : Series, optional
        At baseline. The adjusted model then compares subjects within each.

    Returns
    -------
    Hazards
        The `table`, the adjusted `model`, and `notes` on what was left out.

    Examples
    --------
    >>> import ebmlib
    >>> cohort = ebmlib.load_cohort("pbc")
    >>> death, stage = ebmlib.outcomes.endpoints(cohort)[-1], cohort.X["bili"] > 2
    >>> cox_table(death, stage.to_frame("stage")).table["n_events"].tolist()
    [140]
    """
    data, notes, alone = endpoint.frame(predictors.astype(float)), [], []
    for name in predictors if each_alone else ["stage"]:
        try:
            alone.append(_fit(endpoint, data[["_time", "_event", name]]).ratios())
        except InputError as error:
            if name == "stage":
                return Hazards(pd.DataFrame(), None, [f"Stage {error}."])
            notes.append(f"{name!r} {error}, so it is dropped.")
            data = data.drop(columns=name)
    if diagnosis is not None and diagnosis[data.index].nunique() > 1:
        data.insert(2, STRATUM, diagnosis.astype(str))

    model, table = _adjusted(endpoint, data, notes), pd.concat(alone)
    table = table.join((model.ratios() if model else table * np.nan).add_prefix("adjusted_"))
    table = table.astype({"adjusted_n": "Int64", "adjusted_n_events": "Int64"})
    per_variable = model.data["_event"].sum() / len(model.predictors) if model else np.nan
    if model and len(lacking := data.drop(model.data.index)[model.data.columns]):
        notes.append(
            f"{len(lacking)} subject(s), with {lacking['_event'].sum()} event(s), lack "
            f"{quoted(lacking.columns[lacking.isna().any()])}, so the adjusted model omits them."
        )
    if per_variable < EVENTS_PER_VARIABLE:
        notes.append(f"Ratios from under {EVENTS_PER_VARIABLE} events per variable are unstable.")
    table = table.assign(events_per_variable=per_variable).rename_axis("variable")
    return Hazards(table.reset_index(), model, notes)
