"""What a draft study guesses of a cohort that was followed: its clock, onsets and deaths."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers import cells, times
from ebmlib.readers.headers import RawTable
from ebmlib.readers.names import fold_text, named_like, words
from ebmlib.readers.onsets import ANSWERS, LONG_AGO, ROUNDING
from ebmlib.readers.split_visits import LONGEST_VISIT
from ebmlib.readers.tables import Layout
from ebmlib.readers.visits import Visits
from ebmlib.study.roles import DIAGNOSIS, Survey, compound, known_groups
from ebmlib.study.timeline import timeline

_DEATH = compound(r"\w*death\w*|\w*(?<!stu)died|dead|deceased|dod|dth(dt|fl)?|mortality")
_DISEASE = rf"{compound('dem|dementia|demented|onset|ad')}|alzheimers?|{DIAGNOSIS}"
_LIKE_A_DATE = r"\d[-/. ]\w+[-/. ]\d|\d[-/]\d{4}|\d{4}[-/]\d"
_NO_VISITS_DATE = rf"{_DEATH}|onset|updated?|stamp|entry|created|modified"
_FEWEST = 5  # subjects with an onset, and as many without
_MOST_ANSWERS = 4  # in a flag, with its spellings
_NEARLY_ALL, _MANY = 0.95, 0.25
_LONGEST_USUAL_GAP = 15  # months between visits, up to which the default schedule serves


class Course(NamedTuple):
    keys: dict[str, str]  # the clock's
    layout: Layout
    line: pd.DataFrame  # the timeline
    after: pd.DataFrame  # each other time on that clock, in months after the subject's last visit
    fixed: pd.Index  # the columns that hold one value for each subject
    onsets: dict[str, str]  # each such time's flag, the likeliest first

    def ever(self, rows: pd.Series) -> pd.Series:
        """Which visits belong to a subject who has any of these rows."""
        return self.line["person"].isin(self.line["person"].reindex(rows.index[rows]))


def _clock_keys(table: pd.DataFrame) -> list[dict[str, Any]]:
    """What may time the visits: the fullest column first, and then the most exact kind."""
    ranked = []
    for name in table:
        text = cells.without_blanks(cells.as_text(table[name].head(1000)))
        unit = next((unit for unit, word in times.UNIT_WORDS.items() if named_like(name, word)), "")
        age = named_like(name, compound("age"))
        keys: dict[str, Any] = {"time": name, "time_unit": unit or "years"}
        if named_like(name, compound("date")) or text.dropna().str.contains(_LIKE_A_DATE).any():
            keys, rank = {"date": name}, 1 if named_like(name, compound("date")) else 2
        elif unit == "months":
            keys, rank = {"months": name}, 0
        elif unit or age:
            rank = 4 if age else 3  # ages are often rounded
        else:
            continue
        if not named_like(name, _NO_VISITS_DATE):
            ranked.append((round(text.isna().mean(), 1), rank, len(name), name, keys))
    return [keys for *_, keys in sorted(ranked)]


def _timeline(survey: Survey, layout: Layout, months: pd.Series | None) -> pd.DataFrame:
    """Every timed row, if the clock gives each value of some repeated measurement its own time."""
    about = pd.DataFrame({"subject": cells.as_text(survey.table[layout.subject]), "months": months})
    numbers = survey.numbers.drop(columns=layout.clock, errors="ignore")
    repeated = numbers.loc[:, numbers.groupby(about["subject"]).nunique().max() > 1].notna()
    n_timed = repeated.groupby([about["subject"], about["months"]]).any().sum()
    if not (n_timed > _NEARLY_ALL * repeated.sum()).any():
        raise InputError(f"{layout.clock!r} doesn't tell the visits apart.")
    line = timeline(layout, Visits(about.dropna().drop_duplicates(), numbers, []))
    return about.reset_index().merge(line).set_index("index").sort_values(["person", "months"])


def answers_of(name: str, labels: pd.Series) -> pd.Series:
    """1 for yes and 0 for no, for the labels that aren't blank."""
    groups = known_groups(name, labels).map({"control": 0.0, "patient": 1.0})
    meanings = {label: ANSWERS.get(fold_text(label)) for label in labels.dropna().unique()}
    return labels.dropna().map(meanings).astype(float).fillna(groups)


def _onsets(course: Course, labels: pd.DataFrame) -> dict[str, str]:
    """Those with a yes are often seen after an onset, as the dead aren't, and the rest hardly."""
    ranked, once = [], ~course.line["person"].duplicated()
    for flag in labels:
        answers = answers_of(flag, labels[flag])
        ever = course.ever(answers == 1)
        yes, no = -course.after[once & ever], -course.after[once & ~ever]
        if answers.hasnans or min(len(yes), len(no)) < _FEWEST or named_like(flag, _DEATH):
            continue
        fits = (no > ROUNDING).mean() < 1 - _NEARLY_ALL
        fits &= ((yes >= 0) & (yes < LONG_AGO)).mean() > _MANY
        for name, contrast in ((yes > 1).mean() - (no > 1).mean())[fits].items():
            alike = named_like(str(name), compound(words(flag).replace(" ", "|")))
            if contrast > _MANY or alike:
                ranked.append((alike, named_like(flag, _DISEASE), contrast, str(name), flag))
    best: dict[str, str] = {}
    for *_, name, flag in sorted(ranked, reverse=True):
        best.setdefault(name, flag)
    return best


def guess_follow_up(survey: Survey, subject: str) -> Course | None:
    """The likeliest clock. One with an onset on it comes first."""
    found, people = [], cells.as_text(survey.table[subject])
    table = RawTable(survey.table, [], survey.reader.separator)
    kinds = dict.fromkeys(survey.numbers, "number")
    flags = survey.labels.loc[:, survey.labels.nunique() <= _MOST_ANSWERS]
    typed = survey.table.drop(columns=[subject, *flags])
    typed = typed.apply(lambda own: cells.without_blanks(cells.as_text(own)))
    fixed = typed.columns[(typed.groupby(people).nunique() <= 1).mean() >= _NEARLY_ALL]
    for keys in _clock_keys(survey.table.drop(columns=subject)):
        layout = Layout(kinds, subject, decimal=survey.reader.stated, **keys)
        clock, after = times.Clock(table, layout, people), {}
        with suppress(InputError):
            line = _timeline(survey, layout, clock.months(clock.visits))
            last = line.groupby("subject")["months"].transform("max")
            for name in fixed:
                with suppress(InputError):
                    months = clock.times(name)["earliest"]
                    after[name] = months.groupby(people).transform("min") - last
            course = Course(keys, layout, line, pd.DataFrame(after, line.index), fixed, {})
            found.append(course._replace(onsets=_onsets(course, flags)))
    return max(found, key=lambda course: bool(course.onsets), default=None)


def guess_death(survey: Survey, course: Course, taken: list[str]) -> dict[str, Any]:
    """The keys of deaths as an outcome, if any are recorded. What is left open is None."""
    labels = survey.labels.drop(columns=taken, errors="ignore")
    named = [name for name in survey.table if named_like(name, f"{_DEATH}|vital status|^alive$")]
    deaths = {}
    for name in sorted(labels, key=len):
        found = pd.Series(sorted(labels[name].dropna().unique()), dtype=object)
        dead = known_groups(name, found) == "competing"
        if named_like(name, _DEATH) and not (answers := answers_of(name, found)).hasnans:
            dead = answers == 1
        if dead.any():
            deaths[name] = list(found[dead])
    coded = [name for name in named if name in labels and labels[name].nunique() <= _MOST_ANSWERS]
    flag = next(iter([*deaths, *coded]), None)
    # On the visits' clock, a death comes after the last of them.
    after = course.after[course.ever(labels[flag].isin(deaths[flag]))] if deaths else course.after
    fits = ((after >= -ROUNDING) & (after < LONG_AGO)).sum() > _NEARLY_ALL * after.count()
    dated = [name for name in named if name not in (*deaths, *coded)]
    time = max(dated, key=lambda name: fits.get(name, False), default="")
    if not flag and (not time or time not in course.fixed):  # cell death is a measurement
        return {}
    unit = next((unit for unit in times.MONTHS_PER if named_like(time, unit)), None)
    keys: dict[str, Any] = {"unit": None if named_like(time, compound("age")) else unit}
    if fits.get(time) and keys["unit"] in (None, course.layout.clock_unit):
        keys = {"on_clock": True}
    keys = {"time": time or None, **keys, "event": flag, "event_values": deaths.get(flag or "")}
    if flag in deaths and labels[flag].nunique() == len(deaths[flag]):
        keys["censored_values"] = [""]
    return keys


def guess_schedule(line: pd.DataFrame) -> dict[str, Any]:
    """The keys of [analysis], where the visits are too far apart for the defaults."""
    line = line.assign(gap=line.groupby("person")["months"].diff())
    later = line[(line["gap"] > LONGEST_VISIT) & (line["elapsed"] > 0)]
    if not (gap := later["gap"].median()) > _LONGEST_USUAL_GAP:
        return {}
    elapsed = later.groupby("person")["elapsed"]
    by_turn = later["elapsed"].groupby(elapsed.cumcount()).median()
    visits = sorted({6 * round(months / 6) for months in by_turn[:2]})
    years = np.unique(np.ceil(np.linspace(0, elapsed.max().quantile(0.75), 6)[1:-1] / 12))
    horizons = [12 * int(year) for year in years]
    return {"follow_up_visits": visits, "window": round(gap / 4), "horizons": horizons}
