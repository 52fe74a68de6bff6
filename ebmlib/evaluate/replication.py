"""Whether two cohorts, each fitted alone, show the same order."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.errors import InputError
from ebmlib.evaluate.matching import match_orders, orders_of
from ebmlib.models.base import OrderModel
from ebmlib.models.cautions import shows_its_subtypes
from ebmlib.models.subtype import Subtype

_DOUBT = 0.05  # a model is sure of a pair if it gives the other way round no more than this


class OrderComparison(NamedTuple):
    verdict: Literal["agrees", "disagrees", "unclear"]
    pairs: pd.DataFrame  # each pair that the first model is sure of, and what the second says
    distance: float  # Kendall's, averaged over the matched subtypes
    opposite: list[Any]  # the biomarkers that clearly go up in one cohort, and down in the other


def _doubts(subtype: Subtype, events: list[Any]) -> np.ndarray:
    """P(the column's event comes first). A finite number of draws never makes that zero."""
    n_draws = len(subtype.draws_)
    shares = subtype.precedence_.loc[events, events].to_numpy().T
    return np.asarray(np.maximum(shares, 1 / (n_draws + 1)))


def _pairs(first: Subtype, second: Subtype, shared: set[Any], n_orders: int) -> pd.DataFrame:
    kept = [event in shared for event in first.order_]
    events = [event for event in first.order_ if event in shared]
    one, two = _doubts(first, events), _doubts(second, events)
    free = first.free_pairs[kept][:, kept]
    early, late = np.nonzero((one <= _DOUBT) & free)
    # Two events that really tie are both put surely, and oppositely, with a chance of 2 x doubt^2.
    # By Simes's rule, k such pairs may each be k times as likely as one alone. So many reversed
    # pairs count even where the draws are too few to vouch for any one of them.
    clash = np.maximum(one[early, late], two[late, early])
    n_as_sure = np.searchsorted(np.sort(clash), clash, side="right")
    passing = clash**2 <= _DOUBT * n_as_sure / max(n_orders * free.sum(), 1)
    strict = min(_DOUBT, clash[passing].max(initial=0))
    return pd.DataFrame(
        {
            "earlier": [events[index] for index in early],
            "later": [events[index] for index in late],
            "first_probability": 1 - one[early, late],
            "second_probability": two[late, early],
            "confirmed": two[early, late] <= _DOUBT,
            "contradicted": clash <= _DOUBT,
            "beyond_chance": clash <= strict,
        }
    )


def _directions(model: OrderModel) -> pd.Series:
    """Of the biomarkers that clearly separate the groups."""
    summary = model.subtypes_[0].summary_.assign(marker=model.events_["biomarker"])
    return summary[summary["separates"]].groupby("marker", sort=False)["direction"].first()


def _is_established(model: OrderModel) -> bool:
    """Whether the evidence, if there is any, bears out the model's order or its subtypes."""
    evidence = model.evidence_.to_numpy()
    return model.has_order_ and shows_its_subtypes(evidence, len(model.subtypes_))


def _shared_events(first: OrderModel, second: OrderModel, opposite: list[Any]) -> set[Any]:
    """One name can stand for different levels in two models, and those are different events."""
    both = first.events_.join(second.events_["condition"].rename("other"), how="inner")
    return set(both.index[(both["condition"] == both["other"]) | both["biomarker"].isin(opposite)])


def compare_orders(first: OrderModel, second: OrderModel) -> OrderComparison:
    """Judge the pairs of events that two fitted models share, against the doubts of both.

    They disagree if they are sure of a pair in opposite ways, beyond what chance gives among so
    many pairs, or if a biomarker moves in opposite directions. They agree if no pair is
    contradicted, and the second confirms at least half of the first's sure pairs.

    Subtypes are matched by their orders, and `pairs` then gives both numbers. To agree, the models
    need equally many, and each must be confirmed.
    """
    ours, theirs = _directions(first), _directions(second)
    opposite = [name for name, way in ours.items() if theirs.get(name, way) != way]
    shared = _shared_events(first, second, opposite)
    if len(shared) < 2:
        raise InputError("The models share fewer than two events, so they have no order in common.")
    orders = [[event for event in order if event in shared] for order in orders_of(first)]
    matches = match_orders(orders, orders_of(second))
    parts = {
        (one + 1, two + 1): _pairs(
            first.subtypes_[one], second.subtypes_[two], shared, len(matches)
        )
        for one, two, _ in matches
    }
    counts = {len(first.subtypes_), len(second.subtypes_)}
    pairs = pd.concat(parts, names=["first_subtype", "second_subtype"]).droplevel(-1)
    pairs = pairs.reset_index(drop=counts == {1})
    established = _is_established(first) and _is_established(second)
    confirmed = len(counts) == 1 and all(own["confirmed"].mean() >= 0.5 for own in parts.values())

    verdict: Literal["agrees", "disagrees", "unclear"] = "unclear"
    if opposite or (established and pairs["beyond_chance"].any()):
        verdict = "disagrees"
    elif established and confirmed and not pairs["contradicted"].any():
        verdict = "agrees"
    distance = float(np.mean([gap for *_, gap in matches]))
    return OrderComparison(verdict, pairs, distance, opposite)
