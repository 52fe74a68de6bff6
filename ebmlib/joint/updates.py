"""The joint model's Metropolis moves, with each subject's time summed out.

`beta` is the power of the likelihood, below 1 only while a chain warms up.
"""

import math

import numpy as np

from ebmlib.core.compiling import compiled, sum_of_logs
from ebmlib.joint.density import (
    LOCATION,
    LOG_WIDTH,
    POWER,
    SHIFT,
    TIME,
    accumulate,
    normalise,
    progress_at,
    weigh,
)
from ebmlib.joint.priors import (
    MEAN_LOG_WIDTH,
    fill_weights,
    marker_prior,
    redraw_change,
    shape_prior,
    shared_prior,
    time_prior,
)
from ebmlib.joint.state import (
    Data,
    Scratch,
    State,
    column_of,
    copy_table,
    fill_posteriors,
    fold_marker,
)

_WALKS, _LEAPS = 6, 7  # proposals for each biomarker in a sweep


@compiled
def _accepts(gain: float, rng: np.random.Generator) -> bool:
    return gain > -rng.standard_exponential()


@compiled
def _abnormal_shares(data: Data, state: State, marker: np.ndarray) -> tuple[float, float]:
    """How far a biomarker has gone on average, and how much further in patients."""
    overall = contrast = n_subjects = 0.0
    rate = math.exp(-marker[LOG_WIDTH])
    for part in range(len(data.counts)):
        weights, (controls, between, patients) = state.weights[part], data.counts[part]
        size, time = controls + between + patients, marker[TIME + part]
        n_subjects += size
        for g in range(data.grid.size):
            gone = progress_at(data.grid[g], time, rate)
            overall += gone * (
                controls * weights[0, g] + between * weights[1, g] + patients * weights[2, g]
            )
            contrast += gone * size * (weights[2, g] - weights[0, g])
    return overall / n_subjects, max(contrast / n_subjects, 0.01)


@compiled
def _keep_means(
    data: Data, state: State, marker: np.ndarray, proposal: np.ndarray, rescale: bool
) -> float:
    """Give `proposal` the overall mean of `marker`, and with `rescale` its contrast between groups.

    Few subjects changing much can look like many changing little, so a move in time that
    ignored this would seldom be accepted. Gives the log Jacobian.
    """
    overall, contrast = _abnormal_shares(data, state, marker)
    new_overall, new_contrast = _abnormal_shares(data, state, proposal)
    factor = contrast / new_contrast if rescale else 1.0
    proposal[SHIFT] *= factor
    proposal[LOCATION] += marker[SHIFT] * overall - proposal[SHIFT] * new_overall
    return math.log(factor)


@compiled
def _walk(
    state: State, event: int, proposal: np.ndarray, first: int, rng: np.random.Generator
) -> None:
    """A correlated step in the parameters from `first` on."""
    for column in range(first, proposal.size):
        noise = state.strides[event] * rng.standard_normal()
        for row in range(column, proposal.size):
            proposal[row] += state.steps[event, row, column] * noise


@compiled
def _leap(
    data: Data, state: State, event: int, proposal: np.ndarray, rng: np.random.Generator
) -> float:
    """A long step in time, alone or with a new shift; gives the Hastings term."""
    marker, n_events, kind = state.markers[event], len(state.markers), rng.random()
    column = TIME + int(rng.random() * len(data.counts))
    if kind < 0.25:
        proposal[column] = rng.random() * n_events
    else:
        proposal[column] += rng.standard_normal() * (n_events / 2) ** rng.random()
    if kind > 0.65 or not 0 < proposal[column] < n_events:
        return 0.0
    if kind < 0.25:
        hastings = redraw_change(proposal, state.shared, rng)
        return hastings + _keep_means(data, state, marker, proposal, False)
    return _keep_means(data, state, marker, proposal, True)


@compiled
def _marker_score(
    data: Data, state: State, scratch: Scratch, event: int, marker: np.ndarray, beta: float
) -> float:
    prior = marker_prior(marker, state.shared, len(state.markers), data.stated[event])
    for place in range(TIME, marker.size):
        prior += time_prior(state.markers, event, place, marker[place])
    if prior == -np.inf:
        return prior
    fit = (marker[POWER] - 1) * data.jacobians[event]
    for block in range(len(data.parts)):
        column = column_of(data, state, scratch, block, event, marker)
        fit += weigh(
            scratch.posterior[block],
            scratch.trial[block],
            scratch.spare[block],
            column,
            scratch.totals,
        )
    return prior + beta * fit


@compiled
def update_marker(
    data: Data,
    state: State,
    scratch: Scratch,
    event: int,
    beta: float,
    tuning: float,
    rng: np.random.Generator,
) -> None:
    """Several steps for one biomarker, against the table of all the others."""
    marker, proposal = state.markers[event], state.markers[event].copy()
    for block in range(len(data.parts)):
        fold_marker(data, state, scratch, scratch.posterior[block], block, event, marker, True)
        accumulate(scratch.posterior[block], scratch.trial[block], scratch.spare[block])
    score = _marker_score(data, state, scratch, event, marker, beta)
    for attempt in range(_WALKS + _LEAPS):
        hastings = 0.0
        if attempt < _WALKS:  # a new power costs a new transform, so only two walks change it
            _walk(state, event, proposal, POWER if attempt < 2 else POWER + 1, rng)
        else:
            hastings = _leap(data, state, event, proposal, rng)
        proposed = _marker_score(data, state, scratch, event, proposal, beta)
        accepted = _accepts(proposed - score + hastings, rng)
        score = proposed if accepted else score
        for row in range(marker.size):
            marker[row] = proposal[row] = proposal[row] if accepted else marker[row]
        if tuning and attempt < _WALKS:
            state.strides[event] *= math.exp(tuning * (accepted - 0.25))
    for block in range(len(data.parts)):
        fold_marker(data, state, scratch, scratch.posterior[block], block, event, marker, False)
        normalise(scratch.posterior[block], scratch.totals)


@compiled
def _rotate_times(
    data: Data,
    state: State,
    scratch: Scratch,
    part: int,
    events: np.ndarray,
    beta: float,
    rng: np.random.Generator,
) -> None:
    markers, column, gain = state.markers, TIME + part, 0.0
    moved, step = markers.copy(), 1 if rng.random() < 0.5 else events.size - 1
    for place in range(events.size):
        moved[events[place], column] = markers[events[(place + step) % events.size], column]
    hastings, kind = 0.0, rng.random()
    for event in events[: events.size if kind < 0.5 else 0]:
        hastings += _keep_means(data, state, markers[event], moved[event], kind < 0.35)
        hastings += marker_prior(moved[event], state.shared, len(markers), data.stated[event])
        hastings -= marker_prior(markers[event], state.shared, len(markers), data.stated[event])
    for block in range(len(data.parts)):
        if data.parts[block] == part:
            trial = scratch.trial[block]
            copy_table(scratch.posterior[block], trial)
            for event in events:
                fold_marker(data, state, scratch, trial, block, event, markers[event], True)
                fold_marker(data, state, scratch, trial, block, event, moved[event], False)
                gain += normalise(trial, scratch.totals)
    if _accepts(beta * gain + hastings, rng):
        copy_table(moved, markers)
        for block in range(len(data.parts)):
            if data.parts[block] == part:
                copy_table(scratch.trial[block], scratch.posterior[block])


@compiled
def exchange_times(
    data: Data, state: State, scratch: Scratch, part: int, beta: float, rng: np.random.Generator
) -> None:
    """Offer runs of neighbours each other's times, so that one passes the rest without a tie."""
    n_events, times = len(state.markers), state.markers[:, TIME + part]
    ranking = np.empty(n_events, np.int64)
    for event in range(n_events):
        rank = 0
        for other in range(n_events):
            rank += times[other] < times[event] or (times[other] == times[event] and other < event)
        ranking[rank] = event
    length = 2 if rng.random() < 0.7 else 3
    for place in range(int(rng.random() * length), n_events - length + 1, length):
        _rotate_times(data, state, scratch, part, ranking[place : place + length], beta, rng)


@compiled
def stretch_widths(
    data: Data, state: State, scratch: Scratch, fit: float, beta: float, rng: np.random.Generator
) -> None:
    """Scale all widths with their mean, which one at a time would take many sweeps."""
    markers, shared = state.markers.copy(), state.shared.copy()
    step = rng.standard_normal() * (0.15 if rng.random() < 0.5 else 0.6)
    shared[MEAN_LOG_WIDTH] += step
    for event in range(len(markers)):
        markers[event, LOG_WIDTH] += step
    gain = beta * (fill_posteriors(data, state, scratch, markers, scratch.trial) - fit)
    if _accepts(
        gain + shared_prior(markers, shared) - shared_prior(state.markers, state.shared), rng
    ):
        copy_table(markers, state.markers)
        state.shared[MEAN_LOG_WIDTH] = shared[MEAN_LOG_WIDTH]
        for block in range(len(data.parts)):
            copy_table(scratch.trial[block], scratch.posterior[block])


@compiled
def update_shared(state: State, rng: np.random.Generator) -> None:
    shared, score = state.shared, shared_prior(state.markers, state.shared)
    for index in range(shared.size):
        before = shared[index]
        shared[index] += rng.standard_normal() * 1.2 / math.sqrt(len(state.markers))
        proposed = shared_prior(state.markers, shared)
        if _accepts(proposed - score, rng):
            score = proposed
        else:
            shared[index] = before


@compiled
def _reweigh(
    data: Data, scratch: Scratch, part: int, group: int, factors: np.ndarray, keep: bool
) -> float:
    """The gain in log-likelihood if a group's prior over the cells is scaled by `factors`."""
    gain = 0.0
    for block in range(len(data.parts)):
        start, stop = data.edges[block, group], data.edges[block, group + 1]
        if data.parts[block] != part or start == stop:
            continue
        table, totals = scratch.posterior[block], scratch.totals[start:stop]
        for j in range(totals.size):
            totals[j] = 0
        for g in range(len(table)):
            row, factor = table[g, start:stop], np.float32(factors[g])
            for j in range(totals.size):
                totals[j] += row[j] * factor
            if keep:
                for j in range(totals.size):
                    row[j] *= factor
        gain += sum_of_logs(totals)
        if keep:
            normalise(table, scratch.totals)
    return gain


@compiled
def update_shape(
    data: Data,
    state: State,
    scratch: Scratch,
    part: int,
    group: int,
    beta: float,
    rng: np.random.Generator,
) -> None:
    """Two steps for each parameter of a group's spread over time, of sizes from fine to coarse."""
    shape, weights = state.shapes[part, group], state.weights[part, group]
    factors, kept = np.empty(weights.size), np.empty(weights.size)
    for g in range(weights.size):
        kept[g] = 1
    score = shape_prior(shape, group)
    for attempt in range(2 * shape.size if data.counts[part, group] else 0):
        index = attempt % shape.size
        before = shape[index]
        shape[index] += (
            3 * rng.standard_normal() / (1 + data.counts[part, group]) ** (rng.random() / 2)
        )
        fill_weights(shape, factors)
        for g in range(weights.size):
            factors[g] /= weights[g]
        proposed = shape_prior(shape, group) + beta * _reweigh(
            data, scratch, part, group, factors, False
        )
        if _accepts(proposed - score, rng):
            score, kept, factors = proposed, factors, kept
        else:
            shape[index] = before
    _reweigh(data, scratch, part, group, kept, True)
    fill_weights(shape, weights)
