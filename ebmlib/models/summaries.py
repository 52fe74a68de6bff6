"""What a fitted model reports, as attributes under the biomarkers' names."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ebmlib.core.orders import positional_variance
from ebmlib.errors import SeveralOrdersError
from ebmlib.models.inputs import has_names
from ebmlib.models.learned import Learned, Source
from ebmlib.models.preprocessing import Recipe
from ebmlib.models.subtype import Subtype, labelled
from ebmlib.models.units import Ranges


def diagram(orders: np.ndarray, names: list[Any], rows: list[Any]) -> pd.DataFrame:
    """The positional variance of orders of indices into `names`, with its rows as in `rows`."""
    return labelled(positional_variance(orders), names).loc[rows]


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
    def subtypes_(self) -> list[Subtype]:
        """The largest first. Each has `share_`, and its own `order_`, `summary_` and their kin."""
        return [Subtype(self._learned, index) for index in range(len(self._learned.subtypes))]

    @property
    def _only(self) -> Subtype:
        first, *others = self.subtypes_
        if others:
            raise SeveralOrdersError(
                f"This model has {len(others) + 1} subtypes, each with its own order. Take one "
                "from subtypes_, as in model.subtypes_[0].order_."
            )
        return first

    @property
    def order_(self) -> list[Any]:
        """The events' names, first event first."""
        return self._only.order_

    @property
    def events_(self) -> pd.DataFrame:
        """Each event's biomarker, its level after preprocessing, and how that reads: "≤ 26"."""
        table = pd.DataFrame(self._learned.staging.events).set_index("name").rename_axis("event")
        return table.astype({"level": float}).iloc[self._learned.staging.order]

    @property
    def positional_variance_(self) -> pd.DataFrame:
        """P(event is at position), with rows in `order_` and columns 1 to N."""
        return self._only.positional_variance_

    @property
    def evidence_(self) -> pd.DataFrame:
        """Held-out log-likelihood per visit for each number of orders. 0 is all at once.

        Each gain is on the best of the rows above. It has no rows for a model saved in format 1.
        """
        rows = self._learned.evidence
        table = pd.DataFrame(
            rows, columns=["log_likelihood", "gain", "gain_se"], dtype=float, copy=True
        )
        table.iloc[:1, 1:] = np.nan
        return table.rename_axis("orders")

    @property
    def has_order_(self) -> bool:
        """False where the data establish nothing of an order, which is then a best guess."""
        return self._learned.has_order

    @property
    def misfit_share_(self) -> float | None:
        """The share of subjects who clearly contradict the order. None in a format 1 model."""
        return self._learned.misfit_share

    @property
    def precedence_(self) -> pd.DataFrame:
        """P(the row's event comes before the column's)."""
        return self._only.precedence_

    @property
    def diagnostics_(self) -> pd.DataFrame:
        """For each event: R-hat and ESS by MCMC, or the Monte Carlo error of the resamples."""
        return self._only.diagnostics_

    @property
    def summary_(self) -> pd.DataFrame:
        """Each event's position with its 90% interval, its direction and its flags."""
        return self._only.summary_

    @property
    def draws_(self) -> np.ndarray:
        """Up to 1,000 sampled orders as (draws, events), of indices into `order_`."""
        return self._only.draws_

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
        if not has_names(self._learned.columns):
            raise AttributeError("feature_names_in_ is defined only where all names are strings.")
        return np.array(self._learned.columns, object)

    @property
    def n_features_in_(self) -> int:
        return len(self._learned.columns)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return dict(super()._repr_mimebundle_(**options))
        title = f"{type(self).__name__}, fitted on {self._learned.n_subjects} subjects"
        tables = {
            f"{number} ({each.share_:.0%})": each.summary_.join(each.diagnostics_)
            for number, each in enumerate(self.subtypes_, 1)
        }
        table = pd.concat(tables, names=["subtype"]).round(3).round({"ess": 0})
        if len(tables) == 1:
            table = table.droplevel("subtype")
        cautions = "".join(f"<p>{escape(message)}</p>" for message in self.warnings_)
        return {
            "text/plain": "\n".join([title, table.to_string(), *self.warnings_]),
            "text/html": f"<p><b>{title}</b></p>{table.to_html(max_rows=60)}{cautions}",
        }
