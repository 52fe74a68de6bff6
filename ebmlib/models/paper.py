"""The paper's model, as an estimator."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ebmlib.core import mcmc
from ebmlib.core.mixtures import Mixtures, fit_mixtures
from ebmlib.core.moves import prepare_ratios
from ebmlib.core.orders import scatter
from ebmlib.core.scaling import SEPARATION_Z, Scaled
from ebmlib.core.search import search
from ebmlib.errors import InputError
from ebmlib.models.base import Estimate, OrderModel
from ebmlib.models.training_table import TrainingTable


@dataclass(repr=False, eq=False)
class EventBasedModel(OrderModel):
    """The model of Young et al. 2014: fixed mixtures, then the most likely order, then MCMC.

    Parameters
    ----------
    control, patient : a label, or a list of labels. All other labels are intermediate.
    mixture : "robust", or "published" for the paper's constraints alone.
    directions : {biomarker: "up" or "down"}. Any other is inferred from the groups.
    biomarkers : the columns to use, or {column: steps} with the steps divide_by, multiply_by,
        log and adjust_for. By default every column is a biomarker.
    max_draws : the cap on each chain's draws. By default it falls with the size of the table.
    check_units : refuse to stage a column that is plainly in other units.
    n_jobs, random_state : as in scikit-learn. The result doesn't depend on n_jobs.
    """

    kind = "paper"

    mixture: str = field(default="robust", kw_only=True)

    def _learn(
        self, scaled: Scaled, training: TrainingTable, seed: int, thorough: bool
    ) -> Estimate:
        if self.mixture not in ("robust", "published"):
            raise InputError(f"mixture is 'robust' or 'published', not {self.mixture!r}.")
        mixtures = fit_mixtures(scaled, training.groups, robust=self.mixture == "robust")
        ratios = prepare_ratios(mixtures.log_ratio(scaled.values[:, training.subset]).T)
        rng = np.random.default_rng([seed, 1])
        order = search(ratios, rng)
        if not thorough:
            return mixtures, order, None
        order, samples = mcmc.sample_until_converged(
            ratios, order, seed, self.n_jobs, self.max_draws
        )
        # An uninformative event settles wherever subjects crowd, which would pass for certainty.
        orders = scatter(samples.orders, scaled.separation < SEPARATION_Z, rng)
        return mixtures, order, samples._replace(orders=orders)

    @property
    def mixtures_(self) -> pd.DataFrame:
        """Both components after preprocessing, and the cut point in the biomarker's own unit."""
        staging = self._learned.staging
        mixtures = staging.distributions
        assert isinstance(mixtures, Mixtures)
        means, sds = (
            mixtures.means * staging.unit + staging.centre,
            mixtures.sds * abs(staging.unit),
        )
        cuts = mixtures.cut_points() * staging.unit + staging.centre
        return self._by_event(
            normal_mean=means[0],
            normal_sd=sds[0],
            abnormal_mean=means[1],
            abnormal_sd=sds[1],
            abnormal_share=mixtures.abnormal_share,
            cut_point=[
                recipe.natural(cut) for recipe, cut in zip(staging.recipes, cuts, strict=True)
            ],
            converged=mixtures.converged,
        )
