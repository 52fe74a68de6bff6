"""A first study file for a table. Its words are in draft.toml.j2."""

import json
import re
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers import cells, shapes
from ebmlib.readers.headers import RawTable
from ebmlib.readers.limits import MAX_BIOMARKERS
from ebmlib.readers.tables import Layout, read_table
from ebmlib.readers.tidying import labelled, tidy
from ebmlib.study import roles
from ebmlib.study.draft_biomarkers import guess_biomarkers, on_repeated_forms
from ebmlib.study.draft_follow_up import answers_of, guess_death, guess_follow_up, guess_schedule


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _survey(table: RawTable, decimal: str | None) -> roles.Survey:
    """A few stray cells mustn't hide a column's role, so they are blanked. `ebm fit` names them."""
    frame = table.cells.assign(**{name: labelled(table, name) for name in table.labels})
    reader, found = cells.NumberReader(frame, table.separator, decimal), {}
    for name in frame:
        try:
            found[name] = reader.read(frame[name])
        except InputError:
            if cells.mostly_numbers(frame[name]):
                text = cells.as_text(frame[name]).astype(object).str.replace(",", ".")
                found[name] = pd.to_numeric(text, errors="coerce").where(np.isfinite)
                if found[name].count() > 0.95 * text.count():
                    frame[name] = frame[name].where(found[name].notna())
    numbers = pd.DataFrame(found, frame.index, dtype=float)
    few = frame.columns[frame.nunique() <= 4 * roles.MOST_LABELS]
    labels = pd.DataFrame({name: cells.read_labels(frame[name]) for name in few}, frame.index)
    return roles.Survey(reader, numbers, labels.loc[:, labels.nunique() <= roles.MOST_LABELS])


def _guesses(survey: roles.Survey) -> dict[str, Any]:
    subject, diagnosis = roles.guess_subject(survey), roles.guess_diagnosis(survey.labels)
    rows = survey.table.index.to_series()
    people = cells.as_text(survey.table[subject]) if subject else rows
    labels = survey.labels[diagnosis] if diagnosis else pd.Series(None, rows.index, object)
    groups = roles.known_groups(diagnosis or "", labels)
    if groups[labels.notna()].isin(["intermediate", "patient", "competing"]).all():  # no controls
        diagnosis, labels = None, pd.Series(None, rows.index, object)
        groups = labels
    guesses: dict[str, Any] = {"diagnoses": roles.by_group(labels, groups), "onsets": {}}
    columns = {"subject": subject} if subject else {}
    if diagnosis and roles.is_sure(diagnosis, labels):
        columns["diagnosis"] = diagnosis

    repeats, line = people.dropna().duplicated().any(), None
    course = guess_follow_up(survey, subject) if subject and repeats else None
    forms = on_repeated_forms(survey.numbers, people, course and course.line) if repeats else []
    if course and not forms:
        columns, line, onsets = columns | course.keys, course.line, dict(course.onsets)
        time, flag = next(iter(onsets.items()), ("", ""))
        if flag and columns.get("diagnosis", flag) == flag:
            columns |= {"onset": time, "onset_flag": onsets.pop(time)}
            if not columns.pop("diagnosis", None):
                guesses["diagnoses"] = {}
            answers = answers_of(flag, survey.labels[flag]).reindex(rows.index)
            labels = groups = answers.map({0: "control", 1: "patient"})
        guesses["death"] = guess_death(survey, course, list(columns.values()))
        guesses |= {"schedule": guess_schedule(line), "onsets": onsets}

    covariates = roles.guess_covariates(survey, people, [subject, diagnosis])
    taken = {*covariates, *(name for key, name in columns.items() if key != "time_unit")}
    rest = survey.numbers.drop(columns=[diagnosis, *taken], errors="ignore")
    guesses |= guess_biomarkers(rest.drop(columns=forms, errors="ignore"), labels, groups, line)
    guesses["doubted"] |= dict.fromkeys(forms, "it is on a form that repeats")
    if repeats and line is None:
        measures = rest[guesses["biomarkers"]]
        shapes.check_not_long(survey.table.drop(columns=[*taken, *rest]), measures, people)
        guesses["needs_clock"] = (measures.groupby(people).count() > 1).any(axis=None)
    guesses["unused"] = quoted(survey.table.columns.drop([*taken, *rest]), 100)
    return guesses | {"columns": columns, "diagnosis": diagnosis, "covariates": covariates}


def draft_study(path: Path, layout: Layout) -> str:
    """The text of a study file. `layout` carries only the options for reading."""
    if path.is_dir():
        guess = "# Guessed: an ADNI download, analysed as in Young et al. 2014. See docs/adni.md."
        return f"{guess}\n[adni]\nfolder = {_toml(path.as_posix())}\n"
    table = read_table(path, None, layout.sheet, layout.encoding)
    tidy(table, roles.likely_subject(table.cells))
    if table.cells.empty or table.cells.shape[1] < 2:
        raise InputError("No table was found with a header and two biomarkers.")
    shapes.check_not_wide(list(table.cells), roles.DIAGNOSIS)
    options = {"sheet": layout.sheet, "encoding": layout.encoding, "decimal": layout.decimal}
    writer = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True)
    writer.filters |= {"toml": _toml, "key": _toml_key}
    guesses = _guesses(_survey(table, layout.decimal))
    guesses["reading"] = {key: value for key, value in options.items() if value}
    template = writer.get_template("draft.toml.j2")
    return template.render(guesses, path=path, limit=MAX_BIOMARKERS) + "\n"
