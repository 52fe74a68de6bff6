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


def _grades(values: pd.Series) -> list[str]:
    """The grades of a short rating scale, from the lowest. Any other column has none."""
    scale = np.unique(values.dropna())
    if doubt_by_name(str(values.name)) or scale[0] not in (0, 1) or {*np.diff(scale)} - {0.5, 1}:
        return []
    return [f"{level:g}" for level in scale]


def _trends(ratings: pd.DataFrame, groups: pd.Series, line: pd.DataFrame | None) -> pd.Series:
    """Each rating's correlation with disease: with the groups, with time, or with the others."""
    if groups.notna().any():
        return ratings.corrwith(groups.map({"control": 0.0, "patient": 1.0}).astype(float))
    if line is not None:
        steps = ratings.loc[line.index].groupby(line["person"]).diff()
        return steps.mean() / (steps**2).mean() ** 0.5
    scores = ((ratings - ratings.mean()) / ratings.std()).fillna(0)
    signs = np.sign(np.linalg.svd(scores, full_matrices=False).Vh[:1]).ravel()
    signed = scores * signs * (-1 if signs.sum() < 0 else 1)  # most are taken to rise
    return scores.corrwith(signed.rsub(signed.sum(axis=1), axis=0))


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
    scales = {
        name: own for name in short if doubted.get(name) != COPY and (own := _grades(numbers[name]))
    }
    with np.errstate(invalid="ignore", divide="ignore"):
        trends = _trends(numbers[list(scales)], groups, line)
    levels = {name: own[-2::-1] if trends[name] < 0 else own[1:] for name, own in scales.items()}
    # With no diagnosis, a rating that clearly goes with disease is what gives it a direction.
    rated = trends.index[(trends.abs() > 2 / len(numbers) ** 0.5) & diagnosis.isna().all()]
    doubted = {name: why for name, why in doubted.items() if name not in rated}
    return {
        "biomarkers": [name for name in numbers if name not in doubted],
        "doubted": doubted,
        "rated": rated,
        "codes": codes,
        "plain_codes": _PLAIN_CODES,
        "logged": _long_tailed(numbers),
        "levels": levels,
    }
