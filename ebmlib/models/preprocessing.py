"""From raw columns to biomarkers: division, logarithm, and adjustment by regression on controls."""

from collections.abc import Iterable, Mapping
from copy import replace
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.core.scaling import typical
from ebmlib.errors import InputError, Problems, quoted
from ebmlib.models.inputs import folded, numbers
from ebmlib.readers.identity import MIN_SHARING
from ebmlib.readers.names import fold_name, fold_text

STEPS = ("divide_by", "multiply_by", "log", "adjust_for")
LEVEL_KEYS = ("levels", "z_levels")  # these go beside the steps, but make events
COLUMN_LISTS = ("adjust_for", "amounts", "no_codes")


def terms_of(covariates: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The terms of a regression: a number as it is, and a flag for each category."""
    return {
        name: cells.astype(float).to_frame()
        if pd.api.types.is_numeric_dtype(cells)
        else pd.get_dummies(folded(cells), dtype=float)
        for name, cells in covariates.items()
    }


def regress(design: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Least squares without the odd control: the effects, the rows used and their residuals."""
    used = np.ones(len(values), bool)
    for last in (False, True):
        centred = design[used] - design[used].mean(axis=0)
        sds = np.where(np.ptp(centred, axis=0) == 0, np.inf, centred.std(axis=0))
        target = values[used] - values[used].mean()
        effects = np.linalg.lstsq(centred / sds, target, rcond=1e-10)[0] / sds
        residuals = target - centred @ effects
        if last or (used := typical(residuals)).all():
            break
    return effects, used, residuals


def _offsets_of(levels: Iterable[Any], offsets: dict[str, float]) -> list[float]:
    """Format 1 saved levels as they were spelled, so a level's own spelling wins."""
    by_meaning = {fold_text(level): offset for level, offset in offsets.items()}
    return [
        offsets.get(fold_name(level), by_meaning.get(fold_text(level), np.nan)) for level in levels
    ]


@dataclass(frozen=True)
class Recipe:
    """One biomarker's steps, in the order in which they are applied."""

    column: Any
    divide_by: str | None = None
    multiply_by: float = 1.0
    log: bool = False
    adjust_for: tuple[str, ...] = ()
    amounts: tuple[str, ...] = ()  # covariates whose numbers are known not to name sites
    no_codes: tuple[str, ...] = ()  # inputs that are known to hold no codes for missing
    slopes: dict[str, list[float]] = field(default_factory=dict)  # covariate: [slope, mean]
    offsets: dict[str, dict[str, float]] = field(default_factory=dict)  # covariate: level: offset
    control_mean: float | None = None  # that offsets are measured from; older files lack it
    control_sd: float | None = None  # after the adjustment
    strays: list[str] = field(default_factory=list)  # covariates with categories too rare to save
    new_sites: list[list[Any]] = field(default_factory=list)  # [covariate, level, its controls]

    @classmethod
    def from_steps(cls, column: Any, steps: Mapping[str, Any]) -> Recipe:
        known = list(dict.fromkeys([*STEPS, *LEVEL_KEYS, *COLUMN_LISTS]))
        if unknown := set(steps) - set(known):
            raise InputError(
                f"Unknown steps for {column!r}: {quoted(unknown)}. Use {quoted(known)}."
            )
        own = {key: steps[key] for key in STEPS if key in steps}
        own |= {key: tuple(steps.get(key, ())) for key in COLUMN_LISTS}
        return cls(column, **own)

    @property
    def inputs(self) -> list[Any]:
        return [self.column, *([self.divide_by] if self.divide_by else []), *self.adjust_for]

    def unadjusted(self, table: pd.DataFrame) -> np.ndarray:
        values = numbers(table, self.column, positive=self.log) * self.multiply_by
        if self.divide_by:
            values /= numbers(table, self.divide_by, positive=True)
        return np.log(values) if self.log else values

    def fit(self, controls: pd.DataFrame, strict: bool = True) -> Recipe:
        """Regress on the covariates among the controls. Numbers get slopes, and text offsets."""
        if not self.adjust_for:
            return self
        controls = controls.dropna(subset=self.inputs)
        values, terms = self.unadjusted(controls), terms_of(controls[list(self.adjust_for)])
        design = np.hstack(list(terms.values()))
        if len(design) < design.shape[1] + 3:
            if not strict:  # a resample or fold, which must not end the whole analysis
                return replace(self, slopes={}, offsets={})
            raise InputError(
                f"Too few controls ({len(design)}) to adjust {self.column!r} for "
                f"{quoted(self.adjust_for)}. Adjust for less, or merge small categories."
            )
        effects, used, residuals = regress(design, values)
        means = design[used].mean(axis=0)
        slopes, offsets, start = {}, {}, 0
        for name, term in terms.items():
            own = slice(start, start := start + term.shape[1])
            if pd.api.types.is_numeric_dtype(controls[name]):
                slopes[name] = [float(effects[own][0]), float(means[own][0])]
            else:
                centred = effects[own] - effects[own] @ means[own]
                offsets[name] = dict(zip(term.columns, centred.tolist(), strict=True))
        mean, sd = float(values[used].mean()), float(residuals.std(ddof=1))
        return replace(self, slopes=slopes, offsets=offsets, control_mean=mean, control_sd=sd)

    def with_offsets(self, found: Mapping[tuple[str, str], float]) -> Recipe:
        """With these offsets too, each under its covariate and category."""
        offsets = {name: dict(known) for name, known in self.offsets.items()}
        for (name, level), offset in found.items():
            offsets[name][level] = float(offset)
        return replace(self, offsets=offsets)

    def offsets_for(self, table: pd.DataFrame, name: str) -> np.ndarray:
        """Each row's offset for this covariate. NaN where its category is missing or unseen."""
        codes, levels = pd.factorize(table[name])
        return np.asarray(np.array([*_offsets_of(levels, self.offsets[name]), np.nan])[codes])

    def apply(self, table: pd.DataFrame, strict: bool = True) -> np.ndarray:
        """The biomarker's values. An unseen category is an error, or else gives a missing value."""
        values = self.unadjusted(table)
        for name, (slope, mean) in self.slopes.items():
            values -= slope * (numbers(table, name) - mean)
        for name, offsets in self.offsets.items():
            own = self.offsets_for(table, name)
            unseen = np.isnan(own) & table[name].notna().to_numpy() & ~np.isnan(values)
            # The training table's own strays weren't saved, so a few rows like them must pass.
            allowed = max(MIN_SHARING - 1, len(table) // 5) if name in self.strays else 0
            if strict and unseen.sum() > allowed:
                raise InputError(
                    f"Column {name!r}, row {table.index[unseen.argmax()]}: no control in the "
                    f"training data had {quoted(table[name][unseen].head(1))}, so values can't be "
                    f"adjusted for it. Known: {quoted(offsets)}. Fit with controls from there, or "
                    "leave those rows out. A saved model can take its offsets from controls "
                    "there, with --new-sites, or in Python with_new_sites."
                )
            values -= own
        return values

    def log_jacobian(self, table: pd.DataFrame) -> np.ndarray:
        """What turns a log density of the biomarker into one of its raw column."""
        if self.log:
            return -np.log(numbers(table, self.column))
        divisor = numbers(table, self.divide_by) if self.divide_by else np.ones(len(table))
        return np.asarray(np.log(self.multiply_by / divisor))

    def natural(self, values: np.ndarray) -> np.ndarray:
        """Biomarker values with the logarithm undone, as people read them."""
        return np.exp(values) if self.log else values


def preprocess(recipes: list[Recipe], table: pd.DataFrame, strict: bool = True) -> np.ndarray:
    """The biomarkers as (biomarkers, subjects)."""
    values, problems = np.empty((len(recipes), len(table))), Problems()
    for row, recipe in zip(values, recipes, strict=True):
        with problems.gather():
            row[:] = recipe.apply(table, strict)
    problems.check()
    return values
