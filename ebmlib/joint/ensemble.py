"""The resamples' fits that a joint model keeps, and how they stage new subjects."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ebmlib.joint import states
from ebmlib.joint.cells import Cells
from ebmlib.joint.design import N_GROUPS, N_KEPT, RAMP, RATING, Design
from ebmlib.joint.distributions import JointDistributions, untransformed
from ebmlib.joint.forecasting import BAND, follow
from ebmlib.joint.kept import Fit, Places, clock
from ebmlib.joint.likelihood import log_likelihoods, weigh_all
from ebmlib.joint.parameters import N_DIAGNOSES, N_TERMS, OWN_WIDTH, WIDTH, Parameters, split
from ebmlib.joint.subjects import Part, Schedule, lay_out
from ebmlib.joint.timing import log_shares

_TENTH_TO_HALF = np.log(9)  # the widths that a sigmoid takes to get from 10% to 50%
_Z = np.array([NormalDist().inv_cdf(share) for share in BAND])
_N_STEPS = 100  # in the longest follow-up that was fitted. New visits are timed to the nearest.


class Forecast(NamedTuple):
    band: np.ndarray  # (3, biomarkers, visits): the 5th, 50th and 95th percentile
    risks: np.ndarray  # (diagnoses past control, visits): of each or worse


def _course(subtype: int, n_points: int) -> list[int]:
    """The cells that a subtype passes through, from all normal to all abnormal."""
    return [0, *range(1 + subtype * n_points, 1 + (subtype + 1) * n_points), -2]


@dataclass(frozen=True)
class Ensemble(JointDistributions):
    design: Design
    markers: np.ndarray  # (fits, biomarkers, N_COLUMNS)
    slips: np.ndarray  # (fits, biomarkers, states squared)
    logit_times: np.ndarray  # (fits, subtypes, events)
    diagnoses: np.ndarray  # (fits, N_DIAGNOSES, 3)
    shared: np.ndarray  # (fits, N_SHARED)
    shares: np.ndarray  # (fits, groups, cells): of all subjects, at their first visit
    follow_up: float  # the longest in the fit, in years; 0 with one visit each
    typical: np.ndarray  # (biomarkers, N_COLUMNS): the medians over all resamples

    @property
    def signs(self) -> np.ndarray:
        return np.ones(len(self.typical), int)

    @property
    def _slip_tables(self) -> np.ndarray:
        n_states = round(self.slips.shape[-1] ** 0.5)
        return self.slips.reshape(*self.slips.shape[:2], n_states, n_states)

    @cached_property
    def fits(self) -> list[Fit]:
        no_shares = np.zeros((1, self.design.n_subtypes)), np.zeros((1, N_GROUPS, N_TERMS))
        parts = self.markers, self._slip_tables, self.logit_times, self.diagnoses, self.shared
        return [
            Fit(
                self.design,
                Parameters(markers, slips, times[None], *no_shares, own[None], shared),
                shares,
            )
            for markers, slips, times, own, shared, shares in zip(*parts, self.shares, strict=True)
        ]

    def _lay_out(self, values: np.ndarray, schedule: Schedule | None = None) -> Part:
        if schedule:
            step = self.follow_up / _N_STEPS
            schedule = schedule._replace(years=np.round(schedule.years / step) * step)
        return lay_out(self.design, values, np.zeros(values.shape[1], int), schedule)

    def _expected(
        self,
        values: np.ndarray,
        schedule: Schedule | None,
        outcomes: Callable[[Places], np.ndarray],
        astray: bool = False,
    ) -> np.ndarray:
        """The mean over fits of `outcomes`, which has rows of cells, for each visit.

        Without `astray`, it is given that the subject follows an order.
        """
        (subjects, visits), total = self._lay_out(self.held(values), schedule), np.zeros(1)
        for fit in self.fits:
            model, places = fit.at(visits.lags, astray) if visits else fit.alone(astray)
            table = np.ascontiguousarray(outcomes(places), float)
            if visits:
                total = total + follow(subjects, visits, model, table, False)[0]
            else:
                total = total + weigh_all(subjects, model, table)[1]
        return total[:, : values.shape[1]] / len(self.fits)

    def stage_posterior(
        self, values: np.ndarray, order: np.ndarray, schedule: Schedule | None = None
    ) -> np.ndarray:
        """P(stage) as (stages, visits). Each fit has its own order, so `order` isn't used."""
        stages = np.arange(len(self.design.levels) + 1)[:, None]
        posterior = self._expected(
            values, schedule, lambda at: (at.done > 0.5).sum(axis=-2, keepdims=True) == stages
        )
        return np.asarray(posterior / posterior.sum(axis=0))

    def subtype_posterior(self, values: np.ndarray, schedule: Schedule | None = None) -> np.ndarray:
        """P(subtype) as (subtypes, visits)."""
        posterior = self._expected(
            values, schedule, lambda at: at.subtypes * np.ones_like(at.times), astray=True
        )
        return np.asarray(posterior / posterior.sum(axis=0))

    def _events_along(self, subtype: int) -> np.ndarray:
        events = np.mean([fit.course[1].sum(axis=0) for fit in self.fits], axis=0)
        return np.asarray(events[_course(subtype, len(self.design.grid))])

    def progress(
        self, values: np.ndarray, posterior: np.ndarray, schedule: Schedule | None = None
    ) -> np.ndarray:
        """The number of events, in part or whole, by each visit's mean time in each subtype."""
        expected = self._expected(
            values,
            schedule,
            lambda at: np.concatenate([at.subtypes * at.times**k for k in (0, 1)], axis=-2),
        )
        chances, totals = np.split(expected, 2)
        chances = chances + 1e-12
        events = [
            np.interp(own, clock(self.design), self._events_along(subtype))
            for subtype, own in enumerate(totals / chances)
        ]
        return np.asarray(np.average(events, axis=0, weights=chances))

    def log_density(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        subjects = self._lay_out(values).subjects
        fits = [log_likelihoods(subjects, fit.alone()[0]) for fit in self.fits]
        return np.asarray(np.logaddexp.reduce(fits)[: values.shape[1]] - np.log(len(fits)))

    def log_ratio(self, values: np.ndarray) -> np.ndarray:
        """log(after the event / before it) as (events, subjects); 0 where missing."""
        slips = self._slip_tables.mean(axis=0)
        return states.log_ratios(self.held(values), self.design, self.typical, slips)

    def _band(self, cells: Cells, quantiles: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """One fit's quantiles, as (3, biomarkers, columns). A rating's are levels.

        The measured biomarkers' are given as transformed, and the ratings' states have `chances`.
        """
        design, rated = self.design, self.design.kinds == RATING
        band = np.empty((len(BAND), len(rated), quantiles.shape[-1]))
        band[:, ~rated] = untransformed(quantiles, *np.exp(cells.log_powers.T[..., None]))
        for marker in np.flatnonzero(rated):
            levels = design.levels[design.events(marker)]
            # Below the first level, a rating is shown as the controls' median or one step lower.
            floor = 0 if levels[0] > 0 else levels[0] - np.diff(levels, append=levels[-1] + 1)[0]
            own, chances = np.split(chances, [len(levels) + 1])
            passed = [(own[:-1].cumsum(axis=0) < share).sum(axis=0) for share in BAND]
            band[:, marker] = np.append(floor, levels)[passed]
        return band

    def bands(self, points: np.ndarray, subtype: int) -> np.ndarray:
        bands = []
        for cells, _ in (fit.course for fit in self.fits):
            sds = np.exp(cells.log_scales) * np.sqrt(1 + (cells.loadings**2).sum(1, keepdims=True))
            quantiles = cells.means + _Z[:, None, None] * sds
            bands.append(self._band(cells, quantiles, np.exp(cells.log_shares[N_GROUPS:])))
        band = np.mean(bands, axis=0)
        course, events = _course(subtype, len(self.design.grid)), self._events_along(subtype)
        return np.apply_along_axis(lambda row: np.interp(points, events, row[course]), -1, band)

    def forecast(self, values: np.ndarray, schedule: Schedule) -> Forecast:
        """For each visit, from that subject's earlier ones. No value is held."""
        (subjects, visits), bands, risks = self._lay_out(values, schedule), [], []
        assert visits is not None
        for fit in self.fits:
            model = fit.at(visits.lags)[0]
            ratings = np.exp(model.log_shares[:, N_GROUPS:, : model.done.shape[-1]])
            outcomes = np.concatenate([fit.risks(model), ratings], axis=1)
            expected, quantiles = follow(
                subjects, visits, model, np.ascontiguousarray(outcomes), True
            )
            bands.append(self._band(model.first, quantiles, expected[N_DIAGNOSES:]))
            risks.append(expected[:N_DIAGNOSES])
        # Each fit's own doubt, and the fits' spread about each other, add in squares.
        medians = np.array(bands)[:, 1]
        widths = np.mean((bands - medians[:, None]) ** 2, axis=0)
        widths += np.multiply.outer(_Z**2, medians.var(axis=0))
        band = medians.mean(axis=0) + np.sign(_Z)[:, None, None] * np.sqrt(widths)
        rated = self.design.kinds == RATING
        band[:, rated] = np.quantile(np.array(bands)[:, :, rated], 0.5, axis=0, method="lower")
        worse_too = np.maximum.accumulate(np.mean(risks, axis=0)[::-1])[::-1]
        return Forecast(band, worse_too.clip(0, 1))


def _on_the_cohorts_clock(times: np.ndarray, shares: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """One visit each can't fix the pace of time, only how many subjects lie before a point.

    So times are given as that share, times the number of events.
    """
    on_grid = shares[1:-2].reshape(-1, len(grid)).sum(axis=0)
    before = np.cumsum([shares[0], *on_grid]) / (1 - shares[-1])
    edges = grid[0] + (grid[1] - grid[0]) * (np.arange(len(before)) - 0.5)
    return np.asarray(times.shape[-1] * np.interp(times, edges, before))


def _spans(fit: Parameters, design: Design) -> np.ndarray:
    """When each event's change begins, when it happens and when it ends: (3, subtypes, events).

    A ramp's change towards a level begins at the level before, and ends at its own.
    """
    times = 1 / (1 + np.exp(-fit.logit_times[0]))
    reach = _TENTH_TO_HALF * np.exp(fit.shared[WIDTH] + fit.markers[design.owners, OWN_WIDTH])
    previous = np.roll(times, 1, axis=1)
    previous[:, design.firsts[:-1]] = 0
    ramp = design.kinds[design.owners] == RAMP
    return np.array(
        [np.where(ramp, previous, times - reach), times, times + np.where(ramp, 0, reach)]
    )


def summarise(
    vectors: np.ndarray, design: Design, counts: np.ndarray, follow_up: float
) -> Ensemble:
    """Keep a few fits for staging, and summaries of all. `counts` are the subgroup's by group."""
    fits, grid = [split(vector, design) for vector in vectors], design.grid
    logs = [log_shares(fit.spreads[0], fit.log_weights[0], grid) for fit in fits]
    shares = np.exp(logs) * counts[:, None] / counts.sum()
    clocks = [
        _on_the_cohorts_clock(_spans(fit, design), own.sum(axis=0), grid)
        for fit, own in zip(fits, shares, strict=True)
    ]
    early, middle, late = np.swapaxes(clocks, 0, 1)
    typical, kept = np.median([fit.markers for fit in fits], axis=0), fits[:N_KEPT]
    return Ensemble(
        limits=np.transpose([states.limits(row, design, i) for i, row in enumerate(typical)]),
        times=np.quantile(middle, BAND, axis=0),
        durations=np.median(late - early, axis=0),
        design=design._replace(n_parts=1),
        markers=np.array([fit.markers for fit in kept]),
        slips=np.array([fit.slips.reshape(len(typical), -1) for fit in kept]),
        logit_times=np.array([fit.logit_times[0] for fit in kept]),
        diagnoses=np.array([fit.diagnoses[0] for fit in kept]),
        shared=np.array([fit.shared for fit in kept]),
        follow_up=follow_up,
        shares=shares[:N_KEPT],
        typical=typical,
    )
