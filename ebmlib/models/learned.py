"""All that a fit has learned. No scikit-learn is loaded here, so `ebm stage` starts quickly."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.models import screening
from ebmlib.models.forecasts import Outlook
from ebmlib.models.inputs import as_table, has_names, match_columns
from ebmlib.models.staging import Staging
from ebmlib.readers.plausibility import Range
from ebmlib.readers.tables import Layout


class Estimate(NamedTuple):
    """What a model learns from a training table. A quick refit gives only the first two."""

    distributions: Any  # as `Staging` takes them
    orders: np.ndarray  # (subtypes, events)
    draws: np.ndarray | None = None  # (draws, subtypes, events): the orders behind the intervals
    diagnostics: Mapping[str, np.ndarray] = {}  # each (subtypes, events)
    unconverged: str = ""  # a caution, if the fit is so
    mcmc_variance: np.ndarray | None = None  # the sampler's own, where the draws are resamples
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
    n_wild: dict[str, int] = field(default_factory=dict)  # by column, blanked on reading
    group_names: dict[str, str] = field(default_factory=dict)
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
    study: Source | None
    thresholds: dict[str, int]  # the stage that best made each yes-or-no call in training

    @property
    def synthetic(self) -> bool:
        return bool(self.study and self.study.synthetic)

    @property
    def names(self) -> list[Any]:
        return [recipe.column for recipe in self.staging.recipes]

    @property
    def event_names(self) -> list[Any]:
        return [event.name for event in self.staging.events]

    @property
    def telling_stages(self) -> tuple[int, int]:
        """The first and last stage at which the subtypes clearly differ in what has happened."""
        happened = [course.positional_variance.cumsum(axis=1) for course in self.subtypes]
        gaps = np.ptp(happened, axis=0).max(axis=0)
        stages = np.flatnonzero(gaps >= gaps.max() / 2) + 1  # near ties in the orders don't count
        return int(stages[0]), int(stages[-1])

    def stage_table(self, about: pd.DataFrame, stages: pd.DataFrame) -> pd.DataFrame:
        """The columns of stages.csv. They follow the settings, whatever "auto" found."""
        table = pd.concat([about.reset_index(drop=True), stages.reset_index(drop=True)], axis=1)
        subtype = ["subtype", "subtype_probability"]
        if self.settings.get("n_subtypes", 1) == 1:
            table = table.drop(columns=subtype, errors="ignore")
        elif len(self.subtypes) > 1:
            first, last = self.telling_stages
            table[subtype] = table[subtype][table["stage"].isin(range(first, last + 1))]
        if "months" in table and table["months"].dtype == float:
            table["months"] = table["months"].convert_dtypes()  # whole ones are written so
        rounded = table.filter(["conformity", "progress", "subtype_probability"]).round(3)
        return table.assign(**rounded + 0.0)  # which turns -0.0 into 0.0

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
            # A handful of rows may be someone asking "what if?", and so pass.
            fewest = screening.SOME_ROWS if self.study else screening.MANY_ROWS
            screening.check_ranges(table, self.ranges, "set check_units=False", fewest)
        return table
