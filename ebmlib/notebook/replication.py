"""A saved model's order beside the one that a new cohort gives by itself."""

from copy import replace

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.evaluate.matching import match_orders, orders_of
from ebmlib.evaluate.replication import OrderComparison
from ebmlib.models.base import OrderModel
from ebmlib.notebook import per_subtype
from ebmlib.notebook.analysis import Analysis
from ebmlib.notebook.findings.verdict import listed, unless_established
from ebmlib.study.cohort import Cohort

_OPENINGS = {
    "agrees": "This cohort's own order agrees with the saved one",
    "disagrees": "This cohort's own order disagrees with the saved one",
    "unclear": "This cohort neither confirms nor refutes the saved order",
}
_OPENINGS_FOR_SEVERAL = {
    "agrees": "This cohort's own subtypes agree with the saved ones",
    "disagrees": "This cohort's own subtypes disagree with the saved ones",
    "unclear": "This cohort neither confirms nor refutes the saved subtypes",
}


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


def _caveats(saved: OrderModel, own: OrderModel) -> list[str]:
    found = []
    for whose, model in (("the saved model's cohort", saved), ("this cohort", own)):
        if doubt := unless_established(model):
            found.append(f"in {whose}, {doubt.removeprefix(', but ').removesuffix(' here')}")
        elif not model.converged_:
            found.append(f"the fit to {whose} did not converge")
    if saved.evidence_.empty:
        found.append("the saved model's intervals rest on no resamples, and so are too sure")
    return found


def finding(analysis: Analysis, own: OrderModel, result: OrderComparison) -> str:
    labels, several = analysis.event_labels(analysis.model), len(own.subtypes_) > 1
    pairs, named = result.pairs, lambda event: str(labels.get(event, event))
    against = pairs[pairs["contradicted"]].sort_values("second_probability")
    counts = "the saved model is 95% sure of no pair of events"
    if len(pairs):
        counts = (
            f"of the {len(pairs)} pairs of events that the saved model is 95% sure of, a fit to "
            f"this cohort alone is as sure of {pairs['confirmed'].sum()}, and of the opposite for "
            f"{len(against)}"
        )
    if len(against):
        swaps = [
            f"{named(row.later)} before {named(row.earlier)}"
            + (f" in subtype {row.first_subtype}" if several else "")
            for row in against.itertuples()
        ]
        chance = "" if against["beyond_chance"].any() else ", which chance could give"
        counts += f" ({listed(swaps, 4, '; ')}{chance})"
    remarks = _caveats(analysis.model, own)
    if result.opposite:
        remarks.insert(0, f"the direction is reversed for {listed([*map(named, result.opposite)])}")
    if several and len(pairs):
        each = pairs.groupby("first_subtype")["confirmed"].agg(["sum", "size"]).itertuples()
        shares = [f"{confirmed} of {size} in subtype {number}" for number, confirmed, size in each]
        remarks.insert(0, f"it confirms {listed(shares)}")
    opening = (_OPENINGS_FOR_SEVERAL if several else _OPENINGS)[result.verdict]
    return f"{opening}: {'; '.join([counts, *remarks])}."
