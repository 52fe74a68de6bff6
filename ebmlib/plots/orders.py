"""Figures of orders, of pairs of events, and of their times."""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from ebmlib.models.base import OrderModel
from ebmlib.plots.labels import event_labels
from ebmlib.plots.style import (
    BLUE,
    ORANGE,
    PAGE,
    height_for,
    intervals,
    label_events,
    short,
    whole_numbers,
)

_MOST_ABREAST = 4
_ROWS_PER_GUIDE = 5


def positional_variance(
    diagrams: Mapping[str, pd.DataFrame],
    labels: Mapping[Any, str],
    columns: int = 2,
    same_rows: bool = False,
) -> Figure:
    """Titled diagrams on one grey scale. With `same_rows`, all follow the first one's order."""
    first = next(iter(diagrams.values()))
    columns = min(columns, len(diagrams))
    rows = math.ceil(len(diagrams) / columns)
    width = PAGE if columns > 1 or len(first) > 30 else 4.4
    height = (
        rows * (max(height_for(max(map(len, diagrams.values()))), 3.1 if columns == 1 else 0) - 0.3)
        + 0.3
    )
    figure, axes = plt.subplots(rows, columns, figsize=(width, height), squeeze=False)
    for index, (ax, (title, table)) in enumerate(zip(axes.flat, diagrams.items(), strict=False)):
        table = table.loc[first.index] if same_rows else table
        size = len(table)
        image = ax.imshow(
            table,
            cmap="Greys",
            vmin=0,
            vmax=1,
            aspect="auto",
            interpolation="none",
            extent=(0.5, size + 0.5, size - 0.5, -0.5),
        )
        if same_rows and index % columns:
            ax.set_yticks([])
        else:
            label_events(ax, list(table.index), labels)
        ax.set(
            title=short(title, 44),
            xlabel="Position in the order" if index >= len(diagrams) - columns else "",
        )
        ax.spines[:].set_visible(True)
        whole_numbers(ax.xaxis, 8 if size < 100 else 4)
    for ax in axes.flat[len(diagrams) :]:
        ax.set_visible(False)
    figure.colorbar(
        image, ax=axes, label="Probability", shrink=min(1, 2.2 / height), aspect=18, pad=0.02
    )
    return figure


def precedence(tables: Mapping[str, pd.DataFrame], labels: Mapping[Any, str]) -> Figure:
    """P(row precedes column), side by side. The tables have the same rows."""
    events = list(next(iter(tables.values())))
    size = (PAGE, height_for(len(events)) + 0.2)
    figure, axes = plt.subplots(1, len(tables), figsize=size)
    style = {"vmin": 0, "vmax": 1, "cmap": "PuOr", "cbar": False, "rasterized": len(events) > 40}
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        diagonal = np.eye(len(events), dtype=bool)
        sns.heatmap(table, mask=diagonal, xticklabels=False, yticklabels=False, ax=ax, **style)
        ax.set(title=short(title, 40), xlabel="The same events, left to right")
    label_events(axes[0], events, labels, offset=0.5)
    figure.colorbar(axes[0].collections[0], ax=axes, label="P(row precedes column)", shrink=0.8)
    return figure


def timeline(times: pd.DataFrame, labels: Mapping[Any, str], scale: str) -> Figure:
    """`times` starts with three columns: each event's estimate, and its interval's ends."""
    figure, ax = plt.subplots(figsize=(4.4, height_for(len(times))))
    intervals(ax, *times.to_numpy().T[:3])
    label_events(ax, list(times.index), labels)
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
        return positional_variance({"The study's order": model.positional_variance_}, labels)
    rows, guides = _rows(model)
    diagrams = {
        "Subtype {}\n{:.0%} ({:.0%} to {:.0%})".format(
            number, subtype.share_, *subtype.share_interval_
        ): subtype.positional_variance_.loc[rows]
        for number, subtype in enumerate(model.subtypes_, 1)
    }
    columns = math.ceil(len(diagrams) / math.ceil(len(diagrams) / _MOST_ABREAST))
    figure = positional_variance(diagrams, labels, columns, same_rows=True)
    figure.set_figheight(figure.get_figheight() + 0.4)  # for the legend and the shares

    places = [subtype.summary_.loc[rows, "position"].to_numpy() for subtype in model.subtypes_]
    heights, size = np.arange(len(rows)), 3.2 if len(rows) <= 40 else 1.8
    for ax, own in zip(figure.axes, places, strict=False):
        ax.hlines(guides - 0.5, 0.5, len(rows) + 0.5, color="0.75", linewidth=0.4)
        if own is not places[0]:
            ax.hlines(heights, places[0], own, color=ORANGE, linewidth=0.7, linestyle=":")
            (first,) = ax.plot(places[0], heights, "o", color=ORANGE, ms=size, mfc="none")
        (dots,) = ax.plot(own, heights, "o", color=BLUE, ms=size + 0.6, mec="w", mew=0.4)
        whole_numbers(ax.xaxis, 12 // columns + 1)
    texts = ["Position in this subtype's order", "In subtype 1's"]
    figure.legend([dots, first], texts, loc="outside lower center", ncols=2)
    return figure
