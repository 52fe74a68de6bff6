"""Subjects as the likelihood takes them."""

import math
from typing import NamedTuple

import numpy as np

from ebmlib.core.compiling import LANES
from ebmlib.joint.design import N_GROUPS, RATING, Design
from ebmlib.joint.gaussian import signed_log
from ebmlib.joint.parameters import N_DIAGNOSES

UNKNOWN = -1  # in place of a group
N_LAGS = 24  # steps in the longest follow-up, which is then about as fine as the grid
_BLOCK = 256  # subjects, whose tables then fit the processor's cache


class Schedule(NamedTuple):
    """Whose visit each row is. A subject's rows stand together, the earliest first."""

    subject: np.ndarray  # a number for each
    years: np.ndarray  # since that subject's first row
    diagnoses: np.ndarray  # the group at that visit, or UNKNOWN

    @property
    def is_first(self) -> np.ndarray:
        return np.asarray(np.diff(self.subject, prepend=-1) != 0)

    def binned(self) -> Schedule:
        """With each later visit at the mean of those near it, so that few lags need tables."""
        bins = np.ceil(self.years * (N_LAGS / self.years.max())).astype(int)
        means = np.bincount(bins, self.years) / np.maximum(np.bincount(bins), 1)
        return self._replace(years=means[bins])

    def rows_of(self, subjects: np.ndarray) -> tuple[np.ndarray, Schedule]:
        """The rows of these subjects in turn, who are counted from 0; and their own schedule."""
        firsts = np.flatnonzero(self.is_first)
        sizes = np.diff(firsts, append=len(self.subject))[subjects]
        subject = np.repeat(np.arange(len(subjects)), sizes)
        rows = np.arange(sizes.sum()) + (firsts[subjects] - sizes.cumsum() + sizes)[subject]
        return rows, self.take(rows)._replace(subject=subject)

    def take(self, rows: np.ndarray | slice) -> Schedule:
        return Schedule(*(column[rows] for column in self))


class Visits(NamedTuple):
    """A schedule as the likelihood takes it."""

    firsts: np.ndarray  # (subjects + 1,): each one's first visit, then the number of visits
    lag: np.ndarray  # (visits,): an index into the distinct lags
    gaps: np.ndarray  # (visits,): the years to the subject's next visit, or 0
    # (subjects, N_DIAGNOSES, 2): the last lag short of a diagnosis, and the first with it or else
    # one past the end. Someone who had it from the start has 0 and that same end.
    diagnosed: np.ndarray
    dropout: np.ndarray  # (subjects,): near 1 for leaving at once, and below 0 for staying long
    dropout_rate: float  # the chance of leaving, for each year of follow-up


class Subjects(NamedTuple):
    """One part's subjects, in equal blocks. Padding has nothing seen and is in no group."""

    signed_logs: np.ndarray  # (blocks, measured biomarkers, subjects)
    seen: np.ndarray  # 1 or 0, of the same shape
    membership: np.ndarray  # (blocks, categories, subjects): 1 for their group, and for each rating


def lay_out_visits(schedule: Schedule, lags: np.ndarray) -> Visits:
    """`lags` are sorted, and hold each of the schedule's years."""
    lag = np.searchsorted(lags, schedule.years)
    firsts, subject = np.flatnonzero(schedule.is_first), schedule.is_first.cumsum() - 1
    known, diagnosed = schedule.diagnoses != UNKNOWN, np.zeros((len(firsts), N_DIAGNOSES, 2), int)
    diagnosed[..., 1] = len(lags)
    for index in range(N_DIAGNOSES):
        if not (schedule.diagnoses == index + 1).any():
            continue
        first_with = np.minimum.reduceat(
            np.where(schedule.diagnoses > index, lag, len(lags)), firsts
        )
        last_without = np.where(known & (lag < first_with[subject]), lag, -1)
        last_without = np.maximum.reduceat(last_without, firsts)
        open_to_it = last_without >= 0
        diagnosed[open_to_it, index] = np.column_stack([last_without, first_with])[open_to_it]
    gaps, is_last = np.diff(schedule.years, append=0).clip(0), np.roll(schedule.is_first, -1)
    # A new diagnosis may end the follow-up, and so does the study's end. Neither tells of pace.
    free = (diagnosed[subject, :, 1] != lag[:, None]).all(axis=1) & (lags[lag] < 0.9 * lags[-1])
    free &= is_last | (gaps > 0)  # one chance to leave at each lag, however many visits it holds
    is_last &= free
    usual = np.bincount(lag, is_last) / np.maximum(np.bincount(lag, free), 1)
    # Peto and Peto's weights, since leaving early says more of a pace than leaving late does.
    staying = np.append(1, np.cumprod(1 - usual))
    dropout = np.bincount(subject, staying[lag] * (is_last - usual[lag] * free))
    rate = (usual[lag] * free)[gaps > 0].sum() / max(gaps.sum(), 1e-9)
    return Visits(np.append(firsts, len(lag)), lag, gaps, diagnosed, dropout, rate)


def _in_blocks(table: np.ndarray, most: int) -> np.ndarray:
    n_rows, count = table.shape
    n_blocks = max(math.ceil(count / most), 1)
    size = math.ceil(count / (n_blocks * LANES)) * LANES
    filled = np.zeros((n_rows, n_blocks * size), np.float32)
    filled[:, :count] = table
    return np.ascontiguousarray(filled.reshape(n_rows, n_blocks, size).swapaxes(0, 1))


def lay_out(
    design: Design, values: np.ndarray, groups: np.ndarray, schedule: Schedule | None = None
) -> Subjects:
    """Arrange scaled values, as (biomarkers, rows).

    With a schedule there is one block, with a column for each visit. The first gives the group.
    """
    if schedule is not None:
        groups = np.where(schedule.is_first, groups, UNKNOWN)
    membership = [groups == np.arange(N_GROUPS)[:, None]]
    for marker in np.flatnonzero(design.kinds == RATING):
        categories = np.arange(len(design.levels[design.events(marker)]) + 1)
        membership.append(design.reached(marker, values[marker]) == categories[:, None])
    measured = values[design.kinds != RATING]
    tables = signed_log(np.nan_to_num(measured)), ~np.isnan(measured), np.vstack(membership)
    return Subjects(*(_in_blocks(own, len(groups) if schedule else _BLOCK) for own in tables))
