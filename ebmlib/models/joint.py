"""The joint model's estimator."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.core.likelihood import conformity_to_any, misfit_share
from ebmlib.core.orders import positions, scatter
from ebmlib.core.scaling import CONTROL, SEPARATION_Z
from ebmlib.errors import InputError
from ebmlib.joint import summaries
from ebmlib.joint.design import PLAIN, RAMP, RATING, new_design
from ebmlib.joint.evidence import FEWEST_PER_SUBTYPE, MAX_SUBTYPES, most_subtypes, shows_no_order
from ebmlib.joint.fitting import MOST_RESAMPLES, JointFit, fit_joint, fit_quickly
from ebmlib.joint.resample import Pool, new_pool
from ebmlib.joint.scaling import chance_of_noise, changes, trend
from ebmlib.models.base import OrderModel
from ebmlib.models.forecasts import forecast
from ebmlib.models.inputs import read_histories
from ebmlib.models.learned import Course, Estimate
from ebmlib.models.levels import ROUNDING
from ebmlib.models.staging import Staging, by_chunk
from ebmlib.models.training_table import TrainingTable

_RESAMPLES_PER_DRAW = 4  # max_draws counts in each of the paper model's four chains


def _pool(training: TrainingTable) -> Pool:
    scaled = training.scaled
    markers = pd.Index(training.names).get_indexer([own.biomarker for own in training.events])
    kinds, levels = np.full(len(scaled.unit), PLAIN), np.zeros(len(markers))
    for index, (event, marker) in enumerate(zip(training.events, markers, strict=True)):
        if event.level is not None:
            kinds[marker] = RATING if event.rated else RAMP
            # A score reaches its level halfway up from the score before.
            margin = ROUNDING if event.rated else scaled.resolution[marker] / 2
            levels[index] = (event.level - scaled.centre[marker]) / scaled.unit[marker] - margin
    # A resample can lack a biomarker altogether.
    design = new_design(kinds, markers, np.nan_to_num(levels), training.schedule is not None)
    return new_pool(scaled, design, training.groups, training.subset, training.schedule)


def _staging(training: TrainingTable, fit: JointFit) -> Staging:
    ensemble = summaries.new_ensemble(fit, float(training.visits.years.max()))
    return training.staging(ensemble, fit.orders, fit.weights.mean(axis=0))


@dataclass(repr=False, eq=False)
class JointEventBasedModel(OrderModel):
    """Fits distributions, event times and the groups' stages together, on many resamples.

    It can fit every visit of each subject, and then gives `years_` and `forecast`. It can do
    without diagnoses, if directions, levels or repeat visits say which way the disease runs.

    Parameters
    ----------
    control, patient, directions, check_units, n_jobs, random_state
        As for `EventBasedModel`.
    biomarkers : list or dict, optional
        As for `EventBasedModel`. A column's steps may also hold `levels`, in its own units and
        from mild to severe, or `z_levels`, in the controls' SDs. Each level is then an event.
    n_subtypes : int or "auto"
        How many orders the cohort holds, up to 8. "auto" adds one for as long as the fit to
        held-out subjects clearly gains.
    max_draws : int, optional
        It draws at most four times as many resamples.

    Attributes
    ----------
    order_, summary_, precedence_, evidence_, ...
        Those of `EventBasedModel`, but for `mixtures_` and `mcmc_variance_`. `diagnostics_` has
        each event's Monte Carlo error.
    event_times_, years_
        Each event's time on the scale of progress and, from repeat visits, in years after the
        first dated event. Both have 90% intervals.
    subtypes_
        The largest first. Each has `share_` and `share_interval_`, and its own `order_`,
        `summary_`, `years_` and their kin, which a model with several subtypes itself lacks.
    agreement_
        How far two random halves of the cohort find each subtype alike.

    Examples
    --------
    >>> import ebmlib
    >>> X, diagnosis, _ = ebmlib.toy_cohort(n_events=3)
    >>> steps = {"marker_1": {}, "marker_3": {"z_levels": [2]}}
    >>> ebmlib.JointEventBasedModel(biomarkers=steps, max_draws=3).fit(X, diagnosis).order_
    ['marker_1', 'marker_3:1']
    """

    kind = "joint"

    n_subtypes: int | str = field(default=1, kw_only=True)

    @property
    def _count(self) -> int | None:
        return None if self.n_subtypes == "auto" else int(self.n_subtypes)

    def _check(self, checked: TrainingTable) -> TrainingTable:
        if (count := self.n_subtypes) == "auto":
            return checked
        if not pd.api.types.is_integer(count) or not 1 <= int(count) <= MAX_SUBTYPES:
            raise InputError(f"n_subtypes is 'auto' or a whole number from 1 to {MAX_SUBTYPES}.")
        n_events = sum(len(own.levels + own.z_levels) or 1 for own in checked.recipes)
        n_cases = np.sum(checked.subset[checked.firsts] & (checked.worst != CONTROL))
        if int(count) > (most := most_subtypes(int(n_cases), n_events)):
            raise InputError(
                f"The data can hold {most} subtype(s) at most, not {count}. Each needs "
                f"{FEWEST_PER_SUBTYPE} subjects who aren't controls, and an order of its own of "
                f"the {n_events} events. Ask for fewer, or for 'auto'."
            )
        return checked

    def refit(self, training: TrainingTable, seed: int) -> Staging:
        return _staging(training, fit_quickly(_pool(training), seed, self._count))

    def _learn(self, training: TrainingTable, seed: int) -> Estimate:
        pool, scaled = _pool(training), training.scaled
        most = _RESAMPLES_PER_DRAW * max(self.max_draws, 3) if self.max_draws else MOST_RESAMPLES
        fit = fit_joint(pool, seed, self._count, self.n_jobs, most)
        staging, owners = _staging(training, fit), pool.design.owners

        # A biomarker that never changes fits as well as one that changes after everyone seen.
        # So it is put anywhere, in as many resamples as it is likely to be noise.
        separation = changes(scaled, training.schedule)
        weak = (separation < SEPARATION_Z)[owners]
        rng, noise = np.random.default_rng(seed), chance_of_noise(separation, len(training.firsts))
        lots = rng.permutation(len(fit.fits)) + 0.5
        pairs = zip(fit.draws, lots, strict=True)
        drawn = [scatter(own, (lot < noise * len(lots))[owners], rng) for own, lot in pairs]
        # Each biomarker's levels then rise through the places that they hold.
        draws = positions(np.argsort(owners[np.array(drawn)], kind="stable")).swapaxes(0, 1)
        years: Any = [None] * len(draws)
        if visits := training.schedule:  # in which the subgroup must clearly move on
            z = trend(scaled.values[:, training.subset], visits.take(training.subset))
            recovers = (z < -SEPARATION_Z)[owners]  # then follow-up contradicts any date for it
            datable = ~weak & ~recovers
            years = summaries.event_years(fit, datable & (z.sum() / len(z) ** 0.5 >= SEPARATION_Z))
        courses = zip(draws, fit.weights.T, years, fit.errors, strict=True)
        log_ratio = staging.distributions.log_ratio(scaled.values[:, pool.parts[0]])
        log_ratio[weak] = 0
        free = (owners[:, None] != owners) & np.outer(~weak, ~weak)
        return Estimate(
            staging=staging,
            subtypes=[Course.of(*own[:3], monte_carlo_error=own[3]) for own in courses],
            separation=separation,
            converged=fit.converged,
            has_order=not shows_no_order(fit.evidence) or summaries.has_sure_pair(fit.times, free),
            misfit_share=misfit_share(conformity_to_any(log_ratio, staging.orders, staging.shares)),
            evidence=fit.evidence,
            agreement=summaries.agreement(fit, seed),
        )

    def stage(self, X: Any, *, subject: Any = None, years: Any = None) -> pd.DataFrame:
        """Stage each row, alone or from that subject's rows up to and including it.

        Parameters
        ----------
        X : DataFrame, array or dict
            Raw values, as for `EventBasedModel.stage`.
        subject, years : array, optional
            Whose visit each row is, and its time in years, on any clock. They count only if the
            model saw repeat visits.

        Returns
        -------
        DataFrame
            The columns of `EventBasedModel.stage`, the likeliest `subtype` and its
            `subtype_probability`.

        Examples
        --------
        >>> import ebmlib
        >>> X, y, _ = ebmlib.toy_cohort(n_events=3)
        >>> model = ebmlib.JointEventBasedModel(max_draws=3).fit(X, y)
        >>> model.stage({"marker_1": 3.0, "marker_2": 3.0, "marker_3": -1.0})[["stage", "subtype"]]
           stage  subtype
        0      2        1
        """
        histories = None if subject is None and years is None else read_histories(X, subject, years)
        return self._learned.staging.stages(self._to_stage(X), self.n_jobs, histories=histories)

    def forecast(self, X: Any, *, subject: Any, years: Any) -> dict[str, pd.DataFrame]:
        """Forecast each row from that subject's earlier rows. A blank row asks about the future.

        It takes a model that saw repeat visits, and reaches up to twice their longest follow-up.

        Parameters
        ----------
        X : DataFrame or array
            Raw values, with a row for each visit.
        subject, years : array
            Whose visit each row is, and its time in years, on any clock.

        Returns
        -------
        dict of DataFrame
            "median", "low" and "high" have each biomarker in raw units, with its 90% interval.
            If the fit had diagnoses, "risk" has the chance of each diagnosis or worse by then.
            All have X's index.

        Examples
        --------
        >>> import ebmlib
        >>> X, y, stage = ebmlib.toy_cohort(n_subjects=120, n_events=3)
        >>> turn = stage.argsort().argsort()  # neighbours in stage stand for one person's visits
        >>> visits = {"subject": turn // 60 * 30 + turn % 30, "years": turn % 60 // 30}
        >>> model = ebmlib.JointEventBasedModel(max_draws=3).fit(X, y, **visits)
        >>> asked = X[:1].reindex([0, 1])
        >>> ahead = model.forecast(asked, subject=["A", "A"], years=[0, 2])
        >>> list(ahead), list(ahead["risk"])
        (['median', 'low', 'high', 'risk'], ['MCI', 'AD'])
        """
        return forecast(self._learned, self._to_stage(X), read_histories(X, subject, years))

    def subtype_probabilities(self, X: Any) -> pd.DataFrame:
        """The probability of each subtype.

        Parameters
        ----------
        X : DataFrame, array or dict
            Raw values, as for `stage`.

        Returns
        -------
        DataFrame
            A column for each subtype, from 1. Someone too early or too late to show one gets
            about the subtypes' shares.

        Examples
        --------
        >>> import ebmlib
        >>> X, y, _ = ebmlib.toy_cohort(n_events=3)
        >>> X[::3] = X[::3].to_numpy()[:, ::-1]  # a third follow the reverse order
        >>> model = ebmlib.JointEventBasedModel(n_subtypes=2, max_draws=3).fit(X, y)
        >>> model.subtype_probabilities({"marker_1": 4, "marker_2": -1, "marker_3": -1}).round()
        subtype    1    2
        0        1.0  0.0
        """
        table, staging = self._to_stage(X), self._learned.staging
        chances = by_chunk(staging.subtype_posterior, staging.scaled(table), self.n_jobs)
        numbers = pd.RangeIndex(1, len(chances) + 1, name="subtype")
        return pd.DataFrame(chances.T, table.index, numbers)

    @property
    def agreement_(self) -> pd.DataFrame:
        """How far two random halves of the cohort, fitted apart, find each subtype alike.

        It gives the Kendall distance between their orders, and the correlation between the
        probabilities that they give to the subjects. With one order, it has no rows.
        """
        columns = ["kendall_distance", "correlation"]
        table = pd.DataFrame(self._learned.agreement, columns=columns, dtype=float, copy=True)
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="subtype"))
