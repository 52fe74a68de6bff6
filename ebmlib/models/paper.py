"""The paper's model, as an estimator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ebmlib.core import mcmc
from ebmlib.core.diagnostics import Samples
from ebmlib.core.likelihood import conformity, misfit_share
from ebmlib.core.mixtures import Mixtures, fit_mixtures
from ebmlib.core.moves import prepare_ratios
from ebmlib.core.orders import positional_variance, scatter
from ebmlib.core.scaling import SEPARATION_Z, Scaled
from ebmlib.core.search import search
from ebmlib.errors import InputError
from ebmlib.joint.design import plain_design
from ebmlib.joint.evidence import evidence_table, run_trials, shows_no_order
from ebmlib.joint.resample import new_pool
from ebmlib.models.base import OrderModel
from ebmlib.models.learned import Estimate
from ebmlib.models.preprocessing import LEVEL_KEYS
from ebmlib.models.training_table import TrainingTable

_CELLS_FOR_THREADS = 20_000  # a smaller table's refit is mostly Python, which threads only slow


def _unconverged(samples: Samples, names: list[Any]) -> str:
    if samples.converged:
        return ""
    return (
        f"The paper model's sampler reached its cap, with {samples.orders.shape[1]} draws per "
        f"chain, without converging (R-hat {samples.rhat.max():.3f}, ESS {samples.ess.min():.0f}, "
        f"slowest for {names[samples.ess.argmin()]!r}). Take the uncertainty as rough, or raise "
        "max_draws."
    )


@dataclass(repr=False, eq=False)
class EventBasedModel(OrderModel):
    """The model of Young et al. 2014: fixed mixtures, the best order, MCMC and the bootstrap.

    Parameters
    ----------
    control, patient : a label, or a list of labels. All other labels are intermediate.
    mixture : "robust", or "published" for the paper's constraints alone.
    n_resamples : how many bootstrap resamples the intervals rest on. With 0 they come from MCMC
        alone, which takes the mixtures as exact and so is too sure, and `evidence_` is empty.
    directions : {biomarker: "up" or "down"}. Any other is inferred from the groups.
    biomarkers : the columns to use, or {column: steps} with the steps divide_by, multiply_by,
        log and adjust_for. By default every column is a biomarker.
    max_draws : the cap on each chain's draws. By default it falls with the size of the table.
    check_units : refuse to stage a column that is plainly in other units.
    n_jobs, random_state : as in scikit-learn. The result doesn't depend on n_jobs.
    """

    kind = "paper"

    mixture: str = field(default="robust", kw_only=True)
    n_resamples: int = field(default=100, kw_only=True)

    def training(
        self, X: Any, diagnosis: Any, subset: Any = None, subject: Any = None, years: Any = None
    ) -> TrainingTable:
        if diagnosis is None:
            raise InputError(
                "The paper's model needs each row's diagnosis: fit requires y to be passed, but "
                "the target y is None. JointEventBasedModel can do without controls."
            )
        training = super().training(X, diagnosis, subset, subject, years)
        if training.schedule:
            raise InputError(
                "The paper's model takes one row per subject. Keep the baselines, or fit all "
                "visits with JointEventBasedModel."
            )
        return training

    def _learn(
        self, scaled: Scaled, training: TrainingTable, seed: int, thorough: bool
    ) -> Estimate:
        if self.mixture not in ("robust", "published"):
            raise InputError(f"mixture is 'robust' or 'published', not {self.mixture!r}.")
        if not isinstance(self.n_resamples, int | np.integer) or self.n_resamples < 0:
            raise InputError(f"n_resamples is a whole number from 0 up, not {self.n_resamples!r}.")
        steps = self.biomarkers.values() if isinstance(self.biomarkers, Mapping) else []
        if any(own.get(key) is not None for own in steps for key in LEVEL_KEYS):
            raise InputError("The paper's model has no levels. Use JointEventBasedModel for them.")
        mixtures = fit_mixtures(scaled, training.groups, robust=self.mixture == "robust")
        log_ratio = mixtures.log_ratio(scaled.values[:, training.subset])
        ratios, rng = prepare_ratios(log_ratio.T), np.random.default_rng([seed, 1])
        order = search(ratios, rng)
        if not thorough:
            return Estimate(mixtures, order[None])

        order, samples = mcmc.sample_until_converged(
            ratios, order, seed, self.n_jobs, self.max_draws
        )
        # An uninformative event settles wherever subjects crowd, which would pass for certainty.
        weak = scaled.separation < SEPARATION_Z
        draws = scatter(samples.orders, weak, rng).reshape(-1, 1, len(order))
        estimate = Estimate(
            mixtures,
            order[None],
            draws,
            {"rhat": np.minimum(samples.rhat, 1e6)[None], "ess": samples.ess[None]},
            _unconverged(samples, training.event_names),
            misfit_share=misfit_share(conformity(np.where(weak[:, None], 0, log_ratio), order)),
        )
        if not self.n_resamples:
            return estimate

        n_jobs = self.n_jobs if scaled.values.size > _CELLS_FOR_THREADS else 1
        resampled = self.resampled_orders(training, self.n_resamples, seed, n_jobs)
        # Steps in any order fit a gradual change better than one step does, so whether there is
        # an order at all is a question for the joint model.
        pool = new_pool(scaled, plain_design(len(order)), training.groups, training.subset)
        evidence = evidence_table(run_trials(pool, seed, n_jobs, 1))
        return estimate._replace(
            draws=scatter(resampled, weak, rng)[:, None],
            mcmc_variance=positional_variance(draws),
            evidence=evidence,
            has_order=not shows_no_order(evidence),
        )

    @property
    def mcmc_variance_(self) -> pd.DataFrame:
        """The positional variance with the mixtures held fixed: the paper's Figure 1A-D."""
        shares = self._learned.mcmc_variance
        return self.positional_variance_ if shares is None else self.diagram(shares)

    def curves(self, points: ArrayLike) -> pd.DataFrame:
        """Each biomarker's mean and 5-95% band, after preprocessing, at `points` of progress."""
        parts, progress = [], np.asarray(points, float)
        for position, (name, row) in enumerate(self.mixtures_.iterrows()):
            state = pd.Index(np.where(progress >= position + 0.5, "abnormal", "normal"))
            mean, sd = (row[state + part].to_numpy(float) for part in ("_mean", "_sd"))
            half = NormalDist().inv_cdf(0.95) * sd
            band = {"value": mean, "value_low": mean - half, "value_high": mean + half}
            parts.append(pd.DataFrame({"biomarker": name, "progress": progress, **band}))
        return pd.concat(parts, ignore_index=True)

    @property
    def mixtures_(self) -> pd.DataFrame:
        """Both components after preprocessing, and the cut point in the biomarker's own unit."""
        staging = self._learned.staging
        mixtures = staging.distributions
        assert isinstance(mixtures, Mixtures)
        means = mixtures.means * staging.unit + staging.centre
        sds = mixtures.sds * abs(staging.unit)
        cuts = mixtures.cut_points() * staging.unit + staging.centre
        return self.by_event(
            normal_mean=means[0],
            normal_sd=sds[0],
            abnormal_mean=means[1],
            abnormal_sd=sds[1],
            abnormal_share=mixtures.abnormal_share,
            cut_point=[own.natural(cut) for own, cut in zip(staging.recipes, cuts, strict=True)],
            converged=mixtures.converged,
        )
