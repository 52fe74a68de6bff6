"""Figures of subjects' stages."""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ebmlib.errors import InputError
from ebmlib.models.base import OrderModel
from ebmlib.models.inputs import per_row
from ebmlib.plots import style
from ebmlib.study.cohort import Cohort

_FEW_COLOURS = {
    1: [style.BLUE],
    2: [style.SKY, style.ORANGE],
    3: [style.SKY, style.BLACK, style.ORANGE],
}


def stages(model: OrderModel, X: Any, diagnosis: Any = None, ax: Axes | None = None) -> Axes:
    """The proportion of each group at each stage, or at each span of a long order.

    Parameters
    ----------
    model, ax : as for `order`.
    X : raw values, with a row for each subject. Or a Series of their stages, such as held-out ones.
    diagnosis : each row's group: a diagnosis, a subtype or any other. By default, all are one.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ebmlib.plots.stages(model, X, diagnosis).figure.savefig("stages.pdf")
    """
    stage = X if isinstance(X, pd.Series) else model.stage(X)["stage"]
    labels = ["All"] * len(X) if diagnosis is None else per_row(diagnosis, X, "diagnosis")
    rows = pd.DataFrame({"stage": stage.to_numpy(float, na_value=np.nan), "group": labels})
    groups = rows.dropna(subset="stage").fillna("Unknown").groupby("group", sort=False)["stage"]
    names, n_events = groups.mean().sort_values().index, len(model.events_)  # mildest first
    if not 0 < len(names) <= len(style.MARKS):
        raise InputError(
            f"The staged rows must be in 1 to {len(style.MARKS)} groups, not {len(names)}."
        )
    colours = _FEW_COLOURS.get(len(names), [colour for colour, _ in style.MARKS])
    span = math.ceil((n_events + 1) / 41)
    width = 0.84 * span / len(names)
    with style.canvas(model, ax, (4.5, 2.8)) as ax:
        bars = []
        for index, (name, colour) in enumerate(zip(names, colours, strict=False)):
            shares = (groups.get_group(name) // span).value_counts(normalize=True).sort_index()
            shift = (span - 1) / 2 + (index - (len(names) - 1) / 2) * width
            bars.append(ax.bar(shares.index * span + shift, shares, width, color=colour))
        style.legend_below(
            ax, bars, [f"{style.short(name)} (n = {groups.size().loc[name]})" for name in names]
        )
        limits = (-0.7, n_events + span - 0.3)
        ax.set(xlabel="Stage", ylabel="Proportion of the group", xlim=limits)
        style.whole_numbers(ax.xaxis)
    return ax


def stage_posterior(
    ax: Axes, probability: np.ndarray, staged: pd.Series, title: str, n_subtypes: int = 1
) -> None:
    ax.bar(range(len(probability)), probability, color=style.BLUE)
    if staged["n_observed"]:
        title += ": stage {stage:.0f} (90%: {stage_low:.0f} to {stage_high:.0f})".format(**staged)
        if n_subtypes > 1:
            note = "Subtype {subtype:.0f}, with probability {subtype_probability:.2f}"
            ax.text(0.02, 0.98, note.format(**staged), va="top", transform=ax.transAxes)
    limits = (-0.7, len(probability) - 0.3)
    ax.set(title=title, xlabel="Stage", ylabel="Probability", xlim=limits, ylim=(0, 1))
    style.whole_numbers(ax.xaxis)


def stage_against_stage(
    ax: Axes, first: pd.Series, second: pd.Series, ringed: pd.Series | None = None
) -> int:
    """Dots whose area counts subjects. Gives the count of the largest."""
    pairs = pd.DataFrame({"x": first, "y": second})
    counts = pairs.value_counts().rename("n").reset_index()
    largest = min(130, 30_000 / (pairs.to_numpy().max() + 1) ** 2 + 12)
    unit = min(14, largest / counts["n"].max())
    ax.scatter(counts.x, counts.y, np.maximum(counts.n * unit, 1.5), style.BLUE, lw=0.3, zorder=3)
    if ringed is not None:
        rings = counts.merge(pairs[ringed].drop_duplicates())
        sizes = (np.sqrt(rings.n * unit) + 4) ** 2
        ax.scatter(
            rings.x, rings.y, sizes, facecolors="none", edgecolors=style.RED, lw=0.9, zorder=4
        )
    style.whole_numbers(ax.xaxis)
    style.whole_numbers(ax.yaxis)
    return int(counts["n"].max())


def reduced_stages(
    staged: Mapping[str, pd.Series],
    full: pd.Series,
    cohorts: Mapping[str, Cohort],
    names: Mapping[str, str],
    models: Mapping[str, OrderModel],
) -> Figure:
    """For each reduced model: its stages by diagnosis, and against the full model's."""
    size = (style.PAGE, 2.3 * len(staged) + 0.3)
    figure, axes = plt.subplots(len(staged), 2, figsize=size, width_ratios=[3, 2], squeeze=False)
    for (left, right), (title, stage) in zip(axes, staged.items(), strict=True):
        groups = cohorts[title].groups[stage.index]
        stages(models[title], stage, groups.map(names), left)
        left.set_title(style.short(title, 44))
        stage_against_stage(right, *full.align(stage, join="inner"))
        right.set(xlabel="Stage by the full model", ylabel="Stage by this model")
    return figure
