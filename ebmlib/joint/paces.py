"""What the parameters say of each cell at later visits, and the gradient's way back.

With repeat visits, a cell on the grid is a start and a pace. A visit's lag is its years since the
subject's first, and by then the subject's time is start + pace x lag. The other cells don't move.
"""

from typing import Any, NamedTuple

import numpy as np

from ebmlib.core.compiling import LANES, compiled, exp
from ebmlib.joint.cells import Cells, add_gradients, empty_cells, fill_cells, first_cells
from ebmlib.joint.design import RATING, Design
from ebmlib.joint.parameters import (
    BACKGROUND,
    DRIFT,
    FASTER,
    FASTER_LATER,
    FASTER_LEAVING,
    HALFWAY,
    LOGIT_LASTING,
    N_DIAGNOSES,
    PACE,
    PACE_SD,
    STEEPNESS,
    Parameters,
)
from ebmlib.joint.timing import add_share_gradients, completion, expit

# Slow, usual and fast, in SDs of the log pace. If equally likely, their variance is 1.
PACES = np.array([-1.0, 0.0, 1.0]) * 1.5**0.5
_MOST_LASTING = 0.995  # a value that is copied from visit to visit would have no ceiling


class Lagged(NamedTuple):
    """One part's model at each lag. The gradient has the same form.

    Cells are padded with columns of zeros, of which there is at least one.
    """

    first: Cells  # its paces are equally likely
    done: np.ndarray  # (lags, events, cells), without padding
    means: np.ndarray  # (lags, measured biomarkers, cells)
    log_scales: np.ndarray
    log_shares: np.ndarray  # (lags, classes, cells)
    undiagnosed: np.ndarray  # (N_DIAGNOSES, lags + 1, cells): if so at first. The last row is 0.
    lasting: np.ndarray  # (measured biomarkers,)
    drift: np.ndarray  # (1,)


@compiled
def paces(parameters: Parameters, n_starts: int) -> np.ndarray:
    """The time that passes in a year, for each pace and start."""
    logs = parameters.shared[PACE] + exp(parameters.shared[PACE_SD]) * PACES
    return np.exp(logs).repeat(n_starts)


@compiled
def pace_chances(shared: np.ndarray, grid: np.ndarray, leaving: float) -> np.ndarray:
    """P(pace) as (paces, starts), given the start and how early the subject dropped out."""
    chances = np.empty((PACES.size, grid.size))
    for start, time in enumerate(grid):
        faster = shared[FASTER] + shared[FASTER_LATER] * (2 * time - 1)
        odds = exp(PACES[-1] * (faster + shared[FASTER_LEAVING] * leaving))
        for pace, weight in enumerate((1 / odds, 1.0, odds)):
            chances[pace, start] = weight / (1 / odds + 1 + odds)
    return chances


@compiled
def after(design: Design, pace: np.ndarray, years: float) -> Design:
    """The design whose grid has the time of each pace and start, so many years on."""
    grid = pace * years
    for point in range(grid.size):
        grid[point] += design.grid[point % design.grid.size]
    return Design(
        design.kinds, design.firsts, design.levels, grid, design.n_subtypes, design.n_parts
    )


@compiled
def _copy(source: np.ndarray, target: np.ndarray, n_cells: int) -> None:
    """Between a table and its padded form."""
    for row in range(len(source)):
        for cell in range(n_cells):
            target[row, cell] = source[row, cell]


@compiled
def _diagnosed_by(diagnosis: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The share who have a diagnosis by each time. Everyone gets it at a time of their own."""
    steepness, shares = exp(diagnosis[STEEPNESS]), np.empty(times.size)
    for point in range(times.size):
        shares[point] = expit(min((times[point] - diagnosis[HALFWAY]) * steepness, 30.0))
    return shares


@compiled
def fill_lagged(
    parameters: Parameters, part: int, design: Design, lags: np.ndarray, real: Any
) -> Lagged:
    pace = paces(parameters, design.grid.size)
    start = after(design, pace, 0.0)
    first = first_cells(parameters, part, start)[0]
    (n_markers, n_cells), n_classes = first.means.shape, len(first.log_shares)
    width = (n_cells // LANES + 1) * LANES
    model = Lagged(
        first,
        np.empty((lags.size, design.levels.size, n_cells)),
        np.zeros((lags.size, n_markers, width), real),
        np.zeros((lags.size, n_markers, width), real),
        np.zeros((lags.size, n_classes, width), real),
        np.zeros((N_DIAGNOSES, lags.size + 1, width)),
        np.zeros(n_markers),
        np.exp(parameters.shared[DRIFT : DRIFT + 1]),
    )
    for row, marker in enumerate(np.flatnonzero(design.kinds != RATING)):
        model.lasting[row] = _MOST_LASTING * expit(parameters.markers[marker, LOGIT_LASTING])
    for lag, years in enumerate(lags):
        later = after(design, pace, years)
        done = completion(parameters, part, later)
        cells = fill_cells(parameters, part, later, done) if lag else first
        _copy(done, model.done[lag], n_cells)
        _copy(cells.means, model.means[lag], n_cells)
        _copy(cells.log_scales, model.log_scales[lag], n_cells)
        _copy(cells.log_shares, model.log_shares[lag], n_cells)
        for index, diagnosis in enumerate(parameters.diagnoses[part]):
            before, now = _diagnosed_by(diagnosis, start.grid), _diagnosed_by(diagnosis, later.grid)
            row = model.undiagnosed[index, lag]
            row[:n_cells].fill(exp(-years * exp(diagnosis[BACKGROUND])))
            for subtype in range(design.n_subtypes):
                own = row[1 + subtype * pace.size :]
                for point in range(pace.size):
                    own[point] *= (1 - now[point]) / (1 - before[point])
    return model


@compiled
def zeros_like(model: Lagged) -> Lagged:
    return Lagged(
        empty_cells(model.lasting.size, *model.first.log_shares.shape),
        model.done,
        np.zeros_like(model.means),
        np.zeros_like(model.log_scales),
        np.zeros_like(model.log_shares),
        np.zeros_like(model.undiagnosed),
        np.zeros_like(model.lasting),
        np.zeros(1),
    )


@compiled
def _add_diagnosis_gradients(
    diagnosis: np.ndarray,
    start: Design,
    times: np.ndarray,
    years: float,
    by_log: np.ndarray,
    result: np.ndarray,
    by_grid: np.ndarray,
) -> None:
    """The chain rule from the log of one row of `undiagnosed`."""
    before, now = _diagnosed_by(diagnosis, start.grid), _diagnosed_by(diagnosis, times)
    halfway, steepness = diagnosis[HALFWAY], exp(diagnosis[STEEPNESS])
    result[BACKGROUND] -= by_log.sum() * years * exp(diagnosis[BACKGROUND])
    for subtype, point in np.ndindex(start.n_subtypes, times.size):
        slope = by_log[1 + subtype * times.size + point] * steepness
        by_start, by_time = slope * before[point], -slope * now[point]
        result[HALFWAY] -= by_start + by_time
        result[STEEPNESS] += by_start * (start.grid[point] - halfway)
        result[STEEPNESS] += by_time * (times[point] - halfway)
        by_grid[point] += by_time


@compiled
def add_lagged_gradients(
    parameters: Parameters,
    part: int,
    design: Design,
    lags: np.ndarray,
    model: Lagged,
    slopes: Lagged,
    gradient: Parameters,
) -> None:
    """The chain rule through `fill_lagged`."""
    pace, (n_classes, n_cells) = paces(parameters, design.grid.size), model.first.log_shares.shape
    start, spread = after(design, pace, 0.0), exp(parameters.shared[PACE_SD])
    for lag, years in enumerate(lags):
        later = after(design, pace, years)
        own = empty_cells(model.lasting.size, n_classes, n_cells) if lag else slopes.first
        _copy(slopes.means[lag], own.means, n_cells)
        _copy(slopes.log_scales[lag], own.log_scales, n_cells)
        _copy(slopes.log_shares[lag], own.log_shares, n_cells)
        by_grid = add_gradients(parameters, part, later, model.done[lag], own, gradient)
        for index, diagnosis in enumerate(parameters.diagnoses[part]):
            by_log = slopes.undiagnosed[index, lag] * model.undiagnosed[index, lag]
            result = gradient.diagnoses[part, index]
            _add_diagnosis_gradients(diagnosis, start, later.grid, years, by_log, result, by_grid)
        for point in range(pace.size):
            by_log_pace = by_grid[point] * pace[point] * years
            gradient.shared[PACE] += by_log_pace
            gradient.shared[PACE_SD] += by_log_pace * spread * PACES[point // design.grid.size]
    add_share_gradients(model.first.log_shares, start.grid, slopes.first.log_shares, part, gradient)
    gradient.shared[DRIFT] += slopes.drift[0] * model.drift[0]
    for row, marker in enumerate(np.flatnonzero(design.kinds != RATING)):
        share = model.lasting[row]
        by_logit = slopes.lasting[row] * share * (1 - share / _MOST_LASTING)
        gradient.markers[marker, LOGIT_LASTING] += by_logit
