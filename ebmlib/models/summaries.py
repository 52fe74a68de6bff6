"""What a fitted model reports, as attributes under the biomarkers' names."""

from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ebmlib.errors import SeveralOrdersError
from ebmlib.models.inputs import has_names
from ebmlib.models.learned import Learned
from ebmlib.models.subtype import OneOrder, Subtype


class Summaries(OneOrder, BaseEstimator):
    """A fitted model's attributes, beside those of its order.

    Attributes
    ----------
    subtypes_ : the largest first. Each has `share_`, and its own `order_` and its kin.
    has_order_ : False where the data establish nothing of an order, which is then a best guess.
    misfit_share_ : the share of subjects who clearly contradict the order. None in format 1.
    converged_, warnings_ : whether the fit converged, and the cautions that it raised.
    recipes_ : each biomarker's preprocessing, with its fitted adjustment.
    ranges_ : an outline of each numeric input, against which new values are checked.
    source_, synthetic_ : the study that it was fitted from, if any, and whether that is synthetic.
    thresholds_ : the stage from which each yes-or-no call was best made in the training cohort.
    """

    def adopt(self, learned: Learned) -> Self:
        """Become the fitted model that `learned` describes."""
        self._result = learned
        self.subtypes_ = [Subtype(learned, index) for index in range(len(learned.subtypes))]
        self.has_order_, self.misfit_share_ = learned.has_order, learned.misfit_share
        self.converged_, self.warnings_ = learned.converged, learned.warnings
        self.recipes_, self.ranges_ = learned.staging.recipes, learned.ranges
        self.source_, self.synthetic_ = learned.study, learned.synthetic
        self.thresholds_ = learned.thresholds
        self.n_features_in_ = len(learned.columns)
        return self

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not has_names(self._learned.columns):
            raise AttributeError("feature_names_in_ is defined only where all names are strings.")
        return np.array(self._learned.columns, object)

    @property
    def _learned(self) -> Learned:  # type: ignore[override]
        if "_result" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._result

    @property
    def _index(self) -> int:  # type: ignore[override]
        if (count := len(self._learned.subtypes)) > 1:
            raise SeveralOrdersError(
                f"This model has {count} subtypes, each with its own order. Take one from "
                "subtypes_, as in model.subtypes_[0].order_."
            )
        return 0

    @property
    def events_(self) -> pd.DataFrame:
        """Each event's biomarker, its level after preprocessing, and how that reads: "≤ 26"."""
        table = pd.DataFrame(self._learned.staging.events).set_index("name").rename_axis("event")
        return table.astype({"level": float}).iloc[self._learned.staging.order]

    @property
    def evidence_(self) -> pd.DataFrame:
        """Held-out log-likelihood per visit for each number of orders. 0 is all at once.

        Each gain is on the best of the rows above. It has no rows for a model saved in format 1.
        """
        columns = ["log_likelihood", "gain", "gain_se"]
        table = pd.DataFrame(self._learned.evidence, columns=columns, dtype=float, copy=True)
        table.iloc[:1, 1:] = np.nan
        return table.rename_axis("orders")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if "_result" not in vars(self):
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
