"""The data as the sampler lays them out, a chain's state, and the subjects' posterior over time."""

from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import LANES, compiled
from ebmlib.joint.density import (
    POWER,
    TIME,
    Column,
    fill_curve,
    fold,
    normalise,
    signed_log,
    time_grid,
    transform,
)


class Data(NamedTuple):
    """Subjects in equal blocks that fit the processor's cache. Padding has nothing seen.

    With a subgroup there are two parts, its members and the rest. They share the distributions,
    and each has its own event times and its own groups' spread over time.
    """

    signed_logs: np.ndarray  # (blocks, biomarkers, subjects)
    seen: np.ndarray
    parts: np.ndarray  # (blocks,)
    edges: np.ndarray  # (blocks, 4): where each diagnostic group starts, and the last ends
    counts: np.ndarray  # (parts, groups)
    jacobians: np.ndarray  # (biomarkers,): the sums of signed_logs
    stated: np.ndarray  # (biomarkers,): whether the user gave the direction
    clusters: np.ndarray  # (biomarkers,): which latent factor the residuals share, or -1
    loadings: np.ndarray  # (biomarkers,): their correlation with it
    grid: np.ndarray


class State(NamedTuple):
    markers: np.ndarray  # (biomarkers, parameters), ending in one time for each part
    shared: np.ndarray
    shapes: np.ndarray  # (parts, groups, 6)
    weights: np.ndarray  # (parts, groups, cells), which follow from the shapes
    offsets: np.ndarray  # (blocks, biomarkers, subjects): each latent factor, as Column has it
    steps: np.ndarray  # (biomarkers, parameters, parameters): Cholesky factors of the proposals
    strides: np.ndarray  # (biomarkers,): the proposals' overall size

    def copy(self) -> "State":
        return State(*(part.copy() for part in self))


class Scratch(NamedTuple):
    posterior: np.ndarray  # (blocks, cells, subjects)
    trial: np.ndarray  # scratch of the same shape
    spare: np.ndarray
    values: np.ndarray  # (blocks, subjects): the last biomarker transformed
    loaded: np.ndarray  # (blocks, 2): which it was, and with what power
    totals: np.ndarray
    curve: np.ndarray


def lay_out(values: np.ndarray, groups: np.ndarray, subset: np.ndarray, stated: np.ndarray) -> Data:
    """Arrange scaled values, given as (biomarkers, subjects)."""
    members = [np.flatnonzero(mask) for mask in (subset, ~subset) if mask.any()]
    members = [rows[np.argsort(groups[rows], kind="stable")] for rows in members]
    size = min(  # a block costs about as much as 64 more subjects
        range(LANES, 769, LANES),
        key=lambda size: sum(-(-len(rows) // size) for rows in members) * (size + 64),
    )
    blocks = [
        (part, rows[start : start + size])
        for part, rows in enumerate(members)
        for start in range(0, len(rows), size)
    ]
    logs = np.full((len(blocks), len(values), size), np.nan, np.float32)
    for block, (_, rows) in zip(logs, blocks, strict=True):
        block[:, : len(rows)] = signed_log(np.ascontiguousarray(values[:, rows]))
    return Data(
        signed_logs=np.nan_to_num(logs),
        seen=(~np.isnan(logs)).astype(np.int32),
        parts=np.array([part for part, _ in blocks]),
        edges=np.array([np.searchsorted(groups[rows], range(4)) for _, rows in blocks]),
        counts=np.array([np.bincount(groups[rows], minlength=3) for rows in members], float),
        jacobians=np.nansum(logs, axis=(0, 2), dtype=float),
        stated=stated,
        clusters=np.full(len(values), -1),
        loadings=np.zeros(len(values)),
        grid=time_grid(len(values)),
    )


def new_scratch(data: Data) -> Scratch:
    n_blocks, _, size = data.seen.shape
    posterior, trial, spare = np.empty((3, n_blocks, len(data.grid) + 1, size), np.float32)
    values, totals = np.empty((n_blocks, size), np.float32), np.empty(size, np.float32)
    curve = np.empty((2, len(data.grid)), np.float32)
    return Scratch(posterior, trial, spare, values, np.full((n_blocks, 2), -1.0), totals, curve)


@compiled
def copy_table(source: np.ndarray, target: np.ndarray) -> None:
    """As `target[:] = source`, which takes numba seconds to compile."""
    for row in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[row, j] = source[row, j]


@compiled
def column_of(
    data: Data, state: State, scratch: Scratch, block: int, event: int, marker: np.ndarray
) -> Column:
    """A biomarker under the parameters `marker`. It is good until the next call."""
    if scratch.loaded[block, 0] != event or scratch.loaded[block, 1] != marker[POWER]:
        transform(data.signed_logs[block, event], marker[POWER], scratch.values[block])
        scratch.loaded[block, 0], scratch.loaded[block, 1] = event, marker[POWER]
    start, stop = fill_curve(
        marker, marker[TIME + data.parts[block]], data.loadings[event], data.grid, scratch.curve
    )
    return Column(
        scratch.values[block],
        state.offsets[block, event],
        data.seen[block, event],
        scratch.curve,
        start,
        stop,
    )


@compiled
def fold_marker(
    data: Data,
    state: State,
    scratch: Scratch,
    table: np.ndarray,
    block: int,
    event: int,
    marker: np.ndarray,
    remove: bool,
) -> None:
    fold(table, column_of(data, state, scratch, block, event, marker), scratch.totals, remove)


@compiled
def fill_posteriors(
    data: Data, state: State, scratch: Scratch, markers: np.ndarray, tables: np.ndarray
) -> float:
    """Fill `tables` with each subject's posterior under `markers`; give the log-likelihood."""
    total = 0.0
    for block in range(len(tables)):
        table, weights, edges = tables[block], state.weights[data.parts[block]], data.edges[block]
        for g in range(table.shape[0]):
            control, between, patient = weights[0, g], weights[1, g], weights[2, g]
            for j in range(table.shape[1]):
                table[g, j] = control if j < edges[1] else between if j < edges[2] else patient
        for event in range(len(markers)):
            fold_marker(data, state, scratch, table, block, event, markers[event], False)
            total += normalise(table, scratch.totals)
    for event in range(len(markers)):
        total += (markers[event, POWER] - 1) * data.jacobians[event]
    return total
