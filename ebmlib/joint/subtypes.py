"""Each fit numbers its subtypes as it likes. Here they are matched by their orders."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from ebmlib.core.orders import positions
from ebmlib.joint.design import Design
from ebmlib.joint.parameters import split

_ROUNDS, _CANDIDATES = 3, 12


def logit_times(vectors: np.ndarray, design: Design) -> np.ndarray:
    """The subgroup's, as (fits, subtypes, events)."""
    return np.array([split(vector, design).logit_times[0] for vector in vectors])


def orders(vectors: np.ndarray, design: Design) -> np.ndarray:
    return np.argsort(logit_times(vectors, design), kind="stable")


def weights(vectors: np.ndarray, design: Design) -> np.ndarray:
    """Each subtype's share of the subgroup, as (fits, subtypes)."""
    return np.array([softmax(split(vector, design).log_weights[0]) for vector in vectors])


def _match(places: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, float]:
    """For each fit, which of its subtypes stands for each in `centre`; and the distance left."""
    costs = ((centre[None, :, None] - places[:, None]) ** 2).sum(axis=-1)
    matches = np.array([linear_sum_assignment(cost)[1] for cost in costs])
    return matches, float(np.take_along_axis(costs, matches[..., None], -1).sum())


def _renumbered(vectors: np.ndarray, matches: np.ndarray, design: Design) -> np.ndarray:
    vectors = vectors.copy()
    for vector, match in zip(vectors, matches, strict=True):
        fit = split(vector, design)
        fit.logit_times[0] = fit.logit_times[0, match]
        fit.log_weights[0] = fit.log_weights[0, match]
    return vectors


def matched(vectors: np.ndarray, design: Design) -> np.ndarray:
    """The same fits, with the subgroup's subtypes numbered alike in all, and the largest first."""
    if design.n_subtypes == 1:
        return vectors
    places, fits = positions(orders(vectors, design)), np.arange(len(vectors))[:, None]
    centre = min(places[:_CANDIDATES], key=lambda candidate: _match(places, candidate)[1])
    for _ in range(_ROUNDS):
        matches = _match(places, centre)[0]
        centre = places[fits, matches].mean(axis=0)
    by_size = np.argsort(-weights(vectors, design)[fits, matches].mean(axis=0), kind="stable")
    return _renumbered(vectors, matches[:, by_size], design)
