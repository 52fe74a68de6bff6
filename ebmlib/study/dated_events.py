"""The onset, each outcome and the competing diagnoses, as one kind of record for each subject.

A record has the `cause` that ended follow-up, and the `earliest` and `latest` month from baseline
at which it came. With no event, both are the last news. A cohort keeps them in its baseline rows.
"""

from dataclasses import dataclass
from functools import cached_property
from math import inf

import pandas as pd

from ebmlib.errors import InputError, Problems
from ebmlib.readers import cells, onsets
from ebmlib.readers.headers import RawTable
from ebmlib.readers.names import named_like
from ebmlib.readers.onsets import COMPETING, EVENT, LONG_AGO, NO_EVENT, ROUNDING, SAME_TIME, Clock
from ebmlib.readers.times import MONTHS_PER
from ebmlib.readers.visits import Layout
from ebmlib.study import outcome_columns
from ebmlib.study.cohort import Cohort
from ebmlib.study.settings import GROUPS, Outcome, Study

_FIELDS = ["cause", "earliest", "latest"]
_DEATH = r"\w*(deaths?|dead|died)|deceased|mortality|survival|vital"
_NEARLY_ALL = 0.95
_LONG_GAP = 0.9  # the quantile of the gaps between visits, after which a visit is overdue


def record(cohort: Cohort, key: str) -> pd.DataFrame:
    """The analysed subjects' record of "onset", "diagnoses" (those that compete) or "outcome X"."""
    key = "onset" if key == f"outcome {cohort.study.onset_outcome}" else key
    return cohort.baseline[[f"{name} of {key}" for name in _FIELDS]].set_axis(_FIELDS, axis=1)


def is_prevalent(events: pd.DataFrame) -> pd.Series:
    return (events["cause"] == EVENT) & (events["latest"] <= 0)


def overdue_after(visits: pd.DataFrame, window: float, quantile: float = _LONG_GAP) -> float:
    """The months within which a subject who was still in the study would have been seen again."""
    gaps = visits.groupby("person")["elapsed"].diff().dropna()
    return window + (float(gaps.quantile(quantile)) if len(gaps) else 0)


def _several(flags: pd.Series) -> bool:
    return bool(flags.sum() > max(2, (1 - _NEARLY_ALL) * len(flags)))


@dataclass
class FollowUp:
    """Makes the records. `visits` is the timeline with any diagnosis, and `values` goes with it."""

    study: Study
    visits: pd.DataFrame
    values: pd.DataFrame
    notes: list[str]

    @cached_property
    def seen(self) -> pd.Series:
        """The rows that show a visit, by a biomarker or a diagnosis. A death's row may not."""
        labels = [str(label) for group in GROUPS for label in getattr(self.study.diagnoses, group)]
        diagnosed = self.visits.filter(["diagnosis"]).isin(labels).any(axis=1)
        return diagnosed | self.values.filter(list(self.study.biomarkers)).notna().any(axis=1)

    @cached_property
    def last_visit(self) -> pd.Series:
        """For each subject."""
        last = self.visits["elapsed"].where(self.seen, 0).groupby(self.visits["person"])
        return last.transform("max")[self.visits["elapsed"] == 0]

    def from_baseline(self, events: pd.DataFrame, name: str, screen: bool) -> pd.DataFrame:
        """`read_events`' rows as one for each subject, if the times in column `name` can be."""
        events = events.loc[self.last_visit.index]
        for end in ("earliest", "latest"):
            events = events.assign(**{end: (events[end] - self.visits["months"]).round(6)})
        # A few may have no news since they enrolled, some time before their first visit.
        early = (events["cause"] == NO_EVENT) & (events["latest"] < -ROUNDING)
        cells.refuse(
            events["typed"].rename(name),
            (events["latest"].abs() > 1.5 * LONG_AGO)
            | early & (_several(early) | (events["latest"] < -LONG_AGO / 4)),
            "can't be a time in this subject's life or follow-up. Correct it, or declare it as "
            "`missing`.",
        )
        if screen:
            outcome_columns.refuse_placeholders(events, name, self.last_visit.max())
        return events

    def is_fatal(self, name: str, outcome: Outcome, events: pd.DataFrame) -> bool:
        """As stated, or named as a death is, or competing and seldom followed by a visit."""
        if outcome.fatal is not None:
            return outcome.fatal
        seen_later = (self.last_visit > events["latest"] + SAME_TIME)[events["cause"] == EVENT]
        words = " ".join([name, outcome.event, *outcome.happened])
        return named_like(words, _DEATH) or (outcome.competing and seen_later.mean() < 0.5)

    def after_last_visit(self, events: pd.DataFrame, column: str, remedy: str = "") -> pd.DataFrame:
        """A death's record. It can't have come before a visit."""
        dead, last = events["cause"] == EVENT, self.last_visit
        in_years = (events["latest"].dropna() % 12 == 0).all()
        cells.refuse(
            events["typed"].rename(column),
            dead & (last > events["latest"] + (ROUNDING if in_years else SAME_TIME)),
            f"comes before a later visit of this subject. Correct one{remedy}.",
        )
        earliest, latest = (events[end].clip(lower=last.where(dead)) for end in _FIELDS[1:])
        return events.assign(earliest=earliest, latest=latest)

    def settle_first_year(self, events: pd.DataFrame, column: str) -> pd.DataFrame:
        """An event in the year of baseline is new, if nobody had one in the years before."""
        open_ = (events["cause"] == EVENT) & (events["earliest"] < 0) & (events["latest"] > 0)
        stated = self.study.analysis.first_year_events
        cells.refuse(
            events["typed"].rename(column),
            open_ & (not stated and is_prevalent(events).any()),
            "is a year that holds this subject's baseline, so the event may have come before it or "
            'after. Give a finer time, or add first_year_events = "new" or "prevalent" under '
            "[analysis].",
        )
        end = "latest" if stated == "prevalent" else "earliest"
        return events.assign(**{end: events[end].mask(open_, 0)})

    def observed_alike(self, events: pd.DataFrame, column: str, fatal: bool) -> pd.DataFrame:
        """The record, with observation ending by one rule whether or not the event came.

        If those without it are followed to their last visit, later events can't count. A death
        always follows the last visit, so then all are followed until the next one is overdue.
        """
        last, (cause, earliest, latest) = self.last_visit, (events[name] for name in _FIELDS)
        free = cause == NO_EVENT
        earliest = earliest.mask(free & (latest == 0) & (last > 0))  # a 0 that stands for a blank
        news = ((earliest + latest) / 2).mask(last.between(earliest, latest), last)
        at_last_visit = news.isna() | ((news - last).abs() <= SAME_TIME)
        news = news.fillna(last).clip(lower=0)
        overdue = last + overdue_after(self.visits[self.seen], self.study.analysis.window)
        end = overdue.where(fatal | (cause == COMPETING), last + SAME_TIME)
        blank = earliest[free].isna().mean() > 0.1
        # A stated time is doubted only if events came later than anyone would have been seen.
        unmatched = earliest > (end if blank else overdue).clip(lower=news[free].quantile(0.1))
        if (blank or at_last_visit[free].mean() > 0.9) and _several(unmatched[cause > 0]):
            late = (cause > 0) & ((earliest + latest) / 2 > end)
            if not last.any() or not (fatal or self.study.analysis.end_at_last_visit):
                other = " Or add end_at_last_visit = true under [analysis]." if last.any() else ""
                raise InputError(
                    f"Column {column!r} has {late.sum()} events after the subject's last visit, "
                    "but no later time for those without one, so the risk would be too high. "
                    f"Fill in when their follow-up ended.{other}"
                )
            end = overdue.clip(upper=max(last.max(), latest.max())) if fatal else last
            news = end.where(late | at_last_visit, news.clip(upper=end))
            cause, free = cause.mask(late, NO_EVENT), free | late
            self.notes.append(
                f"{column}: those without the event have no end of follow-up, so everyone's ends "
                f"{'when a visit is overdue' if fatal else 'at their last visit'}. {late.sum()} "
                "later event(s) count as censored."
            )
        ends = {"earliest": earliest.mask(free, news), "latest": latest.mask(free, news)}
        return pd.DataFrame({"cause": cause} | ends)


def _check_counted_from_baseline(study: Study, name: str, clock: Clock) -> None:
    """An age at death, taken for the time since baseline, would pass unseen."""
    own, first = clock.raw(column := study.outcomes[name].time)
    since = ((own - first) * MONTHS_PER[str(study.columns.time_unit)]).dropna()
    if first.min() > 0 and since.between(0, LONG_AGO).mean() > _NEARLY_ALL:
        raise InputError(
            f"Column {column!r} looks like a time on the clock of {study.columns.time!r}. If it "
            f"is, add on_clock = true under [outcomes.{name}]. If it counts from baseline, add "
            "on_clock = false."
        )


def _outcome(follow_up: FollowUp, name: str, clock: Clock) -> pd.DataFrame:
    study, visits, values = follow_up.study, follow_up.visits, follow_up.values
    outcome = study.outcomes[name]
    status = outcome_columns.read_status(name, outcome, values[outcome.event])
    if name in study.clocked_outcomes:
        times = clock.times(outcome.time, status == EVENT).loc[visits.index]
    else:
        if study.columns.time and outcome.on_clock is None:
            _check_counted_from_baseline(study, name, clock)
        times = outcome_columns.since_baseline(name, outcome, values[outcome.time], visits)
    events = onsets.read_events(status, times, outcome.time, visits)
    events = follow_up.from_baseline(events, outcome.time, outcome.missing != [])
    events["cause"] = outcome_columns.settle_blanks(name, outcome, events)
    if fatal := follow_up.is_fatal(name, outcome, events):
        remedy = f", or the unit. If it isn't fatal, add fatal = false under [outcomes.{name}]"
        events = follow_up.after_last_visit(events, outcome.time, remedy)
    events = follow_up.settle_first_year(events, outcome.time)
    events = follow_up.observed_alike(events, outcome.time, fatal)
    return events.assign(died=events["latest"].where(events["cause"] == EVENT)) if fatal else events


def _onset(follow_up: FollowUp, table: RawTable, layout: Layout) -> tuple[pd.DataFrame, pd.Series]:
    """The record, and the diagnosis at each visit."""
    study, visits, column = follow_up.study, follow_up.visits, str(layout.onset)
    events = onsets.onset_events(table, layout, visits.loc[table.cells.index])
    screen = not study.onset_outcome or study.outcomes[study.onset_outcome].missing != []
    events = follow_up.settle_first_year(follow_up.from_baseline(events, column, screen), column)
    at_each = events.set_axis(visits["person"][events.index]).loc[visits["person"]]
    diagnosis = onsets.onset_diagnosis(at_each.set_axis(visits.index), layout, visits["elapsed"])
    return follow_up.observed_alike(events, column, False), diagnosis


def _competing_diagnoses(follow_up: FollowUp, diagnosis: pd.Series) -> pd.DataFrame:
    study, visits, last = follow_up.study, follow_up.visits, follow_up.last_visit
    labels, column = list(map(str, study.diagnoses.competing)), str(study.columns.diagnosis)
    found = visits["elapsed"].where(diagnosis.isin(labels) & (visits["elapsed"] >= 0))
    found = found.groupby(visits["person"]).transform("min")[last.index]
    # The row may be that of a visit which the subject didn't live to see.
    earliest = (found - 2 * study.analysis.window).clip(lower=last).clip(upper=found)
    events = pd.DataFrame({"cause": EVENT * found.notna(), "earliest": earliest, "latest": found})
    if all(named_like(label, _DEATH) for label in labels):
        events = follow_up.after_last_visit(events.assign(typed=labels[0]), column)
    return follow_up.observed_alike(events, column, True) if last.any() else events


def read_records(
    follow_up: FollowUp, table: RawTable, layout: Layout, problems: Problems
) -> pd.DataFrame:
    """The columns that the records add to the visits, with an onset's diagnosis."""
    study, visits, values = follow_up.study, follow_up.visits, follow_up.values
    clock, records, columns = Clock(table, layout, visits["subject"]), {}, visits[[]]
    with problems.gather():
        if layout.onset:
            records["onset"], diagnosis = _onset(follow_up, table, layout)
            columns = diagnosis.to_frame("diagnosis")
        elif study.diagnoses.competing:
            records["diagnoses"] = _competing_diagnoses(follow_up, visits["diagnosis"])
    for name, outcome in study.outcomes.items():
        readable = outcome.time in values or name in study.clocked_outcomes
        with problems.gather():
            if name != study.onset_outcome and outcome.event in values and readable:
                records[f"outcome {name}"] = _outcome(follow_up, name, clock)
    for key, own in records.items():
        for other, death in records.items() if key != "diagnoses" else ():
            too_late = (own["cause"] > 0) & (own["earliest"] - SAME_TIME > death.get("died", inf))
            if too_late.any():
                problems.add(
                    f"Row {too_late.idxmax()} ({too_late.sum()} in all): the {key} comes after "
                    f"the {other}, which is fatal. Correct one of their times."
                )
        columns = columns.join(own[_FIELDS].add_suffix(f" of {key}"))
    return columns


def prevalence_notes(cohort: Cohort) -> list[str]:
    study = cohort.study
    dated = {name: record(cohort, f"outcome {name}") for name in study.clocked_outcomes}
    if study.columns.onset_flag and not study.onset_outcome:
        dated[study.columns.onset_flag] = record(cohort, "onset")
    return [
        f"{name}: of {(events['cause'] == EVENT).sum()} subjects with this event, {count} had it "
        "by their baseline. These prevalent cases are left out of its prediction."
        for name, events in dated.items()
        if (count := is_prevalent(events).sum())
    ]
