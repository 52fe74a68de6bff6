"""Columns that tell people apart: never to be shown, and the sign that rows are repeat visits."""

import re

import numpy as np
import pandas as pd

from ebmlib.errors import quoted
from ebmlib.readers import cells
from ebmlib.readers.names import fold_text, named_like, words
from ebmlib.readers.plausibility import typed_as_code

PERSON = (
    r"(\w+ )*(rid|ptid|id|eid|pid|mrn|u?subjid)"
    r"|(sub(j|ject)?|pat(ient)?|pt|participant|case|person|record|study)"
    r" ?(id|no|nr|num(ber)?|code)"
    r"|subj(ect)?|patient|participant|case|person|record"
)
VISIT = r"months?|m|visit|viscode2?|wave|session|time( ?point)?|years?|weeks?|days?|event (name|id)"
_SHARED = (  # labels that several people may share
    r"(site|cent(re|er)|scanner|batch|plate|well|fam(ily)?|household|pair|twin|match\w*|cluster|clinic"
    r"|hospital|rater|study|group|school|dates?)(id)?"
)
# Numbered, yet categories. "Composite", "parasite" and "centred" aren't places.
PLACE = re.compile("(?<!po)(?<!para)site|cent(?:re(?!d)|er(?!ed))|scanner|batch", re.IGNORECASE)
_MANY_LABELS = 10
MIN_SHARING = 3  # people behind a category that is shown, and controls behind its offset


def singles_out(labels: pd.Series, people: pd.Series | None = None) -> bool:
    """Whether nearly every label belongs to one or two people, as names, IDs and birthdays do."""
    if people is not None:
        labels = labels[~pd.DataFrame({"label": labels, "person": people}).duplicated()]
    holders = labels.dropna().astype(object).value_counts()
    rare = holders <= 2
    return bool(
        (rare.sum() >= _MANY_LABELS and rare.mean() > 0.8)
        or (len(holders) >= _MANY_LABELS / 2 and holders.max() == 1)
    )


def numbers_are_labels(name: object, labels: pd.Series) -> bool:
    """Whether numbers name places: by the column's name, or as scattered as 101, 205 and 317."""
    counts = labels.value_counts()
    counts.index = pd.Index(map(fold_text, counts.index), dtype=object)
    if PLACE.search(str(name)):
        return bool(counts.index.str.fullmatch(r"\w+").all() or len(counts) <= counts.sum() / 5)
    shared = counts[(counts >= MIN_SHARING) & counts.index.str.fullmatch(r"[0-9]{1,15}")]
    if len(shared) > _MANY_LABELS or shared.sum() <= 0.9 * counts.sum():
        return False
    numbers = np.sort(shared.index.astype(int))
    gaps = np.diff(numbers[~typed_as_code(numbers)])
    return bool(gaps.max(initial=0) >= 20 and (gaps % 5).any())  # doses go in fives


def labels_found(labels: pd.Series, most: int = 12) -> str:
    """A column's labels for a message, unless there are so many that they may be people's."""
    distinct = sorted(map(str, labels.dropna().unique()))
    if len(distinct) > most or singles_out(labels):
        return f"{len(distinct)} different values"
    return quoted(distinct, most) or "no values"


def is_serial(values: pd.Series, people: pd.Series) -> bool:
    """Whether numbers count people off, one each and mostly in even steps."""
    own = values[~pd.DataFrame({"value": values, "person": people}).duplicated()].dropna()
    if len(own) < 2 * _MANY_LABELS or own.duplicated().any() or (own % 1 != 0).any():
        return False
    return bool(own.sort_values().diff().value_counts(normalize=True).iloc[0] > 0.5)


def case_clash(subjects: pd.Series) -> str | None:
    """A message, if two IDs differ only as a slip in typing would make them."""
    distinct = subjects.dropna().drop_duplicates()
    folded = distinct.str.upper().str.replace(r"\s", "", regex=True).str.removesuffix(".0")
    if (folded == distinct).all() or not (again := folded.duplicated()).any():
        return None
    rows = folded.index[(folded == folded[again].iloc[0]).to_numpy(bool)]
    return (
        f"Column {subjects.name!r}, rows {rows[0]} and {rows[1]}: two IDs differ only in case, "
        f"spaces or a closing .0 ({again.sum()} in all), so one subject may count as two. Spell "
        "them alike, or give two people plainly different IDs."
    )


def names_person(name: str) -> bool:
    shared = named_like(name, _SHARED) and not named_like(name, "subj(ect)?|patient|participant")
    return bool(re.fullmatch(PERSON, words(name)) or name.endswith("ID")) and not shared


def _alike(labels: pd.Series, measures: pd.DataFrame) -> bool:
    """Whether rows that share a label have measurements as close as one person's are."""
    ranks = measures.rank()
    within = ranks.groupby(labels).var().mean() / ranks.var()
    return bool(within.notna().any() and within.median() < 0.4)


def one_row_each(labels: pd.Series, visits: pd.Series) -> bool:
    """Whether a label hardly ever has the same visit twice, where chance would often repeat one."""
    pairs = pd.DataFrame({"label": labels, "visit": visits}).dropna()
    sizes, shares = pairs["label"].value_counts(), pairs["visit"].value_counts(normalize=True)
    by_chance = (sizes * (sizes - 1) / 2).sum() * (shares**2).sum()
    return bool(by_chance >= 10 and pairs.duplicated().sum() <= by_chance / 20)


def repeating_ids(table: pd.DataFrame, measures: pd.DataFrame) -> list[str]:
    """The columns which show that rows are visits of the same people, the likeliest first."""
    text = {str(name): cells.as_text(column).astype(object) for name, column in table.items()}
    visits = [column for name, column in text.items() if named_like(name, VISIT)]
    found = []
    for name, column in text.items():
        labels = cells.without_blanks(column).dropna()
        n_labels = labels.nunique()
        if not max(_MANY_LABELS, len(labels) / 100) <= n_labels < len(labels):
            continue
        numeric = cells.mostly_numbers(labels)
        whole = not numeric or labels.str.isdecimal().all()
        if names_person(name) and (not numeric or re.fullmatch(PERSON, words(name))):
            found.append(name)
        elif whole and n_labels <= 0.9 * len(labels) and not named_like(name, _SHARED):
            in_runs = np.count_nonzero(labels != labels.shift()) == n_labels
            others = measures.drop(columns=name, errors="ignore")
            by_visits = any(one_row_each(labels, visit) for visit in visits)
            if by_visits or ((in_runs or not numeric) and _alike(labels, others)):
                found.append(name)
    return sorted(found, key=lambda name: (not names_person(name), -text[name].nunique()))


def counts_visits(name: str, column: pd.Series) -> bool:
    """Whether a column reads as a schedule: a few visits, with the most rows at the first."""
    counts = cells.read_labels(column).value_counts()
    if not re.fullmatch(r"months?|visit( \w+)?|viscode2?|wave|redcap event name", words(name)):
        return False
    starts = r"0|0\.0+|bl|m0+|baseline.*" + ("" if "month" in words(name) else "|v?1")
    first = counts[counts.index.astype(str).str.lower().str.fullmatch(starts)]
    return bool(len(first) and first.max() == counts.max() < 0.9 * counts.sum())
