"""The results folder. A run works in a scratch folder, and its files move in only at the end.

A manifest lists the files that runs have made, with their checksums. No other file, and none
that has been changed since, is ever replaced or deleted.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ebmlib.errors import InputError, quoted
from ebmlib.files import checksum, write_text

MANIFEST, REPORT = ".ebm-run.json", "report.html"


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.made: dict[str, list[str]] = {}  # path: the checksums that a run may have left there
        self.fingerprint, self.finished = "", []  # the last run's inputs, and its whole subgroups
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            self.made = dict(manifest["files"])
            self.fingerprint, self.finished = manifest["fingerprint"], manifest["finished"]

    def _is_ours(self, name: str) -> bool:
        path = self.folder / name
        inside = path.resolve().is_relative_to(self.folder.resolve()) and not path.is_symlink()
        return name in self.made and inside and path.is_file() and checksum(path) in self.made[name]

    def check(self, names: Iterable[str]) -> None:
        """Refuse if any of these paths holds something of the user's."""
        taken = [
            name
            for name in names
            if os.path.lexists(self.folder / name) and not self._is_ours(name)
        ]
        if taken:
            raise InputError(
                f"{self.folder} holds {quoted(taken, 5)}, which no run made, or which has been "
                "edited since. Nothing was overwritten. Move it away, or choose another --out."
            )

    def reusable(self, fingerprint: str) -> list[str]:
        """Subgroup folders that an earlier run finished from the very same inputs."""
        changed = {name.split("/")[0] for name in self.made if not self._is_ours(name)}
        return [
            name
            for name in self.finished
            if name not in changed and fingerprint == self.fingerprint
        ]

    def _record(self, files: dict[str, list[str]], fingerprint: str, finished: list[str]) -> None:
        manifest = {"fingerprint": fingerprint, "finished": finished, "files": files}
        write_text(self.folder / MANIFEST, json.dumps(manifest, indent=1))

    def publish(
        self, scratch: Path, fingerprint: str, finished: list[str], kept: list[str]
    ) -> None:
        """Replace all but the `kept` subgroups. The old report goes first, the new comes last."""
        new = {
            path.relative_to(scratch).as_posix(): [checksum(path)]
            for path in scratch.rglob("*")
            if path.is_file()
        }
        self.check(new)
        self._record(
            {name: self.made.get(name, []) + new.get(name, []) for name in self.made | new}, "", []
        )
        staying = {name: sums for name, sums in self.made.items() if name.split("/")[0] in kept}
        for name in sorted(self.made.keys() - staying, key=lambda name: name != REPORT):
            if self._is_ours(name):
                (self.folder / name).unlink()
                with suppress(OSError):
                    for parent in Path(name).parents[:-1]:
                        (self.folder / parent).rmdir()
        for name in sorted(new, key=lambda name: name == REPORT):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(self.folder / name)
        self._record(staying | new, fingerprint, kept + finished)
