"""One chain of the joint model: where it starts, and how it is run on."""

from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled
from ebmlib.core.scaling import CONTROL, PATIENT, moments
from ebmlib.joint import priors, updates
from ebmlib.joint.correlation import draw_residuals, update_factors
from ebmlib.joint.state import Data, Scratch, State, copy_table, fill_posteriors, new_scratch


class Trace(NamedTuple):
    markers: np.ndarray  # (draws, biomarkers, parameters)
    weights: np.ndarray  # (draws, groups, cells), of the first part
    fits: np.ndarray  # (draws,): the log-likelihood when last computed in full


def first_steps(data: Data) -> np.ndarray:
    """A guess at each parameter's posterior SD, until the chains have shown their own."""
    sharp = np.array([2, 2, 1.3, 3, 2]) / np.sqrt(data.counts.sum())
    return np.concatenate([sharp, [0.3], np.full(len(data.counts), 0.4)])


def new_state(
    data: Data, values: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> State:
    """Start with every event broad and near the middle, in a random order."""
    n_events, n_parts = len(values), len(data.counts)
    mean, sd, _ = moments(values[:, groups == CONTROL])
    shift = np.maximum(1.3 * (moments(values[:, groups == PATIENT])[0] - mean), 0.5)
    zeros, log_width = np.zeros(n_events), np.log(0.1)
    times = rng.uniform(0.3, 0.7, (n_events, n_parts)) * n_events
    log_scales, log_widths = np.log(np.clip(sd, 0.2, 5)), zeros + log_width + np.log(n_events)
    markers = np.column_stack([zeros + 1, mean, log_scales, shift, zeros, log_widths, times])
    shared = priors.SHARED_MEANS.copy()
    shared[priors.MEAN_LOG_WIDTH] = log_width
    weights = np.empty((3, len(data.grid) + 1))
    for shape, row in zip(priors.SHAPE_MEANS.copy(), weights, strict=True):
        priors.fill_weights(shape, row)
    return State(
        markers,
        shared,
        np.tile(priors.SHAPE_MEANS, (n_parts, 1, 1)),
        np.tile(weights, (n_parts, 1, 1)),
        np.zeros_like(data.signed_logs),
        np.tile(np.diag(first_steps(data)), (n_events, 1, 1)),
        np.full(n_events, 0.7),
    )


@compiled
def _run_sweeps(
    data: Data,
    state: State,
    scratch: Scratch,
    trace: Trace,
    betas: np.ndarray,
    tuning: float,
    correlated: bool,
    rng: np.random.Generator,
) -> None:
    fit = fill_posteriors(data, state, scratch, state.markers, scratch.posterior)
    for sweep, beta in enumerate(betas):
        if correlated:
            update_factors(data, state, scratch, rng)
        if correlated or sweep % 3 == 2:  # this also clears the rounding that the table gathers
            fit = fill_posteriors(data, state, scratch, state.markers, scratch.posterior)
        if sweep % 3 == 2:
            updates.stretch_widths(data, state, scratch, fit, beta, rng)
        for event in range(len(state.markers)):
            updates.update_marker(data, state, scratch, event, beta, tuning, rng)
        for part in range(len(data.counts)):
            for group in range(3):
                updates.update_shape(data, state, scratch, part, group, beta, rng)
            updates.exchange_times(data, state, scratch, part, beta, rng)
        updates.update_shared(state, rng)
        copy_table(state.markers, trace.markers[sweep])
        copy_table(state.weights[0], trace.weights[sweep])
        trace.fits[sweep] = fit


def advance(
    data: Data, betas: np.ndarray, tuning: float, start: tuple[State, int]
) -> tuple[State, Trace]:
    """One sweep for each of `betas`, from a state and a seed. `tuning` adapts the strides."""
    state, n_sweeps = start[0].copy(), len(betas)
    trace = Trace(
        np.empty((n_sweeps, *state.markers.shape)),
        np.empty((n_sweeps, *state.weights.shape[1:])),
        np.empty(n_sweeps),
    )
    correlated = bool(data.clusters.max() >= 0)
    _run_sweeps(
        data,
        state,
        new_scratch(data),
        trace,
        betas,
        tuning,
        correlated,
        np.random.default_rng(start[1]),
    )
    return state, trace


def residuals(data: Data, state: State, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Residuals as (biomarkers, draws of subjects), with any shared part still in them."""
    scratch = new_scratch(data)
    fill_posteriors(data, state, scratch, state.markers, scratch.posterior)
    blocks = list(range(len(data.parts))) * n_draws
    return np.hstack([draw_residuals(data, state, scratch, block, rng) for block in blocks])
