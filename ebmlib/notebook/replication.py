"""A saved model's order beside the one that a new cohort gives by itself."""

from copy import replace

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.evaluate.matching import match_orders, orders_of
from ebmlib.models.base import OrderModel
from ebmlib.notebook import per_subtype
from ebmlib.notebook.analysis import Analysis
from ebmlib.study.cohort import Cohort


def _on_the_saved_scale(cohort: Cohort, saved: OrderModel) -> Cohort:
    """With each biomarker that has `levels` divided and adjusted as the saved model does it.

    A level holds at the fitted controls' site, age and head size. Were those this cohort's, the
    same number would be another event.
    """
    values, markers = cohort.values.copy(), dict(cohort.study.biomarkers)
    reached = saved.events_["level"]
    for recipe in saved.recipes_:
        name, marker = recipe.column, markers[recipe.column]
        if not (marker.levels and (recipe.adjust_for or recipe.divide_by)):
            continue
        to_own_units = [
            level / recipe.natural(reached[event])
            for number, level in enumerate(marker.levels, 1)
            if level and (event := f"{name}:{number}") in reached
        ]
        adjusted = recipe.natural(recipe.apply(cohort.values, strict=False))
        values[name] = adjusted * next(iter(to_own_units), 1)
        plain: dict[str, object] = {"divide_by": None, "multiply_by": 1.0, "adjust_for": []}
        markers[name] = marker.model_copy(update=plain)
    return replace(
        cohort, study=cohort.study.model_copy(update={"biomarkers": markers}), values=values
    )


def own_fit(analysis: Analysis) -> OrderModel | None:
    """With a saved model, one with its levels and number of orders, fitted to this cohort alone."""
    if not analysis.saved:
        analysis.say("This run applies no saved model, so there is no second order to compare.")
        return None
    cohort = _on_the_saved_scale(analysis.cohort, analysis.saved)
    estimator, count = cohort.model(analysis.saved.kind), len(analysis.saved.subtypes_)
    if count > 1:
        estimator.set_params(n_subtypes=count)
    try:
        return analysis.fit(estimator, cohort)
    except InputError as error:
        analysis.skip(f"This cohort has no order of its own to compare with the saved one. {error}")
        return None


def positions(analysis: Analysis, own: OrderModel) -> pd.DataFrame:
    """Each event's place in both orders, with its intervals."""
    saved = analysis.model
    matches = match_orders(orders_of(saved), orders_of(own))
    tables = []
    for first, second, _ in matches:
        sides = {"saved_": saved.subtypes_[first], "own_": own.subtypes_[second]}
        parts = [one.summary_.filter(like="position").add_prefix(key) for key, one in sides.items()]
        table = pd.concat(parts, axis=1, join="inner")
        tables.append(table.rename(index=analysis.event_labels(saved)))
    return per_subtype.stack(tables)


def subtypes(analysis: Analysis, own: OrderModel) -> pd.DataFrame:
    """Each saved subtype beside the nearest of this cohort's own."""
    saved = analysis.model
    ours, theirs = (per_subtype.shares(model).filter(like="share") for model in (saved, own))
    _, matched, distances = zip(*match_orders(orders_of(saved), orders_of(own)), strict=True)
    theirs = theirs.iloc[list(matched)].set_axis(ours.index)
    table = ours.add_prefix("saved_").join(theirs.add_prefix("own_"))
    return table.assign(kendall_distance=distances)
