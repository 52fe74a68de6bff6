"""Whose results a folder holds, so that one analysis never writes over another's."""

import itertools
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ebmlib.errors import InputError
from ebmlib.files import folder_name, write_text
from ebmlib.study import bundled
from ebmlib.study.cohort import Cohort

MANIFEST = ".ebm-run.json"  # marks the results of `ebm run`
MARKER = ".ebm-notebooks.json"  # marks those of notebooks run on their own


class Origin(NamedTuple):
    """What stays the same when a study is edited and run again."""

    study: str
    table: str
    model: str  # empty if the model is fitted

    def __str__(self) -> str:
        model = f"the saved model {self.model}" if self.model else "no saved model"
        return f"the study {self.study}, with {self.table} and {model}"


def _seen_from(folder: Path, path: Path) -> str:
    """Relative, so that a project can be moved or shared whole."""
    path = path.resolve()
    if path.parent.parent == bundled.DATA.resolve() and path.parent.name in bundled.STUDIES:
        return f"{path.parent.name}/{path.name} (bundled)"
    with suppress(ValueError):  # on another drive
        path = Path(os.path.relpath(path, folder.resolve()))
    return path.as_posix()


def origin(cohort: Cohort, model_file: Path | None, folder: Path) -> Origin:
    study, study_file = cohort.study, next(iter(cohort.checksums))
    return Origin(
        _seen_from(folder, study_file),
        study.adni.folder if study.adni else str(study.table),
        _seen_from(folder, model_file) if model_file else "",
    )


def _held_by(folder: Path, own: Origin, subgroups: Iterable[str]) -> str | None:
    """What is in the way of writing to `folder`, if anything."""
    if (folder / MANIFEST).exists():
        return "the results of `ebm run`"
    with suppress(OSError, ValueError, TypeError):
        earlier = Origin(*json.loads((folder / MARKER).read_text(encoding="utf-8")))
        return None if earlier == own else f"the results of {earlier}"
    names = itertools.product(
        subgroups, ["order.csv", "stages.csv", "model.json", "figures", "tables"]
    )
    if any((folder / folder_name(subgroup) / name).exists() for subgroup, name in names):
        return "results of unknown origin"
    return None


def claim(folder: Path, cohort: Cohort, model_file: Path | None) -> None:
    """Mark `folder` as this analysis's, unless it is another's."""
    own = origin(cohort, model_file, folder)
    if other := _held_by(folder, own, cohort.subgroups):
        raise InputError(
            f"{folder} holds {other}. Nothing was overwritten. Choose another output_dir."
        )
    if not (folder / MARKER).exists():
        write_text(folder / MARKER, json.dumps(own))


def default_folder(name: str, cohort: Cohort, model_file: Path | None) -> Path:
    """results/notebooks/NAME, or else the first of NAME-2, NAME-3, ... that isn't another's."""
    for number in itertools.count(1):
        folder = Path("results", "notebooks", name if number == 1 else f"{name}-{number}")
        if not _held_by(folder, origin(cohort, model_file, folder), cohort.subgroups):
            break
    return folder
