"""The joint model's parameters and their priors, for values scaled by `core.scaling`."""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled
from ebmlib.joint.design import N_GROUPS, Design, count_states

# The columns of a biomarker's row. Its loadings on the residual factors come last. Only a ramp uses
# the rise past its last level and the bend of its two ends, and a rating uses none of them.
SKEW, TAILS, LOCATION, LOG_SCALE, LOG_EFFECT, LOG_RATIO, LOG_RISE, LOG_BEND = range(8)
# These two take repeat visits: the width of its sigmoid against the shared one, and the share of
# its own noise that lasts from one visit to the next.
OWN_WIDTH, LOGIT_LASTING, LOADINGS = range(8, 11)
N_FACTORS = 3
N_COLUMNS = LOADINGS + N_FACTORS
# A diagnostic group's spread over time: the slope, bend and twist of its log density, then the
# log odds of being all normal, all abnormal, and astray of the order.
SLOPE, BEND, TWIST, ALL_NORMAL, ALL_ABNORMAL, ASTRAY = range(6)
N_TERMS = 6
# What all biomarkers share, as logs: the sigmoids' width, the median pace in time a year, the SD of
# a subject's log pace, and the rate a year at which a subject's own levels drift. Then the log odds
# of a faster pace at the middle start, and how these rise with the start and with dropping out.
WIDTH, PACE, PACE_SD, DRIFT, FASTER, FASTER_LATER, FASTER_LEAVING = range(7)
N_SHARED = 7
# For each diagnosis past control: the time by which half have it, the log of how steeply it comes,
# and the log of the yearly rate at which it comes for other reasons.
HALFWAY, STEEPNESS, BACKGROUND = range(3)
N_DIAGNOSES = N_GROUPS - 1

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
        [0.0, 0.5, 0.7],  # log rise
        [0.2, 0.3, 0.5],  # log bend
        [0.0, 0.3, 0.0],  # own width
        [0.0, 1.0, 1.0],  # logit lasting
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
# Where controls show no correlation, free loadings would only fit noise, at the order's cost.
LOADING_SD, UNCORRELATED_LOADING_SD = 0.6, 0.04
LOGIT_TIME_SD = 1.7  # makes a time nearly uniform between 0 and 1
# The starts span 14 years, give or take a factor of 4, and own levels last about as long.
SHARED_MEANS = np.array([*np.log([0.04, 0.035, 0.35, 0.05]), 0, 0, 0])
SHARED_SDS = np.array([1.0, 1.5, 0.5, 1.5, 0.4, 0.6, 0.7])
DIAGNOSIS_MEANS = np.array([[halfway, math.log(25), math.log(0.005)] for halfway in (0.45, 0.65)])
DIAGNOSIS_SDS = np.array([0.3, 0.7, 1.5])
_FIXED = 1e-3  # an SD that holds a parameter at its mean
SUBTYPE_SD = 0.7  # of the log of a subtype's weight
SLIP_LOG_ODDS, SLIP_SD = -2.0, 0.8  # of a rating that is one step out, against the right one
FURTHER_SLIP = -1.0  # for each step more


class Parameters(NamedTuple):
    """Views of one vector."""

    markers: np.ndarray  # (biomarkers, N_COLUMNS)
    slips: np.ndarray  # (biomarkers, true states, states seen): a rating's log odds
    logit_times: np.ndarray  # (parts, subtypes, events)
    log_weights: np.ndarray  # (parts, subtypes)
    spreads: np.ndarray  # (parts, N_GROUPS, N_TERMS)
    diagnoses: np.ndarray  # (parts, N_DIAGNOSES, 3)
    shared: np.ndarray  # (N_SHARED,)


class Prior(NamedTuple):
    means: np.ndarray  # laid out as the vector of parameters
    sds: np.ndarray
    common_sds: np.ndarray  # for each of the biomarkers' columns before the loadings


@compiled
def split(vector: np.ndarray, design: Design) -> Parameters:
    n_markers, n_events, n_states = design.kinds.size, design.levels.size, count_states(design)[0]
    n_parts, n_subtypes = design.n_parts, design.n_subtypes
    slips = n_markers * N_COLUMNS
    times = slips + n_markers * n_states * n_states
    weights = times + n_parts * n_subtypes * n_events
    spreads = weights + n_parts * n_subtypes
    diagnoses = spreads + n_parts * N_GROUPS * N_TERMS
    return Parameters(
        vector[:slips].reshape(n_markers, N_COLUMNS),
        vector[slips:times].reshape(n_markers, n_states, n_states),
        vector[times:weights].reshape(n_parts, n_subtypes, n_events),
        vector[weights:spreads].reshape(n_parts, n_subtypes),
        vector[spreads:diagnoses].reshape(n_parts, N_GROUPS, N_TERMS),
        vector[diagnoses:-N_SHARED].reshape(n_parts, N_DIAGNOSES, 3),
        vector[-N_SHARED:],
    )


def joined(parameters: Parameters) -> np.ndarray:
    return np.concatenate([part.ravel() for part in parameters])


def usual_slips(n_states: int) -> np.ndarray:
    steps = np.abs(np.subtract.outer(np.arange(n_states), np.arange(n_states)))
    return np.where(steps, SLIP_LOG_ODDS + FURTHER_SLIP * (steps - 1), 0.0)


def new_prior(design: Design, correlated: bool = True, repeats: bool = False) -> Prior:
    n_markers, orders = len(design.kinds), (design.n_parts, design.n_subtypes)
    loading_sd = LOADING_SD if correlated else UNCORRELATED_LOADING_SD
    own_sds = MARKER_PRIORS[:, 1].copy()
    if repeats:  # an early event may be far along in all who stand for normal
        own_sds[LOCATION] = 2.5
    else:  # one visit each can't tell a slow change from a noisy one
        own_sds[OWN_WIDTH] = _FIXED
    means = Parameters(
        np.tile(np.append(MARKER_PRIORS[:, 0], np.zeros(N_FACTORS)), (n_markers, 1)),
        np.tile(usual_slips(count_states(design)[0]), (n_markers, 1, 1)),
        np.zeros((*orders, len(design.levels))),
        np.zeros(orders),
        np.tile(SPREAD_MEANS, (design.n_parts, 1, 1)),
        np.tile(DIAGNOSIS_MEANS, (design.n_parts, 1, 1)),
        SHARED_MEANS,
    )
    sds = Parameters(
        np.tile(np.append(own_sds, np.full(N_FACTORS, loading_sd)), (n_markers, 1)),
        np.full(means.slips.shape, SLIP_SD),
        np.full(means.logit_times.shape, LOGIT_TIME_SD),
        np.full(orders, SUBTYPE_SD),
        np.tile(SPREAD_SDS, (design.n_parts, N_GROUPS, 1)),
        np.tile(DIAGNOSIS_SDS, (design.n_parts, N_DIAGNOSES, 1)),
        SHARED_SDS,
    )
    return Prior(joined(means), joined(sds), MARKER_PRIORS[:, 2].copy())


def anchor(prior: Prior, design: Design, differences: np.ndarray) -> None:
    """Tie the course to the diagnosis, by the `differences` between patients and controls.

    With one visit each and correlated noise, time could otherwise follow the noise's main factor.
    So each effect is expected near its difference, change is gradual, and SDs change alike.
    """
    means, sds = split(prior.means, design), split(prior.sds, design)
    # The groups lie about two thirds of the course apart.
    means.markers[:, LOG_EFFECT] = np.log(1.5 * np.maximum(differences, 0.2))
    sds.markers[:, LOG_EFFECT], prior.common_sds[LOG_EFFECT] = 0.25, 0.1
    means.markers[:, LOG_RATIO], sds.markers[:, LOG_RATIO] = 0, 0.05
    means.shared[WIDTH], sds.shared[WIDTH] = math.log(0.12), 0.4


def shaken(prior: Prior, design: Design, rng: np.random.Generator) -> Prior:
    """The prior about a draw from itself, so that resamples differ in what only it decides."""
    shifts = prior.sds * rng.standard_normal(len(prior.sds))
    split(shifts, design).markers[:, LOADINGS:] = 0  # these have no sign of their own
    return prior._replace(means=prior.means + shifts)


@compiled
def log_prior(vector: np.ndarray, prior: Prior, design: Design) -> tuple[float, np.ndarray]:
    """The log prior, up to a constant, and its gradient."""
    distances = vector - prior.means
    gradient = -distances / prior.sds**2
    offsets, by_marker = split(distances, design).markers, split(gradient, design).markers
    for column in range(LOADINGS):  # the biomarkers' common value is summed out
        own, common = prior.sds[column] ** 2, prior.common_sds[column] ** 2
        centre = offsets[:, column].sum() * common / (own + len(offsets) * common)
        for marker in range(len(offsets)):
            by_marker[marker, column] += centre / own
    return (gradient * distances).sum() / 2, gradient
