"""Whose visit each row is, and how long after their baseline it came."""

from pathlib import Path

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.readers import cells, identity
from ebmlib.readers.names import fold_name
from ebmlib.readers.tables import Layout, read_table
from ebmlib.readers.times import check_gaps
from ebmlib.readers.visits import Visits

_MOST_OTHER_COLUMNS = 200  # of a table with thousands, IDs are among the first


def check_rows_are_subjects(
    source: Path | pd.DataFrame, header: list[str], layout: Layout, measures: pd.DataFrame
) -> None:
    """For a study without a subject column: refuse a table whose other columns show visits."""
    folded = pd.Series(list(map(fold_name, header)), header).drop_duplicates(keep=False)
    known = map(fold_name, [*measures, layout.diagnosis, ""])
    if not (others := list(folded.index[~folded.isin(list(known))][:_MOST_OTHER_COLUMNS])):
        return
    wanted = [*layout.identifiers, *measures, *others]
    table = read_table(source, wanted, layout.sheet, layout.encoding).cells
    table = table.loc[measures.index, others]
    remedy = (
        "so rows are visits, which can't count as separate subjects. Under [columns], name the "
        "subject and the months, date or time. If each row really is another person, add a "
        "column that numbers the rows, and name that as the subject."
    )
    if names := identity.repeating_ids(table, measures):
        raise InputError(f"Column {names[0]!r} repeats as subjects' IDs do, {remedy}")
    if not any(identity.names_person(name) and table[name].is_unique for name in others):
        for name in others:
            if identity.counts_visits(name, table[name]):
                raise InputError(f"Column {name!r} holds a baseline and later visits, {remedy}")


def timeline(layout: Layout, visits: Visits) -> pd.DataFrame:
    """Subject, months, a number per subject, and the months since that subject's baseline."""
    about = visits.about
    subject = about["subject"] if layout.subject else about.index.to_series()
    months = about["months"] if layout.clock else pd.Series(0.0, about.index)
    cells.refuse(
        subject.rename(layout.subject),
        subject.isna(),
        "can't name a subject. Fill in the ID. If the row holds units or notes, delete it.",
    )
    if layout.subject and (clash := identity.case_clash(subject.rename(layout.subject))):
        raise InputError(clash)
    person = pd.Series(pd.factorize(subject, sort=True)[0], about.index)
    only_visit = ~person.duplicated(keep=False)
    months = months.mask(months.isna() & only_visit, 0.0)
    cells.refuse(
        months.rename(layout.clock),
        months.isna(),
        "or a `missing` code can't place a visit, nor can an event's name that holds no time. "
        "Fill it in, or delete the row.",
    )
    line = pd.DataFrame({"subject": subject, "months": months, "person": person})
    line = line.sort_values(["person", "months"], kind="stable")
    again = line.duplicated(["person", "months"]).to_numpy()
    if again.any():
        place = again.argmax()
        remedy = "Keep one." if layout.clock else "Keep one, or name the months, date or time."
        raise InputError(
            f"Column {layout.subject!r}, rows {line.index[place - 1]} and {line.index[place]}: "
            f"a duplicate, with the same subject and visit twice ({again.sum()} in all). {remedy}"
        )
    check_gaps(layout, line, visits.values.loc[line.index])
    # Month 0 is the baseline where there is one, so that a screening visit before it isn't.
    by_person = line["months"].groupby(line["person"])
    has_zero = (line["months"] == 0).groupby(line["person"]).transform("any")
    return line.assign(elapsed=line["months"] - by_person.transform("min").mask(has_zero, 0))
