"""All that a fit has learned, and how it is applied to new rows. No scikit-learn is loaded here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import Problems
from ebmlib.joint.posterior import Posterior
from ebmlib.likelihood import conformity
from ebmlib.mixtures import Mixtures
from ebmlib.plausibility import MANY_ROWS, Range, in_other_units
from ebmlib.preprocessing import Recipe, as_table, match_columns, numbers
from ebmlib.work import run_all

_CELLS_PER_TASK = 400_000


@dataclass(frozen=True)
class Staging:
    """What it takes to stage a row. Biomarkers are in the order of `recipes` throughout."""

    recipes: list[Recipe]
    centre: np.ndarray
    unit: np.ndarray
    distributions: Mixtures | Posterior
    order: np.ndarray

    def preprocess(self, table: pd.DataFrame, strict: bool = True) -> np.ndarray:
        """The biomarkers as (biomarkers, subjects)."""
        values, problems = np.empty((len(self.recipes), len(table))), Problems()
        for row, recipe in zip(values, self.recipes, strict=True):
            with problems.gather():
                row[:] = recipe.apply(table, strict)
        problems.check()
        return values

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values - self.centre[:, None]) / self.unit[:, None])

    def _by_chunk(
        self, task: Callable[[np.ndarray], np.ndarray], values: np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        """`task` on scaled chunks of subjects, with NaN for those who have no measurement."""
        chunks = np.array_split(values, values.size // _CELLS_PER_TASK + 1, axis=1)
        many = len(chunks) > 1
        pieces = run_all(
            lambda chunk: task(self.scaled(chunk)), chunks, n_jobs if many else 1, "Staging" * many
        )
        result = np.concatenate(pieces, axis=-1)
        result[..., np.isnan(values).all(axis=0)] = np.nan
        return result

    def posterior(self, values: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """P(stage) as (subjects, stages)."""
        return self._by_chunk(
            lambda scaled: self.distributions.stage_posterior(scaled, self.order), values, n_jobs
        ).T

    def log_density(
        self, values: np.ndarray, table: pd.DataFrame, n_jobs: int | None
    ) -> np.ndarray:
        """Each subject's log-likelihood, in the units of the raw columns."""
        total = self._by_chunk(
            lambda scaled: self.distributions.log_density(scaled, self.order), values, n_jobs
        )
        for row, recipe, unit in zip(values, self.recipes, self.unit, strict=True):
            total += np.where(np.isnan(row), 0, recipe.log_jacobian(table) - np.log(abs(unit)))
        return total

    def _summarise(self, scaled: np.ndarray) -> np.ndarray:
        posterior = self.distributions.stage_posterior(scaled, self.order)
        stage, cumulative = self.distributions.point_stage(posterior), posterior.cumsum(axis=0)
        low = np.minimum(np.count_nonzero(cumulative < 0.05, axis=0), stage)
        high = np.maximum(np.count_nonzero(cumulative < 0.95, axis=0), stage)
        follows = conformity(self.distributions.log_ratio(scaled), self.order)
        return np.stack([stage, low, high, follows])

    def stages(self, values: np.ndarray, n_jobs: int | None = 1) -> pd.DataFrame:
        """Each subject's stage, its 90% interval, the biomarkers observed and the conformity."""
        stage, low, high, follows = self._by_chunk(self._summarise, values, n_jobs)
        whole = {"stage": stage, "stage_low": low, "stage_high": high}
        return pd.DataFrame(
            {name: pd.array(column, dtype="Int64") for name, column in whole.items()}
            | {"n_observed": np.count_nonzero(~np.isnan(values), axis=0), "conformity": follows}
        )


@dataclass(frozen=True)
class Fitted:
    """What a model file holds. None of it is a subject's row."""

    kind: str  # "paper" or "joint"
    settings: dict[str, Any]  # the estimator's parameters
    columns: list[Any]  # the inputs, in the order that an array must have them
    staging: Staging
    ranges: list[tuple[Any, Range]]
    orders: np.ndarray  # up to 1,000 posterior draws
    positional_variance: np.ndarray
    rhat: np.ndarray
    ess: np.ndarray
    converged: bool
    n_wild: np.ndarray
    separation: np.ndarray
    n_subjects: int
    warnings: list[str]
    study: dict[str, Any] | None = None  # how the study's table was read, to read new ones alike

    @property
    def names(self) -> list[Any]:
        return [recipe.column for recipe in self.staging.recipes]

    def inputs(self, X: Any, check_units: bool = True) -> pd.DataFrame:
        """The model's columns from a DataFrame, by name, or from an array, by position."""
        table = match_columns(as_table(X, self.columns), self.columns)
        if check_units:
            # Without a study, a handful of values may well be someone asking "what if?".
            self.check_units(table, however_few=self.study is not None)
        return table

    def check_units(self, table: pd.DataFrame, however_few: bool) -> None:
        problems = Problems()
        for name, usual in self.ranges:
            with problems.gather():
                values = numbers(table, name)
                enough = however_few or len(pd.unique(values[:5000])) >= MANY_ROWS
                if enough and in_other_units(values, usual):
                    problems.add(
                        f"Column {name!r} seems to be in other units: its median is "
                        f"{np.nanmedian(values):.4g}, while the training values mostly lay between "
                        f"{usual.low:.4g} and {usual.high:.4g}. Convert it. If it is right as it "
                        "is, use --trust-units (check_units=False in Python)."
                    )
        problems.check()
