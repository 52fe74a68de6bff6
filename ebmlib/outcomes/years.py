"""The pace of the disease, and the years between its events, from change between visits.

A stretch of the course takes the person-years that were spent in it, over the net number of people
who moved through it. docs/follow-up.md has the method and its checks.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ebmlib.outcomes.halfway import Sigmoids
from ebmlib.outcomes.steps import Steps

MIN_FOLLOWED = 30
MIN_CROSSINGS = 5  # net, for a point of the course to be timed
_MOST_SIGMOIDS = 30  # among more events than these, the model's own stages are sharp enough
_OUT_OF_PLACE = 0.25  # by how much of the course two events may be the wrong way round
_FEWEST_TIMED = 3
_N_RESAMPLES = 200
_ROUGH = 1.6  # an interval's upper limit over its lower one: about a quarter to each side
_LIMITS = (0.05, 0.95)
# The SDs allowed for what resampling can't see, as shares of the course: bias in the pace, and in
# an event's place, since its change is no exact sigmoid.
_PACE_ERROR, _PLACE_ERROR = 0.06, 0.02
_N_BANDS, _N_PACES = 40, 8
_SMOOTHING = 0.1  # the SD of the kernel over the bands, as a share of them all
_PLACES = (np.arange(_N_BANDS) + 0.5) / _N_BANDS
_KERNEL = np.exp(-(((_PLACES[:, None] - _PLACES) / _SMOOTHING) ** 2) / 2)
_KERNEL /= _KERNEL.sum(axis=1, keepdims=True)
_LEAST_CONTRAST = 0.5  # the correction for noise at most doubles the crossings
_TINY = 1e-9  # in place of a zero divisor, so that results stay finite and can be ranked


class Timeline(NamedTuple):
    events: pd.DataFrame  # by biomarker: years, years_low, years_high; blank if they can't be told
    pace: pd.DataFrame  # by progress: pace, pace_low, pace_high, in events a year
    out_of_place: list[str]  # events that the follow-up puts far from their place in the order

    @property
    def is_rough(self) -> bool:
        """Whether the interval of the whole course is too wide for the estimate to say much."""
        _, low, high = self.events.dropna().iloc[-1]
        return bool(high > _ROUGH * low)


class _Traffic(NamedTuple):
    """A point of the course is given as the person-years that were spent before it."""

    levels: np.ndarray  # of progress, rising
    spent: np.ndarray  # the point of each level
    crossings: np.ndarray  # of each level, forwards less backwards
    events: np.ndarray  # the point of each event


class _Course:
    """Measures the traffic along the course, for any count of each subject."""

    def __init__(self, steps: Steps) -> None:
        self._person = np.tile(pd.factorize(steps.table["person"])[0], 2)
        self._years = np.tile(steps.table["years"].to_numpy() / 2, 2)  # half to each of two visits
        self._signs = np.repeat([1, -1], len(steps.table))
        progress = np.r_[steps.table["before"], steps.table["after"]]
        self._levels, self._level = np.unique(progress, return_inverse=True)
        self._past, self._scale = steps.past.to_numpy(), steps.n_subjects / self._years.sum()

        n_events = len(steps.past.columns)
        self._own = np.linspace(0, n_events - 1, min(n_events, _MOST_SIGMOIDS), dtype=int)
        values = steps.values[steps.past.columns[self._own]].to_numpy()
        self._sigmoids = Sigmoids(values, progress, self._years * self._scale)

    def _up_to(self, amounts: np.ndarray) -> np.ndarray:
        """For each level of progress, the total of `amounts` over the visits at or below it."""
        return np.bincount(self._level, amounts).cumsum()

    def traffic(self, counts: np.ndarray) -> _Traffic:
        counts = counts[self._person]
        years = counts * self._years
        shares = years @ self._past / years.sum()
        crossings = self._up_to(counts * self._signs)
        shares[self._own], at_rest = self._sigmoids.place(years * self._scale)
        # Noise keeps some people on one side of a level from start to finish.
        waiting, finished = (self._up_to(years * chances + _TINY) for chances in at_rest)
        crossings /= np.maximum(waiting / waiting[-1] - finished / finished[-1], _LEAST_CONTRAST)
        return _Traffic(self._levels, self._up_to(years), crossings, (1 - shares) * years.sum())


class _Bands:
    """The course between the first and last `kept` event, cut into bands of equal person-years."""

    def __init__(self, traffic: _Traffic, kept: np.ndarray) -> None:
        self._traffic, self._own = traffic, traffic.events[kept]
        self.events = np.sort(self._own)  # near ties take their turns from the model's order
        self._edges = np.linspace(self.events[0], self.events[-1], _N_BANDS + 1)
        self._middles = _between(self._edges)
        self._crossings = _KERNEL @ np.interp(self._middles, traffic.spent, traffic.crossings)

    def years(self, in_turn: bool = True) -> np.ndarray:
        """To the first, second and later events, or else to each one wherever it falls."""
        points = self.events if in_turn else self._own
        taken = np.diff(self._edges) / np.maximum(self._crossings, _TINY)
        return np.asarray(np.interp(points, self._edges, np.r_[0, taken.cumsum()]))

    def fewest_crossings(self) -> np.ndarray:
        """On the way to each event."""
        fewest = np.minimum.accumulate(self._crossings)
        return np.asarray(np.interp(self.events, self._middles, fewest))

    def pace(self, cuts: np.ndarray) -> np.ndarray:
        """Between `cuts` of progress, in events a year."""
        spent = np.interp(cuts, self._traffic.levels, self._traffic.spent)
        crossings = np.interp(_between(spent), self._middles, self._crossings)
        return np.asarray(np.diff(cuts) * crossings / np.maximum(np.diff(spent), _TINY))


def _between(edges: np.ndarray) -> np.ndarray:
    return np.asarray((edges[:-1] + edges[1:]) / 2)


def _in_place(events: np.ndarray) -> np.ndarray:
    """The events' indices, less the few that lie far from their place in the order."""
    reversed_by = np.triu(events[:, None] - events - _OUT_OF_PLACE * np.ptp(events)).clip(min=0)
    kept = np.arange(len(events))
    while (clashes := (reversed_by + reversed_by.T)[np.ix_(kept, kept)]).any():
        kept = np.delete(
            kept, np.sqrt(clashes).sum(axis=1).argmax()
        )  # many count for more than far
    return kept


def _with_limits(name: str, own: np.ndarray, resampled: np.ndarray, rows: pd.Index) -> pd.DataFrame:
    """`resampled` is (accounts, resamples, rows), and the limits take in every account's."""
    lows, highs = np.quantile(resampled, _LIMITS, axis=1)
    low, high = lows.min(axis=0), highs.max(axis=0)
    limits = {f"{name}_low": np.minimum(low, own), f"{name}_high": np.maximum(high, own)}
    return pd.DataFrame({name: own} | limits, rows)


def timeline(steps: Steps, seed: int = 0) -> Timeline | None:
    """Years since the first event that can be placed, with 90% intervals from resampling subjects.

    None if the follow-up is too thin to time three events, or both of two.
    """
    n, names, rng = steps.n_subjects, steps.past.columns, np.random.default_rng(seed)
    if n < MIN_FOLLOWED or len(names) < 2:
        return None
    with threadpool_limits(1):  # the matrices are small, and threads would only wait on each other
        course = _Course(steps)
        counts = [np.ones(n), *rng.multinomial(n, np.full(n, 1 / n), _N_RESAMPLES)]
        traffic, *redrawn = map(course.traffic, counts)
    kept = _in_place(traffic.events)
    if len(kept) < 2:
        return None
    own = _Bands(traffic, kept)
    others = [_Bands(each, kept) for each in redrawn]
    errors = rng.lognormal(0, _PACE_ERROR, (_N_RESAMPLES, 1))

    fewest = np.quantile([bands.fewest_crossings() for bands in others], _LIMITS[0], axis=0)
    told = (own.fewest_crossings() >= MIN_CROSSINGS) & (fewest > 0)
    # Where just one short stretch seems to have been crossed, that is mostly luck.
    if told.sum() < min(_FEWEST_TIMED, len(kept)) or not own.years()[told].any():
        return None
    resampled = errors * [[bands.years(in_turn) for bands in others] for in_turn in (True, False)]
    slips = rng.normal(0, _PLACE_ERROR * own.years()[told].max(), (_N_RESAMPLES, len(kept) - 1))
    resampled[..., 1:] += slips
    events = _with_limits("years", own.years(), resampled.clip(min=0), names[kept])[told]

    first, last = np.interp(own.events[told][[0, -1]], traffic.spent, traffic.levels)
    cuts = np.linspace(first, last, _N_PACES + 1)
    resampled = np.array([[bands.pace(cuts) for bands in others]]) / errors
    pace = _with_limits(
        "pace", own.pace(cuts), resampled, pd.Index(_between(cuts), name="progress")
    )
    events = events.reindex(steps.order).rename_axis("biomarker")
    return Timeline(events, pace, list(names.delete(kept)))
