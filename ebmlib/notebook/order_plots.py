"""Figures of pairs of events, and of their times."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from ebmlib.notebook import plots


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
