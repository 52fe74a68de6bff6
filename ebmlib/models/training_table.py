"""A checked training table, and the resamples and folds that are cut from it."""

from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.core.scaling import CONTROL, INTERMEDIATE, PATIENT, Scaled, canonical_order, scale
from ebmlib.errors import InputError, Problems, quoted
from ebmlib.models import categories, levels, screening
from ebmlib.models.inputs import (
    as_mask,
    as_table,
    check_one_row_each,
    folded,
    is_labelled,
    match_columns,
    numbers,
    per_row,
)
from ebmlib.models.preprocessing import Recipe
from ebmlib.models.units import without
from ebmlib.readers.identity import MIN_SHARING, numbers_are_labels
from ebmlib.readers.names import fold_text
from ebmlib.readers.plausibility import Range, outline

MIN_GROUP = 5  # controls, and patients. With fewer, resamples agree for lack of choice.
_SIGNS = {"up": 1, "down": -1, 1: 1, -1: -1, None: 0}


@dataclass(frozen=True)
class TrainingTable:
    """Rows and biomarkers are in an order that the data set, whatever the caller's was."""

    table: pd.DataFrame
    rows: np.ndarray  # each row's position in the caller's table
    groups: np.ndarray
    subset: np.ndarray
    recipes: list[Recipe]
    directions: np.ndarray
    values: np.ndarray  # (biomarkers, subjects), after preprocessing
    events: list[levels.Event]  # by biomarker
    level_notes: list[str]  # on each level that is dropped, or of little use
    n_wild: dict[Any, int]  # by column: the values that the screen left out
    notes: list[str]  # on the rows that are left out, or whose diagnosis is in doubt

    def take(self, indices: np.ndarray) -> TrainingTable:
        """These rows alone, with the adjustments fitted again on their controls."""
        table, groups = self.table.iloc[indices], self.groups[indices]
        recipes, values = list(self.recipes), self.values[:, indices]
        for index, recipe in enumerate(recipes):
            if recipe.adjust_for:
                recipes[index] = recipe.fit(table[groups == CONTROL], strict=False)
                values[index] = recipes[index].apply(table, strict=False)
        rows, subset = self.rows[indices], self.subset[indices]
        return replace(
            self,
            table=table,
            rows=rows,
            groups=groups,
            subset=subset,
            recipes=recipes,
            values=values,
        )

    def resample(self, rng: np.random.Generator) -> TrainingTable:
        """Rows drawn with replacement within each diagnostic group, some of them in the subset."""
        strata = [np.flatnonzero(self.groups == group) for group in np.unique(self.groups)]
        while True:
            rows = np.concatenate([rng.choice(members, len(members)) for members in strata])
            if self.subset[rows].any():
                return self.take(rows)

    @property
    def names(self) -> list[Any]:
        return [recipe.column for recipe in self.recipes]

    @property
    def event_names(self) -> list[Any]:
        return [event.name for event in self.events]

    def scaled(self) -> Scaled:
        return scale(self.values, self.groups, self.directions)

    def ranges(self) -> list[tuple[Any, Range]]:
        """An outline of each numeric input, against which new tables are checked."""
        columns = dict.fromkeys(
            name for recipe in self.recipes for name in recipe.inputs if name not in recipe.offsets
        )
        roles = screening.roles(self.recipes)
        return [
            (name, outline(numbers(self.table, name), self.groups, roles[name])) for name in columns
        ]


def _groups(diagnosis: np.ndarray, control: Any, patient: Any) -> np.ndarray:
    labels, problems = pd.Series(diagnosis, dtype=object), Problems()
    groups = np.full(len(labels), INTERMEDIATE)
    for group, name, wanted in ((CONTROL, "control", control), (PATIENT, "patient", patient)):
        wanted = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
        members = folded(labels).isin(list(map(fold_text, wanted))).to_numpy()
        if members.sum() < MIN_GROUP:
            problems.add(
                f"The {name} group ({quoted(wanted)}) has {members.sum()} subjects, and needs at "
                f"least {MIN_GROUP}. The labels found are {quoted(labels.dropna().unique())}."
            )
        if (groups[members] != INTERMEDIATE).any():
            problems.add("One label stands for both the control and the patient group.")
        groups[members] = group
    problems.check()
    return groups


def _label_notes(others: np.ndarray) -> list[str]:
    """One other label is the intermediate group. More, or a rare one, may be mistyped."""
    counts = folded(others).value_counts().sort_index()
    if len(counts) <= 1 and (counts >= MIN_GROUP).all():
        return []
    found = [f"{quoted([label])} ({n})" for label, n in counts.items() if n >= MIN_SHARING]
    if rare := counts[counts < MIN_SHARING].sum():
        found.append(f"rare labels ({rare})")
    return [
        "These diagnoses are neither the controls' nor the patients', and count as intermediate: "
        f"{', '.join(found)}. Check them for typing errors."
    ]


def _screened(
    table: pd.DataFrame, recipes: list[Recipe], controls: np.ndarray
) -> tuple[pd.DataFrame, dict[Any, int], list[Any]]:
    """Sites as text, with wild values and stray categories blank; and the columns with each."""
    table, problems = table.copy(deep=False), Problems()
    for name in dict.fromkeys(
        name for own in recipes for name in own.inputs if name not in own.adjust_for
    ):
        with problems.gather():
            table[name] = numbers(table, name)
    problems.check()
    for name in categories.undeclared(table, recipes):
        numbers(table, name)
        if numbers_are_labels(name, table[name]):
            table[name] = table[name].astype(object)
    wild = screening.wild_values(table, recipes, controls)
    table, with_strays = without(table, wild), []
    for name in categories.undeclared(table, recipes):
        if categories.is_pair(table[name]):
            table[name] = table[name].astype(object)
    for name, labels in table.select_dtypes(exclude=["number", "bool"]).items():
        if (rare := categories.strays(labels)).any():
            table[name] = labels.astype(object).mask(rare)
            with_strays.append(name)
    return table, {name: int(count) for name, count in wild.sum().items() if count}, with_strays


def _directions(directions: Any, names: list[Any]) -> np.ndarray:
    if directions is None:
        directions = {}
    if not isinstance(directions, Mapping | pd.Series):
        if len(directions) != len(names):
            raise InputError(f"directions must hold one entry for each of {len(names)} biomarkers.")
        directions = zip(names, directions, strict=True)
    stated = dict(directions)
    if unknown := [name for name in stated if name not in names]:
        raise InputError(f"directions names {quoted(unknown)}, which the table doesn't hold.")
    if unknown := [value for value in stated.values() if value not in _SIGNS]:
        raise InputError(f"A direction is 'up' or 'down', not {quoted(unknown)}.")
    return np.array([_SIGNS[stated.get(name)] for name in names])


def _check_marker(name: Any, values: np.ndarray, groups: np.ndarray) -> None:
    seen = ~np.isnan(values)
    if not seen.any():
        raise InputError(f"Biomarker {name!r} is empty. Fill it in, or leave it out.")
    if np.ptp(values[seen]) <= 1e-12 * np.abs(values[seen]).max():
        raise InputError(f"Biomarker {name!r} is constant. Leave it out.")
    for group, members in ((CONTROL, "controls"), (PATIENT, "patients")):
        if (count := np.sum(seen & (groups == group))) < 2:
            raise InputError(
                f"Biomarker {name!r} is measured in {count} {members}, and needs at least 2. "
                "Leave it out."
            )


def _check_alignment(by_label: Scaled, by_place: Scaled) -> None:
    """After `reset_index` on one side, the labels still match, but no longer mean the same rows."""
    if np.abs(by_place.separation).sum() > 1.5 * np.abs(by_label.separation).sum():
        raise InputError(
            "X and the diagnosis have their index in different orders, and fit each other far "
            "better by position than by index. If one was renumbered, pass diagnosis.to_numpy()."
        )


def check_training(
    X: Any,
    diagnosis: Any,
    subset: Any,
    control: Any,
    patient: Any,
    directions: Any,
    biomarkers: Mapping[Any, Mapping[str, Any]] | Sequence[Any] | None,
) -> TrainingTable:
    """Check a table for fitting, and report all of its problems together."""
    table = as_table(X)
    check_one_row_each(table.index)
    names = list(table.columns if biomarkers is None else biomarkers)
    if len(names) < 2:
        raise InputError(
            f"An order needs at least two biomarkers, and X has {len(names)} feature(s)."
        )
    steps = biomarkers if isinstance(biomarkers, Mapping) else {}
    recipes = [Recipe.from_steps(name, steps.get(name, {})) for name in names]
    table = match_columns(table, [name for recipe in recipes for name in recipe.inputs])
    labels = per_row(diagnosis, X, "diagnosis")
    mask, signs = as_mask(subset, X, "subset"), _directions(directions, names)
    diagnosed = np.flatnonzero(~folded(labels).isin([None, ""]))
    notes = []
    if n_unknown := len(table) - len(diagnosed):
        notes.append(f"{n_unknown} subjects have no diagnosis, and are left out of the fit.")
    table, labels, mask = table.iloc[diagnosed], labels[diagnosed], mask[diagnosed]
    groups = _groups(labels, control, patient)
    notes += _label_notes(labels[groups == INTERMEDIATE])
    controls = groups == CONTROL
    table, n_wild, with_strays = _screened(table, recipes, controls)

    values, problems = np.empty((len(names), len(table))), Problems()
    for name in categories.undeclared(table, recipes):
        with problems.gather():
            categories.check_amount(name, recipes, table, controls)
    for index, recipe in enumerate(recipes):
        with problems.gather():
            strays = [name for name in recipe.adjust_for if name in with_strays]
            recipes[index] = categories.adjusted(replace(recipe, strays=strays), table, controls)
            values[index] = recipes[index].apply(table)
            _check_marker(recipe.column, values[index], groups)
    problems.check()
    categories.check_small_sites(recipes, table, controls)
    scaled = scale(values, groups, signs)
    stated = [levels.stated_levels(recipe, steps.get(recipe.column, {})) for recipe in recipes]
    if any(each.levels for each in stated):
        rises = scaled.separation * np.sign(scaled.unit)
        signs = np.array(list(map(levels.direction, names, stated, signs, rises, strict=True)))
        scaled = scale(values, groups, signs)
    if is_labelled(X) and is_labelled(diagnosis) and not X.index.equals(diagnosis.index):
        by_place = scale(values, _groups(diagnosis.to_numpy()[diagnosed], control, patient), signs)
        _check_alignment(scaled, by_place)

    strata = np.where(
        mask, groups, groups + PATIENT + 1
    )  # the subset first, and each part by group
    markers, rows = canonical_order(scaled.values, strata)
    rows = rows[~np.isnan(values[:, rows]).all(axis=0)]
    if n_empty := len(table) - len(rows):
        notes.append(f"{n_empty} subjects have no measurement, so they get no stage.")
    if mask[rows].sum() < 2:
        raise InputError("subset selects fewer than 2 subjects who have any measurement.")
    found = [
        levels.find_events(stated[index], recipes[index], scaled, index, table, groups)
        for index in markers
    ]
    events = [event for own, _ in found for event in own]
    if clashes := [event.name for event in events if event.condition and event.name in names]:
        raise InputError(
            f"{quoted(clashes)} names both a biomarker and a level. Rename the column."
        )
    return TrainingTable(
        table.iloc[rows],
        diagnosed[rows],
        groups[rows],
        mask[rows],
        [recipes[index] for index in markers],
        signs[markers],
        np.ascontiguousarray(values[markers][:, rows]),
        events,
        [note for _, own in found for note in own],
        n_wild,
        notes,
    )
