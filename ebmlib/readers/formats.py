"""A file of any format in, its cells out: as they were typed, and under the file's row numbers."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

from ebmlib.errors import InputError, quoted
from ebmlib.readers import limits
from ebmlib.readers.cells import TEXT
from ebmlib.readers.names import fold_name

type Names = Sequence[str]
_HEADER_ROWS = 100  # how far down a header may be: an assay's preamble takes a few dozen rows
_LETTER = re.compile(r"[^\W\d_]")
_END = "end-of-file"  # one cell under any separator
_PACKED: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_STATISTICAL = {
    ".sav": "sav",
    ".zsav": "sav",
    ".dta": "dta",
    ".xpt": "xport",
    ".sas7bdat": "sas7bdat",
}


class Sheet(NamedTuple):
    cells: pd.DataFrame
    separator: str | None = None
    value_labels: Mapping[str, dict[Any, str]] = {}  # of SPSS and Stata, by column


def _find_header(rows: Iterable[Sequence[Any]], wanted: Names) -> tuple[int, int]:
    """The most `wanted` names, or else words, that a row holds, and the first such row."""
    names, scores = set(map(fold_name, wanted)), []
    for row in islice(rows, _HEADER_ROWS):
        texts = [cell for cell in row if isinstance(cell, str) and (names or _LETTER.search(cell))]
        scores.append(len({name for name in map(fold_name, texts) if name in names or not names}))
    best = max(scores, default=0)
    return best, scores.index(best) if scores else 0


def _read_text(path: Path, encoding: str | None) -> str:
    with _PACKED.get(path.suffix.lower(), io).open(path, "rb") as file:
        raw = file.read(limits.MAX_BYTES + 1)
    limits.check_limit("unpacked bytes or more", len(raw), limits.MAX_BYTES)
    tried = [encoding.lower()] if encoding else ["utf-8", "windows-1252"]
    decoded = UnicodeDammit(raw, user_encodings=tried)
    # Past a byte-order mark and the encodings that it was given, the library would guess.
    guessed = (decoded.original_encoding or "") not in (*tried, decoded.detector.sniffed_encoding)
    if guessed or decoded.contains_replacement_characters or "\0" in str(decoded.unicode_markup):
        raise InputError(
            f"This isn't text in {encoding or 'UTF-8 or Windows-1252'}, nor a format that is known "
            "by its suffix. Save it as CSV in UTF-8, or state `encoding` in the study file."
        )
    return str(decoded.unicode_markup)


def _widened(header: list[str], lines: list[str], separator: str) -> list[str]:
    """The header, with a blank for a separator that ends every row, or for R's row names."""
    rows = [row for row in csv.reader(lines, delimiter=separator) if any(row)][:_HEADER_ROWS]
    if {len(row) for row in rows} != {len(header) + 1}:
        return header
    if not any(row[-1].strip() for row in rows):
        return [*header, ""]
    names = {row[0] for row in rows}
    as_in_r = lines[0].startswith('"') or (separator in "\t " and all(map(str.isdecimal, names)))
    return ["", *header] if as_in_r and len(names) == len(rows) else header


def _parse(body: str, separator: str, width: int, first_row: int) -> pd.DataFrame:
    """The rows beneath a header. A lost or extra separator would shift values, and is refused."""
    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[first_row - 1 + row.number] = row.text
        return "skip"

    names = list(map(str, range(width)))
    options = {"newlines_in_values": '"' in body, "ignore_empty_lines": False}
    parsed = arrow_csv.read_csv(
        pa.BufferReader(f"{body}\n{_END}".encode()),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
        arrow_csv.ParseOptions(delimiter=separator, invalid_row_handler=set_aside, **options),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    rows = pd.RangeIndex(first_row, first_row + len(parsed) + len(odd))
    if odd.get(rows[-1]) != _END:  # an open quote has swallowed the rest of the file
        raise InputError(f'Row {rows[-1]} opens a quote (") that never closes. Close or remove it.')
    cells = parsed.to_pandas(types_mapper=pd.ArrowDtype).set_axis(rows.difference(list(odd)))
    split = {row: next(csv.reader([line], delimiter=separator)) for row, line in odd.items()}
    uneven = {row: own for row, own in split.items() if sum(map(bool, own)) > 1}  # or it is a note
    if not uneven:
        return cells
    # Some programs end each row at its last value.
    trimmed = len(uneven) > 1 and not ((cells[names[-1]] == "") & (cells != "").any(axis=1)).any()
    for row, own in uneven.items():
        if len(own) > width or not trimmed:
            remedy = "Look for a lost or extra separator, or a file cut short."
            raise InputError(f"Row {row} has {len(own)} cells, not {width}. {remedy}")
    padded = [own + [""] * (width - len(own)) for own in uneven.values()]
    return pd.concat([cells, pd.DataFrame(padded, list(uneven), names, TEXT)]).sort_index()


def _read_delimited(path: Path, wanted: Names, encoding: str | None) -> Sheet:
    text = _read_text(path, encoding).rstrip("\r\n\x1a")
    lines = list(islice(io.StringIO(text[:2_000_000], newline=""), 3 * _HEADER_ROWS))
    found = {mark: _find_header(csv.reader(lines, delimiter=mark), wanted) for mark in ",;\t| "}
    separator = max(",;\t|", key=lambda mark: found[mark][0])
    separator = " " if found[separator][0] < 2 <= found[" "][0] else separator  # the last resort
    (n_names, above), reader = found[separator], csv.reader(lines, delimiter=separator)
    header = next(islice(reader, above, None), [])
    limits.check_shape((text.count("\n") or text.count("\r")) - above, len(header))
    if n_names < 2:
        return Sheet(pd.DataFrame(columns=header))
    header = _widened(header, lines[reader.line_num :], separator)
    body = text[sum(map(len, lines[: reader.line_num])) :]
    cells = _parse(body, separator, len(header), above + 2)
    return Sheet(cells.set_axis(header, axis=1), separator)


def _check_unpacked(path: Path) -> None:
    """A small workbook can unpack to a huge one, or hold one cell in a far corner."""
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
        limits.check_limit("unpacked bytes", size, limits.MAX_BYTES)
        for name in archive.namelist():
            start = archive.open(name).read(4096)
            for letters, n_rows in re.findall(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', start):
                width = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
                limits.check_shape(int(n_rows), width)


def _rows(book: CalamineWorkbook, name: str, n_rows: int | None = None) -> list[list[Any]]:
    """A sheet's cells, with errors such as #REF! as the text that a CSV export would hold."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, nrows=n_rows, preserve_errors=True)
    return [[cell.value if type(cell) is CellError else cell for cell in row] for row in rows]


def _read_workbook(path: Path, wanted: Names, sheet: str | None, whole: bool) -> Sheet:
    if zipfile.is_zipfile(path):
        _check_unpacked(path)
    with CalamineWorkbook.from_path(path) as book:
        every = [own.name for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
        names = [name for name in every if sheet is None or fold_name(name) == fold_name(sheet)]
        if not names:
            raise InputError(f"There is no sheet {sheet!r}. The sheets are {quoted(every)}.")
        if len(names) > 1:
            scores = {own: _find_header(_rows(book, own, _HEADER_ROWS), wanted)[0] for own in names}
            best = max(scores.values())
            names = [name for name in names if scores[name] >= (best if whole else best / 2)]
            if best and len(names) > 1:
                remedy = "Say which, with `sheet` in the study file."
                raise InputError(f"The sheets {quoted(names)} all hold such a table. {remedy}")
        rows = _rows(book, names[0]) or [[]]
    above = _find_header(rows, wanted)[1]
    numbers = range(above + 2, len(rows) + 1)
    return Sheet(pd.DataFrame(rows[above + 1 :], numbers, rows[above], object))


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame with its rows counted from 1, and with any named index as a column."""
    limits.check_shape(*frame.shape)
    levels = [name for name in frame.index.names if name and name not in frame]
    return frame.reset_index(levels).set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    names = [column.name for column in file.schema_arrow if not pa.types.is_nested(column.type)]
    limits.check_shape(file.metadata.num_rows, len(names))
    return Sheet(numbered(file.read(names).to_pandas(ignore_metadata=True)))


def _read_statistical(path: Path) -> Sheet:
    import pyreadstat

    read = getattr(pyreadstat, f"read_{_STATISTICAL[path.suffix.lower()]}")
    about = read(str(path), metadataonly=True)[1]
    limits.check_shape(about.number_rows or 0, about.number_columns)
    return Sheet(numbered(read(str(path))[0]), value_labels=about.variable_value_labels)


def read_file(
    path: Path, wanted: Names, whole: bool, sheet: str | None, encoding: str | None
) -> Sheet:
    """The table under the header that holds most of the `wanted` names, or else the most words.

    If those are its `whole` contents, only a sheet that holds as many can be mistaken for it.
    """
    if not path.is_file():
        raise InputError("There is no such file. A study's paths start from its own folder.")
    if not path.stat().st_size:
        raise InputError("The file is empty. Export it again.")
    limits.check_limit("bytes", path.stat().st_size, limits.MAX_BYTES)
    suffix = path.suffix.lower()
    try:
        if suffix in _WORKBOOKS:
            return _read_workbook(path, wanted, sheet, whole)
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in _STATISTICAL:
            return _read_statistical(path)
        return _read_delimited(path, wanted, encoding)
    except InputError:
        raise
    except Exception as error:  # each format's library has its own errors for a broken file
        reason = f"a {suffix or 'text'} file ({str(error).partition('\n')[0][:100]})"
        raise InputError(f"It can't be read as {reason}. Export it again.") from error
