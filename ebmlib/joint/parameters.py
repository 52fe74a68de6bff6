"""The joint model's parameters and their priors, for values scaled by `core.scaling`."""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, exp
from ebmlib.joint.design import N_GROUPS, Design, count_states

# The columns of a biomarker's row. Its loadings on the residual factors come last. Only a ramp uses
# the rise past its last level and the bend of its two ends, and a rating uses none of them.
SKEW, TAILS, LOCATION, LOG_SCALE, LOG_EFFECT, LOG_RATIO, LOG_RISE, LOG_BEND, LOADINGS = range(9)
N_FACTORS = 3
N_COLUMNS = LOADINGS + N_FACTORS
# A diagnostic group's spread over time: the slope, bend and twist of its log density, then the
# log odds of being all normal, all abnormal, and astray of the order.
SLOPE, BEND, TWIST, ALL_NORMAL, ALL_ABNORMAL, ASTRAY = range(6)
N_TERMS = 6

# For each column before the loadings: the mean, the SD of a biomarker about the biomarkers' own
# common value, the SD of that common value about the mean, and the scale that a sampler has in
# place of the first SD.
MARKER_PRIORS = np.array(
    [
        [0.0, 0.3, 0.0, 0.05],  # skew
        [0.0, 0.1, 0.1, 0.03],  # tails
        [0.0, 1.0, 0.0, 1.0],  # location
        [-0.2, 0.7, 0.0, 0.7],  # log scale
        [math.log(2.5), 0.4, 0.4, 0.4],  # log effect
        [0.1, 0.4, 0.2, 0.1],  # log ratio
        [0.0, 0.5, 0.7, 0.15],  # log rise
        [0.2, 0.3, 0.5, 0.1],  # log bend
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
SUBTYPE_SD = 0.7  # of the log of a subtype's weight
SLIP_LOG_ODDS, SLIP_SD = -2.0, 0.8  # of a rating that is one step out, against the right one
FURTHER_SLIP = -1.0  # for each step more
# A sampler learns how alike the biomarkers are, by a Student's t prior with a narrow scale, and
# takes the events to be about evenly spaced. A climb can do neither: it would make the biomarkers
# all the same, and stick at the ridge where two events pass.
DEGREES_OF_FREEDOM = 2.0
SPACING_SD = 1.0  # of an event's time about that of its rank, in even gaps


class Parameters(NamedTuple):
    """Views of one vector."""

    markers: np.ndarray  # (biomarkers, N_COLUMNS)
    slips: np.ndarray  # (biomarkers, true states, states seen): a rating's log odds
    logit_times: np.ndarray  # (parts, subtypes, events)
    log_weights: np.ndarray  # (parts, subtypes)
    spreads: np.ndarray  # (parts, N_GROUPS, N_TERMS)
    log_width: np.ndarray  # (1,): of every event's sigmoid


class Prior(NamedTuple):
    means: np.ndarray  # laid out as the vector of parameters
    sds: np.ndarray
    common_sds: np.ndarray  # for each of the biomarkers' columns before the loadings
    for_sampling: bool


@compiled
def split(vector: np.ndarray, design: Design) -> Parameters:
    n_markers, n_events, n_states = design.kinds.size, design.levels.size, count_states(design)[0]
    n_parts, n_subtypes = design.n_parts, design.n_subtypes
    slips = n_markers * N_COLUMNS
    times = slips + n_markers * n_states * n_states
    weights = times + n_parts * n_subtypes * n_events
    spreads = weights + n_parts * n_subtypes
    return Parameters(
        vector[:slips].reshape(n_markers, N_COLUMNS),
        vector[slips:times].reshape(n_markers, n_states, n_states),
        vector[times:weights].reshape(n_parts, n_subtypes, n_events),
        vector[weights:spreads].reshape(n_parts, n_subtypes),
        vector[spreads:-1].reshape(n_parts, N_GROUPS, N_TERMS),
        vector[-1:],
    )


def joined(parameters: Parameters) -> np.ndarray:
    return np.concatenate([part.ravel() for part in parameters])


def usual_slips(n_states: int) -> np.ndarray:
    steps = np.abs(np.subtract.outer(np.arange(n_states), np.arange(n_states)))
    return np.where(steps, SLIP_LOG_ODDS + FURTHER_SLIP * (steps - 1), 0.0)


def new_prior(design: Design, correlated: bool = True, for_sampling: bool = False) -> Prior:
    n_markers, orders = len(design.kinds), (design.n_parts, design.n_subtypes)
    loading_sd = n_markers**-0.5  # so that a factor adds about as much variance as a biomarker has
    if not correlated:
        loading_sd *= _UNCORRELATED_SHRINKAGE
    own_sds = MARKER_PRIORS[:, 3 if for_sampling else 1]
    means = Parameters(
        np.tile(np.append(MARKER_PRIORS[:, 0], np.zeros(N_FACTORS)), (n_markers, 1)),
        np.tile(usual_slips(count_states(design)[0]), (n_markers, 1, 1)),
        np.zeros((*orders, len(design.levels))),
        np.zeros(orders),
        np.tile(SPREAD_MEANS, (design.n_parts, 1, 1)),
        np.array([LOG_WIDTH_MEAN]),
    )
    sds = Parameters(
        np.tile(np.append(own_sds, np.full(N_FACTORS, loading_sd)), (n_markers, 1)),
        np.full(means.slips.shape, SLIP_SD),
        np.full(means.logit_times.shape, LOGIT_TIME_SD),
        np.full(orders, SUBTYPE_SD),
        np.tile(SPREAD_SDS, (design.n_parts, N_GROUPS, 1)),
        np.array([LOG_WIDTH_SD]),
    )
    return Prior(joined(means), joined(sds), MARKER_PRIORS[:, 2].copy(), for_sampling)


@compiled
def _column_prior(
    distances: np.ndarray, own_sd: float, common_sd: float, heavy: bool
) -> tuple[float, np.ndarray]:
    """For one column's `distances` from its mean. The common value is summed out."""
    count = distances.size
    common = distances.sum() * common_sd**2 / (own_sd**2 + count * common_sd**2)
    slopes = (common - distances) / own_sd**2
    squares = -(slopes * distances).sum()
    if not heavy:
        return -squares / 2, slopes
    power = DEGREES_OF_FREEDOM + count
    log = -power / 2 * math.log1p(squares / DEGREES_OF_FREEDOM)
    return log, slopes * power / (DEGREES_OF_FREEDOM + squares)


@compiled
def _add_spacing_prior(logit_times: np.ndarray, slopes: np.ndarray) -> float:
    total, n_gaps = 0.0, logit_times.size + 1
    for rank, event in enumerate(np.argsort(logit_times)):
        time = 1 / (1 + exp(-logit_times[event]))
        distance = (time * n_gaps - rank - 1) / SPACING_SD
        total -= distance**2 / 2
        slopes[event] -= distance / SPACING_SD * n_gaps * time * (1 - time)
    return total


@compiled
def log_prior(vector: np.ndarray, prior: Prior, design: Design) -> tuple[float, np.ndarray]:
    """The log prior, up to a constant, and its gradient."""
    distances = vector - prior.means
    gradient = -distances / prior.sds**2
    offsets, slopes = split(distances, design), split(gradient, design)
    total = (gradient * distances).sum() / 2
    for column in range(LOADINGS):  # these aren't independent, so their terms are replaced
        own = offsets.markers[:, column].copy()
        own_sd, common_sd = prior.sds[column], prior.common_sds[column]
        log, by_marker = _column_prior(own, own_sd, common_sd, prior.for_sampling)
        total += log
        for marker, slope in enumerate(by_marker):
            total -= slopes.markers[marker, column] * own[marker] / 2
            slopes.markers[marker, column] = slope
    if prior.for_sampling:
        times = split(vector, design).logit_times
        for part, subtype in np.ndindex(design.n_parts, design.n_subtypes):
            total += _add_spacing_prior(times[part, subtype], slopes.logit_times[part, subtype])
    return total, gradient
