"""What the data establish about the order, in words. The report and `ebm fit` both say this."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.joint.evidence import gains_clearly
from ebmlib.models.base import OrderModel
from ebmlib.models.cautions import LEAST_AGREEMENT, MANY_MISFITS, hides_subtypes, shows_its_subtypes
from ebmlib.models.subtype import Subtype
from ebmlib.notebook import per_subtype
from ebmlib.plots.labels import event_labels

SURE = 0.95
type Labels = Mapping[Any, str]


def listed(items: Sequence[str], most: int = 8, mark: str = ", ") -> str:
    more = f"{mark}and {len(items) - most} more" if len(items) > most else ""
    return mark.join(items[:most]) + more


def _pairs(subtype: Subtype, labels: Labels) -> pd.DataFrame:
    names, precedes = [labels[name] for name in subtype.order_], subtype.precedence_.to_numpy()
    pairs = sorted(np.argwhere(np.triu(subtype.free_pairs)), key=lambda pair: pair[1] - pair[0])
    table = pd.DataFrame(
        [(names[first], names[second], precedes[first, second]) for first, second in pairs],
        columns=["first", "second", "probability"],
    )
    return table.assign(sure=table["probability"] >= SURE)


def pair_table(model: OrderModel, labels: Labels) -> pd.DataFrame:
    """Each pair of events as the order has it, neighbours first, and how sure that is.

    Two levels of one biomarker make no pair, since their order is given.
    """
    return per_subtype.stacked(model, lambda own: _pairs(own, event_labels(model, labels)))


def _established(subtype: Subtype, labels: Labels, briefly: bool) -> str:
    """A sentence's end: the sure tiers, or else the sure ends and pairs.

    A pair that follows from two others is left out. `briefly`, all are, for the likeliest order.
    """
    sure = np.triu(subtype.precedence_.to_numpy() >= SURE)
    names = np.array([labels[name] for name in subtype.order_], object)
    cuts = [cut for cut in range(1, len(names)) if sure[:cut, cut:].all()]
    found = sure & subtype.free_pairs
    if len(cuts) >= 2 or (cuts and found.sum() == found[: cuts[0], cuts[0] :].sum()):
        return ": first " + listed(
            [listed(list(tier)) for tier in np.split(names, cuts)], 14, "; then "
        )
    if briefly:
        return f"; with doubts about the rest, its likeliest order is {listed(list(names), 8)}"
    direct, clauses = found & ~(sure @ sure), []
    if 1 in cuts:
        direct[0] = False
        clauses.append(f"{names[0]} before all the others")
    if len(names) - 1 in cuts:
        direct[:, -1] = False
        clauses.append(f"{names[-1]} after all the others")
    earlier: dict[str, list[str]] = {}  # by the events that follow them
    for name, row in zip(names, direct, strict=True):
        if row.any():
            earlier.setdefault(listed(list(names[row]), 5), []).append(name)
    clauses += [f"{listed(before, 5)} before {after}" for after, before in earlier.items()]
    return ": " + listed(clauses, 6, "; ")


def _shaky(model: OrderModel) -> list[int]:
    """The subtypes on whose members two random halves of the cohort don't agree."""
    correlations = per_subtype.shares(model)["halves_correlation"]
    return list(correlations.index[correlations < LEAST_AGREEMENT])


def blends_subtypes(model: OrderModel) -> bool:
    """Whether the model has one order, where two fit clearly better."""
    return len(model.subtypes_) == 1 and hides_subtypes(model.evidence_.to_numpy())


def unless_established(model: OrderModel) -> str:
    """The end of any sentence or caption that states an order, or rests on it."""
    if not model.has_order_:
        return ", but no order is established here"
    if blends_subtypes(model):
        return ", but two subtypes fit clearly better than this one order"
    if not shows_its_subtypes(model.evidence_.to_numpy(), len(model.subtypes_)):
        return ", but these subtypes are not established"
    if len(model.subtypes_) > 1 and _shaky(model):
        return ", but these subtypes may not replicate"
    return ""


def _caveats(model: OrderModel, selectors: Sequence[str]) -> list[str]:
    found = []
    if not model.converged_:
        found.append("the fit did not converge")
    if model.kind == "paper" and not model.get_params()["n_resamples"]:
        found.append("these figures hold the distributions fixed, and so are too sure")
    if blends_subtypes(model):
        found.append(
            "two subtypes fit clearly better, so this may be a minority's order or a blend"
        )
    elif (model.misfit_share_ or 0) >= MANY_MISFITS:
        found.append(
            f"many subjects fit no single order ({model.misfit_share_:.0%} contradict this)"
            if len(model.subtypes_) == 1
            else f"{model.misfit_share_:.0%} of the subjects contradict every subtype"
        )
    if selectors:
        found.append(f"selecting on {listed(selectors)} sets its place by construction")
    return found


def _clause(word: str, caveats: Sequence[str]) -> str:
    return f", {word} {' and '.join(caveats)}" if caveats else ""


def _gain_in_words(model: OrderModel, n_orders: int) -> str:
    gain, error = model.evidence_.loc[n_orders, ["gain", "gain_se"]]
    return f"a gain in log-likelihood of {gain:.3f} a visit, standard error {error:.3f}"


def _in_full(subtype: Subtype, labels: Labels) -> str:
    return listed([labels[name] for name in subtype.order_], 20)


def _sure_of(
    subtype: Subtype, labels: Labels, caveats: Sequence[str] = (), briefly: bool = False
) -> str:
    sure = _pairs(subtype, labels)["sure"]
    if not sure.any():
        return (
            "finds that the biomarkers don't all change together, but is "
            f"{SURE:.0%} sure of no pair of events{_clause('and', caveats)}"
        )
    which = " of different biomarkers" if len(subtype.biomarkers_) < len(subtype.order_) else ""
    return (
        f"is at least {SURE:.0%} sure of {sure.sum()} of the {len(sure)} pairs of events"
        f"{which}{_clause('though', caveats)}{_established(subtype, labels, briefly)}"
    )


def _of_one_order(model: OrderModel, labels: Labels, caveats: list[str]) -> list[str]:
    (only,), by = model.subtypes_, f"the {model.kind} model"
    pairs, order = _pairs(only, labels), _in_full(only, labels)
    if not model.has_order_:
        return [
            "The data establish no order: one order fits held-out subjects no better, beyond "
            f"chance, than all biomarkers changing together ({_gain_in_words(model, 1)})"
            f"{_clause('and', caveats)}.",
            f"Stages rest on a best guess by {by}, which is not a finding: {order}.",
        ]
    found = [f"{by.capitalize()} {_sure_of(only, labels, caveats)}."]
    still_open = [f"{row.first} and {row.second}" for row in pairs[~pairs["sure"]].itertuples()]
    if still_open:
        found.append(f"Which comes first is open for: {listed(still_open, 10, '; ')}.")
        found.append(
            f"With those doubts, the likeliest order by {by} is: {order}"
            f"{unless_established(model)}."
        )
    return found


def _why_no_subtypes(model: OrderModel) -> str:
    if 2 not in model.evidence_.index:
        return "No subtypes were sought, since there are too few subjects for two."
    return (
        "No subtypes were found, though a small or similar one could be missed: two orders don't "
        f"fit held-out subjects clearly better than fewer ({_gain_in_words(model, 2)})."
    )


def _set_apart(subtype: Subtype, largest: Subtype, labels: Labels) -> str:
    """The events whose 90% intervals lie clear of those in the largest subtype."""
    ours, theirs = subtype.summary_, largest.summary_.loc[subtype.order_]
    clear = {
        "earlier": ours["position_high"] < theirs["position_low"],
        "later": ours["position_low"] > theirs["position_high"],
    }
    parts = [
        f"{listed([labels[name] for name in ours.index[rows]], 6)} clearly {way}"
        for way, rows in clear.items()
        if rows.any()
    ]
    return ", and ".join(parts) or "no event that is clearly earlier or later"


def _of_subtypes(model: OrderModel, labels: Labels, caveats: list[str]) -> list[str]:
    subtypes = dict(enumerate(model.subtypes_, 1))
    count, evidence = len(subtypes), model.evidence_.to_numpy()
    if not shows_its_subtypes(evidence, count):
        fewer = max((n for n in range(1, count) if gains_clearly(evidence, n)), default=0)
        nor = f", only {fewer}" if fewer > 1 else ", only one order"
        nor = nor if model.has_order_ else ", nor any order"
        guesses = [
            f"in subtype {n} ({own.share_:.0%}), {_in_full(own, labels)}"
            for n, own in subtypes.items()
        ]
        return [
            f"The data don't establish the {count} subtypes that were asked for{nor}: they don't "
            f"fit held-out subjects clearly better than fewer orders do "
            f"({_gain_in_words(model, count)}){_clause('and', caveats)}.",
            f"Stages rest on a best guess, which is not a finding: {'; '.join(guesses)}.",
        ]
    shaky = _shaky(model)
    halves = (
        f"but two random halves of the cohort don't agree on who is in subtype "
        f"{' or '.join(map(str, shaky))}, which may not replicate"
        if shaky
        else "and two random halves of the cohort agree on who is in each"
    )
    correlations = ", ".join(f"{r:.2f}" for r in per_subtype.shares(model)["halves_correlation"])
    found = [
        f"The joint model {'hints at' if shaky else 'finds'} {count} subtypes. They fit held-out "
        f"subjects better than fewer do ({_gain_in_words(model, count)}), {halves} "
        f"(correlations of {correlations}){_clause('though', caveats)}."
    ]
    for number, subtype in subtypes.items():
        low, high = subtype.share_interval_
        doubts = [*(["it may not replicate"] if number in shaky else []), *caveats]
        apart = f" and, compared with subtype 1, has {_set_apart(subtype, subtypes[1], labels)}"
        found.append(
            f"Subtype {number} has a share of {subtype.share_:.0%} (90% interval {low:.0%} to "
            f"{high:.0%}){apart if number > 1 else ''}{_clause('though', doubts)}. "
            f"In it, the model {_sure_of(subtype, labels, briefly=True)}."
        )
    return found


def verdict(model: OrderModel, labels: Labels, selectors: Sequence[Any] = ()) -> list[str]:
    """Whether there is an order, or several, what is sure of it, and what is open."""
    labels = event_labels(model, labels)
    caveats = _caveats(model, [labels[name] for name in selectors])
    if len(model.subtypes_) > 1:
        return _of_subtypes(model, labels, caveats)
    sought = model.get_params().get("n_subtypes") == "auto"
    return _of_one_order(model, labels, caveats) + ([_why_no_subtypes(model)] if sought else [])


def disagreement(model: OrderModel, other: OrderModel, labels: Labels) -> str:
    """Where another model puts an event outside this one's interval, or the other way round."""
    ours, theirs = model.summary_, other.summary_.loc[model.order_]
    agreed = ours["position"].between(theirs["position_low"], theirs["position_high"])
    agreed &= theirs["position"].between(ours["position_low"], ours["position_high"])
    if agreed.all():
        return (
            f"The {other.kind} model agrees: each puts every event within the other's 90% interval."
        )
    gaps = (ours["position"] - theirs["position"]).abs()[~agreed]
    events = [
        f"{labels[name]} at {theirs.at[name, 'position']} against {ours.at[name, 'position']}"
        for name in gaps.sort_values(ascending=False, kind="stable").index
    ]
    return (
        f"The {other.kind} model disagrees with the study's {model.kind} model on {len(events)} of "
        f"{len(ours)} positions, which so depend on the method: it puts {listed(events, 5, '; ')}."
    )
