"""Residuals that go together, such as two tau assays or neighbouring brain regions.

Each cluster of such biomarkers shares one standard normal factor per subject. Without it,
their common noise would pass for disease time and pull them together in the order.
"""

import math

import numpy as np
from scipy.cluster.hierarchy import average, fcluster

from ebmlib.core.compiling import compiled
from ebmlib.joint.density import DEGREES
from ebmlib.joint.state import Data, Scratch, State, column_of


@compiled
def draw_residuals(
    data: Data, state: State, scratch: Scratch, block: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw each subject's time, and give the residuals there; NaN where missing or unordered."""
    table, left = scratch.posterior[block], scratch.totals
    n_cells, size = table.shape
    cells, residuals = np.empty(size, np.int32), np.empty((len(state.markers), size))
    for j in range(size):
        left[j], cells[j] = rng.random(), 0
    for g in range(n_cells - 1):
        for j in range(size):
            left[j] -= table[g, j]
            cells[j] += left[j] > 1e-6
    for event in range(len(state.markers)):
        values, _, seen, curve, start, stop = column_of(
            data, state, scratch, block, event, state.markers[event]
        )
        for j in range(size):
            cell = 0 if cells[j] < start else cells[j] if cells[j] < stop else n_cells - 2
            residual = (values[j] - curve[0, cell]) * curve[1, cell]
            residuals[event, j] = residual if seen[j] and cells[j] < n_cells - 1 else np.nan
    return residuals


@compiled
def _update_factor(
    residuals: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    slope: float,
    rng: np.random.Generator,
) -> None:
    """Propose from the posterior that normal residuals would give, and correct for their tails."""
    for j in range(residuals.shape[1]):
        precision, pull = 1.0, 0.0
        for event in members:
            if not math.isnan(residuals[event, j]):
                precision += (DEGREES - 2) * slope * slope
                pull += (DEGREES - 2) * slope * residuals[event, j]
        if precision == 1:
            continue
        noise, old = rng.standard_normal(), offsets[members[0], j] / slope
        new, ratio = pull / precision + noise / math.sqrt(precision), 1.0
        for event in members:
            residual = residuals[event, j]
            if not math.isnan(residual):
                ratio *= (1 + (residual - slope * old) ** 2) / (1 + (residual - slope * new) ** 2)
        proposal = noise * noise - precision * (old - pull / precision) ** 2
        gain = ((DEGREES + 1) * math.log(ratio) + old * old - new * new + proposal) / 2
        if gain > -rng.standard_exponential():
            for event in members:
                offsets[event, j] = slope * new


@compiled
def update_factors(data: Data, state: State, scratch: Scratch, rng: np.random.Generator) -> None:
    """Draw the factors anew. The table of posteriors must be rebuilt afterwards."""
    members = np.empty(len(data.clusters), np.int64)
    for block in range(len(data.parts)):
        residuals = draw_residuals(data, state, scratch, block, rng)
        for cluster in range(len(data.clusters)):
            size = 0
            for event in range(len(data.clusters)):
                members[size] = event
                size += data.clusters[event] == cluster
            if size == 0:
                break
            loading = data.loadings[members[0]]
            slope = loading / math.sqrt(DEGREES * (1 - loading * loading))
            _update_factor(residuals, state.offsets[block], members[:size], slope, rng)


def find_clusters(residuals: np.ndarray, n_draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Each biomarker's cluster and loading, by average linkage on the residuals' correlation.

    `residuals` holds `n_draws` draws of every subject. A cluster must stand 3 standard errors out.
    """
    seen = (~np.isnan(residuals)).astype(float)
    clipped = np.nan_to_num(np.clip(residuals, -1.2, 1.2))
    centred = (
        clipped
        - clipped.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    ) * seen
    squares = centred**2 @ seen.T
    correlation = centred @ centred.T / np.sqrt(np.maximum(squares * squares.T, 1e-12))
    n_subjects = max(np.median(seen @ seen.T) / n_draws, 1)

    tree = average(1 - correlation[np.triu_indices(len(residuals), 1)])
    labels = fcluster(tree, 1 - max(0.1, 1.3 / math.sqrt(n_subjects)), "distance")
    clusters, loadings = np.full(len(labels), -1), np.zeros(len(labels))
    for members in (np.flatnonzero(labels == label) for label in dict.fromkeys(labels)):
        pairs = correlation[np.ix_(members, members)][np.triu_indices(len(members), 1)]
        if len(pairs) and pairs.mean() * math.sqrt(n_subjects * len(pairs)) > 3:
            clusters[members], loadings[members] = (
                clusters.max() + 1,
                math.sqrt(min(pairs.mean(), 0.8)),
            )
    return clusters, loadings
