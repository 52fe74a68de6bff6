"""Figures of pairs of events, of their times, and of several orders."""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from ebmlib.models.base import OrderModel
from ebmlib.notebook import plots
from ebmlib.notebook.labels import event_labels

_MOST_ABREAST = 4
_ROWS_PER_GUIDE = 5


def precedence(tables: Mapping[str, pd.DataFrame], labels: Mapping[Any, str]) -> Figure:
    """P(row precedes column), side by side. The tables have the same rows."""
    events = list(next(iter(tables.values())))
    size = (plots.PAGE, plots.height_for(len(events)) + 0.2)
    figure, axes = plt.subplots(1, len(tables), figsize=size)
    style = {"vmin": 0, "vmax": 1, "cmap": "PuOr", "cbar": False, "rasterized": len(events) > 40}
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        diagonal = np.eye(len(events), dtype=bool)
        sns.heatmap(table, mask=diagonal, xticklabels=False, yticklabels=False, ax=ax, **style)
        ax.set(title=plots.short(title, 40), xlabel="The same events, left to right")
    plots.label_events(axes[0], events, labels, offset=0.5)
    figure.colorbar(axes[0].collections[0], ax=axes, label="P(row precedes column)", shrink=0.8)
    return figure


def timeline(times: pd.DataFrame, labels: Mapping[Any, str], scale: str) -> Figure:
    """`times` starts with three columns: each event's estimate, and its interval's ends."""
    figure, ax = plt.subplots(figsize=(4.4, plots.height_for(len(times))))
    plots.intervals(ax, *times.to_numpy().T[:3])
    plots.label_events(ax, list(times.index), labels)
    ax.set(xlabel=scale, axisbelow=True)
    ax.grid(axis="x", color="0.9", linewidth=0.5)
    return figure


def _rows(model: OrderModel) -> tuple[list[Any], np.ndarray]:
    """The events with each biomarker's levels together, and the rows that guides run above."""
    owners = model.events_["biomarker"]
    blocks = np.sort(codes := pd.factorize(owners)[0])
    rows = list(owners.index[np.argsort(codes, kind="stable")])
    if owners.is_unique:
        return rows, np.arange(_ROWS_PER_GUIDE, len(rows), _ROWS_PER_GUIDE)
    return rows, np.flatnonzero(np.diff(blocks)) + 1


def subtypes(model: OrderModel, labels: Mapping[Any, str]) -> Figure:
    """Each subtype's diagram, titled with its share. `labels` are the biomarkers'.

    All have the same rows, and the first subtype's positions are marked in the others.
    """
    labels = event_labels(model, labels)
    if len(model.subtypes_) == 1:
        return plots.positional_variance({"The study's order": model.positional_variance_}, labels)
    rows, guides = _rows(model)
    diagrams = {
        "Subtype {}\n{:.0%} ({:.0%} to {:.0%})".format(
            number, subtype.share_, *subtype.share_interval_
        ): subtype.positional_variance_.loc[rows]
        for number, subtype in enumerate(model.subtypes_, 1)
    }
    columns = math.ceil(len(diagrams) / math.ceil(len(diagrams) / _MOST_ABREAST))
    figure = plots.positional_variance(diagrams, labels, columns, same_rows=True)
    figure.set_figheight(figure.get_figheight() + 0.4)  # for the legend and the shares

    places = [subtype.summary_.loc[rows, "position"].to_numpy() for subtype in model.subtypes_]
    heights, size = np.arange(len(rows)), 3.2 if len(rows) <= 40 else 1.8
    for ax, own in zip(figure.axes, places, strict=False):
        ax.hlines(guides - 0.5, 0.5, len(rows) + 0.5, color="0.75", linewidth=0.4)
        if own is not places[0]:
            ax.hlines(heights, places[0], own, color=plots.ORANGE, linewidth=0.7, linestyle=":")
            (first,) = ax.plot(places[0], heights, "o", color=plots.ORANGE, ms=size, mfc="none")
        (dots,) = ax.plot(own, heights, "o", color=plots.BLUE, ms=size + 0.6, mec="w", mew=0.4)
        plots.whole_numbers(ax.xaxis, 12 // columns + 1)
    texts = ["Position in this subtype's order", "In subtype 1's"]
    figure.legend([dots, first], texts, loc="outside lower center", ncols=2)
    return figure


def subtypes_by_stage(model: OrderModel, stage: pd.Series, shown: pd.Series) -> Figure:
    """How many subjects show each subtype, or none, at each stage."""
    figure, ax = plt.subplots(figsize=(5.2, 2.6))
    stages = np.arange(len(model.events_) + 1)
    titles = {number: f"Subtype {number}" for number in range(1, len(model.subtypes_) + 1)}
    colours = [plots.BLUE, plots.ORANGE, plots.GREEN, plots.PURPLE, plots.SKY, plots.RED]
    colours += ["#F0E442", "#222222"]
    ax.hist(
        [stage[shown.fillna(0) == number].dropna().to_numpy(float) for number in [*titles, 0]],
        np.append(stages, len(stages)) - 0.5,
        stacked=True,
        histtype="stepfilled",
        color=[*colours[: len(titles)], "0.82"],
        label=[*titles.values(), "Shows none"],
    )
    ax.set(xlabel="Stage", ylabel="Subjects", xlim=(-0.5, len(stages) - 0.5))
    plots.whole_numbers(ax.xaxis)
    plots.whole_numbers(ax.yaxis, 5)
    figure.legend(loc="outside right center")
    return figure
