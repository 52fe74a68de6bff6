"""Why a column of numbers may not be a biomarker."""

from collections import defaultdict

import numpy as np
import pandas as pd

from ebmlib.readers import identity
from ebmlib.readers.names import named_like
from ebmlib.readers.shapes import is_first_visit, visit_columns
from ebmlib.study.roles import DIAGNOSIS

COPY = "it is a copy of the diagnosis"
HEAD_SIZE = "icv|e? ?tiv"
_NAMED_LIKE = {
    "an ID": r"id|index|row\w*|unnamed|phone|zip|postcode|code|(number|no|nr)$",
    "a time": r"visit|viscode2?|wave|session|years?|yrs?|months?|weeks?|days?|(fu|surv)?time"
    r"|\w*date|dob|delay|duration|follow ?up|^t$",
    "an outcome": r"event|death|died|dead|conv|convert(ed|er|ers)?|conversion"
    r"|progress\w+|surviv\w+|censor\w*|outcome|onset"
    rf"|stage|{DIAGNOSIS}",
    "background": r"(pt)?age\w*|sex|gender|(pt)?educ\w*|apo ?e\d?|race|ethnic\w*|marital|height"
    rf"|ses|income|site|cent(re|er)|scanner|batch|complete|arm|{HEAD_SIZE}",
}
_VOLUME = rf"\w*(brain|vol|volume)|tbv|{HEAD_SIZE}"  # in cubic millimetres, these run to millions
_MOST_VISITS = 8
_FEWEST_VALUES = 6
_FEWEST_FOLLOWED = 5
_LONGEST_RATING = 7


def _by_values(values: pd.Series, people: pd.Series, diagnosis: pd.Series | None) -> str | None:
    known = values.dropna()
    distinct, whole = known.drop_duplicates().sort_values(), (known % 1 == 0).all()
    if len(distinct) < 2:
        return "it is constant or empty"
    if diagnosis is not None and known.groupby(diagnosis).nunique().max() == 1:
        return COPY
    if len(distinct) < _FEWEST_VALUES:
        return f"its {len(distinct)} values may be codes, or an outcome"
    top, rest = distinct.iloc[-1], distinct.iloc[-2]
    if whole and top in (9, 97, 98) and top > 1.5 * rest:
        return f"{top:g} may be a code for a missing value"
    if identity.is_serial(values, people) or identity.is_serial(values, values.index.to_series()):
        return "it numbers the subjects or the rows"
    volume = named_like(str(values.name), _VOLUME)
    if whole and known.median() >= 1e6 and not volume and identity.singles_out(known, people):
        return "its long numbers may be IDs or dates"
    return None


def _over_visits(values: pd.Series, line: pd.DataFrame) -> str | None:
    line = line.assign(value=values).dropna(subset="value")
    steps = line.groupby("person")[["value", "months"]].diff().dropna()
    if len(steps) < _FEWEST_FOLLOWED:
        return None
    if (steps["value"] == 0).mean() > 0.95:
        return "it stays the same from visit to visit"
    low, pace, high = (steps["value"] / steps["months"]).quantile([0.1, 0.5, 0.9])
    if high - low < 0.2 * abs(pace):
        return "it keeps time with the visits"
    return None


def _later_visits(numbers: pd.DataFrame) -> list[str]:
    """Columns like `TAU_m12`, and those like `TAU_2` that follow their stem's first closely."""
    later, numbered = [], defaultdict(list)
    for name, (stem, visit) in visit_columns(numbers).items():
        if visit.isdigit():
            numbered[stem].append((int(visit), name))
        elif not is_first_visit(visit):
            later.append(name)
    for siblings in numbered.values():
        first, *rest = (name for _, name in sorted(siblings))
        if len(siblings) <= _MOST_VISITS:
            with np.errstate(all="ignore"):  # a constant column has no correlation
                alike = numbers[[first, *rest]].corr()[first][rest] > 0.5
            later += list(alike.index[alike])
    return later


def doubt_by_name(name: str) -> str | None:
    for what, pattern in _NAMED_LIKE.items():
        if named_like(name, pattern) or (what == "an ID" and identity.names_person(name)):
            return f"it is named like {what}"
    return None


def rating_levels(values: pd.Series, severity: pd.Series) -> list[float]:
    """For a short rating scale, each step past the best. `severity` tells which end that is."""
    scale = sorted(values.dropna().unique())
    if not 3 <= len(scale) <= _LONGEST_RATING or doubt_by_name(str(values.name)):
        return []
    if scale[0] not in (0, 1) or not set(np.diff(scale)) <= {0.5, 1}:
        return []
    means = values.groupby(severity).mean().dropna()
    falls = len(means) > 1 and means.iloc[-1] < means.iloc[0]
    return [float(level) for level in (scale[-2::-1] if falls else scale[1:])]


def doubts(
    numbers: pd.DataFrame,
    people: pd.Series,
    diagnosis: pd.Series | None,
    line: pd.DataFrame | None,
) -> dict[str, str]:
    """The reason for each doubtful column.

    How well a column separates the groups has no say, as that would flatter cross-validation.
    """
    later, found = _later_visits(numbers), {}
    first_with: dict[bytes, str] = {}
    for name in numbers:
        values = numbers[name]
        reason = _by_values(values, people, diagnosis)
        if line is not None:
            reason = reason or _over_visits(values, line)
        if name in later:
            reason = reason or "it may come from a later visit"
        reason = reason or doubt_by_name(name)
        if not reason:
            twin = first_with.setdefault(values.rank().fillna(0).to_numpy().tobytes(), name)
            reason = None if twin == name else f"it repeats {twin!r}"
        if reason:
            found[name] = reason
    return found
