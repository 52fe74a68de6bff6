"""What both models share, in scikit-learn's manner: input, results, staging and storage."""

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

from ebmlib.diagnostics import Samples
from ebmlib.errors import FitWarning, quoted
from ebmlib.fitted import Fitted, Staging
from ebmlib.joint.posterior import Posterior
from ebmlib.mixtures import Mixtures
from ebmlib.ordering import positional_variance, precedence
from ebmlib.scaling import SEPARATION_Z, WILD_SPREADS, Scaled, scale
from ebmlib.storage import write_model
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
            f"{name!r} has {count} outlying value(s), over {WILD_SPREADS} spreads from both "
            "groups. They are left out of the fit, but staged. Check them for typing errors."
        )
    if (weak := scaled.separation < SEPARATION_Z).any():
        subject = "This biomarker does" if weak.sum() == 1 else "These biomarkers do"
        found.append(
            f"{subject} not clearly separate patients from controls, so the order says little "
            f"about {'it' if weak.sum() == 1 else 'them'}: {quoted(names[weak])}."
        )
    if not samples.converged:
        found.append(
            f"The {kind} model's sampler reached its cap, with "
            f"{samples.orders.shape[1]} draws per chain, without "
            f"converging (R-hat {samples.rhat.max():.3f}, ESS {samples.ess.min():.0f}, slowest for "
            f"{names[samples.ess.argmin()]!r}). Take the uncertainty as rough, or raise max_draws."
        )
    return found


class OrderModel(BaseEstimator):
    """An event-based model. A subclass says how the distributions and the order are learned."""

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
