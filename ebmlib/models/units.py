"""Checking new values against the outline of the training data."""

from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import Problems
from ebmlib.models.inputs import numbers
from ebmlib.readers.plausibility import MANY_ROWS, Range, in_other_units


def check_ranges(table: pd.DataFrame, ranges: list[tuple[Any, Range]], however_few: bool) -> None:
    problems = Problems()
    for name, usual in ranges:
        with problems.gather():
            values = numbers(table, name)
            enough = however_few or len(pd.unique(values[:5000])) >= MANY_ROWS
            if enough and in_other_units(values, usual):
                problems.add(
                    f"Column {name!r} seems to be in other units: its median is "
                    f"{np.nanmedian(values):.4g}, while the training values mostly lay between "
                    f"{usual.low:.4g} and {usual.high:.4g}. Convert it. If it is right as it "
                    "is, use --trust-units (check_units=False in Python)."
                )
    problems.check()
