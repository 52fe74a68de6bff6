"""The joint model's estimator."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ebmlib.core.likelihood import misfit_share
from ebmlib.core.orders import scatter
from ebmlib.core.scaling import SEPARATION_Z, Scaled
from ebmlib.joint.distributions import JointDistributions
from ebmlib.joint.ensemble import summarise
from ebmlib.joint.fitting import fit_joint, fit_quickly
from ebmlib.joint.parameters import N_GROUPS
from ebmlib.joint.resample import new_pool
from ebmlib.models.base import OrderModel
from ebmlib.models.learned import Estimate
from ebmlib.models.training_table import TrainingTable


class JointEventBasedModel(OrderModel):
    """Fits distributions, event times and the groups' stages together, on many resamples.

    The parameters are those of `EventBasedModel`, without `mixture` and `n_resamples`.
    A draw is a resample, so `max_draws` caps their number in each of four series.
    """

    kind = "joint"

    def _learn(
        self, scaled: Scaled, training: TrainingTable, seed: int, thorough: bool
    ) -> Estimate:
        groups, subset = training.groups, training.subset
        pool = new_pool(scaled, groups, subset)
        vectors, order, samples, evidence = (
            fit_joint(pool, seed, self.n_jobs, self.max_draws)
            if thorough
            else fit_quickly(pool, seed)
        )
        ensemble = summarise(vectors, len(order), np.bincount(groups[subset], minlength=N_GROUPS))
        if samples is None:
            return Estimate(ensemble, order)
        # A biomarker that never changes fits as well as one that changes after everyone seen.
        weak = scaled.separation < SEPARATION_Z
        orders = scatter(samples.orders, weak, np.random.default_rng(seed))
        log_ratio = np.where(weak[:, None], 0, ensemble.log_ratio(scaled.values[:, subset]))
        misfits = misfit_share(log_ratio, order)
        return Estimate(ensemble, order, samples._replace(orders=orders), None, evidence, misfits)

    @property
    def _distributions(self) -> JointDistributions:
        distributions = self._learned.staging.distributions
        assert isinstance(distributions, JointDistributions)
        return distributions

    @property
    def event_times_(self) -> pd.DataFrame:
        """Each event's time with its 90% interval, and how long its change takes.

        Time runs from 0 to N, in proportion to the share of subjects who lie before it.
        """
        (low, time, high), durations = self._distributions.times, self._distributions.durations
        return self._by_event(time=time, time_low=low, time_high=high, duration=durations)

    def curves(self, points: ArrayLike) -> pd.DataFrame:
        """Each biomarker's median and 5-95% band, after preprocessing, at `points` of progress."""
        staging, progress = self._learned.staging, np.atleast_1d(np.asarray(points, float))
        bands = (
            self._distributions.bands(progress) * staging.unit[:, None] + staging.centre[:, None]
        )
        low, value, high = np.sort(bands, axis=0)[:, staging.order].reshape(3, -1)
        rows = pd.MultiIndex.from_product([self.order_, progress], names=["biomarker", "progress"])
        return pd.DataFrame(
            {"value": value, "value_low": low, "value_high": high}, rows
        ).reset_index()
