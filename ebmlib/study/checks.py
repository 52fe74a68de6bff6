"""Checks of a table's values against what its study asks of them."""

import pandas as pd
from pandas.api.types import is_numeric_dtype

from ebmlib.errors import Problems, quoted
from ebmlib.models.inputs import numbers
from ebmlib.readers.identity import is_serial, labels_found, singles_out
from ebmlib.study.settings import Condition, Study, meets

MAX_CATEGORIES = 100


def _identifying(study: Study, values: pd.DataFrame, people: pd.Series) -> list[str]:
    """The columns that single people out, among those that reports or the model would show."""
    listed = [name for name, rule in [*study.conditions, *study.covariates.items()] if rule.levels]
    shown = [*study.columns.covariates, *study.adjusters]
    found = []
    for name in values.columns.intersection([*shown, *listed]):
        column = values[name]
        if not is_numeric_dtype(column):
            identifies = singles_out(column, people)
        elif name in listed:  # nearly a number each, where ages and scores are often shared
            identifies = column.nunique() > 0.9 * people.nunique() and singles_out(column, people)
        else:
            identifies = study.covariate(name).type != "number" and is_serial(column, people)
        if identifies:
            found.append(name)
    return found


def _check_covariates(study: Study, values: pd.DataFrame, problems: Problems) -> None:
    texts = values.select_dtypes(exclude="number").drop_duplicates()
    for name, condition in [*study.conditions, *study.covariates.items()]:
        reference = getattr(condition, "reference", None)
        asked = condition.levels if str(condition) or reference is None else [reference]
        if name in texts and asked and not Condition(one_of=asked).holds(texts[name]).any():
            found = labels_found(texts[name])
            problems.add(f"Column {name!r} never holds {quoted(asked)}. It holds {found}.")
        elif name in values and name not in texts and isinstance(reference, str):
            problems.add(f"Column {name!r} holds numbers, so its reference must be a number.")
    for name in texts.columns.intersection(study.columns.covariates):
        if texts[name].nunique() > MAX_CATEGORIES:
            problems.add(f"Column {name!r} has over {MAX_CATEGORIES} categories. Merge some.")


def check_values(study: Study, values: pd.DataFrame, people: pd.Series, problems: Problems) -> None:
    analysed = values[people.isin(people[meets(study.include, values)])]
    for name, marker in study.biomarkers.items():
        for column in (name if marker.log else None, marker.divide_by):
            if column in values:
                with problems.gather():
                    numbers(analysed, column, positive=True)
    identifying = _identifying(study, values, people)
    for name in identifying:
        problems.add(
            f"Column {name!r} singles people out, as an ID or a name does, and reports and models "
            "would show it. Leave it out of the study, or merge its rare categories. If it is a "
            'quantity, state type = "number" in its [covariates] section.'
        )
    _check_covariates(study, values.drop(columns=identifying), problems)
