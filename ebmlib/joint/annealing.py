"""A rough search for the subtypes' orders, as a start for the climb. Every event is a step.

Each event in turn is put back at a place drawn by its likelihood, with every subject's subtype
and stage summed out. The likelihood counts for little at first, so the subtypes part gradually.
"""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, exp, sum_of_logs
from ebmlib.joint.design import N_GROUPS, PLAIN, Design
from ebmlib.joint.parameters import LOG_EFFECT, MARKER_PRIORS
from ebmlib.joint.steps import TRUST, fit_step

_STRAY_SHARE = 0.02
_FIRST_CHANCES = (0.1, 0.45, 0.7)  # that an event has happened, in each diagnostic group
_SUBTYPE_TRUST = 5.0  # each subtype's share starts from this many subjects
_LOG_RANGE, _STRONGEST = 600.0, 9.0  # of a product of all the ratios, and of one ratio


class Search(NamedTuple):
    """The state of a search. Tables have the subjects last."""

    orders: np.ndarray  # (subtypes, events)
    ratios: np.ndarray  # (events, subjects): the likelihood after the event over that before
    weights: np.ndarray  # (subtypes,)
    shares: np.ndarray  # (groups, stages)
    steps: np.ndarray  # (biomarkers, 4): a plain one's location, log scale, effect and ratio
    places: np.ndarray  # (subtypes, events): the mean over the last sweeps


@compiled
def _move(
    order: np.ndarray,
    event: int,
    owners: np.ndarray,
    ratios: np.ndarray,
    priors: np.ndarray,
    others: np.ndarray,
    own: np.ndarray,
    power: float,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw `event`'s place, and renew each subject's likelihood under this subtype, `own`.

    `others` is their likelihood under all else, and `priors` their prior over the stages.
    """
    n_events, size = ratios.shape
    kept, first, last = 0, 0, n_events - 1
    for other in order:
        if other != event:
            order[kept] = other
            if owners[other] == owners[event]:  # a biomarker's levels keep their order
                first, last = (kept + 1, last) if other < event else (first, min(last, kept))
            kept += 1
    weights, totals = work[0], work[1]
    weights[0].fill(1)
    for stage in range(n_events - 1):
        other = order[stage]
        for j in range(size):
            weights[stage + 1, j] = weights[stage, j] * ratios[other, j]
    totals[n_events].fill(0)
    for stage in range(n_events - 1, first - 1, -1):
        for j in range(size):
            after = priors[stage + 1, j] * weights[stage, j] * ratios[event, j]
            totals[stage, j] = totals[stage + 1, j] + after
    own.fill(0)
    best, chosen, terms = -np.inf, first, weights[n_events]
    for place in range(last + 1):
        for j in range(size):
            own[j] += priors[place, j] * weights[place, j]
            terms[j] = totals[place, j] + own[j] + others[j]
        if place >= first:
            # The largest score with Gumbel noise is a draw in proportion to the likelihood.
            score = power * sum_of_logs(terms) - math.log(rng.standard_exponential())
            if score > best:
                best, chosen = score, place
    for j in range(size):
        own[j] = totals[chosen, j]
    for stage in range(chosen + 1):
        for j in range(size):
            own[j] += priors[stage, j] * weights[stage, j]
    for place in range(n_events - 1, chosen, -1):
        order[place] = order[place - 1]
    order[chosen] = event


@compiled
def _posterior(search: Search, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likelihood of each subtype and stage, and of each subtype, times their priors."""
    (n_subtypes, n_events), size = search.orders.shape, priors.shape[1]
    table, totals = np.empty((n_subtypes, n_events + 1, size)), np.zeros((n_subtypes, size))
    for subtype in range(n_subtypes):
        running = np.full(size, search.weights[subtype])
        for stage in range(n_events + 1):
            event = search.orders[subtype, min(stage, n_events - 1)]
            for j in range(size):
                table[subtype, stage, j] = running[j] * priors[stage, j]
                totals[subtype, j] += table[subtype, stage, j]
                running[j] *= search.ratios[event, j]
    return table, totals


@compiled
def _stray(ratios: np.ndarray, design: Design) -> np.ndarray:
    """Each subject's likelihood if their biomarkers' states were drawn by lot, times its prior."""
    size = ratios.shape[1]
    product = np.full(size, _STRAY_SHARE)
    for marker in range(design.kinds.size):
        first, end, total = design.firsts[marker], design.firsts[marker + 1], np.ones(size)
        for event in range(end - 1, first - 1, -1):
            for j in range(size):
                total[j] = 1 + ratios[event, j] * total[j]
        for j in range(size):
            product[j] *= total[j] / (end - first + 1)
    return product


@compiled
def strongest_log_ratio(n_events: int) -> float:
    return min(_STRONGEST, _LOG_RANGE / n_events)


@compiled
def _refit_plain(
    search: Search,
    design: Design,
    values: np.ndarray,
    seen: np.ndarray,
    after: np.ndarray,
    weight: float,
) -> None:
    """Each plain biomarker's two components, from the chance that a subject is `after` it."""
    size, limit = values.shape[1], exp(strongest_log_ratio(len(search.ratios)))
    normal, abnormal = np.empty(size, np.float32), np.empty(size, np.float32)
    chances, typical = np.empty(size, np.float32), MARKER_PRIORS[LOG_EFFECT, 0]
    for marker in range(design.kinds.size):
        if design.kinds[marker] == PLAIN:
            ratios, own = search.ratios[design.firsts[marker]], after[design.firsts[marker]]
            for j in range(size):  # what the other biomarkers say, without this one's word
                chances[j] = 0.002 + 0.996 * own[j] / (own[j] + (1 - own[j]) * ratios[j])
            step = fit_step(
                values[marker], seen[marker], chances, weight, typical, normal, abnormal
            )
            for j in range(size):
                ratio = min(max(abnormal[j] / normal[j], 1 / limit), limit)
                ratios[j] = ratio if seen[marker, j] else 1.0
            log_scale = math.log(step.normal_variance * step.abnormal_variance) / 4
            search.steps[marker, 0], search.steps[marker, 1] = step.location, log_scale
            search.steps[marker, 2] = math.log(step.shift) - log_scale
            search.steps[marker, 3] = math.log(step.abnormal_variance / step.normal_variance) / 2


@compiled
def _update(
    search: Search, priors: np.ndarray, groups: np.ndarray, first_shares: np.ndarray, weight: float
) -> np.ndarray:
    """Renew the weights and shares, and give each subject's chance of being after each event."""
    table, totals = _posterior(search, priors)
    (n_subtypes, n_events), size = search.orders.shape, priors.shape[1]
    inverse = np.zeros(size)
    for subtype, j in np.ndindex(n_subtypes, size):
        inverse[j] += totals[subtype, j]
    for j in range(size):
        inverse[j] = 1 / inverse[j]
    after, stages = np.zeros((n_events, size)), np.zeros((n_events + 1, size))
    for subtype in range(n_subtypes):
        later, count = np.zeros(size), 0.0
        for stage in range(n_events, -1, -1):
            event = search.orders[subtype, stage - 1]
            for j in range(size):
                chance = table[subtype, stage, j] * inverse[j]
                stages[stage, j] += chance
                later[j] += chance
            for j in range(size if stage else 0):
                after[event, j] += later[j]
            if 0 < stage < n_events:  # the two ends say nothing of the subtype
                for j in range(groups.size):
                    count += table[subtype, stage, j] * inverse[j]
        search.weights[subtype] = weight * count + _SUBTYPE_TRUST
    search.weights[:] /= search.weights.sum()
    counts = TRUST * first_shares
    for stage, j in np.ndindex(n_events + 1, groups.size):
        counts[groups[j], stage] += weight * stages[stage, j]
    for group, stage in np.ndindex(N_GROUPS, n_events + 1):
        search.shares[group, stage] = counts[group, stage] / counts[group].sum()
    return after


@compiled
def anneal(
    search: Search,
    design: Design,
    owners: np.ndarray,
    values: np.ndarray,
    seen: np.ndarray,
    groups: np.ndarray,
    weight: float,
    powers: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """A sweep over all events at each of the likelihood's `powers`. `groups` lacks the padding."""
    (n_subtypes, n_events), size = search.orders.shape, values.shape[1]
    first_shares, after = search.shares.copy(), np.full((n_events, size), 0.5)
    for event, j in np.ndindex(n_events, groups.size):
        after[event, j] = _FIRST_CHANCES[groups[j]]
    priors, work = np.ones((n_events + 1, size)), np.zeros((2, n_events + 1, size))
    others, own, n_kept = np.empty(size), np.empty(size), max(powers.size // 4, 1)
    for sweep, power in enumerate(powers):
        if sweep:
            after = _update(search, priors, groups, first_shares, weight)
        _refit_plain(search, design, values, seen, after, weight)
        for stage, j in np.ndindex(n_events + 1, groups.size):
            priors[stage, j] = search.shares[groups[j], stage]
        stray, totals = _stray(search.ratios, design), _posterior(search, priors)[1]
        for subtype in range(n_subtypes):
            order, share = search.orders[subtype], search.weights[subtype]
            for j in range(size):
                others[j] = stray[j] / share
            for other in range(n_subtypes):
                for j in range(size if other != subtype else 0):
                    others[j] += totals[other, j] / share
            for event in range(n_events):
                _move(order, event, owners, search.ratios, priors, others, own, power, work, rng)
            for j in range(size):
                totals[subtype, j] = own[j] * share
            if sweep >= powers.size - n_kept:
                for place, event in enumerate(order):
                    search.places[subtype, event] += place / n_kept
    return float(sum_of_logs((others + own)[: groups.size] * share))
