"""Guessing which of a table's columns hold the subject, the diagnosis and the covariates."""

import re
from typing import NamedTuple

import pandas as pd

from ebmlib.readers import cells, identity
from ebmlib.readers.names import fold_name, named_like, words
from ebmlib.readers.shapes import is_first_visit, visit_columns


class Survey(NamedTuple):
    """A table's columns, read in the two ways that the guesses need."""

    reader: cells.NumberReader
    numbers: pd.DataFrame
    labels: pd.DataFrame  # the columns with few values

    @property
    def table(self) -> pd.DataFrame:
        return self.reader.cells


def compound(word: str) -> str:
    """A pattern for a word, alone or run together with whole others: `examdate`, not `caudate`."""
    others = "(at|of|pt|bl|fu|vis|visit|exam|scan|test|last|age|date|dx|dem|dea(d|th)|onset|surv)*"
    return rf"{others}({word}){others}\d*"


# Patterns for a name in lower case, with spaces between its words
DIAGNOSIS = compound("dx|diagnos[ie]s|diagnostic")
GROUP = "group|class|category|status|cohort"
DEAD = r"(dead|death|died|deceased)( \w+)*"
_COVARIATES = {  # with the most values that each may have, if it is a category
    rf"(baseline |bl )?{compound('age')}( (at )?(baseline|bl|visit|scan|exam|years|yrs))?": None,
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
    "competing": DEAD,
}
_ANSWERS = {"control": "no|false|0", "intermediate": "maybe", "patient": "yes|true|1"}
_SHARED = r"well|fam(ily)?|twin|pair|site|plate|batch"
MOST_LABELS = 12
_MOST_VISITS = 20
_MOST_SEARCHED = 200  # columns: of a table with thousands, IDs are among the first


def known_groups(name: str, labels: pd.Series) -> pd.Series:
    """Each row's group, where its label's meaning is plain. That of a code never is."""
    patterns = _LABELS.copy()
    if re.fullmatch("(is )?(diseased?|affected|case)", words(name)):
        patterns |= {group: f"{_LABELS[group]}|{own}" for group, own in _ANSWERS.items()}
    groups = {
        label: group
        for label in labels.dropna().unique()
        for group, pattern in patterns.items()
        if re.fullmatch(pattern, words(fold_name(label))) and not label.startswith("-")
    }
    return labels.map(groups)


def by_group(labels: pd.Series, groups: pd.Series) -> dict[str, list[str]]:
    """The keys of [diagnoses], with the labels that no group claims under ""."""
    found = labels.dropna().groupby(groups.astype(object).fillna("")).unique().map(sorted)
    return {"control": [], "intermediate": [], "patient": [], **found.to_dict()}


def is_sure(name: str, labels: pd.Series) -> bool:
    """Whether a column is the diagnosis: its name says so, or its labels do."""
    return named_like(name, DIAGNOSIS) or {"control", "patient"} <= set(known_groups(name, labels))


def guess_diagnosis(labels: pd.DataFrame) -> str | None:
    """The column with plain labels, or else one that is named as such."""
    later = {name for name, (_, when) in visit_columns(labels).items() if not is_first_visit(when)}
    ranks = {}
    for name in labels.columns[labels.nunique() > 1].difference(list(later), sort=False):
        groups = set(known_groups(name, labels[name]))
        plain = {"control", "patient"} <= groups
        if "control" in groups or named_like(name, f"{DIAGNOSIS}|{GROUP}"):
            named = named_like(name, DIAGNOSIS), named_like(name, GROUP)
            ranks[name] = plain, *named, "control" in groups, -len(name)
    return max(ranks, key=ranks.__getitem__, default=None)


def likely_subject(table: pd.DataFrame) -> str | None:
    """Before the values can be read: the column that is named so, or else the first."""
    named = (name for name in table if re.fullmatch(identity.PERSON, words(name)))
    return next(named, next(iter(table), None))


def _follows_people(column: pd.Series, labels: pd.DataFrame, measures: pd.DataFrame) -> bool:
    """Whether a value never has one visit twice, or its rows are far more alike than the next's."""
    if column.nunique() < len(column) / _MOST_VISITS or column.duplicated().sum() < _MOST_VISITS:
        return False
    key = measures.get(column.name, cells.as_text(column)).dropna().sample(frac=1, random_state=0)
    key = key.sort_values(kind="stable")
    others = measures.iloc[:, :_MOST_SEARCHED].drop(columns=column.name, errors="ignore")
    steps, again = others.loc[key.index].diff().abs(), key.duplicated()
    alike = (steps[again].mean() / steps[~again].mean()).median() < 0.6
    return alike or any(identity.one_row_each(column, labels[visit]) for visit in labels)


def guess_subject(survey: Survey) -> str | None:
    """The column that repeats as people do, or else one that tells the rows apart."""
    numbers, labels = survey.numbers, survey.labels
    others = survey.table.drop(columns=numbers.columns[(numbers % 1 > 0).any()])
    others = others.iloc[:, :_MOST_SEARCHED]
    measures = numbers.drop(columns=labels.columns, errors="ignore")
    if repeating := identity.repeating_ids(others, measures):
        return repeating[0]
    for name in others.columns[others.nunique() > len(others) / 2]:
        ends_so = identity.names_person(name) and name not in numbers  # as AMYLOID does too
        if ends_so or re.fullmatch(identity.PERSON, words(name)):
            return str(name)
    for name in others.columns.drop(labels.columns, errors="ignore"):
        if not named_like(name, _SHARED) and _follows_people(others[name], labels, measures):
            return str(name)
    first = survey.table.columns[0]
    visits = any(identity.counts_visits(name, labels[name]) for name in labels)
    return first if first not in numbers and survey.table[first].is_unique and not visits else None


def guess_covariates(survey: Survey, people: pd.Series, taken: list[str | None]) -> list[str]:
    """One column each for age, sex, education, genotype and site, if it singles nobody out."""
    table, numbers = survey.table.drop(columns=taken, errors="ignore"), survey.numbers

    def is_safe(name: str, most: int | None) -> bool:
        if name in numbers and not most:
            return bool(numbers[name].nunique() > 1 and numbers[name].median() < 120)
        labels = cells.read_labels(table[name])
        return 1 < labels.nunique() <= (most or 100) and not identity.singles_out(labels, people)

    found, spelt = [], {name: words(name) for name in sorted(table, key=len)}
    for pattern, most in _COVARIATES.items():
        named = [name for name in spelt if re.fullmatch(pattern, spelt[name])]
        found += [name for name in named if is_safe(name, most)][:1]
    return [name for name in table if name in found]
