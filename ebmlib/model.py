"""The two estimators, in scikit-learn's manner."""

import warnings
from collections.abc import Mapping, Sequence
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ebmlib import mcmc
from ebmlib.diagnostics import Samples
from ebmlib.errors import FitWarning, InputError, quoted
from ebmlib.fitted import Fitted, Staging
from ebmlib.joint import sampler
from ebmlib.joint.posterior import Posterior
from ebmlib.mixtures import Mixtures, fit_mixtures
from ebmlib.moves import prepare_ratios
from ebmlib.ordering import positional_variance, precedence, scatter, search
from ebmlib.scaling import SEPARATION_Z, WILD_SPREADS, Scaled, scale
from ebmlib.storage import read_model, write_model
from ebmlib.training import Training, check_training
from ebmlib.work import Seed, draw_seed

Learned = tuple[Mixtures | Posterior, np.ndarray, Samples | None]
Biomarkers = Mapping[Any, Mapping[str, Any]] | Sequence[Any] | None


def diagram(orders: np.ndarray, names: list[Any], rows: list[Any]) -> pd.DataFrame:
    """The positional variance of orders of indices into `names`, with its rows as in `rows`."""
    return _labelled(positional_variance(orders), names).loc[rows]


def _labelled(shares: np.ndarray, names: list[Any]) -> pd.DataFrame:
    positions = pd.RangeIndex(1, len(names) + 1, name="position")
    return pd.DataFrame(shares, pd.Index(names, name="biomarker"), positions)


def _cautions(
    kind: str, names: np.ndarray, scaled: Scaled, samples: Samples, n_empty: int
) -> list[str]:
    found = []
    if n_empty:
        found.append(f"{n_empty} subjects have no measurement, so they get no stage.")
    for name, count in zip(names[scaled.n_wild > 0], scaled.n_wild[scaled.n_wild > 0], strict=True):
        found.append(
            f"{name!r} has {count} outlying value(s), over {WILD_SPREADS} spreads from both groups. "
            "They are left out of the fit, but staged. Check them for typing errors."
        )
    if (weak := scaled.separation < SEPARATION_Z).any():
        found.append(
            f"{quoted(names[weak])}: does not clearly separate patients from controls, so its "
            "place in the order says little."
        )
    if not samples.converged:
        found.append(
            f"The {kind} model's sampler reached its cap, with {samples.orders.shape[1]} draws per chain, without "
            f"converging (R-hat {samples.rhat.max():.3f}, ESS {samples.ess.min():.0f}, slowest for "
            f"{names[samples.ess.argmin()]!r}). Take the uncertainty as rough, or raise max_draws."
        )
    return found


class OrderModel(BaseEstimator):
    """What both models share: input, staging, results and storage."""

    kind: ClassVar[str]
    control: Any
    patient: Any
    directions: Any
    biomarkers: Biomarkers
    check_units: bool
    n_jobs: int | None
    random_state: Seed

    def _learn(self, scaled: Scaled, training: Training, seed: int, thorough: bool) -> Learned:
        raise NotImplementedError

    def training(self, X: Any, diagnosis: Any, subset: Any = None) -> Training:
        """The checked and preprocessed table, from which `bootstrap` and others refit."""
        return check_training(
            X, diagnosis, subset, self.control, self.patient, self.directions, self.biomarkers
        )

    def refit(self, training: Training, seed: int) -> Staging:
        """Distributions and order from `training`, without the sampling that intervals need."""
        scaled = scale(training.values, training.groups, training.directions)
        distributions, order, _ = self._learn(scaled, training, seed, thorough=False)
        return Staging(training.recipes, scaled.centre, scaled.unit, distributions, order)

    def fit(self, X: Any, diagnosis: Any, subset: Any = None) -> Self:
        """Learn the distributions from all rows, and the order from the rows in `subset`."""
        training = self.training(X, diagnosis, subset)
        scaled = scale(training.values, training.groups, training.directions)
        seed = draw_seed(self.random_state)
        distributions, order, samples = self._learn(scaled, training, seed, thorough=True)
        assert samples is not None
        names = np.array([recipe.column for recipe in training.recipes], object)
        orders = samples.orders.reshape(-1, len(names))
        settings = self.get_params()
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        settings["directions"] = (
            self.directions if self.directions is None else self._stated(training)
        )
        self.fitted_ = Fitted(
            kind=self.kind,
            settings=settings,
            columns=list(training.table.columns),
            staging=Staging(training.recipes, scaled.centre, scaled.unit, distributions, order),
            ranges=training.ranges(),
            orders=orders[:: -(-len(orders) // 1000)],
            positional_variance=positional_variance(orders),
            rhat=np.minimum(samples.rhat, 1e6),
            ess=samples.ess,
            converged=samples.converged,
            n_wild=scaled.n_wild,
            separation=scaled.separation,
            n_subjects=int(training.subset.sum()),
            warnings=_cautions(self.kind, names, scaled, samples, len(X) - len(training.rows)),
        )
        for message in self.warnings_:
            warnings.warn(message, FitWarning, stacklevel=2)
        return self

    def _stated(self, training: Training) -> Any:
        """The stated directions in a form that JSON keeps: by name, or by position."""
        signs = {
            recipe.column: int(sign)
            for recipe, sign in zip(training.recipes, training.directions, strict=True)
        }
        words = {name: "up" if sign > 0 else "down" for name, sign in signs.items() if sign}
        if all(isinstance(name, str) for name in words):
            return words
        return [words.get(name) for name in training.table.columns if name in signs]

    @property
    def _fitted(self) -> Fitted:
        if "fitted_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.fitted_

    @property
    def order_(self) -> list[Any]:
        """The biomarkers' names, first event first."""
        names = self._fitted.names
        return [names[event] for event in self._fitted.staging.order]

    def _by_event(self, **columns: Any) -> pd.DataFrame:
        return pd.DataFrame(columns, pd.Index(self._fitted.names, name="biomarker")).loc[
            self.order_
        ]

    @property
    def positional_variance_(self) -> pd.DataFrame:
        """P(event is at position), with rows in `order_` and columns 1 to N."""
        return _labelled(self._fitted.positional_variance, self._fitted.names).loc[self.order_]

    @property
    def precedence_(self) -> pd.DataFrame:
        """P(the row's event comes before the column's)."""
        names = self._fitted.names
        return pd.DataFrame(precedence(self._fitted.orders), names, names).loc[
            self.order_, self.order_
        ]

    @property
    def diagnostics_(self) -> pd.DataFrame:
        """R-hat and effective sample size of each event's position."""
        return self._by_event(rhat=self._fitted.rhat, ess=self._fitted.ess)

    @property
    def summary_(self) -> pd.DataFrame:
        """Each event's position with its 90% interval, its direction and its flags."""
        fitted = self._fitted
        cumulative = fitted.positional_variance.cumsum(axis=1)
        return self._by_event(
            position=np.argsort(fitted.staging.order) + 1,
            position_low=(cumulative < 0.05).sum(axis=1) + 1,
            position_high=(cumulative < 0.95).sum(axis=1) + 1,
            direction=np.where(
                fitted.staging.unit * fitted.staging.distributions.signs > 0, "up", "down"
            ),
            separates=fitted.separation >= SEPARATION_Z,
            n_outlying=fitted.n_wild,
        )

    @property
    def converged_(self) -> bool:
        return self._fitted.converged

    @property
    def warnings_(self) -> list[str]:
        return self._fitted.warnings

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self._fitted.columns, object)

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.columns)

    def _values(self, X: Any) -> tuple[np.ndarray, pd.DataFrame]:
        table = self._fitted.inputs(X, self.check_units)
        return self._fitted.staging.preprocess(table), table

    def preprocess(self, X: Any) -> pd.DataFrame:
        """The biomarkers after division, logarithm and adjustment, in `order_`."""
        values, table = self._values(X)
        return pd.DataFrame(values.T, table.index, self._fitted.names)[self.order_]

    def stage(self, X: Any) -> pd.DataFrame:
        """Each row's stage, its 90% interval, the biomarkers observed and its conformity."""
        values, table = self._values(X)
        return self._fitted.staging.stages(values, self.n_jobs).set_axis(table.index)

    def predict(self, X: Any) -> np.ndarray:
        """Stages from 0 to N. If a row has no measurement, they are floats and its own is NaN."""
        stage = self.stage(X)["stage"]
        return np.asarray(
            stage.to_numpy(float, na_value=np.nan) if stage.hasnans else stage.to_numpy(int)
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """P(stage) as (subjects, N + 1)."""
        return self._fitted.staging.posterior(self._values(X)[0], self.n_jobs)

    def conformity(self, X: Any) -> np.ndarray:
        """Log evidence that a row follows the order, against events that happen independently."""
        return np.asarray(self.stage(X)["conformity"])

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood, in the units of its raw columns."""
        return self._fitted.staging.log_density(*self._values(X), self.n_jobs)

    def score(self, X: Any, diagnosis: Any = None) -> float:
        """The mean log-likelihood per row. The diagnosis is not used."""
        return float(np.nanmean(self.score_samples(X)))

    def save(self, path: str | PathLike[str]) -> None:
        write_model(self._fitted, Path(path))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if "fitted_" not in vars(self):
            return dict(super()._repr_mimebundle_(**options))
        title = f"{type(self).__name__}, fitted on {self._fitted.n_subjects} subjects"
        table = self.summary_.join(self.diagnostics_).round({"rhat": 3, "ess": 0})
        cautions = "".join(f"<p>{escape(message)}</p>" for message in self.warnings_)
        return {
            "text/plain": "\n".join([title, table.to_string(), *self.warnings_]),
            "text/html": f"<p><b>{title}</b></p>{table.to_html(max_rows=60)}{cautions}",
        }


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
