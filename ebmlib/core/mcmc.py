"""Sample the posterior over orders, with the event distributions held fixed."""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ebmlib.core import moves
from ebmlib.core.compiling import compiled
from ebmlib.core.diagnostics import rhat_and_ess
from ebmlib.core.jumps import Paths, jump, learn_paths
from ebmlib.core.moves import Ratios, Weights
from ebmlib.core.orders import positions
from ebmlib.core.search import LONG_ORDER, ascend, frequency_order, likely_neighbours, search
from ebmlib.parallel import Seed, draw_seed, progress, run_all

RHAT_GOAL = 1.01  # as Vehtari et al. (2021) advise
ESS_GOAL = 1000  # which leaves a probability a standard error of 0.016 at most
_CELLS_PER_CALL = 2e8  # about half a second of work, after which Ctrl-C is heard
_BUDGET = 1e9  # cells times draws for each chain, which caps a default fit at some seconds
_OFFERS = 2  # jumps offered for each draw, each at the cost of one likelihood
_REMEMBERED = 40_000  # draws times events that shape the jumps. More would slow the learning.


class Samples(NamedTuple):
    orders: np.ndarray  # (chains, draws, events)
    rhat: np.ndarray  # of each event's position
    ess: np.ndarray
    converged: bool


@compiled
def _fill_draws(
    table: Weights, ratios: Ratios, paths: Paths, draws: np.ndarray, rng: np.random.Generator
) -> None:
    n_draws, n_events = draws.shape
    # Events take turns by identity: by position, the chain would have the wrong target.
    first = int(rng.random() * n_events)
    for draw in range(n_draws):
        moves.sweep_swaps(table, ratios, rng)
        moves.gibbs_insertion(table, ratios, (first + draw) % n_events, rng)
        jump(table, ratios, paths, _OFFERS, rng)
        for place in range(n_events):
            draws[draw, place] = table.order[place]


def _run_chain(
    ratios: Ratios, paths: Paths, n_draws: int, start: tuple[np.ndarray, int]
) -> np.ndarray:
    order, seed = start
    draws = np.empty((n_draws, len(order)), np.int32)
    _fill_draws(moves.new_weights(ratios, order), ratios, paths, draws, np.random.default_rng(seed))
    return draws


class Chains:
    """Several chains from dispersed starts, which can be run on for longer."""

    def __init__(
        self, ratios: Ratios, best: np.ndarray, n_chains: int, seed: int, n_jobs: int | None
    ) -> None:
        self.ratios, self.n_jobs, self.rng = ratios, n_jobs, np.random.default_rng(seed)
        self.modes: dict[tuple[int, ...], float] = {}
        self.nearby = [best[None]]  # some draws from around each mode that matters
        self.paths = learn_paths(best[None])
        # A mode that is found late spoils the draws before it, so look widely where that is cheap.
        noise, n_more = (1.0, 12) if len(best) <= LONG_ORDER else (0.02, 0)
        starts = [frequency_order(ratios, self.rng, noise) for _ in range(n_chains + n_more)]
        self.orders = self.explore([best, *starts])[-n_chains:]
        warm_up = self.draw(max(50, 3 * len(best)))
        self.explore(warm_up[:, -1])
        self.learn(warm_up)
        self.learn(self.draw(warm_up.shape[1]))  # now with the modes in better proportion

    def explore(self, starts: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Ascend from each start, and look around each new mode that matters.

        Gives the modes reached. One too low to hold mass could still trap a chain for ever,
        so the best mode stands in for it.
        """
        found = [ascend(self.ratios, start) for start in starts]
        new = {tuple(order): round(score, 5) for score, order in found}
        unseen, self.modes = new.keys() - self.modes, self.modes | new
        ranked = sorted(self.modes, key=self.modes.__getitem__, reverse=True)
        self.best = np.array(ranked[0])
        # Longer orders have more neighbours to a mode, so a lower peak can still hold mass.
        lowest = self.modes[ranked[0]] - 10 - len(self.best) / 4
        for mode in ranked[:8]:
            if mode in unseen and self.modes[mode] > lowest:
                start = np.array(mode), draw_seed(self.rng)
                # A rare far move of one event would otherwise last until its next turn.
                self.nearby.append(likely_neighbours(self.ratios, start[0]))
                self.nearby.append(_run_chain(self.ratios, learn_paths(start[0][None]), 30, start))
        return [order if score > lowest else self.best for score, order in found]

    def learn(self, draws: np.ndarray) -> None:
        """Shape the jumps after these draws, and those from around the modes."""
        kept = draws.reshape(-1, len(self.best))[:: math.ceil(draws.size / _REMEMBERED)]
        self.paths = learn_paths(np.concatenate([kept, *self.nearby]))

    def draw(self, n_draws: int) -> np.ndarray:
        size = self.ratios.log.size
        step = max(1, int(_CELLS_PER_CALL / size))
        # Handing out work costs some milliseconds, which a small table never earns back.
        n_jobs = self.n_jobs if size * n_draws > 1e7 else 1
        pieces = []
        for done in progress(range(0, n_draws, step), "Sampling", show=n_draws > step):
            starts = [(order, draw_seed(self.rng)) for order in self.orders]
            task = partial(_run_chain, self.ratios, self.paths, min(step, n_draws - done))
            pieces.append(np.stack(run_all(task, starts, n_jobs)))
            self.orders = list(pieces[-1][:, -1])
        return np.concatenate(pieces, axis=1)


def sample_until_converged(
    ratios: Ratios,
    best: np.ndarray,
    seed: int,
    n_jobs: int | None = 1,
    max_draws: int | None = None,
) -> tuple[np.ndarray, Samples]:
    """Run four chains until every event's position meets both goals, or up to `max_draws` each.

    Also gives the best order seen, which the chains may have improved on.
    """
    cap = max(max_draws, 8) if max_draws else int(np.clip(_BUDGET / ratios.log.size, 600, 20_000))
    chains, first = Chains(ratios, best, 4, seed, n_jobs), min(300, cap)
    orders, done = chains.draw(first), first
    with progress(None, "Converging", total=cap, initial=done) as bar:
        while True:
            rhat, ess = rhat_and_ess(positions(orders))
            converged = bool(rhat.max() < RHAT_GOAL and ess.min() > ESS_GOAL)
            if converged or done >= cap:
                return chains.best, Samples(orders, rhat, ess, converged)
            flat, is_stuck = orders.reshape(-1, len(best)), ess.min() < ESS_GOAL / 2
            if is_stuck:
                # The draws with the slowest event earliest and latest lie in the modes it needs.
                places = np.argmax(flat == ess.argmin(), axis=1)
                chains.explore([*flat[[places.argmin(), places.argmax()]], *orders[:, -1]])
            chains.learn(orders)
            # Aim 15% past the goal, but add at least a quarter, and at most half as many again.
            more = int(orders.shape[1] * np.clip(1.15 * ESS_GOAL / ess.min() - 1, 0.25, 0.5))
            if is_stuck and done == first < cap / 2:
                # These draws met something that the jumps knew nothing of, so they were warm-up.
                chains.nearby.append(flat)
                orders, more = orders[:, :0], first
            more = min(more, cap - done)
            orders, done = np.concatenate([orders, chains.draw(more)], axis=1), done + more
            bar.update(more)


def sample_orders(
    log_ratio: ArrayLike,
    n_draws: int = 1000,
    n_chains: int = 4,
    random_state: Seed = 0,
    n_jobs: int | None = -1,
) -> np.ndarray:
    """Sample orders from their posterior, by MCMC.

    Parameters
    ----------
    log_ratio : array of (subjects, events)
        log(abnormal density / normal density), with NaN for a missing value.
    n_draws, n_chains : int
        The draws in each chain, after its warm-up, and the number of chains.
    random_state, n_jobs
        As in scikit-learn. The result doesn't depend on `n_jobs`.

    Returns
    -------
    array of (chains, draws, events)
        Each draw lists column indices, the first event first.

    Examples
    --------
    >>> draws = sample_orders([[-9, 9], [-9, 9], [9, 9]], n_draws=50)
    >>> draws.shape, draws[0, 0].tolist()
    ((4, 50, 2), [1, 0])
    """
    if n_draws < 1 or n_chains < 1:
        raise ValueError("n_draws and n_chains must be at least 1.")
    ratios, seed = moves.prepare_ratios(log_ratio), draw_seed(random_state)
    best = search(ratios, np.random.default_rng([seed, 1]))
    return Chains(ratios, best, n_chains, seed, n_jobs).draw(n_draws).astype(np.int64)
