"""The resamples' fits that a joint model keeps, and how they stage and forecast new subjects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ebmlib.joint import likelihood, marginals
from ebmlib.joint.design import N_GROUPS, RATING, Design, even_grid
from ebmlib.joint.forecasting import BAND, follow
from ebmlib.joint.gaussian import untransformed
from ebmlib.joint.kalman import by_lag
from ebmlib.joint.parameters import N_DIAGNOSES, N_TERMS, OUTLIER, Parameters
from ebmlib.joint.states import NEVER, States, latent_states, pace_chances, subtype_chances
from ebmlib.joint.subjects import Schedule, Subjects, Visits, lay_out, lay_out_visits
from ebmlib.joint.tables import Tables, empty_tables, fill_tables

_Z = np.array([NormalDist().inv_cdf(share) for share in BAND])
_N_STEPS = 100  # in the longest follow-up that was fitted. New visits are timed to the nearest.


@dataclass(frozen=True)
class JointDistributions:
    """What a fitted joint model has in every format of model file."""

    limits: np.ndarray  # (2, biomarkers): values are held between these for staging
    times: np.ndarray  # (3, subtypes, events): the 5th, 50th and 95th percentile
    durations: np.ndarray  # (subtypes, events): the time from 10% to 90% of the change

    def held(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip(values, *self.limits[:, :, None]))

    def point_stage(self, posterior: np.ndarray) -> np.ndarray:
        """The median."""
        return np.asarray(np.count_nonzero(posterior.cumsum(axis=0) < 0.5, axis=0))


@dataclass(frozen=True)
class Ensemble(JointDistributions):
    design: Design
    markers: np.ndarray  # (fits, biomarkers, N_COLUMNS)
    slips: np.ndarray  # (fits, biomarkers, categories squared)
    logit_times: np.ndarray  # (fits, subtypes, events)
    diagnoses: np.ndarray  # (fits, N_DIAGNOSES, 3)
    shared: np.ndarray  # (fits, N_SHARED)
    shares: np.ndarray  # (fits, groups, states without paces): of all subjects, at first visits
    follow_up: float  # the longest in the fit, in years; 0 with one visit each
    typical: np.ndarray  # (biomarkers, N_COLUMNS): the medians over all resamples
    dropout_rate: float = 0.0  # a year, in the fit

    @property
    def signs(self) -> np.ndarray:
        return np.ones(len(self.typical), int)

    @property
    def _slip_tables(self) -> np.ndarray:
        size = round(self.slips.shape[-1] ** 0.5)
        return self.slips.reshape(*self.slips.shape[:2], size, size)

    def _fits(self, states: States, outliers: bool = True) -> Iterator[tuple[Tables, np.ndarray]]:
        """Each fit's tables, and its groups' shares of each state's start.

        No diagnosis is read, so the tables have the groups' shares pooled. At a later visit they
        are the shares among those who are still there, who may be slower than those who left.
        """
        unused = np.zeros((1, self.design.n_subtypes)), np.zeros((1, N_GROUPS, N_TERMS))
        for index, shared in enumerate(self.shared):
            own = self.logit_times[index, None], self.markers[index], self._slip_tables[index]
            fit = Parameters(*own, *unused, self.diagnoses[index, None], shared)
            tables = fill_tables(fit, 0, self.design, states, np.float32)
            unpaced = states.unpaced[: states.size]
            shares = np.pad(self.shares[index], [(0, 0), (0, 1)])[:, unpaced]
            pooled = shares.sum(axis=0) * (outliers | (states.terms[OUTLIER, : states.size] == 0))
            if states.pace.any():
                dropouts = np.expm1(-self.dropout_rate * states.years[:: states.size])
                paces = [pace_chances(shared, states, dropout)[0] for dropout in dropouts]
                pooled = np.ravel(pooled / np.bincount(unpaced)[unpaced] * paces)
            tables.log_chances[:N_GROUPS] = np.log(pooled, where=pooled > 0, out=0 * pooled + NEVER)
            yield tables, shares

    def _lay_out(
        self, values: np.ndarray, schedule: Schedule | None = None
    ) -> tuple[States, Subjects, Visits | None]:
        subjects = lay_out(self.design, values, np.zeros(values.shape[1], int), schedule)
        if schedule is None:
            return latent_states(self.design), subjects, None
        step = self.follow_up / _N_STEPS
        schedule = schedule._replace(years=np.round(schedule.years / step) * step)
        lags = np.unique(schedule.years)
        return latent_states(self.design, lags), subjects, lay_out_visits(schedule, lags)

    def _expected(
        self,
        values: np.ndarray,
        schedule: Schedule | None,
        outcomes: Callable[[Tables, np.ndarray], np.ndarray],
        outliers: bool,
    ) -> np.ndarray:
        """The mean over fits of `outcomes`, for each visit.

        They are (rows, states), made from a fit's tables and its states' chance of each subtype.
        """
        (states, subjects, visits), total = self._lay_out(self.held(values), schedule), np.zeros(1)
        for tables, shares in self._fits(states, outliers):
            own = slice(states.size)
            weights = np.bincount(states.subtype[own], shares.sum(axis=0) * states.on_grid[own])
            table = np.float32(outcomes(tables, subtype_chances(states, weights / weights.sum())))
            if visits:
                means = follow(subjects, visits, tables, by_lag(table, states.size), False)[0]
            else:
                means = likelihood.posterior_means(subjects, tables, table)
            total = total + means
        return total[:, : values.shape[1]] / len(self.shared)

    @cached_property
    def _courses(self) -> tuple[np.ndarray, list[Tables], np.ndarray]:
        """A clock over the whole course, the fits' tables, and each subtype's states on it."""
        size, n_subtypes = len(self.design.grid), self.design.n_subtypes
        clock = np.pad(even_grid(size), 1, "reflect", reflect_type="odd")
        states = latent_states(self.design._replace(grid=clock[1:-1]))
        paths = [[0, *range(1 + own * size, 1 + (own + 1) * size), -2] for own in range(n_subtypes)]
        return clock, [tables for tables, _ in self._fits(states)], np.array(paths)

    @cached_property
    def _events_passed(self) -> np.ndarray:
        """In part or whole, as (subtypes, points of that clock)."""
        _, fits, paths = self._courses
        return np.asarray(np.mean([tables.done.sum(axis=0) for tables in fits], axis=0)[paths])

    def locate(
        self, values: np.ndarray, order: np.ndarray, schedule: Schedule | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """P(stage) as (stages, visits), and progress, given that the subject follows an order.

        Each fit has its own order, so `order` isn't used. Progress is the number of events, in
        part or whole, by the visit's mean time in each subtype.
        """
        clock, stages = self._courses[0], np.arange(len(self.design.levels) + 1)[:, None]

        def outcomes(tables: Tables, subtypes: np.ndarray) -> np.ndarray:
            timed = subtypes * tables.times.clip(clock[0], clock[-1])
            return np.vstack([(tables.done > 0.5).sum(axis=0) == stages, subtypes, timed])

        expected = self._expected(values, schedule, outcomes, outliers=False)
        posterior, (chances, totals) = expected[: len(stages)], np.split(expected[len(stages) :], 2)
        pairs = zip(totals / (chances + 1e-12), self._events_passed, strict=True)
        events = [np.interp(times, clock, passed) for times, passed in pairs]
        progress = np.average(events, axis=0, weights=chances + 1e-12)
        return posterior / posterior.sum(axis=0), progress

    def subtype_posterior(self, values: np.ndarray, schedule: Schedule | None = None) -> np.ndarray:
        """P(subtype) as (subtypes, visits)."""
        posterior = self._expected(values, schedule, lambda _, subtypes: subtypes, outliers=True)
        return np.asarray(posterior / posterior.sum(axis=0))

    def log_density(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        states, subjects, _ = self._lay_out(values)
        unused = empty_tables(self.design, states, np.float32)  # the gradient
        fits = [likelihood.log_likelihoods(subjects, own, unused) for own, _ in self._fits(states)]
        return np.asarray(np.logaddexp.reduce(fits)[: values.shape[1]] - np.log(len(fits)))

    def log_ratio(self, values: np.ndarray) -> np.ndarray:
        """log(after the event / before it) as (events, subjects); 0 where missing."""
        slips = self._slip_tables.mean(axis=0)
        return marginals.log_ratios(self.held(values), self.design, self.typical, slips)

    def _band(self, tables: Tables, quantiles: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """One fit's quantiles, as (3, biomarkers, columns). A rating's are levels.

        A measurement's are given as transformed, and a rating's categories have `chances`.
        """
        design, rated = self.design, self.design.kinds == RATING
        band = np.empty((len(BAND), len(rated), quantiles.shape[-1]))
        band[:, ~rated] = untransformed(quantiles, *np.exp(tables.log_powers.T[..., None]))
        for marker in np.flatnonzero(rated):
            levels = design.levels[design.events(marker)]
            # Below the first level, a rating is shown as the controls' median or one step lower.
            floor = 0 if levels[0] > 0 else levels[0] - np.diff(levels, append=levels[-1] + 1)[0]
            own, chances = np.split(chances, [len(levels) + 1])
            passed = [(own[:-1].cumsum(axis=0) < share).sum(axis=0) for share in BAND]
            band[:, marker] = np.append(floor, levels)[passed]
        return band

    def bands(self, points: np.ndarray, subtype: int) -> np.ndarray:
        """The 5th, 50th and 95th percentile at `points` of progress: (3, biomarkers, points)."""
        (_, fits, paths), bands = self._courses, []
        for tables in fits:
            with_factors = np.sqrt(1 + (tables.loadings**2).sum(1, keepdims=True))
            quantiles = tables.means + _Z[:, None, None] * np.exp(tables.log_scales) * with_factors
            bands.append(self._band(tables, quantiles, np.exp(tables.log_chances[N_GROUPS:])))
        band, passed = np.mean(bands, axis=0)[..., paths[subtype]], self._events_passed[subtype]
        return np.apply_along_axis(lambda row: np.interp(points, passed, row), -1, band)

    def forecast(self, values: np.ndarray, schedule: Schedule) -> tuple[np.ndarray, np.ndarray]:
        """For each visit, from that subject's earlier ones. No value is held to `limits`.

        It gives `bands`' three percentiles, and the chance of each diagnosis past control or worse.
        """
        (states, subjects, visits), bands, risks = self._lay_out(values, schedule), [], []
        for tables, shares in self._fits(states):
            short_at_first = shares.cumsum(axis=0)[:-1, None] / (shares.sum(axis=0) + 1e-300)
            risk = 1 - short_at_first * by_lag(tables.undiagnosed, states.size)[:, :-1]
            ratings = by_lag(np.exp(tables.log_chances[N_GROUPS:]), states.size)
            outcomes = np.concatenate([risk, ratings], dtype=np.float32)
            expected, quantiles = follow(subjects, visits, tables, outcomes, True)
            bands.append(self._band(tables, quantiles, expected[N_DIAGNOSES:]))
            risks.append(expected[:N_DIAGNOSES])
        # Each fit's own doubt, and the fits' spread about each other, add in squares.
        medians = np.array(bands)[:, 1]
        widths = np.mean((bands - medians[:, None]) ** 2, axis=0)
        widths += np.multiply.outer(_Z**2, medians.var(axis=0))
        band = medians.mean(axis=0) + np.sign(_Z)[:, None, None] * np.sqrt(widths)
        rated = self.design.kinds == RATING
        band[:, rated] = np.quantile(np.array(bands)[:, :, rated], 0.5, axis=0, method="lower")
        return band, np.maximum.accumulate(np.mean(risks, axis=0)[::-1])[::-1].clip(0, 1)
