"""The second step of a fit: from a checked table to adjusted biomarkers and their events."""

from collections import defaultdict
from copy import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ebmlib.core.scaling import CONTROL, PATIENT, canonical_order
from ebmlib.errors import InputError, Problems, map_all
from ebmlib.joint.scaling import means_by
from ebmlib.models import levels, screening
from ebmlib.models.preprocessing import Recipe, Site, preprocess, regress, terms_of, undeclared
from ebmlib.models.training_table import TrainingTable
from ebmlib.readers.identity import MIN_SHARING

_FALSE_ALARMS = 0.001  # the chance, for a whole table, of asking about a true amount
_MOST_SITES = 100  # more than even the largest studies have
_ENOUGH_CONTROLS = 5000  # to tell sites from amounts; more only take longer
_DOUBT = 0.05  # the usual p-value, under which a small site can't be taken for an average one


def transform(training: TrainingTable, screened: bool) -> TrainingTable:
    """The table as a model learns from it. A study's is `screened` already, when it is read."""
    if not screened:  # first, so that a wild value steers no adjustment
        wild = screening.wild_values(training.table, training.recipes, training.groups == CONTROL)
        training.table = screening.without(training.table, wild)
        training.n_wild = wild.sum()[wild.any()].to_dict()
    _adjust(training)
    training.values = preprocess(training.recipes, training.table)
    map_all(partial(_check_biomarker, training), range(len(training.values)))
    training = _in_canonical_order(replace(training, directions=levels.directions(training)))
    for index in range(len(training.values)):
        training.events += levels.find_events(training, index)
    return training


def _chance_of_steps(recipe: Recipe, controls: pd.DataFrame, name: Any) -> float:
    """The F test of an offset for each number, against a smooth curve through them."""
    controls = controls.dropna(subset=recipe.inputs)
    controls = controls.iloc[:: len(controls) // _ENOUGH_CONTROLS + 1]
    amount, values = controls[name].to_numpy(), recipe.unadjusted(controls)
    if not 3 <= (count := len(np.unique(amount))) <= len(controls) / 2:
        return 1
    powers = np.vander(stats.zscore(amount), min(count // 3, 3) + 1)
    curve = np.hstack([*terms_of(controls[list(recipe.adjust_for)]), powers])
    steps = np.hstack([curve, amount[:, None] == np.unique(amount)])
    used = regress(steps, values)[1]
    designs, values = (curve[used], steps[used]), values[used]
    smooth, stepped = (np.var(values - own @ np.linalg.lstsq(own, values)[0]) for own in designs)
    added, left = np.diff([*map(np.linalg.matrix_rank, designs), len(values)])
    if not (added and left) or smooth <= 1.1 * stepped:  # then either reading gives the same
        return 1
    return float(stats.f.sf((smooth - stepped) / added, added, left, 0, stepped / left or 1e-300))


def _check_amount(cells: pd.Series, recipes: list[Recipe], controls: pd.DataFrame) -> None:
    """Ask what a covariate's numbers are, if the controls differ by them as they would by site."""
    name, counts = cells.name, cells.value_counts()
    # A gene's copies are 0, 1 and, much more rarely, 2.
    is_gene = set(counts.index) == {0, 1, 2} and counts[2] < min(counts[0], counts[1]) * 2 / 3
    if is_gene or len(counts) > min(counts.sum() / 4, _MOST_SITES):
        return
    users = [recipe for recipe in recipes if name in recipe.adjust_for]
    if any(_chance_of_steps(own, controls, name) < _FALSE_ALARMS / len(users) for own in users):
        raise InputError(
            f"Column {name!r} holds numbers, but the controls differ by them as they would by "
            f'site. Under [covariates.{name}], state type = "category" or type = "number". For an '
            f'estimator, make the column categorical, or add "amounts": [{name!r}] to the steps.'
        )


def _adjust(training: TrainingTable) -> None:
    """Fit the recipes on the controls' first visits.

    A site with too few controls for an offset gets the average one, if they bear that out.
    """
    table, controls = training.table.iloc[training.firsts], training.normal[training.firsts]
    for name in undeclared(training.recipes):
        if table[name].dtype == float:
            _check_amount(table[name], training.recipes, table[controls])
    squares: dict[Site, list[float]] = defaultdict(list)  # of a small site's z, by biomarker

    def fitted(recipe: Recipe) -> Recipe:
        own = {site: rows[controls[rows]] for site, rows in recipe.sites(table).items()}
        small = {site: rows for site, rows in own.items() if len(rows) < MIN_SHARING}
        used = np.setdiff1d(np.flatnonzero(controls), np.concatenate([[-1], *small.values()]))
        recipe = recipe.fit(table.iloc[used]).with_offsets(dict.fromkeys(small, 0))
        for site, rows in small.items():
            z = (recipe.apply(table.iloc[rows]) - recipe.control_mean) / (recipe.control_sd or 1)
            squares[site].append(z.sum() ** 2 / len(z) if len(z) else np.inf)
        return recipe

    training.recipes, problems = map_all(fitted, training.recipes), Problems()
    for (name, level), own in squares.items():
        if stats.chi2.sf(sum(own), len(own)) < _DOUBT / len(squares):
            problems.add(
                f"Column {name!r}: {level!r} has under {MIN_SHARING} measured controls, too few "
                "for an offset, and they don't show it to be like the other sites. Merge it with "
                f"one that it is like, or add missing = [{level!r}] under [covariates.{name}]."
            )
    problems.check()
    training.notes += [
        f"Some categories of {name!r} have under {MIN_SHARING} controls, so get the average offset."
        for name in sorted({name for name, _ in squares})
    ]


def _check_biomarker(training: TrainingTable, index: int) -> None:
    name, seen = training.recipes[index].column, ~np.isnan(training.values[index])
    values, groups = training.values[index, seen], training.groups
    if not seen.any():
        raise InputError(f"Biomarker {name!r} is empty. Fill it in, or leave it out.")
    if np.ptp(values) <= 1e-12 * np.abs(values).max():
        raise InputError(f"Biomarker {name!r} is constant. Leave it out.")
    for group, members in ((CONTROL, "controls"), (PATIENT, "patients")):
        if group in groups and (count := np.sum(groups[seen] == group)) < 2:
            raise InputError(f"Biomarker {name!r} is measured in {count} {members}, and needs 2.")


def _in_canonical_order(training: TrainingTable) -> TrainingTable:
    """Biomarkers and measured subjects in an order that the data set, whatever the caller's was."""
    subject, years, _ = training.visits
    values = means_by(training.scaled.values * (1 + years), subject)
    strata = training.groups + np.where(training.subset, 0, PATIENT + 1)  # the subset first
    markers, subjects = canonical_order(values, strata[training.firsts])
    if (empty := np.isnan(values[:, subjects]).all(axis=0)).any():
        training.notes.append(f"{empty.sum()} subjects have no measurement, so they get no stage.")
    if training.subset[training.firsts[subjects[~empty]]].sum() < 2:
        raise InputError("subset selects fewer than 2 subjects who have any measurement.")
    recipes, directions = [training.recipes[own] for own in markers], training.directions[markers]
    ordered = replace(
        training, recipes=recipes, values=training.values[markers], directions=directions
    )
    return ordered.only(subjects[~empty])
