"""Figures of the biomarkers' values. None has a mark for any one subject."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import norm

from ebmlib.errors import InputError, quoted
from ebmlib.models.base import OrderModel
from ebmlib.plots import style
from ebmlib.plots.labels import MIN_SHOWN, Labels, event_labels, from_study
from ebmlib.study.cohort import Cohort
from ebmlib.study.settings import GROUPS

MAX_PANELS = 20


def _group_names(cohort: Cohort) -> dict[str, str]:
    return {
        group: cohort.study.group_name(group) for group in GROUPS if group in set(cohort.groups)
    }


def which(names: list[Any]) -> str:
    """For a caption: the biomarkers that have a panel."""
    return "each biomarker" if len(names) <= MAX_PANELS else f"{MAX_PANELS} of the biomarkers"


def _edges(values: pd.Series, low: float, high: float, count: int) -> np.ndarray:
    """About `count` bins, which hold equally many of a score's steps."""
    whole = (values.dropna() % 1 == 0).all()
    step = (np.ceil((high - low) / count) if whole else (high - low) / count) or 1
    return np.arange(low - (0.5 if whole else step / 2), high + step, step)


def quartiles(cohort: Cohort, values: pd.DataFrame) -> Figure:
    figure, ax = plt.subplots(figsize=(4.8, style.height_for(values.shape[1]) * 1.25))
    dots, names, groups = [], [], _group_names(cohort)
    for index, (group, name) in enumerate(groups.items()):
        rows = values[cohort.groups[values.index] == group]
        if len(rows) >= MIN_SHOWN:
            spread = rows.quantile([0.5, 0.25, 0.75]).T
            look = {"color": style.GROUP_COLOURS[group], "marker": "os^"[index]}
            dots.append(style.intervals(ax, spread, 0.24 * (index - (len(groups) - 1) / 2), **look))
            names.append(style.short(name, 20))
    style.label_events(ax, list(values), {name: cohort.study.label(name) for name in values})
    ax.set_xlabel("SDs from the cohort's mean")
    ax.legend(dots, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure


def mixtures(cohort: Cohort, values: pd.DataFrame, fitted: pd.DataFrame) -> Figure:
    """Stacked histograms by diagnosis, under the two components."""
    names, groups = style.spaced(list(cohort.study.biomarkers), MAX_PANELS), _group_names(cohort)
    figure, frame = plt.subplots(figsize=style.grid_size(len(names)))
    axes = style.panels(frame, [cohort.study.label(name) for name in names], "")
    for ax, name in zip(axes, names, strict=True):
        own, marker, row = values[name].dropna(), cohort.study.biomarkers[name], fitted.loc[name]
        means, sds = ([[row[f"normal_{key}"]], [row[f"abnormal_{key}"]]] for key in ("mean", "sd"))
        low, high = own.quantile([0.002, 0.998], interpolation="nearest")
        reach = 5 * np.max(sds)
        edges = _edges(own, max(low, np.min(means) - reach), min(high, np.max(means) + reach), 24)
        parts = [own[cohort.groups == group] for group in groups]
        colours = [style.GROUP_COLOURS[group] for group in groups]
        ax.hist(parts, [*edges], stacked=True, histtype="stepfilled", color=colours, alpha=0.55)
        grid, area = np.linspace(edges[0], edges[-1], 200), len(own) * np.diff(edges)[0]
        normal, abnormal = area * norm.pdf(grid, means, sds)
        ax.plot(grid, (1 - row["abnormal_share"]) * normal, color=style.BLUE)
        ax.plot(grid, row["abnormal_share"] * abnormal, "--", color=style.RED)
        ax.set_xlabel(style.short(f"{'log ' * marker.log}{marker.unit}", 22), size=7, labelpad=1)
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
    keys = [*map(style.short, groups.values()), "normal", "abnormal"]
    figure.legend([*ax.patches[::-1], *ax.lines], keys, loc="outside lower center", ncols=5)
    return figure


def with_panels(model: OrderModel, biomarkers: Sequence[Any] | None, most: int) -> list[Any]:
    """The biomarkers asked for, or else up to `most` that are evenly spaced along the order."""
    known = model.subtypes_[0].biomarkers_
    if biomarkers is None:
        return style.spaced(known, most)
    names = [biomarkers] if isinstance(biomarkers, str) else list(biomarkers)
    if not names or set(names) - set(known):
        raise InputError(f"biomarkers is a list from {quoted(known)}, not {quoted(names)}.")
    return names


def _shade(ax: Axes, values: pd.Series, progress: pd.Series, n_events: int) -> None:
    seen = values.notna() & progress.notna()
    if seen.sum() >= MIN_SHOWN:
        low, high = values.quantile([0.005, 0.995], interpolation="nearest")
        edges, across = _edges(values, low, high, 16), np.linspace(0, n_events, 15)
        counts = np.histogram2d(values[seen], progress[seen].clip(0, n_events), [edges, across])[0]
        ax.pcolormesh(across, edges, counts**0.5, cmap="Greys", vmax=2.2 * counts.max() ** 0.5)


def curves(
    model: OrderModel,
    X: Any = None,
    ax: Axes | None = None,
    *,
    biomarkers: Sequence[Any] | None = None,
    subtype: int | None = None,
    labels: Labels = None,
) -> Axes:
    """Each biomarker's course, after preprocessing, with its 5-95% band. A line marks a level.

    Parameters
    ----------
    model, ax, subtype, labels : as for `order`.
    X : raw values. Grey shading then counts their rows.
    biomarkers : those to give a panel. By default all, or some that are spread along the order.

    Returns
    -------
    The axes. Several panels are its `child_axes`.

    Examples
    --------
    >>> ebmlib.plots.curves(model, X, biomarkers=["MMSE"])
    """
    subtypes, names = (
        style.chosen_subtypes(model, subtype),
        with_panels(model, biomarkers, MAX_PANELS),
    )
    events, named, units = model.events_, event_labels(model, labels), from_study(model, "unit")
    logged = [recipe.column for recipe in model.recipes_ if recipe.log]
    points = np.linspace(0, len(events), 201)
    courses: list[Any] = list(subtypes.values()) if any(subtypes) else [model]
    fitted = [own.curves(points).set_index("biomarker") for own in courses]
    if X is not None:
        values, staged = model.preprocess(X), model.stage(X)
        progress = staged["progress"].astype(float)
        if subtype and any(subtypes):
            progress = progress.where(staged["subtype"].astype(float) == subtype)
    with style.canvas(model, ax, style.grid_size(len(names))) as ax:
        axes = style.panels(ax, [named[name] for name in names], "Progress, in stages")
        for panel, name in zip(axes, names, strict=True):
            if X is not None:
                _shade(panel, values[name], progress, len(events))
            for level in events["level"][events["biomarker"] == name].dropna():
                panel.axhline(level, color="0.4", linewidth=0.5)
            lines = []
            for table, (colour, _) in zip(fitted, style.MARKS, strict=False):
                value, low, high = (
                    table.loc[name, ["value", "value_low", "value_high"]].to_numpy().T
                )
                lines += panel.plot(points, value, color=colour)
                panel.fill_between(points, low, high, color=colour, alpha=0.16, linewidth=0)
            unit = f"{'log ' * (name in logged)}{units.get(name, '')}"
            panel.set(ylabel=style.short(unit, 20), xlim=(0, len(events)))
            style.whole_numbers(panel.xaxis, 4)
        if any(subtypes):
            style.legend_below(ax, lines, list(subtypes))
    return ax


def by_stage(medians: pd.DataFrame, labels: Mapping[Any, str], whose: str = "cohort's") -> Figure:
    """A heat map of (stages, events), in SDs. A step marks where each event has happened."""
    n_events = medians.shape[1]
    figure, ax = plt.subplots(figsize=(5.2, style.height_for(n_events) + 0.2))
    table = medians.reindex(range(n_events + 1)).T.to_numpy(float)
    reach = np.nanmax(np.abs(table), initial=1)
    colours = plt.get_cmap("PuOr_r").with_extremes(bad="0.8")
    image = ax.imshow(
        table, cmap=colours, vmin=-reach, vmax=reach, aspect="auto", interpolation="none"
    )
    steps = np.arange(n_events + 1)
    ax.step(np.minimum(steps, n_events - 1) + 0.5, steps - 0.5, where="pre", color="black", lw=0.7)
    style.label_events(ax, list(medians), labels)
    style.whole_numbers(ax.xaxis)
    ax.set_xlabel("Stage")
    figure.colorbar(image, label=f"SDs from the {whose} mean,\ntowards abnormal", aspect=18)
    return figure
