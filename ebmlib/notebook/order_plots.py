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


def timeline(times: pd.DataFrame, labels: Mapping[Any, str]) -> Figure:
    figure, ax = plt.subplots(figsize=(4.4, plots.height_for(len(times))))
    plots.intervals(ax, times["time"], times["time_low"], times["time_high"])
    plots.label_events(ax, list(times.index), labels)
    ax.set(xlabel="Disease time", xlim=(-0.02 * len(times), 1.02 * len(times)))
    return figure


def subtypes(model: OrderModel, labels: Mapping[Any, str]) -> Figure:
    """Each subtype's diagram, titled with its share. `labels` are the biomarkers'.

    All have their rows in the first subtype's order, so a difference shows as leaving the diagonal.
    """
    labels = event_labels(model, labels)
    if len(model.subtypes_) == 1:
        return plots.positional_variance({"One order": model.positional_variance_}, labels)
    diagrams = {
        f"Subtype {number}: {subtype.share_:.0%}": subtype.positional_variance_
        for number, subtype in enumerate(model.subtypes_, 1)
    }
    rows, size = math.ceil(len(diagrams) / _MOST_ABREAST), len(model.events_)
    columns = math.ceil(len(diagrams) / rows)
    figure = plots.positional_variance(diagrams, labels, columns, same_rows=True)
    guides = np.arange(_ROWS_PER_GUIDE, size, _ROWS_PER_GUIDE) - 0.5
    for ax in figure.axes[: len(diagrams)]:
        ax.plot([0.5, size + 0.5], [-0.5, size - 0.5], color=plots.ORANGE, linewidth=0.6)
        ax.hlines(guides, 0.5, size + 0.5, color=plots.SKY, linewidth=0.3)
        plots.whole_numbers(ax.xaxis, 12 // columns + 1)
    return figure
