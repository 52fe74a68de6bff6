"""What is reported of the resamples' fits, besides their orders."""

import numpy as np
from scipy.special import expit, ndtri

from ebmlib.core.orders import kendall_distance
from ebmlib.joint import marginals
from ebmlib.joint.design import N_GROUPS, RAMP, Design
from ebmlib.joint.ensemble import Ensemble
from ebmlib.joint.evidence import scored_rows
from ebmlib.joint.fitting import JointFit
from ebmlib.joint.forecasting import BAND
from ebmlib.joint.likelihood import posterior_means
from ebmlib.joint.parameters import FASTER, OWN_WIDTH, PACE, PACE_SD, WIDTH, Parameters
from ebmlib.joint.resample import N_KEPT
from ebmlib.joint.states import fill_shares, latent_states, subtype_chances
from ebmlib.joint.subjects import lay_out, lay_out_visits
from ebmlib.joint.tables import fill_tables

_TENTH_TO_HALF = np.log(9)  # the widths that a sigmoid takes to get from 10% to 50%


def _spans(fit: Parameters, design: Design, shares: np.ndarray) -> np.ndarray:
    """When each event's change begins, when it happens and when it ends: (3, subtypes, events).

    A ramp's change towards a level begins at the level before, and ends at its own. One visit each
    can't fix the pace of time, only the share of subjects who lie before a point. So times are
    given as that share, times the number of events.
    """
    times, grid = expit(fit.logit_times[0]), design.grid
    reach = _TENTH_TO_HALF * np.exp(fit.shared[WIDTH] + fit.markers[design.owners, OWN_WIDTH])
    previous = np.roll(times, 1, axis=1) * (design.ranks > 0)
    ramp = design.kinds[design.owners] == RAMP
    spans = [np.where(ramp, previous, times - reach), times, times + np.where(ramp, 0, reach)]
    on_grid = shares[1:-2].reshape(-1, len(grid)).sum(axis=0)
    before = np.cumsum([shares[0], *on_grid]) / (1 - shares[-1])
    edges = grid[0] + (grid[1] - grid[0]) * (np.arange(len(before)) - 0.5)
    return np.asarray(len(design.levels) * np.interp(spans, edges, before))


def new_ensemble(joint: JointFit, follow_up: float) -> Ensemble:
    """Keep a few fits for staging, and summaries of all."""
    pool, fits, design = joint.pool, joint.fits, joint.pool.design
    states = latent_states(design)
    counts = np.bincount(pool.groups[pool.parts[0]], minlength=N_GROUPS)
    logs = np.empty((len(fits), N_GROUPS, states.size), np.float32)
    for fit, own in zip(fits, logs, strict=True):
        fill_shares(fit.spreads[0], fit.log_weights[0], states, own)
    shares = np.exp(logs) * counts[:, None] / counts.sum()
    spans = [_spans(fit, design, own) for fit, own in zip(fits, shares.sum(axis=1), strict=True)]
    early, middle, late = np.swapaxes(spans, 0, 1)
    typical = np.median([fit.markers for fit in fits], axis=0)
    kept = Parameters(*map(np.array, zip(*fits[:N_KEPT], strict=True)))
    visits = pool.schedule and lay_out_visits(pool.schedule, np.unique(pool.schedule.years))
    return Ensemble(
        limits=np.transpose([marginals.limits(row, design, i) for i, row in enumerate(typical)]),
        times=np.quantile(joint.narrowed(middle), BAND, axis=0),
        durations=np.median(late - early, axis=0),
        design=design._replace(n_parts=1),
        markers=kept.markers,
        slips=kept.slips.reshape(*kept.markers.shape[:2], -1),
        logit_times=kept.logit_times[:, 0],
        diagnoses=kept.diagnoses[:, 0],
        shared=kept.shared,
        shares=shares[:N_KEPT],
        follow_up=follow_up,
        typical=typical,
        dropout_rate=visits.dropout_rate if visits else 0.0,
    )


def has_sure_pair(times: np.ndarray, free: np.ndarray) -> bool:
    """Whether one of the `free` pairs of events has a sure order, allowing for their number."""
    largest = 0.0
    for event, others in enumerate(free):
        gaps = times[..., others] - times[..., [event]]
        largest = (abs(gaps.mean(axis=0)) / (gaps.std(axis=0) + 1e-9)).max(initial=largest)
    n_tests = max(free.sum() * times.shape[1], 2)  # each pair counts both ways
    return bool(largest > -ndtri(0.05 / n_tests))


def agreement(joint: JointFit, seed: int) -> np.ndarray | None:
    """How far two halves with no subject in common find each subtype alike, on average.

    The columns are the Kendall distance between their orders, and the correlation of the
    probabilities that they give to first visits.
    """
    pool, design, chances = joint.pool, joint.pool.design, []
    if design.n_subtypes == 1:
        return None
    rows, states = scored_rows(pool), latent_states(design)
    values = pool.intervals.draw(rows, np.random.default_rng([seed, 0, 2]))
    subjects = lay_out(design, values, pool.groups[rows])
    for fit, weights in zip(joint.fits[:N_KEPT], joint.weights, strict=False):
        tables = fill_tables(fit, 0, design, states, np.float32)
        outcomes = subtype_chances(states, weights).astype(np.float32)
        own = posterior_means(subjects, tables, outcomes)[:, : len(rows)]
        own -= own.mean(axis=1, keepdims=True)
        chances.append(own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-6))
    orders = np.argsort([fit.logit_times[0] for fit in joint.fits[:N_KEPT]])
    distances = np.vectorize(kendall_distance, signature="(n),(n)->()")(orders[::2], orders[1::2])
    correlations = np.multiply(chances[::2], chances[1::2]).sum(axis=-1)
    return np.column_stack([distances.mean(axis=0), correlations.mean(axis=0)])


def event_years(joint: JointFit, datable: np.ndarray) -> np.ndarray:
    """Years after the first dated event, at the median pace, and their 90% intervals.

    The result is (subtypes, 3, events). An event has NaN if it isn't `datable`, or if its place
    among the others is less sure than their whole course is long. All have NaN if none of those
    that are left surely comes after the first.
    """
    shared = np.transpose([fit.shared for fit in joint.fits])
    paces = joint.narrowed(np.exp(shared[PACE] + np.exp(shared[PACE_SD]) * shared[FASTER]))
    found = np.full((joint.pool.design.n_subtypes, 3, len(datable)), np.nan)
    if datable.sum() < 2:
        return found
    for result, means, times in zip(
        found, joint.central_times, joint.times.swapaxes(0, 1), strict=True
    ):
        means, draws = means / np.median(paces), times / paces[:, None]
        places = draws - np.median(draws[:, datable], axis=1, keepdims=True)
        doubt = np.ptp(np.quantile(places, [0.05, 0.95], axis=0), axis=0)
        dated = np.flatnonzero(datable & (doubt < np.ptp(means[datable])))
        if len(dated) >= 2:
            first = dated[means[dated].argmin()]
            years = means[dated] - means[first]
            low, high = np.quantile(draws[:, dated] - draws[:, [first]], [0.05, 0.95], axis=0)
            if (low > 0).any():
                result[:, dated] = years, np.minimum(low, years), np.maximum(high, years)
    return found
