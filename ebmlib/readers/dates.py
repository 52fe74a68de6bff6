"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers.cells import as_text, refuse, without_blanks

_NOT_A_DATE = "isn't a date like the others. Correct it, or state `date_format` in the study file."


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
            refuse(
                text[dates.index],
                other != chosen,
                "could have its day, month and year in more than one order, and the column doesn't "
                'settle it. Give "%d/%m/%Y", "%y-%m-%d" or the like as `date_format` in the study '
                "file.",
            )
    refuse(text[dates.index], chosen.isna(), _NOT_A_DATE)
    return text.mask(text.index.isin(dates.index), chosen.dt.strftime("%Y-%m-%d"))


def read_dates(
    cells: pd.Series, date_format: str | None = None, missing: Iterable[Any] = ()
) -> pd.Series:
    typed = without_blanks(as_text(cells), missing).astype(object)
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
    refuse(distinct, dates.isna(), _NOT_A_DATE)
    days = dates.dt.tz_localize(None).dt.normalize()
    return pd.to_datetime(typed.map(dict(zip(distinct, days, strict=True))))
