"""Guessing which columns hold the subject, diagnosis, covariates, clock, onset and deaths."""

import re
from typing import Any

import pandas as pd

from ebmlib.readers import cells, identity
from ebmlib.readers.names import fold_name, fold_text, named_like, stem_and_visit, words
from ebmlib.readers.onsets import ANSWERS
from ebmlib.readers.times import MONTHS_PER, UNIT_WORDS


def compound(word: str) -> str:
    """A pattern for a word, alone or run together with whole others: `examdate`, not `caudate`."""
    others = "at|of|pt|bl|fu|vis(it)?|exam|scan|test|last|age|date|time|dx|dem|dea(d|th)|onset|surv"
    return rf"({others})*({word})({others})*\d*"


# Patterns for a name in lower case, with spaces between its words
AGE, DATE, DIAGNOSIS = map(compound, ["age", "date|birthdate", "dx|diagnos[ie]s|diagnostic"])
_DEATH = compound(r"\w*death\w*|\w*(?<!stu)died|dead|deceased|dod|dth(dt|fl)?|mortality")
_DISEASE = rf"{compound('dem|dementia|demented|onset|ad')}|aao|alzheimers?|conv\w*|{DIAGNOSIS}"
_COVARIATES = {  # with the most values that each may have, if it is a category
    rf"(baseline |bl )?{AGE}( (at )?(baseline|bl|visit|scan|exam|years|yrs))?": None,
    r"(pt)?(sex|gender|male|female|m f)": 5,
    r"(pt)?educ(at|ation|yrs)?( years)?|\w+ (of )?education": None,
    r"apo ?e\w*( \w+)?|genotype": 10,
    r"(study )?(site|cent(re|er))( ?(id|no|code|name))?": 100,
}
_LABELS = {
    "control": r"cn|nl|hc|cu|nc|ctl|ctrl|(healthy )?controls?|healthy|benign"
    r"|(cognitively )?(normal|unimpaired)|non ?demented",
    "intermediate": r"[el]?mci|smc|scd|mild cognitive impairment|prodromal|intermediate"
    r"|pre ?(clinical|manifest|symptomatic|hd)|at risk",
    "patient": r"ad|pd|hd|dementia|demented|alzheimer.*|\w+ s disease|patients?|cases?|impaired"
    r"|diseased?|malignant",
    "competing": r"(dead|death|died|deceased)( \w+)*",
}
_YES_OR_NO = {word: "patient" if yes else "control" for word, yes in ANSWERS.items()}
_LIKE_A_DATE = r"\d[-/. ]\w+[-/. ]\d|\d[-/]\d{4}|\d{4}[-/]\d"
_NO_VISITS_TIME = "updated?|stamp|entry|created|modified"
_CLOCKS = ["months", "date", "days", "weeks", "years", "age"]  # ages last, as they may be rounded


def is_later(name: str) -> bool:
    """Whether a column is named for a later visit, as `TAU_m12` is. `CD4` isn't."""
    return not re.fullmatch(r"\d*|bl|base.*|\D*0+\D*|(v|visit|wave) ?1", stem_and_visit(name)[1])


def groups_of(labels: pd.Series, is_flag: bool = False) -> pd.Series:
    """Each row's group, where its label's meaning is plain. That of a code never is."""
    is_flag |= bool(re.fullmatch("(is )?(diseased?|affected|case)", words(str(labels.name))))
    groups = {}
    for label in labels.dropna().unique():
        named = (key for key, own in _LABELS.items() if re.fullmatch(own, words(fold_name(label))))
        groups[label] = next(named, _YES_OR_NO.get(fold_text(label)) if is_flag else None)
    return labels.map(groups).astype(object)


def subject(table: pd.DataFrame, measures: pd.DataFrame) -> str | None:
    """The column that repeats as people do, or else is named so, or else a first one of names."""
    table, found = table.iloc[:, : identity.SEARCHED], identity.repeating_ids(table, measures)
    named = [name for name in table if identity.names_person(name, table[name])]
    found += [name for name in named if table[name].nunique() > len(table) / 2]
    if not any(identity.counts_visits(name, table[name]) for name in table):
        found += [own for own in table.columns[:1] if own not in measures and table[own].is_unique]
    return next(iter(found), None)


def diagnosis(labels: pd.DataFrame) -> str | None:
    """The column with plain labels, or else one that is named as such. Patients alone are none."""
    ranks = {}
    for name in labels.columns[labels.nunique() > 1]:
        groups, named = groups_of(labels[name].dropna()), named_like(name, DIAGNOSIS)
        has_controls = (groups == "control").any()
        coded = (named or named_like(name, "(group|class|cohort)$")) and groups.hasnans
        if (has_controls or coded) and not is_later(name):
            ranks[name] = has_controls and (groups == "patient").any(), named, -len(name)
    return max(ranks, key=ranks.__getitem__, default=None)


def covariates(table: pd.DataFrame, numbers: pd.DataFrame, people: pd.Series) -> list[str]:
    """One column each for age, sex, education, genotype and site, if it singles nobody out."""
    found, spelt = dict[str, str](), {name: words(name) for name in sorted(table, key=len)}
    for pattern, most in _COVARIATES.items():
        for name in (name for name in spelt if re.fullmatch(pattern, spelt[name])):
            labels = cells.read_labels(table[name])
            few = labels.nunique() <= (most or 100) and not identity.singles_out(labels, people)
            amount = name in numbers and not most
            if labels.nunique() > 1 and (numbers[name].median() < 120 if amount else few):
                found.setdefault(pattern, name)
    return [name for name in table if name in found.values()]


def _time_kind(column: pd.Series) -> str | None:
    """Which of the `_CLOCKS` a column is on, by its name or by dates among its cells."""
    name, text = str(column.name), cells.as_text(column.head(1000))
    if named_like(name, DATE) or text.str.contains(_LIKE_A_DATE).any():
        return "date"
    unit = next((unit for unit, own in UNIT_WORDS.items() if named_like(name, own)), None)
    return "age" if named_like(name, AGE) and unit in (None, "years") else unit


def clock(table: pd.DataFrame, people: pd.Series, numbers: pd.DataFrame, onset: Any) -> Any:
    """The keys of the best column that gives each value of a repeated measurement its own time.

    One on the clock of the `onset` column comes first, then the fullest, then the most exact.
    """
    repeated, ranked = numbers.loc[:, numbers.groupby(people).nunique().max() > 1].notna(), []
    for name in table:
        if (kind := _time_kind(table[name])) and not named_like(name, _NO_VISITS_TIME):
            text, others = cells.filled(table[name]), repeated.drop(columns=name, errors="ignore")
            told = others.groupby([people, text]).any().sum() > 0.95 * others.sum()
            if told.any() and (numbers[text.notna()].count() / numbers.count()).median() > 0.5:
                other = onset is not None and kind != _time_kind(onset)
                rank = round(text.isna().mean(), 1), _CLOCKS.index(kind), not named_like(name, DATE)
                ranked.append((other, *rank, len(name), name, kind))
    *_, name, kind = min(ranked, default=(None, "date"))
    unit = {"time": name, "time_unit": "years" if kind == "age" else kind}
    return {kind: name} if kind in ("months", "date") else unit


def onset(table: pd.DataFrame, flags: pd.DataFrame) -> dict[str, Any]:
    """A flag, and a time that is named for it or for a disease, as `agedem` is for `dem`."""
    times = [name for name in table if named_like(name, "onset|aao") or _time_kind(table[name])]
    for flag in sorted(flags, key=lambda name: not named_like(name, _DISEASE)):
        groups = set(groups_of(flags[flag].dropna(), is_flag=True))
        of_disease = named_like(flag, _DISEASE) or "patient" in set(groups_of(flags[flag]))
        alike = _DISEASE if of_disease else compound(words(flag).replace(" ", "|"))
        for name in times if groups == {"control", "patient"} else ():
            if named_like(name, alike) and not named_like(f"{name} {flag}", _DEATH):
                return {"onset": name, "onset_flag": flag}
    return {}


def death(table: pd.DataFrame, flags: pd.DataFrame, clock: pd.Series) -> dict[str, Any]:
    """The keys of deaths as an outcome, if any are recorded. What is left open is None."""
    pattern = f"{_DEATH}|vital status|^alive$"
    flag = next((name for name in flags if named_like(name, pattern)), None)
    keys: dict[str, Any] = {"event": flag, "event_values": None}
    for name in sorted(flags, key=len, reverse=True):
        groups = groups_of(labels := flags[name].dropna(), is_flag := named_like(name, _DEATH))
        dead = groups.isin(["competing", "patient" if is_flag and not groups.hasnans else ""])
        if dead.any():
            keys = {"event": name, "event_values": sorted(set(labels[dead]))}
            keys |= {"censored_values": [""]} if dead.all() else {}
    kinds = {name: _time_kind(table[name]) for name in table if named_like(name, pattern)}
    time = max(kinds, key=lambda name: kinds[name] == _time_kind(clock), default="")
    if kinds.get(time) == _time_kind(clock):
        return {"time": time, "on_clock": True} | keys
    unit = next((unit for unit in MONTHS_PER if named_like(time, unit)), None)
    return {"time": time or None, "unit": unit} | keys if time or keys["event"] else {}
