"""The most likely order, and ways to summarise and compare orders."""

import numpy as np
from numpy.typing import ArrayLike

from ebmlib.moves import (
    Ratios,
    Table,
    new_table,
    order_score,
    prepare_ratios,
    relocate,
    score_slots,
)
from ebmlib.vectormath import kernel
from ebmlib.work import Seed, progress


@kernel
def _greedy_sweep(table: Table, ratios: Ratios, give_up: float) -> bool:
    """Move each event to its best slot; say whether any moved."""
    moved = False
    for event in table.order.copy():
        position = 0
        while table.order[position] != event:
            position += 1
        scores = score_slots(table, ratios, position, give_up)
        best = position
        for slot in range(scores.size):
            # The margin keeps rounding from passing tied events back and forth for ever.
            if scores[slot] > scores[best] + 1e-7 + 1e-13 * abs(scores[best]):
                best = slot
        relocate(table, ratios, position, best)
        moved |= best != position
    return moved


def climb(ratios: Ratios, start: np.ndarray) -> tuple[float, np.ndarray]:
    """Greedy ascent until no single event has a better slot. Gives the score and the order."""
    table = new_table(ratios, start)
    # Looking only nearby does most of the work on a long order; the full scan has the last word.
    for give_up in (20.0, np.inf) if len(start) > 24 else (np.inf,):
        while _greedy_sweep(table, ratios, give_up):
            pass
    return order_score(table, ratios), table.order


def frequency_order(ratios: Ratios, rng: np.random.Generator, noise: float) -> np.ndarray:
    """Events by how often they look abnormal, with ranks shaken by `noise` times their number."""
    n_events = len(ratios.log)
    ranks = np.argsort(np.argsort(-np.tanh(ratios.log / 2).sum(axis=1), kind="stable"))
    return np.argsort(ranks + rng.normal(size=n_events) * noise * n_events)


def search(ratios: Ratios, rng: np.random.Generator, n_starts: int | None = None) -> np.ndarray:
    """The best of several ascents, from starts that range from informed to nearly random."""
    n_events = len(ratios.log)
    if n_starts is None:
        n_starts = 32 if n_events <= 8 else 10 if n_events <= 100 else 3
    if n_starts < 1:
        raise ValueError("n_starts must be at least 1.")
    widest = 2.0 if n_events <= 100 else 0.05
    noises = np.linspace(0, 1, n_starts) ** 2 * widest
    starts = [frequency_order(ratios, rng, noise) for noise in noises]
    slow = ratios.log.size * n_events > 1e8
    climbs = [climb(ratios, start) for start in progress(starts, "Searching", show=slow)]
    top = max(score for score, _ in climbs)
    return next(order for score, order in climbs if score >= top - 1e-7)


def best_order(
    log_ratio: ArrayLike, random_state: Seed = 0, n_starts: int | None = None
) -> np.ndarray:
    """The most likely order, as column indices, from log(p1 / p0) as (subjects, events)."""
    return search(prepare_ratios(log_ratio), np.random.default_rng(random_state), n_starts)


def positions(orders: np.ndarray) -> np.ndarray:
    """Each event's position, for orders along the last axis."""
    result = np.empty_like(orders)
    np.put_along_axis(result, orders, np.arange(orders.shape[-1], dtype=orders.dtype), axis=-1)
    return result


def positional_variance(orders: np.ndarray) -> np.ndarray:
    """P(event i is at position m), from orders along the last axis."""
    n_events = orders.shape[-1]
    cells = orders.astype(np.int64) * n_events + np.arange(n_events)
    counts = np.bincount(cells.ravel(), minlength=n_events**2).reshape(n_events, n_events)
    return counts / counts[0].sum()


def precedence(orders: np.ndarray) -> np.ndarray:
    """P(event i comes before event k), from orders along the last axis."""
    places = positions(orders.reshape(-1, orders.shape[-1])).T.copy()
    return np.array([np.count_nonzero(row < places, axis=1) for row in places]) / places.shape[1]


def scatter(orders: np.ndarray, loose: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same orders, with each `loose` event put in a slot chosen uniformly."""
    if not loose.any():
        return orders
    keys = rng.random(orders.shape)
    firm = ~loose[orders]
    shape = (*orders.shape[:-1], -1)
    keys[firm] = np.sort(keys[firm].reshape(shape)).ravel() if firm.any() else []
    return np.take_along_axis(orders, keys.argsort(), axis=-1)


def kendall_distance(first: ArrayLike, second: ArrayLike) -> float:
    """The share of event pairs that two orders, of names or indices, put the other way round."""
    one, other = list(np.asarray(first)), list(np.asarray(second))
    if sorted(one) != sorted(other):
        raise ValueError("The two orders must hold the same events.")
    places = np.array([other.index(event) for event in one])
    pairs = len(one) * (len(one) - 1) / 2
    return float(np.triu(places[:, None] > places).sum() / max(pairs, 1))
