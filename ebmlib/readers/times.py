"""When each visit took place, from dates, codes or any clock, and whether that can be believed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers import cells
from ebmlib.readers.headers import RawTable
from ebmlib.readers.names import named_like, words
from ebmlib.readers.plausibility import suspect_codes
from ebmlib.readers.tables import Layout

_NOT_A_DATE = "isn't a date like the others. Correct it, or state `date_format` in the study file."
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
_PLACEHOLDER = "is no real date, and may stand for an unknown one. Correct it, or delete the row."
_NOT_A_VISIT = (
    "doesn't say when the visit was. Use numbers, or under months, codes such as bl, m06 or "
    "month_12_arm_1. A column of dates goes under date."
)


def _year_first(text: pd.Series) -> pd.Series:
    """Rewrite 25/04/2011 year first. The whole column must say which part is which."""
    dates = text.str.extract(r"^(\d\d?[./-]\d\d?[./-](?:\d{4}|\d\d))(?:[ T].*)?$")[0].dropna()
    dates = dates.astype(str).str.replace("[.-]", "/", regex=True)

    def parsed(order: str) -> pd.Series:
        short = pd.to_datetime(dates, format=order, errors="coerce")
        short = short.mask(short > pd.Timestamp.now())  # two digits don't mean a year to come
        if order.endswith("%y"):
            return pd.to_datetime(dates, format=order[:-1] + "Y", errors="coerce").fillna(short)
        return short

    readings = [parsed(order) for order in ("%d/%m/%y", "%m/%d/%y", "%y/%m/%d")]
    chosen = min(readings, key=lambda reading: reading.isna().sum())
    for other in readings:
        if not other.hasnans:
            cells.refuse(
                text[dates.index],
                other != chosen,
                "could have its day, month and year in more than one order, and the column doesn't "
                'settle it. Give "%d/%m/%Y", "%y-%m-%d" or the like as `date_format` in the study '
                "file.",
            )
    cells.refuse(text[dates.index], chosen.isna(), _NOT_A_DATE)
    return text.mask(text.index.isin(dates.index), chosen.dt.strftime("%Y-%m-%d"))


def read_dates(
    column: pd.Series, date_format: str | None = None, missing: Iterable[Any] = ()
) -> pd.Series:
    typed = cells.without_blanks(cells.as_text(column), missing).astype(object)
    distinct = typed.dropna().drop_duplicates()
    text = distinct.copy()
    serial = text.str.fullmatch(r"\d{5}([.,]\d+)?").astype(bool)  # as spreadsheets count days
    days = pd.to_datetime(text[serial].str[:5].astype(int), unit="D", origin="1899-12-30")
    text[serial] = days.dt.strftime("%Y-%m-%d")
    if date_format:
        try:
            dates = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise InputError(
                f'{date_format!r} is no date format. Write, say, "%d/%m/%Y".'
            ) from error
        iso = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        dates = dates.dt.floor("D").dt.as_unit("s").fillna(iso.dt.floor("D").dt.as_unit("s"))
    else:
        dates = pd.to_datetime(_year_first(text), format="mixed", errors="coerce", utc=True)
    cells.refuse(distinct, dates.isna(), _NOT_A_DATE)
    days = dates.dt.tz_localize(None).dt.normalize()
    return pd.to_datetime(typed.map(dict(zip(distinct, days, strict=True))))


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


@dataclass
class Clock:
    """Reads the visits' times, and any other column that is given as they are."""

    table: RawTable
    layout: Layout
    subjects: pd.Series

    def read(self, name: str) -> pd.Series:
        """In the clock's own unit. Dates become days."""
        table, layout, column = self.table.cells, self.layout, self.table.cells[name]
        if layout.date:  # the visits' dates may settle which part is the day
            visits = cells.as_text(table[layout.date]).set_axis(~table.index).drop_duplicates()
            both = pd.concat([cells.as_text(column), visits]).rename(name)
            dates = read_dates(both, layout.date_format, layout.codes(name))[table.index]
            cells.refuse(column, dates.dt.year <= _LAST_PLACEHOLDER_YEAR, _PLACEHOLDER)
            return (dates - pd.Timestamp(2000, 1, 1)).dt.days
        numeric = [key for key, kind in layout.kinds.items() if kind == "number"]
        shown = table[table.columns.intersection([name, layout.clock, *numeric])]
        reader = cells.NumberReader(shown, self.table.separator, layout.decimal)
        column = visit_codes_as_months(column) if layout.months else column
        # 0 is a baseline, whatever it stands for in other columns.
        missing = [code for code in layout.codes(name) if code not in (0, "0")]
        unlike = f"isn't a time like those in {layout.clock!r}. Both must be on one clock."
        own = reader.read(column, missing, _NOT_A_VISIT if name == layout.clock else unlike)
        codes = [code for code in suspect_codes(own.to_numpy()) if not -12 <= code <= 99]
        cells.refuse(column, own.isin(codes), "looks like a code for an unknown time. Fill it in.")
        return own

    @cached_property
    def visits(self) -> pd.Series:
        return self.read(str(self.layout.clock))

    @cached_property
    def first(self) -> pd.Series:
        """Each subject's first visit."""
        return self.visits.groupby(self.subjects).transform("min")

    def months(self, raw: pd.Series) -> pd.Series:
        """On any clock but `months`, they count from each subject's first visit."""
        unit = MONTHS_PER[self.layout.clock_unit]
        return raw if self.layout.months else ((raw - self.first) * unit).round(2)

    def times(self, name: str, events: pd.Series | None = None) -> pd.DataFrame:
        """Each cell as `typed`, its `raw` value, and the `earliest` and `latest` month it allows.

        Those two are a year apart for a year with no day. So are whole ages and 1 January, if
        most of the `events` have them and the visits don't.
        """
        layout, raw, first = self.layout, self.read(name), self.first
        if (first == 0).mean() > 0.5 and named_like(name, r"age\w*"):
            raise InputError(
                f"Column {name!r} is named like an age, but the visits in {layout.clock!r} count "
                'from 0. Put both on one clock, such as time = "Age" with time_unit = "years".'
            )
        # An age of 0 can be declared missing, though a visit's time of 0 never is.
        raw = raw.mask((raw == 0) & (first > 0) & (0 in layout.codes(name)))
        typed, months = cells.as_text(self.table.cells[name]), self.months(raw)
        whole, first_whole = (self._starts_a_year(own) for own in (raw, first))
        usual = events is not None and whole[events & raw.notna()].mean() > 0.5
        is_year = whole & (usual | typed.str.len().eq(4).fillna(False) & bool(layout.date))
        latest = months + 12 * (is_year.astype(bool) & (first_whole.mean() < 0.5))
        return pd.DataFrame({"typed": typed, "raw": raw, "earliest": months, "latest": latest})

    def _starts_a_year(self, raw: pd.Series) -> pd.Series:
        if self.layout.date:
            return pd.to_datetime(raw, unit="D", origin="2000-01-01").dt.is_year_start
        return (raw % 1 == 0) & (self.layout.clock_unit == "years")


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


def check_gaps(layout: Layout, line: pd.DataFrame, values: pd.DataFrame) -> None:
    """Refuse a clock that can't be right. The `line` of visits is sorted by person and month.

    Under `time`, the unit was stated outright.
    """
    if (name := layout.months) and (doubt := _doubt_about_months(name, line, values)):
        raise InputError(
            f"Column {name!r} doesn't seem to hold months: {doubt}. In place of months, write "
            f'time = "{name}" and time_unit = "days", "weeks", "months" or "years".'
        )
    gaps = line.groupby("person")["months"].diff()
    if (absurd := gaps > (_LIFETIME if layout.time else _LONGEST_GAP)).any():
        place = int(absurd.to_numpy().argmax())
        raise InputError(
            f"Column {layout.clock!r}, rows {gaps.index[place - 1]} and {gaps.index[place]}: one "
            f"subject's visits are {gaps.iloc[place] / 12:.0f} years apart. Correct the one that "
            "is wrong, or check the column's unit or date_format."
        )
