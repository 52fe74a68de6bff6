"""A first study file for a table, with every guess marked as one."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers import cells
from ebmlib.readers.names import fold_text
from ebmlib.readers.plausibility import suspect_codes
from ebmlib.readers.tables import read_table
from ebmlib.readers.visits import Layout, labelled, without_filler

# Patterns for a whole column name, in lower case with spaces between its words
_ROLES = {
    "subject": r"(\w+ )?(rid|ptid|id|eid|pid|mrn)"
    r"|(subj(ect)?|patient|participant|case|person) ?(id|no|nr|number|code)?",
    "diagnosis": r"(\w+ )?(dx|diagnos\w+|group|class|category|status)( \w+)?",
    "months": r"(\w+ )?months?( \w+)*|m|viscode2?",
    "date": r"(?!.*(birth|dob|death))(\w+ )?\w*date( \w+)*",
}
_COVARIATE = (
    r"(pt)?(age|sex|gender|male|female|educ\w*|apoe\w*|genotype|site|cent(re|er))( \w+)*"
    r"|\w+ (of )?education"
)
_NOT_MEASURED = (
    r"(\w+ )?(id|index|row\w*|visit|year|days?|time|futime|event|death|died|dead"
    r"|phone|zip|icv|tiv|etiv)( \w+)?|unnamed.*|true ?stage"
)
_LABELS = {
    "control": r"cn|nl|hc|cu|nc|ctl|ctrl|(healthy )?controls?|healthy"
    r"|(cognitively )?(normal|unimpaired)|non ?demented|no|negative",
    "intermediate": r"[el]?mci|smc|scd|mild.*|prodromal|intermediate|pre\w+|at risk",
    "patient": r"ad|pd|hd|dementia|demented|alzheimer.*|patients?|cases?|impaired"
    r"|diseased?|yes|positive",
}


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _known_groups(labels: list[str]) -> dict[str, list[str]]:
    return {
        group: [label for label in labels if re.fullmatch(pattern, _words(fold_text(label)))]
        for group, pattern in _LABELS.items()
    }


def _guess_roles(columns: dict[str, pd.Series]) -> dict[str, str]:
    def named(role: str) -> list[str]:
        return [name for name in columns if re.fullmatch(_ROLES[role], _words(name))]

    few = {
        name: list(cells.read_labels(column).dropna().unique())
        for name, column in columns.items()
        if 1 < column.nunique() <= 40
    }
    few = {name: labels for name, labels in few.items() if 1 < len(labels) <= 12}

    def like_a_diagnosis(name: str) -> tuple[int, int]:
        return 2 * (name in named("diagnosis")) + sum(
            map(bool, _known_groups(few[name]).values())
        ), -len(name)

    roles = {"subject": max(named("subject"), key=lambda name: columns[name].nunique(), default="")}
    best = max(few, key=like_a_diagnosis, default="")
    roles["diagnosis"] = best if best and like_a_diagnosis(best)[0] >= 2 else ""
    if roles["subject"] and cells.as_text(columns[roles["subject"]]).dropna().duplicated().any():
        role = "months" if named("months") else "date"
        roles[role] = next(iter(named(role)), "")
    return roles


def _diagnoses(labels: list[str]) -> list[str]:
    groups, how = _known_groups(labels), "guessed from the labels"
    if labels and all(label.isdigit() for label in labels):
        ranked = sorted(labels, key=int)
        groups = {"control": ranked[:1], "intermediate": ranked[1:-1], "patient": ranked[-1:]}
        how = "guessed: the lowest code is taken as healthy. Check this"
    lines = [
        f"[diagnoses]  # {how}",
        *(f"{group} = {_toml(found)}" for group, found in groups.items()),
    ]
    if left := [label for label in labels if not any(label in found for found in groups.values())]:
        lines.append(f"# TO DO: put each of {_toml(left)} in a group above, or under ignore.")
    return [*lines, "ignore = []  # labels to treat as no diagnosis"]


def _biomarker(
    name: str, column: pd.Series, reader: cells.NumberReader, head_size: str
) -> list[str]:
    lines = [f"[biomarkers.{_key(name)}]"]
    try:
        values = reader.read(column).dropna()
    except InputError as error:
        return [*lines, f"# TO DO: {error}"]
    if codes := suspect_codes(values.to_numpy()):
        lines.append(
            f"missing = {_toml([int(code) for code in codes])}  # guessed: unlike the other values"
        )
        values = values[~values.isin(codes)]
    if values.nunique() < 2:
        return [f"# {_toml(name)} is left out: it is constant or empty."]
    if values.min() > 0 and values.skew() > 1 and abs(np.log(values).skew()) < values.skew() / 2:
        lines.append("log = true  # guessed: positive, with a long upper tail")
    if head_size and values.median() > 500:
        lines.append(f"# divide_by = {_toml(head_size)}  # if this is a brain volume")
    return lines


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
    table.cells = without_filler(table.cells)
    if table.cells.empty or table.cells.shape[1] < 3:
        raise InputError("No table was found with a header, a diagnosis and two biomarkers.")
    columns = {name: labelled(table, name) for name in table.cells}
    roles = _guess_roles(columns)
    rest = [name for name in columns if name not in roles.values()]
    covariates = [name for name in rest if re.fullmatch(_COVARIATE, _words(name))]
    not_measured = "|".join([_NOT_MEASURED, _ROLES["subject"], _ROLES["months"], _ROLES["date"]])
    markers = [
        name
        for name in rest
        if name not in covariates
        and not re.fullmatch(not_measured, _words(name))
        and cells.mostly_numbers(columns[name])
    ]
    unused = [name for name in rest if name not in covariates + markers]
    head_size = next((name for name in unused if _words(name) in ("icv", "tiv", "e tiv")), "")
    reader = cells.NumberReader(table.cells[markers], table.separator, layout.decimal)

    lines = [
        "# A draft study. Check each guess, settle each TO DO, then "
        "run: ebm fit STUDY --out model.json",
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
        "",
        "[columns]  # guessed from the names",
    ]
    for role, name in roles.items():
        if name:
            lines.append(f"{role} = {_toml(name)}")
        elif role == "subject":
            lines.append('# subject = "ID"  # none found, so each row counts as one subject')
        elif role == "diagnosis":
            lines.append(
                'diagnosis = ""  # TO DO: name the column that tells controls from patients'
            )
        else:
            lines.append('# TO DO: subjects repeat, so add months = "..." or date = "..."')
    lines += [f"covariates = {_toml(covariates)}", ""]
    found = (
        cells.read_labels(columns[roles["diagnosis"]]).dropna().unique()
        if roles["diagnosis"]
        else []
    )
    lines += [*_diagnoses(sorted(found)), ""]
    for name in covariates:
        if cells.mostly_numbers(columns[name]):
            values = pd.to_numeric(cells.as_text(columns[name]).astype(object), errors="coerce")
            if codes := suspect_codes(values.to_numpy(float)):
                lines += [
                    f"[covariates.{_key(name)}]",
                    f"missing = {_toml([int(code) for code in codes])}  # guessed",
                    "",
                ]
    lines += [
        "# Guessed: every other column of numbers is a biomarker. Delete those that aren't.",
        "# Each may take label, unit, modality, log, divide_by, "
        'direction and adjust_for = ["Age"].',
    ]
    for name in markers:
        lines += _biomarker(name, table.cells[name], reader, head_size)
    if unused:
        lines += ["", f"# Not used: {quoted(unused, 100)}"]
    lines += ["", "# A subgroup gets an order of its own:"]
    lines += ["# [subgroups.older]", "# Age = { at_least = 70 }"]
    return "\n".join(lines) + "\n"
