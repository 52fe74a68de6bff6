"""The paper's model, as an estimator."""

from copy import replace
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.core import mcmc
from ebmlib.core.likelihood import conformity, misfit_share
from ebmlib.core.mixtures import fit_mixtures
from ebmlib.core.moves import prepare_ratios
from ebmlib.core.orders import positional_variance, scatter
from ebmlib.core.scaling import SEPARATION_Z
from ebmlib.core.search import search
from ebmlib.errors import InputError
from ebmlib.joint.design import plain_design
from ebmlib.joint.evidence import evidence_table, run_trials, shows_no_order
from ebmlib.joint.resample import new_pool
from ebmlib.models.base import OrderModel
from ebmlib.models.learned import Course, Estimate
from ebmlib.models.staging import Staging
from ebmlib.models.subtype import labelled
from ebmlib.models.training_table import TrainingTable

_CELLS_FOR_THREADS = 20_000  # a smaller table's refit is mostly Python, which threads only slow


@dataclass(repr=False, eq=False)
class EventBasedModel(OrderModel):
    """The model of Young et al. 2014: fixed mixtures, the best order, MCMC and the bootstrap.

    It takes one row per subject, with diagnoses. The result doesn't depend on `n_jobs`, on the
    order of rows or columns, or on units and signs.

    Parameters
    ----------
    control, patient : label or list of labels
        The two groups' diagnoses. All other labels are intermediate.
    directions : dict, optional
        {biomarker: "up" or "down"} with disease. Any other is inferred.
    biomarkers : list or dict, optional
        The columns to use, by default all; or {column: steps}. The steps `divide_by`,
        `multiply_by`, `log` and `adjust_for` are applied in that order. Adjustment is a regression
        on the controls, with an offset for each category of a text or categorical column. If a
        covariate's numbers may name sites, the fit asks: make it categorical, or list it under
        the step `amounts`. The step `no_codes` lists inputs in which a 99 or -4 is real.
    mixture : "robust" or "published"
        The second has the paper's constraints alone.
    n_resamples : int
        The bootstrap resamples behind the intervals. With 0 they come from MCMC alone, which is
        quicker but takes the mixtures as exact and so is too sure, and `evidence_` is empty.
    max_draws : int, optional
        The cap on each of four chains' draws. By default it falls with the size of the table.
    check_units : bool
        In staging, refuse a column that is plainly in other units, from 10 distinct values on
        (5 for a study's model). Also leave out a value far outside all training data, and warn of
        that and of a blank site, divisor or covariate.
    n_jobs, random_state : int
        As in scikit-learn. By default, all cores and 0.

    Attributes
    ----------
    order_, summary_
        The events' names, first event first; and their positions with 90% intervals.
    positional_variance_, precedence_, draws_
        P(event is at position); P(row precedes column); and up to 1,000 orders behind them.
    has_order_
        False where the data establish nothing of an order, which is then a best guess.
    evidence_, misfit_share_
        Held-out fit by the number of orders; and the share who clearly contradict the order.
    diagnostics_, converged_, warnings_
        R-hat and ESS for each event; their verdict; and the cautions that the fit raised.
    mixtures_, mcmc_variance_
        The components and cut points; and the diagram with them held fixed.
    events_, subtypes_
        Each event's biomarker and level; and a list of the orders, which here has one entry.
    recipes_, ranges_
        Each biomarker's fitted steps; and the outline of each input that new values must fit.
    source_, synthetic_, thresholds_
        The study that it was fitted from, if any; whether that is synthetic; and the stage from
        which each yes-or-no call was best made there.

    Examples
    --------
    >>> import ebmlib
    >>> X, diagnosis, _ = ebmlib.toy_cohort(n_events=3)
    >>> model = ebmlib.EventBasedModel("CN", "AD", n_resamples=20).fit(X, diagnosis)
    >>> model.summary_[["position", "direction"]]
               position direction
    biomarker
    marker_1          1        up
    marker_2          2        up
    marker_3          3        up
    """

    kind = "paper"

    mixture: str = field(default="robust", kw_only=True)
    n_resamples: int = field(default=100, kw_only=True)

    def _check(self, checked: TrainingTable) -> TrainingTable:
        if self.mixture not in ("robust", "published"):
            raise InputError(f"mixture is 'robust' or 'published', not {self.mixture!r}.")
        if not isinstance(self.n_resamples, int | np.integer) or self.n_resamples < 0:
            raise InputError(f"n_resamples is a whole number from 0 up, not {self.n_resamples!r}.")
        if not checked.diagnosed:  # in the words that scikit-learn's checks look for
            raise InputError(
                "The paper's model needs each row's diagnosis: fit requires y to be passed, but "
                "the target y is None. JointEventBasedModel can do without."
            )
        if checked.schedule or any(own.levels + own.z_levels for own in checked.recipes):
            raise InputError(
                "The paper's model has no levels, and takes one row per subject. Use "
                "JointEventBasedModel for levels or repeat visits."
            )
        return checked

    def _search(
        self, training: TrainingTable, rng: np.random.Generator
    ) -> tuple[Staging, np.ndarray]:
        """The mixtures with their best order, and the log ratios that it was found from."""
        scaled = training.scaled
        mixtures = fit_mixtures(scaled, training.groups, robust=self.mixture == "robust")
        log_ratio = mixtures.log_ratio(scaled.values[:, training.subset])
        order = search(prepare_ratios(log_ratio.T), rng)
        return training.staging(mixtures, order[None], np.ones(1)), log_ratio

    def refit(self, training: TrainingTable, seed: int) -> Staging:
        return self._search(training, np.random.default_rng([seed, 1]))[0]

    def _learn(self, training: TrainingTable, seed: int) -> Estimate:
        scaled, rng = training.scaled, np.random.default_rng([seed, 1])
        staging, log_ratio = self._search(training, rng)
        order, samples = mcmc.sample_until_converged(
            prepare_ratios(log_ratio.T), staging.order, seed, self.n_jobs, self.max_draws
        )
        # An uninformative event settles wherever subjects crowd, which would pass for certainty.
        weak = scaled.separation < SEPARATION_Z
        draws = scatter(samples.orders, weak, rng).reshape(-1, len(order))
        mcmc_variance = evidence = None
        if self.n_resamples:
            n_jobs = self.n_jobs if scaled.values.size > _CELLS_FOR_THREADS else 1
            resampled = self.resampled_orders(training, self.n_resamples, seed, n_jobs)
            mcmc_variance, draws = positional_variance(draws), scatter(resampled, weak, rng)
            # Steps in any order fit a gradual change better than one step does, so whether there
            # is an order at all is a question for the joint model.
            pool = new_pool(scaled, plain_design(len(order)), training.groups, training.subset)
            evidence = evidence_table(run_trials(pool, seed, n_jobs, 1))
        return Estimate(
            staging=replace(staging, orders=order[None]),
            subtypes=[Course.of(draws, rhat=np.minimum(samples.rhat, 1e6), ess=samples.ess)],
            separation=scaled.separation,
            converged=bool(samples.converged),
            has_order=not shows_no_order(evidence),
            misfit_share=misfit_share(conformity(np.where(weak[:, None], 0, log_ratio), order)),
            mcmc_variance=mcmc_variance,
            evidence=evidence,
        )

    @property
    def mcmc_variance_(self) -> pd.DataFrame:
        """The positional variance with the mixtures held fixed: the paper's Figure 1A-D."""
        if (shares := self._learned.mcmc_variance) is None:
            return self.positional_variance_
        return labelled(shares[self._order], self.order_)

    @property
    def mixtures_(self) -> pd.DataFrame:
        """Both components after preprocessing, and the cut point in the biomarker's own unit."""
        staging = self._learned.staging
        mixtures: Any = staging.distributions
        means = mixtures.means * staging.unit + staging.centre
        sds = mixtures.sds * abs(staging.unit)
        cuts = mixtures.cut_points() * staging.unit + staging.centre
        return self._by_event(
            normal_mean=means[0],
            normal_sd=sds[0],
            abnormal_mean=means[1],
            abnormal_sd=sds[1],
            abnormal_share=mixtures.abnormal_share,
            cut_point=[own.natural(cut) for own, cut in zip(staging.recipes, cuts, strict=True)],
            converged=mixtures.converged,
        )
