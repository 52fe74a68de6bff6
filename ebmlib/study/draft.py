"""A first study file for a table. A doubtful guess is left commented out."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers import cells, identity, shapes
from ebmlib.readers.headers import RawTable
from ebmlib.readers.limits import MAX_BIOMARKERS
from ebmlib.readers.names import named_like, words
from ebmlib.readers.plausibility import suspect_codes
from ebmlib.readers.tables import read_table
from ebmlib.readers.tidying import labelled, tidy
from ebmlib.readers.visits import Layout
from ebmlib.study import roles
from ebmlib.study.doubts import COPY, HEAD_SIZE, doubts, rating_levels

_PLAIN_CODES = {-99, -999, -9999, -99999, 9999, 99999, 999999}
_HIGHEST_RATING = 100


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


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


def _columns(
    keys: dict[str, str], labels: list[str], repeats: bool, covariates: list[str]
) -> list[str]:
    keys = dict(keys)
    diagnosis = keys.pop("diagnosis", "...")
    lines = ["[columns]", *(f"{key} = {_toml(value)}" for key, value in keys.items())]
    if "subject" not in keys:
        lines.append('# subject = "ID"  # none found, so each row counts as one subject')
    elif repeats and not keys.keys() & {"months", "date", "time"}:
        lines += [
            "# TO DO: subjects repeat, but no column plainly puts their visits in order. Add",
            '# months = "...", or date = "...", or time = "..." with time_unit = "years".',
        ]
    line = f"diagnosis = {_toml(diagnosis)}"
    if not roles.is_plain(diagnosis, labels) and not named_like(diagnosis, roles.SURELY_DIAGNOSIS):
        line = f"# {line}  # TO DO: name the column that tells controls from patients"
    return [*lines, line, f"covariates = {_toml(covariates)}"]


def _diagnoses(name: str, labels: list[str]) -> list[str]:
    groups = roles.known_groups(name, labels)
    lines = ["[diagnoses]", *(f"{group} = {_toml(found)}" for group, found in groups.items())]
    if left := [label for label in labels if not any(label in found for found in groups.values())]:
        lines.append(f"# TO DO: put each of {_toml(left)} in a group above, or under ignore.")
    return [*lines, "ignore = []  # labels to treat as no diagnosis"]


def _missing(codes: list[float]) -> list[str]:
    line = f"missing = {_toml([int(code) for code in codes])}"
    if set(codes) <= _PLAIN_CODES:
        return [f"{line}  # unlike the other values"] if codes else []
    return [f"# {line}  # TO DO: use this if they are codes, or missing = [] if they are real"]


def _steps(values: pd.Series, head_size: str | None) -> list[str]:
    values, lines = values.dropna(), []
    rating = values.nunique() <= 20 or ((values % 1 == 0).all() and values.max() <= _HIGHEST_RATING)
    skew = 0 if rating or not values.min() > 0 else (values / values.max()).skew()
    if skew > 1 and abs(np.log(values).skew()) < skew / 2:
        lines.append("log = true  # positive, with a long upper tail")
    if head_size and values.median() > 500:
        lines.append(f"# divide_by = {_toml(head_size)}  # if this is a brain volume")
    return lines


def _levels(values: pd.Series, severity: pd.Series) -> list[str]:
    levels = ", ".join(f"{level:g}" for level in rating_levels(values, severity))
    return (
        [f"# levels = [{levels}]  # if this is a rating: an event at each step"] if levels else []
    )


def _severity(name: str, labels: list[str], diagnosis: pd.Series) -> pd.Series:
    """Each row's group as a rank, where its label is plain."""
    groups = roles.known_groups(name, labels).values()
    return diagnosis.map({label: rank for rank, found in enumerate(groups) for label in found})


def _biomarkers(
    numbers: pd.DataFrame,
    doubted: dict[str, str],
    codes: dict[str, list[float]],
    errors: dict[str, str],
    severity: pd.Series,
) -> list[str]:
    head_size = next((name for name in numbers if re.fullmatch(HEAD_SIZE, words(name))), None)
    chosen = [name for name in numbers if name not in doubted]
    lines = [
        "# These columns look like measurements. Delete those that aren't biomarkers.",
        "# Each may take label, unit, modality, log, divide_by, direction and adjust_for.",
    ]
    if len(chosen) > MAX_BIOMARKERS:
        lines.append(
            f"# TO DO: there are {len(chosen):,}, and the limit is {MAX_BIOMARKERS:,} biomarkers."
        )
    for name in chosen:
        lines += [f"[biomarkers.{_key(name)}]", *_missing(codes[name])]
        lines += (
            [f"# TO DO: {errors[name]}"] if name in errors else _steps(numbers[name], head_size)
        )
        lines += _levels(numbers[name], severity)
    if doubted:
        lines += ["", "# Doubtful, so left out:"]
    for name, why in doubted.items():
        lines.append(f"# [biomarkers.{_key(name)}]  # {why}")
        lines += [] if why == COPY else _levels(numbers[name], severity)
    return lines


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
    if subject and repeats:
        clock, line = roles.guess_clock(table, subject, reader, numbers)
        keys |= clock
        if not clock:
            _check_not_long(table, subject, numbers)

    codes = {name: suspect_codes(numbers[name].to_numpy()) for name in numbers}
    covariates = roles.guess_covariates(table, numbers, people)
    covariates = [name for name in covariates if name not in (subject, diagnosis)]
    taken = {*covariates, *(name for key, name in keys.items() if key != "time_unit")}
    rest = pd.DataFrame(
        {name: numbers[name].mask(numbers[name].isin(codes[name])) for name in numbers}, dtype=float
    ).drop(columns=list(taken), errors="ignore")
    groups = cells.read_labels(table.cells[diagnosis]) if diagnosis else None
    severity = pd.Series(np.nan, rest.index)
    if diagnosis and groups is not None:
        severity = _severity(diagnosis, labels, groups)
    unused = [name for name in table.cells if name not in taken and name not in rest]
    return [
        _columns(keys, labels, repeats, covariates),
        _diagnoses(diagnosis or "", labels),
        *(
            [f"[covariates.{_key(name)}]", *_missing(codes[name])]
            for name in covariates
            if codes.get(name)
        ),
        _biomarkers(rest, doubts(rest, people, groups, line), codes, errors, severity),
        [f"# Not used: {quoted(unused, 100)}"] if unused else [],
    ]


def draft_study(path: Path, layout: Layout) -> str:
    """The text of a study file. `layout` carries only the options for reading."""
    if path.is_dir():
        return (
            "# Guessed: this folder is an ADNI download. The biomarkers, inclusion rules and\n"
            "# subgroups are then those of Young et al. 2014; "
            "docs/adni.md says how to change them.\n"
            f"[adni]\nfolder = {_toml(path.as_posix())}\n"
        )
    table = read_table(path, None, layout.sheet, layout.encoding)
    tidy(table)
    if table.cells.empty or table.cells.shape[1] < 3:
        raise InputError("No table was found with a header, a diagnosis and two biomarkers.")
    _check_not_wide(list(table.cells))
    top = [
        "# A draft study, guessed from the table. Check it, settle each TO DO, then run:",
        "# ebm fit STUDY --out model.json",
        f"name = {_toml(path.stem)}",
        f"table = {_toml(path.as_posix())}  # relative to this file",
        'model = "joint"  # or "paper", for the method of Young et al. 2014',
        "seed = 0",
        'missing = []  # codes or words that stand for no value, such as [-4, "not done"]',
        *(
            f"{key} = {_toml(value)}"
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
