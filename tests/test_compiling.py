"""The cache of compiled code, on a copy of the package whose sources are then changed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ebmlib

MODULES = {
    "constant": "STEP = 1\n",
    "callee": """
from ebmlib.core import constant
from ebmlib.core.compiling import compiled

@compiled
def step():
    return constant.STEP
""",
    "caller": """
from ebmlib.core.callee import step
from ebmlib.core.compiling import compiled

@compiled
def twice():
    return 2 * step()
""",
}
CALL = "from ebmlib.core.caller import twice; print(twice(), len(twice.stats.cache_hits))"


@pytest.fixture
def core(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(ebmlib.__file__).parent, tmp_path / "ebmlib", ignore=ignore)
    for name, source in MODULES.items():
        (copy / "core" / f"{name}.py").write_text(source)
    return copy / "core"


def call(core, first="", **variables):
    """The result, and how many versions were read from the cache."""
    root = core.parent.parent
    environment = os.environ | {"PYTHONPATH": str(root), "NUMBA_CACHE_DIR": ""} | variables
    command = [sys.executable, "-B", "-c", first + CALL]
    return subprocess.check_output(command, cwd=root, env=environment, text=True).split()


def test_the_cache_follows_callees_and_constants_but_no_other_folder(core):
    assert call(core) == ["2", "0"]
    (core.parent / "plots" / "style.py").write_text("# unrelated\n")
    assert call(core) == ["2", "1"]
    (core / "constant.py").write_text("STEP = 5\n")
    assert call(core) == ["10", "0"]


def test_it_compiles_with_nowhere_to_keep_the_result(core):
    blocked = core / "__pycache__"
    blocked.touch()  # a file in each folder's place, which stops root too
    assert call(core, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["2", "0"]


@pytest.mark.skipif(sys.platform == "win32", reason="resource limits")
def test_it_compiles_on_a_full_disk(core):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    assert call(core, full) == ["2", "0"]
