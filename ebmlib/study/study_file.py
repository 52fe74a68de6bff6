"""Reading a study file, with messages that say which key is wrong."""

import copy
import difflib
import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ebmlib.errors import InputError, Problems, quoted
from ebmlib.readers.limits import MAX_STUDY_BYTES, check_limit
from ebmlib.study import bundled
from ebmlib.study.consistency import inconsistencies
from ebmlib.study.settings import Covariate, Section, Study

_REASONS = {  # for the errors of pydantic that it words for programmers
    "value_error": "{error}.",
    "too_short": "list at least {min_length} here.",
    "too_long": "there are more than the limit of {max_length:,}.",
    "missing": "this key is required.",
}


def study_path(study: str | PathLike[str]) -> Path:
    is_bundled = study in bundled.STUDIES and not Path(study).is_file()
    return bundled.DATA / study / "study.toml" if is_bundled else Path(study)


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(
            f"There is no such study file. The bundled studies are {quoted(bundled.STUDIES)}."
        )
    check_limit("bytes", path.stat().st_size, MAX_STUDY_BYTES)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))  # Notepad may add a BOM
    except UnicodeDecodeError as error:
        raise InputError(
            "A study file must be UTF-8 text. Open it in an editor, and save it as UTF-8."
        ) from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"This isn't valid TOML: {error}. Text goes in straight quotes, and paths use /. "
            "`ebm init TABLE` drafts a study file."
        ) from error


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    both = [key for key in own if isinstance(own[key], dict) and isinstance(base.get(key), dict)]
    return base | own | {key: _merged(base[key], own[key]) for key in both}


def _with_adni_defaults(content: dict[str, Any]) -> dict[str, Any]:
    paper = _read_toml(bundled.ADNI_SETTINGS)
    merged = _merged(paper | {"name": "ADNI"}, content)
    has_more = merged["biomarkers"].keys() - paper["biomarkers"].keys()
    if has_more and "stage_groups" not in content.get("analysis", {}):
        del merged["analysis"]["stage_groups"]
    return merged


def _describe(error: Any) -> str:
    parts = [str(part) for part in error["loc"] if part not in ("str", "bool", "int", "float")]
    reason = _REASONS.get(error["type"], "{msg}.").format(**error.get("ctx", {}), msg=error["msg"])
    if error["type"] == "extra_forbidden":
        sections: list[type[Section]] = [Covariate, *Section.__subclasses__()]
        keys = {key for section in sections for key in section.model_fields}
        near = difflib.get_close_matches(last := error["loc"][-1], keys, 1)
        reason = f"unknown key. Did you mean {near[0]!r}?" if near else "unknown key. Remove it."
        if last in keys:
            reason = "this key belongs in another section. Top-level keys go above the first one."
    return f"{'.'.join(parts)}: {reason}"


def read_study(source: Path | dict[str, Any], problems: Problems) -> Study:
    """Read a study. Faults that leave enough of it to check the table by go to `problems`."""
    content = source if isinstance(source, dict) else _read_toml(source)
    if isinstance(content.get("adni"), dict):
        content = _with_adni_defaults(content)
    content = copy.deepcopy(content)
    while True:
        try:
            study = Study.model_validate(content)
            break
        except ValidationError as invalid:
            for error in invalid.errors():
                problems.add(_describe(error))
            if not all([_drop(content, error["loc"]) for error in invalid.errors()]):
                problems.check()
    for message in inconsistencies(study):
        problems.add(message)
    return study


def _drop(content: Any, location: tuple[Any, ...]) -> bool:
    """Remove a faulty optional key; say whether that was possible."""
    *path, last = location
    for key in path:
        content = content.get(key) if isinstance(content, dict) else None
    required = last in ("columns", "diagnoses", "biomarkers", "diagnosis", "control", "patient")
    return isinstance(content, dict) and not required and content.pop(last, None) is not None
