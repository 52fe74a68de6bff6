"""The likelihood of subjects who are seen more than once, and its gradient."""

import math

import numpy as np

from ebmlib.core.compiling import compiled
from ebmlib.joint import kalman
from ebmlib.joint.design import Design
from ebmlib.joint.kalman import Filter, Readings
from ebmlib.joint.likelihood import power_gradients
from ebmlib.joint.paces import (
    PACES,
    Lagged,
    add_lagged_gradients,
    fill_lagged,
    pace_chances,
    zeros_like,
)
from ebmlib.joint.parameters import (
    FASTER,
    FASTER_LATER,
    FASTER_LEAVING,
    N_DIAGNOSES,
    N_FACTORS,
    Parameters,
)
from ebmlib.joint.subjects import Subjects, Visits

_TINY = 1e-12  # keeps a chance above zero


@compiled
def _weigh_subject(
    state: Filter, data: Readings, model: Lagged, visits: Visits, subject: int, paces: np.ndarray
) -> float:
    """The log-likelihood of a subject's readings and later diagnoses, given their first.

    `paces` has their chance of each pace at each start.
    """
    first, end = visits.firsts[subject], visits.firsts[subject + 1]
    kalman.restart(state, data, model, first)
    kalman.observe(state, data, model, visits, first, first, end)
    fit, posterior = kalman.weigh(state, model.first.loadings), state.posterior
    undiagnosed, total = model.undiagnosed, 0.0
    for index in range(N_DIAGNOSES):
        without, with_it = visits.diagnosed[subject, index, 0], visits.diagnosed[subject, index, 1]
        for cell in range(posterior.size):
            chance = undiagnosed[index, without, cell] - undiagnosed[index, with_it, cell]
            posterior[cell] *= chance + _TINY
    for start in range(1, model.done.shape[2] - 2, paces.size):  # each subtype's cells
        for point, chance in enumerate(paces.ravel()):
            posterior[start + point] *= len(paces) * chance
    for cell in range(posterior.size):
        total += posterior[cell]
    for cell in range(posterior.size):
        posterior[cell] *= 1 / total
    return float(fit + math.log(total))


@compiled
def _add_reading_gradients(
    state: Filter,
    data: Readings,
    model: Lagged,
    visits: Visits,
    subject: int,
    slopes: Lagged,
    by_values: np.ndarray,
) -> None:
    """Run each biomarker's filter backwards. The gradient is the posterior mean of each cell's."""
    chances, errors, loadings = state.posterior, state.errors, model.first.loadings
    scales, shifts, real = data.scales, data.shifts, chances.dtype.type
    by_means, by_scales = slopes.means, slopes.log_scales
    shared, by_level, pulls = np.empty_like(chances), np.empty_like(chances), np.empty_like(chances)
    first, end, zero = visits.firsts[subject], visits.firsts[subject + 1], real(0)
    for marker in range(len(loadings)):
        variance, chances[-1] = kalman.by_factors(state, loadings, marker, shared), 0
        information = state.projections[marker, -1]
        for factor in range(N_FACTORS):
            slope = zero
            for cell in range(chances.size):
                left = state.projections[marker, cell] - information * shared[cell]
                slope += chances[cell] * left * state.factors[factor, cell]
            slopes.first.loadings[marker, factor] += slope
            for other in range(N_FACTORS):
                taken = information * state.covariance[factor, other] * loadings[marker, other]
                slopes.first.loadings[marker, factor] -= taken
        # With this weight, the constant's column gives the gradient of the factors' determinant.
        chances[-1], shared[-1] = variance, 0
        lasting, by_variance = model.lasting[marker], 0.0
        by_level.fill(0)
        for visit in range(end - 1, first - 1, -1):
            if not data.seen[marker, visit]:
                continue
            lag, row, value = visits.lag[visit], visit - first, data.values[marker, visit]
            gap, decay = state.steps[row, marker, 0], state.steps[row, marker, 1]
            variance = state.steps[row, marker, 2]
            total = variance + 1 - lasting
            precision, gain, kept = real(1 / total), real(variance / total), real(decay)
            left, by_gain, squares, by_decay, by_value = (
                errors[row, marker, -1],
                zero,
                zero,
                zero,
                zero,
            )
            for cell in range(chances.size):
                residual = value * scales[lag, marker, cell] - shifts[lag, marker, cell]
                error, chance = errors[row, marker, cell] - left * shared[cell], chances[cell]
                pull = precision * error - gain * by_level[cell]
                by_gain += chance * by_level[cell] * error
                squares += chance * error * error
                by_decay += chance * (pull + by_level[cell]) * (residual - shared[cell] - error)
                by_level[cell] = kept * (pull + by_level[cell])
                pulls[cell] = chance * pull
            for cell in range(chances.size):
                residual = value * scales[lag, marker, cell] - shifts[lag, marker, cell]
                by_mean = pulls[cell] * scales[lag, marker, cell]
                by_means[lag, marker, cell] += by_mean
                by_scales[lag, marker, cell] += pulls[cell] * residual - chances[cell]
                by_value -= by_mean
            by_values[marker, visit] = by_value
            # Now back through the variances, which are the same in every cell.
            by_whole_gain = by_gain - by_variance * variance
            by_total = ((squares * precision - 1) / 2 - by_whole_gain * gain) * precision
            by_variance = by_variance * (1 - gain) + by_whole_gain * precision + by_total
            slopes.drift[0] -= gap * (by_decay + 2 * by_variance * (variance - lasting))
            slopes.lasting[marker] += by_variance * (1 - decay**2) - by_total
            by_variance *= decay**2
        slopes.lasting[marker] += by_variance
    chances[-1] = 0


@compiled
def _add_class_gradients(
    state: Filter, data: Readings, model: Lagged, visits: Visits, subject: int, slopes: Lagged
) -> None:
    """For the first group, the ratings and the later diagnoses."""
    chances, undiagnosed, by_undiagnosed = state.posterior, model.undiagnosed, slopes.undiagnosed
    for visit in range(visits.firsts[subject], visits.firsts[subject + 1]):
        lag = visits.lag[visit]
        for row in range(len(data.membership)):
            for cell in range(chances.size if data.membership[row, visit] else 0):
                slopes.log_shares[lag, row, cell] += chances[cell]
    for index in range(N_DIAGNOSES):
        without, with_it = visits.diagnosed[subject, index, 0], visits.diagnosed[subject, index, 1]
        before, since = undiagnosed[index, without], undiagnosed[index, with_it]
        for row, sign in ((without, 1.0), (with_it, -1.0)):
            for cell in range(chances.size if 0 < row < visits.lags.size else 0):
                slope = chances[cell] / (before[cell] - since[cell] + _TINY)
                by_undiagnosed[index, row, cell] += sign * slope


@compiled
def _add_pace_gradients(
    posterior: np.ndarray, paces: np.ndarray, leaving: float, design: Design, result: np.ndarray
) -> None:
    """The chain rule through `pace_chances`."""
    for start, time in enumerate(design.grid):
        expected, slope = PACES[-1] * (paces[-1, start] - paces[0, start]), 0.0
        for row in range(design.n_subtypes * PACES.size):
            cell = 1 + row * design.grid.size + start
            slope += posterior[cell] * (PACES[row % PACES.size] - expected)
        result[FASTER] += slope
        result[FASTER_LATER] += slope * (2 * time - 1)
        result[FASTER_LEAVING] += slope * leaving


@compiled
def log_likelihood(
    subjects: Subjects,
    visits: Visits,
    parameters: Parameters,
    part: int,
    design: Design,
    gradient: Parameters,
) -> float:
    """The subjects' log-likelihood, whose gradient is added to `gradient`."""
    model = fill_lagged(parameters, part, design, visits.lags, subjects.seen.dtype.type)
    data, state = kalman.readings(subjects, model), kalman.new_filter(model, visits)
    total, slopes, by_values = 0.0, zeros_like(model), np.zeros_like(data.values)
    for subject, leaving in enumerate(visits.leaving):
        paces = pace_chances(parameters.shared, design.grid, leaving)
        total += _weigh_subject(state, data, model, visits, subject, paces)
        _add_pace_gradients(state.posterior, paces, leaving, design, gradient.shared)
        _add_class_gradients(state, data, model, visits, subject, slopes)
        _add_reading_gradients(state, data, model, visits, subject, slopes, by_values)
    for marker, logs in enumerate(subjects.signed_logs[0]):
        powers, by_power = model.first.log_powers[marker], slopes.first.log_powers[marker]
        by_power[0], by_power[1] = power_gradients(
            logs, data.values[marker], by_values[marker], powers
        )
    add_lagged_gradients(parameters, part, design, visits.lags, model, slopes, gradient)
    return total


@compiled
def log_likelihoods(
    subjects: Subjects, visits: Visits, parameters: Parameters, design: Design
) -> np.ndarray:
    """Each subject's, in the first part."""
    model = fill_lagged(parameters, 0, design, visits.lags, subjects.seen.dtype.type)
    data, state = kalman.readings(subjects, model), kalman.new_filter(model, visits)
    fits = np.empty(len(visits.diagnosed))
    for subject, leaving in enumerate(visits.leaving):
        paces = pace_chances(parameters.shared, design.grid, leaving)
        fits[subject] = _weigh_subject(state, data, model, visits, subject, paces)
    return fits
