"""Figures of orders, of the events' times, and of pairs of events."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ebmlib.errors import InputError
from ebmlib.models.base import OrderModel
from ebmlib.models.subtype import Subtype
from ebmlib.plots import style
from ebmlib.plots.labels import Labels, event_labels

_MOST_NUMBERED = 75  # positions abreast, beyond which a cell is too narrow for a digit


def _level_numbers(events: pd.DataFrame) -> pd.Series:
    """2 for "MMSE:2", even if the first level was dropped, and 0 for an event with no level."""
    levelled = events.index[events["condition"] != ""]
    numbers = pd.Series([int(name.rpartition(":")[2]) for name in levelled], levelled, int)
    return numbers.reindex(events.index, fill_value=0)


def _level_colours(count: int) -> np.ndarray:
    """RGB for each level's number. An event with no level is black."""
    scale = LinearSegmentedColormap.from_list("", style.SEVERITY)
    return np.vstack([[0, 0, 0], scale(np.linspace(0, 1, count))[:, :3]])


def _levels_key(events: pd.DataFrame, labels: dict[Any, str]) -> tuple[dict[int, str], dict]:
    """What to call each level, and each row. Levels that differ by biomarker go in the rows."""
    sizes = events["condition"].str.replace(r"^. [+\N{MINUS SIGN}](.*SD)$", r"\1", regex=True)
    by_level = sizes.groupby(_level_numbers(events)).unique()
    if all(len(own) == 1 for own in by_level):
        return {level: own[0] or "Abnormal" for level, own in by_level.items()}, labels
    rows = {}
    for name, (first, *later) in events["condition"].groupby(events["biomarker"], sort=False):
        levels = ", ".join([first, *(condition[2:] for condition in later)])  # "≤ 26, 20"
        rows[name] = f"{style.short(labels[name])} {levels}".strip()
    return {level: f"Level {level}" if level else "Abnormal" for level in by_level.index}, rows


def _diagram(
    ax: Axes,
    shares: pd.DataFrame,
    events: pd.DataFrame,
    rows: list[Any],
    start: float,
    digits: bool,
) -> AxesImage:
    """One order, from x = `start`. Each level inks its biomarker's row where it is likely."""
    levels = _level_numbers(events)[shares.index].to_numpy()
    owns = events["biomarker"][shares.index].to_numpy() == np.array(rows, object)[:, None]
    cells = owns @ shares.to_numpy()
    if levels.any():
        inks = 1 - _level_colours(levels.max())[levels]
        cells = 1 - np.dstack([owns * ink @ shares.to_numpy() for ink in inks.T]).clip(0, 1)
        # A digit at each level's place in the order, so that nothing rests on colour alone.
        for row, place in np.argwhere(owns & (levels > 0) & digits):
            colour = "w" if cells[row, place] @ [0.3, 0.6, 0.1] < 0.5 else "k"
            where = start + place + 1, row
            ax.text(*where, levels[place], c=colour, size=6, ha="center", va="center_baseline")
    box = (start + 0.5, start + len(events) + 0.5, len(rows) - 0.5, -0.5)
    ax.fill_between(box[:2], *box[2:], facecolor="none", edgecolor="k", lw=0.6, clip_on=False)
    return ax.imshow(cells, "Greys", aspect="auto", interpolation="none", extent=box, clim=(0, 1))


def _label_positions(ax: Axes, starts: np.ndarray, n_events: int, titles: list[str]) -> None:
    """Count each subtype's positions afresh, and put its title above them."""
    locator = MaxNLocator(max(3, 9 // len(starts)), integer=True, steps=[1, 2, 5, 10])
    ticks = [int(tick) for tick in locator.tick_values(1, n_events) if 1 <= tick <= n_events]
    ax.set_xticks(np.add.outer(starts, ticks).ravel(), [*map(str, ticks)] * len(starts))
    ax.set(xlim=(0.5, starts[-1] + n_events + 0.5), frame_on=False)
    if any(titles):
        top = ax.secondary_xaxis("top", frame_on=False)
        titles = [title.replace(" (", "\n(") for title in titles] if len(titles) > 3 else titles
        top.set_xticks(starts + (n_events + 1) / 2, titles, size=8 if len(titles) < 7 else 6.5)
        top.tick_params(length=0)


def order(
    model: OrderModel,
    ax: Axes | None = None,
    *,
    subtype: int | None = None,
    labels: Labels = None,
    most: int | None = None,
    shares: pd.DataFrame | None = None,
) -> Axes:
    """The positional variance diagram: how likely each event is at each position.

    There is a row for each biomarker and a colour for each level. Subtypes stand side by side.

    Parameters
    ----------
    model : a fitted or loaded model.
    ax : where to draw. By default, on a new figure.
    subtype : one subtype's number, from 1, to draw it alone.
    labels : {biomarker: text}. By default the study's labels, or else the columns' names.
    most : draw only this many rows, evenly spaced along the order.
    shares : another table like `positional_variance_` to draw, such as `mcmc_variance_`.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ebmlib.plots.order(model).figure.savefig("order.pdf")
    """
    subtypes, events = style.chosen_subtypes(model, subtype), model.events_
    rows = style.spaced(next(iter(subtypes.values())).biomarkers_, most)
    key, names = _levels_key(events, event_labels(model, labels))
    starts = 1.06 * len(events) * np.arange(len(subtypes))
    abreast, has_levels = len(events) * len(subtypes), any(key)
    width = style.PAGE if abreast > 20 else 5.6 if has_levels else 4.5

    with style.canvas(model, ax, (width, style.height_for(len(rows)) + 0.35)) as ax:
        for start, own in zip(starts, subtypes.values(), strict=True):
            table = own.positional_variance_ if shares is None else shares
            image = _diagram(ax, table, events, rows, start, abreast <= _MOST_NUMBERED)
        _label_positions(ax, starts, len(events), list(subtypes))
        style.label_events(ax, rows, names, 60 if has_levels else 36)
        ax.set_xlabel(_unless_ordered("Position in the order", model))
        if len(rows) < len(model.recipes_):
            ax.set_ylabel(f"{len(rows)} of {len(model.recipes_)} biomarkers")
        if has_levels:
            swatches = [Patch(color=_level_colours(max(key))[level]) for level in key]
            title = "Paler is\nless likely"
            ax.legend(swatches, key.values(), title=title, loc=(1.02, 0), handlelength=1)
        else:
            bar = ax.inset_axes((1.03, 0, 0.025, 1))
            ax.figure.colorbar(image, bar, label="Probability", ticks=[0, 0.5, 1])
            bar.tick_params(labelsize=7)
    return ax


def _unless_ordered(label: str, model: OrderModel) -> str:
    return label if model.has_order_ else f"{label}\n(a best guess: no order is established)"


def side_by_side(
    diagrams: Mapping[str, OrderModel | tuple[OrderModel, pd.DataFrame]], labels: Labels = None
) -> Figure:
    """Several models' diagrams under their titles. With a model may come the `shares` to draw."""
    pairs = [own if isinstance(own, tuple) else (own, None) for own in diagrams.values()]
    wide = any(len(model.subtypes_) > 1 or model.events_["condition"].any() for model, _ in pairs)
    columns = 1 if wide else 2
    rows = math.ceil(len(pairs) / columns)
    height = style.height_for(max(len(model.recipes_) for model, _ in pairs))
    figure = plt.figure(figsize=(style.PAGE, rows * height), layout="constrained")
    for index, (title, (model, shares)) in enumerate(zip(diagrams, pairs, strict=True), 1):
        ax = order(model, figure.add_subplot(rows, columns, index), labels=labels, shares=shares)
        ax.set_title(style.short(title, 44))
        if not wide and index < len(pairs):
            ax.child_axes[-1].remove()  # the last panel's colour bar serves all
    return figure


def _times(subtype: Subtype, scale: str) -> pd.DataFrame:
    """Each event's estimate, and its interval's ends."""
    attribute = {"years": "years_", "time": "event_times_", "position": "summary_"}[scale]
    return getattr(subtype, attribute)[[scale, f"{scale}_low", f"{scale}_high"]]


def timeline(
    model: OrderModel,
    ax: Axes | None = None,
    *,
    scale: Literal["years", "time", "position"] | None = None,
    subtype: int | None = None,
    labels: Labels = None,
) -> Axes:
    """When each event comes, with its 90% interval. Each subtype has a colour and a mark.

    Parameters
    ----------
    model, ax, subtype, labels : as for `order`.
    scale : "years", the joint model's disease "time", or the "position" in the order. By default,
        the first of these that the model has. With no established order it has no years.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ebmlib.plots.timeline(model).figure.savefig("years.pdf")
    """
    subtypes, names = style.chosen_subtypes(model, subtype), event_labels(model, labels)
    scales = {"time": "Disease time"} if model.kind == "joint" else {}
    scales["position"] = "Position in the order"
    if model.has_order_ and any(own.years_["years"].notna().any() for own in subtypes.values()):
        firsts = {own.years_["years"].first_valid_index() for own in subtypes.values()} - {None}
        first = style.short(names[firsts.pop()]) if len(firsts) == 1 else "the first dated event"
        scales = {"years": f"Years after {first}"} | scales
    best, *_ = scales
    shown = scale or best
    if shown not in scales:
        raise InputError(f"This model's events have no {shown!r}. Use a scale of {list(scales)}.")

    rows = next(iter(subtypes.values())).order_
    tables = [_times(own, shown).loc[rows] for own in subtypes.values()]
    size = 4.5, style.height_for(len(rows)) * (0.8 + 0.2 * len(tables))
    with style.canvas(model, ax, size) as ax:
        shifts = np.linspace(-0.5, 0.5, len(tables) + 2)[1:-1]
        dots = [
            style.intervals(ax, table, shift, color=colour, marker=mark)
            for table, shift, (colour, mark) in zip(tables, shifts, style.MARKS, strict=False)
        ]
        for row in np.flatnonzero(np.all([table[shown].isna() for table in tables], axis=0)):
            ax.text(0, int(row), "not dated", size=7, color="0.4", va="center")
        style.label_events(ax, rows, names)
        style.whole_numbers(ax.xaxis)
        ax.set(xlabel=_unless_ordered(scales[shown], model), axisbelow=True)
        ax.grid(axis="x", color="0.9", linewidth=0.5)
        if any(subtypes):
            style.legend_below(ax, dots, list(subtypes))
    return ax


def precedence(tables: Mapping[str, pd.DataFrame], labels: Mapping[Any, str]) -> Figure:
    """P(row precedes column), side by side. The tables have the same rows."""
    events = list(next(iter(tables.values())))
    size = (style.PAGE, style.height_for(len(events)) + 0.2)
    figure, axes = plt.subplots(
        1, len(tables), figsize=size, subplot_kw={"xticks": [], "yticks": []}
    )
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        cells = table.mask(np.eye(len(events), dtype=bool))
        image = ax.imshow(cells, "PuOr", vmin=0, vmax=1, aspect="auto", interpolation="none")
        ax.set(title=style.short(title, 40), xlabel="The same events, left to right")
    style.label_events(axes[0], events, labels)
    figure.colorbar(image, ax=axes, label="P(row precedes column)", shrink=0.8)
    return figure
