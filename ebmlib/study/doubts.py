"""Why a column of numbers may not be a biomarker."""

import pandas as pd

from ebmlib.readers import identity
from ebmlib.readers.names import named_like
from ebmlib.readers.shapes import is_first_visit, visit_columns
from ebmlib.study.roles import DIAGNOSIS

HEAD_SIZE = "icv|e? ?tiv"
_NAMED_LIKE = {
    "an ID": r"id|index|row\w*|unnamed|phone|zip|postcode|code|number|no|nr",
    "a time": r"visit|viscode2?|wave|session|years?|yrs?|months?|weeks?|days?|(fu|surv)?time"
    r"|\w*date|dob|delay|duration|follow ?up|^t$",
    "an outcome": r"event|death|died|dead|conver\w+|progress\w+|surviv\w+|censor\w*|outcome|onset"
    rf"|stage|{DIAGNOSIS}",
    "background": r"(pt)?age\w*|sex|gender|(pt)?educ\w*|apo ?e\d?|race|ethnic\w*|marital|height"
    rf"|ses|income|site|cent(re|er)|scanner|batch|complete|arm|{HEAD_SIZE}",
}
_FEWEST_VALUES = 6
_FEWEST_FOLLOWED = 5


def _by_values(values: pd.Series, people: pd.Series, diagnosis: pd.Series | None) -> str | None:
    known = values.dropna()
    distinct, whole = known.drop_duplicates().sort_values(), (known % 1 == 0).all()
    if len(distinct) < 2:
        return "it is constant or empty"
    if diagnosis is not None and known.groupby(diagnosis).nunique().max() == 1:
        return "it is a copy of the diagnosis"
    if len(distinct) < _FEWEST_VALUES:
        return f"its {len(distinct)} values may be codes, or an outcome"
    top, rest = distinct.iloc[-1], distinct.iloc[-2]
    if whole and top in (9, 97, 98) and top > 1.5 * rest:
        return f"{top:g} may be a code for a missing value"
    if identity.is_serial(values, people) or identity.is_serial(values, values.index.to_series()):
        return "it numbers the subjects or the rows"
    if whole and known.median() >= 1e6 and identity.singles_out(known, people):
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


def doubts(
    numbers: pd.DataFrame,
    people: pd.Series,
    diagnosis: pd.Series | None,
    line: pd.DataFrame | None,
) -> dict[str, str]:
    """The reason for each doubtful column.

    How well a column separates the groups has no say, as that would flatter cross-validation.
    """
    visits, found = visit_columns(numbers), {}
    first_with: dict[bytes, str] = {}
    for name in numbers:
        values = numbers[name]
        reason = _by_values(values, people, diagnosis)
        if line is not None:
            reason = reason or _over_visits(values, line)
        if name in visits and not is_first_visit(visits[name][1]):
            reason = reason or "it may come from a later visit"
        for what, pattern in _NAMED_LIKE.items():
            if named_like(name, pattern) or (what == "an ID" and identity.names_person(name)):
                reason = reason or f"it is named like {what}"
        if not reason:
            twin = first_with.setdefault(values.rank().fillna(0).to_numpy().tobytes(), name)
            reason = None if twin == name else f"it repeats {twin!r}"
        if reason:
            found[name] = reason
    return found
