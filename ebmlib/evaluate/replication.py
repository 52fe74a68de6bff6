"""Whether two cohorts, each fitted alone, show the same order."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.core.orders import kendall_distance
from ebmlib.errors import InputError
from ebmlib.models.base import OrderModel
from ebmlib.models.cautions import shows_no_order

_DOUBT = 0.05  # a model is sure of a pair if it gives the other way round no more than this


class OrderComparison(NamedTuple):
    verdict: Literal["agrees", "disagrees", "unclear"]
    pairs: pd.DataFrame  # each pair that the first model is sure of, and what the second says
    distance: float  # Kendall's
    opposite: list[Any]  # the events that clearly go up in one cohort, and down in the other


def _doubts(model: OrderModel, events: list[Any]) -> np.ndarray:
    """P(the column's event comes first). A finite number of draws never makes that zero."""
    n_draws = len(model.draws_)
    shares = model.precedence_.loc[events, events].to_numpy().T
    return np.asarray(np.maximum(shares, 1 / (n_draws + 1)))


def compare_orders(first: OrderModel, second: OrderModel) -> OrderComparison:
    """Judge the pairs of events that two fitted models share, against the doubts of both.

    They disagree if they are sure of a pair in opposite ways, beyond what chance gives among so
    many pairs, or if a biomarker moves in opposite directions. They agree if no pair is
    contradicted, and the second confirms at least half of the first's sure pairs.
    """
    events = [event for event in first.order_ if event in second.order_]
    if len(events) < 2:
        raise InputError("The models share fewer than two events, so they have no order in common.")
    one, two = _doubts(first, events), _doubts(second, events)
    early, late = np.nonzero((one <= _DOUBT) & ~np.eye(len(events), dtype=bool))
    # Two events that really tie are both put surely, and oppositely, with a chance of 2 x doubt^2.
    strict = min(_DOUBT, np.sqrt(_DOUBT / (len(events) * (len(events) - 1))))
    clash = np.maximum(one[early, late], two[late, early])
    pairs = pd.DataFrame(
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
    ours, theirs = (model.summary_.loc[events] for model in (first, second))
    turned = (ours["direction"] != theirs["direction"]) & ours["separates"] & theirs["separates"]
    unordered = any(shows_no_order(model.evidence_.to_numpy()) for model in (first, second))

    verdict: Literal["agrees", "disagrees", "unclear"] = "unclear"
    if turned.any() or (pairs["beyond_chance"].any() and not unordered):
        verdict = "disagrees"
    elif not unordered and not pairs["contradicted"].any() and pairs["confirmed"].mean() >= 0.5:
        verdict = "agrees"
    distance = kendall_distance(events, [event for event in second.order_ if event in events])
    return OrderComparison(verdict, pairs, distance, list(turned.index[turned]))
