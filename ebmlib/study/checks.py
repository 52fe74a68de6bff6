"""Checks of a table's values against what its study asks of them."""

import pandas as pd

from ebmlib.errors import Problems, quoted
from ebmlib.models.inputs import numbers
from ebmlib.readers import cells
from ebmlib.readers.names import fold_text
from ebmlib.study.settings import Study


def check_values(study: Study, values: pd.DataFrame, problems: Problems) -> None:
    for name, marker in study.biomarkers.items():
        for column in (name if marker.log else None, marker.divide_by):
            if column in values:
                with problems.gather():
                    numbers(values, column, positive=True)
    for name, condition in [*study.conditions, *study.covariates.items()]:
        if name in values and values[name].dtype == object:
            found = values[name].dropna().unique()
            asked = [*condition.levels]
            if not str(condition) and getattr(condition, "reference", None) is not None:
                asked = [study.covariate(name).reference]  # type: ignore[list-item]
            if asked and not set(map(fold_text, asked)) & set(map(fold_text, found)):
                problems.add(
                    f"Column {name!r} never holds {quoted(asked)}. It holds {quoted(found)}."
                )
    for name in study.columns.covariates:
        if name in values and values[name].dtype == object and values[name].nunique() > 100:
            problems.add(f"Column {name!r} has over 100 categories, too many for a covariate.")
        numeric = name in values and values[name].dtype != object
        if numeric and isinstance(study.covariate(name).reference, str):
            problems.add(f"Column {name!r} holds numbers, so its reference must be a number.")
    for key, outcome in study.outcomes.items():
        with problems.gather():
            if outcome.time in values:
                cells.refuse(values[outcome.time], values[outcome.time] < 0, "is a negative time.")
            if outcome.event in values:
                found = values[outcome.event].dropna().unique()
                folded = set(map(fold_text, found))
                if not (
                    folded & outcome.happened
                    if outcome.event_values
                    else folded <= outcome.happened | {"0", "false", "no"}
                ):
                    problems.add(
                        f"Column {outcome.event!r} holds {quoted(found)}. Say which of these "
                        f"is the event, with event_values under [outcomes.{key}]."
                    )
