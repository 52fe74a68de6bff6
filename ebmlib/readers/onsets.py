"""Whether and when each subject had an event, from a status column and a time column."""

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers import cells
from ebmlib.readers.headers import RawTable
from ebmlib.readers.identity import labels_found
from ebmlib.readers.names import fold_text, named_like
from ebmlib.readers.tidying import labelled
from ebmlib.readers.times import MONTHS_PER
from ebmlib.readers.visits import Layout, read_times

NO_EVENT, EVENT, COMPETING = 0.0, 1.0, 2.0
ANSWERS = dict.fromkeys(["0", "no", "n", "f"], 0.0) | dict.fromkeys(["1", "yes", "y", "t"], 1.0)
ROUNDING = 12  # months by which two times may be out of step, as ages in whole years are
LONG_AGO = 12 * 40  # months: an onset so far from the first visit is on another clock
SAME_TIME = 1  # months: as close as ages that are rounded to a tenth of a year


class Clock:
    """Reads other columns as the visits' own times were read."""

    def __init__(self, table: RawTable, layout: Layout, subjects: pd.Series) -> None:
        self._table, self._layout, self._subjects = table, layout, subjects

    def raw(self, name: str) -> tuple[pd.Series, pd.Series]:
        """The column, and each subject's first visit, in the clock's own unit."""
        table, layout = self._table, self._layout
        column, clock = table.cells[name], table.cells[layout.clock]
        numbers = [key for key, kind in layout.kinds.items() if kind == "number"]
        shown = table.cells.columns.intersection([name, layout.clock, *numbers])
        reader = cells.NumberReader(table.cells[shown], table.separator, layout.decimal)
        first = read_times(clock, layout, reader).groupby(self._subjects).transform("min")
        if layout.date:  # the visits' dates may settle which part is the day
            column = cells.without_blanks(cells.as_text(column), layout.codes(name))
            column = pd.concat([column, cells.as_text(clock).set_axis(~clock.index)])
        complaint = f"isn't a time like those in {layout.clock!r}. Both must be on one clock."
        own = read_times(column.rename(name), layout, reader, complaint)[clock.index]
        # An age of 0 can be declared missing, though a visit's time of 0 never is.
        return own.mask((own == 0) & (first > 0) & (0 in layout.codes(name))), first

    def times(self, name: str, events: pd.Series | None = None) -> pd.DataFrame:
        """Each cell as `typed`, its `raw` value, and the `earliest` and `latest` month it allows.

        Those two are a year apart for a year with no day. So are whole ages and 1 January, if
        most of the `events` have them and the visits don't.
        """
        layout, (raw, first) = self._layout, self.raw(name)
        if (first == 0).mean() > 0.5 and named_like(name, r"age\w*"):
            raise InputError(
                f"Column {name!r} is named like an age, but the visits in {layout.clock!r} count "
                'from 0. Put both on one clock, such as time = "Age" with time_unit = "years".'
            )
        typed, unit = cells.as_text(self._table.cells[name]), MONTHS_PER[layout.clock_unit]
        months = raw if layout.months else ((raw - first) * unit).round(2)
        whole, first_whole = (self._starts_a_year(own) for own in (raw, first))
        usual = events is not None and whole[events & raw.notna()].mean() > 0.5
        is_year = whole & (usual | typed.str.len().eq(4).fillna(False) & bool(layout.date))
        latest = months + 12 * (is_year.astype(bool) & (first_whole.mean() < 0.5))
        return pd.DataFrame({"typed": typed, "raw": raw, "earliest": months, "latest": latest})

    def _starts_a_year(self, raw: pd.Series) -> pd.Series:
        if self._layout.date:
            return pd.to_datetime(raw, unit="D", origin="2000-01-01").dt.is_year_start
        return (raw % 1 == 0) & (self._layout.clock_unit == "years")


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


def onset_events(table: RawTable, layout: Layout, about: pd.DataFrame) -> pd.DataFrame:
    """`read_events`, for the study's onset and its flag."""
    flags, name = read_flags(table, layout), str(layout.onset)
    times = Clock(table, layout, about["subject"]).times(name, flags == EVENT)
    events = read_events(flags, times, name, about)
    since = (about["months"].groupby(about["subject"]).transform("max") - events["latest"]).dropna()
    news, onsets = (since[events["cause"] == cause] for cause in (NO_EVENT, EVENT))
    if (news > ROUNDING).mean() > 0.5 or (onsets.abs() > LONG_AGO).mean() > 0.5:
        raise InputError(
            f"Column {name!r} doesn't seem to be on the clock of {layout.clock!r}. Where "
            f"{layout.onset_flag!r} says yes, it must hold the time of onset as a visit's time "
            "is given. Elsewhere it holds the time of the last news, or is blank."
        )
    return events


def onset_diagnosis(events: pd.DataFrame, layout: Layout, visit: pd.Series) -> pd.Series:
    """Patient from the onset on, and control before it. Within its year, neither is known."""
    control, patient = (str(layout.flag_values[group][0]) for group in ("control", "patient"))
    has_onset = events["cause"] == EVENT
    ill = has_onset & (visit >= events["latest"])
    unknown = events["cause"].isna() | has_onset & ~ill & (visit > events["earliest"])
    return ill.map({False: control, True: patient}).mask(unknown)


def read_onsets(table: RawTable, layout: Layout, about: pd.DataFrame) -> pd.DataFrame:
    """The `diagnosis` at each visit, for a table that is only staged."""
    events = onset_events(table, layout, about)
    return onset_diagnosis(events, layout, about["months"].fillna(0)).to_frame("diagnosis")
