"""Offsets for sites, scanners and other categories that are new to a saved model."""

from copy import replace
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.core.scaling import typical
from ebmlib.errors import InputError, Problems, quoted
from ebmlib.models.categories import strays
from ebmlib.models.inputs import folded
from ebmlib.models.learned import Learned
from ebmlib.models.preprocessing import Recipe, regress
from ebmlib.readers.identity import MIN_SHARING, PLACE, singles_out
from ebmlib.readers.names import fold_text

MIN_CONTROLS = 10  # an offset's standard error is then a third of the controls' SD
_MOST_DRIFT = 0.75  # in the controls' SDs. One site's controls differ less from sample to sample.
_FALSE_ALARMS = 0.001
NONE_NEW = "No offsets were set, since the model isn't adjusted for any category that is new here."


def control_labels(learned: Learned) -> list[Any]:
    """The diagnoses that meant a control in the training table."""
    if source := learned.study:
        return source.controls or source.layout.diagnoses[:1]  # which lists the controls' first
    control = learned.settings["control"]
    return list(control) if pd.api.types.is_list_like(control) else [control]


def are_controls(diagnosis: pd.Series, labels: list[Any]) -> np.ndarray:
    return np.asarray(folded(diagnosis).isin(list(map(fold_text, labels))))


def fitted_visit(learned: Learned) -> str | None:
    """The study's `fit_visit` as it applied to this model. Older files don't say."""
    if learned.outlook:
        return "all"
    return learned.study.fit_visit if learned.study else None


def control_rows(about: pd.DataFrame, labels: list[Any], lasting: bool) -> np.ndarray:
    """The baseline of each control. `about` may have each row's subject, months and diagnosis.

    A fit on the worst visits had only `lasting` controls, who never got worse.
    """
    diagnosis = about.get("diagnosis", pd.Series(None, about.index))
    controls = are_controls(diagnosis, labels)
    if "subject" not in about:
        return controls
    months = pd.to_numeric(about.get("months", pd.Series(0, about.index)), errors="coerce")
    visits = about.assign(months=months, later=months != 0).sort_values(["later", "months"])
    ill = about["subject"][diagnosis.notna() & ~controls & lasting]
    first = ~visits["subject"].duplicated()[about.index]
    return np.asarray(controls & first & ~about["subject"].isin(ill), bool)


def _drifts(learned: Learned, controls: pd.DataFrame) -> pd.DataFrame:
    """For each biomarker and known category: its controls, and their mean in training SDs."""
    staging, rows = learned.staging, []
    for recipe, median, unit in zip(staging.recipes, staging.centre, staging.unit, strict=True):
        for name in recipe.offsets:
            mean = median if recipe.control_mean is None else recipe.control_mean
            scores = (recipe.apply(controls, strict=False) - mean) / (recipe.control_sd or unit)
            levels = folded(controls[name]).to_numpy()
            for level, own in pd.Series(scores, levels).dropna().groupby(level=0):
                rows.append((name, level, len(own), own[typical(own.to_numpy())].mean()))
    return pd.DataFrame(rows, columns=["name", "level", "count", "drift"])


def _namesakes(drifts: pd.DataFrame) -> list[tuple[str, str]]:
    """The known sites whose controls are here so unlike those in training that they are others."""
    if drifts.empty:
        return []
    squares = drifts["count"] * drifts["drift"] ** 2
    clear = squares > NormalDist().inv_cdf(_FALSE_ALARMS / 2 / len(drifts)) ** 2
    found = drifts[clear & (drifts["drift"].abs() > _MOST_DRIFT) & (drifts["count"] >= MIN_SHARING)]
    # A shifted site shifts both sexes too, so blame what explains most with the fewest categories.
    blamed = (squares - 4).clip(lower=0).groupby(drifts["name"]).sum().idxmax()
    return [(str(blamed), level) for level in sorted(set(found["level"][found["name"] == blamed]))]


def _numbered(recipes: list[Recipe]) -> list[str]:
    """The sites that go by number, as another cohort's may too. A sex of 1 or 2 is none."""
    known = {name: own for recipe in recipes for name, own in recipe.offsets.items()}
    return [
        name
        for name, own in known.items()
        if all(map(str.isdecimal, own)) and (len(own) > 2 or PLACE.search(name))
    ]


def check_known(
    learned: Learned, table: pd.DataFrame, about: pd.DataFrame, labels: list[Any]
) -> list[str]:
    """Refuse sites that only share their names with the model's. Gives notes on those in doubt."""
    lasting = fitted_visit(learned) in ("worst", None)
    drifts = _drifts(learned, table[control_rows(about, labels, lasting)])
    if found := _namesakes(drifts):
        raise InputError(
            f"Column {found[0][0]!r}: the controls of {quoted(level for _, level in found)} are "
            "unlike the training controls of that name, so the saved offsets don't fit them. If "
            "they are other sites, set their own with --new-sites, or in Python with_new_sites."
        )
    return [
        f"The numbers in {name!r} are taken to mean the training cohort's sites, and there are "
        "too few controls to check that. Another cohort's sites need --new-sites."
        for name in _numbered(learned.staging.recipes)
        if not (drifts["count"][drifts["name"] == name] >= MIN_SHARING).any()
    ]


def _forgetting(recipe: Recipe, sites: list[tuple[str, str]]) -> Recipe:
    offsets = {
        name: {level: own for level, own in known.items() if (name, fold_text(level)) not in sites}
        for name, known in recipe.offsets.items()
    }
    kept = [site for site in recipe.new_sites if tuple(site[:2]) not in sites]
    return replace(recipe, offsets=offsets, new_sites=kept)


def _unseen(recipe: Recipe, table: pd.DataFrame) -> dict[tuple[str, str], np.ndarray]:
    """For each new category in which this biomarker was measured, its rows."""
    measured = table[recipe.inputs].notna().all(axis=1).to_numpy()
    found: dict[tuple[str, str], np.ndarray] = {}
    for name in recipe.offsets:
        new = measured & np.isnan(recipe.offsets_for(table, name))
        if singles_out(table[name][new]):
            raise InputError(f"Column {name!r} has a new category for nearly every subject.")
        levels = folded(table[name]).to_numpy()
        new &= ~strays(table[name])
        found |= {(name, level): new & (levels == level) for level in sorted(set(levels[new]))}
    return found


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
    rare = [name for name in recipe.offsets if strays(table[name]).any()]
    recipe = replace(recipe, strays=list(dict.fromkeys([*recipe.strays, *rare])))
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
    values = recipe.with_offsets(dict.fromkeys(unseen, 0.0)).apply(table[used], strict=False)
    design, values = design[~np.isnan(values)], values[~np.isnan(values)]
    usual = regress(design, values)[1]
    design, values = design[usual], values[usual]
    mean = recipe.control_mean
    if mean is None:
        mean = median + _skew(values - design @ np.linalg.lstsq(design, values, rcond=None)[0])
    shifts = np.linalg.lstsq(design, values - mean, rcond=None)[0]
    adapted = recipe.with_offsets(dict(zip(unseen, shifts, strict=True)))
    added = [[name, level, count] for (name, level), count in counts.items()]
    return replace(adapted, new_sites=[*recipe.new_sites, *added])


def with_new_sites(learned: Learned, table: pd.DataFrame, controls: np.ndarray) -> Learned:
    """The model with offsets that put each new site's controls level with the training controls.

    `table` has the model's columns, and `controls` marks one row for each control. A site is new if
    its name is, if its controls show it, or if it goes by number. Nothing else is refitted.
    """
    staging, problems = learned.staging, Problems()
    drifts = _drifts(learned, table[controls])
    fewest = drifts.groupby(["name", "level"])["count"].min()
    numbered, enough = _numbered(staging.recipes), fewest.index[fewest >= MIN_CONTROLS]
    renewed = _namesakes(drifts) + [site for site in enough if site[0] in numbered]
    recipes = [
        _adapted(_forgetting(recipe, renewed), median, table, controls, problems)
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
