"""Finding a table's header, and cutting the wanted columns from beneath it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from ebmlib.readers.limits import check_shape
from ebmlib.readers.names import find_columns, fold_name

HEADER_ROWS = 100  # how far down a header may be
_LETTER = re.compile(r"[^\W\d_]")
type Names = Sequence[str] | None


@dataclass
class RawTable:
    cells: pd.DataFrame  # the wanted columns that were found, indexed by the file's row numbers
    header: list[str]
    separator: str | None = None
    labels: dict[str, dict[Any, str]] = field(default_factory=dict)  # SPSS and Stata value labels


class Header(NamedTuple):
    n_names: int
    rows_above: int


def find_header(rows: Iterable[Sequence[Any]], wanted: Names) -> Header:
    """The first row to hold the most of the wanted names, or else the most words."""
    names = {fold_name(name) for name in wanted or ()}

    def score(row: Sequence[Any]) -> int:
        texts = [cell for cell in row if isinstance(cell, str)]
        if wanted:
            return len(names.intersection(map(fold_name, texts)))
        return len(set(map(fold_name, filter(_LETTER.search, texts))))

    scores = [score(row) for row in islice(rows, HEADER_ROWS)] or [0]
    return Header(max(scores), scores.index(max(scores)))


def places_of(header: Sequence[Any], wanted: Names) -> dict[str, int]:
    named = [" ".join(str(name).split()) for name in header if str(name).strip()]
    return find_columns(header, wanted or named)


def from_frame(frame: pd.DataFrame, wanted: Names, first_row: int = 1) -> RawTable:
    check_shape(*frame.shape)
    places = places_of(list(frame.columns), wanted)
    cells = frame.iloc[:, list(places.values())].set_axis(list(places), axis=1)
    cells.index = pd.RangeIndex(first_row, first_row + len(frame))
    return RawTable(cells, [str(name) for name in frame.columns])
