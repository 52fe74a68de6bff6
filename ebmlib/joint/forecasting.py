"""Following people from visit to visit under one fit: where they are, and what comes next."""

import numpy as np

from ebmlib.core.compiling import compiled, dot, inner
from ebmlib.joint import kalman
from ebmlib.joint.gaussian import quick_exp
from ebmlib.joint.subjects import Subjects, Visits
from ebmlib.joint.tables import Tables

BAND = (0.05, 0.5, 0.95)
# SDs, which chance passes once in 16,000 values. A slip in typing would outvote all other values.
_REACH = 4.0
_HALVINGS = 13  # which leave a thousandth of an SD


@inner
def _quantile(chances: np.ndarray, means: np.ndarray, sds: np.ndarray, share: float) -> float:
    """Of a mixture of normals, by bisection."""
    real = chances.dtype.type
    low, high = real((means - 3 * sds).min()), real((means + 3 * sds).max())
    for _ in range(_HALVINGS):
        middle, below = (low + high) / real(2), real(0)
        for state in range(chances.size):
            z = (middle - means[state]) / sds[state]
            # Bowling's logistic form of the normal distribution is right to 1e-4, and vectorises.
            below += chances[state] / (
                real(1) + quick_exp(-z * (real(1.5976) + real(0.07056) * z * z))
            )
        low, high = (middle, high) if below < share else (low, middle)
    return float(low + high) / 2


@inner
def _predict(
    data: kalman.Readings,
    filtered: kalman.Filtered,
    posterior: kalman.Posterior,
    row: int,
    lag: int,
    band: np.ndarray,
) -> None:
    """Each measured biomarker's quantiles at a visit to come, over all states, as transformed."""
    means, sds = np.empty_like(posterior.chances), np.empty_like(posterior.chances)
    for marker, loadings in enumerate(data.loadings):
        levels = filtered.levels[row, marker]
        left = 1 - levels[-1]  # of a factor, beside the own level
        variance = left**2 * kalman.from_factors(posterior, loadings, means)
        sd = (variance + filtered.variances[row, marker] + 1 - data.persistence[marker]) ** 0.5
        for state in range(means.size):
            scale = 1 / data.inverse_scales[marker, lag, state]
            residual = levels[state] + left * means[state]
            means[state], sds[state] = data.means[marker, lag, state] + scale * residual, scale * sd
        means[-1], sds[-1] = means[0], sds[0]  # that padding lies far off
        for index, share in enumerate(BAND):
            band[index, marker] = _quantile(posterior.chances, means, sds, share)


@compiled
def follow(
    subjects: Subjects, visits: Visits, tables: Tables, outcomes: np.ndarray, ahead: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each visit, the posterior means of `outcomes`, which are (rows, lags, states).

    They rest on the subject's visits up to that one or, `ahead`, on those before it. Then the
    measured biomarkers' quantiles come too, as (3, biomarkers, visits).
    """
    data = kalman.readings(subjects, tables, outcomes.shape[2])
    expected = np.empty((len(outcomes), visits.lag.size))
    bands = np.empty((len(BAND), len(tables.means), visits.lag.size if ahead else 0))
    for subject in range(visits.firsts.size - 1):
        filtered = kalman.run_filter(data, visits, subject, _REACH)
        for row, visit in enumerate(range(visits.firsts[subject], visits.firsts[subject + 1])):
            lag = visits.lag[visit]
            prior = data.log_chances[0, lag]
            posterior = kalman.posterior_at(data, filtered, row + 1 - ahead, prior)
            if ahead:
                _predict(data, filtered, posterior, row, lag, bands[:, :, visit])
            for index in range(len(outcomes)):
                expected[index, visit] = dot(posterior.chances, outcomes[index, lag])
    return expected, bands
