"""The disk cache of compiled functions, which follows every source that goes into them."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


@cache
def _digest(folder: Path) -> str:
    """Of its modules and the core's, since compiled code takes nothing from any others."""
    paths = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


class SourcesCache(FunctionCache):
    """numba watches only a function's own file, though callees and constants are compiled in."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = _digest(Path(function.__code__.co_filename).parent)
        name = f"{self._impl.filename_base}.{digest}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, digest)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the time to compile again
            super().save_overload(sig, data)
