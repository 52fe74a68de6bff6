"""Onsets and outcomes whose time is on the visits' clock, as an age or a date is."""

from typing import TYPE_CHECKING

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers.headers import RawTable
from ebmlib.readers.names import fold_text
from ebmlib.readers.onsets import LONG_AGO, Clock, read_onsets
from ebmlib.readers.times import MONTHS_PER
from ebmlib.readers.visits import Layout
from ebmlib.study.settings import Study

if TYPE_CHECKING:
    from ebmlib.study.cohort import Cohort

_NEARLY_ALL = 0.95


def _column(outcome: str) -> str:
    return f"time of {outcome}"


def _check_counted_from_baseline(study: Study, clock: Clock) -> None:
    """An age at death, taken for the time since baseline, would pass unseen."""
    for name, outcome in study.outcomes.items():
        if study.columns.time and outcome.on_clock is None and name not in study.clocked_outcomes:
            own, first = clock.raw(outcome.time)
            since = ((own - first) * MONTHS_PER[str(study.columns.time_unit)]).dropna()
            if first.min() > 0 and since.between(0, LONG_AGO).mean() > _NEARLY_ALL:
                raise InputError(
                    f"Column {outcome.time!r} looks like a time on the clock of "
                    f"{study.columns.time!r}. If it is, add on_clock = true under "
                    f"[outcomes.{name}]. If it counts from baseline, add on_clock = false."
                )


def read_dated(study: Study, table: RawTable, layout: Layout, about: pd.DataFrame) -> pd.DataFrame:
    """The columns that these add to the visits, with times on the scale of their months."""
    subjects, dated = about["subject"], pd.DataFrame(index=about.index)
    clock = Clock(table, layout, subjects)
    _check_counted_from_baseline(study, clock)
    if layout.onset:
        dated = read_onsets(table, layout, about)
    for name, outcome in study.clocked_outcomes.items():
        months = dated["onset"] if outcome.time == layout.onset else clock.months(outcome.time)
        dated[_column(name)] = months.groupby(subjects).transform("max")
    return dated


def onset_times(cohort: Cohort) -> pd.DataFrame:
    """Each analysed subject's months from baseline, and whether the onset came then."""
    first = cohort.baseline
    return pd.DataFrame(
        {"time": first["onset"] - first["months"], "event": first["has_onset"] == 1}
    )


def outcome_times(cohort: Cohort, name: str) -> pd.DataFrame:
    """The same for an outcome, with its `status`, for the subjects in whom it is known."""
    study, first, values = cohort.study, cohort.baseline, cohort.at_baseline
    outcome = study.outcomes[name]
    if name == study.onset_outcome:
        return onset_times(cohort).assign(status=None)
    status = values[outcome.event].dropna().map(fold_text)
    if name not in study.clocked_outcomes:
        time = values[outcome.time] * MONTHS_PER[outcome.unit]
    else:
        last_visit = first["person"].map(cohort.visits.groupby("person")["elapsed"].max())
        undated = status.index[~status.isin(outcome.happened | outcome.competed)]
        time = (first[_column(name)] - first["months"]).fillna(last_visit[undated])
    known = pd.DataFrame({"time": time, "status": status}, first.index).dropna()
    return known.assign(event=known["status"].isin(outcome.happened))


def is_prevalent(times: pd.DataFrame) -> pd.Series:
    return times["event"] & (times["time"] <= 0)


def prevalence_notes(cohort: Cohort) -> list[str]:
    study = cohort.study
    dated = {name: outcome_times(cohort, name) for name in study.clocked_outcomes}
    if study.columns.onset_flag and not study.onset_outcome:
        dated[study.columns.onset_flag] = onset_times(cohort)
    return [
        f"{name}: of {times['event'].sum()} subjects with this event, {count} had it by their "
        "baseline. These prevalent cases are left out of its prediction."
        for name, times in dated.items()
        if (count := is_prevalent(times).sum())
    ]
