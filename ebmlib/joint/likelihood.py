"""The likelihood of subjects who are seen once, which both fitting and staging use.

Subjects come in blocks, and are on the last axis, so that every inner loop is vectorised.
docs/joint-model.md has the equations.
"""

from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, dot, inner
from ebmlib.joint import gaussian
from ebmlib.joint.design import N_GROUPS
from ebmlib.joint.gaussian import HALF, ZERO, quick_exp, three
from ebmlib.joint.parameters import N_FACTORS
from ebmlib.joint.subjects import Subjects
from ebmlib.joint.tables import Tables

# A state that holds less than this of a block's subjects adds nothing to the gradient. With many
# biomarkers, and like subjects together, most states are such.
_NOBODY = 1e-9


class Posterior(NamedTuple):
    """Of a block of subjects."""

    log_likelihoods: np.ndarray  # (subjects,)
    chances: np.ndarray  # (states, subjects)
    values: np.ndarray  # (biomarkers, subjects): transformed
    factors: np.ndarray  # (states, factors, subjects): their means in each state
    covariance: np.ndarray  # (factors, factors, subjects): theirs, which is the same in all states


@inner
def _normalise(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn each column's logs into shares; give its largest log, and its sum relative to that."""
    tops, totals = table[0].copy(), np.zeros(table.shape[1], table.dtype)
    for state in range(len(table)):
        for j in range(tops.size):
            tops[j] = max(tops[j], table[state, j])
    for state in range(len(table)):
        for j in range(tops.size):
            table[state, j] = quick_exp(table[state, j] - tops[j])
            totals[j] += table[state, j]
    for state in range(len(table)):
        for j in range(tops.size):
            table[state, j] /= totals[j]
    return tops, totals


@inner
def _posterior(subjects: Subjects, block: int, tables: Tables) -> Posterior:
    seen, membership = subjects.seen[block], subjects.membership[block]
    values, fits = gaussian.transform(subjects.signed_logs[block], seen, tables.log_powers)
    covariance, determinants = gaussian.factor_covariance(seen, tables.loadings)
    (n_markers, n_states), size, real = tables.means.shape, fits.size, seen.dtype.type
    table, sums = np.zeros((n_states, size), real), np.empty((N_FACTORS, size), real)
    factors = np.empty((n_states, N_FACTORS, size), real)
    for state in range(n_states):
        for category in range(len(membership)):
            log_chance = tables.log_chances[category, state]
            for j in range(size):
                table[state, j] += log_chance * membership[category, j]
        sums.fill(0)
        for marker in range(n_markers):
            mean, log_scale = tables.means[marker, state], tables.log_scales[marker, state]
            inverse = tables.inverse_scales[marker, state]
            first, second, third = three(tables.loadings[marker], real)
            for j in range(size):
                residual = (values[marker, j] - mean) * inverse * seen[marker, j]
                table[state, j] -= log_scale * seen[marker, j] + HALF * residual * residual
                sums[0, j] += first * residual
                sums[1, j] += second * residual
                sums[2, j] += third * residual
        for factor in range(N_FACTORS):  # Woodbury's identity gives back what the factors explain
            for j in range(size):
                score = ZERO
                for other in range(N_FACTORS):
                    score += covariance[factor, other, j] * sums[other, j]
                factors[state, factor, j] = score
                table[state, j] += HALF * score * sums[factor, j]
    tops, totals = _normalise(table)
    for j in range(size):
        fits[j] += tops[j] + np.log(totals[j] / np.sqrt(real(determinants[j])))
    return Posterior(fits, table, values, factors, covariance)


@inner
def _add_gradient(
    subjects: Subjects, block: int, tables: Tables, posterior: Posterior, d: Tables
) -> None:
    """The gradient of a block's log-likelihood is the posterior mean of each state's own."""
    seen, membership = subjects.seen[block], subjects.membership[block]
    _, chances, values, factors, covariance = posterior
    (n_markers, size), d_values, real = seen.shape, np.zeros_like(values), seen.dtype.type
    occupied = np.zeros(len(chances))
    for category, state in np.ndindex(len(membership), len(chances)):
        count = dot(chances[state], membership[category])
        d.log_chances[category, state] += count
        occupied[state] += count
    states = np.flatnonzero(occupied > _NOBODY)
    for marker in range(n_markers):
        first, second, third = three(tables.loadings[marker], real)
        for state in states:
            mean, inverse = tables.means[marker, state], tables.inverse_scales[marker, state]
            d_mean = d_scale = d_first = d_second = d_third = real(0)
            for j in range(size):
                residual = (values[marker, j] - mean) * inverse
                chance = chances[state, j] * seen[marker, j]
                one, two, last = factors[state, 0, j], factors[state, 1, j], factors[state, 2, j]
                pull = chance * (residual - first * one - second * two - third * last)
                d_mean += pull
                d_scale += pull * residual - chance
                d_first += pull * one
                d_second += pull * two
                d_third += pull * last
                d_values[marker, j] -= pull * inverse
            d.means[marker, state] += d_mean * inverse
            d.log_scales[marker, state] += d_scale
            for factor, slope in enumerate((d_first, d_second, d_third)):
                d.loadings[marker, factor] += slope
        for factor, other in np.ndindex(N_FACTORS, N_FACTORS):  # from the determinant
            total = dot(covariance[factor, other], seen[marker])
            d.loadings[marker, factor] -= total * tables.loadings[marker, other]
    gaussian.add_power_gradient(
        subjects.signed_logs[block], values, d_values, tables.log_powers, d.log_powers
    )


@compiled
def log_likelihoods(subjects: Subjects, tables: Tables, d: Tables) -> np.ndarray:
    """Each subject's, then 0 for the padding. The gradient of their sum is added to `d`."""
    n_blocks, _, size = subjects.seen.shape
    fits = np.zeros((n_blocks, size))
    for block in range(n_blocks):
        posterior = _posterior(subjects, block, tables)
        _add_gradient(subjects, block, tables, posterior, d)
        for group in range(N_GROUPS):
            for j in range(size):
                fits[block, j] += (
                    posterior.log_likelihoods[j] * subjects.membership[block, group, j]
                )
    return fits.ravel()


@compiled
def posterior_means(subjects: Subjects, tables: Tables, outcomes: np.ndarray) -> np.ndarray:
    """Of `outcomes`, which are (rows, states), for each subject and then the padding."""
    n_blocks, _, size = subjects.seen.shape
    means = np.zeros((len(outcomes), n_blocks, size), np.float32)
    for block in range(n_blocks):
        chances = _posterior(subjects, block, tables).chances
        for row, state in np.ndindex(outcomes.shape):
            outcome = outcomes[row, state]
            for j in range(size if outcome else 0):
                means[row, block, j] += outcome * chances[state, j]
    return means.reshape(len(outcomes), n_blocks * size)
