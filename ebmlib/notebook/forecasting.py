"""Added value and calibration: which endpoints can support them, and the figure."""

import pandas as pd
from lifelines.exceptions import ConvergenceError
from matplotlib.figure import Figure

from ebmlib.errors import quoted
from ebmlib.evaluate import added_value
from ebmlib.evaluate.added_value import Forecasts
from ebmlib.evaluate.calibration import MIN_EACH_WAY, best_horizon
from ebmlib.evaluate.folds import Folds
from ebmlib.notebook.analysis import Analysis
from ebmlib.outcomes import MIN_EVENTS, Endpoint
from ebmlib.plots import follow_up

_NEITHER = "neither added value nor calibration is assessed"


def has_pairs(data: pd.DataFrame) -> bool:
    """Whether anyone outlasted another's event, without which there is no concordance."""
    first = data["_time"][data["_event"]].min()
    return bool(((data["_time"] > first) | ((data["_time"] == first) & ~data["_event"])).any())


def _obstacle(data: pd.DataFrame, fold: pd.Series) -> str | None:
    n_events = data["_event"].sum()
    if n_events < 2 * MIN_EVENTS:
        return f"they need {2 * MIN_EVENTS} events, and there are {n_events}"
    if n_events - data["_event"].groupby(fold).sum().max() < MIN_EVENTS:
        return "nearly all the events fall in one fold"
    if not any(has_pairs(part) for _, part in data.groupby(fold)):
        return "nobody outlasts another's event"
    return None


def supported(
    analysis: Analysis,
    validations: dict[str, Folds],
    endpoints: list[Endpoint],
    covariates: pd.DataFrame,
) -> list[Forecasts]:
    """The held-out forecasts of the study's model, for each endpoint that has enough events."""
    if not validations:
        analysis.skip(f"Without cross-validation, {_NEITHER}.")
        return []
    folds, found = validations[analysis.study.model], []
    for endpoint in endpoints:
        data = added_value.eligible(folds, endpoint, covariates)
        if reason := _obstacle(data, folds.held_out()["fold"]):
            analysis.skip(f"{endpoint.title}: {_NEITHER}, since {reason}.")
            continue
        if absent := [name for name in covariates if name not in data]:
            analysis.warn(
                f"{endpoint.title}: most subjects lack {quoted(absent)}, so added value and "
                "calibration are assessed without it."
            )
        horizons = analysis.study.analysis.horizons
        try:
            found.append(added_value.forecasts(folds, endpoint, covariates, horizons))
        except ConvergenceError:
            analysis.skip(f"{endpoint.title}: {_NEITHER}, since a fold's Cox model has no fit.")
    return found


def with_horizons(analysis: Analysis, forecasts: list[Forecasts]) -> list[tuple[Forecasts, float]]:
    """Each with the horizon at which its calibration can best be judged."""
    found = []
    for forecast in forecasts:
        if months := best_horizon(forecast.endpoint, analysis.study.analysis.horizons):
            found.append((forecast, months))
        else:
            analysis.skip(
                f"{forecast.endpoint.title}: calibration needs a horizon with {MIN_EACH_WAY} "
                "converters and as many stable subjects. Set horizons under [analysis]."
            )
    return found


def calibration_figure(tables: list[tuple[Endpoint, pd.DataFrame]]) -> tuple[Figure, str]:
    """One panel for each endpoint, and the caption."""
    caption = (
        "Calibration. Subjects are grouped by the risk that the covariates and progress predict "
        "out of fold. Bars are 95% intervals, and right risks would lie on the dashed line."
    )
    return follow_up.calibration(tables), caption
