"""Figures of what follows a baseline visit: later stages, outcomes and calibration."""

import math
import textwrap
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ebmlib.evaluate.calibration import EVERYONE
from ebmlib.outcomes import Endpoint
from ebmlib.outcomes.change import Pairs
from ebmlib.outcomes.hazards import STRATUM, Cox
from ebmlib.outcomes.incidence import incidence_curve
from ebmlib.plots import style
from ebmlib.plots.labels import MIN_SHOWN
from ebmlib.plots.staging import stage_against_stage

type Spans = list[tuple[int, int]]  # of stages or positions, with both ends

_SURVIVAL = "Observed (Kaplan-Meier)", "Predicted (Cox model)", "Probability of no event"
_INCIDENCE = "Observed", "Predicted (cause-specific Cox models)", "Cumulative incidence"


def consistency(visits: dict[float, Pairs], spans: Spans, watched: list[Any]) -> Figure:
    """Each follow-up visit's stage against the baseline's, on grey for the order's uncertainty.

    A ring marks a `watched` event that was undone.
    """
    figure, n_events = style.grid(len(visits), 2, style.COLUMN), spans[-1][1]
    for ax, (months, pairs) in zip(figure.axes, visits.items(), strict=True):
        for low, high in ((start - 1.4, end + 0.4) for start, end in spans if end > start):
            ax.fill_between([low, high], low, high, color="0.87", linewidth=0)
        ax.plot([0, n_events], [0, n_events], color="0.5", linewidth=0.6)
        stages, ringed = pairs.stages, pairs.reverted.filter(items=watched).any(axis=1)
        largest = stage_against_stage(ax, stages["baseline"], stages["follow_up"], ringed)
        title = f"{months:g} months (n = {len(stages)}, largest dot {largest})"
        ax.set(title=title, xlabel="Stage at baseline", ylabel="Stage at follow-up", aspect=1)
    return figure


def _step(ax: Axes, endpoint: Endpoint, risk: pd.Series, colour: str) -> None:
    """The risk, or with no competing event its complement, until the endpoint's follow-up ends."""
    end = endpoint.time.max()
    risk = risk[risk.index <= end]
    levels = np.array([0, *risk])[[*range(len(risk) + 1), -1]]
    levels = 1 - levels if endpoint.competed is None else levels
    ax.step([0, *risk.index, end], levels, where="post", color=colour)


def _cox_curve(cox: Cox, reference: pd.Series, members: pd.DataFrame) -> pd.Series:
    """For a reference subject at the members' mean stage, averaged over their diagnoses."""
    subject = pd.DataFrame([{**reference, "stage": members["stage"].mean()}])
    shares = members.get(STRATUM, pd.Series([""])).value_counts(normalize=True)
    parts = [share * cox.risk(subject.assign(**{STRATUM: name})) for name, share in shares.items()]
    return pd.concat(parts, axis=1).sort_index().ffill().sum(axis=1)


def _numbers_at_risk(ax: Axes, times: dict[str, pd.Series], ticks: np.ndarray) -> None:
    """A table under the axes, with a row for each curve and a column for each tick."""
    below: dict[str, Any] = {"textcoords": "offset points", "va": "top", "size": 7}
    for tick in ticks:
        counts = "\n".join(["", *(str((own >= tick).sum()) for own in times.values())])
        ax.annotate(counts, (tick, 0), (0, -28), ("data", "axes fraction"), ha="center", **below)
    ax.annotate(
        "\n".join(["Stage", *times]), (0, 0), (-8, -28), "axes fraction", ha="right", **below
    )
    ax.annotate("Number at risk", (0, 0), (2, -28), "axes fraction", **below)


def survival(
    rows: list[tuple[Endpoint, Cox | None]], stage: pd.Series, reference: pd.Series, spans: Spans
) -> Figure:
    """For each endpoint, its curves by baseline stage: as observed, and by its Cox model.

    A span of stages with under three subjects has no curve, which would be one person's story.
    """
    figure = style.grid(2 * len(rows), 2, 2.6 + 0.12 * len(spans))
    figure.set_layout_engine("constrained", h_pad=0.08)
    panels = batched(figure.axes, 2, strict=True)
    for (endpoint, cox), (observed, modelled) in zip(rows, panels, strict=True):
        data, at_risk = endpoint.frame(stage.to_frame("stage")), {}
        for number, (low, high) in enumerate(spans):
            if len(members := data[data["stage"].between(low, high)]) >= MIN_SHOWN:
                own = endpoint.among(members.index)
                at_risk[f"{low}" if low == high else f"{low}-{high}"] = own.time + own.window
                _step(observed, own, incidence_curve(own), f"C{number}")
            if cox and len(members := cox.data[cox.data["stage"].between(low, high)]) >= MIN_SHOWN:
                curve = _cox_curve(cox, reference, members)
                _step(modelled, endpoint.among(members.index), curve, f"C{number}")

        end, title = endpoint.time.max(), style.short(endpoint.title, 44)
        unit = 12 if end >= 36 else 3 if end >= 9 else 1  # whole years, where follow-up is long
        ticks = np.arange(0, end + 1e-9, unit * math.ceil(end / unit / 6.99))  # up to 7
        *kinds, height = _SURVIVAL if endpoint.competed is None else _INCIDENCE
        for ax, kind in zip((observed, modelled), kinds, strict=True):
            ax.set(title=f"{title}\n{kind}", xlabel="Months", xticks=ticks)
            ax.set(xlim=(-0.04 * end, 1.04 * end), ylim=(-0.02, 1.02))
        observed.set_ylabel(height)
        if at_risk:
            _numbers_at_risk(observed, at_risk, ticks)
            style.legend_below(modelled, observed.lines, list(at_risk), "Baseline stage")
        if cox is None:
            modelled.text(end / 2, 0.5, "No model could be fitted", ha="center", color="0.35")
    return figure


def calibration(tables: list[tuple[Endpoint, pd.DataFrame]]) -> Figure:
    """Observed against predicted risk, in a panel for each endpoint."""
    abreast = 2 if len(tables) < 3 else 3
    figure = style.grid(len(tables), abreast, style.PAGE / abreast + 0.1)
    for ax, (endpoint, table) in zip(figure.axes, tables, strict=True):
        groups = table[table["risk_group"] != EVERYONE]
        top = min(1.1 * table[["predicted", "observed_high"]].max(axis=None), 1.02)
        ax.plot([0, top], [0, top], color="0.6", linewidth=0.8, linestyle="--")
        ax.vlines(groups["predicted"], groups["observed_low"], groups["observed_high"], style.BLUE)
        ax.plot(groups["predicted"], groups["observed"], "o", color=style.BLUE, markersize=4)
        what = "risk" if endpoint.competed is None else "incidence"
        title = f"{style.short(endpoint.title, 44)}, by {table['months'].iloc[0]:g} months"
        ax.set(
            title=textwrap.fill(title, 30), xlabel=f"Predicted {what}", ylabel=f"Observed {what}"
        )
        ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure
