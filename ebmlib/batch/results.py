"""The results folder, and what a run may replace there.

A manifest lists the files that runs have made, with their checksums. No other file, and none
that has been changed since, is ever replaced or deleted.
"""

import itertools
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ebmlib.batch import scratch
from ebmlib.errors import InputError, quoted
from ebmlib.files import checksum, write_text
from ebmlib.notebook.origin import MANIFEST, Origin

REPORT = "report.html"


@dataclass(frozen=True)
class Run:
    origin: Origin
    fingerprint: str  # of the settings, data, notebooks and code
    notebooks: list[str]
    folders: list[str]  # of the subgroups that are run
    other_folders: list[str]  # of the study's other subgroups
    replace: bool  # the user has asked to replace whatever runs have left


def _top(name: str) -> str:
    return name.split("/")[0]


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.made: dict[str, list[str]] = {}  # path: the checksums that a run may have left there
        self.failed: list[str] = []  # the paths of notebooks that failed
        self.fingerprint = ""
        self.origin: Origin | None = None
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            self.made, self.fingerprint = dict(manifest["files"]), manifest["fingerprint"]
            self.origin, self.failed = Origin(*manifest["origin"]), manifest["failed"]

    def _is_ours(self, name: str) -> bool:
        path = self.folder / name
        inside = path.resolve().is_relative_to(self.folder.resolve()) and not path.is_symlink()
        return name in self.made and inside and path.is_file() and checksum(path) in self.made[name]

    def _at_stake(self, run: Run) -> str | None:
        """Results that this run would remove and not make again, if there are any."""
        present = [PurePosixPath(name) for name in self.made if (self.folder / name).exists()]
        if not present or run.fingerprint == self.fingerprint:
            return None
        if run.origin != self.origin:
            return f"the results of {self.origin or 'an earlier ebmlib'}"
        notebooks = {path.name for path in present if path.parent.name == "notebooks"}
        if absent := sorted(notebooks - set(run.notebooks)):
            return f"the results of {quoted(absent)}, which this run lacks"
        if stale := sorted({path.parts[0] for path in present} & set(run.other_folders)):
            return (
                f"the subgroups {quoted(stale)}, from before the settings, data or code changed. "
                "A run with no --subgroup would renew them"
            )
        return None

    def check(self, run: Run, arriving: Iterable[str]) -> None:
        """Refuse a run that would cost other results, or a file of the user's."""
        if not run.replace and (other := self._at_stake(run)):
            raise InputError(
                f"{self.folder} holds {other}. Nothing was overwritten. Choose another --out, or "
                "add --replace to give those results up."
            )
        taken = [
            name
            for name in sorted(set(arriving))
            if os.path.lexists(self.folder / name) and not self._is_ours(name)
        ]
        if taken:
            raise InputError(
                f"{self.folder} holds {quoted(taken, 5)}, which no run made, or which has been "
                "edited since. Nothing was overwritten. Move it away, or choose another --out."
            )

    def remade(self, run: Run) -> list[str]:
        """The earlier files of the subgroups that are run."""
        return [name for name in self.made if _top(name) in run.folders]

    def staying(self, run: Run) -> dict[str, list[str]]:
        """The files of other subgroups, if they came from the very same inputs."""
        same = run.other_folders if run.fingerprint == self.fingerprint else []
        return {name: sums for name, sums in self.made.items() if _top(name) in same}

    def intact(self, run: Run) -> set[str]:
        """The staying subgroups in which nothing has been edited or deleted."""
        staying = self.staying(run)
        return set(map(_top, staying)) - {_top(name) for name in staying if not self._is_ours(name)}

    def would_worsen(self, failed: list[str]) -> bool:
        """Whether there are results here that these notebooks didn't fail in."""
        return bool(set(failed) - set(self.failed)) and any(map(self._is_ours, self.made))

    def publish(self, new: Path, run: Run, failed: list[str]) -> None:
        self.check(run, scratch.files_in(new))
        staying = self.staying(run)
        leaving = [name for name in self.made if name not in staying and self._is_ours(name)]
        _write_manifest(
            new, run, failed + [name for name in self.failed if name in staying], staying
        )
        scratch.swap(new, leaving + ([MANIFEST] if (self.folder / MANIFEST).exists() else []))
        self._clear_failed_runs()

    def set_aside(self, new: Path, run: Run, failed: list[str]) -> Path:
        """Keep a run in a folder of its own. No subgroup's folder has a dot in its name."""
        (new / MANIFEST).unlink(missing_ok=True)
        _write_manifest(new, run, failed, {})
        self._clear_failed_runs()
        places = (self.folder / f"{'failed' if failed else 'new'}.{n}" for n in itertools.count(1))
        return new.rename(next(place for place in places if not os.path.lexists(place)))

    def _clear_failed_runs(self) -> None:
        for folder in self.folder.glob("failed.*"):
            earlier = Results(folder)
            with suppress(OSError):  # what is held open goes next time
                for name in filter(earlier._is_ours, earlier.made):
                    (folder / name).unlink()
                (folder / MANIFEST).unlink()
                scratch.prune(folder, list(earlier.made))
                folder.rmdir()


def _write_manifest(new: Path, run: Run, failed: list[str], staying: dict[str, list[str]]) -> None:
    files = staying | {name: [checksum(new / name)] for name in scratch.files_in(new)}
    manifest = {"origin": run.origin, "fingerprint": run.fingerprint, "failed": failed}
    write_text(new / MANIFEST, json.dumps(manifest | {"files": files}, indent=1))
