"""What the data establish about the order, in words. The report and `ebm fit` both say this."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.models.base import OrderModel
from ebmlib.models.cautions import MANY_MISFITS, shows_no_order
from ebmlib.notebook.labels import event_labels

SURE = 0.95
Labels = Mapping[Any, str]


def listed(items: Sequence[str], most: int = 8, mark: str = ", ") -> str:
    more = f"{mark}and {len(items) - most} more" if len(items) > most else ""
    return mark.join(items[:most]) + more


def pair_table(model: OrderModel, labels: Labels) -> pd.DataFrame:
    """Each pair of events as the order has it, neighbours first, and how sure that is."""
    labels = event_labels(model, labels)
    names, precedes = [labels[name] for name in model.order_], model.precedence_.to_numpy()
    pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: pair[1] - pair[0])
    table = pd.DataFrame(
        [(names[first], names[second], precedes[first, second]) for first, second in pairs],
        columns=["first", "second", "probability"],
    )
    return table.assign(sure=table["probability"] >= SURE)


def _established(model: OrderModel, labels: Labels) -> str:
    """The sure pairs, without those that follow from two others."""
    sure = np.triu(model.precedence_.to_numpy() >= SURE)
    names = np.array([labels[name] for name in model.order_], object)
    cuts = [cut for cut in range(1, len(names)) if sure[:cut, cut:].all()]
    if len(cuts) >= 2 or (cuts and sure.sum() == sure[: cuts[0], cuts[0] :].sum()):
        return "first " + listed(
            [listed(list(tier)) for tier in np.split(names, cuts)], 14, "; then "
        )
    direct = sure & ~(sure @ sure)
    earlier: dict[str, list[str]] = {}  # by the events that follow them
    for name, row in zip(names, direct, strict=True):
        if row.any():
            earlier.setdefault(listed(list(names[row]), 5), []).append(name)
    clauses = [f"{listed(before, 5)} before {after}" for after, before in earlier.items()]
    return listed(clauses, 6, "; ")


def unless_established(model: OrderModel) -> str:
    """The end of a sentence that speaks of an order which the data may not establish."""
    return (
        ", but no order is established here" if shows_no_order(model.evidence_.to_numpy()) else ""
    )


def _caveats(model: OrderModel, selectors: Sequence[str]) -> str:
    found = []
    if not model.converged_:
        found.append("the fit did not converge")
    if model.kind == "paper" and not model.get_params()["n_resamples"]:
        found.append("these figures hold the distributions fixed, and so are too sure")
    if (model.misfit_share_ or 0) >= MANY_MISFITS:
        found.append(
            f"many subjects fit no single order ({model.misfit_share_:.0%} contradict this)"
        )
    if selectors:
        found.append(f"selecting on {listed(selectors)} sets its place by construction")
    return f", though {' and '.join(found)}" if found else ""


def verdict(model: OrderModel, labels: Labels, selectors: Sequence[Any] = ()) -> list[str]:
    """Whether there is an order, what is sure of it, and what is open."""
    labels = event_labels(model, labels)
    pairs, by = pair_table(model, labels), f"the {model.kind} model"
    caveats = _caveats(model, [labels[name] for name in selectors])
    order = listed([labels[name] for name in model.order_], 20)
    if shows_no_order(model.evidence_.to_numpy()):
        gain, error = model.evidence_.loc[1, ["gain", "gain_se"]]
        reason = (
            "one order fits held-out subjects no better, beyond chance, than all biomarkers "
            f"changing together (a gain in log-likelihood of {gain:.3f} each, "
            f"standard error {error:.3f})"
        )
    elif not pairs["sure"].any():
        reason = f"{by} is {SURE:.0%} sure of no pair of events"
    else:
        found = [
            f"{by.capitalize()} is at least {SURE:.0%} sure of {pairs['sure'].sum()} of the "
            f"{len(pairs)} pairs of events{caveats}: {_established(model, labels)}."
        ]
        still_open = [f"{row.first} and {row.second}" for row in pairs[~pairs["sure"]].itertuples()]
        if still_open:
            found.append(f"Which comes first is open for: {listed(still_open, 10, '; ')}.")
            found.append(f"With those doubts, the likeliest order by {by} is: {order}.")
        return found
    return [
        f"The data establish no order: {reason}{caveats.replace(', though', ', and', 1)}.",
        f"Stages rest on a best guess by {by}, which is not a finding: {order}.",
    ]


def disagreement(model: OrderModel, other: OrderModel, labels: Labels) -> str:
    """Where another model puts an event outside this one's interval, or the other way round."""
    ours, theirs = model.summary_, other.summary_.loc[model.order_]

    def outside(one: pd.DataFrame, two: pd.DataFrame) -> pd.Series:
        return ~one["position"].between(two["position_low"], two["position_high"])

    def place(table: pd.DataFrame, name: Any) -> str:
        return "{position} ({position_low}-{position_high})".format(**table.loc[name])

    gaps = (ours["position"] - theirs["position"]).abs()[
        outside(ours, theirs) | outside(theirs, ours)
    ]
    if gaps.empty:
        return (
            f"The {other.kind} model agrees: each puts every event within the other's 90% interval."
        )
    events = [
        f"{labels[name]} at {place(theirs, name)} against {place(ours, name)}"
        for name in gaps.sort_values(ascending=False, kind="stable").index
    ]
    return (
        f"The {other.kind} model disagrees with the study's {model.kind} model on {len(events)} of "
        f"{len(ours)} positions, which so depend on the method: it puts {listed(events, 5, '; ')}."
    )
