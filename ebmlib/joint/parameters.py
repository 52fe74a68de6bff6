"""The joint model's parameters and their normal priors, for values scaled by `core.scaling`."""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled

# The columns of a biomarker's row. Its loadings on the residual factors come last.
SKEW, TAILS, LOCATION, LOG_SCALE, LOG_EFFECT, LOG_RATIO, LOADINGS = range(7)
N_FACTORS = 3
N_COLUMNS = LOADINGS + N_FACTORS
# A diagnostic group's spread over time: the slope, bend and twist of its log density, then the
# log odds of being all normal, all abnormal, and astray of the order.
SLOPE, BEND, TWIST, ALL_NORMAL, ALL_ABNORMAL, ASTRAY = range(6)
N_GROUPS, N_TERMS = 3, 6

# For each column before the loadings: the mean, the SD of a biomarker about the biomarkers' own
# common value, and the SD of that common value about the mean.
MARKER_PRIORS = np.array(
    [
        [0.0, 0.3, 0.0],  # skew
        [0.0, 0.1, 0.1],  # tails
        [0.0, 1.0, 0.0],  # location
        [-0.2, 0.7, 0.0],  # log scale
        [math.log(2.5), 0.4, 0.4],  # log effect
        [0.1, 0.4, 0.2],  # log ratio
    ]
)
SPREAD_MEANS = np.array(
    [
        [-2.5, 0.0, 0.0, 1.5, -4.0, -3.5],  # controls
        [0.0, -0.3, 0.0, -2.0, -2.0, -3.5],  # intermediate
        [1.0, -0.5, 0.0, -4.5, -2.5, -3.5],  # patients
    ]
)
SPREAD_SDS = np.array([1.1, 1.1, 0.6, 2.0, 2.5, 1.7])
_UNCORRELATED_SHRINKAGE = 0.15  # free loadings would only fit noise, at the order's cost
LOGIT_TIME_SD = 1.7  # makes a time nearly uniform between 0 and 1
LOG_WIDTH_MEAN, LOG_WIDTH_SD = math.log(0.04), 1.0


class Parameters(NamedTuple):
    """Views of one vector. A subgroup and the rest are two parts; else there is one."""

    markers: np.ndarray  # (biomarkers, N_COLUMNS)
    logit_times: np.ndarray  # (parts, biomarkers)
    spreads: np.ndarray  # (parts, N_GROUPS, N_TERMS)
    log_width: np.ndarray  # (1,): of every biomarker's sigmoid


class Prior(NamedTuple):
    means: np.ndarray  # laid out as the vector of parameters
    sds: np.ndarray


@compiled
def split(vector: np.ndarray, n_events: int) -> Parameters:
    first = n_events * N_COLUMNS
    n_parts = (vector.size - first - 1) // (n_events + N_GROUPS * N_TERMS)
    second = first + n_parts * n_events
    return Parameters(
        vector[:first].reshape(n_events, N_COLUMNS),
        vector[first:second].reshape(n_parts, n_events),
        vector[second:-1].reshape(n_parts, N_GROUPS, N_TERMS),
        vector[-1:],
    )


def joined(parameters: Parameters) -> np.ndarray:
    return np.concatenate([part.ravel() for part in parameters])


def new_prior(n_events: int, n_parts: int, correlated: bool = True) -> Prior:
    loading_sd = n_events**-0.5  # so that a factor adds about as much variance as one biomarker has
    if not correlated:
        loading_sd *= _UNCORRELATED_SHRINKAGE
    means = Parameters(
        np.tile(np.append(MARKER_PRIORS[:, 0], np.zeros(N_FACTORS)), (n_events, 1)),
        np.zeros((n_parts, n_events)),
        np.tile(SPREAD_MEANS, (n_parts, 1, 1)),
        np.array([LOG_WIDTH_MEAN]),
    )
    sds = Parameters(
        np.tile(np.append(MARKER_PRIORS[:, 1], np.full(N_FACTORS, loading_sd)), (n_events, 1)),
        np.full((n_parts, n_events), LOGIT_TIME_SD),
        np.tile(SPREAD_SDS, (n_parts, N_GROUPS, 1)),
        np.array([LOG_WIDTH_SD]),
    )
    return Prior(joined(means), joined(sds))


@compiled
def log_prior(vector: np.ndarray, prior: Prior, n_events: int) -> tuple[float, np.ndarray]:
    """The log prior, up to a constant, and its gradient. The common values are summed out."""
    total, gradient = 0.0, np.empty(vector.size)
    for index in range(vector.size):
        distance = (vector[index] - prior.means[index]) / prior.sds[index]
        total -= distance**2 / 2
        gradient[index] = -distance / prior.sds[index]
    slopes = split(gradient, n_events).markers
    for column in range(LOADINGS):
        own_sd, common_sd = MARKER_PRIORS[column, 1], MARKER_PRIORS[column, 2]
        pull = slopes[:, column].sum()
        common = pull * common_sd**2 / (1 + n_events * (common_sd / own_sd) ** 2)
        total += pull * common / 2
        for event in range(n_events):
            slopes[event, column] -= common / own_sd**2
    return total, gradient
