"""What the joint model keeps of its posterior, and how that stages new subjects."""

import math
from dataclasses import dataclass

import numpy as np

from ebmlib.core.compiling import compiled, padded
from ebmlib.joint import density
from ebmlib.joint.density import LOCATION, LOG_WIDTH, POWER, SHIFT, TIME, Column
from ebmlib.joint.state import Data

_KEPT_DRAWS = 24
_BLOCK = 384


@compiled
def _stage_block(
    signed_logs: np.ndarray,
    seen: np.ndarray,
    markers: np.ndarray,
    weights: np.ndarray,
    grid: np.ndarray,
    events: np.ndarray,
    clusters: np.ndarray,
    loadings: np.ndarray,
    posterior: np.ndarray,
    fits: np.ndarray,
) -> None:
    """Add each draw's P(stage) to `posterior`, and its log-likelihoods to `fits` if that has rows.

    `events` lists the biomarkers with each cluster's members together.
    """
    n_events, size = signed_logs.shape
    table, curve = np.empty((grid.size + 1, size), np.float32), np.empty((2, grid.size), np.float32)
    values, totals, offsets = np.empty((3, size), np.float32)
    history = np.empty_like(table)
    for draw in range(len(markers)):
        for g in range(len(table)):
            for j in range(size):
                table[g, j], offsets[j] = weights[draw, g], 0
        for place, event in enumerate(events):
            marker = markers[draw, event]
            density.transform(signed_logs[event], marker[POWER], values)
            start, stop = density.fill_curve(marker, marker[TIME], 0.0, grid, curve)
            column = Column(values, offsets, seen[event], curve, start, stop)
            if clusters[event] < 0:
                density.fold(table, column, totals, False)
            else:
                if place == 0 or clusters[events[place - 1]] != clusters[event]:
                    history.fill(0)
                density.fold_correlated(table, column, loadings[event] ** 2, history)
            if len(fits) or place % 2 or place == n_events - 1:
                density.normalise(table, totals)
            for j in range(size if len(fits) else 0):
                constant = density.LOG_NORMALISER + (marker[POWER] - 1) * signed_logs[event, j]
                fits[draw, j] += constant * seen[event, j] - math.log(totals[j])
        density.normalise(table[:-1], totals)  # a stage means something only along the order
        for g in range(grid.size):
            stage = 0
            for event in range(n_events):
                stage += markers[draw, event, TIME] < grid[g]
            for j in range(size):
                posterior[stage, j] += table[g, j]


@compiled
def _fill_ratios(signed_logs: np.ndarray, markers: np.ndarray, ratios: np.ndarray) -> None:
    ends, curve = np.array([-1e6, 1e6]), np.empty((2, 2), np.float32)
    values = np.empty(signed_logs.shape[1], np.float32)
    for event in range(len(markers)):
        density.transform(signed_logs[event], markers[event, POWER], values)
        density.fill_curve(markers[event], 0.0, 0.0, ends, curve)
        for j in range(values.size):
            normal, abnormal = density.end_densities(values[j], np.float32(0), curve)
            ratios[event, j] = abnormal / normal


def _signed_logs(values: np.ndarray) -> np.ndarray:
    bounded = np.ascontiguousarray(np.clip(np.nan_to_num(values), -1e6, 1e6))
    return np.asarray(density.signed_log(bounded), np.float32)


def _log_ratio(values: np.ndarray, markers: np.ndarray) -> np.ndarray:
    logs = padded(_signed_logs(values))
    ratios = np.empty(logs.shape)
    _fill_ratios(logs, markers, ratios)
    return np.where(np.isnan(values), 0, np.log(ratios[:, : values.shape[1]]))


@dataclass(frozen=True)
class Posterior:
    markers: np.ndarray  # (draws, biomarkers, parameters)
    weights: np.ndarray  # (draws, cells): the pooled prior over the cells
    grid: np.ndarray
    clusters: np.ndarray  # (biomarkers,): which correlated cluster each is in, or -1
    loadings: np.ndarray
    typical: np.ndarray  # (biomarkers, parameters): posterior medians
    limits: np.ndarray  # (2, biomarkers): values are held here, where the ratio turns back
    times: np.ndarray  # (3, biomarkers): the 5th, 50th and 95th percentile
    durations: np.ndarray  # (biomarkers,): the time from 10% to 90% of the change

    @property
    def signs(self) -> np.ndarray:
        return np.where(self.typical[:, SHIFT] >= 0, 1, -1)

    def _held(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip(values, *self.limits[:, :, None]))

    def log_ratio(self, values: np.ndarray) -> np.ndarray:
        """log(fully abnormal / normal) as (biomarkers, subjects); 0 where missing."""
        return _log_ratio(self._held(values), self.typical)

    def _over_draws(self, values: np.ndarray, n_fits: int) -> tuple[np.ndarray, np.ndarray]:
        logs, seen, size = _signed_logs(values), (~np.isnan(values)).astype(np.int32), len(values.T)
        posterior, fits = np.empty((len(values) + 1, size)), np.empty((n_fits, size))
        for start in range(0, size, _BLOCK):
            block, count = slice(start, start + _BLOCK), min(_BLOCK, size - start)
            own_posterior, own_fits = (
                padded(np.zeros((len(whole), count))) for whole in (posterior, fits)
            )
            _stage_block(
                padded(logs[:, block]),
                padded(seen[:, block]),
                self.markers,
                self.weights,
                self.grid,
                np.argsort(self.clusters, kind="stable"),
                self.clusters,
                self.loadings,
                own_posterior,
                own_fits,
            )
            posterior[:, block], fits[:, block] = own_posterior[:, :count], own_fits[:, :count]
        return posterior / posterior.sum(axis=0), fits

    def stage_posterior(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """P(stage) as (stages, subjects). Each draw has its own order, so `order` isn't used."""
        return self._over_draws(self._held(values), 0)[0]

    def point_stage(self, posterior: np.ndarray) -> np.ndarray:
        return np.asarray(np.count_nonzero(posterior.cumsum(axis=0) < 0.5, axis=0))

    def progress(self, values: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        return np.arange(len(posterior)) @ posterior

    def log_density(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        fits = self._over_draws(values, len(self.markers))[1]
        return np.asarray(np.logaddexp.reduce(fits, axis=0) - math.log(len(fits)))


def _turning_points(typical: np.ndarray) -> np.ndarray:
    """Going outwards from each location, where the evidence for it stops growing."""
    distances, limits = np.concatenate([[0], np.geomspace(0.01, 100, 400)]), []
    signs = np.where(typical[:, SHIFT] >= 0, 1, -1)
    for start, side in ((typical[:, LOCATION], -1), (typical[:, LOCATION] + typical[:, SHIFT], 1)):
        points = start[:, None] + side * signs[:, None] * distances
        evidence = side * _log_ratio(points, typical)
        limits.append(points[np.arange(len(points)), np.round(evidence, 3).argmax(axis=1)])
    return np.sort(limits, axis=0)


def _on_the_cohorts_clock(markers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """When each change is 10%, half and 90% done, as (3, draws, biomarkers).

    One visit each can't fix the pace of disease time, only how many subjects lie before a point.
    So times are given as that share, times the number of events.
    """
    n_events, before = markers.shape[1], np.cumsum(weights[:, :-2], axis=1) / (1 - weights[:, -1:])
    edges = np.linspace(0, n_events, before.shape[1])
    points = markers[..., TIME] + np.multiply.outer([-2.1, 0, 2.1], np.exp(markers[..., LOG_WIDTH]))
    shares = [
        np.interp(own, edges, share)
        for own, share in zip(points.swapaxes(0, 1), before, strict=True)
    ]
    return n_events * np.stack(shares, axis=1)


def summarise(markers: np.ndarray, weights: np.ndarray, data: Data) -> Posterior:
    """Keep a few evenly spaced draws for staging, and summaries of all of them."""
    kept = np.linspace(0, len(markers) - 1, min(_KEPT_DRAWS, len(markers))).astype(int)
    typical = np.ascontiguousarray(np.median(markers, axis=0))
    thinned = slice(None, None, -(-len(markers) // 500))
    early, middle, late = _on_the_cohorts_clock(markers[thinned], weights[thinned])
    times, durations = (
        np.quantile(middle, [0.05, 0.5, 0.95], axis=0),
        np.median(late - early, axis=0),
    )
    return Posterior(
        np.ascontiguousarray(markers[kept]),
        weights[kept],
        data.grid,
        data.clusters,
        data.loadings,
        typical,
        _turning_points(typical),
        times,
        durations,
    )
