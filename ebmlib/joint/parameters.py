"""The joint model's parameters, and how they lie in the one vector that is optimised."""

from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled
from ebmlib.joint.design import N_GROUPS, Design, count_categories

# The columns of a biomarker's row. Its loadings on the residual factors come last. Only a ramp uses
# the rise past its last level and the bend of its two ends, and a rating uses none of them.
SKEW, TAILS, LOCATION, LOG_SCALE, LOG_EFFECT, LOG_RATIO, LOG_RISE, LOG_BEND = range(8)
TRANSFORM = [SKEW, TAILS]
# These two take repeat visits: the width of its sigmoid against the shared one, and the share of
# its own noise that persists from one visit to the next.
OWN_WIDTH, LOGIT_PERSISTENCE, LOADINGS = range(8, 11)
N_FACTORS = 3  # the likelihoods' inner loops are written out for three
N_COLUMNS = LOADINGS + N_FACTORS
# A diagnostic group's spread over time: three terms of a cubic in its log density, then the log
# odds of being all normal, all abnormal, and an outlier who follows no order.
ALL_NORMAL, ALL_ABNORMAL, OUTLIER, N_TERMS = range(3, 7)
# What all biomarkers share, as logs: the sigmoids' width, the middle pace in time a year, the SD of
# a subject's log pace, and the rate a year at which a subject's own levels drift. Then by how many
# of those SDs the median pace is faster than that, and how this rises with dropping out.
WIDTH, PACE, PACE_SD, DRIFT, FASTER, FASTER_DROPOUT, N_SHARED = range(7)
# For each diagnosis past control: the time by which half have it, the log of how steeply it comes,
# and the log of the yearly rate at which it comes for other reasons.
HALFWAY, STEEPNESS, BACKGROUND = range(3)
N_DIAGNOSES = N_GROUPS - 1


class Parameters(NamedTuple):
    """Views of one vector, in this order."""

    logit_times: np.ndarray  # (parts, subtypes, events)
    markers: np.ndarray  # (biomarkers, N_COLUMNS)
    slips: np.ndarray  # (biomarkers, true categories, those seen): a rating's log odds
    log_weights: np.ndarray  # (parts, subtypes)
    spreads: np.ndarray  # (parts, N_GROUPS, N_TERMS)
    diagnoses: np.ndarray  # (parts, N_DIAGNOSES, 3)
    shared: np.ndarray  # (N_SHARED,)


@compiled
def split(vector: np.ndarray, design: Design) -> Parameters:
    n_markers, n_events, most = design.kinds.size, design.levels.size, count_categories(design)[0]
    n_parts, n_subtypes = design.n_parts, design.n_subtypes
    markers = n_parts * n_subtypes * n_events
    slips = markers + n_markers * N_COLUMNS
    weights = slips + n_markers * most * most
    spreads = weights + n_parts * n_subtypes
    diagnoses = spreads + n_parts * N_GROUPS * N_TERMS
    return Parameters(
        vector[:markers].reshape(n_parts, n_subtypes, n_events),
        vector[markers:slips].reshape(n_markers, N_COLUMNS),
        vector[slips:weights].reshape(n_markers, most, most),
        vector[weights:spreads].reshape(n_parts, n_subtypes),
        vector[spreads:diagnoses].reshape(n_parts, N_GROUPS, N_TERMS),
        vector[diagnoses:-N_SHARED].reshape(n_parts, N_DIAGNOSES, 3),
        vector[-N_SHARED:],
    )


def joined(design: Design, *tables: np.ndarray | float) -> np.ndarray:
    """The vector in which each field of `Parameters` is filled with one of `tables`."""
    n_markers, most = len(design.kinds), count_categories(design)[0]
    each_part = design.n_subtypes * (len(design.levels) + 1) + N_GROUPS * N_TERMS + N_DIAGNOSES * 3
    vector = np.empty(design.n_parts * each_part + n_markers * (N_COLUMNS + most**2) + N_SHARED)
    for view, table in zip(split(vector, design), tables, strict=True):
        view[:] = table
    return vector
