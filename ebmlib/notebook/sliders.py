"""Sliders that change an imaginary person's biomarkers, and redraw their stage."""

import io
import math
from collections.abc import Callable
from html import escape
from typing import Any, NamedTuple

import ipywidgets as widgets
import pandas as pd
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ebmlib.models.preprocessing import Recipe
from ebmlib.notebook.analysis import Analysis
from ebmlib.plots.style import short

_MAX_SLIDERS, _STEPS = 20, 100
_NO_KERNEL = "The sliders need a running kernel. Run the notebook to use them."
# A widget dies with its kernel, and JupyterLab then shows an error where the saved output was.
_DEAD = (
    ".jp-OutputArea:has(.ebm-sliders-note) "
    ".jp-OutputArea-output.jupyter-widgets:not(:has(.ebm-sliders))"
)
_NOTE = (
    f"<style>{_DEAD} {{ display: none }} "
    ".jp-OutputArea:has(.ebm-sliders) .ebm-sliders-note { display: none }</style>"
    f'<p class="ebm-sliders-note">{_NO_KERNEL}</p>'
)


class _Control(NamedTuple):
    slider: Any
    scale: float  # from the person's raw value to the unit that the study names
    row: Any


def _control(analysis: Analysis, recipe: Recipe, person: dict[str, Any]) -> _Control:
    name, rows = recipe.column, analysis.X[analysis.members]
    values, scale = rows[name] * recipe.multiply_by, recipe.multiply_by
    if recipe.divide_by:
        values, scale = values / rows[recipe.divide_by], scale / person[recipe.divide_by]
    low, high = values.quantile([0.02, 0.98])
    if low == high:  # a rare sign
        low, high = values.min(), values.max()
    start = person[name] * scale
    is_score = high - low <= _STEPS and (values.dropna() % 1 == 0).all()
    slider = widgets.FloatSlider(
        low if pd.isna(start) else start,
        min=min(low, start),
        max=max(high, start),
        step=1 if is_score else (high - low) / _STEPS,
        readout_format=".0f" if is_score else ".3r",
        continuous_update=False,
        layout={"width": "15em"},
    )
    events = analysis.model.events_
    event = events.index[events["biomarker"] == name][0]
    rises = analysis.model.subtypes_[0].summary_.at[event, "direction"] == "up"
    worse = "higher" if rises else "lower"
    about = ", ".join(filter(None, [analysis.study.biomarkers[name].unit, f"{worse} is worse"]))
    label = widgets.HTML(
        f'<span class="tex2jax_ignore mathjax_ignore">{escape(short(analysis.labels[name]))}'
        f" <small>({escape(about)})</small></span>",
        layout={"width": "23em"},
    )
    return _Control(slider, scale, widgets.HBox([label, slider]))


def show(
    analysis: Analysis, person: dict[str, Any], draw: Callable[[Axes, dict[str, Any], str], object]
) -> None:
    """Sliders beside `draw(ax, person, title)`. With nobody at the notebook, nothing is shown."""
    if not analysis.interactive:
        return
    recipes = {recipe.column: recipe for recipe in analysis.model.recipes_}
    rows = analysis.X[analysis.members]
    names = [name for name in analysis.model.subtypes_[0].biomarkers_ if rows[name].nunique() > 1]
    names = names[:: max(1, math.ceil(len(names) / _MAX_SLIDERS))]
    controls = {name: _control(analysis, recipes[name], person) for name in names}
    picture = widgets.Image(format="png", layout={"width": "30em", "object_fit": "contain"})

    def redraw(_change: object = None) -> None:
        values = {name: own.slider.value / own.scale for name, own in controls.items()}
        figure, png = Figure(figsize=(4.2, 2.6)), io.BytesIO()
        title = "Synthetic person" if analysis.synthetic else "This person"
        draw(figure.subplots(), person | values, title)
        figure.savefig(png, dpi=200)
        picture.value = png.getvalue()

    redraw()
    for control in controls.values():
        control.slider.observe(redraw, "value")
    panel = widgets.VBox([control.row for control in controls.values()])
    box = widgets.HBox([panel, picture], layout={"flex_flow": "row wrap"}).add_class("ebm-sliders")
    display(box._repr_mimebundle_() | {"text/plain": ""}, raw=True)
    display({"text/html": _NOTE, "text/plain": _NO_KERNEL}, raw=True)
