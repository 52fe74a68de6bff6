"""One style, and the plots that more than one notebook draws."""

import math
import re
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from ebmlib.models.base import OrderModel
from ebmlib.outcomes.change import Pairs
from ebmlib.study.cohort import Cohort

COLUMN, PAGE = 3.5, 7.2  # a journal's two widths, in inches
# Okabe and Ito's colours, which stay apart in every common kind of colour blindness
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
RED, PURPLE, SKY = "#D55E00", "#CC79A7", "#56B4E9"
GROUP_COLOURS = {"control": SKY, "intermediate": "#222222", "patient": ORANGE}
_BEFORE_CONDITION = re.compile(r" (?=[≤≥] \S{1,16}(?: SD)?$)")


def use_style() -> None:
    plt.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=[BLUE, GREEN, ORANGE, SKY, PURPLE, RED, "#222222"]),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.linewidth": 0.6,
            "axes.titlelocation": "left",
            "axes.titlesize": 8.5,
            "axes.titley": 1.0,  # a fixed place spares measuring every tick label once more
            "figure.constrained_layout.use": True,
            "figure.figsize": (PAGE, 2.8),
            "font.size": 8,
            "legend.frameon": False,
            "legend.fontsize": 7.5,
            "lines.linewidth": 1.3,
            "pdf.fonttype": 42,
            "text.parse_math": False,  # a name with dollar signs stays a name
        }
    )
    warnings.filterwarnings("ignore", "Glyph .* missing from")


def short(label: object, width: int = 28) -> str:
    """Cut out the middle of a long name. A level's condition, such as "≤ 26", stays whole."""
    text, *condition = _BEFORE_CONDITION.split(str(label))
    cut = text if len(text) <= width else f"{text[: width - 9]}…{text[-8:]}"
    return " ".join([cut, *condition])


def whole_numbers(axis: Any, most: int = 8) -> None:
    axis.set_major_locator(MaxNLocator(nbins=most, integer=True))


def month_ticks(end: float) -> np.ndarray:
    """At most seven ticks from 0 to `end`, on whole years where follow-up is long enough."""
    unit = 12 if end >= 36 else 3 if end >= 9 else 1
    return np.arange(0, end + 1e-9, unit * math.ceil(end / unit / 6.99))


def height_for(n_events: int) -> float:
    """Inches for a plot with one labelled row per event."""
    return 1.0 + min(0.135 * max(n_events, 8), max(5.4, 0.075 * min(n_events, 200)))


def label_events(ax: Axes, names: list[Any], labels: Mapping[Any, str], offset: float = 0) -> None:
    """One row per event, first at the top. Past 200 events only every few are named."""
    rows = range(0, len(names), math.ceil(len(names) / 200))
    texts = [short(labels.get(names[row], names[row])) for row in rows]
    ax.set_yticks(
        np.add(rows, offset),
        texts,
        size=7.5 if len(names) <= 40 else 6 if len(names) <= 60 else 4.5,
    )
    ax.set_ylim(len(names) - 0.5 + offset, offset - 0.5)
    ax.tick_params(axis="y", length=0)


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


def stage_shares(
    ax: Axes, stage: pd.Series, groups: pd.Series, names: Mapping[str, str], n_events: int
) -> None:
    """The share of each diagnostic group at each stage, or at each span of a long order."""
    span = math.ceil((n_events + 1) / 41)
    present = [group for group in names if (groups == group).any()]
    width, bars = 0.84 * span / len(present), []
    for index, group in enumerate(present):
        shares = (stage[groups == group] // span).value_counts(normalize=True)
        centres = (
            shares.index.to_numpy(float) * span
            + (span - 1) / 2
            + (index - (len(present) - 1) / 2) * width
        )
        bars.append(ax.bar(centres, shares.to_numpy(float), width, color=GROUP_COLOURS[group]))
    ax.legend(
        bars,
        [f"{short(names[group])} (n = {(groups == group).sum()})" for group in present],
        loc="upper center",
        ncols=1,
    )
    ax.set(
        xlabel="Stage", ylabel="Proportion of the group", xlim=(-0.7 * span, n_events + 0.7 * span)
    )
    ax.set_ylim(0, ax.get_ylim()[1] * 1.4)  # room for the legend
    whole_numbers(ax.xaxis)


def stage_posterior(
    ax: Axes, probability: np.ndarray, staged: pd.Series, title: str, n_subtypes: int = 1
) -> None:
    ax.bar(range(len(probability)), probability, color=BLUE)
    if staged["n_observed"]:
        title += ": stage {stage:.0f} (90%: {stage_low:.0f} to {stage_high:.0f})".format(**staged)
        if n_subtypes > 1:
            note = "Subtype {subtype:.0f}, with probability {subtype_probability:.2f}"
            ax.text(0.02, 0.98, note.format(**staged), va="top", transform=ax.transAxes)
    limits = (-0.7, len(probability) - 0.3)
    ax.set(title=title, xlabel="Stage", ylabel="Probability", xlim=limits, ylim=(0, 1))
    whole_numbers(ax.xaxis)


def stage_against_stage(
    ax: Axes, first: pd.Series, second: pd.Series, ringed: pd.Series | None = None
) -> int:
    """Dots whose area counts subjects. Gives the count of the largest."""
    pairs = pd.DataFrame({"x": first, "y": second})
    counts = pairs.value_counts().rename("n").reset_index()
    largest = min(130, 30_000 / (pairs.to_numpy().max() + 1) ** 2 + 12)
    unit = min(14, largest / counts["n"].max())
    ax.scatter(counts.x, counts.y, np.maximum(counts.n * unit, 1.5), BLUE, lw=0.3, zorder=3)
    if ringed is not None:
        rings = counts.merge(pairs[ringed].drop_duplicates())
        sizes = (np.sqrt(rings.n * unit) + 4) ** 2
        ax.scatter(rings.x, rings.y, sizes, facecolors="none", edgecolors=RED, lw=0.9, zorder=4)
    whole_numbers(ax.xaxis)
    whole_numbers(ax.yaxis)
    return int(counts["n"].max())


def consistency(
    ax: Axes, pairs: Pairs, blocks: list[tuple[int, int]], ringed: pd.Series | None = None
) -> int:
    """Follow-up stage against baseline stage, on a grey band for the order's uncertainty."""
    n_events = blocks[-1][1]
    for start, end in blocks:
        if end > start:
            side = end - start + 1.8
            ax.add_patch(
                Rectangle((start - 1.4, start - 1.4), side, side, color="0.87", linewidth=0)
            )
    ax.plot([0, n_events], [0, n_events], color="0.5", linewidth=0.6)
    limits = (-0.04 * n_events - 0.3, 1.04 * n_events + 0.3)
    ax.set(
        xlabel="Stage at baseline", ylabel="Stage at follow-up", xlim=limits, ylim=limits, aspect=1
    )
    return stage_against_stage(ax, pairs.stages["baseline"], pairs.stages["follow_up"], ringed)


def intervals(ax: Axes, middle: Any, low: Any, high: Any, shift: float = 0, **style: Any) -> Any:
    """One row for each estimate, with its interval."""
    rows = np.arange(len(middle)) + shift
    colour = style.pop("color", BLUE)
    ax.hlines(rows, low, high, color=colour, linewidth=1.2)
    return ax.plot(middle, rows, style.pop("marker", "o"), color=colour, markersize=3.5, **style)[0]


def reduced_stages(
    stages: Mapping[str, pd.Series],
    full: pd.Series,
    cohorts: Mapping[str, Cohort],
    names: Mapping[str, str],
    models: Mapping[str, OrderModel],
) -> Figure:
    """For each reduced model: its stages by diagnosis, and against the full model's."""
    size = (PAGE, 2.3 * len(stages) + 0.3)
    figure, axes = plt.subplots(len(stages), 2, figsize=size, width_ratios=[3, 2], squeeze=False)
    for (left, right), (title, stage) in zip(axes, stages.items(), strict=True):
        groups = cohorts[title].groups[stage.index]
        stage_shares(left, stage, groups, names, len(models[title].events_))
        left.set_title(short(title, 44))
        stage_against_stage(right, *full.align(stage, join="inner"))
        right.set(xlabel="Stage by the full model", ylabel="Stage by this model")
    return figure
