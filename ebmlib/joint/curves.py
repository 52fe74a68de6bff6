"""How far a biomarker has changed at each time, and the chain rule back to its events' times.

Each event is a sigmoid of time. A ramp instead runs straight between its levels, and meets each at
that level's time. Its two ends may bend, so that it can lie flat before the change and after it.
"""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import exp, inner
from ebmlib.joint.design import PLAIN, Design
from ebmlib.joint.parameters import LOG_BEND, OUTLIER, OWN_WIDTH, WIDTH, Parameters
from ebmlib.joint.states import States, expit

_TINY = 1e-9  # keeps two levels at one time, or a time at a knot, from dividing by zero


class Curve(NamedTuple):
    """One biomarker's course."""

    marker: np.ndarray  # its row of the parameters
    levels: np.ndarray  # of which a plain biomarker has none
    knots: np.ndarray  # (subtypes, events + 2): 0, its events' times, and 1
    rate: float  # of a sigmoid: 1 over its width
    times: np.ndarray  # this and the rest are (states,)
    subtypes: np.ndarray
    outliers: np.ndarray


@inner
def new_curve(
    fit: Parameters, part: int, index: int, design: Design, states: States, times: np.ndarray
) -> Curve:
    first, end, marker = design.firsts[index], design.firsts[index + 1], fit.markers[index]
    logits = fit.logit_times[part, :, first:end]
    knots = np.zeros((len(logits), logits.shape[1] + 2))
    for subtype, level in np.ndindex(logits.shape):
        knots[subtype, level + 1], knots[subtype, -1] = expit(logits[subtype, level]), 1
    levels = design.levels[first : first if design.kinds[index] == PLAIN else end]
    rate = exp(-fit.shared[WIDTH] - marker[OWN_WIDTH])
    return Curve(marker, levels, knots, rate, times, states.subtype, states.terms[OUTLIER])


@inner
def fill_sigmoids(curve: Curve, done: np.ndarray) -> None:
    """`done` is (events, states). An outlier is as likely to be at one level as at another."""
    knots, rate, times, subtypes, outliers = curve[2:]
    for level in range(len(done)):
        row, by_lot = done[level], (len(done) - level) / (len(done) + 1)
        for state in range(times.size):
            row[state] = knots[subtypes[state], level + 1]
        for state in range(times.size):  # apart, so that this loop is vectorised
            row[state] = by_lot if outliers[state] else expit((times[state] - row[state]) * rate)


@inner
def add_sigmoid_gradient(
    curve: Curve, done: np.ndarray, d_done: np.ndarray, d_times: np.ndarray, d_logits: np.ndarray
) -> float:
    """The chain rule through `fill_sigmoids`. It gives the derivative in the log width."""
    (knots, rate, times, subtypes, outliers), d_width = curve[2:], 0.0
    for level, row in enumerate(done):
        for state in range(times.size):
            done_slope = row[state] * (1 - row[state]) * rate * (1 - outliers[state])
            slope = d_done[level, state] * done_slope
            middle = knots[subtypes[state], level + 1]
            d_times[state] += slope
            d_logits[subtypes[state], level] -= slope * middle * (1 - middle)
            d_width -= slope * (times[state] - middle)
    return d_width


@inner
def _locate(
    knots: np.ndarray, subtype: int, bend: float, time: float
) -> tuple[int, float, float, float, float]:
    """The knot before a time, the way made from it to the next, and that way's derivatives.

    They are in the times of those two knots, and in the log of the bend.
    """
    knot, last = 0, knots.shape[1] - 2
    if not 0 < time < 1:
        return (last, 1.0, 0.0, 0.0, 0.0) if time > 0 else (0, 0.0, 0.0, 0.0, 0.0)
    while knots[subtype, knot + 1] < time:
        knot += 1
    length = knots[subtype, knot + 1] - knots[subtype, knot] + _TINY
    passed = (time - knots[subtype, knot]) / length
    way, slope, d_bend = passed, 1.0, 0.0
    if knot == 0 or knot == last:
        inward = (1 - passed if knot else passed) + _TINY  # from the flat end
        log = math.log(inward)
        way = exp(bend * log)
        slope, d_bend = bend * way / inward, bend * way * log
        if knot:
            way, d_bend = 1 - way, -d_bend
    return knot, way, slope * (passed - 1) / length, -slope * passed / length, d_bend


@inner
def places(curve: Curve, done: np.ndarray) -> np.ndarray:
    """Each state's place in a measurement's change, counted in knots. An outlier's is midway."""
    if not curve.levels.size:
        return done[0]
    knots, _, times, subtypes, outliers = curve[2:]
    found, bend = np.empty(times.size), exp(curve.marker[LOG_BEND])
    for state, time in enumerate(times):
        knot, way = _locate(knots, subtypes[state], bend, time)[:2]
        found[state] = (knots.shape[1] - 1) / 2 if outliers[state] else knot + way
    return found


@inner
def add_ramp_gradient(
    curve: Curve, d_places: np.ndarray, d_times: np.ndarray, d_logits: np.ndarray
) -> float:
    """The chain rule through a ramp's `places`. It gives the derivative in the log bend."""
    knots, _, times, subtypes, _ = curve[2:]
    d_knots, d_bend, bend = np.zeros(knots.shape), 0.0, exp(curve.marker[LOG_BEND])
    for state, slope in enumerate(d_places):
        knot, _, d_before, d_after, own = _locate(knots, subtypes[state], bend, times[state])
        d_knots[subtypes[state], knot] += slope * d_before
        d_knots[subtypes[state], knot + 1] += slope * d_after
        d_times[state] -= slope * (d_before + d_after)
        d_bend += slope * own
    for subtype, level in np.ndindex(d_logits.shape):
        time = knots[subtype, level + 1]
        d_logits[subtype, level] += d_knots[subtype, level + 1] * time * (1 - time)
    return d_bend
