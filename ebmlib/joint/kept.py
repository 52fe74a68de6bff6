"""One resample's fit as a model keeps it, and its cells at a first visit or at later ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebmlib.joint import paces
from ebmlib.joint.cells import Cells, first_cells
from ebmlib.joint.design import N_GROUPS, Design, even_grid, membership
from ebmlib.joint.kalman import NEVER
from ebmlib.joint.parameters import Parameters


class Places(NamedTuple):
    """What each cell stands for. At later visits, the first two have the lags in front."""

    done: np.ndarray  # (events, cells)
    times: np.ndarray  # (1, cells), on `clock`
    subtypes: np.ndarray  # (subtypes, cells)


def clock(design: Design) -> np.ndarray:
    """The whole course, with one more point at each end for all normal and all abnormal."""
    return np.pad(even_grid(len(design.grid)), 1, "reflect", reflect_type="odd")


@dataclass(frozen=True)
class Fit:
    design: Design
    parameters: Parameters  # without spreads or weights, for which `shares` stand
    shares: np.ndarray  # (groups, cells): of all subjects, at their first visit

    @cached_property
    def course(self) -> tuple[Cells, np.ndarray]:
        """The cells along `clock`, which may outreach the starts; and how far each event is."""
        whole = self.design._replace(grid=even_grid(len(self.design.grid)))
        cells, done = first_cells(self.parameters, 0, whole)
        return cells, done

    def _places(self, done: np.ndarray, grid: np.ndarray) -> Places:
        n_subtypes, (start, *_, end) = self.design.n_subtypes, clock(self.design)
        times = np.empty((*grid.shape[:-1], 1, done.shape[-1]))
        times[..., 0], times[..., -2:] = start, [end, 0]
        times[..., 0, 1:-2] = np.tile(np.minimum(grid, end), n_subtypes)
        totals = self.shares.sum(axis=0)[1:-2].reshape(n_subtypes, -1).sum(axis=1)
        return Places(done, times, membership(totals / totals.sum(), grid.shape[-1]))

    def alone(self, astray: bool = True) -> tuple[Cells, Places]:
        """For visits that each stand alone. No diagnosis is read, so the groups are pooled."""
        cells, done = first_cells(self.parameters, 0, self.design)
        cells.log_shares[:N_GROUPS] = _pooled(self.shares, astray)
        return cells, self._places(done, self.design.grid)

    @cached_property
    def paced_shares(self) -> np.ndarray:
        """`shares`, with each start's divided among the paces."""
        on_grid = self.shares[:, 1:-2].reshape(N_GROUPS, self.design.n_subtypes, 1, -1)
        chances = paces.pace_chances(self.parameters.shared, self.design.grid, 0.0)
        paced = (on_grid * chances).reshape(N_GROUPS, -1)
        return np.hstack([self.shares[:, :1], paced, self.shares[:, -2:]])

    def at(self, lags: np.ndarray, astray: bool = True) -> tuple[paces.Lagged, Places]:
        """The same, for visits so many years after a subject's first."""
        design, shares = self.design, self.paced_shares
        model = paces.fill_lagged(self.parameters, 0, design, lags, np.float32)
        model.log_shares[0, :N_GROUPS, : shares.shape[1]] = _pooled(shares, astray)
        pace = paces.paces(self.parameters, len(design.grid))
        grid = np.tile(design.grid, len(paces.PACES)) + np.outer(lags, pace)
        return model, self._places(model.done, grid)

    def risks(self, model: paces.Lagged) -> np.ndarray:
        """The chance of each diagnosis or worse, as (lags, diagnoses, cells)."""
        shares = self.paced_shares
        short_at_first = (shares.cumsum(axis=0) / shares.sum(axis=0))[:-1, None]
        return np.swapaxes(1 - short_at_first * model.undiagnosed[:, :-1, : shares.shape[1]], 0, 1)


def _pooled(shares: np.ndarray, astray: bool) -> np.ndarray:
    logs = np.log(shares.sum(axis=0))
    return np.append(logs[:-1], logs[-1] if astray else NEVER)
