"""A run's hidden folder, and trading its files for the old results: all of them, or none."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ebmlib.files import write_text

_PREFIX = ".unfinished-"
_JOURNAL = "moving.json"  # there from before the first file moves until after the last


def lock(out: Path) -> BaseFileLock:
    """Held while looking at or changing what several runs may share."""
    return FileLock(out / ".ebm-run.lock")


def files_in(folder: Path) -> list[str]:
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()
    )


def _move(name: str, source: Path, target: Path) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).replace(target / name)


def prune(folder: Path, names: list[str]) -> None:
    """Remove the folders that these files have left empty."""
    for name in names:
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()


def _undo(scratch: Path) -> None:
    out, new, old = scratch.parent, scratch / "new", scratch / "old"
    if not (scratch / _JOURNAL).exists():
        return
    arriving = json.loads((scratch / _JOURNAL).read_text(encoding="utf-8"))
    for name in arriving:
        if (out / name).exists() and not (new / name).exists():
            _move(name, out, new)
    for name in files_in(old):
        if not (out / name).exists():
            _move(name, old, out)
    prune(out, arriving)
    (scratch / _JOURNAL).unlink()


def swap(new: Path, leaving: list[str]) -> None:
    """Move the `leaving` files out of the results, and then all of `new` in."""
    scratch, out, arriving = new.parent, new.parent.parent, files_in(new)
    write_text(scratch / _JOURNAL, json.dumps(arriving))
    try:
        for name in leaving:
            _move(name, out, scratch / "old")
        for name in arriving:
            _move(name, new, out)
        (scratch / _JOURNAL).unlink()
    finally:
        _undo(scratch)
    prune(out, leaving)


def clear_abandoned(out: Path) -> None:
    """A killed run has let go of its lock. Put back what it had moved, and delete its folder."""
    for scratch in list(out.glob(f"{_PREFIX}*")):
        with lock(out), suppress(Timeout):
            with FileLock(scratch / "lock", timeout=0):
                _undo(scratch)
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def workspace(out: Path) -> Iterator[Path]:
    """An empty folder for a run's results, on the same disk as `out`."""
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        with lock(out):
            scratch = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=out)).resolve()
            cleanup.callback(_discard, scratch)
            cleanup.enter_context(FileLock(scratch / "lock"))
        (scratch / "new").mkdir()
        yield scratch / "new"


def _discard(scratch: Path) -> None:
    if not (scratch / _JOURNAL).exists():  # else it still holds old results, for the next run
        shutil.rmtree(scratch, ignore_errors=True)
