"""A saved model's order beside the one that a new cohort gives by itself."""

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.evaluate.replication import OrderComparison
from ebmlib.models.base import OrderModel
from ebmlib.models.cautions import shows_no_order
from ebmlib.notebook.analysis import Analysis
from ebmlib.notebook.findings.verdict import listed

_OPENINGS = {
    "agrees": "This cohort's own order agrees with the saved one",
    "disagrees": "This cohort's own order disagrees with the saved one",
    "unclear": "This cohort neither confirms nor refutes the saved order",
}


def own_fit(analysis: Analysis) -> OrderModel | None:
    """With a saved model, one of its kind fitted to this cohort alone, if that can be done."""
    if not analysis.saved:
        analysis.say("This run applies no saved model, so there is no second order to compare.")
        return None
    try:
        return analysis.fit(analysis.saved.kind, analysis.cohort)
    except InputError as error:
        analysis.skip(f"This cohort has no order of its own to compare with the saved one. {error}")
        return None


def positions(analysis: Analysis, own: OrderModel) -> pd.DataFrame:
    """Each event's place in both orders, with its intervals."""
    parts = [
        model.summary_.filter(like="position").add_prefix(prefix)
        for prefix, model in (("saved_", analysis.model), ("own_", own))
    ]
    return pd.concat(parts, axis=1, join="inner").rename(index=analysis.labels)


def _caveats(saved: OrderModel, own: OrderModel) -> list[str]:
    found = []
    for whose, model in (("the saved model's cohort", saved), ("this cohort", own)):
        if shows_no_order(model.evidence_.to_numpy()):
            found.append(f"{whose} establishes no order")
        elif not model.converged_:
            found.append(f"the fit to {whose} did not converge")
    if saved.evidence_.empty:
        found.append("the saved model's intervals rest on no resamples, and so are too sure")
    return found


def finding(analysis: Analysis, own: OrderModel, result: OrderComparison) -> str:
    pairs, named = result.pairs, lambda event: str(analysis.labels.get(event, event))
    against = pairs[pairs["contradicted"]].sort_values("second_probability")
    counts = "the saved model is 95% sure of no pair of events"
    if len(pairs):
        counts = (
            f"of the {len(pairs)} pairs of events that the saved model is 95% sure of, a fit to "
            f"this cohort alone is as sure of {pairs['confirmed'].sum()}, and of the opposite for "
            f"{len(against)}"
        )
    if len(against):
        swaps = [f"{named(row.later)} before {named(row.earlier)}" for row in against.itertuples()]
        chance = "" if against["beyond_chance"].any() else ", which chance could give"
        counts += f" ({listed(swaps, 4, '; ')}{chance})"
    remarks = _caveats(analysis.model, own)
    if result.opposite:
        remarks.insert(0, f"the direction is reversed for {listed([*map(named, result.opposite)])}")
    return f"{_OPENINGS[result.verdict]}: {'; '.join([counts, *remarks])}."
