"""The course in years: what the follow-up can support, its figures and its finding."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from ebmlib.notebook import plots
from ebmlib.notebook.analysis import Analysis
from ebmlib.notebook.findings.verdict import unless_established
from ebmlib.outcomes.steps import Steps
from ebmlib.outcomes.years import MIN_CROSSINGS, MIN_FOLLOWED, Timeline

_TOO_THIN = "The follow-up is too thin to tell the years between events"
_ROUGH = 3  # an interval's upper limit over its lower one, from which the estimate says little


def needs_steps(analysis: Analysis, steps: Steps) -> None:
    if steps.n_subjects < MIN_FOLLOWED:
        analysis.stop(
            f"{_TOO_THIN}: that needs {MIN_FOLLOWED} subjects with half of their biomarkers "
            f"measured twice, and there are {steps.n_subjects}."
        )


def supported(analysis: Analysis, steps: Steps, timeline: Timeline | None) -> Timeline:
    """The timeline, after saying why any event is missing from it."""
    if timeline is None:
        analysis.stop(
            f"{_TOO_THIN}: too few of the {steps.n_subjects} subjects who were followed clearly "
            "moved from one event to the next."
        )
    blank = list(timeline.events.index[timeline.events["years"].isna()])
    unplaced = [name for name in blank if name not in steps.past]
    reasons = {
        "such an event must separate patients from controls, be seen both before and after, and "
        "not be what the subjects were chosen by": unplaced,
        "the later visits contradict that place in the order": timeline.out_of_place,
        f"the follow-up is too thin so late in the course, where a net {MIN_CROSSINGS} subjects "
        "must clearly move on": [
            name for name in blank if name not in [*unplaced, *timeline.out_of_place]
        ],
    }
    for reason, names in reasons.items():
        if names:
            analysis.skip(f"No year is given for {analysis.named(names)}: {reason}.")
    return timeline


def pace_figure(timeline: Timeline, n_events: int) -> tuple[Figure, str]:
    figure, ax = plt.subplots(figsize=(plots.COLUMN, 2.3))
    pace = timeline.pace
    ax.fill_between(
        pace.index, pace["pace_low"], pace["pace_high"], color=plots.SKY, alpha=0.35, lw=0
    )
    ax.plot(pace.index, pace["pace"], "o-", color=plots.BLUE, markersize=3)
    ax.set(xlabel="Progress", ylabel="Events a year", xlim=(0, n_events))
    ax.set_ylim(bottom=min(0, pace["pace_low"].min()))
    plots.whole_numbers(ax.xaxis)
    return figure, "The mean pace between the first and last timed events, with its 90% interval."


def years_figure(analysis: Analysis, timeline: Timeline) -> tuple[Figure, str]:
    events = timeline.events.dropna()
    figure, ax = plt.subplots(figsize=(4.4, plots.height_for(len(events))))
    plots.intervals(ax, events["years"], events["years_low"], events["years_high"])
    plots.label_events(ax, list(events.index), analysis.labels)
    ax.set_xlabel(f"Years since {plots.short(analysis.named([events.index[0]]))}")
    ax.grid(axis="x", color="0.9", linewidth=0.5)
    ax.set_axisbelow(True)
    return figure, (
        "The timeline in years, at the cohort's mean pace, with 90% intervals"
        f"{unless_established(analysis.model)}. An event is dated to when its biomarker is "
        "halfway through its change."
    )


def years_table(analysis: Analysis, timeline: Timeline) -> None:
    """The file names events as order.csv does, and the page shows their labels."""
    events = timeline.events.dropna()
    analysis.write_table(events.round(3), "tables/years.csv")
    shown = events.round(1).rename(index=analysis.labels)
    caption = (
        f"Years since {shown.index[0]}, with 90% intervals{unless_established(analysis.model)}."
    )
    analysis.show_table(shown, caption, report=True)


def finding(analysis: Analysis, steps: Steps, timeline: Timeline) -> str:
    events = timeline.events.dropna()
    first, last = (analysis.named([events.index[end]]) for end in (0, -1))
    years, low, high = events.iloc[-1]
    followed = steps.table.groupby("person")["years"].sum()
    remarks = [
        f"that is pieced together from {len(followed)} subjects followed for a median of "
        f"{followed.median():.1f} years, and counts any change from ageing as disease"
    ]
    if len(events) < len(timeline.events):
        remarks.append(f"only {len(events)} of the {len(timeline.events)} events could be timed")
    if high > _ROUGH * low:
        remarks.append("the follow-up is too thin for more than a rough figure")
    opening = "At the cohort's mean pace, it takes"
    if unless_established(analysis.model):
        opening = "No order is established, so it is only a guess that it takes"
    return (
        f"{opening} {years:.1f} years (90% interval {low:.1f} to {high:.1f}) to get from the event "
        f"of {first} to that of {last}; {'; '.join(remarks)}."
    )
