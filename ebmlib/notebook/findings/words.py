"""Lists and numbers, as sentences have them."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd


def n_words(text: str) -> int:
    """A strict count, in which "0.64" is two words, and so is a very long one."""
    return len(re.findall(r"\w{1,14}|(?<!\S)[^\w\s]+(?!\S)", text))


def listed(items: Sequence[str], most: int = 8) -> str:
    """As in "A, B and C", or "A, B and 5 more"."""
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if items[1:] else "".join(items)


def with_interval(row: Mapping[str, float] | pd.Series, name: str, form: str = ".2f") -> str:
    value, low, high = (format(row[name + end], form) for end in ("", "_low", "_high"))
    return f"{value} (95% interval {low} to {high})"


def in_a_cell(row: Mapping[str, float] | pd.Series, name: str, form: str = ".2f") -> str:
    return with_interval(row, name, form).replace("95% interval ", "").replace(" to ", "\u2013")
