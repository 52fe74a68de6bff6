"""A rough fit in which every event is a step, as a start for the climb.

A weak biomarker has several modes: few subjects changing much look like many changing little. A
climb can't pass between them, so here each biomarker in turn is weighed at every time, against
what the others say of each subject's stage. It then adds its own word, averaged over those times.
This is expectation propagation.
"""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import compiled, exp, sum_of_logs
from ebmlib.joint.design import N_GROUPS
from ebmlib.joint.likelihood import dot
from ebmlib.joint.parameters import LOG_EFFECT, MARKER_PRIORS

N_SWEEPS, N_EM_STEPS = 4, 2
TRUST = 60.0  # the starting spread over the stages counts as this many subjects
_MEAN_LOG_EFFECT, _OWN_SD, _COMMON_SD = MARKER_PRIORS[LOG_EFFECT, :3]
_RATIO_SD = 0.5
_DOUBT = np.float32(0.002)  # that the others are wrong about a subject, who may be astray
_FAINTEST, _FLOOR = np.float32(1e-4), np.float32(1e-20)  # of one word, and of their product
_ZERO, _ONE = np.float32(0), np.float32(1)
_T_VARIANCE, _T_FLAT = 0.9, np.float32(13.5)  # see _density


class Step(NamedTuple):
    location: float
    shift: float
    normal_variance: float
    abnormal_variance: float


class RoughFit(NamedTuple):
    chances: np.ndarray  # (biomarkers, times): that the step is there
    steps: np.ndarray  # (biomarkers, times, 4): location, log scale, log effect and log ratio
    shares: np.ndarray  # (groups, stages); there is one more stage than times
    log_evidence: float


@compiled
def _density(distance: np.float32, inverse_scale: np.float32) -> np.float32:
    """Student's t with 15 degrees of freedom, up to a constant, which needs no exponential."""
    base = min(_ONE + (distance * inverse_scale) ** 2 / np.float32(16), _T_FLAT)
    base *= base
    base *= base
    return inverse_scale / (base * base)


@compiled
def _weigh(
    step: Step,
    values: np.ndarray,
    seen: np.ndarray,
    after: np.ndarray,
    normal: np.ndarray,
    abnormal: np.ndarray,
) -> tuple[float, float, float]:
    """Fill in both densities; give the abnormal subjects' count, sum and sum of squares."""
    low, high = np.float32(step.location), np.float32(step.location + step.shift)
    low_scale = np.float32(1 / math.sqrt(step.normal_variance))
    high_scale = np.float32(1 / math.sqrt(step.abnormal_variance))
    count = total = squares = _ZERO
    for j in range(values.size):
        before, since = _density(values[j] - low, low_scale), _density(values[j] - high, high_scale)
        normal[j], abnormal[j] = before, since
        chance = seen[j] * after[j] * since / (before + after[j] * (since - before))
        count += chance
        total += chance * values[j]
        squares += chance * values[j] * values[j]
    return float(count), float(total), float(squares)


@compiled
def fit_step(
    values: np.ndarray,
    seen: np.ndarray,
    after: np.ndarray,
    weight: float,
    log_effect: float,
    normal: np.ndarray,
    abnormal: np.ndarray,
) -> Step:
    """Two components, for subjects who each lie `after` the step with a known chance.

    A regression on those chances starts the EM. Both draw the effect towards `log_effect`.
    `values` are 0 where not seen.
    """
    n_seen = total = squares = n_after = chance_squares = _ZERO
    for j in range(values.size):
        n_seen += seen[j]
        total += values[j]
        squares += values[j] * values[j]
        n_after += seen[j] * after[j]
        chance_squares += seen[j] * after[j] * after[j]
    size = float(n_seen) + 1e-3  # a resample can lack the biomarker altogether
    mean, share, effect = float(total) / size, float(n_after) / size, exp(log_effect)
    variance, mixing = float(squares) / size - mean**2 + 0.01, share * (1 - share) + 1e-6
    scale, pull = (
        math.sqrt(variance / (1 + effect**2 * mixing)),
        1 / (weight * (effect * _OWN_SD) ** 2),
    )
    shift = (dot(after, values) - n_after * mean + pull * effect * scale) / (
        chance_squares - n_after * share + pull
    )
    shift = min(max(shift, 0.1 * scale), math.sqrt(0.93 * variance / mixing))
    within = variance - shift**2 * mixing
    step = Step(mean - shift * share, shift, within, within)
    for _ in range(N_EM_STEPS):
        count, high_total, high_squares = _weigh(step, values, seen, after, normal, abnormal)
        scale = math.sqrt(math.sqrt(step.normal_variance * step.abnormal_variance))
        effect, share = max(step.shift / scale, 0.3), count / size
        pull, wanted = (
            1 / (weight * (effect * _OWN_SD) ** 2),
            step.shift * (1 + log_effect - math.log(effect)),
        )
        shift = max(
            (high_total - count * mean + pull * wanted) / (count * (1 - share) + pull), 0.1 * scale
        )
        low, high = mean - shift * share, mean + shift * (1 - share)
        low_error = (
            squares - high_squares - 2 * low * (total - high_total) + (size - count) * low**2
        )
        high_error = high_squares - 2 * high * high_total + count * high**2
        pooled, pull = (low_error + high_error + 0.5) / (size + 1), 1 / (2 * weight * _RATIO_SD**2)
        step = Step(
            low,
            shift,
            _T_VARIANCE * max((low_error + pull * pooled) / (size - count + pull), 0.0) + 0.005,
            _T_VARIANCE * max((high_error + pull * pooled) / (count + pull), 0.0) + 0.005,
        )
    _weigh(step, values, seen, after, normal, abnormal)
    return step


@compiled
def _rescale(table: np.ndarray) -> None:
    totals = np.zeros(table.shape[1], np.float32)
    for stage in range(len(table)):
        for j in range(totals.size):
            totals[j] += table[stage, j]
    for stage in range(len(table)):
        for j in range(totals.size):
            table[stage, j] /= totals[j]


@compiled
def _update(
    values: np.ndarray,
    seen: np.ndarray,
    weight: float,
    log_effect: float,
    table: np.ndarray,
    word: np.ndarray,
    chances: np.ndarray,
    steps: np.ndarray,
) -> float:
    """Renew one biomarker's `word` in the `table` of stages; give its log evidence."""
    n_times, size = len(table) - 1, values.size
    for stage in range(n_times + 1):
        for j in range(size):
            table[stage, j] = table[stage, j] / word[stage, j] + _FLOOR
    _rescale(table)
    normal, abnormal = np.empty((n_times, size), np.float32), np.empty((n_times, size), np.float32)
    later, after, mixed = (
        np.zeros(size, np.float32),
        np.empty(size, np.float32),
        np.empty(size, np.float32),
    )
    for time in range(n_times - 1, -1, -1):
        for j in range(size):
            later[j] += table[time + 1, j]
            after[j] = _DOUBT + (_ONE - _DOUBT - _DOUBT) * later[j]
        step = fit_step(values, seen, after, weight, log_effect, normal[time], abnormal[time])
        for j in range(size):
            density = normal[time, j] + after[j] * (abnormal[time, j] - normal[time, j])
            normal[time, j] /= density
            abnormal[time, j] /= density
            mixed[j] = density if seen[j] else _ONE
        log_scale = math.log(step.normal_variance * step.abnormal_variance) / 4
        own_effect = math.log(step.shift) - log_scale
        log_ratio = math.log(step.abnormal_variance / step.normal_variance) / 2
        for column, value in enumerate((step.location, log_scale, own_effect, log_ratio)):
            steps[time, column] = value
        penalty = (
            ((own_effect - log_effect) / _OWN_SD) ** 2
            + (log_ratio / _RATIO_SD) ** 2
            + step.location**2
        )
        chances[time] = weight * sum_of_logs(mixed) - penalty / 2
    top = chances.max()
    for time in range(n_times):
        chances[time] = exp(max(chances[time] - top, -30.0))
    total = chances.sum()
    word.fill(_FAINTEST)
    for time in range(n_times):
        chances[time] /= total
        chance = np.float32(chances[time])
        for stage in range(n_times + 1 if chance > _FAINTEST else 0):
            densities = abnormal[time] if stage > time else normal[time]
            for j in range(size):
                word[stage, j] += chance * densities[j]
    for stage in range(n_times + 1):
        for j in range(size):
            word[stage, j] = word[stage, j] if seen[j] else _ONE
            table[stage, j] *= word[stage, j]
    return top + math.log(total)


@compiled
def _times_shares(table: np.ndarray, shares: np.ndarray, groups: np.ndarray) -> None:
    for stage in range(len(table)):
        for j in range(groups.size):
            table[stage, j] *= shares[groups[j], stage]


@compiled
def fit_steps(
    values: np.ndarray,
    seen: np.ndarray,
    groups: np.ndarray,
    weight: float,
    first_shares: np.ndarray,
    turns: np.ndarray,
) -> RoughFit:
    """Sweep over the biomarkers in the order of `turns`. `groups` has no entries for padding."""
    (n_events, size), n_stages = values.shape, first_shares.shape[1]
    words, table = (
        np.ones((n_events, n_stages, size), np.float32),
        np.ones((n_stages, size), np.float32),
    )
    chances, steps = np.zeros((n_events, n_stages - 1)), np.zeros((n_events, n_stages - 1, 4))
    shares, log_effect, log_evidence = first_shares, _MEAN_LOG_EFFECT, 0.0
    _times_shares(table, shares, groups)
    for _ in range(N_SWEEPS):
        log_evidence = effects = 0.0
        for event in turns:
            log_evidence += _update(
                values[event],
                seen[event],
                weight,
                log_effect,
                table,
                words[event],
                chances[event],
                steps[event],
            )
            for time in range(n_stages - 1):
                effects += chances[event, time] * steps[event, time, 2]
        pull = (_OWN_SD / _COMMON_SD) ** 2
        log_effect = (effects + pull * _MEAN_LOG_EFFECT) / (n_events + pull)
        _rescale(table)
        counts = TRUST * first_shares
        for stage in range(n_stages):
            for j in range(groups.size):
                counts[groups[j], stage] += weight * table[stage, j]
        for group in range(N_GROUPS):
            counts[group] /= counts[group].sum()
        _times_shares(table, counts / shares, groups)
        shares = counts
    products = np.ones((n_stages, size))
    for event in range(n_events):
        for stage in range(n_stages):
            for j in range(size):
                products[stage, j] *= words[event, stage, j]
    for j in range(groups.size):
        total = 0.0
        for stage in range(n_stages):
            total += products[stage, j] * shares[groups[j], stage]
        log_evidence += weight * math.log(total)
    return RoughFit(chances, steps, shares, log_evidence)
