"""Model files: versioned JSON with a checksum. docs/api.md describes the format."""

import hashlib
import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ebmlib
from ebmlib.errors import InputError
from ebmlib.files import write_text
from ebmlib.fitted import Fitted, Staging
from ebmlib.joint.posterior import Posterior
from ebmlib.mixtures import Mixtures
from ebmlib.plausibility import Range
from ebmlib.preprocessing import Recipe

FORMAT = "ebmlib model"
FORMAT_VERSION = 1
MAX_BYTES = 100_000_000


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise InputError(f"A model file can't hold a setting of type {type(value).__name__}.")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_model(fitted: Fitted, path: Path) -> None:
    content = json.loads(json.dumps(asdict(fitted), default=_plain, allow_nan=False))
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


def _restored(cls: Any, content: dict[str, Any], **parts: Any) -> Any:
    arrays = {f.name: np.array(content[f.name]) for f in fields(cls) if f.type is np.ndarray}
    return cls(**content | arrays | parts)


def _fitted(content: dict[str, Any]) -> Fitted:
    staging = content["staging"]
    kind = {"paper": Mixtures, "joint": Posterior}[content["kind"]]
    recipes = [
        Recipe(**item | {"adjust_for": tuple(item["adjust_for"])}) for item in staging["recipes"]
    ]
    distributions = _restored(kind, staging["distributions"])
    fitted: Fitted = _restored(
        Fitted,
        content,
        staging=_restored(Staging, staging, recipes=recipes, distributions=distributions),
        ranges=[(name, Range(*usual)) for name, usual in content["ranges"]],
    )
    return fitted


def read_model(path: Path) -> Fitted:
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
        if version == FORMAT_VERSION and envelope["checksum"] == _digest(envelope["model"]):
            return _fitted(envelope["model"])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise InputError(
        f"{path}: this is not an ebmlib model file, or it is damaged or was edited. "
        "Restore it from a copy, or fit the model again."
    )
