"""Matching names and labels as people type them."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ebmlib.errors import InputError


def fold_text(text: object) -> str:
    """The form in which names and labels are matched: case and stray spaces don't count."""
    if isinstance(text, float) and text.is_integer():
        text = int(text)
    visible = unicodedata.normalize("NFKC", str(text)).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(visible.split()).casefold()


def find_columns(header: Sequence[Any], wanted: Iterable[Any]) -> dict[Any, int]:
    """The position of each wanted name that the header holds. An exact match wins."""
    places, found = defaultdict(list), {}
    for place, name in enumerate(header):
        places[fold_text(name)].append(place)
    for name in wanted:
        loose = places[fold_text(name)]
        matches = [place for place in loose if header[place] == name] or loose
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
        if matches:
            found[name] = matches[0]
    return found
