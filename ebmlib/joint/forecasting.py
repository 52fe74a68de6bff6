"""Following people from visit to visit under one fit: where they are, and what comes next."""

import numpy as np

from ebmlib.core.compiling import compiled, exp
from ebmlib.joint import kalman
from ebmlib.joint.kalman import Filter
from ebmlib.joint.paces import Lagged
from ebmlib.joint.subjects import Subjects, Visits


@compiled
def _predict(
    state: Filter, model: Lagged, lag: int, years: float, means: np.ndarray, sds: np.ndarray
) -> None:
    """Each measured biomarker's mean and SD at a visit to come, over all cells, as transformed."""
    shared = np.empty_like(state.posterior)
    for marker, lasting in enumerate(model.lasting):
        drift = (years - state.last_seen[marker]) * model.drift[0]
        decay, variance = kalman.drifted(state.variances[marker], lasting, drift)
        left = (
            1 - decay * state.levels[marker, -1]
        )  # of a factor, once the own level has had its say
        factor_variance = kalman.by_factors(state, model.first.loadings, marker, shared)
        variance += 1 - lasting + left**2 * factor_variance
        total = squares = 0.0
        for cell, chance in enumerate(state.posterior):
            scale = exp(model.log_scales[lag, marker, cell])
            residual = decay * state.levels[marker, cell] + left * shared[cell]
            mean = model.means[lag, marker, cell] + scale * residual
            total += chance * mean
            squares += chance * (mean**2 + scale**2 * variance)
        means[marker], sds[marker] = total, (squares - total**2) ** 0.5


@compiled
def follow(
    subjects: Subjects, visits: Visits, model: Lagged, outcomes: np.ndarray, ahead: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each visit, the posterior means of `outcomes`, which are (lags, rows, cells).

    They rest on the subject's visits up to that one or, `ahead`, on those before it. Then the
    measured biomarkers' means and SDs come too, as (2, visits, biomarkers).
    """
    data, state = kalman.readings(subjects, model), kalman.new_filter(model, visits)
    expected = np.zeros((outcomes.shape[1], visits.lag.size))
    predicted = np.empty((2, visits.lag.size if ahead else 0, model.lasting.size))
    for subject in range(visits.firsts.size - 1):
        first = visits.firsts[subject]
        kalman.restart(state, data, model, first)
        for visit in range(first, visits.firsts[subject + 1]):
            lag, newest = visits.lag[visit], visit - ahead
            kalman.observe(state, data, model, visits, first, max(newest, first), newest + 1)
            kalman.weigh(state, model.first.loadings)
            if ahead:
                means, sds = predicted[0, visit], predicted[1, visit]
                _predict(state, model, lag, visits.lags[lag], means, sds)
            for row in range(len(expected)):
                total = 0.0
                for cell in range(outcomes.shape[2]):
                    total += state.posterior[cell] * outcomes[lag, row, cell]
                expected[row, visit] = total
    return expected, predicted
