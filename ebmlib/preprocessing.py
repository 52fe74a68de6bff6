"""From raw columns to biomarkers: division, logarithm, and adjustment by regression on controls."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted

STEPS = ("divide_by", "multiply_by", "log", "adjust_for")


def fold_text(text: object) -> str:
    """The form in which names and labels are matched: case and stray spaces don't count."""
    if isinstance(text, float) and text.is_integer():
        text = int(text)
    visible = unicodedata.normalize("NFKC", str(text)).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(visible.split()).casefold()


def as_table(X: Any, columns: list[Any] | None = None) -> pd.DataFrame:
    """A DataFrame as it is; a Series or dict of one subject as a row; an array under `columns`."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series | dict):
        return pd.DataFrame([X])
    if np.ndim(X) != 2 or (columns and np.shape(X)[1] != len(columns)):
        width = len(columns) if columns else "biomarkers"
        raise InputError(f"X must be a DataFrame or an array of (subjects, {width}).")
    return pd.DataFrame(X, columns=columns)


def find_columns(header: Sequence[Any], wanted: Iterable[Any]) -> dict[Any, int]:
    """The position of each wanted name that the header holds. An exact match wins."""
    places, found = defaultdict(list), {}
    for place, name in enumerate(header):
        places[fold_text(name)].append(place)
    for name in wanted:
        loose = places[fold_text(name)]
        matches = [place for place in loose if header[place] == name] or loose
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
        if matches:
            found[name] = matches[0]
    return found


def match_columns(table: pd.DataFrame, wanted: Iterable[Any]) -> pd.DataFrame:
    """The wanted columns, under the wanted names."""
    names = list(dict.fromkeys(wanted))
    found = find_columns(list(table.columns), names)
    if absent := [name for name in names if name not in found]:
        raise InputError(
            f"The table has no column {quoted(absent)}. Its columns are {quoted(table.columns)}. "
            "If a biomarker wasn't measured, add it as an empty column."
        )
    return table.iloc[:, list(found.values())].set_axis(names, axis=1)


def numbers(table: pd.DataFrame, column: Any, positive: bool = False) -> np.ndarray:
    """A column as floats, or an error that names the first row that isn't one."""
    cells = table[column]
    parsed = cells if cells.dtype == float else pd.to_numeric(cells, errors="coerce")
    values: np.ndarray = parsed.to_numpy(float, na_value=np.nan)
    bad = np.isinf(values)
    if parsed is not cells:
        bad |= (np.isnan(values) | (cells.dtype.kind in "mM")) & cells.notna().to_numpy()
    if positive:
        bad |= values <= 0
    if bad.any():
        row = int(bad.argmax())
        need = "above zero, to be logged or divided by" if positive else "a finite number"
        raise InputError(
            f"Column {quoted([column])}, row {table.index[row]}: {quoted([cells.iloc[row]])} "
            f"must be {need}. Correct it, or mark it as missing."
        )
    return values


@dataclass(frozen=True)
class Recipe:
    """One biomarker's steps, in the order in which they are applied."""

    column: Any
    divide_by: str | None = None
    multiply_by: float = 1.0
    log: bool = False
    adjust_for: tuple[str, ...] = ()
    slopes: dict[str, list[float]] = field(default_factory=dict)  # covariate: [slope, mean]
    offsets: dict[str, dict[str, float]] = field(default_factory=dict)  # covariate: level: offset

    @classmethod
    def from_steps(cls, column: Any, steps: Mapping[str, Any]) -> "Recipe":
        if unknown := set(steps) - set(STEPS):
            raise InputError(
                f"Unknown steps for {column!r}: {quoted(unknown)}. Use {quoted(STEPS)}."
            )
        return cls(column, **{**steps, "adjust_for": tuple(steps.get("adjust_for", ()))})

    @property
    def inputs(self) -> list[Any]:
        return [self.column, *([self.divide_by] if self.divide_by else []), *self.adjust_for]

    def _unadjusted(self, table: pd.DataFrame) -> np.ndarray:
        values = numbers(table, self.column, positive=self.log) * self.multiply_by
        if self.divide_by:
            values /= numbers(table, self.divide_by, positive=True)
        return np.log(values) if self.log else values

    def fit(self, controls: pd.DataFrame, strict: bool = True) -> "Recipe":
        """Regress on the covariates among the controls. Numbers get slopes, and text offsets."""
        if not self.adjust_for:
            return self
        values, covariates = self._unadjusted(controls), controls[list(self.adjust_for)]
        usable = ~np.isnan(values) & covariates.notna().all(axis=1).to_numpy()
        terms = {
            name: cells.astype(float).to_frame()
            if pd.api.types.is_numeric_dtype(cells)
            else pd.get_dummies(cells.astype(object).map(fold_text), dtype=float)
            for name, cells in covariates[usable].items()
        }
        design = np.hstack(list(terms.values()))
        if len(design) < design.shape[1] + 3:
            if not strict:  # a resample or fold, which must not end the whole analysis
                return replace(self, slopes={}, offsets={})
            raise InputError(
                f"Too few controls ({len(design)}) to adjust {self.column!r} for "
                f"{quoted(self.adjust_for)}. Adjust for less, or merge small categories."
            )
        means, sds = design.mean(axis=0), design.std(axis=0)
        sds[np.ptp(design, axis=0) == 0] = np.inf
        target = values[usable] - values[usable].mean()
        effects = np.linalg.lstsq((design - means) / sds, target, rcond=1e-10)[0] / sds
        slopes, offsets, start = {}, {}, 0
        for name, term in terms.items():
            own = slice(start, start := start + term.shape[1])
            if pd.api.types.is_numeric_dtype(covariates[name]):
                slopes[name] = [float(effects[own][0]), float(means[own][0])]
            else:
                centred = effects[own] - effects[own] @ means[own]
                offsets[name] = dict(zip(term.columns, centred.tolist(), strict=True))
        return replace(self, slopes=slopes, offsets=offsets)

    def apply(self, table: pd.DataFrame, strict: bool = True) -> np.ndarray:
        """The biomarker's values. An unseen category is an error, or else gives a missing value."""
        values = self._unadjusted(table)
        for name, (slope, mean) in self.slopes.items():
            values -= slope * (numbers(table, name) - mean)
        for name, offsets in self.offsets.items():
            codes, levels = pd.factorize(table[name])
            known = np.array([offsets.get(fold_text(level), np.nan) for level in levels] + [np.nan])
            unseen = np.isnan(known[codes]) & (codes >= 0) & ~np.isnan(values)
            if strict and unseen.any():
                raise InputError(
                    f"Column {name!r}, row {table.index[unseen.argmax()]}: no control in the "
                    f"training data had {quoted(table[name][unseen].unique())}, so values can't be "
                    f"adjusted for it. Known: {quoted(offsets)}. Fit with controls from there, or "
                    "leave those rows out."
                )
            values -= known[codes]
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
