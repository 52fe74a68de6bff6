"""Model files: versioned JSON with a checksum. docs/api.md describes the format."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ebmlib
from ebmlib.errors import InputError
from ebmlib.files import write_text
from ebmlib.models.learned import Learned
from ebmlib.models.schema import FORMAT_VERSION, read

FORMAT = "ebmlib model"
MAX_BYTES = 100_000_000


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, np.ndarray | np.generic | pd.Index | pd.Series):
        return value.tolist()
    if isinstance(value, set | frozenset | range):
        return sorted(value)
    raise InputError(f"A model file can't hold a setting of type {type(value).__name__}.")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_model(learned: Learned, path: Path) -> None:
    content = json.loads(json.dumps(learned, default=_plain, allow_nan=False))
    envelope = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "ebmlib_version": ebmlib.__version__,
        "checksum": _digest(content),
        "model": content,
    }
    write_text(path, json.dumps(envelope, separators=(",", ":")) + "\n")


def may_overwrite(path: Path) -> bool:
    """Whether `path` is free, empty, or an earlier model."""
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        start = file.read(200)
    return not start or f'"{FORMAT}"'.encode() in start


def read_model(path: Path) -> Learned:
    if not path.is_file():
        raise InputError(f"{path}: there is no such model file. Make one with `ebm fit`.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: past the limit of {MAX_BYTES // 10**6} MB for a model file.")
    try:
        envelope = json.loads(path.read_bytes())
        version = envelope["format_version"]
        if envelope["format"] == FORMAT and version > FORMAT_VERSION:
            raise InputError(
                f"{path}: the model has format {version}, from a newer ebmlib. This one reads up "
                f"to format {FORMAT_VERSION}. Upgrade ebmlib."
            )
        if envelope["checksum"] == _digest(envelope["model"]):
            return read(envelope["model"], version)
    except InputError:
        raise
    except ValueError, KeyError, TypeError, RecursionError:
        pass
    raise InputError(
        f"{path}: this is not an ebmlib model file, or it is damaged or was edited. "
        "Restore it from a copy, or fit the model again."
    )
