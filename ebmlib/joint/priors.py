"""The parameters' normal priors, for values scaled by `core.scaling`.

They are meant to be weak. Their values were chosen on simulated cohorts of many kinds, and checked
by how well two halves of a real cohort agree.
"""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import inner
from ebmlib.joint.design import Design, count_categories
from ebmlib.joint.parameters import (
    LOADINGS,
    LOCATION,
    LOG_EFFECT,
    LOG_RATIO,
    N_FACTORS,
    OWN_WIDTH,
    WIDTH,
    joined,
    split,
)

# For each column: the mean, the SD of a biomarker about the biomarkers' own common value, and the
# SD of that common value about the mean.
MARKER_PRIORS = np.array(
    [
        [0.0, 0.3, 0.0],  # skew: from a square root to a square
        [0.0, 0.1, 0.1],  # tails: nearly normal, or they would absorb the change
        [0.0, 1.0, 0.0],  # location: the controls' median is 0
        [-0.2, 0.7, 0.0],  # log scale: a little under the groups' spread
        [math.log(2.5), 0.4, 0.4],  # log effect: from 1 to 7 SDs
        [0.1, 0.4, 0.2],  # log ratio: abnormal values spread a little more
        [0.0, 0.5, 0.7],  # log rise: about one unit past the last level
        [0.2, 0.3, 0.5],  # log bend: nearly straight
        [0.0, 0.3, 0.0],  # own width: within a factor of 2 of the shared one
        [0.0, 1.0, 1.0],  # logit persistence: anything
        *[[0.0, 0.6, 0.0]] * N_FACTORS,  # loadings: factors explain about half of the noise
    ]
)
SPREAD_MEANS = np.array(
    [
        [-2.5, 0.0, 0.0, 1.5, -4.0, -3.5],  # controls are mostly all normal, or else early
        [0.0, -0.3, 0.0, -2.0, -2.0, -3.5],  # intermediates are anywhere
        [1.0, -0.5, 0.0, -4.5, -2.5, -3.5],  # patients lean late
    ]
)
_SPREAD_SDS = np.array([1.1, 1.1, 0.6, 2.0, 2.5, 1.7])
# Where controls show no correlation, free loadings would only fit noise, at the order's cost.
_UNCORRELATED_LOADING_SD = 0.04
_LOGIT_TIME_SD = 1.7  # makes a time nearly uniform between 0 and 1
# The starts span 14 years, give or take a factor of 4, and own levels last about as long.
SHARED_MEANS = np.array([*np.log([0.04, 0.035, 0.35, 0.05]), 0, 0])
# Dropouts may be SDs faster than the rest. A prior that doubted it would lengthen the years.
_SHARED_SDS = np.array([1.0, 1.5, 0.5, 1.5, 0.4, 2.0])
# Diagnoses come in mid-course and late, over a few years, and seldom for another reason.
DIAGNOSIS_MEANS = np.array([[halfway, math.log(25), math.log(0.005)] for halfway in (0.45, 0.65)])
_DIAGNOSIS_SDS = np.array([0.3, 0.7, 1.5])
_SUBTYPE_SD = 0.7  # of a log weight: one subtype can be several times another's size
_SLIP_SD = 0.8  # of a slip's log odds: a rating is right from half of the time to nearly always


class Prior(NamedTuple):
    means: np.ndarray  # laid out as the vector of parameters
    sds: np.ndarray
    common_sds: np.ndarray  # for each of the biomarkers' columns


def new_prior(design: Design, correlated: bool = True, repeats: bool = False) -> Prior:
    marker_means, own_sds, common_sds = MARKER_PRIORS.T.copy()
    if not correlated:
        own_sds[LOADINGS:] = _UNCORRELATED_LOADING_SD
    if repeats:  # an early event may be far along in all who stand for normal
        own_sds[LOCATION] = 2.5
    else:  # one visit each can't tell a slow change from a noisy one
        own_sds[OWN_WIDTH] = 1e-3
    categories = np.arange(count_categories(design)[0])
    distances = np.abs(categories - categories[:, None])
    slips = np.where(distances, -1 - distances, 0)  # one step out has odds of 1 in 7
    means = 0, marker_means, slips, 0, SPREAD_MEANS, DIAGNOSIS_MEANS, SHARED_MEANS
    sds = _LOGIT_TIME_SD, own_sds, _SLIP_SD, _SUBTYPE_SD, _SPREAD_SDS, _DIAGNOSIS_SDS, _SHARED_SDS
    return Prior(joined(design, *means), joined(design, *sds), common_sds)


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


def randomised(prior: Prior, design: Design, rng: np.random.Generator) -> Prior:
    """The prior about a draw from itself, so that resamples differ in what only it decides."""
    shifts = prior.sds * rng.standard_normal(len(prior.sds))
    split(shifts, design).markers[:, LOADINGS:] = 0  # these have no sign of their own
    return prior._replace(means=prior.means + shifts)


@inner
def log_prior(vector: np.ndarray, prior: Prior, design: Design) -> tuple[float, np.ndarray]:
    """The log prior, up to a constant, and its gradient."""
    distances = vector - prior.means
    gradient = -distances / prior.sds**2
    offsets, d_markers = split(distances, design).markers, split(gradient, design).markers
    for column, sd in enumerate(split(prior.sds, design).markers[0]):
        common = prior.common_sds[column] ** 2  # the biomarkers' common value is summed out
        centre = offsets[:, column].sum() * common / (sd**2 + len(offsets) * common)
        for marker in range(len(offsets)):
            d_markers[marker, column] += centre / sd**2
    return (gradient * distances).sum() / 2, gradient
