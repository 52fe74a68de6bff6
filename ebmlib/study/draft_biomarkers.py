"""A draft study's lines for the columns of numbers."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.readers.limits import MAX_BIOMARKERS
from ebmlib.readers.names import words
from ebmlib.study.doubts import COPY, HEAD_SIZE, rating_levels

_PLAIN_CODES = {-99, -999, -9999, -99999, 9999, 99999, 999999}
_HIGHEST_RATING = 100


def toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml(name)


def missing_lines(codes: list[float]) -> list[str]:
    line = f"missing = {toml([int(code) for code in codes])}"
    if set(codes) <= _PLAIN_CODES:
        return [f"{line}  # unlike the other values"] if codes else []
    return [f"# {line}  # TO DO: use this if they are codes, or missing = [] if they are real"]


def _steps(values: pd.Series, head_size: str | None) -> list[str]:
    values, lines = values.dropna(), []
    rating = values.nunique() <= 20 or ((values % 1 == 0).all() and values.max() <= _HIGHEST_RATING)
    skew = 0 if rating or not values.min() > 0 else (values / values.max()).skew()
    if skew > 1 and abs(np.log(values).skew()) < skew / 2:
        lines.append("log = true  # positive, with a long upper tail")
    if head_size and values.median() > 500:
        lines.append(f"# divide_by = {toml(head_size)}  # if this is a brain volume")
    return lines


def _levels(values: pd.Series, severity: pd.Series) -> list[str]:
    levels = ", ".join(f"{level:g}" for level in rating_levels(values, severity))
    return (
        [f"# levels = [{levels}]  # if this is a rating: an event at each step"] if levels else []
    )


def biomarker_lines(
    numbers: pd.DataFrame,
    doubted: dict[str, str],
    codes: dict[str, list[float]],
    errors: dict[str, str],
    severity: pd.Series,
) -> list[str]:
    head_size = next((name for name in numbers if re.fullmatch(HEAD_SIZE, words(name))), None)
    chosen = [name for name in numbers if name not in doubted]
    lines = [
        "# These columns look like measurements. Delete those that aren't biomarkers.",
        "# Each may take label, unit, modality, log, divide_by, direction and adjust_for.",
        "# With levels, such as [26, 20], it has an event at each of those values.",
    ]
    if len(chosen) > MAX_BIOMARKERS:
        lines.append(
            f"# TO DO: there are {len(chosen):,}, and the limit is {MAX_BIOMARKERS:,} biomarkers."
        )
    for name in chosen:
        lines += [f"[biomarkers.{toml_key(name)}]", *missing_lines(codes[name])]
        lines += (
            [f"# TO DO: {errors[name]}"] if name in errors else _steps(numbers[name], head_size)
        )
        lines += _levels(numbers[name], severity)
    if doubted:
        lines += ["", "# Doubtful, so left out:"]
    for name, why in doubted.items():
        lines.append(f"# [biomarkers.{toml_key(name)}]  # {why}")
        lines += [] if why == COPY else _levels(numbers[name], severity)
    return lines
