"""Whether and when each subject had an event, from a status column and a time column."""

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers import cells
from ebmlib.readers.headers import RawTable
from ebmlib.readers.identity import labels_found
from ebmlib.readers.names import fold_text
from ebmlib.readers.tables import Layout
from ebmlib.readers.tidying import labelled
from ebmlib.readers.times import Clock

NO_EVENT, EVENT, COMPETING = 0.0, 1.0, 2.0
ANSWERS = dict.fromkeys(["0", "no", "n", "f"], 0.0) | dict.fromkeys(["1", "yes", "y", "t"], 1.0)
ROUNDING = 12  # months by which two times may be out of step, as ages in whole years are
LONG_AGO = 12 * 40  # months: an onset so far from the first visit is on another clock
SAME_TIME = 1  # months: as close as ages that are rounded to a tenth of a year


def fold_labels(labels: pd.Series) -> pd.Series:
    return labels.map({label: fold_text(label) for label in labels.dropna().unique()})


def read_flags(table: RawTable, layout: Layout) -> pd.Series:
    """1, 0 or NaN. The study's own values for the two groups count, if the column holds any."""
    name, stated = str(layout.onset_flag), layout.flag_values
    column = labelled(table, name, layout.diagnoses)
    missing = [code for code in layout.missing if fold_text(code) not in ANSWERS]
    labels = cells.read_labels(column, [*missing, *stated.get("ignore", [])]).rename(name)
    folded = fold_labels(labels)
    own = {
        fold_text(value): float(group == "patient")
        for group in ("control", "patient")
        for value in stated.get(group, [])
    }
    plain = all(ANSWERS.get(value, flag) == flag for value, flag in own.items())
    graded = any(value.isdigit() and value not in ANSWERS for value in own)  # then 1 may be "mild"
    answers = {value: flag for value, flag in ANSWERS.items() if value != "1" or not graded}
    flags = folded.map(answers | own if plain else own).astype(float)
    cells.refuse(
        labels,
        labels.notna() & flags.isna(),
        f"isn't yes or no. The column holds {labels_found(labels)}. Say which is which under "
        "[diagnoses], as in control = [1] and patient = [2].",
    )
    if flags.hasnans and not (flags == 0).any():
        raise InputError(
            f"Column {name!r} never says no, and a blank is unknown. Write 0 or no for those who "
            "have had no onset."
        )
    return flags


def read_events(
    status: pd.Series, times: pd.DataFrame, time_name: str, about: pd.DataFrame
) -> pd.DataFrame:
    """In each of a subject's rows: their first `cause`, and the `times` at which it came.

    With no event, those are of the last news, if given. The two columns may be filled in at every
    visit or at one, and may say only what was known at each.
    """
    subjects, visit = pd.factorize(about["subject"])[0], about["months"].fillna(0)
    typed, when = times["typed"].rename(time_name), times["earliest"]

    def of_subject(column: pd.Series, how: str) -> pd.Series:
        return column.groupby(subjects).transform(how)

    first_yes = of_subject(visit.where(status > 0), "min")
    last_no = of_subject(visit.where((status == 0) & (visit < first_yes)), "max")
    cause = of_subject(status.where((visit == first_yes) | first_yes.isna()), "max")
    says_so, at_visit = (status == cause) & (cause > 0), (when - visit).abs() <= SAME_TIME
    other_rows = when.mask((cause > 0) & ((when <= last_no) | (status == 0) & at_visit))
    earliest = of_subject(when.where(says_so), "min").fillna(of_subject(other_rows, "max"))
    latest = of_subject(times["latest"].where(when == earliest), "min")
    cells.refuse(
        typed,
        says_so & ~at_visit & (when - latest > SAME_TIME),
        "differs from the time in another of this subject's rows. Give them one time.",
    )
    cells.refuse(
        typed,
        says_so & earliest.isna() & last_no.isna(),
        f"gives no time for the onset or event that {status.name!r} reports. Fill it in, if only "
        "roughly: leaving these subjects out would lower the risk. For an onset before the "
        "study, the time of the first visit will do.",
    )
    cells.refuse(
        status.map({NO_EVENT: "no"}),
        (status == 0) & (cause > 0) & (visit > latest + SAME_TIME),
        "says no at a visit after the event that this subject's other rows report. Correct one.",
    )
    # A flag that turns from no to yes dates an event by itself, or narrows its year.
    turns = last_no.notna() & (earliest != latest) & ~(first_yes <= earliest) & ~(last_no >= latest)
    earliest = earliest.mask(turns & ~(earliest > last_no), last_no)
    latest = latest.mask(turns & ~(latest < first_yes), first_yes)
    if last_no.notna().any():  # such a flag says nothing of later visits at which it is blank
        last_asked = of_subject(visit.where(status == 0), "max")
        silent = (cause == 0) & earliest.isna() & (last_asked < of_subject(visit, "max"))
        earliest, latest = earliest.mask(silent, last_asked), latest.mask(silent, last_asked)
    raw = of_subject(times["raw"].where(when == of_subject(when, "max")), "max")
    return times.assign(cause=cause, earliest=earliest, latest=latest, raw=raw)


def onset_events(clock: Clock, about: pd.DataFrame) -> pd.DataFrame:
    """`read_events`, for the study's onset and its flag."""
    layout, name = clock.layout, str(clock.layout.onset)
    flags = read_flags(clock.table, layout)
    events = read_events(flags, clock.times(name, flags == EVENT), name, about)
    since = (about["months"].groupby(about["subject"]).transform("max") - events["latest"]).dropna()
    news, onsets = (since[events["cause"] == cause] for cause in (NO_EVENT, EVENT))
    if (news > ROUNDING).mean() > 0.5 or (onsets.abs() > LONG_AGO).mean() > 0.5:
        raise InputError(
            f"Column {name!r} doesn't seem to be on the clock of {layout.clock!r}. Where "
            f"{layout.onset_flag!r} says yes, it must hold the time of onset as a visit's time "
            "is given. Elsewhere it holds the time of the last news, or is blank."
        )
    return events


def onset_diagnosis(events: pd.DataFrame, clock: Clock, visit: pd.Series) -> pd.Series:
    """Patient from the onset on, and control before it. Within its year, neither is known."""
    control, patient = (str(clock.layout.flag_values[key][0]) for key in ("control", "patient"))
    has_onset = events["cause"] == EVENT
    ill = has_onset & (visit >= events["latest"])
    unknown = events["cause"].isna() | has_onset & ~ill & (visit > events["earliest"])
    return ill.map({False: control, True: patient}).mask(unknown)
