"""Following people from visit to visit under one fit: where they are, and what comes next."""

import numpy as np

from ebmlib.core.compiling import compiled
from ebmlib.joint import kalman
from ebmlib.joint.kalman import Filter
from ebmlib.joint.likelihood import quick_exp
from ebmlib.joint.paces import Lagged
from ebmlib.joint.subjects import Subjects, Visits

BAND = (0.05, 0.5, 0.95)
_HALVINGS = 13  # which leave a thousandth of an SD


@compiled
def _quantile(chances: np.ndarray, means: np.ndarray, sds: np.ndarray, share: float) -> float:
    """Of a mixture of normals, by bisection."""
    real = chances.dtype.type
    low, high = real((means - 3 * sds).min()), real((means + 3 * sds).max())
    for _ in range(_HALVINGS):
        middle, below = (low + high) / real(2), real(0)
        for cell in range(chances.size):
            z = (middle - means[cell]) / sds[cell]
            # Bowling's logistic form of the normal distribution is right to 1e-4, and vectorises.
            below += chances[cell] / (
                real(1) + quick_exp(-z * (real(1.5976) + real(0.07056) * z * z))
            )
        low, high = (middle, high) if below < share else (low, middle)
    return float(low + high) / 2


@compiled
def _predict(state: Filter, model: Lagged, lag: int, years: float, band: np.ndarray) -> None:
    """Each measured biomarker's quantiles at a visit to come, over all cells, as transformed."""
    means, sds = np.empty_like(state.posterior), np.empty_like(state.posterior)
    for marker, lasting in enumerate(model.lasting):
        drift = (years - state.last_seen[marker]) * model.drift[0]
        decay, variance = kalman.drifted(state.variances[marker], lasting, drift)
        left = 1 - decay * state.levels[marker, -1]  # of a factor, beside the own level
        factor_variance = kalman.by_factors(state, model.first.loadings, marker, means)
        sd = (variance + 1 - lasting + left**2 * factor_variance) ** 0.5
        for cell in range(means.size):
            scale = quick_exp(model.log_scales[lag, marker, cell])
            residual = decay * state.levels[marker, cell] + left * means[cell]
            means[cell], sds[cell] = model.means[lag, marker, cell] + scale * residual, scale * sd
        for index, share in enumerate(BAND):
            band[index, marker] = _quantile(state.posterior, means, sds, share)


@compiled
def follow(
    subjects: Subjects, visits: Visits, model: Lagged, outcomes: np.ndarray, ahead: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each visit, the posterior means of `outcomes`, which are (lags, rows, cells).

    They rest on the subject's visits up to that one or, `ahead`, on those before it. Then the
    measured biomarkers' quantiles come too, as (3, biomarkers, visits).
    """
    data, state = kalman.readings(subjects, model), kalman.new_filter(model, visits)
    expected = np.zeros((outcomes.shape[1], visits.lag.size))
    predicted = np.empty((len(BAND), model.lasting.size, visits.lag.size if ahead else 0))
    for subject in range(visits.firsts.size - 1):
        first = visits.firsts[subject]
        kalman.restart(state, data, model, first)
        for visit in range(first, visits.firsts[subject + 1]):
            lag, newest = visits.lag[visit], visit - ahead
            kalman.observe(state, data, model, visits, first, max(newest, first), newest + 1)
            kalman.weigh(state, model.first.loadings)
            if ahead:
                _predict(state, model, lag, visits.lags[lag], predicted[:, :, visit])
            for row in range(len(expected)):
                total = 0.0
                for cell in range(outcomes.shape[2]):
                    total += state.posterior[cell] * outcomes[lag, row, cell]
                expected[row, visit] = total
    return expected, predicted
