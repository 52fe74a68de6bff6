"""Subjects as the likelihood takes them."""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import LANES
from ebmlib.joint.design import N_GROUPS, RATING, Design

_BLOCK = 256  # subjects, whose tables then fit the processor's cache
_LARGEST = 1e6  # scaled values are cut here, so that their squares stay finite


class Subjects(NamedTuple):
    """One part's subjects, in equal blocks. Padding has nothing seen and is in no group."""

    signed_logs: np.ndarray  # (blocks, measured biomarkers, subjects)
    seen: np.ndarray  # 1 or 0, of the same shape
    membership: np.ndarray  # (blocks, classes, subjects): 1 for their group, and for each rating
    weight: float  # how many of the cohort each one stands for


def signed_log(values: np.ndarray) -> np.ndarray:
    """The form in which values are kept, since the transform needs nothing else."""
    return np.asarray(np.sign(values) * np.log1p(np.minimum(np.abs(values), _LARGEST)))


def _in_blocks(table: np.ndarray) -> np.ndarray:
    n_rows, count = table.shape
    n_blocks = max(math.ceil(count / _BLOCK), 1)
    size = math.ceil(count / (n_blocks * LANES)) * LANES
    filled = np.zeros((n_rows, n_blocks * size), np.float32)
    filled[:, :count] = table
    return np.ascontiguousarray(filled.reshape(n_rows, n_blocks, size).swapaxes(0, 1))


def lay_out(
    design: Design, values: np.ndarray, groups: np.ndarray, weight: float = 1.0
) -> Subjects:
    """Arrange scaled values, given as (biomarkers, subjects)."""
    classes = [groups == np.arange(N_GROUPS)[:, None]]
    for marker in np.flatnonzero(design.kinds == RATING):
        states = np.arange(len(design.levels[design.events(marker)]) + 1)
        classes.append(design.reached(marker, values[marker]) == states[:, None])
    measured = values[design.kinds != RATING]
    seen, membership = ~np.isnan(measured), np.vstack(classes)
    logs = signed_log(np.where(seen, measured, 0))
    return Subjects(_in_blocks(logs), _in_blocks(seen), _in_blocks(membership), weight)
