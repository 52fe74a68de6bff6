"""One subject's visits, taken in turn by a Kalman filter for each biomarker.

A standardised residual is the subject's factors, which stay, plus their own level, which drifts,
plus the visit's noise. The filter sums out the own level, with the same gains in every cell. It
also runs on a residual of 1 at every visit, in the last column, which shows what a factor would
leave behind. Woodbury's identity then sums out the factors.
"""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, exp
from ebmlib.joint.design import N_GROUPS
from ebmlib.joint.likelihood import quick_exp, transform
from ebmlib.joint.paces import Lagged
from ebmlib.joint.parameters import N_FACTORS
from ebmlib.joint.subjects import Subjects, Visits

NEVER = -1e30  # the log chance of a cell that is ruled out, and of padding


class Readings(NamedTuple):
    """All visits under one model. A residual is value x scale - shift."""

    values: np.ndarray  # (biomarkers, visits): transformed
    seen: np.ndarray
    membership: np.ndarray  # (classes, visits)
    constants: np.ndarray  # (visits,): the log Jacobian and the normal's constant
    scales: np.ndarray  # (lags, biomarkers, cells)
    shifts: np.ndarray


class Filter(NamedTuple):
    """What is known of a subject so far. The last axis is the cells, where it isn't given."""

    logs: np.ndarray  # the log density of the cell and of the readings, but for the factors
    levels: np.ndarray  # (biomarkers, cells): the own level's mean, when it was last seen
    variances: np.ndarray  # (biomarkers,): its variance then
    last_seen: np.ndarray  # (biomarkers,): in years
    projections: np.ndarray  # (biomarkers, cells): of the residuals on that constant 1
    constant: np.ndarray  # (1,): the part of the log density that all cells share
    # These are kept for the gradient, with a row for each of the subject's visits.
    errors: np.ndarray  # (visits, biomarkers, cells): the residuals less their predictions
    steps: np.ndarray  # (visits, biomarkers, 3): the gap, the decay and the level's variance
    # `weigh` fills in these.
    posterior: np.ndarray
    factors: np.ndarray  # (factors, cells): their means
    covariance: np.ndarray  # (factors, factors)


@compiled
def readings(subjects: Subjects, model: Lagged) -> Readings:
    seen, n_cells = subjects.seen[0], model.done.shape[2]
    values, constants = transform(subjects.signed_logs[0], seen, model.first.log_powers)
    scales, shifts = np.zeros_like(model.means), np.zeros_like(model.means)
    for lag, marker in np.ndindex(len(scales), len(seen)):
        for cell in range(n_cells):
            scales[lag, marker, cell] = quick_exp(-model.log_scales[lag, marker, cell])
            shifts[lag, marker, cell] = scales[lag, marker, cell] * model.means[lag, marker, cell]
        shifts[lag, marker, -1] = -1
    return Readings(values, seen, subjects.membership[0], constants, scales, shifts)


@compiled
def new_filter(model: Lagged, visits: Visits) -> Filter:
    (_, n_markers, width), real = model.means.shape, model.means.dtype
    most = (visits.firsts[1:] - visits.firsts[:-1]).max()
    return Filter(
        np.empty(width, real),
        np.empty((n_markers, width), real),
        np.empty(n_markers),
        np.empty(n_markers),
        np.empty((n_markers, width), real),
        np.empty(1),
        np.empty((most, n_markers, width), real),
        np.empty((most, n_markers, 3)),
        np.zeros(width, real),
        np.empty((N_FACTORS, width), real),
        np.empty((N_FACTORS, N_FACTORS)),
    )


@compiled
def restart(state: Filter, data: Readings, model: Lagged, first: int) -> None:
    """Before a subject's first visit, only their group's shares are known."""
    for table in (state.levels, state.projections):
        table.fill(0)
    state.logs.fill(0)
    state.logs[model.done.shape[2] :].fill(NEVER)
    state.last_seen.fill(0)
    state.constant.fill(0)
    for marker, lasting in enumerate(model.lasting):
        state.variances[marker] = lasting
    _add_classes(state.logs, data.membership, model.log_shares, first, 0, 0, N_GROUPS)


@compiled
def _add_classes(
    logs: np.ndarray,
    membership: np.ndarray,
    log_shares: np.ndarray,
    visit: int,
    lag: int,
    start: int,
    end: int,
) -> None:
    for row in range(start, end):
        if membership[row, visit]:
            for cell in range(logs.size):
                logs[cell] += log_shares[lag, row, cell]


@compiled
def drifted(variance: float, lasting: float, drift: float) -> tuple[float, float]:
    """The share of an own level that is left after some `drift`, and its variance by then."""
    decay = exp(-drift)
    return decay, lasting + decay**2 * (variance - lasting)


@compiled
def observe(
    state: Filter, data: Readings, model: Lagged, visits: Visits, first: int, start: int, end: int
) -> None:
    """Take in the visits from `start` up to `end`, of the subject whose first is `first`."""
    logs, levels, projections, errors = state.logs, state.levels, state.projections, state.errors
    scales, shifts, log_scales, real = data.scales, data.shifts, model.log_scales, logs.dtype.type
    for visit in range(start, end):
        lag, row, determinant = visits.lag[visit], visit - first, 1.0
        for marker in range(len(levels)):
            if not data.seen[marker, visit]:
                continue
            lasting, gap = model.lasting[marker], visits.lags[lag] - state.last_seen[marker]
            decay, variance = drifted(state.variances[marker], lasting, gap * model.drift[0])
            total = variance + 1 - lasting
            value, kept, noise = data.values[marker, visit], real(decay), real(1 - variance / total)
            half_precision = real(0.5 / total)
            onto = real((1 - decay * levels[marker, -1]) / total)
            for cell in range(logs.size):
                residual = value * scales[lag, marker, cell] - shifts[lag, marker, cell]
                error = residual - kept * levels[marker, cell]
                errors[row, marker, cell] = error
                levels[marker, cell] = residual - noise * error
            for cell in range(logs.size):
                error = errors[row, marker, cell]
                projections[marker, cell] += onto * error
                logs[cell] -= log_scales[lag, marker, cell] + half_precision * error * error
            state.steps[row, marker, 0], state.steps[row, marker, 1] = gap, decay
            state.steps[row, marker, 2] = variance
            state.variances[marker], state.last_seen[marker] = variance * noise, visits.lags[lag]
            determinant *= total
            if determinant < 1e-200:
                state.constant[0] -= math.log(determinant) / 2
                determinant = 1.0
        state.constant[0] += data.constants[visit] - math.log(determinant) / 2
        _add_classes(
            logs, data.membership, model.log_shares, visit, lag, N_GROUPS, len(data.membership)
        )


@compiled
def weigh(state: Filter, loadings: np.ndarray) -> float:
    """Sum out the factors and the cells. It gives the log-likelihood of what has been observed."""
    covariance, factors, posterior = state.covariance, state.factors, state.posterior
    projections, real, log_determinant = state.projections, posterior.dtype.type, 0.0
    sums, pull = np.zeros_like(factors), np.empty(N_FACTORS)
    covariance.fill(0)
    for factor in range(N_FACTORS):
        covariance[factor, factor] = 1
    for marker in range(len(loadings)):  # each one's news narrows the factors' covariance
        growth = 1.0
        for factor in range(N_FACTORS):
            pull[factor] = 0
            for other in range(N_FACTORS):
                pull[factor] += covariance[factor, other] * loadings[marker, other]
            growth += projections[marker, -1] * pull[factor] * loadings[marker, factor]
        log_determinant += math.log(growth)
        for factor in range(N_FACTORS):
            for other in range(N_FACTORS):
                covariance[factor, other] -= (
                    projections[marker, -1] / growth * pull[factor] * pull[other]
                )
            loading = real(loadings[marker, factor])
            for cell in range(posterior.size):
                sums[factor, cell] += loading * projections[marker, cell]
    for cell in range(posterior.size):
        posterior[cell] = state.logs[cell]
    for factor in range(N_FACTORS):
        one, two, three = (
            real(covariance[factor, 0]),
            real(covariance[factor, 1]),
            real(covariance[factor, 2]),
        )
        for cell in range(posterior.size):
            mean = one * sums[0, cell] + two * sums[1, cell] + three * sums[2, cell]
            factors[factor, cell] = mean
            posterior[cell] += real(0.5) * mean * sums[factor, cell]
    top, total = posterior.max(), real(0)
    for cell in range(posterior.size):
        posterior[cell] = (
            quick_exp(posterior[cell] - top) if posterior[cell] > NEVER / 2 else real(0)
        )
        total += posterior[cell]
    for cell in range(posterior.size):
        posterior[cell] /= total
    return float(state.constant[0] + top + math.log(total) - log_determinant / 2)


@compiled
def by_factors(state: Filter, loadings: np.ndarray, marker: int, means: np.ndarray) -> float:
    """Fill in the mean of what the factors add to a biomarker in each cell; give its variance."""
    factors, real, variance = state.factors, means.dtype.type, 0.0
    one, two, three = (
        real(loadings[marker, 0]),
        real(loadings[marker, 1]),
        real(loadings[marker, 2]),
    )
    for cell in range(means.size):
        means[cell] = one * factors[0, cell] + two * factors[1, cell] + three * factors[2, cell]
    for factor, other in np.ndindex(N_FACTORS, N_FACTORS):
        variance += (
            loadings[marker, factor] * state.covariance[factor, other] * loadings[marker, other]
        )
    return variance
