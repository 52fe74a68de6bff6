"""Writing files whole or not at all, with users' text kept as text."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"(?:\s*[=+\-@]|[\t\r])"
_NEGATIVE_NUMBER = r"-[\d.]+"


def _clear_abandoned(folder: Path, prefix: str) -> None:
    """Delete the half-written files of processes that were killed."""
    for path in folder.glob(f"{prefix}-*"):
        import psutil

        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(path.name.split("-")[1])):
                path.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = "." + hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]
    _clear_abandoned(path.parent, prefix)
    scratch = path.with_name(f"{prefix}-{os.getpid()}-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:  # a full disk names no file, and the scratch name would mean nothing
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def _defused(cells: pd.Series) -> pd.Series:
    text = cells.astype("string[pyarrow]")
    risky = text.str.match(_FORMULA) & ~text.str.fullmatch(_NEGATIVE_NUMBER)
    return text.mask(risky.fillna(False), "'" + text)


def _fields(cells: pd.Series) -> pa.Array:
    """A column as CSV fields. Writing each distinct value once is far quicker than pandas' way."""
    numeric = pd.api.types.is_numeric_dtype(cells)
    codes, distinct = pd.factorize(cells if numeric else cells.astype("string[pyarrow]"))
    text = pd.Series(distinct).astype(str) if numeric else _defused(pd.Series(distinct))
    if not numeric and (special := text.str.contains('[",\r\n]')).any():
        text = text.mask(special, '"' + text.str.replace('"', '""') + '"')
    fields = pa.chunked_array(pa.array(text, pa.string())).combine_chunks()
    return fields.take(pa.array(codes, mask=codes < 0)).fill_null("")


def to_csv(table: pd.DataFrame, header: bool = True) -> str:
    """CSV in which text that a spreadsheet would run as a formula has a leading apostrophe."""
    rows = pc.binary_join_element_wise(*(_fields(cells) for _, cells in table.items()), ",")
    names = ",".join(_fields(table.columns.to_series()).to_pylist())
    rows = pc.if_else(pc.equal(rows, ""), '""', rows)  # readers skip an empty line
    lines = pa.concat_arrays(
        [pa.array([names] if header else [], pa.string()), rows, pa.array([""])]
    )
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py())


def folder_name(name: str) -> str:
    """One harmless path component for any name. Names that differ get different folders."""
    plain = re.sub(r"[^\w+-]+", "_", name).strip("_-")[:60]
    return (
        name if plain == name != "" else f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
    )


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
