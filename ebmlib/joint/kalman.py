"""One subject's visits, taken in turn by a Kalman filter for each biomarker.

A standardised residual is the subject's factors, which stay, plus their own level, which drifts,
plus the visit's noise. The filter sums out the own level, with the same gains in every state. It
also runs on a residual of 1 at every visit, in the last state, which shows what a factor would
leave behind. Woodbury's identity then sums out the factors. States are on the last axis.
"""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import dot, exp, inner, sum_of_logs
from ebmlib.joint.design import N_GROUPS
from ebmlib.joint.gaussian import factor_covariance, quick_exp, three, transform
from ebmlib.joint.parameters import DRIFT, N_FACTORS
from ebmlib.joint.subjects import Subjects, Visits
from ebmlib.joint.tables import Tables

_FAR = 1e20  # with a mean this far off, and a scale as wide, any value has a residual of 1


class Readings(NamedTuple):
    """All visits under one model."""

    values: np.ndarray  # (biomarkers, visits): transformed
    constants: np.ndarray  # (visits,): of the log density
    seen: np.ndarray
    membership: np.ndarray  # (categories, visits)
    means: np.ndarray  # this and the next three are the tables', as (rows, lags, states)
    log_scales: np.ndarray
    inverse_scales: np.ndarray
    log_chances: np.ndarray
    loadings: np.ndarray  # (biomarkers, factors)
    persistence: np.ndarray  # (biomarkers,)
    drift: float


class Filtered(NamedTuple):
    """What is known before each of a subject's visits, and after the last."""

    logs: np.ndarray  # (visits + 1, states): the log density so far, but for the factors
    constants: np.ndarray  # (visits + 1,): a part of it that all states share
    levels: np.ndarray  # (visits + 1, biomarkers, states): the own level's mean
    variances: np.ndarray  # (visits + 1, biomarkers): its variance
    projections: np.ndarray  # as `levels`: of the residuals so far on that constant 1


class Posterior(NamedTuple):
    log_likelihood: float
    chances: np.ndarray  # (states,)
    factors: np.ndarray  # (factors, states): their means
    covariance: np.ndarray  # (factors, factors)


@inner
def by_lag(table: np.ndarray, n_states: int) -> np.ndarray:
    return table.reshape(len(table), table.shape[1] // n_states, n_states)


@inner
def readings(subjects: Subjects, tables: Tables, n_states: int) -> Readings:
    """It also sets the last state of `tables`, which is padding, to give a residual of 1."""
    means, inverse_scales = by_lag(tables.means, n_states), by_lag(tables.inverse_scales, n_states)
    means[:, :, -1].fill(-_FAR)
    inverse_scales[:, :, -1].fill(1 / _FAR)
    values, constants = transform(subjects.signed_logs[0], subjects.seen[0], tables.log_powers)
    return Readings(
        values,
        constants,
        subjects.seen[0],
        subjects.membership[0],
        means,
        by_lag(tables.log_scales, n_states),
        inverse_scales,
        by_lag(tables.log_chances, n_states),
        tables.loadings,
        tables.persistence,
        exp(tables.shared[DRIFT]),
    )


@inner
def run_filter(data: Readings, visits: Visits, subject: int, reach: float) -> Filtered:
    """A later value counts as at most `reach` SDs from what the earlier ones lead it to expect."""
    first, end = visits.firsts[subject], visits.firsts[subject + 1]
    means, inverse_scales, log_scales = data.means, data.inverse_scales, data.log_scales
    (n_markers, _, size), n_rows, real = means.shape, end - first + 1, means.dtype.type
    logs, constants = np.zeros((n_rows, size), real), np.zeros(n_rows)
    levels = np.zeros((n_rows, n_markers, size), real)
    projections = np.zeros_like(levels)
    variances, totals = np.empty((n_rows, n_markers)), np.empty(n_markers)
    for row, visit in enumerate(range(first, end)):
        lag, decay = visits.lag[visit], exp(-data.drift * visits.gaps[visit])
        for state in range(size):
            logs[row + 1, state] = logs[row, state]
        for category in range(N_GROUPS, len(data.membership)):
            for state in range(size if data.membership[category, visit] else 0):
                logs[row + 1, state] += data.log_chances[category, lag, state]
        for marker, persistence in enumerate(data.persistence):
            if row == 0:
                variances[0, marker] = persistence
            value, seen = data.values[marker, visit], data.seen[marker, visit]
            variance = variances[row, marker]
            totals[marker] = variance + 1 - persistence if seen else 1
            precision = seen / totals[marker]
            variances[row + 1, marker] = persistence + decay**2 * (
                variance * (1 - variance * precision) - persistence
            )
            gain, kept, half = real(variance * precision), real(decay), real(precision / 2)
            left, loadings = 1 - levels[row, marker, -1], data.loadings[marker]
            sd = math.sqrt(totals[marker] + left**2 * dot(loadings, loadings))
            onto, most = real(precision * left), real(reach * sd if row else np.inf)
            before, after = levels[row, marker], levels[row + 1, marker]
            projected, projection = projections[row, marker], projections[row + 1, marker]
            for state in range(size):
                residual = (value - means[marker, lag, state]) * inverse_scales[marker, lag, state]
                error = min(max(residual - before[state], -most), most)
                after[state] = kept * (before[state] + gain * error)
                projection[state] = projected[state] + onto * error
                logs[row + 1, state] -= seen * log_scales[marker, lag, state] + half * error * error
        constants[row + 1] = constants[row] + data.constants[visit] - sum_of_logs(totals) / 2
    return Filtered(logs, constants, levels, variances, projections)


@inner
def posterior_at(data: Readings, filtered: Filtered, row: int, prior: np.ndarray) -> Posterior:
    """Sum out the factors and the states, given the visits before `row` and the log `prior`."""
    projections, chances = filtered.projections[row], filtered.logs[row] + prior
    covariances, determinants = factor_covariance(projections[:, -1:].copy(), data.loadings)
    covariance, real = covariances.reshape(N_FACTORS, N_FACTORS), chances.dtype.type
    sums = np.zeros((N_FACTORS, chances.size), real)
    factors = np.empty_like(sums)
    for marker, factor in np.ndindex(data.loadings.shape):
        loading = real(data.loadings[marker, factor])
        for state in range(chances.size):
            sums[factor, state] += loading * projections[marker, state]
    for factor in range(N_FACTORS):
        first, second, third = three(covariance[factor], real)
        for state in range(chances.size):
            mean = first * sums[0, state] + second * sums[1, state] + third * sums[2, state]
            factors[factor, state] = mean
            chances[state] += real(0.5) * mean * sums[factor, state]
    top = chances.max()
    for state in range(chances.size):
        chances[state] = quick_exp(chances[state] - top)
    fit = filtered.constants[row] + top + math.log(normalise(chances) / math.sqrt(determinants[0]))
    return Posterior(fit, chances, factors, covariance)


@inner
def normalise(chances: np.ndarray) -> float:
    """Make them sum to 1, and give the sum that they had."""
    total = chances.dtype.type(0)
    for state in range(chances.size):
        total += chances[state]
    for state in range(chances.size):
        chances[state] /= total
    return np.float64(total)


@inner
def from_factors(posterior: Posterior, loadings: np.ndarray, means: np.ndarray) -> float:
    """Fill in the mean of what the factors add to a biomarker in each state; give its variance."""
    factors, variance = posterior.factors, 0.0
    first, second, third = three(loadings, means.dtype.type)
    for state in range(means.size):
        means[state] = (
            first * factors[0, state] + second * factors[1, state] + third * factors[2, state]
        )
    for factor, other in np.ndindex(N_FACTORS, N_FACTORS):
        variance += loadings[factor] * posterior.covariance[factor, other] * loadings[other]
    return variance
