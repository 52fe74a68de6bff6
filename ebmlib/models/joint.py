"""The joint model's estimator."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ebmlib.core.likelihood import conformity_to_any, misfit_share
from ebmlib.core.orders import scatter
from ebmlib.core.scaling import CONTROL, SEPARATION_Z, Scaled
from ebmlib.errors import InputError
from ebmlib.joint.design import N_GROUPS
from ebmlib.joint.ensemble import summarise
from ebmlib.joint.fitting import Wanted, fit_joint, fit_quickly
from ebmlib.joint.resample import new_pool
from ebmlib.joint.subtypes import weights
from ebmlib.models.base import OrderModel
from ebmlib.models.learned import Estimate
from ebmlib.models.levels import design_of, in_level_order
from ebmlib.models.training_table import TrainingTable
from ebmlib.readers.limits import MAX_SUBTYPES

FEWEST_PER_SUBTYPE = 20  # subjects who aren't controls


def _count_cases(training: TrainingTable) -> int:
    return int(np.sum(training.subset & (training.groups != CONTROL)))


def _most_subtypes(training: TrainingTable) -> int:
    n_orders = math.factorial(min(len(training.events), MAX_SUBTYPES))
    return min(max(_count_cases(training) // FEWEST_PER_SUBTYPE, 1), n_orders, MAX_SUBTYPES)


@dataclass(repr=False, eq=False)
class JointEventBasedModel(OrderModel):
    """Fits distributions, event times and the groups' stages together, on many resamples.

    The parameters are those of `EventBasedModel`, without `mixture` and `n_resamples`.
    A draw is a resample, so `max_draws` caps their number in each of four series.

    Parameters
    ----------
    n_subtypes : how many orders the cohort holds, up to 8, or "auto" to add one while the fit to
        held-out subjects clearly gains.
    biomarkers : a column's steps may also hold `levels`, in its own units, or `z_levels`, in the
        controls' SDs. Each level is then an event.
    """

    kind = "joint"

    n_subtypes: int | str = field(default=1, kw_only=True)

    def check_one_order(self, task: str) -> None:
        if self.n_subtypes != 1:
            raise InputError(
                f"{task} takes a model with one order, not n_subtypes={self.n_subtypes!r}. Each of "
                "a fitted model's subtypes_ has its own resampled orders, as draws_."
            )

    def _wanted(self, training: TrainingTable) -> Wanted:
        count = self.n_subtypes
        if count == "auto":
            return Wanted(_most_subtypes(training), at_most=True)
        if not pd.api.types.is_integer(count) or not 1 <= int(count) <= MAX_SUBTYPES:
            raise InputError(
                f"n_subtypes is 'auto' or a whole number from 1 to {MAX_SUBTYPES}, not {count!r}."
            )
        return Wanted(int(count), at_most=False)

    def training(self, X: Any, diagnosis: Any, subset: Any = None) -> TrainingTable:
        training = super().training(X, diagnosis, subset)
        count, most = self._wanted(training).n_subtypes, _most_subtypes(training)
        if count > most:
            raise InputError(
                f"The data can hold {most} subtype(s) at most, not {count}. Each needs "
                f"{FEWEST_PER_SUBTYPE} subjects who aren't controls, of whom there are "
                f"{_count_cases(training)}, and an order of its own of the "
                f"{len(training.events)} events. Ask for fewer, or for 'auto'."
            )
        return training

    def _learn(
        self, scaled: Scaled, training: TrainingTable, seed: int, thorough: bool
    ) -> Estimate:
        groups, subset, wanted = training.groups, training.subset, self._wanted(training)
        pool = new_pool(scaled, design_of(training.events, training.names, scaled), groups, subset)
        design, vectors, orders, samples, evidence, agreement = (
            fit_joint(pool, seed, wanted, self.n_jobs, self.max_draws)
            if thorough
            else fit_quickly(pool, seed, wanted)
        )
        ensemble = summarise(vectors, design, np.bincount(groups[subset], minlength=N_GROUPS))
        shares = weights(vectors, design)
        if samples is None:
            return Estimate(ensemble, orders, shares=shares)
        # A biomarker that never changes fits as well as one that changes after everyone seen.
        weak = (scaled.separation < SEPARATION_Z)[design.owners]
        draws = scatter(samples.orders, weak, np.random.default_rng(seed))
        samples = samples._replace(orders=in_level_order(draws, design.owners))
        log_ratio = np.where(weak[:, None], 0, ensemble.log_ratio(scaled.values[:, subset]))
        misfits = misfit_share(conformity_to_any(log_ratio, orders, shares.mean(axis=0)))
        return Estimate(ensemble, orders, samples, None, evidence, misfits, shares, agreement)

    def subtype_probabilities(self, X: Any) -> pd.DataFrame:
        """P(subtype) for each row, with a column for each subtype, from 1."""
        table = self._to_stage(X)
        chances = self._learned.staging.subtype_posterior(table, self.n_jobs)
        return pd.DataFrame(chances, table.index, self._subtype_numbers)

    @property
    def _subtype_numbers(self) -> pd.Index:
        return pd.RangeIndex(1, len(self.subtypes_) + 1, name="subtype")

    @property
    def agreement_(self) -> pd.DataFrame:
        """How far two random halves of the cohort, fitted apart, find each subtype alike.

        It gives the Kendall distance between their orders, and the correlation between the
        probabilities that they give to the subjects. With one order, it has no rows.
        """
        rows, columns = self._learned.agreement, ["kendall_distance", "correlation"]
        numbers = self._subtype_numbers[: 0 if rows is None else None]
        return pd.DataFrame(rows, numbers, columns, dtype=float, copy=True)

    @property
    def event_times_(self) -> pd.DataFrame:
        """Each event's time with its 90% interval, and how long its change takes.

        Time runs from 0 to N, in proportion to the share of subjects who lie before it.
        """
        return self._only.event_times_

    def curves(self, points: ArrayLike) -> pd.DataFrame:
        """Each biomarker's median and 5-95% band, after preprocessing, at `points` of progress."""
        return self._only.curves(points)
