"""What a draft study guesses of a cohort that was followed: its onset, and its schedule."""

from contextlib import suppress
from copy import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers import cells
from ebmlib.readers.headers import RawTable
from ebmlib.readers.names import fold_text, named_like, words
from ebmlib.readers.onsets import ANSWERS, LONG_AGO, ROUNDING, Clock
from ebmlib.readers.tidying import labelled
from ebmlib.readers.visits import Layout
from ebmlib.study import roles
from ebmlib.study.cohort import worst_visit_advice

_DISEASE = r"\w*(dem|dementia|demented|onset|alzheimer\w*)|ad|dx|diagnos\w+"
_FEWEST = 5  # subjects with an onset, and as many without
_NEARLY_ALL, _MANY = 0.95, 0.25
_LONGEST_USUAL_GAP = 15  # months between visits, up to which the default schedule serves


class Onset(NamedTuple):
    time: str
    flag: str
    reached: pd.Series  # at each visit


def _flags(table: RawTable, subjects: pd.Series) -> dict[str, pd.Series]:
    """For each yes-or-no column, which subjects ever have a yes."""
    found = {}
    for name in table.cells:
        if table.cells[name].nunique() <= 2 * len(ANSWERS):
            labels = cells.read_labels(labelled(table, name)).dropna()
            meanings = {label: ANSWERS.get(fold_text(label)) for label in labels.unique()}
            groups = roles.known_groups(name, list(meanings))
            meanings |= dict.fromkeys(groups["control"], 0) | dict.fromkeys(groups["patient"], 1)
            answers = labels.map(meanings)
            ever = answers.astype(float).groupby(subjects).max() == 1
            if not answers.hasnans and min(ever.sum(), (~ever).sum()) >= _FEWEST:
                found[name] = ever
    return found


def _share_a_word(flag: str, onset: str) -> bool:
    """As `dem` and `agedem` do."""
    return any(word[:4] in words(onset) for word in words(flag).split() if len(word) > 1)


def _onsets(table: RawTable, layout: Layout, line: pd.DataFrame) -> list[Onset]:
    """Each pair of columns that could be an onset and its flag, the likeliest first.

    Those with a yes are often seen after the time, as the dead are not, and the rest hardly ever.
    """
    subjects = line["subject"].reindex(table.cells.index)
    flags, last = _flags(table, subjects), line.groupby("subject")["months"].max()
    clock, months, ranked = Clock(table, layout, subjects), {}, []
    for name in table.cells.columns.difference([*flags, *layout.identifiers]) if flags else []:
        typed = cells.without_blanks(cells.as_text(table.cells[name])).groupby(subjects)
        if (typed.nunique() <= 1).mean() < _NEARLY_ALL:
            continue
        with suppress(InputError):
            months[name] = clock.months(name).groupby(subjects).min()
            since = last - months[name]
            for flag, ever in flags.items():
                yes, no = since[ever.index[ever]], since[ever.index[~ever]]
                fits = (no > ROUNDING).mean() < 1 - _NEARLY_ALL
                fits &= yes.between(0, LONG_AGO).mean() > _MANY
                contrast, alike = (yes > 1).mean() - (no > 1).mean(), _share_a_word(flag, name)
                if fits and (contrast > _MANY or alike):
                    ranked.append((alike, named_like(flag, _DISEASE), contrast, name, flag))
    best_flags: dict[str, str] = {}
    for *_, name, flag in sorted(ranked, reverse=True):
        best_flags.setdefault(name, flag)
    return [
        Onset(name, flag, line["months"] >= line["subject"].map(months[name].where(flags[flag])))
        for name, flag in best_flags.items()
    ]


def guess_follow_up(
    table: RawTable, subject: str, reader: cells.NumberReader, numbers: pd.DataFrame
) -> tuple[dict[str, str], pd.DataFrame | None, list[Onset]]:
    """The clock's keys, the timeline and the onsets. A clock with an onset on it comes first."""
    table = roles.without_few(table, cells.as_text(table.cells[subject]).isna())
    for name in numbers.columns[numbers.isna().any()]:
        typed = cells.without_blanks(cells.as_text(table.cells[name]))
        table = roles.without_few(table, typed.notna() & numbers[name][typed.index].isna())
    clocks = list(roles.clocks(table, subject, reader, numbers))
    for keys, line in clocks:
        layout = Layout({}, subject, decimal=reader.stated, **keys)  # type: ignore[arg-type]
        if onsets := _onsets(replace(table, cells=table.cells.loc[line.index]), layout, line):
            return keys, line, onsets
    return (*clocks[0], []) if clocks else ({}, None, [])


def analysis_lines(line: pd.DataFrame, is_patient: pd.Series) -> list[str]:
    """An [analysis] section, where the defaults don't suit the visits."""
    lines = []
    if advice := worst_visit_advice(line.assign(group=is_patient.map({True: "patient"}))):
        lines += [f"# {advice}", 'fit_visit = "worst"  # or "baseline"']
        lines += ["# Patients are then older than controls, so consider adjust_for on the age."]
    elapsed = line["elapsed"][line["elapsed"] > 0]
    by_turn = elapsed.groupby(elapsed.groupby(line["person"]).cumcount()).median()
    if (
        len(elapsed)
        and (gap := line.groupby("person")["months"].diff().median()) > _LONGEST_USUAL_GAP
    ):
        visits = sorted({max(6, 6 * round(months / 6)) for months in by_turn[:2]})
        last = elapsed.groupby(line["person"]).max().quantile(0.75)
        horizons = np.unique(np.ceil(np.linspace(0, last, 6)[1:-1] / 12)).astype(int) * 12
        lines += [
            f"# Visits are about {gap:.0f} months apart. These are in months too.",
            f"follow_up_visits = {visits}",
            f"window = {round(gap / 4)}",
            f"horizons = {horizons.tolist()}",
        ]
    return ["[analysis]", *lines] if lines else []
