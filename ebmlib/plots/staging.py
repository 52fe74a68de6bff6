"""Figures of subjects' stages."""

import math
from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ebmlib.models.base import OrderModel
from ebmlib.plots.style import (
    BLUE,
    GREEN,
    GROUP_COLOURS,
    ORANGE,
    PAGE,
    PURPLE,
    RED,
    SKY,
    short,
    whole_numbers,
)
from ebmlib.study.cohort import Cohort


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


def subtypes_by_stage(model: OrderModel, stage: pd.Series, shown: pd.Series) -> Figure:
    """How many subjects show each subtype, or none, at each stage."""
    figure, ax = plt.subplots(figsize=(5.2, 2.6))
    stages = np.arange(len(model.events_) + 1)
    titles = {number: f"Subtype {number}" for number in range(1, len(model.subtypes_) + 1)}
    colours = [BLUE, ORANGE, GREEN, PURPLE, SKY, RED]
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
    whole_numbers(ax.xaxis)
    whole_numbers(ax.yaxis, 5)
    figure.legend(loc="outside right center")
    return figure
