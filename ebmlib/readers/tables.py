"""Opening a table in any format, and finding its header. Cells stay as they were typed."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from ebmlib.errors import InputError
from ebmlib.readers.limits import MAX_BYTES, MAX_ROWS, check_limit, check_shape
from ebmlib.readers.names import find_columns, fold_text

_HEADER_ROWS = 100  # how far down a header may be
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_END = "end of file"
Names = Sequence[str] | None


@dataclass
class RawTable:
    cells: pd.DataFrame  # the wanted columns that were found, indexed by the file's row numbers
    header: list[str]
    separator: str | None = None
    labels: dict[str, dict[Any, str]] = field(default_factory=dict)  # SPSS and Stata value labels


def decode(raw: bytes, encoding: str | None = None) -> str:
    match = from_bytes(
        raw, threshold=1.0, cp_isolation=[encoding] if encoding else _ENCODINGS
    ).best()
    if match is None:
        raise InputError(
            "This isn't text in a known encoding. Save it as UTF-8, or state the encoding."
        )
    return str(match)


def _find_header(rows: Iterable[Sequence[Any]], wanted: Names) -> tuple[int, int]:
    """How many names the best row holds, and which row is the first to hold so many."""
    names = {fold_text(name) for name in wanted or ()}

    def score(row: Sequence[Any]) -> int:
        texts = {fold_text(cell) for cell in row if isinstance(cell, str)}
        return len(texts & names) if wanted else sum(any(map(str.isalpha, text)) for text in texts)

    scores = [score(row) for row in islice(rows, _HEADER_ROWS)] or [0]
    return max(scores), scores.index(max(scores))


def _places(header: Sequence[Any], wanted: Names) -> dict[str, int]:
    named = [" ".join(str(name).split()) for name in header if str(name).strip()]
    return find_columns(header, wanted or named)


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
                f"Row {row} has {len(cells)} cells, but the header has "
                f"{width}, so its values may be "
                "in the wrong columns. Look for a lost or extra separator, or a file cut short."
            )


def _read_text(path: Path, wanted: Names, encoding: str | None) -> RawTable:
    raw = path.read_bytes()
    check_limit("rows", max(raw.count(b"\n"), raw.count(b"\r")) - 1, MAX_ROWS)
    text = decode(raw, encoding).rstrip("\x1a")
    del raw
    lines = list(islice(io.StringIO(text[:2_000_000], newline=""), 2 * _HEADER_ROWS))
    # The separator is the one under which a row spells out the study's columns.
    found = {mark: _find_header(csv.reader(lines, delimiter=mark), wanted) for mark in ",;\t|"}
    separator = max(found, key=lambda mark: found[mark][0])
    reader, above = csv.reader(lines, delimiter=separator), found[separator][1]
    header = next(islice(reader, above, None), [])
    check_shape(0, len(header))
    places = _places(header, wanted)
    if len(places) < 2:
        return RawTable(pd.DataFrame(columns=list(places)), header)

    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[above + 1 + row.number] = row.text
        return "skip"

    start = sum(map(len, lines[: reader.line_num]))
    body = (text[start:].rstrip("\r\n") + "\n" + _END).encode()
    del text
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


def _check_workbook(path: Path) -> None:
    """A small workbook can unpack to a huge one, or hold one cell in a far corner."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_limit("unpacked bytes", sum(item.file_size for item in archive.infolist()), MAX_BYTES)
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if corner:
                width = sum(
                    (letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1])
                )
                check_shape(int(corner[2]), width)


def _read_workbook(path: Path, wanted: Names, sheet: str | None) -> RawTable:
    from python_calamine import CalamineWorkbook

    _check_workbook(path)
    book = CalamineWorkbook.from_path(path)
    names = [sheet] if sheet in book.sheet_names else book.sheet_names
    tops = {
        name: book.get_sheet_by_name(name).to_python(skip_empty_area=False, nrows=_HEADER_ROWS)
        for name in names
    }
    found = {name: _find_header(rows, wanted) for name, rows in tops.items()}
    best = [name for name in names if found[name][0] == max(found.values())[0]]
    if len(best) > 1 and found[best[0]][0]:
        raise InputError(
            f"The sheets {best} all hold such a table. Say which, with `sheet` or --sheet."
        )
    rows, above = (
        book.get_sheet_by_name(best[0]).to_python(skip_empty_area=False) or [[]],
        found[best[0]][1],
    )
    frame = pd.DataFrame(rows[above + 1 :], columns=rows[above], dtype=object)
    return _from_frame(frame, wanted, first_row=above + 2)


def _read_parquet(path: Path, wanted: Names) -> RawTable:
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    header = file.schema_arrow.names
    used = [header[place] for place in _places(header, wanted).values()]
    check_shape(file.metadata.num_rows, len(used))
    frame = file.read(used).to_pandas(ignore_metadata=True)
    return RawTable(_from_frame(frame, wanted).cells, header)


def _read_statistical(path: Path, wanted: Names) -> RawTable:
    import pyreadstat

    read: Any = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    about = read(str(path), metadataonly=True)[1]
    check_shape(about.number_rows or 0, about.number_columns)
    used = {name: about.column_names[i] for name, i in _places(about.column_names, wanted).items()}
    frame = read(str(path), usecols=list(used.values()))[0]
    labels = {name: about.variable_value_labels.get(column, {}) for name, column in used.items()}
    return RawTable(_from_frame(frame, wanted).cells, about.column_names, labels=labels)


def _from_frame(frame: pd.DataFrame, wanted: Names, first_row: int = 1) -> RawTable:
    check_shape(*frame.shape)
    places = _places(list(frame.columns), wanted)
    cells = frame.iloc[:, list(places.values())].set_axis(list(places), axis=1)
    cells.index = pd.RangeIndex(first_row, first_row + len(frame))
    return RawTable(cells, [str(name) for name in frame.columns])


def read_table(
    source: Path | pd.DataFrame,
    wanted: Names = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> RawTable:
    """Those of the `wanted` columns that the table has, or all of its columns."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(
            source.reset_index()
            if source.index.name in (wanted or ()) and source.index.name not in source
            else source,
            wanted,
        )
    if not source.is_file():
        raise InputError(
            "There is no such file. A study's paths start from the study file's folder."
        )
    if not source.stat().st_size:
        raise InputError("The file is empty. Export it again.")
    check_limit("bytes", source.stat().st_size, MAX_BYTES)
    suffix = source.suffix.lower()
    try:
        if suffix in _WORKBOOKS:
            return _read_workbook(source, wanted, sheet)
        if suffix in (".parquet", ".pq"):
            return _read_parquet(source, wanted)
        if suffix in (".sav", ".zsav", ".dta"):
            return _read_statistical(source, wanted)
        return _read_text(source, wanted, encoding)
    except InputError:
        raise
    except Exception as error:  # each format's library has its own errors for a broken file
        reason = str(error).partition("\n")[0][:100]
        raise InputError(
            f"It can't be read as a {suffix or 'text'} file ({reason}). Export it again."
        ) from error
