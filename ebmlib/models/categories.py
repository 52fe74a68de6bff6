"""Which of a training table's covariates are sites, and whether each site can have an offset."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from ebmlib.errors import InputError, quoted
from ebmlib.models.inputs import folded
from ebmlib.models.preprocessing import Recipe, regress, terms_of
from ebmlib.readers.identity import MIN_SHARING

type Sites = dict[tuple[str, str], np.ndarray]  # (covariate, category): its controls' rows
_FALSE_ALARMS = 0.001  # the chance, for a whole table, of asking about a true amount
_MOST_STRAYS = 0.1
_MOST_SITES = 100
_ENOUGH_CONTROLS = 5000  # to tell sites from amounts
_DOUBT = 0.05  # the p-value under which a small site can't be taken for an average one


def undeclared(table: pd.DataFrame, recipes: list[Recipe]) -> list[Any]:
    """The covariates whose numbers may name sites, since nothing says that they are amounts."""
    amounts = {name for own in recipes for name in (own.column, own.divide_by, *own.amounts)}
    names = dict.fromkeys(name for recipe in recipes for name in recipe.adjust_for)
    return [name for name in names if name not in amounts and is_numeric_dtype(table[name])]


def is_pair(values: pd.Series) -> bool:
    """Two numbers fit alike as a slope or as offsets, and offsets don't guess at a third."""
    return values.nunique() == 2 and not values.dropna().isin([0, 1]).all()


def strays(labels: pd.Series, subject: np.ndarray | None = None) -> np.ndarray:
    """The few rows whose category hardly anyone shares. It may be free text, and isn't saved."""
    sites = folded(labels)
    people = pd.Series(np.arange(len(labels)) if subject is None else subject)
    rare = np.asarray(sites.map(people.groupby(sites.to_numpy()).nunique()) < MIN_SHARING)
    return np.asarray(rare & (rare.mean() <= _MOST_STRAYS))


def small_sites(recipe: Recipe, table: pd.DataFrame, controls: np.ndarray) -> Sites:
    """The sites with too few controls for an offset, which would be noise, and tell of them."""
    found: Sites = {}
    measured = table[recipe.inputs].notna().all(axis=1).to_numpy()
    for name in recipe.adjust_for:
        if is_numeric_dtype(table[name]):
            continue
        sites = folded(table[name])
        counts = pd.Series(controls[measured]).groupby(sites.to_numpy()[measured]).sum()
        for level in counts.index[counts < MIN_SHARING]:
            found[name, level] = controls & measured & sites.isin([level]).to_numpy()
    return found


def adjusted(recipe: Recipe, table: pd.DataFrame, controls: np.ndarray) -> Recipe:
    """The recipe, fitted on the controls. A small site gets the average offset."""
    small = small_sites(recipe, table, controls)
    for name, level in small:
        if (folded(table[name]) == level).sum() < MIN_SHARING:
            raise InputError(
                f"Too few controls share each value of {name!r} to adjust for it, and the model "
                "would single them out. Adjust for less, or merge small categories."
            )
    recipe = recipe.fit(table[controls & ~np.any(list(small.values()), axis=0)])
    return recipe.with_offsets(dict.fromkeys(small, 0.0))


def check_small_sites(recipes: list[Recipe], table: pd.DataFrame, controls: np.ndarray) -> None:
    """Refuse a small site, unless it has controls and they bear out the average offset."""
    from scipy.stats import chi2

    scores: dict[tuple[str, str], list[float]] = {}
    for recipe in recipes:
        for site, rows in small_sites(recipe, table, controls).items():
            drifts = (recipe.apply(table[rows]) - recipe.control_mean) / (recipe.control_sd or 1)
            squared = drifts.sum() ** 2 / len(drifts) if len(drifts) else np.inf
            scores.setdefault(site, []).append(squared)
    unlike = [
        site for site, own in scores.items() if chi2.sf(sum(own), len(own)) < _DOUBT / len(scores)
    ]
    if unlike:
        name = unlike[0][0]
        levels = quoted((level for column, level in unlike if column == name), len(unlike))
        raise InputError(
            f"Column {name!r}: {levels} has under {MIN_SHARING} measured controls, too few to set "
            "an offset, and they don't show it to be like the other sites. Merge it with one that "
            f"it is like, or add missing = [{levels}] under [covariates.{name}], which leaves out "
            "the adjusted biomarkers there."
        )


def _chance_of_steps(recipe: Recipe, controls: pd.DataFrame, name: Any) -> float:
    """The p-value of an offset for each number, against a smooth curve through them."""
    from scipy.stats import f

    controls = controls.dropna(subset=recipe.inputs)
    controls = controls.iloc[:: len(controls) // _ENOUGH_CONTROLS + 1]
    count, values = controls[name].nunique(), recipe.unadjusted(controls)
    if not 3 <= count <= len(controls) / 2:
        return 1
    terms = terms_of(controls[list(recipe.adjust_for)])
    amount = terms[name].to_numpy()[:, 0]
    degree = min(count // 3, 3)
    powers = np.vander((amount - amount.mean()) / amount.std(), degree + 1)
    curve = np.hstack([*terms.values(), powers])
    steps = np.hstack([curve, amount[:, None] == np.unique(amount)])
    used = regress(steps, values)[1]
    fits = [np.linalg.lstsq(design[used], values[used]) for design in (curve, steps)]
    smooth, stepped = (
        np.sum((values[used] - design[used] @ fit[0]) ** 2)
        for design, fit in zip((curve, steps), fits, strict=True)
    )
    added, left = fits[1][2] - fits[0][2], used.sum() - fits[1][2]
    if not (added and left) or smooth <= 1.1 * stepped:  # then either reading gives the same
        return 1
    return float(f.sf((smooth - stepped) / added, added, left, scale=stepped / left or 1e-300))


def _is_count(values: pd.Series) -> bool:
    """As of a gene's copies: 0, 1 and, much more rarely, 2."""
    counts = values.value_counts().sort_index()
    return list(counts.index) == [0, 1, 2] and counts.iloc[2] < counts.iloc[:2].min() * 2 / 3


def check_amount(name: Any, recipes: list[Recipe], table: pd.DataFrame, controls: Any) -> None:
    """Ask what a covariate's numbers are, if the controls differ by them as they would by site."""
    if _is_count(table[name]) or table[name].nunique() > min(table[name].count() / 4, _MOST_SITES):
        return
    users = [recipe for recipe in recipes if name in recipe.adjust_for]
    for recipe in users:
        if _chance_of_steps(recipe, table[controls], name) < _FALSE_ALARMS / len(users):
            raise InputError(
                f"Column {name!r} holds {table[name].nunique()} different numbers, and "
                f"{recipe.column!r} doesn't follow them as it would an amount. If they name sites "
                f'or other categories, add type = "category" under [covariates.{name}]. If they '
                'are amounts, add type = "number". For an estimator, make the column categorical, '
                f'or add "amounts": [{name!r}] to the steps.'
            )
