"""Opening a table in any format. Cells stay as they were typed."""

import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

from ebmlib.errors import InputError, quoted
from ebmlib.readers.delimited import read_delimited
from ebmlib.readers.headers import HEADER_ROWS, Names, RawTable, find_header, from_frame, places_of
from ebmlib.readers.limits import MAX_BYTES, check_limit, check_shape
from ebmlib.readers.names import fold_name

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_STATISTICAL = {  # pyreadstat's function for each suffix
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".xpt": "read_xport",
    ".sas7bdat": "read_sas7bdat",
}
_UNREAD = {
    ".zip": "This is a zip archive. Unpack it first.",
    **dict.fromkeys((".rds", ".rda", ".rdata"), "This is R's own format. Save it with write.csv."),
}


def _check_size(path: Path) -> None:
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


def _rows(book: CalamineWorkbook, sheet: str, n_rows: int | None = None) -> list[list[Any]]:
    """A sheet's cells, with errors such as #REF! as the text that a CSV export would hold."""
    rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
        skip_empty_area=False, nrows=n_rows, preserve_errors=True
    )
    return [[cell.value if type(cell) is CellError else cell for cell in row] for row in rows]


def _choose(book: CalamineWorkbook, sheet: str | None, wanted: Names, telling: Names) -> str:
    names = [item.name for item in book.sheets_metadata if item.typ == SheetTypeEnum.WorkSheet]
    if sheet is not None:
        matches = [name for name in names if fold_name(name) == fold_name(sheet)]
        if not matches:
            raise InputError(f"There is no sheet {sheet!r}. The sheets are {quoted(names)}.")
        return sheet if sheet in matches else matches[0]
    if len(names) == 1:
        return names[0]
    scores = {
        name: find_header(_rows(book, name, HEADER_ROWS), telling or wanted).n_names
        for name in names
    }
    best = max(scores.values())
    # A study names all that its sheet holds. Other readers can't tell which of two is meant.
    enough = best if wanted and not telling else best / 2
    rivals = [name for name in names if scores[name] >= enough]
    if best and len(rivals) > 1:
        raise InputError(
            f"The sheets {quoted(rivals)} all hold such a table. Say which, with `sheet` in the "
            "study file."
        )
    return rivals[0]


def read_workbook(path: Path, wanted: Names, sheet: str | None, telling: Names) -> RawTable:
    _check_size(path)
    with CalamineWorkbook.from_path(path) as book:
        rows = _rows(book, _choose(book, sheet, wanted, telling)) or [[]]
    above = find_header(rows, wanted).rows_above
    frame = pd.DataFrame(rows[above + 1 :], columns=rows[above], dtype=object)
    return from_frame(frame, wanted, first_row=above + 2)


@dataclass
class Layout:
    """How to read a study's table. A saved model keeps it, to read new tables alike."""

    kinds: dict[str, str]  # column: "number", "category", or "either" to let its values decide
    subject: str | None = None
    diagnosis: str | None = None
    months: str | None = None
    date: str | None = None
    time: str | None = None
    time_unit: str | None = None
    diagnoses: list[Any] = field(default_factory=list)
    missing: list[Any] = field(default_factory=list)
    own_missing: dict[str, list[Any]] = field(default_factory=dict)  # [] says that it has none
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    onset: str | None = None
    onset_flag: str | None = None
    flag_values: dict[str, list[Any]] = field(default_factory=dict)  # for control, patient, ignore

    @property
    def clock(self) -> str | None:
        """The column that says when a visit took place."""
        return self.months or self.date or self.time

    @property
    def clock_unit(self) -> str:
        return "days" if self.date else self.time_unit or "months"

    @property
    def identifiers(self) -> list[str]:
        names = (self.subject, self.diagnosis, self.clock, self.onset, self.onset_flag)
        return [name for name in names if name]

    def codes(self, column: str) -> list[Any]:
        return [*self.missing, *self.own_missing.get(column, [])]


def _read_parquet(path: Path, wanted: Names) -> RawTable:
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    header = file.schema_arrow.names
    used = [header[place] for place in places_of(header, wanted).values()]
    check_shape(file.metadata.num_rows, len(used))
    if nested := [name for name in used if pa.types.is_nested(file.schema_arrow.field(name).type)]:
        if wanted and len(nested) < len(used):
            raise InputError(f"Column {quoted(nested)} holds lists. Give each cell one value.")
        used = [name for name in used if name not in nested]
    frame = file.read(used).to_pandas(ignore_metadata=True)
    return RawTable(from_frame(frame, wanted).cells, header)


def _read_statistical(path: Path, wanted: Names) -> RawTable:
    import pyreadstat

    read = getattr(pyreadstat, _STATISTICAL[path.suffix.lower()])
    about = read(str(path), metadataonly=True)[1]
    check_shape(about.number_rows or 0, about.number_columns)
    header = about.column_names
    used = {name: header[place] for name, place in places_of(header, wanted).items()}
    frame = read(str(path), usecols=list(used.values()))[0]
    labels = {name: about.variable_value_labels.get(column, {}) for name, column in used.items()}
    return RawTable(from_frame(frame, wanted).cells, header, labels=labels)


def read_table(
    source: Path | pd.DataFrame,
    wanted: Names = None,
    sheet: str | None = None,
    encoding: str | None = None,
    telling: Names = None,
) -> RawTable:
    """Those of the `wanted` columns that the table has, or all of its columns.

    `telling` are the columns by which a workbook's sheet is known, if the others are optional.
    """
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if name and name not in source]
        return from_frame(source.reset_index(levels) if levels else source, wanted)
    if not source.is_file():
        raise InputError(
            "There is no such file. A study's paths start from the study file's folder."
        )
    if not source.stat().st_size:
        raise InputError("The file is empty. Export it again.")
    check_limit("bytes", source.stat().st_size, MAX_BYTES)
    suffix = source.suffix.lower()
    if suffix in _UNREAD:
        raise InputError(_UNREAD[suffix])
    try:
        if suffix in _WORKBOOKS:
            return read_workbook(source, wanted, sheet, telling)
        if suffix in (".parquet", ".pq"):
            return _read_parquet(source, wanted)
        if suffix in _STATISTICAL:
            return _read_statistical(source, wanted)
        return read_delimited(source, wanted, encoding)
    except InputError:
        raise
    except Exception as error:  # each format's library has its own errors for a broken file
        reason = str(error).partition("\n")[0][:100]
        raise InputError(
            f"It can't be read as a {suffix or 'text'} file ({reason}). Export it again."
        ) from error
