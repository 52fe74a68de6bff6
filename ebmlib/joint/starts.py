"""Where a resample's optimisation begins. No start owes anything to another resample."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from ebmlib.core.compiling import padded
from ebmlib.core.scaling import CONTROL, moments
from ebmlib.joint import parameters
from ebmlib.joint.design import N_GROUPS, PLAIN, RAMP, Design, even_grid, plain_design
from ebmlib.joint.marginals import log_ratios, transformed
from ebmlib.joint.parameters import ALL_ABNORMAL, ALL_NORMAL, LOCATION, LOG_RISE, Parameters
from ebmlib.joint.priors import MARKER_PRIORS, SPREAD_MEANS, Prior
from ebmlib.joint.rough import Search, sweep
from ebmlib.joint.states import fill_shares, latent_states

_BROAD_WIDTH, _STEP_WIDTH = 0.1, 0.06  # a sigmoid any sharper has no gradient between grid points
_N_TIMES, _TIMES_PER_LEVEL = 12, 5  # at which a rough fit may put a step. More gain nothing.
# The log odds that a control is all normal, and a patient all abnormal. Whether controls have
# begun to change decides which end a weak biomarker goes to, so both views get a rough fit.
_VIEWS = (-0.5, 0.0), (4.0, -4.0)
_N_SWEEPS = 3  # of expectation propagation, after which its orders stay as they are
_POWERS = np.geomspace(0.2, 1, 20)  # of the likelihood: low at first, so subtypes part gradually
_USUAL_LOG_EFFECT = MARKER_PRIORS[parameters.LOG_EFFECT, 0]
# Roughly what one subject adds to the curvature of the log posterior, measured on simulations.
_MARKER_INFORMATION = np.array([1.5, 1.5, 1, 2, 1.5, 0.3, 0.2, 0.05, 0.3, 0.2, 0.4, 0.4, 0.4])
_SPREAD_INFORMATION = np.array([0.1, 0.04, 0.01, 0.08, 0.05, 0.02])
_SHARED_INFORMATION = np.array([0.3, 2, 0.3, 0.3, 0.2, 0.1]) / 10  # for each biomarker
_DIAGNOSIS_INFORMATION = np.array([5, 0.1, 0.02])
_TIME_INFORMATION, _SLIP_INFORMATION, _WEIGHT_INFORMATION = 0.17, 0.03, 0.1


class Drawn(NamedTuple):
    """One part's share of a resample."""

    values: np.ndarray  # (biomarkers, rows)
    groups: np.ndarray  # each row's diagnosis or, without one, the group that it looks like
    weight: float  # so that a subject's rows together count twice


class RoughFit(NamedTuple):
    times: np.ndarray  # (subtypes, events)
    shares: np.ndarray  # (subtypes, stages, groups)
    components: np.ndarray  # (biomarkers, 4)


def guess_variances(parts: list[Drawn], design: Design, prior: Prior) -> np.ndarray:
    """Of the posterior, from the number of subjects."""
    counts = np.array([own.weight * np.bincount(own.groups, minlength=N_GROUPS) for own in parts])
    total, sizes = counts.sum(), counts.sum(axis=1)[:, None, None]
    information = parameters.joined(
        design,
        sizes / design.n_subtypes * _TIME_INFORMATION / design.span**2,
        total * _MARKER_INFORMATION,
        total * _SLIP_INFORMATION,
        sizes[:, 0] / design.n_subtypes * _WEIGHT_INFORMATION,
        counts[..., None] * _SPREAD_INFORMATION,
        sizes * _DIAGNOSIS_INFORMATION,
        total * len(design.kinds) * _SHARED_INFORMATION,
    )
    return np.asarray(1 / (information + prior.sds**-2))


def broad_start(
    start: Parameters, parts: list[Drawn], design: Design, rng: np.random.Generator
) -> None:
    """Make every event slow and in the middle, so that the optimiser draws them apart."""
    values = np.hstack([part.values for part in parts])
    controls = values[:, np.hstack([part.groups for part in parts]) == CONTROL]
    markers, ramps, (mean, sd, _) = start.markers, design.kinds == RAMP, moments(values)
    markers[:, LOCATION], normal_sd, _ = moments(controls)
    shift = np.maximum(mean + sd - markers[:, LOCATION], 0.5)
    markers[:, parameters.LOG_EFFECT] = np.log(shift) - markers[:, parameters.LOG_SCALE]
    markers[ramps, parameters.LOG_SCALE] = np.log(np.maximum(normal_sd[ramps], 0.2))
    loadings = markers[:, parameters.LOADINGS :]
    loadings[:] = rng.normal(0, 0.1, loadings.shape)  # 0 is a saddle
    times = logit((design.ranks + 1) / (design.ranks.max() + 2))
    start.logit_times[:] = times + rng.normal(0, 0.05, start.logit_times.shape)
    start.shared[parameters.WIDTH] = math.log(_BROAD_WIDTH)


@cache
def _first_shares(n_times: int, view: tuple[float, float] | None = None) -> np.ndarray:
    """Each group's spread over the stages, as the prior has it: (stages, groups)."""
    spreads, logs = SPREAD_MEANS.copy(), np.empty((N_GROUPS, n_times + 2), np.float32)
    if view:
        spreads[0, ALL_NORMAL], spreads[-1, ALL_ABNORMAL] = view
    states = latent_states(plain_design(1)._replace(grid=even_grid(n_times - 1)))
    fill_shares(spreads, np.zeros(1), states, logs)
    return np.ascontiguousarray(np.exp(logs[:, :-1]).T / np.exp(logs[:, :-1]).sum(axis=1))


def _new_search(part: Drawn, design: Design, start: Parameters, shares: np.ndarray) -> Search:
    owners, ranks = design.owners, design.ranks
    values = transformed(part.values, start.markers)[owners]
    levels = (ranks + 1) * (design.kinds[owners] != PLAIN)
    seen = ~np.isnan(values)
    if levels.any():
        logs = log_ratios(part.values, design, start.markers, start.slips)[levels > 0]
        values[levels > 0] = np.exp(np.minimum(logs, 50))
    values, seen = (padded(own.astype(np.float32)) for own in (np.where(seen, values, 0), seen))
    posterior = padded(np.tile(shares[:, part.groups], (design.n_subtypes, 1, 1)), 1)
    times = (ranks + 1) * (len(shares) - 1) // (ranks.max() + 2)
    return Search(
        values,
        seen,
        np.append(levels, 0),
        part.groups,
        part.weight,
        shares,
        np.tile(shares.astype(float), (design.n_subtypes, 1, 1)),
        posterior,
        messages=np.ones((len(owners), *posterior.shape), np.float32),
        times=np.outer(times, np.ones(design.n_subtypes)),
        components=start.markers[owners, LOCATION:LOG_RISE],
    )


def _by_propagation(
    part: Drawn, design: Design, start: Parameters, rng: np.random.Generator
) -> RoughFit:
    fits, evidences = [], []
    for view in _VIEWS:
        search = _new_search(part, design, start, _first_shares(_N_TIMES, view))
        turns, log_effect = rng.permutation(len(part.values)), _USUAL_LOG_EFFECT
        for _ in range(_N_SWEEPS):
            evidence = sweep(search, turns, log_effect, np.empty((0, 0, 0)))
            log_effect = (search.components[:, 2].sum() + _USUAL_LOG_EFFECT) / (len(turns) + 1)
        products = search.messages[..., : len(part.groups)].prod(axis=0, dtype=float)
        overlaps = (products * search.shares[..., part.groups]).sum(axis=(0, 1))
        evidences.append(evidence + part.weight * np.log(overlaps + 1e-300).sum())
        times = (search.times.T / (_N_TIMES - 1)).clip(0.03, 0.97)
        fits.append(RoughFit(times, search.shares, search.components))
    return fits[np.argmax(evidences)]


def _by_annealing(
    part: Drawn, design: Design, start: Parameters, rng: np.random.Generator
) -> RoughFit:
    n_times, times = max(_N_TIMES, _TIMES_PER_LEVEL * (design.ranks.max() + 1)), []
    search = _new_search(part, design, start, _first_shares(n_times))
    for power in _POWERS:
        noise = rng.gumbel(size=(*search.times.shape, n_times)) / power
        sweep(search, np.arange(len(noise)), _USUAL_LOG_EFFECT, noise)
        times.append((search.times.T + 0.5) / n_times)
    last_times = np.mean(times[-len(times) // 4 :], axis=0)
    return RoughFit(last_times, search.shares, search.components[design.firsts[:-1]])


def step_start(
    start: Parameters, parts: list[Drawn], design: Design, rng: np.random.Generator
) -> None:
    """Take each part's times from its own rough fit, and the components from the largest part's."""
    is_simple = design.n_subtypes == 1 and (design.kinds == PLAIN).all()
    rough_fit = _by_propagation if is_simple else _by_annealing
    fits = [rough_fit(part, design, start, rng) for part in parts]
    for part, (times, shares, _) in enumerate(fits):
        log_weights, stages = np.log(shares[..., 0].sum(axis=1)), shares.sum(axis=0)
        start.logit_times[part] = logit(0.5 + design.span * (times - 0.5))
        start.log_weights[part] = log_weights - log_weights.mean()
        odds = stages[[0, -1]] / stages[1:-1].sum(axis=0)
        start.spreads[part][:, [ALL_NORMAL, ALL_ABNORMAL]] = np.log(odds).T
    largest = fits[np.argmax([len(part.groups) for part in parts])]
    start.markers[:, LOCATION:LOG_RISE] = largest.components
    start.shared[parameters.WIDTH] = math.log(_STEP_WIDTH * design.span)
