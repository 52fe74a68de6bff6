"""Text tables: CSV, TSV and what R writes, packed or not."""

import bz2
import csv
import gzip
import io
import lzma
from collections.abc import Callable
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv

from ebmlib.errors import InputError
from ebmlib.readers import limits
from ebmlib.readers.headers import HEADER_ROWS, Names, RawTable, find_header, places_of

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_END = "end-of-file"  # one cell under any separator


def _unpacked(path: Path) -> bytes:
    if path.suffix.lower() not in _OPENERS:
        return path.read_bytes()
    with _OPENERS[path.suffix.lower()](path) as file:
        raw: bytes = file.read(limits.MAX_BYTES + 1)
    limits.check_limit("unpacked bytes or more", len(raw), limits.MAX_BYTES)
    return raw


def _decode(raw: bytes, encoding: str | None) -> str:
    tried = [encoding.lower()] if encoding else ["utf-8", "windows-1252"]
    decoded = UnicodeDammit(raw, user_encodings=tried)
    used, text = decoded.original_encoding or "", decoded.unicode_markup or ""
    # Past a byte-order mark and the encodings that it was given, the library would guess.
    guessed = used not in (*tried, decoded.detector.sniffed_encoding)
    if raw and (guessed or decoded.contains_replacement_characters or "\0" in text):
        raise InputError(
            f"This isn't text in {encoding or 'UTF-8 or Windows-1252'}, nor a format that is known "
            "by its suffix. Save it as CSV in UTF-8, or state `encoding` in the study file."
        )
    return text


def _separator(lines: list[str], wanted: Names) -> tuple[str, int]:
    """The one under which a row spells out the study's columns, and the rows above that one."""
    found = {mark: find_header(csv.reader(lines, delimiter=mark), wanted) for mark in ",;\t| "}
    best = max(",;\t|", key=lambda mark: found[mark].n_names)
    best = " " if found[best].n_names < 2 <= found[" "].n_names else best  # the last resort
    return best, found[best].rows_above


def _has_row_names(lines: list[str], separator: str, width: int) -> bool:
    """R's write.table starts each row, but not the header, with a quoted name or a number."""
    lines = [line for line in lines if line.strip()]
    rows = list(csv.reader(lines, delimiter=separator))[:HEADER_ROWS]
    if {len(row) for row in rows} != {width + 1} or not any(row[-1].strip() for row in rows):
        return False
    names = [row[0] for row in rows]
    if lines[0].startswith('"'):
        return len(set(names)) == len(names)
    numbered = separator in "\t " and all(name.isdecimal() for name in names)
    return numbered and all(int(name) < int(later) for name, later in pairwise(names))


def _check_uneven_rows(
    uneven: dict[int, list[str]], width: int, last_cells: pa.ChunkedArray
) -> None:
    """A lost or extra separator shifts values into the wrong columns, so only a habit passes."""
    drops_empty_ends = "" not in last_cells.unique().to_pylist()
    n_short = sum(len(cells) < width for cells in uneven.values())
    for row, cells in uneven.items():
        if len(cells) < width:
            habit = drops_empty_ends and n_short > 1
        else:
            habit = not len(last_cells) and not any(map(str.strip, cells[width:]))
        if not habit:
            raise InputError(
                f"Row {row} has {len(cells)} cells, but the header has {width}, so values may be "
                "in the wrong columns. Look for a lost or extra separator, or a file cut short."
            )


def read_delimited(path: Path, wanted: Names, encoding: str | None) -> RawTable:
    raw = _unpacked(path)
    n_rows = max(raw.count(b"\n"), raw.count(b"\r") if b"\r" in raw else 0) - 1
    limits.check_shape(n_rows, 1)
    text = _decode(raw, encoding).rstrip("\x1a")
    del raw
    lines = list(islice(io.StringIO(text[:2_000_000], newline=""), 3 * HEADER_ROWS))
    separator, above = _separator(lines, wanted)
    reader = csv.reader(lines, delimiter=separator)
    header = next(islice(reader, above, None), [])
    limits.check_shape(n_rows - above, len(header))
    if _has_row_names(lines[reader.line_num :], separator, len(header)):
        header = ["", *header]
    places = places_of(header, wanted)
    if len(places) < 2:
        return RawTable(pd.DataFrame(columns=list(places)), header)

    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[above + 1 + row.number] = row.text
        return "skip"

    # Trimmed in place: each copy of a large file costs fresh pages of memory.
    body = bytearray(text, "utf-8")
    del text, body[: len("".join(lines[: reader.line_num]).encode())]
    while body.endswith((b"\r", b"\n")):
        body.pop()
    body += f"\n{_END}".encode()
    names = [str(place) for place in range(len(header))]
    used = sorted({*places.values(), len(header) - 1})
    parsed = arrow_csv.read_csv(
        pa.BufferReader(body),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), include_columns=[names[i] for i in used]
        ),
    )
    rows = pd.RangeIndex(above + 2, above + 2 + len(parsed) + len(odd))
    if odd.get(rows[-1]) != _END:  # an open quote has swallowed the rest of the file
        raise InputError(f'Row {rows[-1]} opens a quote (") that never closes. Close or remove it.')
    cells = parsed.to_pandas(types_mapper=pd.ArrowDtype).set_axis(rows.difference(list(odd)))

    split = {row: next(csv.reader([line], delimiter=separator)) for row, line in odd.items()}
    # One cell on its own is a note below the table.
    uneven = {row: values for row, values in split.items() if sum(map(bool, values)) > 1}
    if uneven:
        filled = (cells != "").any(axis=1).to_numpy(bool)
        _check_uneven_rows(uneven, len(header), parsed[names[-1]].filter(filled))
        extra = pd.DataFrame.from_dict(uneven, orient="index").reindex(columns=used).fillna("")
        extra = extra.set_axis(cells.columns, axis=1).astype(pd.ArrowDtype(pa.string()))
        cells = pd.concat([cells, extra]).sort_index()
    return RawTable(
        pd.DataFrame({name: cells[names[i]] for name, i in places.items()}), header, separator
    )
