"""The resamples' fits that a joint model keeps, and how they stage new subjects."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ebmlib.joint.cells import Cells, completion, fill_cells, log_shares, time_grid
from ebmlib.joint.distributions import JointDistributions, untransformed
from ebmlib.joint.likelihood import log_likelihoods, weigh_all
from ebmlib.joint.parameters import (
    LOCATION,
    LOG_EFFECT,
    LOG_RATIO,
    LOG_SCALE,
    N_GROUPS,
    N_TERMS,
    SKEW,
    TAILS,
    Parameters,
    split,
)
from ebmlib.joint.subjects import lay_out, signed_log

N_KEPT = 16
REACH = 2.5  # a value is held at this many SDs beyond normal, and beyond abnormal
_TENTH_TO_HALF = np.log(9)  # the widths that a sigmoid takes to get from 10% to 50%


def _expit(logits: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def _powers(markers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tails, skew = markers[..., TAILS, None], markers[..., SKEW, None]
    return np.exp(tails - skew), np.exp(tails + skew)


def _mean_and_sd(markers: np.ndarray, done: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Each biomarker's own distribution after the transform, when it has gone so far."""
    location, log_scale, log_effect, log_ratio = (
        markers[..., column, None] for column in (LOCATION, LOG_SCALE, LOG_EFFECT, LOG_RATIO)
    )
    return location + np.exp(log_scale + log_effect) * done, np.exp(
        log_scale + log_ratio * (done - 0.5)
    )


def _log_ratio(values: np.ndarray, markers: np.ndarray) -> np.ndarray:
    below, above = _powers(markers)
    rates = np.where(values > 0, above, -below)
    transformed = np.expm1(rates * signed_log(values)) / rates
    normal, abnormal = (
        -(((transformed - mean) / sd) ** 2) / 2 - np.log(sd)
        for mean, sd in (_mean_and_sd(markers, 0), _mean_and_sd(markers, 1))
    )
    return np.nan_to_num(abnormal - normal)


@dataclass(frozen=True)
class Ensemble(JointDistributions):
    markers: np.ndarray  # (fits, biomarkers, N_COLUMNS)
    logit_times: np.ndarray  # (fits, biomarkers)
    log_widths: np.ndarray  # (fits,)
    shares: np.ndarray  # (fits, cells): the prior over the cells, of all groups pooled
    grid: np.ndarray
    typical: np.ndarray  # (biomarkers, N_COLUMNS): the medians over all resamples

    @property
    def signs(self) -> np.ndarray:
        return np.ones(len(self.typical), int)

    @property
    def _cell_times(self) -> np.ndarray:
        """The grid, with all normal and all abnormal as one more point at each end."""
        return np.pad(self.grid, 1, "reflect", reflect_type="odd")

    def _completions(self) -> np.ndarray:
        """As (fits, biomarkers, cells on the order)."""
        return np.array([done[:, :-1] for _, done in self._cells()])

    def _cells(self) -> Iterator[tuple[Cells, np.ndarray]]:
        for fit, markers in enumerate(self.markers):
            one, no_spreads = slice(fit, fit + 1), np.zeros((1, N_GROUPS, N_TERMS))
            parameters = Parameters(
                markers, self.logit_times[one], no_spreads, self.log_widths[one]
            )
            done = completion(parameters, 0, self.grid)
            cells = fill_cells(parameters, 0, self.grid, done)
            yield cells._replace(log_shares=np.tile(np.log(self.shares[fit]), (N_GROUPS, 1))), done

    def _expected(self, values: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """The mean over fits of `outcomes`, as (fits, rows, cells), given that the order holds."""
        subjects, total = lay_out(self.held(values), np.zeros(values.shape[1], int)), np.zeros(1)
        for (cells, _), own in zip(self._cells(), outcomes, strict=True):
            cells.log_shares[:, -1] = -1e30  # astray, where a stage means nothing
            total = total + weigh_all(subjects, cells, np.ascontiguousarray(own, float))[1]
        return total[:, : values.shape[1]] / len(outcomes)

    def stage_posterior(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """P(stage) as (stages, subjects). Each fit has its own order, so `order` isn't used."""
        stages = (self._completions() > 0.5).sum(axis=1)
        posterior = self._expected(values, stages[:, None] == np.arange(len(values) + 1)[:, None])
        return np.asarray(posterior / posterior.sum(axis=0))

    def _events_by_cell(self) -> np.ndarray:
        return np.asarray(self._completions().sum(axis=1).mean(axis=0))

    def progress(self, values: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """The number of events, in part or whole, by each subject's mean time."""
        times = self._expected(values, np.tile(self._cell_times, (len(self.markers), 1, 1)))[0]
        return np.asarray(np.interp(times, self._cell_times, self._events_by_cell()))

    def log_density(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        subjects = lay_out(values, np.zeros(values.shape[1], int))
        fits = [log_likelihoods(subjects, cells) for cells, _ in self._cells()]
        return np.asarray(np.logaddexp.reduce(fits)[: values.shape[1]] - np.log(len(fits)))

    def log_ratio(self, values: np.ndarray) -> np.ndarray:
        """log(fully abnormal / normal) as (biomarkers, subjects); 0 where missing."""
        return _log_ratio(self.held(values), self.typical)

    def bands(self, points: np.ndarray) -> np.ndarray:
        events = self._events_by_cell()
        done = [[np.interp(points, events, row) for row in fit] for fit in self._completions()]
        mean, sd = _mean_and_sd(self.markers, np.array(done))
        quantiles = [mean + NormalDist().inv_cdf(share) * sd for share in (0.05, 0.5, 0.95)]
        return np.asarray(untransformed(np.array(quantiles), *_powers(self.markers)).mean(axis=1))


def _limits(typical: np.ndarray) -> np.ndarray:
    """Where to hold values: at REACH, or sooner where the wider component would win again."""
    (low, low_sd), (high, high_sd) = _mean_and_sd(typical, 0), _mean_and_sd(typical, 1)
    lowest, highest = low - REACH * low_sd, high + REACH * high_sd
    with np.errstate(divide="ignore"):
        turn = (low * high_sd**2 - high * low_sd**2) / (high_sd**2 - low_sd**2)
    lowest = np.where(high_sd > low_sd, np.maximum(lowest, turn), lowest)
    highest = np.where(high_sd < low_sd, np.minimum(highest, turn), highest)
    return untransformed(np.hstack([lowest, highest]), *_powers(typical)).T


def _on_the_cohorts_clock(times: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """One visit each can't fix the pace of time, only how many subjects lie before a point.

    So times are given as that share, times the number of events.
    """
    before = np.cumsum(shares[:-2]) / (1 - shares[-1])
    return np.asarray(times.shape[-1] * np.interp(times, np.linspace(0, 1, len(before)), before))


def summarise(vectors: np.ndarray, n_events: int, counts: np.ndarray) -> Ensemble:
    """Keep a few fits for staging, and summaries of all. `counts` are the subgroup's by group."""
    grid, fits = time_grid(n_events), [split(vector, n_events) for vector in vectors]
    markers, logit_times, spreads, log_widths = (
        np.array(column) for column in zip(*fits, strict=True)
    )
    logit_times, log_widths = logit_times[:, 0], log_widths[:, 0]
    # Staging never sees a diagnosis, so its prior is that of the groups pooled.
    shares = np.array([counts @ np.exp(log_shares(own[0], grid)) for own in spreads]) / counts.sum()
    offsets = np.array([[-_TENTH_TO_HALF], [0], [_TENTH_TO_HALF]])
    clocks = [
        _on_the_cohorts_clock(_expit(logits) + offsets * np.exp(log_width), own)
        for logits, log_width, own in zip(logit_times, log_widths, shares, strict=True)
    ]
    early, middle, late = np.swapaxes(clocks, 0, 1)
    typical = np.median(markers, axis=0)
    return Ensemble(
        limits=_limits(typical),
        times=np.quantile(middle, [0.05, 0.5, 0.95], axis=0),
        durations=np.median(late - early, axis=0),
        markers=markers[:N_KEPT],
        logit_times=logit_times[:N_KEPT].copy(),
        log_widths=log_widths[:N_KEPT].copy(),
        shares=shares[:N_KEPT],
        grid=grid,
        typical=typical,
    )
