"""Where in the brain the events have happened by each stage: as pictures, and as tables."""

import json
from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap

from ebmlib.errors import InputError, quoted
from ebmlib.models.base import OrderModel
from ebmlib.models.subtype import Subtype
from ebmlib.plots import style
from ebmlib.plots.labels import from_study
from ebmlib.study import bundled
from ebmlib.study.regions import CORTEX, SUBCORTEX, recognised, stated

type Regions = Mapping[Any, str | list[str]] | None
type Measured = dict[str, list[Any]]  # each region, such as "Left-insula", with its biomarkers

_GAP = 160  # between stages, and between subtypes
_VIEW = np.array([1000, 740])  # the box that each view's outlines are centred in
_COLOURS = LinearSegmentedColormap.from_list("", ["w", *style.SEVERITY], bad="0.86")
_TOP_COLOUR = 3  # of BrainPainter's default scale


def _biomarkers_in(model: OrderModel, regions: Regions) -> Measured:
    given, names = from_study(model, "region") | dict(regions or {}), model.subtypes_[0].biomarkers_
    if unknown := set(given) - set(names):
        raise InputError(f"regions names {quoted(unknown)}, which the model has no biomarker for.")
    found: Measured = {}
    for name in names:
        for region in stated(given[name]) if name in given else recognised(name):
            found.setdefault(region, []).append(name)
    return found


def _reached(model: OrderModel, subtype: Subtype, regions: Measured) -> pd.DataFrame:
    """(stages, regions): how many of a biomarker's events are expected to have happened."""
    happened = subtype.positional_variance_.cumsum(axis=1)
    by_stage = happened.groupby(model.events_["biomarker"], sort=False).sum().T
    table = pd.DataFrame({region: by_stage[own].mean(axis=1) for region, own in regions.items()})
    return table.reindex(range(len(table) + 1), fill_value=0).rename_axis("stage")


def brain_tables(model: OrderModel, *, regions: Regions = None) -> dict[str, pd.DataFrame]:
    """The values that `brain` draws, at every stage, for other programs to draw.

    Parameters
    ----------
    model, regions : as for `brain`.

    Returns
    -------
    "ggseg" has a row for each subtype, stage and `label`. "brainpainter" has a row for each image
    and a column for each region, from 0 to 3. There is neither if no biomarker is a region.

    Examples
    --------
    >>> ebmlib.plots.brain_tables(model)["ggseg"].to_csv("brain.csv", index=False)
    """
    if not (measured := _biomarkers_in(model, regions)):
        return {}
    tables = {n: _reached(model, own, measured) for n, own in enumerate(model.subtypes_, 1)}
    wide = pd.concat(tables, names=["subtype"])
    long = wide.round(3).melt(var_name="label", ignore_index=False).reset_index()
    for side, prefix in {"Left": "lh", "Right": "rh"}.items():
        long["label"] = long["label"].replace({f"{side}-{n}": f"{prefix}_{n}" for n in CORTEX})

    every = [f"{s}-{name}" for s in ("Left", "Right") for name in [*CORTEX, "unknown", *SUBCORTEX]]
    painter = (wide * _TOP_COLOUR / wide.max(axis=None)).reindex(columns=every, fill_value=0)
    images = [f"{'synthetic_' * model.synthetic_}subtype_{n}_stage_{k}" for n, k in wide.index]
    painter = painter.round(3).set_axis(pd.Index(images, name="Image-name-unique"))
    return {"ggseg": long, "brainpainter": painter.reset_index()}


def _views(measured: Measured) -> tuple[dict[str, list[Any]], list[str]]:
    """The views that show a measured region, and those that none shows.

    One hemisphere stands for two that are alike.
    """
    views = json.loads((bundled.DATA / "brain" / "outlines.json").read_text(encoding="utf-8"))
    shown = {title: {name for names, _ in own for name in names} for title, own in views.items()}
    titles = [title for title in views if shown[title] & set(measured)] or ["coronal"]
    unseen = {name.partition("-")[2] for name in set(measured).difference(*shown.values())}
    if all(measured.get(f"Left-{name}") == measured.get(f"Right-{name}") for name in CORTEX):
        alike = [title for title in titles if not title.startswith("right")]
        return {title.removeprefix("left "): views[title] for title in alike}, sorted(unseen)
    return {title: views[title] for title in titles}, sorted(unseen)


def _telling_stages(subtypes: list[Subtype], imaged: pd.Index, most: int) -> list[int]:
    places = sorted({place for own in subtypes for place in own.summary_["position"][imaged]})
    return places if len(places) <= most else style.spaced(places, most + 1)[1:]


def _paint(
    ax: Axes, views: list[Any], centres: np.ndarray, reached: dict[str, float], top: float
) -> PolyCollection:
    """One stage of one subtype."""
    outlines, values = [], []
    for centre, view in zip(centres, views, strict=True):
        for names, points in view:
            outlines.append(np.reshape(points, (-1, 2)) + centre)
            values.append(np.mean([reached[name] for name in names if name in reached] or np.nan))
    painted = PolyCollection(outlines, array=values, cmap=_COLOURS, clim=(0, top), ec="0.4", lw=0.2)
    ax.add_collection(painted)
    return painted


def brain(
    model: OrderModel,
    ax: Axes | None = None,
    *,
    stages: Sequence[int] | None = None,
    subtype: int | None = None,
    regions: Regions = None,
) -> Axes:
    """Pictures of the brain, with a column for each stage and a band for each subtype.

    A region's colour is the probability that it is abnormal by that stage or, with levels, how
    many it is expected to have reached. Several biomarkers of one region are averaged.

    Parameters
    ----------
    model, ax, subtype : as for `order`.
    stages : by default up to six, spread over those at which a region has an event.
    regions : {biomarker: a Desikan-Killiany or aseg region, or a list of them}, where neither
        the column's name nor the study's `region` says it.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ebmlib.plots.brain(model, stages=[2, 4], regions={"thick_ent": "entorhinal"})
    """
    subtypes, events = style.chosen_subtypes(model, subtype), model.events_
    if not (measured := _biomarkers_in(model, regions)):
        raise InputError(
            "No biomarker has the name of a Desikan-Killiany or aseg region. Give region under "
            "[biomarkers.NAME] in the study, or pass regions={'NAME': 'entorhinal'}."
        )
    views, unseen = _views(measured)
    abreast = 2 if len(views) > 3 else 1  # views side by side, for each stage
    if stages is None:
        imaged = events.index[events["biomarker"].isin(set().union(*measured.values()))]
        stages = _telling_stages(list(subtypes.values()), imaged, 6 if abreast == 1 else 4)
    if not len(stages) or not set(stages) <= set(range(len(events) + 1)):
        raise InputError(f"stages is a list of whole numbers from 0 to {len(events)}.")

    tables = [_reached(model, own, measured) for own in subtypes.values()]
    top = round(tables[0].max(axis=None), 6)
    notes = ["Levels reached, on average." if top > 1 else "Probability of being abnormal."]
    notes += ["Grey: not measured."] + ["No order is established."] * (not model.has_order_)
    notes += [f"\nNot in these views: {', '.join(unseen)}."] * bool(unseen)
    lines = [",\n".join(own).capitalize() for own in batched(views, abreast, strict=False)]
    centres = _VIEW * (np.array([divmod(i, abreast)[::-1] for i in range(len(views))]) + 0.5)
    cell = _VIEW * [abreast, len(lines)] + _GAP
    width, height = cell * [len(stages), len(tables)] - _GAP
    inch = max(850, width / 6.2, height / 8)

    with style.canvas(model, ax, (max(width / inch + 1, 4.5), height / inch + 1.2)) as ax:
        for row, (title, table) in enumerate(zip(subtypes, tables, strict=True)):
            for column, stage in enumerate(stages):
                reached = table.loc[stage].to_dict()
                painted = _paint(
                    ax, [*views.values()], centres + cell * [column, row], reached, top
                )
            middle = cell[1] * (row + 0.5) - _GAP / 2
            ax.text(
                width, middle, title.replace(" (", "\n("), rotation=-90, va="center", ma="center"
            )
        ax.set(xlim=(0, width), ylim=(height, 0), aspect=1, frame_on=False)
        across = cell[0] * (np.arange(len(stages)) + 0.5) - _GAP / 2
        down = np.add.outer(cell[1] * np.arange(len(tables)), centres[::abreast, 1])
        ax.set_xticks(across, [f"Stage {stage}" for stage in stages])
        ax.set_yticks(down.ravel(), lines * len(tables), size=6.5)
        ax.tick_params(length=0, labeltop=True, labelbottom=False)
        bar = ax.inset_axes((0.25, -0.14 * inch / height, 0.5, 0.07 * inch / height))
        ticks = np.linspace(0, top, max(3, int(top) + 1))
        ax.figure.colorbar(painted, bar, orientation="horizontal", ticks=ticks)
        bar.set_xlabel(" ".join(notes), size=7)
        bar.tick_params(labelsize=7)
    return ax
