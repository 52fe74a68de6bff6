"""The disk cache of compiled functions, which follows every source that goes into them."""

import ast
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_ROOT = Path(__file__).parent.parent.parent


@cache
def _read(path: Path) -> tuple[bytes, set[Path]]:
    """A module's source, and the files of this package that it imports."""
    source = path.read_bytes()
    names = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    stems = [_ROOT.joinpath(*name.split(".")) for name in names if name.startswith("ebmlib.")]
    files = [file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py")]
    return source, {file for file in files if file.is_file()}


@cache
def _digest(path: Path) -> str:
    """Of a module and all that it imports, directly or not."""
    found, waiting = set(), {path}
    while waiting:
        found |= waiting
        waiting = {other for file in waiting for other in _read(file)[1]} - found
    return hashlib.sha256(b"".join(_read(file)[0] for file in sorted(found))).hexdigest()[:12]


class SourcesCache(FunctionCache):
    """numba watches only a function's own file, though callees and constants are compiled in."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = _digest(Path(function.__code__.co_filename))
        name = f"{self._impl.filename_base}.{digest}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, digest)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the time to compile again
            super().save_overload(sig, data)
