"""Where along the course each biomarker is halfway through its change.

A model's own stages put the first event too late and the last too early, since what it calls
normal takes in the start of a slow change. That hardly affects the order, but it shortens the
course. So the biomarkers are fitted again, as plainly as can be: sigmoids of one width, with
normal noise of constant size. A visit lies somewhere on a grid, or is at rest at either end.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, softmax

_GRID = np.linspace(-0.3, 1.3, 28)  # the first event is near 0, and the last near 1
_SPACING = _GRID[1] - _GRID[0]
_CELLS = np.array([-np.inf, *_GRID, np.inf])
_NARROWEST = _SPACING / 3  # a steeper sigmoid would slip between the points of the grid
# Of standardised values. Without far more, one yes-or-no marker would place the visits by itself.
_LEAST_VARIANCE, _LEAST_OF_YES_OR_NO = 0.01, 0.2
_NEGLIGIBLE = -40  # a log weight; far smaller ones are slow to compute with
_CLIPPED = 0.005  # the share of values at each end that is drawn in
# The log of a cell's share of the visits is quadratic along the grid, and free at the two ends.
_TERMS = np.zeros((len(_CELLS), 4))
_TERMS[1:-1, :2] = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(_GRID)), 2)[:, 1:]
_TERMS[0, 2] = _TERMS[-1, 3] = 1
# Weak priors around the start, which hold only what the data leave open
_MARKER_SDS = [1, 1, 1, 0.2]  # of the normal level, the change, the log SD and the time
_SHARED_START, _SHARED_SDS = [-3, 0, 0, 2, 1], [1, 2, 2, 2, 2]  # of the log width, and the terms


class Placing(NamedTuple):
    shares: np.ndarray  # (biomarkers,): of the weight, that which lies past halfway
    at_rest: np.ndarray  # (2, visits): the chance of not having started, and of having finished


def _best_steps(values: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's least-squares step: the mean before it, the mean after it, and its row."""
    sums, counts = values.cumsum(axis=0), seen.cumsum(axis=0)
    n_before, n_after = np.maximum(counts, 1), np.maximum(counts[-1] - counts, 1)
    before, after = sums / n_before, (sums[-1] - sums) / n_after
    rows = (n_before * before**2 + n_after * after**2).argmax(axis=0)
    columns = np.arange(len(rows))
    return before[rows, columns], after[rows, columns], rows


class Sigmoids:
    """The fit to `values` as (visits, biomarkers), whose `weights` sum to the number of subjects.

    The visits' `progress` only gives the fit its start.
    """

    def __init__(self, values: np.ndarray, progress: np.ndarray, weights: np.ndarray) -> None:
        values = np.clip(values, *np.nanquantile(values, [_CLIPPED, 1 - _CLIPPED], axis=0))
        spread = np.nanstd(values, axis=0)
        standard = (values - np.nanmean(values, axis=0)) / np.where(spread > 0, spread, 1)
        values, seen = np.nan_to_num(standard), np.isfinite(standard).astype(float)
        two_values = [len(np.unique(own[np.isfinite(own)])) <= 2 for own in standard.T]
        least = np.where(two_values, _LEAST_OF_YES_OR_NO, _LEAST_VARIANCE)
        self._data = np.hstack([values, seen, values**2 + least * seen])

        ranked = np.argsort(progress, kind="stable")
        normal, abnormal, rows = _best_steps(values[ranked], seen[ranked])
        times, log_sds = (rows - rows.min()) / max(np.ptp(rows), 1), np.full(len(rows), -0.5)
        self._start = np.concatenate([normal, abnormal - normal, log_sds, times, _SHARED_START])
        self._precision = np.r_[np.repeat(_MARKER_SDS, len(times)), _SHARED_SDS] ** -2.0

        self._best = minimize(self._cost, self._start, (weights,), "L-BFGS-B", jac=True).x
        self._posterior = self._weigh(self._best)[0]
        self._slope = self._gradient(self._best, self._posterior, weights)
        hessian = approx_fprime(self._best, lambda vector: self._cost(vector, weights)[1], 1e-5)
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        # No direction is less certain than the priors alone would leave it.
        self._covariance = axes / np.maximum(curvatures, self._precision.min()) @ axes.T

    def _unpack(self, vector: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """The biomarkers' four parameters, the sigmoids' width, and the cells' shares."""
        markers, (log_width, *terms) = np.split(vector, [-len(_SHARED_START)])
        return markers.reshape(4, -1), _NARROWEST + np.exp(log_width), softmax(_TERMS @ terms)

    def _weigh(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The visits' posterior as (cells, visits), and their log-likelihoods."""
        (normal, change, log_sd, times), width, shares = self._unpack(vector)
        means = normal + change * expit((_CELLS[:, None] - times) / width)
        precision = np.broadcast_to(np.exp(-2 * log_sd), means.shape)
        terms = [means * precision, -(means**2) * precision / 2 - log_sd, -precision / 2]
        posterior = np.hstack(terms) @ self._data.T
        posterior += np.log(shares)[:, None]
        highest = posterior.max(axis=0)
        posterior -= highest
        np.exp(np.maximum(posterior, _NEGLIGIBLE, out=posterior), out=posterior)
        totals = posterior.sum(axis=0)
        posterior /= totals
        return posterior, highest + np.log(totals)

    def _gradient(
        self, vector: np.ndarray, posterior: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Of minus the log posterior."""
        (normal, change, log_sd, times), width, shares = self._unpack(vector)
        sums, counts, squares = np.hsplit(posterior @ (self._data * weights[:, None]), 3)
        done = expit((_CELLS[:, None] - times) / width)
        means, precision = normal + change * done, np.exp(-2 * log_sd)
        by_mean = (sums - counts * means) * precision
        by_sd = (squares - 2 * sums * means + counts * means**2) * precision - counts
        by_time = -(by_mean * change * done * (1 - done))[1:-1] / width
        by_width = (by_time * (_GRID[:, None] - times)).sum() * (1 - _NARROWEST / width)
        by_marker = [part.sum(axis=0) for part in (by_mean, by_mean * done, by_sd, by_time)]
        by_terms = (posterior @ weights - shares * weights.sum()) @ _TERMS
        pull = self._precision * (vector - self._start)
        return np.asarray(pull - np.concatenate([*by_marker, [by_width], by_terms]))

    def _cost(self, vector: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        posterior, likelihoods = self._weigh(vector)
        prior = self._precision @ (vector - self._start) ** 2 / 2
        return prior - weights @ likelihoods, self._gradient(vector, posterior, weights)

    def place(self, weights: np.ndarray) -> Placing:
        """For the fit's own weights, or a resample's, which one Newton step from the fit serves."""
        slope = self._gradient(self._best, self._posterior, weights) - self._slope
        vector = self._best - self._covariance @ slope
        times, posterior = self._unpack(vector)[0][3], self._weigh(vector)[0]
        beyond = np.clip((_CELLS[:, None] - times) / _SPACING + 0.5, 0, 1)
        return Placing(posterior @ weights @ beyond / weights.sum(), posterior[[0, -1]])
