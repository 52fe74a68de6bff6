"""Offsets for sites, scanners and other categories that a saved model has never seen."""

from copy import replace
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, Problems, quoted
from ebmlib.models.learned import Learned
from ebmlib.models.preprocessing import Recipe
from ebmlib.readers.identity import singles_out
from ebmlib.readers.names import fold_text

MIN_CONTROLS = 10  # an offset's standard error is then a third of the controls' SD
NONE_NEW = "No offsets were set, since the model isn't adjusted for any category that is new here."


def control_labels(learned: Learned) -> list[Any]:
    """The diagnoses that meant a control in the training table."""
    if source := learned.source:
        return source.controls or source.layout.diagnoses[:1]  # which lists the controls' first
    control = learned.settings["control"]
    return list(control) if pd.api.types.is_list_like(control) else [control]


def are_controls(diagnosis: pd.Series, labels: list[Any]) -> np.ndarray:
    wanted = list(map(fold_text, labels))
    return np.asarray(diagnosis.notna() & diagnosis.astype(object).map(fold_text).isin(wanted))


def _unseen(recipe: Recipe, table: pd.DataFrame) -> dict[tuple[str, str], np.ndarray]:
    """For each new category in which this biomarker was measured, its rows."""
    measured = table[recipe.inputs].notna().all(axis=1).to_numpy()
    found: dict[tuple[str, str], np.ndarray] = {}
    for name in recipe.offsets:
        new = measured & np.isnan(recipe.offsets_for(table, name))
        if singles_out(table[name][new]):
            raise InputError(f"Column {name!r} has a new category for nearly every subject.")
        levels = table[name].astype(object).map(fold_text).to_numpy()
        found |= {(name, level): new & (levels == level) for level in sorted(set(levels[new]))}
    return found


def _with_offsets(recipe: Recipe, found: dict[tuple[str, str], float]) -> Recipe:
    offsets = {name: dict(known) for name, known in recipe.offsets.items()}
    for (name, level), offset in found.items():
        offsets[name][level] = float(offset)
    return replace(recipe, offsets=offsets)


def _skew(residuals: np.ndarray) -> float:
    """How far the mean lies above the middle half, for a file that has only the controls' median.

    The new controls' own median would be one person's value.
    """
    quarter = len(residuals) // 4
    return float(residuals.mean() - np.sort(residuals)[quarter:-quarter].mean())


def _adapted(
    recipe: Recipe, median: float, table: pd.DataFrame, controls: np.ndarray, problems: Problems
) -> Recipe:
    unseen = _unseen(recipe, table)
    counts = {key: int((rows & controls).sum()) for key, rows in unseen.items()}
    for (name, level), count in counts.items():
        if count < MIN_CONTROLS:
            problems.add(
                f"Column {name!r}: {quoted([level])} has {count} control(s) with "
                f"{recipe.column!r}, and its offset needs {MIN_CONTROLS}. Add controls from "
                "there, blank that biomarker in its rows, or leave them out."
            )
    if not counts or min(counts.values()) < MIN_CONTROLS:
        return recipe

    design = np.column_stack(list(unseen.values()))
    used = controls & design.any(axis=1)
    design = design[used].astype(float)
    values = _with_offsets(recipe, dict.fromkeys(unseen, 0.0)).apply(table[used])
    mean = recipe.control_mean
    if mean is None:
        mean = median + _skew(values - design @ np.linalg.lstsq(design, values, rcond=None)[0])
    shifts = np.linalg.lstsq(design, values - mean, rcond=None)[0]
    adapted = _with_offsets(recipe, dict(zip(unseen, shifts, strict=True)))
    added = [[name, level, count] for (name, level), count in counts.items()]
    return replace(adapted, new_sites=[*recipe.new_sites, *added])


def with_new_sites(learned: Learned, table: pd.DataFrame, controls: np.ndarray) -> Learned:
    """The model with offsets that put each new site's controls level with the training controls.

    `table` has the model's columns, and `controls` marks one row for each control. Slopes, known
    sites' offsets, distributions and order all stay.
    """
    staging, problems = learned.staging, Problems()
    recipes = [
        _adapted(recipe, median, table, controls, problems)
        for recipe, median in zip(staging.recipes, staging.centre, strict=True)
    ]
    problems.check()
    return replace(learned, staging=replace(staging, recipes=recipes))


def new_site_notes(recipes: list[Recipe]) -> list[str]:
    """A sentence for each site whose offsets were set after the fit."""
    counts: dict[tuple[str, str], list[int]] = {}
    for recipe in recipes:
        for name, level, count in recipe.new_sites:
            counts.setdefault((name, level), []).append(count)
    return [
        f"The offsets for {name} {quoted([level])} were set from "
        f"{' to '.join(map(str, sorted({min(own), max(own)})))} of its own controls, for "
        f"{len(own)} biomarker(s), which takes them to be as healthy as the training controls."
        for (name, level), own in counts.items()
    ]
