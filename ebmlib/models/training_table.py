"""The first step of a fit: a caller's rows, checked against the model's settings."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from ebmlib.core.scaling import CONTROL, INTERMEDIATE, PATIENT, Scaled, scale
from ebmlib.errors import InputError, map_all, quoted
from ebmlib.joint.scaling import scale_any
from ebmlib.joint.subjects import UNKNOWN, Schedule
from ebmlib.models import inputs
from ebmlib.models.preprocessing import Event, Recipe, preprocess, undeclared
from ebmlib.models.staging import Staging
from ebmlib.readers.identity import MIN_SHARING, numbers_are_labels

_MOST_STRAYS = 0.1  # of rows. To blank more would be a loss of data, so they are refused.
SIGNS = {"up": 1, "down": -1, 1: 1, -1: -1, None: 0}


@dataclass
class TrainingTable:
    """A subject's rows stand together, the earliest first. `transform` adds the last fields."""

    table: pd.DataFrame  # the raw inputs
    rows: np.ndarray  # each row's position in the caller's table
    labels: np.ndarray  # its diagnosis as given, or None
    groups: np.ndarray  # its own, or else its subject's nearest; with no diagnoses, intermediate
    subset: np.ndarray
    visits: Schedule
    recipes: list[Recipe]
    directions: np.ndarray  # 1, -1, or 0 to infer it
    notes: list[str] = field(default_factory=list)  # on what is left out or in doubt
    values: np.ndarray = field(default_factory=lambda: np.empty(0))  # (biomarkers, rows)
    events: list[Event] = field(default_factory=list)  # by biomarker
    n_wild: dict[Any, int] = field(default_factory=dict)  # by column: the values left out

    @property
    def names(self) -> list[Any]:
        return [recipe.column for recipe in self.recipes]

    @property
    def event_names(self) -> list[Any]:
        return [event.name for event in self.events]

    @property
    def schedule(self) -> Schedule | None:
        """The visits, if anyone has several."""
        return None if self.visits.is_first.all() else self.visits

    @property
    def firsts(self) -> np.ndarray:
        """Each subject's first row."""
        return np.flatnonzero(self.visits.is_first)

    @property
    def diagnosed(self) -> bool:
        return CONTROL in self.groups

    @property
    def worst(self) -> np.ndarray:
        """Each subject's worst group."""
        return np.maximum.reduceat(self.groups, self.firsts)

    @property
    def normal(self) -> np.ndarray:
        """The first visits that stand for normal: the controls' or, with no diagnoses, all."""
        return np.asarray(self.visits.is_first & (self.groups == self.groups.min()))

    @cached_property
    def scaled(self) -> Scaled:
        return scale_any(self.values, self.groups, self.directions, self.schedule)

    def staging(self, *fit: Any) -> Staging:
        """From the distributions, orders and shares that were fitted to this table."""
        return Staging(self.recipes, self.scaled.centre, self.scaled.unit, self.events, *fit)

    def only(self, subjects: np.ndarray) -> TrainingTable:
        """These subjects' rows, in this order."""
        rows, visits = self.visits.rows_of(subjects)
        own = {name: getattr(self, name)[rows] for name in ("rows", "labels", "groups", "subset")}
        table, values = self.table.iloc[rows], self.values.take(rows, axis=1)
        return replace(self, table=table, values=values, visits=visits, **own)

    def take(self, subjects: np.ndarray) -> TrainingTable:
        """These subjects alone, with the adjustments fitted again on their controls."""
        own = self.only(subjects)
        if not any(recipe.adjust_for for recipe in own.recipes):
            return own
        controls = own.table[own.normal]
        recipes = [recipe.fit(controls, strict=False) for recipe in own.recipes]
        return replace(own, recipes=recipes, values=preprocess(recipes, own.table, strict=False))

    def resample(self, rng: np.random.Generator) -> TrainingTable:
        """Subjects drawn with replacement within each diagnostic group, some in the subset."""
        strata = [np.flatnonzero(self.worst == group) for group in np.unique(self.worst)]
        while True:
            drawn = np.concatenate([rng.choice(members, len(members)) for members in strata])
            if self.subset[self.firsts[drawn]].any():
                return self.take(drawn)


def _groups(labels: np.ndarray, subject: np.ndarray, model: Any) -> np.ndarray:
    """Each row's group, or UNKNOWN if its diagnosis is blank."""

    def members(group: str) -> np.ndarray:
        wanted = inputs.as_list(getattr(model, group))
        found = inputs.has_label(labels, wanted)
        if (count := len(np.unique(subject[found]))) < inputs.MIN_GROUP:
            raise InputError(
                f"The {group} group ({quoted(wanted)}) has {count} subjects, and needs at least "
                f"{inputs.MIN_GROUP}. The labels found are {quoted(pd.unique(labels[~blank]))}. "
                "Only the joint model can do without diagnoses."
            )
        return found

    blank = pd.isna(labels) | inputs.has_label(labels, "")
    controls, patients = map_all(members, ["control", "patient"])
    if (controls & patients).any():
        raise InputError("One label stands for both the control and the patient group.")
    return np.select([blank, controls, patients], [UNKNOWN, CONTROL, PATIENT], INTERMEDIATE)


def _directions(directions: Any, names: list[Any]) -> np.ndarray:
    """Names are matched as text, which is how a model file keeps them."""
    given = {} if directions is None else directions
    pairs = given.items() if hasattr(given, "items") else zip_longest(names, given)
    stated, texts = {str(name): way for name, way in pairs}, list(map(str, names))
    if unknown := stated.keys() - texts:
        raise InputError(f"directions names {quoted(unknown)}, which the table doesn't hold.")
    if unknown := set(stated.values()) - SIGNS.keys():
        raise InputError(f"A direction is 'up' or 'down', not {quoted(unknown)}.")
    return np.array([SIGNS[stated.get(name)] for name in texts])


def _is_category(cells: pd.Series) -> bool:
    """Two numbers fit alike as a slope or as offsets, and offsets don't guess at a third."""
    is_pair = cells.nunique() == 2 and set(cells.dropna()) != {0, 1}
    return is_pair or not is_numeric_dtype(cells) or numbers_are_labels(cells.name, cells)


def _set_types(training: TrainingTable) -> None:
    """Numbers become floats, and categories objects.

    A category that hardly anyone shares is a stray. It may be free text, so it counts as blank.
    """
    table, subject = training.table, training.visits.subject
    sites = [name for name in undeclared(training.recipes) if _is_category(table[name])]
    others = table.columns.drop(sites)
    table[others] = np.transpose(map_all(lambda name: inputs.numbers(table, name), others))
    for name in sites:
        levels = inputs.folded(table[name])
        rare = np.asarray(inputs.count_people(levels, subject).reindex(levels) < MIN_SHARING)
        if rare.mean() > _MOST_STRAYS:
            raise InputError(
                f"Too few people share each value of {name!r} to adjust for it, and the model "
                "would single them out. Adjust for less, or merge small categories."
            )
        table[name] = table[name].astype(object).mask(rare)
        for recipe in training.recipes:
            if rare.any() and name in recipe.adjust_for:
                recipe.strays.append(name)


def _check_alignment(training: TrainingTable, by_place: np.ndarray) -> None:
    """After `reset_index` on one side, the labels still match, but no longer mean the same rows."""
    values = training.table[training.names].to_numpy().T
    fits = [scale(values, own, np.ones(1)).separation for own in (training.groups, by_place)]
    if np.abs(fits[1]).sum() > 1.5 * np.abs(fits[0]).sum():  # further apart than chance puts them
        raise InputError(
            "X and the diagnosis have their index in different orders, and fit each other far "
            "better by position than by index. If one was renumbered, pass diagnosis.to_numpy()."
        )


def check(model: Any, X: Any, y: Any, subset: Any, subject: Any, years: Any) -> TrainingTable:
    """The arguments of `fit` as one table, without the subjects who have no diagnosis."""
    table, steps = inputs.as_table(X), model.biomarkers
    if not isinstance(steps, Mapping):
        steps = {name: {} for name in (table if steps is None else steps)}
    if min(len(steps), len(table)) < 2:  # in the words that scikit-learn's checks look for
        found = f"{len(steps)} feature(s) and {len(table)} sample(s)"
        raise InputError(f"An order needs at least two biomarkers, and many rows. X has {found}.")
    recipes = [Recipe.from_steps(*item) for item in steps.items()]
    table = inputs.match_columns(table, [name for own in recipes for name in own.inputs])

    timed = subject is not None or years is not None
    rows, visits = inputs.read_histories(X, subject, years) if timed else inputs.one_row_each(X)
    labels, groups = np.full(len(rows), None), np.full(len(rows), INTERMEDIATE)
    if y is not None:
        labels = inputs.per_row(y, X, "diagnosis")[rows]
        own = _groups(labels, visits.subject, model)
        by_subject = pd.Series(own).mask(own == UNKNOWN).groupby(visits.subject)
        groups = by_subject.ffill().fillna(by_subject.bfill()).fillna(UNKNOWN).to_numpy(int)
        visits = visits._replace(diagnoses=np.where(visits.is_first, groups, own))
    mask, kept = inputs.as_mask(subset, X, "subset")[rows], groups != UNKNOWN
    if (np.diff(mask) & ~visits.is_first[1:]).any():
        raise InputError("subset must be the same in all of a subject's rows.")

    by_row = table.take(rows[kept]), rows[kept], labels[kept], groups[kept], mask[kept]
    directions = _directions(model.directions, list(steps))
    training = TrainingTable(*by_row, visits.take(kept), recipes, directions)
    if count := visits.is_first[~kept].sum():
        training.notes.append(f"{count} subjects have no diagnosis, and are left out of the fit.")
    _set_types(training)
    if inputs.is_reordered(y, X):
        _check_alignment(training, _groups(y.to_numpy()[rows], visits.subject, model)[kept])
    return training
