"""The screen of a training table, which comes before anything is estimated from it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.models.preprocessing import Recipe
from ebmlib.readers.plausibility import Role, stands_apart

COVARIATE = Role(highest_score=40)  # years of schooling can be 0, and an age can't


def roles(recipes: list[Recipe]) -> dict[Any, Role]:
    """How each input is screened, if it holds numbers."""
    found = {name: COVARIATE for recipe in recipes for name in recipe.inputs}
    found |= {recipe.column: Role(logged=recipe.log) for recipe in recipes}
    uncoded = {name for recipe in recipes for name in recipe.no_codes}
    return {name: role._replace(coded=name not in uncoded) for name, role in found.items()}


def _is_group(rows: np.ndarray, controls: np.ndarray, sites: pd.DataFrame) -> bool:
    """Whether disease or a site, and not a slip, sets these rows apart."""
    of_controls = rows[controls].sum() / max(controls.sum(), 1)
    by_disease = rows.mean() >= 0.05 and (of_controls < rows.mean() / 10 or of_controls > 0.5)
    by_site = any(
        (pd.Series(rows).groupby(site.to_numpy()).transform("mean")[rows] > 0.5).mean() > 0.9
        for _, site in sites.items()
    )
    return bool(by_disease or by_site)


def wild_values(
    table: pd.DataFrame, recipes: list[Recipe], controls: np.ndarray, covariates: Iterable[str] = ()
) -> pd.DataFrame:
    """Where the recipes' numeric inputs, and any other `covariates`, stand apart."""
    known = dict.fromkeys(covariates, COVARIATE) | roles(recipes)
    numeric = table.select_dtypes("number")
    adjusters = {name for recipe in recipes for name in recipe.adjust_for}
    sites = table[[name for name in table if name in adjusters and name not in numeric]]
    positive = {name for own in recipes for name in (own.log and own.column, own.divide_by) if name}
    wild = {}
    for name in numeric.columns.intersection(list(known)):
        values = numeric[name].to_numpy(float, na_value=np.nan)
        seen = ~np.isnan(values)
        is_real = partial(_is_group, controls=controls[seen], sites=sites[seen])
        wild[name] = seen.copy()
        wild[name][seen] = stands_apart(values[seen], known[name], is_real)
        if name in positive:  # the others are refused, since they may be below an assay's limit
            wild[name] &= values > 0
    return pd.DataFrame(wild, table.index)
