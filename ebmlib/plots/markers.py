"""Figures of the biomarkers' values. None has a mark for any one subject."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import norm

from ebmlib.models.base import OrderModel
from ebmlib.plots.labels import MIN_SHOWN
from ebmlib.plots.style import (
    BLUE,
    GROUP_COLOURS,
    PAGE,
    RED,
    height_for,
    intervals,
    label_events,
    short,
    whole_numbers,
)
from ebmlib.study.cohort import Cohort
from ebmlib.study.settings import GROUPS, Study

MAX_PANELS = 20


def _group_names(cohort: Cohort) -> dict[str, str]:
    return {
        group: cohort.study.group_name(group) for group in GROUPS if group in set(cohort.groups)
    }


def which(names: list[Any]) -> str:
    """For a caption: the biomarkers that have a panel."""
    return "each biomarker" if len(names) <= MAX_PANELS else f"the first {MAX_PANELS} biomarkers"


def _panels(study: Study, figure: Figure, names: list[Any]) -> Iterator[tuple[Axes, Any, str]]:
    """An axes for each biomarker, with its name and its unit."""
    names = names[:MAX_PANELS]
    rows = math.ceil(len(names) / 4)
    figure.set_size_inches(PAGE, 1.35 * rows + 0.65)
    for index, name in enumerate(names):
        marker = study.biomarkers[name]
        ax = figure.add_subplot(rows, min(4, len(names)), index + 1)
        ax.set_title(short(study.label(name), 22))
        ax.locator_params(nbins=3)
        yield ax, name, short(f"log {marker.unit}" if marker.log else marker.unit, 22)


def _edges(values: pd.Series, low: float, high: float, count: int) -> np.ndarray:
    """About `count` bins, which hold equally many of a score's steps."""
    whole = (values.dropna() % 1 == 0).all()
    step = (np.ceil((high - low) / count) if whole else (high - low) / count) or 1
    return np.arange(low - (0.5 if whole else step / 2), high + step, step)


def quartiles(cohort: Cohort, values: pd.DataFrame) -> Figure:
    figure, ax = plt.subplots(figsize=(4.8, height_for(values.shape[1]) * 1.25))
    dots, names = [], []
    for index, (group, name) in enumerate(_group_names(cohort).items()):
        rows = values[cohort.groups[values.index] == group]
        if len(rows) >= MIN_SHOWN:
            middle, low, high = rows.quantile([0.5, 0.25, 0.75]).to_numpy()
            style = {"color": GROUP_COLOURS[group], "marker": "os^"[index]}
            dots.append(intervals(ax, middle, low, high, 0.24 * (index - 1), **style))
            names.append(short(name, 20))
    label_events(ax, list(values), {name: cohort.study.label(name) for name in values})
    ax.set_xlabel("SDs from the cohort's mean")
    ax.legend(dots, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure


def mixtures(cohort: Cohort, values: pd.DataFrame, fitted: pd.DataFrame) -> Figure:
    """Stacked histograms by diagnosis, under the two components."""
    figure = plt.figure()
    for ax, name, unit in _panels(cohort.study, figure, list(cohort.study.biomarkers)):
        means = fitted.loc[name, ["normal_mean", "abnormal_mean"]]
        sds, share = (
            fitted.loc[name, ["normal_sd", "abnormal_sd"]],
            fitted.at[name, "abnormal_share"],
        )
        low, high = values[name].quantile([0.002, 0.998], interpolation="nearest")
        reach = 5 * sds.max()
        edges = _edges(
            values[name], max(low, means.min() - reach), min(high, means.max() + reach), 24
        )
        stacked = np.zeros(len(edges) - 1)
        for group in _group_names(cohort):
            counts = np.histogram(values[name][cohort.groups == group].dropna(), edges)[0]
            colour = GROUP_COLOURS[group]
            ax.stairs(
                stacked + counts, edges, baseline=stacked, fill=True, color=colour, alpha=0.55
            )
            stacked = stacked + counts
        grid, area = np.linspace(edges[0], edges[-1], 200), values[name].count() * np.diff(edges)[0]
        normal, abnormal = area * norm.pdf(
            grid, means.to_numpy(float)[:, None], sds.to_numpy(float)[:, None]
        )
        ax.plot(grid, (1 - share) * normal, color=BLUE)
        ax.plot(grid, share * abnormal, "--", color=RED)
        ax.set(xlabel=unit, yticks=[])
        ax.spines["left"].set_visible(False)
    keys = [*map(short, _group_names(cohort).values()), "normal", "abnormal"]
    first = figure.axes[0]
    figure.legend([*first.patches, *first.lines], keys, loc="outside lower center", ncols=5)
    return figure


def curves(
    study: Study, model: OrderModel, values: pd.DataFrame, progress: pd.Series, fitted: pd.DataFrame
) -> Figure:
    """The model's curves and bands, over shading that counts the subjects. A line marks a level.

    Subjects with no `progress` only set the axes, so that every subtype's figure has the same.
    """
    events = model.events_
    figure, n_events = plt.figure(), len(events)
    across = np.linspace(0, n_events, 15)
    for ax, name, unit in _panels(study, figure, list(values)):
        curve, seen = fitted[fitted["biomarker"] == name], values[name].notna() & progress.notna()
        if seen.sum() >= MIN_SHOWN:
            low, high = values[name].quantile([0.005, 0.995], interpolation="nearest")
            edges = _edges(values[name], low, high, 16)
            counts = np.histogram2d(
                values[name][seen], progress[seen].clip(0, n_events), [edges, across]
            )[0]
            ax.pcolormesh(
                across, edges, np.sqrt(counts), cmap="Blues", vmax=1.3 * np.sqrt(counts.max())
            )
            ax.set_ylim(edges[0] - 0.05 * np.ptp(edges), edges[-1] + 0.05 * np.ptp(edges))
        for level in events["level"][events["biomarker"] == name].dropna():
            ax.axhline(level, color="0.4", linewidth=0.5)
        ax.plot(curve["progress"], curve["value"], color=RED)
        ax.plot(curve["progress"], curve[["value_low", "value_high"]], ":", color=RED, lw=0.9)
        ax.set(ylabel=unit, xlim=(0, n_events))
        whole_numbers(ax.xaxis, 4)
    figure.supxlabel("Progress", size=8)
    return figure


def by_stage(medians: pd.DataFrame, labels: Mapping[Any, str], whose: str = "cohort's") -> Figure:
    """A heat map of (stages, events), in SDs. A step marks where each event has happened."""
    n_events = medians.shape[1]
    figure, ax = plt.subplots(figsize=(5.2, height_for(n_events) + 0.2))
    table = medians.reindex(range(n_events + 1)).T.to_numpy(float)
    reach = np.nanmax(np.abs(table), initial=1)
    colours = plt.get_cmap("PuOr_r").with_extremes(bad="0.8")
    image = ax.imshow(
        table, cmap=colours, vmin=-reach, vmax=reach, aspect="auto", interpolation="none"
    )
    steps = np.arange(n_events + 1)
    ax.step(np.minimum(steps, n_events - 1) + 0.5, steps - 0.5, where="pre", color="black", lw=0.7)
    label_events(ax, list(medians), labels)
    whole_numbers(ax.xaxis)
    ax.set_xlabel("Stage")
    figure.colorbar(image, label=f"SDs from the {whose} mean,\ntowards abnormal", aspect=18)
    return figure
