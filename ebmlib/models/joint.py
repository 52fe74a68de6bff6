"""The joint model's estimator."""

import pandas as pd

from ebmlib.core.likelihood import misfit_share
from ebmlib.core.scaling import Scaled
from ebmlib.joint import sampler
from ebmlib.joint.posterior import Posterior
from ebmlib.models.base import OrderModel
from ebmlib.models.learned import Estimate
from ebmlib.models.training_table import TrainingTable


class JointEventBasedModel(OrderModel):
    """Samples distributions, event times and the groups' stages together.

    The parameters are those of `EventBasedModel`, without `mixture`.
    """

    kind = "joint"

    def _learn(
        self, scaled: Scaled, training: TrainingTable, seed: int, thorough: bool
    ) -> Estimate:
        groups, subset, stated = training.groups, training.subset, training.directions != 0
        limits = self.n_jobs, self.max_draws
        posterior, order, samples = sampler.fit_joint(
            scaled, groups, subset, stated, seed, thorough, *limits
        )
        misfits = misfit_share(posterior.log_ratio(scaled.values[:, subset]), order)
        return Estimate(posterior, order, samples, misfit_share=misfits)

    @property
    def event_times_(self) -> pd.DataFrame:
        """Each event's time with its 90% interval, and how long its change takes.

        Time runs from 0 to N, in proportion to the share of subjects who lie before it.
        """
        posterior = self._learned.staging.distributions
        assert isinstance(posterior, Posterior)
        low, time, high = posterior.times
        return self._by_event(time=time, time_low=low, time_high=high, duration=posterior.durations)
