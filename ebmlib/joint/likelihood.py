"""The likelihood of subjects under a table of cells, which both fitting and staging use.

These subjects are seen once. Tables have the precision that the subjects are laid out in, which is
float32, and a block's subjects on the last axis, so that every inner loop is vectorised.
docs/joint-model.md has the equations.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from ebmlib.core.compiling import RELAXED, compiled, exp
from ebmlib.joint.cells import Cells, empty_cells
from ebmlib.joint.design import N_GROUPS
from ebmlib.joint.parameters import N_FACTORS
from ebmlib.joint.subjects import Subjects

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_LOG_ROOT_TWO_PI = np.float32(math.log(2 * math.pi) / 2)
_REACH = np.float32(35)  # exponents are cut here, which keeps float32 finite and out of subnormals
_LOG_2, _TAYLOR = (
    np.float32(math.log(2)),
    tuple(np.float32(1 / math.factorial(k)) for k in range(6, -1, -1)),
)
_MANTISSA_BITS, _BIAS = np.int32(23), np.int32(127)


class Weighed(NamedTuple):
    """A block of subjects under one model."""

    log_likelihoods: np.ndarray  # (subjects,)
    posterior: np.ndarray  # (cells, subjects)
    values: np.ndarray  # (biomarkers, subjects): transformed
    factors: np.ndarray  # (cells, factors, subjects): their posterior means in each cell
    covariance: np.ndarray  # (factors, factors, subjects): theirs, which is the same in all cells


def _exp32(x):  # type: ignore[no-untyped-def]  # numba compares signatures
    """As `core.compiling.exp`, in the single precision that makes it three times as fast."""
    bounded = min(max(x, -_REACH), _REACH)
    exponent = np.floor(bounded / _LOG_2 + _HALF)
    rest, series = bounded - exponent * _LOG_2, _ZERO
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * np.int32((np.int32(exponent) + _BIAS) << _MANTISSA_BITS).view(np.float32)


def quick_exp(x: Any) -> Any:
    """e**x in the precision of x."""
    return np.exp(x)


@overload(quick_exp, jit_options={"fastmath": RELAXED, "error_model": "numpy"})
def _compile_quick_exp(x):  # type: ignore[no-untyped-def]
    return _exp32 if x == types.float32 else lambda x: exp(x)


@compiled
def _rates(log_powers: np.ndarray, real: Any) -> tuple[Any, Any]:
    """What multiplies a signed log below zero and above it, to give the transform's exponent."""
    return real(-exp(log_powers[0])), real(exp(log_powers[1]))


@compiled
def transform(
    logs: np.ndarray, seen: np.ndarray, log_powers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The transformed values, and each subject's log Jacobian and normal constants."""
    values, constants = np.empty_like(logs), np.zeros(logs.shape[1], logs.dtype)
    for marker in range(len(logs)):
        below, above = _rates(log_powers[marker], logs.dtype.type)
        for j in range(constants.size):
            log = logs[marker, j]
            rate = above if log > 0 else below
            values[marker, j] = (quick_exp(rate * log) - _ONE) / rate
            constants[j] += rate * log - abs(log) - _LOG_ROOT_TWO_PI * seen[marker, j]
    return values, constants


@compiled
def power_gradients(
    logs: np.ndarray, values: np.ndarray, by_value: np.ndarray, log_powers: np.ndarray
) -> tuple[float, float]:
    """The chain rule through one biomarker's `transform`, below zero and above it."""
    below, above = _rates(log_powers, logs.dtype.type)
    by_below = by_above = _ZERO
    for j in range(logs.size):
        log, value = logs[j], values[j]
        rate = above if log > 0 else below
        slope = by_value[j] * ((_ONE + rate * value) * log - value) + rate * log
        by_below += _ZERO if log > 0 else slope
        by_above += slope if log > 0 else _ZERO
    return float(by_below), float(by_above)


@compiled
def _factor_covariance(seen: np.ndarray, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's inv(I + L'L) over the biomarkers seen, and the determinant of I + L'L."""
    size = seen.shape[1]
    matrix, determinants = (
        np.zeros((N_FACTORS, N_FACTORS, size), seen.dtype),
        np.ones(size, seen.dtype),
    )
    for row in range(N_FACTORS):
        matrix[row, row].fill(1)
        for column in range(N_FACTORS):
            for marker in range(len(seen)):
                product = seen.dtype.type(loadings[marker, row] * loadings[marker, column])
                for j in range(size):
                    matrix[row, column, j] += product * seen[marker, j]
    # Gauss-Jordan in place, on all subjects at once: LAPACK would take them one by one.
    multiples = np.empty(size, seen.dtype)
    for pivot in range(N_FACTORS):
        for j in range(size):
            determinants[j] *= matrix[pivot, pivot, j]
            multiples[j], matrix[pivot, pivot, j] = _ONE / matrix[pivot, pivot, j], _ONE
        for column in range(N_FACTORS):
            for j in range(size):
                matrix[pivot, column, j] *= multiples[j]
        for row in range(N_FACTORS):
            if row != pivot:
                for j in range(size):
                    multiples[j], matrix[row, pivot, j] = matrix[row, pivot, j], _ZERO
                for column in range(N_FACTORS):
                    for j in range(size):
                        matrix[row, column, j] -= multiples[j] * matrix[pivot, column, j]
    return matrix, determinants


@compiled
def _marker_in_cell(cells: Cells, scales: np.ndarray, marker: int, cell: int) -> tuple[Any, ...]:
    """The mean, the inverse scale and the three loadings, as scalars that stay in registers."""
    loadings, real = cells.loadings, scales.dtype.type
    return (
        real(cells.means[marker, cell]),
        scales[marker, cell],
        real(loadings[marker, 0]),
        real(loadings[marker, 1]),
        real(loadings[marker, 2]),
    )


@compiled
def _inverse_scales(cells: Cells, real: Any) -> np.ndarray:
    n_markers, n_cells = cells.means.shape
    scales = np.empty((n_markers, n_cells), real)
    for marker in range(n_markers):
        for cell in range(n_cells):
            scales[marker, cell] = quick_exp(real(-cells.log_scales[marker, cell]))
    return scales


@compiled
def _normalise(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn each column's logs into shares; give its largest log, and its sum relative to that."""
    tops, totals = table[0].copy(), np.zeros(table.shape[1], table.dtype)
    for cell in range(len(table)):
        for j in range(tops.size):
            tops[j] = max(tops[j], table[cell, j])
    for cell in range(len(table)):
        for j in range(tops.size):
            table[cell, j] = quick_exp(table[cell, j] - tops[j])
            totals[j] += table[cell, j]
    for cell in range(len(table)):
        for j in range(tops.size):
            table[cell, j] /= totals[j]
    return tops, totals


@compiled
def weigh(subjects: Subjects, block: int, cells: Cells) -> Weighed:
    seen, membership = subjects.seen[block], subjects.membership[block]
    values, fits = transform(subjects.signed_logs[block], seen, cells.log_powers)
    real = seen.dtype.type
    covariance, determinants = _factor_covariance(seen, cells.loadings)
    (n_markers, n_cells), size, scales = cells.means.shape, fits.size, _inverse_scales(cells, real)
    table, factors = (
        np.zeros((n_cells, size), real),
        np.empty((n_cells, N_FACTORS, size), real),
    )
    sums = np.empty((N_FACTORS, size), real)
    for cell in range(n_cells):
        for row in range(len(membership)):
            log_share = real(cells.log_shares[row, cell])
            for j in range(size):
                table[cell, j] += log_share * membership[row, j]
        sums.fill(0)
        for marker in range(n_markers):
            mean, scale, first, second, third = _marker_in_cell(cells, scales, marker, cell)
            log_scale = real(cells.log_scales[marker, cell])
            for j in range(size):
                residual = (values[marker, j] - mean) * scale * seen[marker, j]
                table[cell, j] -= log_scale * seen[marker, j] + _HALF * residual * residual
                sums[0, j] += first * residual
                sums[1, j] += second * residual
                sums[2, j] += third * residual
        for factor in range(N_FACTORS):  # Woodbury's identity gives back what the factors explain
            for j in range(size):
                score = _ZERO
                for other in range(N_FACTORS):
                    score += covariance[factor, other, j] * sums[other, j]
                factors[cell, factor, j] = score
                table[cell, j] += _HALF * score * sums[factor, j]
    tops, totals = _normalise(table)
    for j in range(size):
        fits[j] += tops[j] + np.log(totals[j] / np.sqrt(determinants[j]))
    return Weighed(fits, table, values, factors, covariance)


@compiled
def _add_slopes(
    subjects: Subjects, block: int, cells: Cells, weighed: Weighed, slopes: Cells
) -> None:
    """Add the gradient of the block's log-likelihood: the posterior mean of each cell's own."""
    logs, seen, membership = (
        subjects.signed_logs[block],
        subjects.seen[block],
        subjects.membership[block],
    )
    _, posterior, values, factors, covariance = weighed
    (n_markers, n_cells), size = cells.means.shape, logs.shape[1]
    scales, by_value = _inverse_scales(cells, seen.dtype.type), np.empty(size, seen.dtype)
    for marker in range(n_markers):
        by_value.fill(0)
        for cell in range(n_cells):
            mean, scale, first, second, third = _marker_in_cell(cells, scales, marker, cell)
            by_mean = by_scale = by_first = by_second = by_third = seen.dtype.type(0)
            for j in range(size):
                residual, chance = (
                    (values[marker, j] - mean) * scale,
                    posterior[cell, j] * seen[marker, j],
                )
                one, two, three = factors[cell, 0, j], factors[cell, 1, j], factors[cell, 2, j]
                pull = chance * (residual - first * one - second * two - third * three)
                by_mean += pull
                by_scale += pull * residual - chance
                by_first += pull * one
                by_second += pull * two
                by_third += pull * three
                by_value[j] -= pull * scale
            slopes.means[marker, cell] += by_mean * scale
            slopes.log_scales[marker, cell] += by_scale
            for factor, slope in enumerate((by_first, by_second, by_third)):
                slopes.loadings[marker, factor] += slope
        for factor in range(N_FACTORS):  # from the determinant
            for other in range(N_FACTORS):
                total = dot(covariance[factor, other], seen[marker])
                slopes.loadings[marker, factor] -= total * cells.loadings[marker, other]
        by_below, by_above = power_gradients(
            logs[marker], values[marker], by_value, cells.log_powers[marker]
        )
        slopes.log_powers[marker, 0] += by_below
        slopes.log_powers[marker, 1] += by_above
    for row in range(len(membership)):
        for cell in range(n_cells):
            count = _ZERO
            for j in range(size):
                count += posterior[cell, j] * membership[row, j]
            slopes.log_shares[row, cell] += count


@compiled
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """As np.dot, which in compiled code would load SciPy's BLAS and start its threads."""
    total = first.dtype.type(0)
    for index in range(first.size):
        total += first[index] * second[index]
    return float(total)


@compiled
def log_likelihood(subjects: Subjects, cells: Cells) -> tuple[float, Cells]:
    """The subjects' log-likelihood, and its gradient."""
    total, slopes = 0.0, empty_cells(len(cells.means), *cells.log_shares.shape)
    for block in range(len(subjects.seen)):
        weighed = weigh(subjects, block, cells)
        _add_slopes(subjects, block, cells, weighed, slopes)
        for group in range(N_GROUPS):
            total += dot(weighed.log_likelihoods, subjects.membership[block, group])
    return total, slopes


@compiled
def weigh_all(
    subjects: Subjects, cells: Cells, outcomes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's log-likelihood, and `outcomes`, as (rows, cells), times their posterior."""
    n_blocks, _, size = subjects.seen.shape
    fits, expected = (
        np.empty((n_blocks, size)),
        np.zeros((len(outcomes), n_blocks, size), np.float32),
    )
    for block in range(n_blocks):
        weighed = weigh(subjects, block, cells)
        for j in range(size):
            fits[block, j] = weighed.log_likelihoods[j]
        for row in range(len(outcomes)):
            for cell in range(outcomes.shape[1]):
                outcome = np.float32(outcomes[row, cell])
                for j in range(size if outcome else 0):
                    expected[row, block, j] += outcome * weighed.posterior[cell, j]
    return fits.ravel(), expected.reshape(len(outcomes), n_blocks * size)


def log_likelihoods(subjects: Subjects, cells: Cells) -> np.ndarray:
    """Each subject's, followed by the padding's."""
    return np.asarray(weigh_all(subjects, cells, np.empty((0, 0)))[0])
