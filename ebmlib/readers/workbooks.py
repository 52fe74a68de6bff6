"""Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

from ebmlib.errors import InputError, quoted
from ebmlib.readers.headers import HEADER_ROWS, Names, RawTable, find_header, from_frame
from ebmlib.readers.limits import MAX_BYTES, check_limit, check_shape
from ebmlib.readers.names import fold_name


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
