"""Where a resample's climbs begin. No start owes anything to another resample."""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import padded
from ebmlib.core.scaling import CONTROL, PATIENT, moments
from ebmlib.joint.annealing import Search, anneal, strongest_log_ratio
from ebmlib.joint.design import N_GROUPS, PLAIN, RAMP, Design
from ebmlib.joint.parameters import (
    ALL_ABNORMAL,
    ALL_NORMAL,
    LOADINGS,
    LOCATION,
    LOG_EFFECT,
    LOG_RISE,
    LOG_SCALE,
    N_FACTORS,
    SPREAD_MEANS,
    WIDTH,
    Parameters,
    Prior,
    split,
)
from ebmlib.joint.states import log_ratios
from ebmlib.joint.steps import fit_steps
from ebmlib.joint.timing import log_shares

BROAD_WIDTH, STEP_WIDTH = 0.1, 0.06
N_TIMES = 12  # at which a rough fit may put a step
# The log odds that a control is all normal, and a patient all abnormal. Whether controls have
# begun to change decides which end a weak biomarker goes to, so both views get a rough fit.
VIEWS = [(-0.5, 0.0), (4.0, -4.0)]
# Roughly what one subject adds to the curvature of the log posterior in each parameter.
_MARKER_INFORMATION = np.array([1.5, 1.5, 1, 2, 1.5, 0.3, 0.2, 0.05, 0.3, 0.2, *[0.4] * N_FACTORS])
_SPREAD_INFORMATION = np.array([0.1, 0.04, 0.01, 0.08, 0.05, 0.02])
_SHARED_INFORMATION = np.array([0.3, 2, 0.3, 0.3, 0.2, 0.1, 0.1])  # with ten biomarkers
_DIAGNOSIS_INFORMATION = np.array([5, 0.1, 0.02])
_TIME_INFORMATION = 0.17
_SLIP_INFORMATION, _WEIGHT_INFORMATION = 0.03, 0.1
N_SWEEPS, FIRST_POWER = 20, 0.1


class Drawn(NamedTuple):
    """One part's share of a resample."""

    values: np.ndarray  # (biomarkers, rows)
    groups: np.ndarray  # each row's diagnosis or, without one, the group that it looks like
    weight: float  # so that the rows count as many as the part has subjects


def guess_variances(parts: list[Drawn], design: Design, prior: Prior) -> np.ndarray:
    counts = np.array(
        [part.weight * np.bincount(part.groups, minlength=N_GROUPS) for part in parts]
    )
    information = np.empty_like(prior.means)
    markers, slips, logit_times, log_weights, spreads, diagnoses, shared = split(
        information, design
    )
    each = counts.sum(axis=1, keepdims=True) / design.n_subtypes
    markers[:], slips[:] = counts.sum() * _MARKER_INFORMATION, counts.sum() * _SLIP_INFORMATION
    logit_times[:], log_weights[:] = each[..., None] * _TIME_INFORMATION, each * _WEIGHT_INFORMATION
    spreads[:] = counts[..., None] * _SPREAD_INFORMATION
    diagnoses[:] = counts.sum(axis=1)[:, None, None] * _DIAGNOSIS_INFORMATION
    shared[:] = counts.sum() * _SHARED_INFORMATION * len(markers) / 10
    return np.asarray(1 / (information + prior.sds**-2))


def _logit(times: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(times / (1 - times)))


def together(design: Design) -> np.ndarray:
    """Logit times at which all biomarkers have their first event, their second, and so on."""
    ranks = np.arange(len(design.levels)) - design.firsts[design.owners]
    return _logit((ranks + 1) / (ranks.max() + 2))


def broad_start(
    parts: list[Drawn], design: Design, prior: Prior, rng: np.random.Generator
) -> np.ndarray:
    """Every event slow and in the middle, so that the climb draws them apart."""
    values, groups = (
        np.hstack([part.values for part in parts]),
        np.hstack([part.groups for part in parts]),
    )
    vector = prior.means.copy()
    start = split(vector, design)
    markers, ramps = start.markers, design.kinds == RAMP
    mean, sd, _ = moments(values)
    markers[:, LOCATION], normal_sd, _ = moments(values[:, groups == CONTROL])
    shift = np.maximum(mean + sd - markers[:, LOCATION], 0.5)
    markers[:, LOG_EFFECT] = np.log(shift) - markers[:, LOG_SCALE]
    markers[ramps, LOG_SCALE] = np.log(np.maximum(normal_sd[ramps], 0.2))
    markers[:, LOADINGS:] = rng.normal(0, 0.1, (len(values), N_FACTORS))  # 0 is a saddle
    start.logit_times[:] = together(design) + rng.normal(0, 0.05, start.logit_times.shape)
    start.shared[WIDTH] = math.log(BROAD_WIDTH)
    return vector


def _stage_shares(spreads: np.ndarray, n_steps: int) -> np.ndarray:
    grid = (np.arange(n_steps - 1) + 0.5) / (n_steps - 1)
    shares = np.exp(log_shares(spreads, np.zeros(1), grid)[:, :-1])
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _tables(part: Drawn) -> list[np.ndarray]:
    seen = ~np.isnan(part.values)
    return [padded(table.astype(np.float32)) for table in (np.where(seen, part.values, 0), seen)]


class Rough(NamedTuple):
    """What a rough fit of one part says."""

    times: np.ndarray  # (subtypes, events)
    weights: np.ndarray  # (subtypes,)
    shares: np.ndarray  # (groups, stages)
    steps: np.ndarray  # (biomarkers, 4): location, log scale, log effect and log ratio


def _by_propagation(part: Drawn, rng: np.random.Generator) -> Rough:
    tables, fits = _tables(part), []
    for view in VIEWS:
        spreads = SPREAD_MEANS.copy()
        spreads[CONTROL, ALL_NORMAL], spreads[PATIENT, ALL_ABNORMAL] = view
        shares, turns = _stage_shares(spreads, N_TIMES), rng.permutation(len(part.values))
        fits.append(fit_steps(*tables, part.groups, part.weight, shares, turns))
    fit = max(fits, key=lambda fit: fit.log_evidence)
    times = fit.chances @ np.linspace(0, 1, N_TIMES).clip(0.03, 0.97)
    steps = np.einsum("et,etc->ec", fit.chances, fit.steps)
    return Rough(times[None], np.ones(1), fit.shares, steps)


def _by_annealing(
    part: Drawn, design: Design, start: Parameters, rng: np.random.Generator
) -> Rough:
    n_subtypes, n_events, markers = design.n_subtypes, len(design.levels), start.markers
    limit = strongest_log_ratio(n_events)
    logs = log_ratios(part.values, design, markers, start.slips).clip(-limit, limit)
    logs[design.kinds[design.owners] == PLAIN] = 0  # the search learns these
    search = Search(
        np.tile(np.argsort(together(design), kind="stable"), (n_subtypes, 1)),
        padded(np.exp(logs), 1.0),
        np.full(n_subtypes, 1 / n_subtypes),
        _stage_shares(SPREAD_MEANS, n_events),
        markers[:, LOCATION:LOG_RISE].copy(),
        np.zeros((n_subtypes, n_events)),
    )
    powers = np.geomspace(FIRST_POWER, 1, N_SWEEPS) * part.weight
    anneal(search, design, design.owners, *_tables(part), part.groups, part.weight, powers, rng)
    return Rough((search.places + 0.5) / n_events, search.weights, search.shares, search.steps)


def step_start(
    parts: list[Drawn], design: Design, broad: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each part's times from its own rough fit, and the distributions from the largest part's."""
    vector = broad.copy()
    start = split(vector, design)
    span = len(design.grid) * (design.grid[1] - design.grid[0])  # of the subjects' starts
    simple = design.n_subtypes == 1 and (design.kinds == PLAIN).all()
    fits = [
        _by_propagation(part, rng) if simple else _by_annealing(part, design, start, rng)
        for part in parts
    ]
    for part, fit in enumerate(fits):
        start.logit_times[part] = _logit(0.5 + span * (fit.times - 0.5))
        start.log_weights[part] = np.log(fit.weights) - np.log(fit.weights).mean()
        odds = fit.shares[:, [0, -1]] / fit.shares[:, 1:-1].sum(axis=1, keepdims=True)
        start.spreads[part][:, [ALL_NORMAL, ALL_ABNORMAL]] = np.log(odds)
    start.markers[:, LOCATION:LOG_RISE] = fits[np.argmax([len(p.groups) for p in parts])].steps
    start.shared[WIDTH] = math.log(STEP_WIDTH * span)
    return vector
