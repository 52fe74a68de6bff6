"""Ending a notebook early, with no error to show for it.

A kernel is sent one cell after another, and can't decline the rest. So the cell that stops counts
as a success, and later cells are emptied, until the notebook is run again.
"""

import ast
import re
from typing import Any, NoReturn

from IPython.core.getipython import get_ipython
from IPython.display import display

from ebmlib.parallel import in_live_notebook

# A notebook's parameters, or the cell that opens its study.
_OPENING = re.compile(r"^study\s*=(?!.*analysis\.)|\bAnalysis\(", re.MULTILINE)
_NOTE = "Not run, since the notebook stopped above. To go on regardless, run this cell again."


class _Stopped(BaseException):
    """Not an Exception, so that no `except Exception` in a cell can catch it."""


class _PassOver(ast.NodeTransformer):
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.seen: set[str] = set()
        self.passing = False
        self.handlers = shell.custom_exceptions, shell.CustomTB
        shell.set_custom_exc((_Stopped,), lambda *error, **options: [])
        shell.ast_transformers.append(self)
        shell.events.register("pre_run_cell", self.before_cell)
        shell.events.register("post_run_cell", self.after_cell)

    def before_cell(self, cell: Any) -> None:
        live = in_live_notebook()
        if _OPENING.search(cell.raw_cell) or (live and cell.raw_cell in self.seen):
            self.remove()
        elif cell.raw_cell.strip():
            self.passing = True
            if live:
                note = f'<small style="color: #777">{_NOTE}</small>'
                display({"text/plain": _NOTE, "text/html": note}, raw=True)

    def visit_Module(self, node: ast.Module) -> ast.Module:
        return ast.Module([], []) if self.passing else node

    def after_cell(self, result: Any) -> None:
        self.passing = False
        if result.info.raw_cell.strip():
            self.seen.add(result.info.raw_cell)
        if isinstance(result.error_in_exec, _Stopped):
            result.error_in_exec = None

    def remove(self) -> None:
        self.shell.custom_exceptions, self.shell.CustomTB = self.handlers
        self.shell.ast_transformers.remove(self)
        self.shell.events.unregister("pre_run_cell", self.before_cell)
        self.shell.events.unregister("post_run_cell", self.after_cell)


def stop() -> NoReturn:
    shell = get_ipython()
    if not hasattr(shell, "kernel"):  # a script
        raise SystemExit(0)
    _PassOver(shell)
    raise _Stopped


def resume() -> None:
    """Run cells again, if this kernel's notebook has stopped."""
    for transformer in list(getattr(get_ipython(), "ast_transformers", [])):
        if isinstance(transformer, _PassOver):
            transformer.remove()
