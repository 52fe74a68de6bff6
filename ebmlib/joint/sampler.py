"""Several chains of the joint model, warmed up together and run until they agree."""

from functools import partial
from statistics import NormalDist

import numpy as np

from ebmlib.core.diagnostics import Samples, run_until_converged
from ebmlib.core.orders import positions
from ebmlib.core.scaling import GRAIN, Scaled
from ebmlib.joint import chain
from ebmlib.joint.chain import Trace
from ebmlib.joint.correlation import find_clusters
from ebmlib.joint.density import TIME
from ebmlib.joint.posterior import Posterior, summarise
from ebmlib.joint.state import Data, State, lay_out
from ebmlib.parallel import draw_seed, progress, run_all

RHAT_GOAL = 1.05
ESS_GOAL = 100
_WARM_UP_SUBJECTS = 2000
_CELLS_PER_CALL = 8e7  # about half a second of work, after which Ctrl-C is heard


class Ensemble:
    """Chains on the same data. Their traces have the chain as the first axis."""

    def __init__(
        self, data: Data, states: list[State], rng: np.random.Generator, n_jobs: int | None
    ) -> None:
        self.data, self.states, self.rng, self.n_jobs = data, states, rng, n_jobs

    @property
    def cells(self) -> int:
        return int(self.data.seen.size * len(self.data.grid))

    def run(self, betas: np.ndarray, tuning: float = 0.0) -> Trace:
        step, pieces = max(3, int(_CELLS_PER_CALL / self.cells)), []
        label = "Warming up" if tuning else "Sampling"
        for start in progress(
            range(0, len(betas), step), label, show=len(betas) > step and len(self.states) > 1
        ):
            task = partial(chain.advance, self.data, betas[start : start + step], tuning)
            results = run_all(
                task, [(state, draw_seed(self.rng)) for state in self.states], self.n_jobs
            )
            self.states = [state for state, _ in results]
            pieces.append(Trace(*map(np.stack, zip(*(trace for _, trace in results), strict=True))))
        return joined(pieces)

    def rescue(self, trace: Trace) -> bool:
        """Restart, from the best chain, any that is caught in a far worse mode."""
        recent = trace.fits[:, trace.fits.shape[1] // 2 :]
        noise = max(float(np.median(recent.std(axis=1))), np.sqrt(3.5 * len(self.data.stated) + 10))
        means = recent.mean(axis=1)
        caught = np.flatnonzero(means < means.max() - 2.5 * noise)
        for index in caught:
            self.states[index] = self.states[means.argmax()].copy()
        return bool(len(caught))

    def cluster(self) -> None:
        n_draws = 3 if self.data.counts.sum() < 1000 else 1
        residuals = np.hstack(
            [chain.residuals(self.data, state, n_draws, self.rng) for state in self.states]
        )
        clusters, loadings = find_clusters(residuals, n_draws * len(self.states))
        self.data = self.data._replace(clusters=clusters, loadings=loadings)
        self.states = [
            state._replace(offsets=np.zeros_like(self.data.signed_logs)) for state in self.states
        ]

    def adapt(self, n_sweeps: int) -> None:
        """Run on, then shape each biomarker's proposal like the cloud of its draws."""
        trace = self.run(np.ones(n_sweeps), tuning=0.05)
        centred = np.concatenate(trace.markers - trace.markers.mean(axis=1, keepdims=True))
        scatter = np.einsum("dia,dib->iab", centred, centred) + 10 * np.diag(
            chain.first_steps(self.data) ** 2
        )
        steps = np.linalg.cholesky(scatter / (len(centred) + 10))
        self.rescue(trace)
        self.states = [
            state._replace(steps=steps, strides=np.full(len(steps), 0.75)) for state in self.states
        ]

    def warm_up(self) -> None:
        """Bring in the likelihood gradually, and find the correlated residuals on the way."""
        self.run(np.geomspace(min(1, 30 / self.data.counts.sum()), 1, 54), tuning=0.1)
        for n_sweeps in (18, 21, 24):
            self.cluster()
            self.adapt(n_sweeps)

    def grow(self, data: Data) -> None:
        """Carry on from a sample of the subjects to all of them."""
        shrink = np.sqrt(self.data.counts.sum() / data.counts.sum())
        self.data = data._replace(clusters=self.data.clusters, loadings=self.data.loadings)
        offsets = np.zeros_like(data.signed_logs)
        self.states = [
            state._replace(offsets=offsets, strides=state.strides * shrink) for state in self.states
        ]
        self.run(np.ones(18), tuning=0.05)


def joined(traces: list[Trace]) -> Trace:
    return Trace(*(np.concatenate(parts, axis=1) for parts in zip(*traces, strict=True)))


def untied(scaled: Scaled, rng: np.random.Generator) -> np.ndarray:
    """Spread tied values over what they stand for, so that no scale can collapse onto them.

    A score covers its step. A pile at the limit of an assay covers a normal tail beyond it.
    """
    values, steps = np.round(scaled.values * GRAIN) / GRAIN, np.round(scaled.resolution, 5)
    for row, step in zip(values, np.nan_to_num(steps), strict=True):
        distinct, counts = np.unique(row[~np.isnan(row)], return_counts=True)
        for end, outward in ((0, -1), (-1, 1)) if len(distinct) > 30 else ():
            if counts[end] > max(0.05 * counts.sum(), 3 * np.quantile(counts, 0.9)):
                share, quantile = counts[end] / counts.sum(), NormalDist().inv_cdf
                tail = [
                    quantile(share) - quantile(share * (1 - u)) for u in rng.random(counts[end])
                ]
                row[row == distinct[end]] += outward * np.array(tail)
        if len(distinct) < 0.8 * counts.sum():
            row += (rng.random(len(row)) - 0.5) * step
    return values


def warmed_up(
    values: np.ndarray,
    groups: np.ndarray,
    subset: np.ndarray,
    stated: np.ndarray,
    n_chains: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Ensemble:
    parts = (np.flatnonzero(subset), np.flatnonzero(~subset))
    rows = np.concatenate([part[:: max(1, -(-len(part) // _WARM_UP_SUBJECTS))] for part in parts])
    data = lay_out(values[:, rows], groups[rows], subset[rows], stated)
    ensemble = Ensemble(
        data, [chain.new_state(data, values, groups, rng) for _ in range(n_chains)], rng, n_jobs
    )
    ensemble.warm_up()
    if len(rows) < len(groups):
        ensemble.grow(lay_out(values, groups, subset, stated))
    return ensemble


def _until_converged(ensemble: Ensemble, max_draws: int | None) -> tuple[Trace, Samples]:
    # Shared factors compete with disease time for the same variation, which slows the chains.
    most = 10_000 if ensemble.data.clusters.max() >= 0 else 2000
    cap = max(max_draws, 8) if max_draws else int(np.clip(1.2e9 / ensemble.cells, 42, most))
    trace = ensemble.run(np.ones(min(int(np.clip(3e8 / ensemble.cells, 42, 150)), cap)))

    def run_on(_: Samples, done: int) -> tuple[np.ndarray, int]:
        nonlocal trace
        more = min(max(75, done // 4), cap - done)
        # Draws from before a rescue belong to the warm-up, and so may the oldest others.
        dropped = done if done < cap / 2 and ensemble.rescue(trace) else more // 6
        trace = joined([Trace(*(part[:, dropped:] for part in trace)), ensemble.run(np.ones(more))])
        return trace.markers[..., TIME].argsort(), done + more

    samples = run_until_converged(
        trace.markers[..., TIME].argsort(), run_on, RHAT_GOAL, ESS_GOAL, cap
    )
    return trace, samples


def fit_joint(
    scaled: Scaled,
    groups: np.ndarray,
    subset: np.ndarray,
    stated: np.ndarray,
    seed: int,
    thorough: bool,
    n_jobs: int | None,
    max_draws: int | None,
) -> tuple[Posterior, np.ndarray, Samples | None]:
    """The posterior, the order of mean positions, and the draws.

    Unless `thorough`, one short chain gives an order and stages, but no intervals.
    """
    rng = np.random.default_rng(seed)
    n_chains, n_jobs = (4, n_jobs) if thorough else (1, 1)
    ensemble = warmed_up(untied(scaled, rng), groups, subset, stated, n_chains, rng, n_jobs)
    if thorough:
        trace, samples = _until_converged(ensemble, max_draws)
    else:
        trace, samples = ensemble.run(np.ones(int(np.clip(1e8 / ensemble.cells, 12, 120)))), None
    markers, counts = np.concatenate(trace.markers)[..., : TIME + 1], ensemble.data.counts[0]
    # Staging never sees a diagnosis, so its prior is that of the groups pooled.
    pooled = np.einsum("dgc,g->dc", np.concatenate(trace.weights), counts / counts.sum())
    order = np.argsort(positions(markers[..., TIME].argsort()).mean(axis=0), kind="stable")
    return summarise(markers, pooled, ensemble.data), order, samples
