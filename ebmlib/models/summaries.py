"""What a fitted model reports, as attributes under the biomarkers' names."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ebmlib.core.orders import central_interval, positional_variance, precedence
from ebmlib.core.scaling import SEPARATION_Z
from ebmlib.models.learned import Learned, Source
from ebmlib.models.preprocessing import Recipe
from ebmlib.models.units import Ranges


def diagram(orders: np.ndarray, names: list[Any], rows: list[Any]) -> pd.DataFrame:
    """The positional variance of orders of indices into `names`, with its rows as in `rows`."""
    return _labelled(positional_variance(orders), names).loc[rows]


def _labelled(shares: np.ndarray, names: list[Any]) -> pd.DataFrame:
    positions = pd.RangeIndex(1, len(names) + 1, name="position")
    return pd.DataFrame(shares, pd.Index(names, name="biomarker"), positions)


class Summaries(BaseEstimator):
    _result: Learned

    def __sklearn_is_fitted__(self) -> bool:
        return "_result" in vars(self)

    @property
    def _learned(self) -> Learned:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._result

    @property
    def order_(self) -> list[Any]:
        """The biomarkers' names, first event first."""
        names = self._learned.names
        return [names[event] for event in self._learned.staging.order]

    def _by_event(self, **columns: Any) -> pd.DataFrame:
        return pd.DataFrame(columns, pd.Index(self._learned.names, name="biomarker")).loc[
            self.order_
        ]

    @property
    def positional_variance_(self) -> pd.DataFrame:
        """P(event is at position), with rows in `order_` and columns 1 to N."""
        return self._diagram(self._learned.positional_variance)

    def _diagram(self, shares: np.ndarray) -> pd.DataFrame:
        return _labelled(shares, self._learned.names).loc[self.order_]

    @property
    def evidence_(self) -> pd.DataFrame:
        """Held-out log-likelihood per subject with no order, when all change at once, and with one.

        It has no rows for a model saved in format 1.
        """
        rows = self._learned.evidence
        table = pd.DataFrame(
            rows, columns=["log_likelihood", "gain", "gain_se"], dtype=float, copy=True
        )
        table.iloc[:1, 1:] = np.nan
        return table.rename_axis("orders")

    @property
    def misfit_share_(self) -> float | None:
        """The share of subjects who clearly contradict the order. None in a format 1 model."""
        return self._learned.misfit_share

    @property
    def precedence_(self) -> pd.DataFrame:
        """P(the row's event comes before the column's)."""
        names = self._learned.names
        return pd.DataFrame(precedence(self._learned.orders), names, names).loc[
            self.order_, self.order_
        ]

    @property
    def diagnostics_(self) -> pd.DataFrame:
        """R-hat and effective sample size of each event's position."""
        return self._by_event(rhat=self._learned.rhat, ess=self._learned.ess)

    @property
    def summary_(self) -> pd.DataFrame:
        """Each event's position with its 90% interval, its direction and its flags."""
        fitted = self._learned
        low, high = central_interval(fitted.positional_variance.T)
        position = np.argsort(fitted.staging.order)
        return self._by_event(
            position=position + 1,
            position_low=np.minimum(low, position) + 1,
            position_high=np.maximum(high, position) + 1,
            direction=np.where(
                fitted.staging.unit * fitted.staging.distributions.signs > 0, "up", "down"
            ),
            separates=fitted.separation >= SEPARATION_Z,
            n_outlying=fitted.n_wild,
        )

    @property
    def draws_(self) -> np.ndarray:
        """Up to 1,000 sampled orders as (draws, events), of indices into `order_`."""
        return np.argsort(self._learned.staging.order)[self._learned.orders]

    @property
    def recipes_(self) -> list[Recipe]:
        """Each biomarker's preprocessing, with its fitted adjustment."""
        return self._learned.staging.recipes

    @property
    def ranges_(self) -> Ranges:
        """An outline of each numeric input, against which new values are checked."""
        return self._learned.ranges

    @property
    def source_(self) -> Source | None:
        """The study that the model was fitted from, if any."""
        return self._learned.source

    @property
    def synthetic_(self) -> bool:
        """Whether the model was fitted from a synthetic study."""
        return self._learned.synthetic

    @property
    def thresholds_(self) -> dict[str, int]:
        """The stage from which each yes-or-no call was best made in the training cohort."""
        return self._learned.thresholds

    @property
    def converged_(self) -> bool:
        return self._learned.converged

    @property
    def warnings_(self) -> list[str]:
        return self._learned.warnings

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self._learned.columns, object)

    @property
    def n_features_in_(self) -> int:
        return len(self._learned.columns)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return dict(super()._repr_mimebundle_(**options))
        title = f"{type(self).__name__}, fitted on {self._learned.n_subjects} subjects"
        table = self.summary_.join(self.diagnostics_).round({"rhat": 3, "ess": 0})
        cautions = "".join(f"<p>{escape(message)}</p>" for message in self.warnings_)
        return {
            "text/plain": "\n".join([title, table.to_string(), *self.warnings_]),
            "text/html": f"<p><b>{title}</b></p>{table.to_html(max_rows=60)}{cautions}",
        }
