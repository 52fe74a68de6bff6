"""Each fit numbers its subtypes as it likes. Two fits' are paired here by their orders."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ebmlib.core.orders import kendall_distance
from ebmlib.models.base import OrderModel

type Order = Sequence[Any]


def orders_of(model: OrderModel) -> list[list[Any]]:
    return [subtype.order_ for subtype in model.subtypes_]


def distances(first: Sequence[Order], second: Sequence[Order]) -> np.ndarray:
    """From each order of `first` to each of `second`, on the events that both fits have."""
    shared = set(first[0]) & set(second[0])
    ours, theirs = (
        [[event for event in order if event in shared] for order in fit] for fit in (first, second)
    )
    return np.array([[kendall_distance(one, other) for other in theirs] for one in ours])


def match_orders(first: Sequence[Order], second: Sequence[Order]) -> list[tuple[int, int, float]]:
    """The closest one-to-one pairs of indices, with their distances. Some may be left over."""
    table = distances(first, second)
    rows, columns = linear_sum_assignment(table)
    return list(zip(rows.tolist(), columns.tolist(), table[rows, columns].tolist(), strict=True))


def distance_to_nearest(model: OrderModel, other: OrderModel) -> float:
    """From each of `model`'s orders to the nearest of `other`'s, averaged by their shares."""
    nearest = distances(orders_of(model), orders_of(other)).min(axis=1)
    return float(np.average(nearest, weights=[subtype.share_ for subtype in model.subtypes_]))
