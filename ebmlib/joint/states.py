"""The latent states that a subject can be in, and how likely each is before the biomarkers.

They are: all normal, each subtype's points of the time grid, all abnormal, and the outliers. With
repeat visits, a state on the grid is a start and a pace. A visit's lag is its years since the
subject's first, and by then the subject's time is start + pace x lag.

Here and elsewhere, `d_x` is the derivative of the log-likelihood in x.
"""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import LANES, compiled, exp, inner
from ebmlib.joint.design import Design
from ebmlib.joint.parameters import BACKGROUND, FASTER, FASTER_DROPOUT, HALFWAY, N_TERMS, STEEPNESS

# A subject's log pace is normal, and is summed out at these SDs. They give it nearly its whole
# variance, and more of them would only cost time.
PACES = np.array([-1.6, 0.0, 1.6])
NEVER = -1e30  # the log chance of a state that is ruled out, and of padding
_FAR = 1e3  # a time past every event


class States(NamedTuple):
    """Each array has an entry for each state, and again for each lag."""

    size: int  # for one lag
    subtype: np.ndarray
    start: np.ndarray
    pace: np.ndarray  # one of PACES
    years: np.ndarray  # the lag
    on_grid: np.ndarray  # 1 or 0
    unpaced: np.ndarray  # its index among the states without paces. Padding is one past their end.
    offset: np.ndarray  # of the log share: NEVER for padding
    terms: np.ndarray  # (N_TERMS, states): what a group's spread multiplies


def latent_states(design: Design, lags: np.ndarray | None = None) -> States:
    """With `lags`, the states have paces, and are padded by at least one, as `kalman` needs."""
    paces, grid = PACES if lags is not None else np.zeros(1), design.grid
    subtype, pace, point = np.meshgrid(
        range(design.n_subtypes), paces, range(len(grid)), indexing="ij"
    )
    start, end = grid[point], design.n_subtypes * len(grid) + 3
    n_padding = 0 if lags is None else LANES - (start.size + 3) % LANES
    years = np.zeros(1) if lags is None else lags

    def row(
        on_grid: np.ndarray,
        normal: float = 0,
        abnormal: float = 0,
        outlier: float = 0,
        padding: float = 0,
    ) -> np.ndarray:
        own = np.hstack([normal, on_grid.ravel(), abnormal, outlier, np.full(n_padding, padding)])
        return np.tile(own, len(years))

    place, zero = (2 * start - grid[0] - grid[-1]) / (len(grid) * (grid[1] - grid[0])), 0 * start
    legendre = [row(place), row(place**2 - 1 / 3), row(place**3 - 0.6 * place)]
    size = start.size + 3 + n_padding
    return States(
        size=size,
        subtype=row(subtype).astype(np.uint32),
        start=row(start, normal=-_FAR, abnormal=_FAR),
        pace=row(pace),
        years=years.repeat(size),
        on_grid=row(zero + 1),
        unpaced=row(1 + subtype * len(grid) + point, 0, end - 2, end - 1, end).astype(int),
        offset=row(zero, padding=NEVER),
        terms=np.array([*legendre, *(row(zero, *own) for own in np.eye(3))]),
    )


def subtype_chances(states: States, weights: np.ndarray) -> np.ndarray:
    """P(subtype) in each state, as (subtypes, states). Off the grid, only its weight speaks."""
    own = states.subtype == np.arange(len(weights))[:, None]
    return np.where(states.on_grid, own, weights[:, None])


@inner
def expit(logit: float) -> float:
    return 1 / (1 + exp(-max(logit, -40.0)))  # the floor keeps products from going subnormal


@compiled
def fill_shares(
    spreads: np.ndarray, log_weights: np.ndarray, states: States, logs: np.ndarray
) -> None:
    """The log of each group's share in each state, if all paces are equally likely."""
    for group, spread in enumerate(spreads):
        row, on_grid, off_grid = np.empty(states.size), 0.0, 1.0
        for state in range(states.size):
            is_on = states.on_grid[state]
            row[state] = states.offset[state] + is_on * log_weights[states.subtype[state]]
            for term in range(N_TERMS):
                row[state] += spread[term] * states.terms[term, state]
            on_grid += is_on * exp(row[state])
            off_grid += (1 - is_on) * exp(row[state])
        for state in range(states.size):
            logs[group, state] = (
                row[state] - states.on_grid[state] * math.log(on_grid) - math.log(off_grid)
            )


@inner
def add_share_gradient(
    logs: np.ndarray,
    counts: np.ndarray,
    states: States,
    d_spread: np.ndarray,
    d_weights: np.ndarray,
) -> None:
    """The chain rule through `fill_shares` for one group: its `counts`, less those expected."""
    total = grid_total = grid_share = 0.0
    for state in range(states.size):
        total += counts[state]
        grid_total += states.on_grid[state] * counts[state]
        grid_share += states.on_grid[state] * exp(np.float64(logs[state]))
    for state in range(states.size):
        among = grid_total / grid_share if states.on_grid[state] else total
        excess = counts[state] - among * exp(np.float64(logs[state]))
        d_weights[states.subtype[state]] += states.on_grid[state] * excess
        for term in range(N_TERMS):
            d_spread[term] += states.terms[term, state] * excess


@compiled
def pace_chances(shared: np.ndarray, states: States, dropout: float) -> tuple[np.ndarray, float]:
    """Each state's chance of its pace, as a multiple of an equal one; and the mean of `PACES`.

    They depend on how early the subject dropped out.
    """
    centre, total, moment = shared[FASTER] + shared[FASTER_DROPOUT] * dropout, 0.0, 0.0
    for pace in PACES:
        density = exp(-((pace - centre) ** 2) / 2)
        total, moment = total + density, moment + density * pace
    chances = np.empty(states.size)
    for state in range(states.size):
        chance = exp(-((states.pace[state] - centre) ** 2) / 2) * len(PACES) / total
        chances[state] = chance if states.on_grid[state] else 1.0
    return chances, moment / total


@inner
def _short_of(diagnosis: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The share who lack a diagnosis at each time. Everyone gets it at a time of their own."""
    halfway, steepness, shares = diagnosis[HALFWAY], exp(diagnosis[STEEPNESS]), np.empty(times.size)
    for state in range(times.size):
        shares[state] = expit((halfway - times[state]) * steepness)
    return shares


@inner
def fill_undiagnosed(
    diagnosis: np.ndarray, states: States, times: np.ndarray, chances: np.ndarray
) -> None:
    """The chance of being short of a diagnosis still, for someone who was at their first visit."""
    before, now = _short_of(diagnosis, states.start), _short_of(diagnosis, times)
    rate = exp(diagnosis[BACKGROUND])
    for state in range(times.size):
        chances[state] = now[state] / before[state] * exp(-rate * states.years[state])


@inner
def add_diagnosis_gradient(
    diagnosis: np.ndarray,
    states: States,
    times: np.ndarray,
    d_logs: np.ndarray,
    d_diagnosis: np.ndarray,
    d_times: np.ndarray,
) -> None:
    """The chain rule from the logs of what `fill_undiagnosed` gives."""
    before, now = _short_of(diagnosis, states.start), _short_of(diagnosis, times)
    halfway, steepness = diagnosis[HALFWAY], exp(diagnosis[STEEPNESS])
    rate = exp(diagnosis[BACKGROUND])
    for state in range(times.size):
        d_start = d_logs[state] * steepness * (1 - before[state])
        d_time = d_logs[state] * steepness * (now[state] - 1)
        d_diagnosis[HALFWAY] -= d_start + d_time
        d_diagnosis[STEEPNESS] += d_start * (states.start[state] - halfway)
        d_diagnosis[STEEPNESS] += d_time * (times[state] - halfway)
        d_diagnosis[BACKGROUND] -= d_logs[state] * rate * states.years[state]
        d_times[state] += d_time
