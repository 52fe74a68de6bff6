"""The course in years: what the follow-up can support, its figures and its finding."""

from typing import NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from ebmlib.notebook import per_subtype, plots
from ebmlib.notebook.analysis import Analysis
from ebmlib.notebook.findings.verdict import unless_established
from ebmlib.outcomes.steps import Steps
from ebmlib.outcomes.years import MIN_CROSSINGS, MIN_FOLLOWED, Timeline

_TOO_THIN = "The follow-up is too thin to tell the years between events"


class Course(NamedTuple):
    """The model's one order, or one of its subtypes, with its timeline."""

    part: per_subtype.Part
    steps: Steps
    timeline: Timeline

    @property
    def timed(self) -> pd.DataFrame:
        return self.timeline.events.dropna()


def _too_few(steps: Steps, where: str) -> str:
    if steps.n_subjects < MIN_FOLLOWED:
        return (
            f"{_TOO_THIN}{where}: that needs {MIN_FOLLOWED} subjects with half of their "
            f"biomarkers measured twice, and there are {steps.n_subjects}."
        )
    return (
        f"{_TOO_THIN}{where}: too few of the {steps.n_subjects} subjects who were followed "
        "clearly moved from event to event."
    )


def needs_steps(analysis: Analysis, steps: list[Steps]) -> None:
    most = max(steps, key=lambda own: own.n_subjects)
    if most.n_subjects < MIN_FOLLOWED:
        analysis.stop(_too_few(most, " in any subtype" if len(steps) > 1 else ""))


def _explain_blanks(analysis: Analysis, course: Course) -> None:
    events, out_of_place = course.timeline.events, course.timeline.out_of_place
    blank = list(events.index[events["years"].isna()])
    unplaced = [name for name in blank if name not in course.steps.past]
    reasons = {
        "to be timed, an event must separate patients from controls, be seen both before and "
        "after, and not be what the subjects were chosen by": unplaced,
        "the later visits contradict that place in the order": out_of_place,
        f"the follow-up is too thin so late in the course, where a net {MIN_CROSSINGS} subjects "
        "must clearly move on": [name for name in blank if name not in [*unplaced, *out_of_place]],
    }
    for reason, names in reasons.items():
        if names:
            named = analysis.named(names, analysis.model)
            analysis.skip(f"No year is given for {named}{course.part.where}: {reason}.")


def supported(
    analysis: Analysis, steps: list[Steps], timelines: list[Timeline | None]
) -> list[Course]:
    """The courses that could be timed, after saying why any, or any event, is missing."""
    courses: list[Course] = []
    parts = per_subtype.each(analysis.model)
    for part, own, timeline in zip(parts, steps, timelines, strict=True):
        if timeline is None:
            nothing_left = part is parts[-1] and not courses
            (analysis.stop if nothing_left else analysis.skip)(_too_few(own, part.where))
        else:
            courses.append(Course(part, own, timeline))
            _explain_blanks(analysis, courses[-1])
    return courses


def pace_figure(course: Course) -> tuple[Figure, str, str]:
    """With its caption and its file's name."""
    figure, ax = plt.subplots(figsize=(plots.COLUMN, 2.3))
    pace = course.timeline.pace
    ax.fill_between(
        pace.index, pace["pace_low"], pace["pace_high"], color=plots.SKY, alpha=0.35, lw=0
    )
    ax.plot(pace.index, pace["pace"], "o-", color=plots.BLUE, markersize=3)
    ax.set(xlabel="Progress", ylabel="Progress a year", xlim=(0, len(course.steps.order)))
    ax.set_title(course.part.where.strip().capitalize())
    ax.set_ylim(bottom=min(0, pace["pace_low"].min()))
    plots.whole_numbers(ax.xaxis)
    caption = (
        f"The mean pace{course.part.where} between the first and last timed events, with its 90% "
        "interval."
    )
    return figure, caption, f"pace{course.part.suffix}"


def years_figure(analysis: Analysis, course: Course) -> tuple[Figure, str, str]:
    events, labels = course.timed, analysis.event_labels(analysis.model)
    figure, ax = plt.subplots(figsize=(4.4, plots.height_for(len(events))))
    plots.intervals(ax, events["years"], events["years_low"], events["years_high"])
    plots.label_events(ax, list(events.index), labels)
    ax.set(xlabel="Years since the first event", title=course.part.where.strip().capitalize())
    ax.grid(axis="x", color="0.9", linewidth=0.5)
    ax.set_axisbelow(True)
    has_levels = analysis.model.events_["level"].notna().any()
    caption = (
        f"The timeline in years{course.part.where}, at the mean pace, with 90% intervals"
        f"{unless_established(analysis.model)}. An event is dated to when its biomarker"
        f"{', or the share who have reached its level,' if has_levels else ''} is halfway "
        "through its change."
    )
    return figure, caption, f"years{course.part.suffix}"


def _stacked(courses: list[Course], tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Unlike `per_subtype.stack`, this keeps the numbers when a subtype is missing."""
    numbers = [course.part.number for course in courses]
    return (
        pd.concat(tables, keys=numbers, names=["subtype"]) if courses[0].part.where else tables[0]
    )


def tables(analysis: Analysis, courses: list[Course]) -> None:
    """The file names events as order.csv does, and the page shows their labels."""
    pace = _stacked(courses, [course.timeline.pace for course in courses])
    analysis.write_table(pace, "tables/pace.csv")
    events = _stacked(courses, [course.timed for course in courses])
    analysis.write_table(events.round(3), "tables/years.csv")
    shown = events.round(1).rename(index=analysis.event_labels(analysis.model))
    caption = (
        f"Years since the first event, with 90% intervals{unless_established(analysis.model)}."
    )
    analysis.show_table(shown, caption, report=True)


def finding(analysis: Analysis, course: Course) -> str:
    events, n_events, model = course.timed, len(course.steps.order), analysis.model
    first, last = (analysis.named([events.index[end]], model) for end in (0, -1))
    years, low, high = events.iloc[-1]
    followed = course.steps.table.groupby("person")["years"].sum()
    remarks = [
        f"that is pieced together from {len(followed)} subjects followed for a median of "
        f"{followed.median():.1f} years, and any ageing that isn't adjusted for counts as disease"
    ]
    if len(events) < n_events:
        remarks.append(f"only {len(events)} of the {n_events} events could be timed")
    if course.timeline.is_rough:
        remarks.append("the follow-up is too thin for more than a rough figure")
    opening = f"At the mean pace{course.part.where}, it takes"
    if unless_established(model):
        doubt = unless_established(model).removeprefix(", but ").capitalize()
        opening = f"{doubt}, so it is only a guess that{course.part.where} it takes"
    return (
        f"{opening} {years:.1f} years (90% interval {low:.1f} to {high:.1f}) to get from the event "
        f"of {first} to that of {last}; {'; '.join(remarks)}."
    )
