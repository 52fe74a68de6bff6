"""Tables that aren't one row per visit and one column per biomarker."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers import cells
from ebmlib.readers.names import fold_name, named_like, words

_VISIT = (
    r"bl|base(?:line)?|fu ?\d*|follow ?up ?\d*|(?:m|v|t|w|y|yr|visit|month|year|wave|week) ?\d{1,3}"
    r"|\d{1,3} ?(?:m|mo|months?|y|yr|years?)"
)
_WANTED = "Reshape it to one row per subject and visit, with one column per biomarker."
_WIDE = (
    "The table is in wide format, with a column for each visit ({}). "
    f"{_WANTED} For a study without follow-up, name the first visit's columns instead."
)
_LONG = "The table is in long format: {!r} names the biomarker of each row. " + _WANTED


def visit_columns(header: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The columns whose name holds a visit, as `TAU_m12` does, each with its stem and its visit."""
    found, numbered = {}, {}
    for name in header:
        text = words(name)
        if parts := re.fullmatch(f"(?P<stem>.+?) (?P<visit>{_VISIT})", text) or re.fullmatch(
            f"(?P<visit>{_VISIT}) (?P<stem>.+)", text
        ):
            found[name] = parts["stem"], parts["visit"]
        elif parts := re.fullmatch(r"(.*[^\d ]) ?(\d\d?)", text):
            numbered[name] = parts[1], parts[2]
    # A bare number is a visit only where several stems count through the same few.
    counts = defaultdict(set)
    for stem, number in numbered.values():
        counts[stem].add(int(number))
    shared = Counter(frozenset(numbers) for numbers in counts.values())
    for name, (stem, number) in numbered.items():
        if len(counts[stem]) > 1 and min(counts[stem]) <= 1 and shared[frozenset(counts[stem])] > 1:
            found[name] = stem, number
    return found


def is_first_visit(visit: str) -> bool:
    return bool(re.fullmatch(r"bl|base(line)?|\D*0+\D*|(v|visit|wave) ?1", visit))


def check_not_wide(header: list[str], diagnosis: str) -> None:
    """Wide: most columns are siblings. A bare number is a visit only if the diagnosis has one."""
    visits = visit_columns(header)
    counts = Counter(stem for stem, _ in visits.values())
    spread = {name: own for name, own in visits.items() if counts[own[0]] > 1}
    said = any(
        not visit.isdigit() or named_like(stem, diagnosis) for stem, visit in spread.values()
    )
    if said and len(spread) > len(header) / 2:
        raise InputError(_WIDE.format(quoted(spread, 3)))


def check_not_long(texts: pd.DataFrame, measures: pd.DataFrame, people: pd.Series) -> None:
    """Long: one measure, and a column of names that takes each subject through the same list."""
    for name in texts if measures.shape[1] <= 1 else []:
        labels = cells.as_text(texts[name])
        if labels.groupby(people).nunique().median() > max(1, labels.nunique() / 2):
            raise InputError(_LONG.format(name))


def shape_of(table: pd.DataFrame, absent: list[str]) -> str | None:
    """Why the `absent` columns aren't there, if the table's shape is the cause."""
    stems = {words(name) for name in absent}
    spread = [name for name, (stem, _) in visit_columns(table).items() if stem in stems]
    if len(spread) > 1:
        return _WIDE.format(quoted(spread, 3))
    names = set(map(fold_name, absent))
    for name, column in table.items():
        if len(names & set(map(fold_name, cells.as_text(column).dropna().unique()))) > 1:
            return _LONG.format(name)
    return None
