"""Writing files whole or not at all, with users' text kept as text."""

import hashlib
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

_FORMULA = r"(?:\s*[=+\-@]|[\t\r])"
_NEGATIVE_NUMBER = r"-[\d.]+"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def _defused(cells: pd.Series) -> pd.Series:
    text = cells.astype("string[pyarrow]")
    risky = text.str.match(_FORMULA) & ~text.str.fullmatch(_NEGATIVE_NUMBER)
    return text.mask(risky.fillna(False), "'" + text)


def to_csv(table: pd.DataFrame, header: bool = True) -> str:
    """CSV in which text that a spreadsheet would run as a formula has a leading apostrophe."""
    columns = [
        cells if pd.api.types.is_numeric_dtype(cells) else _defused(cells)
        for _, cells in table.items()
    ]
    names = list(_defused(table.columns.to_series()))
    safe = pd.concat(columns, axis=1, ignore_index=True)
    return str(safe.to_csv(index=False, header=header and names, lineterminator="\n"))


def folder_name(name: str) -> str:
    """One harmless path component for any name. Names that differ get different folders."""
    plain = re.sub(r"[^\w+-]+", "_", name).strip("_-")[:60]
    return (
        name if plain == name != "" else f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
    )


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
