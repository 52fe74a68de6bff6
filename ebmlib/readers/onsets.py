"""Times on the visits' clock, such as an age at onset, and the diagnosis that an onset gives."""

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers import cells
from ebmlib.readers.headers import RawTable
from ebmlib.readers.identity import labels_found
from ebmlib.readers.names import fold_text, named_like
from ebmlib.readers.tidying import labelled
from ebmlib.readers.times import MONTHS_PER
from ebmlib.readers.visits import Layout, read_times

ANSWERS = dict.fromkeys(["0", "no", "n", "f"], 0.0) | dict.fromkeys(["1", "yes", "y", "t"], 1.0)
ROUNDING = 12  # months by which two times may be out of step, as ages in whole years are
LONG_AGO = 12 * 40  # months: an onset so far from the first visit is on another clock
_SAME_TIME = 1  # months: as close as ages that are rounded to a tenth of a year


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
            column = pd.concat([cells.as_text(column), cells.as_text(clock).set_axis(~clock.index)])
        complaint = f"isn't a time like those in {layout.clock!r}. Both must be on one clock."
        return read_times(column.rename(name), layout, reader, complaint)[clock.index], first

    def months(self, name: str) -> pd.Series:
        """The column on the scale of the visits' months."""
        layout, (own, first) = self._layout, self.raw(name)
        starts_at_zero = (first == 0).mean() > 0.5
        if starts_at_zero and named_like(name, r"age\w*"):
            raise InputError(
                f"Column {name!r} is named like an age, but the visits in {layout.clock!r} count "
                'from 0. Put both on one clock, such as time = "Age" with time_unit = "years".'
            )
        if layout.months:
            return own
        return ((own - first) * MONTHS_PER[layout.clock_unit]).round(2)


def read_flags(table: RawTable, layout: Layout) -> pd.Series:
    """1, 0 or NaN. The study's own values for the two groups count, if the column holds any."""
    name, stated = str(layout.onset_flag), layout.flag_values
    column = labelled(table, name, layout.diagnoses)
    missing = [code for code in layout.missing if fold_text(code) not in ANSWERS]
    labels = cells.read_labels(column, [*missing, *stated.get("ignore", [])]).rename(name)
    folded = labels.map(fold_text, na_action="ignore")
    own = {
        fold_text(value): float(group == "patient")
        for group in ("control", "patient")
        for value in stated.get(group, [])
    }
    plain = all(ANSWERS.get(value, flag) == flag for value, flag in own.items())
    flags = folded.map(ANSWERS | own if plain else own).astype(float)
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


def _check_clock(
    layout: Layout, onset: pd.Series, has_onset: pd.Series, span: pd.DataFrame
) -> None:
    """The arguments have a row for each subject, and `span` their first and last visits."""
    news = (span["max"] - onset)[has_onset == 0].dropna()
    onsets = (span["min"] - onset)[has_onset == 1].abs()
    if (news > ROUNDING).mean() > 0.5 or (onsets > LONG_AGO).mean() > 0.5:
        raise InputError(
            f"Column {layout.onset!r} doesn't seem to be on the clock of {layout.clock!r}. Where "
            f"{layout.onset_flag!r} says yes, it must hold the time of onset as a visit's time "
            "is given. Elsewhere it holds the time of the last news, or is blank."
        )


def read_onsets(table: RawTable, layout: Layout, about: pd.DataFrame) -> pd.DataFrame:
    """For each row: the diagnosis, whether the subject has an onset, and its month.

    Without an onset, that is the month of the last news. The two columns may be filled in at
    every visit or at one, and may say only what was known at each.
    """
    subjects, visit = about["subject"], about["months"].fillna(0)
    flags, typed = read_flags(table, layout), cells.as_text(table.cells[layout.onset])
    clock = Clock(table, layout, subjects)
    months, (raw, first) = clock.months(str(layout.onset)), clock.raw(str(layout.onset))

    def of_subject(column: pd.Series, how: str) -> pd.Series:
        return column.groupby(subjects).transform(how)

    has_onset = of_subject(flags, "max")
    stated = months.mask((flags == 0) & ((months - visit).abs() <= _SAME_TIME))
    onset = of_subject(stated, "min")
    cells.refuse(
        typed,
        stated - onset > _SAME_TIME,
        "differs from the time in another of this subject's rows. Give them one time.",
    )
    # A flag that turns from no to yes dates an onset by itself.
    first_yes = of_subject(visit.where(flags == 1), "min")
    onset = onset.fillna(first_yes.where(of_subject(visit.where(flags == 0), "min") < first_yes))
    cells.refuse(
        typed,
        (flags == 1) & onset.isna(),
        f"gives no time for the onset that {layout.onset_flag!r} reports. Fill it in, or blank "
        "the flag to leave this subject out. For an onset before the study, the time of the "
        "first visit will do.",
    )
    span = visit.groupby(subjects).agg(["min", "max"])
    _check_clock(layout, onset.groupby(subjects).first(), flags.groupby(subjects).max(), span)
    cells.refuse(
        typed,
        ((months - visit).abs() > 2 * LONG_AGO)
        | ((raw <= 0) & (first.min() > 0) & bool(layout.time)),
        "can't be a time in this subject's life. Correct it, or declare it as `missing`.",
    )
    is_patient = (has_onset == 1) & (visit >= onset)
    cells.refuse(
        cells.as_text(table.cells[layout.onset_flag]),
        (flags == 0) & is_patient & (visit > onset + _SAME_TIME),
        "says no at a visit after the onset that this subject's other rows report. Correct one.",
    )
    control, patient = (str(layout.flag_values[group][0]) for group in ("control", "patient"))
    diagnosis = is_patient.map({False: control, True: patient}).where(has_onset.notna())
    onset = onset.fillna(of_subject(visit, "max"))
    return pd.DataFrame({"diagnosis": diagnosis, "has_onset": has_onset, "onset": onset})
