"""From the parameters to the tables that both likelihoods read, and the gradient's way back."""

from typing import Any, NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, dot, exp, inner
from ebmlib.joint import curves, emissions
from ebmlib.joint.design import N_GROUPS, RAMP, RATING, Design, count_categories
from ebmlib.joint.gaussian import quick_exp
from ebmlib.joint.parameters import (
    LOADINGS,
    LOG_BEND,
    LOGIT_PERSISTENCE,
    N_DIAGNOSES,
    N_FACTORS,
    N_SHARED,
    OWN_WIDTH,
    PACE,
    PACE_SD,
    SKEW,
    TAILS,
    WIDTH,
    Parameters,
)
from ebmlib.joint.states import (
    States,
    add_diagnosis_gradient,
    add_share_gradient,
    expit,
    fill_shares,
    fill_undiagnosed,
)

_MOST_PERSISTENT = 0.995  # a value that is copied from visit to visit would have no ceiling


class Tables(NamedTuple):
    """One part's model. States are repeated for each lag. The gradient has the same form."""

    times: np.ndarray  # (states,)
    done: np.ndarray  # (events, states): how far each has gone, from 0 to 1
    undiagnosed: np.ndarray  # (N_DIAGNOSES, states), with one more lag, of zeros
    log_chances: np.ndarray  # (categories, states): the groups' shares, then each rating's chances
    shared: np.ndarray  # as in the parameters
    # These have a row for each measured biomarker.
    means: np.ndarray  # (states,)
    log_scales: np.ndarray
    inverse_scales: np.ndarray
    log_powers: np.ndarray  # (2,): of the transform, below and above zero
    loadings: np.ndarray  # (factors,)
    persistence: np.ndarray


@compiled
def empty_tables(design: Design, states: States, real: Any) -> Tables:
    """`real` is the precision of the tables that the likelihoods' inner loops read."""
    n_measured, size = (design.kinds != RATING).sum(), states.start.size
    return Tables(
        times=np.zeros(size),
        done=np.zeros((design.levels.size, size)),
        undiagnosed=np.zeros((N_DIAGNOSES, size + states.size)),
        log_chances=np.zeros((N_GROUPS + count_categories(design)[1], size), real),
        shared=np.zeros(N_SHARED),
        means=np.zeros((n_measured, size), real),
        log_scales=np.zeros((n_measured, size), real),
        inverse_scales=np.zeros((n_measured, size), real),
        log_powers=np.zeros((n_measured, 2)),
        loadings=np.zeros((n_measured, N_FACTORS)),
        persistence=np.zeros(n_measured),
    )


@compiled
def fill_tables(fit: Parameters, part: int, design: Design, states: States, real: Any) -> Tables:
    tables = empty_tables(design, states, real)
    for index, value in enumerate(fit.shared):
        tables.shared[index] = value
    times, median, spread = tables.times, fit.shared[PACE], exp(fit.shared[PACE_SD])
    for state in range(times.size):
        pace = states.on_grid[state] * exp(median + spread * states.pace[state])
        times[state] = states.start[state] + pace * states.years[state]
    fill_shares(fit.spreads[part], fit.log_weights[part], states, tables.log_chances)
    for index, diagnosis in enumerate(fit.diagnoses[part]):
        fill_undiagnosed(diagnosis, states, times, tables.undiagnosed[index])
    row, category = 0, N_GROUPS
    for index, marker in enumerate(fit.markers):
        curve = curves.new_curve(fit, part, index, design, states, times)
        done = tables.done[design.firsts[index] : design.firsts[index + 1]]
        curves.fill_sigmoids(curve, done)
        if design.kinds[index] == RATING:
            emissions.fill_rating(fit.slips[index], done, tables.log_chances[category:])
            category += len(done) + 1
            continue
        log_scales = tables.log_scales[row]
        emissions.fill_measured(curve, curves.places(curve, done), tables.means[row], log_scales)
        for state in range(times.size):
            tables.inverse_scales[row, state] = quick_exp(-log_scales[state])
        tables.log_powers[row, 0] = marker[TAILS] - marker[SKEW]
        tables.log_powers[row, 1] = marker[TAILS] + marker[SKEW]
        for factor in range(N_FACTORS):
            tables.loadings[row, factor] = marker[LOADINGS + factor]
        tables.persistence[row] = _MOST_PERSISTENT * expit(marker[LOGIT_PERSISTENCE])
        row += 1
    return tables


@inner
def add_gradient(
    fit: Parameters,
    part: int,
    design: Design,
    states: States,
    tables: Tables,
    d: Tables,
    gradient: Parameters,
) -> None:
    """The chain rule through `fill_tables`, from the derivatives `d` in its entries."""
    times, row, category = tables.times, 0, N_GROUPS
    for index, marker in enumerate(fit.markers):
        own = slice(design.firsts[index], design.firsts[index + 1])
        curve = curves.new_curve(fit, part, index, design, states, times)
        done, d_done = tables.done[own], d.done[own]
        d_marker, d_logits = gradient.markers[index], gradient.logit_times[part, :, own]
        if design.kinds[index] == RATING:
            counts, d_slips = d.log_chances[category:], gradient.slips[index]
            emissions.add_rating_gradient(fit.slips[index], done, counts, d_slips, d_done)
            category += len(done) + 1
        else:
            d_rows = d.means[row], d.log_scales[row], d_done[0]
            emissions.add_measured_gradient(curve, curves.places(curve, done), d_rows, d_marker)
            d_marker[TAILS] += d.log_powers[row, 1] + d.log_powers[row, 0]
            d_marker[SKEW] += d.log_powers[row, 1] - d.log_powers[row, 0]
            for factor in range(N_FACTORS):
                d_marker[LOADINGS + factor] += d.loadings[row, factor]
            slope = tables.persistence[row] * expit(-marker[LOGIT_PERSISTENCE])
            d_marker[LOGIT_PERSISTENCE] += d.persistence[row] * slope
            row += 1
        if design.kinds[index] == RAMP:
            d_marker[LOG_BEND] += curves.add_ramp_gradient(curve, d_done[0], d.times, d_logits)
        else:
            d_width = curves.add_sigmoid_gradient(curve, done, d_done, d.times, d_logits)
            d_marker[OWN_WIDTH] += d_width
            d.shared[WIDTH] += d_width
    for index, diagnosis in enumerate(fit.diagnoses[part]):
        d_logs = d.undiagnosed[index] * tables.undiagnosed[index]
        d_diagnosis = gradient.diagnoses[part, index]
        add_diagnosis_gradient(diagnosis, states, times, d_logs, d_diagnosis, d.times)
    for group, d_spread in enumerate(gradient.spreads[part]):
        logs, counts = tables.log_chances[group], d.log_chances[group]
        add_share_gradient(logs, counts, states, d_spread, gradient.log_weights[part])
    d_log_paces = d.times * (times - states.start)
    d.shared[PACE] = d_log_paces.sum()
    d.shared[PACE_SD] = dot(d_log_paces, states.pace) * exp(fit.shared[PACE_SD])
    for index, slope in enumerate(d.shared):
        gradient.shared[index] += slope
