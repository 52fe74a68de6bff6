"""When each visit took place, in months, and whether the gaps between visits can be believed."""

import re

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers import cells
from ebmlib.readers.names import named_like, words

MONTHS_PER = {"days": 12 / 365.25, "weeks": 7 * 12 / 365.25, "months": 1.0, "years": 12.0}
UNIT_WORDS = {
    "months": r"months?\d*|mo|mos|mths?|m|viscode2?|redcap event name",
    "days": "days?|futime",
    "weeks": "weeks?|wks?",
    "years": "years?|yrs?|age",
}
_UNIT_OF_INITIAL = {"d": "days", "w": "weeks", "m": "months", "y": "years"}
_UNIT = "(?P<unit>m|mo|months?|y|yrs?|years?|w|wks?|weeks?|d|days?)"
_COUNT = r"(?P<count>[0-9]{1,5})"
_FILLER = r"\b(arm [0-9]+|visit|follow ?up|fu|assessment)\b"  # as in REDCap's event names
_LAST_PLACEHOLDER_YEAR = 1904  # spreadsheets and databases count days from 1899, 1900 or 1904
_LONGEST_GAP = 12 * 30
_LONGEST_USUAL_GAP = 12 * 6
_LIFETIME = 12 * 110


def _code_as_months(code: str) -> str:
    if "-" in code[:2] or re.search(r"[0-9][.,][0-9]", code):  # `words` drops signs and points
        return code
    text = re.sub(_FILLER, "", words(code)).strip()
    if text in ("bl", "baseline"):
        return "0"
    if re.fullmatch(r"\D+ arm [0-9]+", words(code)):  # an event with no time, such as enrolment
        return ""
    if found := re.fullmatch(f"{_UNIT} ?{_COUNT}", text) or re.fullmatch(
        f"{_COUNT} ?{_UNIT}", text
    ):
        return f"{int(found['count']) * MONTHS_PER[_UNIT_OF_INITIAL[found['unit'][0]]]:.2f}"
    return code


def visit_codes_as_months(column: pd.Series) -> pd.Series:
    """`bl`, `m06` and `year_1_arm_1` are months too. Any other cell stays as it is."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = cells.as_text(column)
    distinct = text.dropna().drop_duplicates()
    codes = distinct[distinct.str.contains("[A-Za-z]")]
    if codes.empty:
        return column
    months = text.map({code: _code_as_months(code) for code in codes}).astype(cells.TEXT)
    return months.fillna(text)


def dates_as_days(dates: pd.Series, column: pd.Series) -> pd.Series:
    cells.refuse(
        column,
        dates.dt.year <= _LAST_PLACEHOLDER_YEAR,
        "can't be the date of a visit or an onset. It may stand for an unknown one. Correct it, "
        "or delete the row.",
    )
    return (dates - pd.Timestamp(2000, 1, 1)).dt.days


def _doubt_about_months(name: str, line: pd.DataFrame, values: pd.DataFrame) -> str | None:
    person, by_person = line["person"], line.groupby("person")["months"]
    gaps = by_person.diff().dropna()
    if gaps.empty:
        return None
    usual, first = gaps.median(), by_person.min()
    apart = f"its visits are typically {usual:.4g} apart"
    says_months = named_like(name, UNIT_WORDS["months"])
    if usual > _LONGEST_USUAL_GAP:
        return f"{apart}, as days would be"
    for unit, pattern in UNIT_WORDS.items():
        if not says_months and named_like(name, pattern):
            return f"its name speaks of {unit}"
    if usual < 6 and first.min() > 15:
        return f"it starts at {first.min():.0f} or later and {apart}, as ages would be"
    if usual >= 3:
        return None
    if not says_months or (by_person.max() - first).max() <= 6:
        return f"{apart}, as years or visit numbers would be"
    for other, column in values.select_dtypes("number").items():
        if named_like(str(other), "age") and (column.groupby(person).diff() / gaps).median() > 0.5:
            return f"{other!r} rises with it, as it would with years"
    return None


def check_gaps(name: str, role: str, line: pd.DataFrame, values: pd.DataFrame) -> None:
    """Refuse a clock that can't be right. The `line` of visits is sorted by person and month.

    `role` is the study's key for the column. Under "time", the unit was stated outright.
    """
    if role == "months" and (doubt := _doubt_about_months(name, line, values)):
        raise InputError(
            f"Column {name!r} doesn't seem to hold months: {doubt}. In place of months, write "
            f'time = "{name}" and time_unit = "days", "weeks", "months" or "years".'
        )
    gaps = line.groupby("person")["months"].diff()
    if (absurd := gaps > (_LIFETIME if role == "time" else _LONGEST_GAP)).any():
        place = int(absurd.to_numpy().argmax())
        raise InputError(
            f"Column {name!r}, rows {gaps.index[place - 1]} and {gaps.index[place]}: one "
            f"subject's visits are {gaps.iloc[place] / 12:.0f} years apart. Correct the one that "
            "is wrong, or check the column's unit or date_format."
        )
