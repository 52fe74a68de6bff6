"""Where a resample's climbs begin. No start owes anything to another resample."""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import padded
from ebmlib.core.scaling import CONTROL, PATIENT, moments
from ebmlib.joint.cells import log_shares
from ebmlib.joint.parameters import (
    ALL_ABNORMAL,
    ALL_NORMAL,
    LOADINGS,
    LOCATION,
    LOG_EFFECT,
    LOG_SCALE,
    N_FACTORS,
    N_GROUPS,
    SPREAD_MEANS,
    Parameters,
    Prior,
    joined,
    split,
)
from ebmlib.joint.steps import RoughFit, fit_steps

BROAD_WIDTH, STEP_WIDTH = 0.1, 0.06
N_TIMES = 12  # at which a rough fit may put a step
# The log odds that a control is all normal, and a patient all abnormal. Whether controls have
# begun to change decides which end a weak biomarker goes to, so both views get a rough fit.
VIEWS = [(-0.5, 0.0), (4.0, -4.0)]
# Roughly what one subject adds to the curvature of the log posterior in each parameter.
_MARKER_INFORMATION = np.array([1.5, 1.5, 1, 2, 1.5, 0.3, *[0.4] * N_FACTORS])
_SPREAD_INFORMATION = np.array([0.1, 0.04, 0.01, 0.08, 0.05, 0.02])
_TIME_INFORMATION, _WIDTH_INFORMATION = 0.17, 0.3


class Drawn(NamedTuple):
    """One part's share of a resample."""

    values: np.ndarray  # (biomarkers, subjects)
    groups: np.ndarray
    weight: float


def guess_variances(parts: list[Drawn], prior: Prior) -> np.ndarray:
    n_events = len(parts[0].values)
    counts = np.array(
        [part.weight * np.bincount(part.groups, minlength=N_GROUPS) for part in parts]
    )
    information = Parameters(
        np.tile(counts.sum() * _MARKER_INFORMATION, (n_events, 1)),
        np.outer(counts.sum(axis=1), np.full(n_events, _TIME_INFORMATION)),
        counts[..., None] * _SPREAD_INFORMATION,
        np.array([counts.sum() * _WIDTH_INFORMATION]),
    )
    return np.asarray(1 / (joined(information) + prior.sds**-2))


def broad_start(parts: list[Drawn], prior: Prior, rng: np.random.Generator) -> np.ndarray:
    """Every event slow and in the middle, so that the climb draws them apart."""
    values, groups = (
        np.hstack([part.values for part in parts]),
        np.hstack([part.groups for part in parts]),
    )
    vector = prior.means.copy()
    markers, logit_times, _, log_width = split(vector, len(values))
    mean, sd, _ = moments(values)
    markers[:, LOCATION] = moments(values[:, groups == CONTROL])[0]
    shift = np.maximum(mean + sd - markers[:, LOCATION], 0.5)
    markers[:, LOG_EFFECT] = np.log(shift) - markers[:, LOG_SCALE]
    markers[:, LOADINGS:] = rng.normal(0, 0.1, (len(values), N_FACTORS))  # 0 is a saddle
    logit_times[:] = rng.normal(0, 0.05, logit_times.shape)
    log_width[:] = math.log(BROAD_WIDTH)
    return vector


def _best_rough_fit(part: Drawn, rng: np.random.Generator) -> RoughFit:
    seen, fits = ~np.isnan(part.values), []
    tables = [padded(table.astype(np.float32)) for table in (np.where(seen, part.values, 0), seen)]
    for view in VIEWS:
        spreads = SPREAD_MEANS.copy()
        spreads[CONTROL, ALL_NORMAL], spreads[PATIENT, ALL_ABNORMAL] = view
        grid = (np.arange(N_TIMES - 1) + 0.5) / (N_TIMES - 1)
        shares = np.exp(log_shares(spreads, grid)[:, :-1])
        shares /= shares.sum(axis=1, keepdims=True)
        fits.append(
            fit_steps(*tables, part.groups, part.weight, shares, rng.permutation(len(seen)))
        )
    return max(fits, key=lambda fit: fit.log_evidence)


def step_start(parts: list[Drawn], broad: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each part's times from its own rough fit, and the distributions from the largest part's."""
    vector, fits = broad.copy(), [_best_rough_fit(part, rng) for part in parts]
    markers, logit_times, spreads, log_width = split(vector, len(parts[0].values))
    for part, fit in enumerate(fits):
        times = fit.chances @ np.linspace(0, 1, N_TIMES).clip(0.03, 0.97)
        logit_times[part] = np.log(times / (1 - times))
        odds = fit.shares[:, [0, -1]] / fit.shares[:, 1:-1].sum(axis=1, keepdims=True)
        spreads[part][:, [ALL_NORMAL, ALL_ABNORMAL]] = np.log(odds)
    largest = fits[np.argmax([len(part.groups) for part in parts])]
    markers[:, LOCATION:LOADINGS] = np.einsum("et,etc->ec", largest.chances, largest.steps)
    log_width[:] = math.log(STEP_WIDTH)
    return vector
