"""Columns that tell people apart: never to be shown, and the sign that rows are repeat visits."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers import cells
from ebmlib.readers.names import fold_name, fold_text, named_like, words
from ebmlib.readers.plausibility import typed_as_code

PERSON = (
    r"(\w+ )*(rid|ptid|id|eid|pid|mrn|u?subjid)"
    r"|(sub(j|ject)?|pat(ient)?|pt|participant|case|person|record|study)"
    r" ?(id|no|nr|num(ber)?|code)"
    r"|subj(ect)?|patient|participant|case|person|record"
)
_VISIT = (
    r"months?|m|visit|viscode2?|wave|session|time( ?point)?|years?|weeks?|days?|event (name|id)"
)
_SHARED = (  # labels that several people may share
    r"(site|cent(re|er)|scanner|batch|plate|well|fam(ily)?|household|pair|twin|match\w*|cluster|clinic"
    r"|hospital|rater|study|group|school|dates?)(id)?"
)
# Numbered, yet categories. "Composite", "parasite" and "centred" aren't places.
PLACE = re.compile("(?<!po)(?<!para)site|cent(?:re(?!d)|er(?!ed))|scanner|batch", re.IGNORECASE)
_MANY_LABELS = 10  # a category seldom has more, and a cohort always has more people
SEARCHED = 200  # columns: of a table with thousands, IDs are among the first
MIN_SHARING = 3  # people behind a category that is shown, and controls behind its offset


def singles_out(labels: pd.Series, people: pd.Series | None = None) -> bool:
    """Whether nearly every label belongs to one or two people, as names, IDs and birthdays do."""
    if people is not None:
        labels = labels[~pd.DataFrame({"label": labels, "person": people}).duplicated()]
    holders = labels.dropna().astype(object).value_counts()
    rare = holders <= 2
    all_unique = len(holders) >= _MANY_LABELS / 2 and holders.max() == 1
    return bool(all_unique or (rare.sum() >= _MANY_LABELS and rare.mean() > 0.8))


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


def interpret(labels: pd.Series, meanings: dict[str, Any], remedy: str) -> pd.Series:
    """What each label stands for, by its folded text. A label with no meaning is refused."""
    folded = {label: fold_text(label) for label in labels.dropna().unique()}
    if (unlisted := labels.isin([own for own in folded if folded[own] not in meanings])).any():
        fault = f"row {unlisted.idxmax()}: the study doesn't list {labels_found(labels[unlisted])}"
        found = f"The labels found are {labels_found(labels, 30)}"
        raise InputError(f"Column {labels.name!r}, {fault}. {found}. {remedy}")
    return labels.map({label: meanings[text] for label, text in folded.items()})


def is_serial(values: pd.Series) -> bool:
    """Whether numbers count people off: whole, never repeated, and too close or even for chance."""
    ordered = np.sort(values.dropna())
    steps = np.diff(ordered)
    if len(ordered) < 2 * _MANY_LABELS or not steps.all() or (ordered % 1).any():
        return False
    # With gaps this small, chance would have repeated about 5 of them.
    return bool(len(ordered) > 15 * np.median(steps) or (steps == np.median(steps)).mean() > 0.5)


def case_clash(subjects: pd.Series) -> str | None:
    """A message, if two IDs differ only as a slip in typing would make them."""
    folded = subjects.drop_duplicates().str.upper().str.replace(" ", "").str.removesuffix(".0")
    if not folded.is_unique:
        rows = folded.index[folded.isin(folded[folded.duplicated()].head(1))]
        place = f"Column {subjects.name!r}, rows {rows[0]} and {rows[1]}"
        return f"{place}: two IDs differ only in case, spaces or a .0. Make them one, or unlike."
    return None


def names_person(name: str, column: pd.Series) -> bool:
    """By the column's name. AMYLOID ends as NACCID does, but holds numbers."""
    shared = named_like(name, _SHARED) and not named_like(name, "subj(ect)?|patient|participant")
    ends_so = name.endswith("ID") and not cells.mostly_numbers(column)
    return bool(re.fullmatch(PERSON, words(name)) or ends_so) and not shared


def _alike(labels: pd.Series, measures: pd.DataFrame) -> bool:
    """Whether rows that share a label are far more alike than rows with neighbouring labels."""
    ordered = labels.sample(frac=1, random_state=0).sort_values(kind="stable")
    steps, again = measures.loc[ordered.index].rank().diff().abs(), ordered.duplicated()
    ratios = (steps[again].mean() / steps[~again].mean()).dropna()
    return bool(len(ratios) and ratios.median() < 0.6)  # as with a retest correlation of 0.65


def _one_row_each(labels: pd.Series, visits: pd.Series) -> bool:
    """Whether a label hardly ever has the same visit twice, where chance would often repeat one."""
    pairs = pd.DataFrame({"label": labels, "visit": visits}).dropna()
    sizes, shares = pairs["label"].value_counts(), pairs["visit"].value_counts(normalize=True)
    by_chance = (sizes * (sizes - 1) / 2).sum() * (shares**2).sum()
    return bool(by_chance >= 10 and pairs.duplicated().sum() <= by_chance / 20)


def repeating_ids(table: pd.DataFrame, measures: pd.DataFrame) -> list[str]:
    """The columns which show that rows are visits of the same people, the likeliest first."""
    text = {str(name): cells.filled(own).dropna() for name, own in table.iloc[:, :SEARCHED].items()}
    visits = [column for name, column in text.items() if named_like(name, _VISIT)]
    ranks = {}
    for name, labels in text.items():
        n_labels, others = labels.nunique(), measures.iloc[:, :SEARCHED]
        if not max(_MANY_LABELS, len(labels) / 100) <= n_labels < len(labels):
            continue
        if names_person(name, labels):
            ranks[name] = True, n_labels
        elif len(labels) - n_labels >= 2 * _MANY_LABELS and not named_like(name, _SHARED):
            if labels.str.fullmatch(r"\d{1,15}").all():
                labels = labels.astype(int)  # so that neighbours are close in value
            elif cells.mostly_numbers(labels):
                continue
            others = others.drop(columns=name, errors="ignore")
            if _alike(labels, others) or any(_one_row_each(labels, own) for own in visits):
                ranks[name] = False, n_labels
    return sorted(ranks, key=ranks.__getitem__, reverse=True)


def counts_visits(name: str, column: pd.Series) -> bool:
    """Whether a column reads as a schedule: a few visits, with the most rows at the first."""
    if not re.fullmatch(r"months?|visit( \w+)?|viscode2?|wave|redcap event name", words(name)):
        return False
    counts = cells.filled(column).str.lower().value_counts()
    starts = r"0|0\.0+|bl|m0+|baseline.*" + ("" if "month" in words(name) else "|v?1")
    first = counts[counts.index.astype(str).str.fullmatch(starts)]
    return bool(len(first) and first.max() == counts.max() < 0.9 * counts.sum())


def check_rows_are_subjects(table: pd.DataFrame, measures: pd.DataFrame) -> None:
    """For a study without a subject column: refuse a table whose other columns show visits."""
    names = pd.Index(map(fold_name, table), dtype=object)
    others = ~names.duplicated() & ~names.isin(map(fold_name, measures))
    table = table.loc[measures.index, others].iloc[:, :SEARCHED].rename(columns=str)
    signs = repeating_ids(table, measures)
    if not any(names_person(name, table[name]) and table[name].is_unique for name in table):
        signs += [name for name in table if counts_visits(name, table[name])]
    if signs:
        raise InputError(
            f"Column {signs[0]!r} shows that rows are visits. Under [columns], name the subject "
            "and the time. If each row is another person, number the rows in a subject column."
        )
