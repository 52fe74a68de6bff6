"""The likelihood of subjects who are seen more than once, and its gradient."""

import math

import numpy as np

from ebmlib.core.compiling import compiled, exp, inner
from ebmlib.joint import kalman
from ebmlib.joint.design import N_GROUPS
from ebmlib.joint.gaussian import add_power_gradient
from ebmlib.joint.kalman import Filtered, Posterior, Readings, by_lag
from ebmlib.joint.parameters import DRIFT, FASTER, FASTER_DROPOUT, N_FACTORS
from ebmlib.joint.states import States, pace_chances
from ebmlib.joint.subjects import Subjects, Visits
from ebmlib.joint.tables import Tables

_TINY = 1e-12  # keeps the chance of a diagnosis above zero


@inner
def _add_reading_gradient(
    data: Readings,
    visits: Visits,
    first: int,
    filtered: Filtered,
    posterior: Posterior,
    d: Tables,
    d_values: np.ndarray,
) -> None:
    """Run each biomarker's filter backwards. The gradient is the posterior mean of each state's."""
    chances, means, inverse_scales = posterior.chances.copy(), data.means, data.inverse_scales
    size, real, zero = chances.size, chances.dtype.type, chances.dtype.type(0)
    d_means, d_log_scales = by_lag(d.means, size), by_lag(d.log_scales, size)
    shared, d_level, pulls = np.empty(size, real), np.empty(size, real), np.empty(size, real)
    for marker, persistence in enumerate(data.persistence):
        factor_variance = kalman.from_factors(posterior, data.loadings[marker], shared)
        projections, chances[-1] = filtered.projections[-1, marker], 0
        for factor in range(N_FACTORS):
            slope, information = zero, projections[-1]
            for state in range(size):
                left = projections[state] - information * shared[state]
                slope += chances[state] * left * posterior.factors[factor, state]
            for other in range(N_FACTORS):
                covariance = posterior.covariance[factor, other]
                slope -= real(information * covariance * data.loadings[marker, other])
            d.loadings[marker, factor] += slope
        # With this weight, the constant's state gives the gradient of the factors' determinant.
        chances[-1], shared[-1], d_variance = factor_variance, 0, 0.0
        d_level.fill(0)
        for row in range(len(filtered.levels) - 2, -1, -1):
            value, seen = data.values[marker, first + row], data.seen[marker, first + row]
            lag, gap = visits.lag[first + row], visits.gaps[first + row]
            variance, decay = filtered.variances[row, marker], exp(-data.drift * gap)
            precision = real(seen / (variance + 1 - persistence))
            gain = real(variance * precision)
            kept = real(decay)
            left = real(1 - filtered.levels[row, marker, -1])
            d_gain = squares = d_decay = d_value = zero
            for state in range(size):
                residual = (value - means[marker, lag, state]) * inverse_scales[marker, lag, state]
                error = residual - filtered.levels[row, marker, state] - left * shared[state]
                chance, d_after = chances[state], kept * d_level[state]
                pull = precision * error - gain * d_after
                d_gain += chance * d_after * error
                squares += chance * error * error
                d_decay += chance * d_after * (residual - shared[state] - error + gain * error)
                d_level[state], pulls[state] = d_after + pull, chance * pull
            for state in range(size):
                d_mean = pulls[state] * inverse_scales[marker, lag, state]
                d_means[marker, lag, state] += d_mean
                distance = value - means[marker, lag, state]
                d_log_scales[marker, lag, state] += d_mean * distance - seen * chances[state]
                d_value -= d_mean
            d_values[marker, first + row], d_log_scales[marker, lag, -1] = d_value, 0
            # Now back through the variances, which are the same in every state.
            excess = filtered.variances[row + 1, marker] - persistence
            d.shared[DRIFT] -= data.drift * gap * (d_decay + 2 * d_variance * excess)
            d.persistence[marker] += d_variance * (1 - decay**2)
            d_variance *= decay**2
            d_whole_gain = d_gain - d_variance * variance
            d_total = ((squares * precision - 1) / 2 - d_whole_gain * gain) * precision
            d_variance = d_variance * (1 - gain) + d_whole_gain * precision + d_total
            d.persistence[marker] -= d_total
        d.persistence[marker] += d_variance


@compiled
def log_likelihoods(
    subjects: Subjects, visits: Visits, states: States, tables: Tables, d: Tables
) -> np.ndarray:
    """Each subject's, given their first diagnosis. The gradient of the sum is added to `d`."""
    size, data = states.size, kalman.readings(subjects, tables, states.size)
    undiagnosed, d_undiagnosed = by_lag(tables.undiagnosed, size), by_lag(d.undiagnosed, size)
    fits = np.empty(visits.dropout.size)
    d_values = np.zeros_like(data.values)
    counts = by_lag(d.log_chances, size)
    for subject, dropout in enumerate(visits.dropout):
        first = visits.firsts[subject]
        end = visits.firsts[subject + 1]
        diagnosed = visits.diagnosed[subject]
        filtered = kalman.run_filter(data, visits, subject, np.inf)
        prior = data.log_chances[data.membership[:N_GROUPS, first].argmax(), 0]
        posterior = kalman.posterior_at(data, filtered, end - first, prior)
        chances = posterior.chances
        paces, usual_pace = pace_chances(tables.shared, states, dropout)
        courses = np.empty((len(diagnosed), size))  # the chance of first having each when they did
        for index, (without, with_it) in enumerate(diagnosed):
            before, since = undiagnosed[index, without], undiagnosed[index, with_it]
            for state in range(size):
                courses[index, state] = before[state] - since[state] + _TINY
        for state in range(size):
            chances[state] *= paces[state] * courses[0, state] * courses[1, state]
        fits[subject] = posterior.log_likelihood + math.log(kalman.normalise(chances))

        for state in range(size):
            slope = chances[state] * states.on_grid[state] * (states.pace[state] - usual_pace)
            d.shared[FASTER] += slope
            d.shared[FASTER_DROPOUT] += slope * dropout
        for index, (without, with_it) in enumerate(diagnosed):
            for state in range(size):
                d_undiagnosed[index, without, state] += chances[state] / courses[index, state]
                d_undiagnosed[index, with_it, state] -= chances[state] / courses[index, state]
        for visit in range(first, end):
            for category in range(len(counts)):
                for state in range(size if data.membership[category, visit] else 0):
                    counts[category, visits.lag[visit], state] += chances[state]
        _add_reading_gradient(data, visits, first, filtered, posterior, d, d_values)
    add_power_gradient(
        subjects.signed_logs[0], data.values, d_values, tables.log_powers, d.log_powers
    )
    return fits
