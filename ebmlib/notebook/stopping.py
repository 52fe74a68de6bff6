"""Ending a notebook early, with no error to show for it.

The cell that stops counts as a success. The kernel then passes over all cells but those that open
a study, until one is open. Any other would find its names missing, or left by another study.
"""

import re
from typing import Any, NoReturn

from IPython.core.getipython import get_ipython
from IPython.display import display

from ebmlib.parallel import in_live_notebook

_PARAMETERS = re.compile(r"^(study|subgroup|output_dir|model_file) *=(?!.*analysis\.)", re.M)
_OPENING = re.compile(r"^[^#\n]*\bAnalysis\(", re.M)
_NOTE = "Not run, since the notebook stopped above. To start afresh, run it from its first cell."


class _Stopped(BaseException):
    """Not an Exception, so that no `except Exception` in a cell can catch it."""


async def _run_nothing(*statements: Any, **options: Any) -> bool:
    return False  # nothing was raised


def _before(cell: Any) -> None:
    if not (_PARAMETERS.search(cell.raw_cell) or _OPENING.search(cell.raw_cell)):
        vars(get_ipython())["run_ast_nodes"] = _run_nothing  # for this cell only
        if in_live_notebook():
            note = f'<small style="color: #777">{_NOTE}</small>'
            display({"text/plain": _NOTE, "text/html": note}, raw=True)


def _after(result: Any) -> None:
    vars(get_ipython()).pop("run_ast_nodes", None)
    if isinstance(result.error_in_exec, _Stopped):
        result.error_in_exec = None
    elif result.success and _OPENING.search(result.info.raw_cell):
        resume()


def stop() -> NoReturn:
    shell: Any = get_ipython()
    if not hasattr(shell, "kernel"):  # a script
        raise SystemExit(0)
    shell.set_custom_exc((_Stopped,), lambda *error, **options: [])
    shell.events.register("pre_run_cell", _before)
    shell.events.register("post_run_cell", _after)
    raise _Stopped


def resume() -> None:
    """Run cells again, if this kernel's notebook has stopped."""
    shell: Any = get_ipython()
    if _before in shell.events.callbacks["pre_run_cell"]:
        shell.events.unregister("pre_run_cell", _before)
        shell.events.unregister("post_run_cell", _after)
