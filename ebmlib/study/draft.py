"""A first study file for a table. A doubtful guess is left commented out."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers import cells, identity, shapes
from ebmlib.readers.headers import RawTable
from ebmlib.readers.names import named_like
from ebmlib.readers.plausibility import suspect_codes
from ebmlib.readers.tables import read_table
from ebmlib.readers.tidying import labelled, tidy
from ebmlib.readers.visits import Layout
from ebmlib.study import roles
from ebmlib.study.cohort import RANKS
from ebmlib.study.doubts import doubts
from ebmlib.study.draft_biomarkers import biomarker_lines, missing_lines, toml, toml_key
from ebmlib.study.draft_follow_up import Onset, analysis_lines, guess_follow_up


def _numbers(table: RawTable, reader: cells.NumberReader) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns of numbers, and the error for each that has a stray cell, here left blank."""
    numbers, errors = {}, {}
    for name, column in reader.cells.items():
        try:
            numbers[name] = reader.read(column)
        except InputError as error:
            text = cells.as_text(column).astype(object).str.replace(",", ".")
            numbers[name] = pd.to_numeric(text, errors="coerce").replace([np.inf, -np.inf], np.nan)
            errors[str(name)] = str(error)
    return pd.DataFrame(numbers, table.cells.index, dtype=float), errors


def _check_not_wide(header: list[str]) -> None:
    visits = shapes.visit_columns(header)
    counts = Counter(stem for stem, _ in visits.values())
    spread = [name for name, (stem, _) in visits.items() if counts[stem] > 1]
    said = [
        name
        for name in spread
        if not visits[name][1].isdigit() or named_like(visits[name][0], roles.DIAGNOSIS)
    ]
    if said and len(spread) > len(header) / 2:
        raise InputError(shapes.wide_message(spread))


def _check_not_long(table: RawTable, subject: str, numbers: pd.DataFrame) -> None:
    """Long: a column of names that takes each subject through the same list, and little else."""
    people = cells.as_text(table.cells[subject])
    varying = numbers.columns[numbers.groupby(people).nunique().median() > 1]
    measures = [name for name in varying if numbers[name].nunique() > 20]
    for name in table.cells.columns.difference([*numbers, subject], sort=False):
        labels = cells.as_text(table.cells[name])
        each = labels.groupby(people).nunique().median()
        other_role = named_like(name, f"{identity.VISIT}|{roles.DIAGNOSIS}")
        if len(measures) <= 1 and each > max(1, labels.nunique() / 2) and not other_role:
            raise InputError(shapes.long_message(name))


def _is_sure(diagnosis: str, labels: list[str]) -> bool:
    return roles.is_plain(diagnosis, labels) or named_like(diagnosis, roles.SURELY_DIAGNOSIS)


def _columns(
    keys: dict[str, str], labels: list[str], repeats: bool, covariates: list[str]
) -> list[str]:
    keys = dict(keys)
    diagnosis = keys.pop("diagnosis", "...")
    lines = ["[columns]", *(f"{key} = {toml(value)}" for key, value in keys.items())]
    if "subject" not in keys:
        lines.append('# subject = "ID"  # none found, so each row counts as one subject')
    elif repeats and not keys.keys() & {"months", "date", "time"}:
        lines += [
            "# TO DO: subjects repeat, but no column plainly puts their visits in order. Add",
            '# months = "...", or date = "...", or time = "..." with time_unit = "years".',
        ]
    line = f"diagnosis = {toml(diagnosis)}"
    if "onset" in keys:
        line = "# Where the flag says yes, a subject is a patient from the onset on."
    elif not _is_sure(diagnosis, labels):
        line = f"# {line}  # TO DO: name the column that tells controls from patients"
        line += (
            '\n# Or give onset = "..." and onset_flag = "...": when it came, and whether it did.'
        )
    return [*lines, line, f"covariates = {toml(covariates)}"]


def _outcome(onset: Onset) -> list[str]:
    return [
        f"# [outcomes.{toml_key(onset.flag)}]  # if this is an event, and the time that it came",
        f"# time = {toml(onset.time)}",
        f"# event = {toml(onset.flag)}",
        "# on_clock = true",
    ]


def _diagnoses(name: str, labels: list[str]) -> list[str]:
    groups = roles.known_groups(name, labels)
    lines = ["[diagnoses]", *(f"{group} = {toml(found)}" for group, found in groups.items())]
    if left := [label for label in labels if not any(label in found for found in groups.values())]:
        lines.append(f"# TO DO: put each of {toml(left)} in a group above, or under ignore.")
    return [*lines, "ignore = []  # labels to treat as no diagnosis"]


def _severity(name: str, labels: list[str], diagnosis: pd.Series) -> pd.Series:
    """Each row's group as a rank, where its label is plain."""
    groups = roles.known_groups(name, labels).values()
    return diagnosis.map({label: rank for rank, found in enumerate(groups) for label in found})


def _sections(table: RawTable, decimal: str | None) -> list[list[str]]:
    numeric = [name for name in table.cells if cells.mostly_numbers(labelled(table, name))]
    reader = cells.NumberReader(table.cells[numeric], table.separator, decimal)
    numbers, errors = _numbers(table, reader)
    subject = roles.guess_subject(table, numbers)
    diagnosis, labels = roles.guess_diagnosis(
        table, [name for name in table.cells if name != subject]
    )
    tidy(table, subject, diagnosis)  # a row of totals is known by these two
    numbers = numbers.loc[table.cells.index]
    people = cells.as_text(table.cells[subject]) if subject else numbers.index.to_series()
    keys = {role: name for role, name in (("subject", subject), ("diagnosis", diagnosis)) if name}
    repeats, line = people.dropna().duplicated().any(), None
    onsets: list[Onset] = []
    if subject and repeats:
        clock, line, onsets = guess_follow_up(table, subject, reader, numbers)
        keys |= clock
        if not clock:
            _check_not_long(table, subject, numbers)

    groups = cells.read_labels(table.cells[diagnosis]) if diagnosis else None
    severity = _severity(diagnosis or "", labels, pd.Series(groups, numbers.index))
    diagnoses = _diagnoses(diagnosis or "", labels)
    if onsets and (diagnosis == onsets[0].flag or not _is_sure(diagnosis or "", labels)):
        onset = onsets.pop(0)
        keys |= {"onset": onset.time, "onset_flag": onset.flag}
        if diagnosis != onset.flag or not roles.is_plain(onset.flag, labels):
            diagnoses = [
                "[diagnoses]",
                '# names = { control = "Well", patient = "Ill" }  # for reports',
            ]
        keys.pop("diagnosis", None)
        groups = severity = onset.reached.reindex(numbers.index) * RANKS["patient"]

    codes = {name: suspect_codes(numbers[name].to_numpy()) for name in numbers}
    covariates = roles.guess_covariates(table, numbers, people)
    covariates = [name for name in covariates if name not in (subject, diagnosis)]
    taken = {*covariates, *(name for key, name in keys.items() if key != "time_unit")}
    rest = pd.DataFrame(
        {name: numbers[name].mask(numbers[name].isin(codes[name])) for name in numbers}, dtype=float
    ).drop(columns=list(taken), errors="ignore")
    unused = [name for name in table.cells if name not in taken and name not in rest]
    return [
        _columns(keys, labels, repeats, covariates),
        diagnoses,
        [] if line is None else analysis_lines(line, severity == RANKS["patient"]),
        *map(_outcome, onsets),
        *(
            [f"[covariates.{toml_key(name)}]", *missing_lines(codes[name])]
            for name in covariates
            if codes.get(name)
        ),
        biomarker_lines(rest, doubts(rest, people, groups, line), codes, errors, severity),
        [f"# Not used: {quoted(unused, 100)}"] if unused else [],
    ]


def draft_study(path: Path, layout: Layout) -> str:
    """The text of a study file. `layout` carries only the options for reading."""
    if path.is_dir():
        return (
            "# Guessed: this folder is an ADNI download. The biomarkers, inclusion rules and\n"
            "# subgroups are then those of Young et al. 2014; "
            "docs/adni.md says how to change them.\n"
            f"[adni]\nfolder = {toml(path.as_posix())}\n"
        )
    table = read_table(path, None, layout.sheet, layout.encoding)
    tidy(table)
    if table.cells.empty or table.cells.shape[1] < 3:
        raise InputError("No table was found with a header, a diagnosis and two biomarkers.")
    _check_not_wide(list(table.cells))
    top = [
        "# A draft study, guessed from the table. Check it, settle each TO DO, then run:",
        "# ebm fit STUDY --out model.json",
        f"name = {toml(path.stem)}",
        f"table = {toml(path.as_posix())}  # relative to this file",
        'model = "joint"  # or "paper", for the method of Young et al. 2014',
        "seed = 0",
        'missing = []  # codes or words that stand for no value, such as [-4, "not done"]',
        *(
            f"{key} = {toml(value)}"
            for key in ("sheet", "encoding", "decimal")
            if (value := getattr(layout, key))
        ),
    ]
    hint = [
        "# A subgroup gets an order of its own:",
        "# [subgroups.older]",
        "# Age = { at_least = 70 }",
    ]
    sections = [top, *_sections(table, layout.decimal), hint]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"
