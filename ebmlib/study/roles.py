"""Guessing which of a table's columns hold the subject, the time, the diagnosis and covariates."""

import re
from collections.abc import Iterator
from contextlib import suppress
from copy import replace

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers import cells, identity, times
from ebmlib.readers.headers import RawTable
from ebmlib.readers.names import fold_name, named_like, words
from ebmlib.readers.shapes import is_first_visit, visit_columns
from ebmlib.readers.tidying import labelled
from ebmlib.readers.visits import Layout, Visits, read_months
from ebmlib.study.timeline import timeline

# Patterns for a name in lower case, with spaces between its words
SURELY_DIAGNOSIS = r"dx\w*|diagnos\w+"
DIAGNOSIS = f"{SURELY_DIAGNOSIS}|group|class|category|status"
_AFFECTED = r"(is )?(diseased?|affected|case)"  # where yes means a patient
_DATE = r"(?!.*(birth|dob|death|onset))(\w+ )*\w*date( \w+)*"
_RUN_TOGETHER_AGE = r"age(at)?(vis(it)?|exam|scan|test|now|y|yrs?|years)|(vis(it)?|exam|scan|pt)age"
_COVARIATES = [
    r"(baseline |bl )?(pt)?age( (at )?(baseline|bl|visit|scan|exam|years|yrs))?",
    r"(pt)?(sex|gender|male|female|m f)",
    r"(pt)?educ\w*( years)?|\w+ (of )?education",
    r"apo ?e\w*( \w+)?|genotype",
    r"(study )?(site|cent(re|er))( ?(id|no|code|name))?",
]
_LABELS = {
    "control": r"cn|nl|hc|cu|nc|ctl|ctrl|(healthy )?controls?|healthy|benign"
    r"|(cognitively )?(normal|unimpaired)|non ?demented",
    "intermediate": r"[el]?mci|smc|scd|mild cognitive impairment|prodromal|intermediate"
    r"|pre ?(clinical|manifest|symptomatic|hd)|at risk",
    "patient": r"ad|pd|hd|dementia|demented|alzheimer.*|patients?|cases?|impaired|diseased?"
    r"|malignant",
}
_ANSWERS = {"control": "no|false|0", "intermediate": "maybe", "patient": "yes|true|1"}
_MOST_DIAGNOSES = 12
_FEW = 0.02  # of the rows


def known_groups(name: str, labels: list[str]) -> dict[str, list[str]]:
    """The labels whose meaning is plain. That of a code never is."""
    patterns = _ANSWERS if re.fullmatch(_AFFECTED, words(name)) else {}
    return {
        group: [
            label
            for label in labels
            if re.fullmatch(pattern, words(fold_name(label)))
            or (patterns and re.fullmatch(patterns[group], label.lower()))
        ]
        for group, pattern in _LABELS.items()
    }


def guess_subject(table: RawTable, numbers: pd.DataFrame) -> str | None:
    fractional = numbers.columns[(numbers % 1 > 0).any()]
    others = table.cells.drop(columns=fractional)
    measures = numbers.loc[:, numbers.nunique() > _MOST_DIAGNOSES]
    if repeating := identity.repeating_ids(others, measures):
        return repeating[0]
    named = [name for name in others if identity.names_person(name)]
    return next((name for name in named if others[name].nunique() > len(others) / 2), None)


def without_few(table: RawTable, faulty: pd.Series) -> RawTable:
    """A few faulty rows mustn't hide a column's role from the draft. `ebm fit` will name them."""
    if 0 < faulty.sum() <= max(1, _FEW * len(faulty)):
        return replace(table, cells=table.cells[~faulty[table.cells.index]])
    return table


def clocks(
    table: RawTable, subject: str, reader: cells.NumberReader, numbers: pd.DataFrame
) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    """The keys and timeline of each column that puts all the visits in a believable order."""
    names = [name for name in table.cells if name != subject]
    months, dates, others = [], [], []
    for name in sorted(names, key=len):
        unit = next((unit for unit, word in times.UNIT_WORDS.items() if named_like(name, word)), "")
        if unit == "months":
            months.append({"months": name})
        elif re.fullmatch(_DATE, words(name)):
            dates.append({"date": name})
        elif unit:
            others.append({"time": name, "time_unit": unit})
        elif re.fullmatch(_RUN_TOGETHER_AGE, words(name)):
            others.append({"time": name, "time_unit": "years"})
    subjects = cells.as_text(table.cells[subject])
    others.sort(key=lambda keys: named_like(keys["time"], "age"))  # ages are often rounded
    for keys in [*months, *dates, *others]:
        layout = Layout({}, subject, **keys)  # type: ignore[arg-type]
        timed = without_few(
            table, cells.without_blanks(cells.as_text(table.cells[layout.clock])).isna()
        )
        with suppress(InputError):
            own = subjects[timed.cells.index]
            about = {"subject": own, "months": read_months(timed, layout, reader, own)}
            yield keys, timeline(layout, Visits(pd.DataFrame(about), numbers.loc[own.index], []))


def is_plain(name: str, labels: list[str]) -> bool:
    """Whether the labels say who the controls and the patients are."""
    groups = known_groups(name, labels)
    return bool(groups["control"] and groups["patient"])


def guess_diagnosis(table: RawTable, names: list[str]) -> tuple[str | None, list[str]]:
    """The column and its labels: one with plain labels, or else one that is named as such."""
    later = [name for name, (_, visit) in visit_columns(names).items() if not is_first_visit(visit)]
    ranked = []
    for name in names:
        if name in later or table.cells[name].nunique() > 4 * _MOST_DIAGNOSES:
            continue
        column = cells.read_labels(labelled(table, name))
        labels = sorted(column.dropna().unique())
        if not 1 < len(labels) <= _MOST_DIAGNOSES or identity.singles_out(column):
            continue
        plain = is_plain(name, labels)
        if plain or named_like(name, DIAGNOSIS):
            rank = plain, named_like(name, SURELY_DIAGNOSIS), named_like(name, DIAGNOSIS)
            ranked.append((rank, -len(name), name, labels))
    return max(ranked)[2:] if ranked else (None, [])


def guess_covariates(table: RawTable, numbers: pd.DataFrame, people: pd.Series) -> list[str]:
    """One column each for age, sex, education, genotype and site, if it singles nobody out."""

    def is_safe(name: str, pattern: str) -> bool:
        if name in numbers and "site" not in pattern:
            return bool(numbers[name].nunique() > 1 and numbers[name].median() < 120)
        labels = cells.read_labels(labelled(table, name))
        return 1 < labels.nunique() <= 100 and not identity.singles_out(labels, people)

    found = []
    for pattern in _COVARIATES:
        named = [name for name in table.cells if re.fullmatch(pattern, words(name))]
        found += [name for name in sorted(named, key=len) if is_safe(name, pattern)][:1]
    return [name for name in table.cells if name in found]
