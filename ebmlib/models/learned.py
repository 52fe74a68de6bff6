"""All that a fit has learned. No scikit-learn is loaded here, so `ebm stage` starts quickly."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.models.forecasts import Outlook
from ebmlib.models.inputs import as_table, has_names, match_columns
from ebmlib.models.staging import Staging
from ebmlib.models.units import check_columns
from ebmlib.readers.plausibility import Range
from ebmlib.readers.visits import Layout


class Estimate(NamedTuple):
    """What a model learns from a training table. A quick refit gives only the first two."""

    distributions: Any  # as `Staging` takes them
    orders: np.ndarray  # (subtypes, events)
    draws: np.ndarray | None = None  # (draws, subtypes, events): the orders behind the intervals
    diagnostics: Mapping[str, np.ndarray] = {}  # each (subtypes, events)
    unconverged: str = ""  # a caution, if the fit is so
    mcmc_orders: np.ndarray | None = None  # where the draws aren't these
    separation: np.ndarray | None = None  # how surely each biomarker changes, as a z
    has_order: bool = True
    years: np.ndarray | None = None  # (subtypes, 3, events)
    evidence: np.ndarray | None = None
    misfit_share: float | None = None
    shares: np.ndarray | None = None  # (resamples, subtypes), where there are several
    agreement: np.ndarray | None = None


@dataclass(frozen=True)
class Source:
    """The study that a model was fitted from, and how its table was read, to read others alike."""

    name: str
    subgroup: str
    synthetic: bool
    layout: Layout
    adni: dict[str, Any] | None
    controls: list[Any] = field(default_factory=list)  # their labels; older files lack them
    n_wild: dict[str, int] = field(default_factory=dict)  # blanked on reading; for the fit only
    group_names: dict[str, str] = field(default_factory=dict)  # for the fit only
    fit_visit: str | None = None  # "baseline", "worst" or "all"; older files lack it
    sketch: str | None = None  # of the cohort as a whole, if the fit saw later visits
    biomarkers: dict[str, dict[str, Any]] = field(default_factory=dict)  # label, unit and region


@dataclass(frozen=True)
class Course:
    """How sure one subtype's order is. The order itself is in `Staging`."""

    orders: np.ndarray  # up to 1,000 draws or resamples
    positional_variance: np.ndarray
    diagnostics: dict[str, list[float]]  # for each event
    share_interval: list[float]
    years: list[list[float | None]] | None  # each event's, their lows and their highs


@dataclass(frozen=True)
class Learned:
    """What a model file holds. None of it is a subject's row."""

    kind: str  # "paper" or "joint"
    settings: dict[str, Any]  # the estimator's parameters
    columns: list[Any]  # the inputs, in the order that an array must have them
    staging: Staging
    ranges: list[tuple[Any, Range]]
    subtypes: list[Course]  # the largest first
    mcmc_variance: np.ndarray | None  # the sampler's own, where the one above is from resamples
    evidence: np.ndarray | None  # for 0, 1, ... orders: held-out fit, its gain, and that gain's SE
    misfit_share: float | None  # of subjects who clearly contradict the order
    agreement: np.ndarray | None  # (subtypes, 2): between halves, in their orders and members
    has_order: bool  # whether anything of an order is established
    outlook: Outlook | None  # if the fit saw repeat visits
    converged: bool
    n_wild: np.ndarray
    separation: np.ndarray
    n_subjects: int
    warnings: list[str]
    source: Source | None
    thresholds: dict[
        str, int
    ]  # the stage that best made each yes-or-no call in the training cohort

    @property
    def synthetic(self) -> bool:
        return bool(self.source and self.source.synthetic)

    @property
    def names(self) -> list[Any]:
        return [recipe.column for recipe in self.staging.recipes]

    @property
    def event_names(self) -> list[Any]:
        return [event.name for event in self.staging.events]

    def inputs(self, X: Any, check_units: bool = True) -> pd.DataFrame:
        """The model's columns from a DataFrame, by name, or from an array, by position."""
        table = as_table(X, self.columns)
        named = has_names(table.columns) and not isinstance(X, np.ndarray | list)
        if named != has_names(self.columns) and table.shape[1] == len(self.columns):
            fitted, given = ("without", "has") if named else ("with", "lacks")
            warnings.warn(
                f"X {given} feature names, but the model was fitted {fitted} feature names, so "
                "columns are matched by position.",
                stacklevel=5,
            )
            table = table.set_axis(self.columns, axis=1)
        table = match_columns(table, self.columns)
        if check_units:
            check_columns(table, self.ranges, from_study=self.source is not None)
        return table
