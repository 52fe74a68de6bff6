"""Opening a table in any format. Cells stay as they were typed."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from ebmlib.errors import InputError, quoted
from ebmlib.readers.delimited import read_delimited
from ebmlib.readers.headers import Names, RawTable, from_frame, places_of
from ebmlib.readers.limits import MAX_BYTES, check_limit, check_shape
from ebmlib.readers.workbooks import read_workbook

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
