"""Each fit numbers its subtypes as it likes. Two fits' are paired here by their orders."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ebmlib.core.orders import kendall_distance
from ebmlib.models.base import OrderModel

type Order = Sequence[Any]


class Match(NamedTuple):
    first: int  # an index into the first fit's subtypes
    second: int
    distance: float  # Kendall's, on the events that both have


def orders_of(model: OrderModel) -> list[list[Any]]:
    return [subtype.order_ for subtype in model.subtypes_]


def distances(first: Sequence[Order], second: Sequence[Order]) -> np.ndarray:
    """From each order of `first` to each of `second`, on the events that both fits have."""
    shared = set(first[0]) & set(second[0])
    ours, theirs = (
        [[event for event in order if event in shared] for order in fit] for fit in (first, second)
    )
    return np.array([[kendall_distance(one, other) for other in theirs] for one in ours])


def match_orders(first: Sequence[Order], second: Sequence[Order]) -> list[Match]:
    """The closest one-to-one pairing, by `first`'s numbers. The longer list has some left over."""
    table = distances(first, second)
    return [
        Match(int(row), int(column), float(table[row, column]))
        for row, column in zip(*linear_sum_assignment(table), strict=True)
    ]


def distance_to_nearest(model: OrderModel, other: OrderModel) -> float:
    """From each of `model`'s orders to the nearest of `other`'s, averaged by their shares."""
    nearest = distances(orders_of(model), orders_of(other)).min(axis=1)
    return float(np.average(nearest, weights=[subtype.share_ for subtype in model.subtypes_]))
