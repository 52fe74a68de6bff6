"""The two models, and opening a saved one."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ebmlib import mcmc
from ebmlib.errors import InputError
from ebmlib.estimator import Biomarkers, Learned, OrderModel
from ebmlib.joint import sampler
from ebmlib.joint.posterior import Posterior
from ebmlib.mixtures import Mixtures, fit_mixtures
from ebmlib.moves import prepare_ratios
from ebmlib.ordering import scatter, search
from ebmlib.scaling import SEPARATION_Z, Scaled
from ebmlib.storage import read_model
from ebmlib.training import Training
from ebmlib.work import Seed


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

    def __init__(
        self,
        control: Any = "CN",
        patient: Any = "AD",
        *,
        mixture: str = "robust",
        directions: Any = None,
        biomarkers: Biomarkers = None,
        max_draws: int | None = None,
        check_units: bool = True,
        n_jobs: int | None = -1,
        random_state: Seed = 0,
    ) -> None:
        self.control, self.patient, self.mixture = control, patient, mixture
        self.directions, self.biomarkers, self.max_draws = directions, biomarkers, max_draws
        self.check_units, self.n_jobs, self.random_state = check_units, n_jobs, random_state

    def _learn(self, scaled: Scaled, training: Training, seed: int, thorough: bool) -> Learned:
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
        staging = self._fitted.staging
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


class JointEventBasedModel(OrderModel):
    """Samples distributions, event times and the groups' stages together.

    The parameters are those of `EventBasedModel`, without `mixture`.
    """

    kind = "joint"

    def __init__(
        self,
        control: Any = "CN",
        patient: Any = "AD",
        *,
        directions: Any = None,
        biomarkers: Biomarkers = None,
        max_draws: int | None = None,
        check_units: bool = True,
        n_jobs: int | None = -1,
        random_state: Seed = 0,
    ) -> None:
        self.control, self.patient = control, patient
        self.directions, self.biomarkers, self.max_draws = directions, biomarkers, max_draws
        self.check_units, self.n_jobs, self.random_state = check_units, n_jobs, random_state

    def _learn(self, scaled: Scaled, training: Training, seed: int, thorough: bool) -> Learned:
        return sampler.fit_joint(
            scaled,
            training.groups,
            training.subset,
            training.directions != 0,
            seed,
            thorough,
            self.n_jobs,
            self.max_draws,
        )

    @property
    def event_times_(self) -> pd.DataFrame:
        """Each event's time with its 90% interval, and how long its change takes.

        Time runs from 0 to N, in proportion to the share of subjects who lie before it.
        """
        posterior = self._fitted.staging.distributions
        assert isinstance(posterior, Posterior)
        low, time, high = posterior.times
        return self._by_event(time=time, time_low=low, time_high=high, duration=posterior.durations)


MODELS: dict[str, type[EventBasedModel] | type[JointEventBasedModel]] = {
    "paper": EventBasedModel,
    "joint": JointEventBasedModel,
}


def load(path: str | PathLike[str]) -> OrderModel:
    """Open a saved model. It takes raw values, and applies its own preprocessing to them."""
    fitted = read_model(Path(path))
    model = MODELS[fitted.kind](**fitted.settings)
    model.fitted_ = fitted
    return model
