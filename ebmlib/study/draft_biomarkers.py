"""What a draft study guesses of the columns of numbers."""

from typing import Any

import numpy as np
import pandas as pd

from ebmlib.readers.plausibility import suspect_codes, typed_as_code
from ebmlib.study.doubts import COPY, doubt_by_name, doubts

_PLAIN_CODES = {-99, -999, -9999, -99999, 9999, 99999, 999999}
_HIGHEST_RATING = 100
_LONGEST_RATING = 7


def _long_tailed(numbers: pd.DataFrame) -> pd.Index:
    """The positive columns that a logarithm makes much less skewed. A rating is never one."""
    rating = ~(numbers % 1 > 0).any() & (numbers.max() <= _HIGHEST_RATING)
    numbers = numbers.loc[:, ~rating & (numbers.nunique() > 20) & (numbers.min() > 0)]
    skew = (numbers / numbers.max()).skew()
    return numbers.columns[(skew > 1) & (numbers.pipe(np.log).skew().abs() < skew / 2)]


def _levels(values: pd.Series, groups: pd.Series) -> list[str]:
    """For a short rating scale, each step past the best. The groups tell which end that is."""
    scale = np.unique(values.dropna())
    if doubt_by_name(str(values.name)) or scale[0] not in (0, 1) or {*np.diff(scale)} - {0.5, 1}:
        return []
    falls = values[groups == "patient"].mean() < values[groups == "control"].mean()
    return [f"{level:g}" for level in (scale[-2::-1] if falls else scale[1:])]


def guess_biomarkers(
    numbers: pd.DataFrame, diagnosis: pd.Series, groups: pd.Series, line: pd.DataFrame | None
) -> dict[str, Any]:
    coded = numbers.columns[typed_as_code(numbers.to_numpy(), signed=False).any(axis=0)]
    codes = {name: suspect_codes(numbers[name].to_numpy()) for name in coded}
    numbers = numbers.assign(
        **{name: numbers[name].replace(own, np.nan) for name, own in codes.items()}
    )
    doubted = doubts(numbers, diagnosis, line)
    short = numbers.columns[numbers.nunique().between(3, _LONGEST_RATING)]
    levels = {name: _levels(numbers[name], groups) for name in short if doubted.get(name) != COPY}
    return {
        "biomarkers": [name for name in numbers if name not in doubted],
        "doubted": doubted,
        "codes": codes,
        "plain_codes": _PLAIN_CODES,
        "logged": _long_tailed(numbers),
        "levels": levels,
    }
