"""Figures 3 and 4, each with its caption."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ebmlib.models.base import OrderModel
from ebmlib.notebook import plots
from ebmlib.notebook.findings.prediction import competing_events
from ebmlib.outcomes import Endpoint
from ebmlib.outcomes.change import Pairs, too_wide
from ebmlib.outcomes.forecast import Cause, Forecast
from ebmlib.outcomes.hazards import STRATUM, Hazards
from ebmlib.outcomes.incidence import incidence_curve
from ebmlib.study.settings import Study

_SURVIVAL = "Observed (Kaplan-Meier)", "Predicted (Cox model)", "Probability of no event"
_INCIDENCE = (
    "Observed",
    "Predicted (cause-specific Cox models)",
    "Cumulative incidence",
)


def consistency(
    study: Study,
    visits: dict[float, Pairs],
    spans: list[tuple[int, int]],
    model: OrderModel,
) -> tuple[Figure, str]:
    """Figure 3, with one panel for each follow-up visit."""
    modality = study.analysis.reversal_modality
    owners = model.events_["biomarker"].items()
    watched = [
        event for event, own in owners if modality and study.biomarkers[own].modality == modality
    ]
    columns = min(len(visits), 2)
    rows = math.ceil(len(visits) / columns)
    figure = plt.figure(figsize=(plots.COLUMN * columns, plots.COLUMN * rows))
    for index, (months, pairs) in enumerate(visits.items()):
        ax = figure.add_subplot(rows, columns, index + 1)
        ringed = pairs.reverted.filter(items=watched).any(axis=1)
        largest = plots.consistency(ax, pairs, spans, ringed)
        ax.set_title(f"{months:g} months (n = {len(pairs.stages)}, largest dot {largest})")
    caption = (
        "Figure 3. Stage at follow-up against stage at baseline, for the nearest visit within "
        f"{study.analysis.window:g} months. A dot's area counts subjects, and grey marks the "
        "order's uncertainty"
    )
    caption += ", which is too wide to judge falls by." if too_wide(spans) else "."
    if not model.subtypes_[0].summary_["separates"].all():
        caption += " It leaves out biomarkers that don't clearly change, and could be anywhere."
    if watched:
        caption += (
            f" A ringed dot holds at least one subject in whom a biomarker of the modality "
            f"{modality} went from abnormal to normal."
        )
    return figure, caption


def _step(ax: Axes, endpoint: Endpoint, risk: pd.Series, colour: str, label: str = "") -> None:
    """The risk, or with no competing event its complement, until the endpoint's follow-up ends."""
    end = endpoint.time.max()
    risk = risk[risk.index <= end]
    levels = np.array([0, *risk])[[*range(len(risk) + 1), -1]]
    levels = 1 - levels if endpoint.competed is None else levels
    ax.step([0, *risk.index, end], levels, where="post", color=colour, label=label)


def _cox_curve(forecast: Forecast, reference: pd.Series, members: pd.DataFrame) -> pd.Series:
    """For a reference subject at the members' mean stage, averaged over their diagnoses."""
    subject = pd.DataFrame([{**reference, "stage": members["stage"].mean()}])
    if STRATUM not in members:
        return forecast.risk(subject)[0]
    parts = [
        share * forecast.risk(subject.assign(**{STRATUM: name}))
        for name, share in members[STRATUM].value_counts(normalize=True).items()
    ]
    return pd.concat(parts, axis=1).sort_index().ffill().sum(axis=1)


def _numbers_at_risk(ax: Axes, times: dict[str, pd.Series], ticks: np.ndarray) -> None:
    for row, own in enumerate(times.values()):
        for tick in ticks:
            ax.text(tick, row, str((own >= tick).sum()), ha="center", va="center", size=7)
    ax.set_yticks(range(len(times)), list(times), size=7)
    limits = (max(len(times), 1) - 0.5, -0.5)
    ax.set(title="Number at risk", ylabel="Stage", ylim=limits, xticks=[], frame_on=False)
    ax.tick_params(length=0, pad=6)


def _survival_row(
    axes: np.ndarray,
    endpoint: Endpoint,
    result: Hazards | None,
    stage: pd.Series,
    reference: pd.Series,
    spans: list[tuple[int, int]],
) -> None:
    (observed, modelled), (counts, legend) = axes
    data, at_risk = endpoint.frame(stage.to_frame("stage")), {}
    forecast = result and Forecast(endpoint, Cause(result.data, result.model))
    for index, (low, high) in enumerate(spans):
        label, colour = f"{low}" if low == high else f"{low}-{high}", f"C{index}"
        if len(members := data[data["stage"].between(low, high)]):
            own = endpoint.among(members.index)
            at_risk[label] = own.time + endpoint.window
            _step(observed, own, incidence_curve(own), colour, label)
        if result and forecast and (within := result.data["stage"].between(low, high)).any():
            curve = _cox_curve(forecast, reference, result.data[within])
            _step(modelled, endpoint.among(within.index[within]), curve, colour)

    end, title = endpoint.time.max(), plots.short(endpoint.title, 44)
    ticks = plots.month_ticks(end)
    _numbers_at_risk(counts, at_risk, ticks)
    *kinds, height = _SURVIVAL if endpoint.competed is None else _INCIDENCE
    for ax, kind in zip((observed, modelled), kinds, strict=True):
        ax.set(title=f"{title}\n{kind}", xlabel="Months", ylim=(-0.02, 1.02), xticks=ticks)
    for ax in (observed, modelled, counts):
        ax.set_xlim(-0.04 * end, 1.04 * end)
    observed.set_ylabel(height)
    if result is None:
        modelled.text(end / 2, 0.5, "No model could be fitted", ha="center", color="0.35")
    legend.legend(handles=observed.lines, title="Baseline stage", loc="center", ncols=3)
    legend.set_axis_off()


def survival(
    study: Study,
    endpoints: list[Endpoint],
    models: list[tuple[Endpoint, Hazards]],
    stage: pd.Series,
    reference: pd.Series,
    held_out: bool = False,
) -> tuple[Figure, str]:
    """Figure 4, with one row for each endpoint."""
    figure, axes = plt.subplots(
        2 * len(endpoints),
        2,
        figsize=(plots.PAGE, 3.1 * len(endpoints) + 0.2),
        height_ratios=[2.6, 1] * len(endpoints),
    )
    shown = {
        "the chance of no event" if endpoint.competed is None else "the cumulative incidence"
        for endpoint in endpoints
    }
    caption = (
        f"Figure 4. By {'held-out ' if held_out else ''}baseline stage, "
        f"{' or '.join(sorted(shown))}. Left, as observed. Right, as the adjusted Cox model "
        "predicts at each group's mean stage: those curves follow from its hazard ratios, so their "
        "spacing is no evidence. Each curve ends with its group's follow-up."
        + competing_events(endpoints)
    )
    subjects: dict[str, list[str]] = {}
    for endpoint, row in zip(endpoints, axes.reshape(-1, 2, 2), strict=True):
        result = next((own for key, own in models if key is endpoint and own.model), None)
        _survival_row(row, endpoint, result, stage, reference, study.stage_groups)
        if result:
            held = [f"{name} = {reference[name]:.3g}" for name in result.covariates]
            held += ["each group's own mix of baseline diagnoses"] if result.by_diagnosis else []
            subjects.setdefault(", ".join(held), []).append(endpoint.title)
    for held_at, titles in subjects.items():
        if held_at:
            caption += f" Reference subject for {'; '.join(titles)}: {held_at}."
    return figure, caption
