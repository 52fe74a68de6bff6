"""Checking whose visit each of a caller's rows is, and when it took place."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.errors import InputError
from ebmlib.joint.subjects import UNKNOWN, Schedule
from ebmlib.models.inputs import as_table, numbers, per_row

YEAR = np.timedelta64(31_557_600_000_000, "us")  # 365.25 days
MAX_VISITS = 1000  # for one subject: weekly, for nearly twenty years
_LIFETIME = 110
ENOUGH_GAPS = 10  # to judge a unit by


class Histories(NamedTuple):
    rows: np.ndarray  # positions in the caller's table, by subject and then by time
    schedule: Schedule  # of those rows


def _doubt_about_years(schedule: Schedule) -> str | None:
    later, longest = ~schedule.is_first, schedule.years.max()
    if longest > _LIFETIME:
        return f"one subject's visits span {longest:.0f}"
    if later.sum() < ENOUGH_GAPS:
        return None
    usual = np.median(np.diff(schedule.years, prepend=0)[later])
    by_sixes = (schedule.years % 6 == 0).all() and longest >= 24
    if (
        usual > 11
        or by_sixes
        or (usual > 2.5 and longest > 15 * usual)
        or (usual > 5 and longest > 32)
    ):
        return f"visits are typically {usual:.3g} apart and span up to {longest:.3g}"
    return None


def read_histories(X: Any, subject: Any, years: Any) -> Histories:
    """`subject` and `years` have a value for each of X's rows, which may come in any order."""
    if subject is None or years is None:
        raise InputError("subject and years go together: whose visit each row is, and its time.")
    given = pd.DataFrame(
        {"subject": per_row(subject, X, "subject"), "years": per_row(years, X, "years")}
    )
    if given["years"].dtype.kind == "M":
        raise InputError("years must be numbers or durations. For dates, pass dates - dates.min().")
    if has_unit := given["years"].dtype.kind == "m":
        given["years"] /= YEAR
    for name, cells in given.items():
        if cells.hasnans:
            raise InputError(
                f"{name} is missing in row {cells.isna().argmax()}. Fill it in, or drop the row."
            )
    person, clock = pd.factorize(given["subject"])[0], numbers(given, "years")
    rows = np.lexsort((clock, person))
    person, clock = person[rows], clock[rows]
    if (again := (np.diff(person) == 0) & (np.diff(clock) == 0)).any():
        raise InputError(
            f"Rows {rows[again.argmax()]} and {rows[again.argmax() + 1]} are duplicates, with the "
            f"same subject and time ({again.sum()} in all). Merge them, or give each its own time."
        )
    if (most := np.bincount(person, minlength=1).max()) > MAX_VISITS:
        raise InputError(f"One subject has {most:,} visits, past the limit of {MAX_VISITS:,}.")
    # Rounding hides the last bits, in which ages and years since baseline differ.
    since_first = np.round(clock - clock[np.searchsorted(person, person)], 9)
    schedule = Schedule(person, since_first, np.full(len(rows), UNKNOWN))
    filled = as_table(X).notna().any(axis=1).to_numpy()[rows]  # a blank row may ask far ahead
    if not has_unit and filled.any() and (doubt := _doubt_about_years(schedule.take(filled))):
        raise InputError(
            f"years doesn't seem to hold years: {doubt}. Divide months by 12, or days by 365.25. "
            "If it is right, pass durations, which pandas.to_timedelta makes."
        )
    return Histories(rows, schedule)


def history_of(visits: pd.DataFrame) -> dict[str, pd.Series]:
    """A study's timeline as `subject` and `years`. Its unit is known, so these are durations."""
    return {"subject": visits["person"], "years": visits["elapsed"] / 12 * YEAR}
