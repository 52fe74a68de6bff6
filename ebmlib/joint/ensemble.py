"""The resamples' fits that a joint model keeps, and how they stage new subjects."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ebmlib.joint import states
from ebmlib.joint.cells import Cells, fill_cells
from ebmlib.joint.design import N_GROUPS, N_KEPT, RAMP, RATING, Design, membership
from ebmlib.joint.distributions import JointDistributions, untransformed
from ebmlib.joint.likelihood import log_likelihoods, weigh_all
from ebmlib.joint.parameters import N_TERMS, Parameters, split
from ebmlib.joint.subjects import Subjects, lay_out
from ebmlib.joint.timing import completion, log_shares

_TENTH_TO_HALF = np.log(9)  # the widths that a sigmoid takes to get from 10% to 50%
_BAND = (0.05, 0.5, 0.95)


def _course(subtype: int, n_points: int) -> list[int]:
    """The cells that a subtype passes through, from all normal to all abnormal."""
    return [0, *range(1 + subtype * n_points, 1 + (subtype + 1) * n_points), -2]


@dataclass(frozen=True)
class Ensemble(JointDistributions):
    design: Design
    markers: np.ndarray  # (fits, biomarkers, N_COLUMNS)
    slips: np.ndarray  # (fits, biomarkers, states squared)
    logit_times: np.ndarray  # (fits, subtypes, events)
    log_widths: np.ndarray  # (fits,)
    shares: np.ndarray  # (fits, cells): the prior over the cells, of all groups pooled
    typical: np.ndarray  # (biomarkers, N_COLUMNS): the medians over all resamples

    @property
    def signs(self) -> np.ndarray:
        return np.ones(len(self.typical), int)

    @property
    def _slip_tables(self) -> np.ndarray:
        n_states = round(self.slips.shape[-1] ** 0.5)
        return self.slips.reshape(*self.slips.shape[:2], n_states, n_states)

    @cached_property
    def _fits(self) -> list[tuple[Cells, np.ndarray]]:
        """Each fit's cells, and how far each event has gone in them."""
        fits, design = [], self.design
        no_shares = np.zeros((1, design.n_subtypes)), np.zeros((1, N_GROUPS, N_TERMS))
        for fit, (markers, slips) in enumerate(zip(self.markers, self._slip_tables, strict=True)):
            times, width = self.logit_times[fit : fit + 1], self.log_widths[fit : fit + 1]
            parameters = Parameters(markers, slips, times, *no_shares, width)
            done = completion(parameters, 0, design)
            cells = fill_cells(parameters, 0, design, done)
            cells.log_shares[:N_GROUPS] = np.log(self.shares[fit])
            fits.append((cells, done))
        return fits

    def _completions(self) -> np.ndarray:
        """As (fits, events, cells)."""
        return np.array([done for _, done in self._fits])

    def _memberships(self) -> np.ndarray:
        """P(subtype) in each cell, as (fits, subtypes, cells)."""
        n_points = len(self.design.grid)
        totals = self.shares[:, 1:-2].reshape(len(self.shares), -1, n_points).sum(axis=-1)
        return np.array([membership(own / own.sum(), n_points) for own in totals])

    def _subjects(self, values: np.ndarray) -> Subjects:
        return lay_out(self.design, values, np.zeros(values.shape[1], int))

    def _expected(self, values: np.ndarray, outcomes: np.ndarray, astray: bool) -> np.ndarray:
        """The mean over fits of `outcomes`, as (fits, rows, cells).

        Without `astray`, it is given that the subject follows an order.
        """
        subjects, total = self._subjects(self.held(values)), np.zeros(1)
        for (cells, _), own in zip(self._fits, outcomes, strict=True):
            logs = cells.log_shares.copy()
            if not astray:
                logs[:N_GROUPS, -1] = -1e30
            table = np.ascontiguousarray(own, float)
            total = total + weigh_all(subjects, cells._replace(log_shares=logs), table)[1]
        return total[:, : values.shape[1]] / len(outcomes)

    def stage_posterior(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """P(stage) as (stages, subjects). Each fit has its own order, so `order` isn't used."""
        stages = (self._completions() > 0.5).sum(axis=1)
        outcomes = stages[:, None] == np.arange(len(self.design.levels) + 1)[:, None]
        posterior = self._expected(values, outcomes, astray=False)
        return np.asarray(posterior / posterior.sum(axis=0))

    def subtype_posterior(self, values: np.ndarray) -> np.ndarray:
        """P(subtype) as (subtypes, subjects)."""
        posterior = self._expected(values, self._memberships(), astray=True)
        return np.asarray(posterior / posterior.sum(axis=0))

    def _events_along(self, subtype: int) -> np.ndarray:
        events = self._completions().sum(axis=1).mean(axis=0)
        return np.asarray(events[_course(subtype, len(self.design.grid))])

    def progress(self, values: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """The number of events, in part or whole, by each subject's mean time in each subtype."""
        n_subtypes, grid = self.design.n_subtypes, self.design.grid
        # All normal and all abnormal are one more point at each end of the grid.
        clock, members = np.pad(grid, 1, "reflect", reflect_type="odd"), self._memberships()
        times = np.array([clock[0], *np.tile(grid, n_subtypes), clock[-1], 0])
        expected = self._expected(values, np.hstack([members, members * times]), astray=False)
        chances, totals = expected[:n_subtypes] + 1e-12, expected[n_subtypes:]
        events = [
            np.interp(own, clock, self._events_along(subtype))
            for subtype, own in enumerate(totals / chances)
        ]
        return np.asarray(np.average(events, axis=0, weights=chances))

    def log_density(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        subjects = self._subjects(values)
        fits = [log_likelihoods(subjects, cells) for cells, _ in self._fits]
        return np.asarray(np.logaddexp.reduce(fits)[: values.shape[1]] - np.log(len(fits)))

    def log_ratio(self, values: np.ndarray) -> np.ndarray:
        """log(after the event / before it) as (events, subjects); 0 where missing."""
        slips = self._slip_tables.mean(axis=0)
        return states.log_ratios(self.held(values), self.design, self.typical, slips)

    def _band_by_cell(self, cells: Cells) -> np.ndarray:
        """One fit's quantiles, as (3, biomarkers, cells). A rating's are levels."""
        design, rated = self.design, self.design.kinds == RATING
        band = np.empty((len(_BAND), len(rated), cells.means.shape[1]))
        sds = np.exp(cells.log_scales) * np.sqrt(1 + (cells.loadings**2).sum(1, keepdims=True))
        quantiles = [cells.means + NormalDist().inv_cdf(share) * sds for share in _BAND]
        band[:, ~rated] = untransformed(np.array(quantiles), *np.exp(cells.log_powers.T[..., None]))
        chances = np.exp(cells.log_shares[N_GROUPS:])
        for marker in np.flatnonzero(rated):
            levels = design.levels[design.events(marker)]
            # Below the first level, a rating is shown as the controls' median or one step lower.
            floor = 0 if levels[0] > 0 else levels[0] - np.diff(levels, append=levels[-1] + 1)[0]
            own, chances = np.split(chances, [len(levels) + 1])
            passed = [(own[:-1].cumsum(axis=0) < share).sum(axis=0) for share in _BAND]
            band[:, marker] = np.append(floor, levels)[passed]
        return band

    def bands(self, points: np.ndarray, subtype: int) -> np.ndarray:
        band = np.mean([self._band_by_cell(cells) for cells, _ in self._fits], axis=0)
        course, events = _course(subtype, len(self.design.grid)), self._events_along(subtype)
        return np.apply_along_axis(lambda row: np.interp(points, events, row[course]), -1, band)


def _on_the_cohorts_clock(times: np.ndarray, shares: np.ndarray, n_points: int) -> np.ndarray:
    """One visit each can't fix the pace of time, only how many subjects lie before a point.

    So times are given as that share, times the number of events.
    """
    on_grid = shares[1:-2].reshape(-1, n_points).sum(axis=0)
    before = np.cumsum([shares[0], *on_grid]) / (1 - shares[-1])
    return np.asarray(times.shape[-1] * np.interp(times, np.linspace(0, 1, len(before)), before))


def _spans(fit: Parameters, design: Design) -> np.ndarray:
    """When each event's change begins, when it happens and when it ends: (3, subtypes, events).

    A ramp's change towards a level begins at the level before, and ends at its own.
    """
    times, reach = 1 / (1 + np.exp(-fit.logit_times[0])), _TENTH_TO_HALF * np.exp(fit.log_width)
    previous = np.roll(times, 1, axis=1)
    previous[:, design.firsts[:-1]] = 0
    ramp = design.kinds[design.owners] == RAMP
    return np.array(
        [np.where(ramp, previous, times - reach), times, times + np.where(ramp, 0, reach)]
    )


def summarise(vectors: np.ndarray, design: Design, counts: np.ndarray) -> Ensemble:
    """Keep a few fits for staging, and summaries of all. `counts` are the subgroup's by group."""
    fits, grid = [split(vector, design) for vector in vectors], design.grid
    # Staging never sees a diagnosis, so its prior is that of the groups pooled.
    shares = (
        np.array(
            [counts @ np.exp(log_shares(fit.spreads[0], fit.log_weights[0], grid)) for fit in fits]
        )
        / counts.sum()
    )
    clocks = [
        _on_the_cohorts_clock(_spans(fit, design), own, len(grid))
        for fit, own in zip(fits, shares, strict=True)
    ]
    early, middle, late = np.swapaxes(clocks, 0, 1)
    typical, kept = np.median([fit.markers for fit in fits], axis=0), fits[:N_KEPT]
    return Ensemble(
        limits=np.transpose([states.limits(row, design, i) for i, row in enumerate(typical)]),
        times=np.quantile(middle, _BAND, axis=0),
        durations=np.median(late - early, axis=0),
        design=design._replace(n_parts=1),
        markers=np.array([fit.markers for fit in kept]),
        slips=np.array([fit.slips.reshape(len(typical), -1) for fit in kept]),
        logit_times=np.array([fit.logit_times[0] for fit in kept]),
        log_widths=np.array([fit.log_width[0] for fit in kept]),
        shares=shares[:N_KEPT],
        typical=typical,
    )
