"""Showing a result in the notebook, saving it, and marking it for the report, in one call."""

import base64
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any, NoReturn

import matplotlib.pyplot as plt
import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from ebmlib.errors import FitWarning
from ebmlib.files import replacing, to_csv, write_text
from ebmlib.notebook import stopping, table_text
from ebmlib.outcomes import Endpoint
from ebmlib.parallel import in_live_notebook

MADE_UP = "A synthetic example"
_DPI = 200
_COLOURS = {"finding": "#0072B2", "warning": "#D55E00", "skipped": "#777777"}
_show_on_stderr = warnings.showwarning


def _html(content: str, style: str = "") -> str:
    # The classes keep MathJax from reading a name such as $a_b$ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{content}</div>'


def _callout(kind: str, text: str, marks: dict[str, Any] | None) -> None:
    """With `marks`, it goes into the report too."""
    style = f"border-left: 4px solid {_COLOURS[kind]}; padding: 0.3em 0.8em; margin: 0.4em 0"
    html = _html(f"<b>{kind.capitalize()}.</b> {escape(text)}", style)
    bundle = {"text/plain": f"{kind.capitalize()}: {text}", "text/html": html}
    metadata = {} if marks is None else {"ebmlib": {"kind": kind, "text": text} | marks}
    display(bundle, raw=True, metadata=metadata)


def _show_warning(
    message: Warning | str, category: type[Warning], *place: Any, **more: Any
) -> None:
    if issubclass(category, FitWarning):
        _callout("warning", str(message), None)
    else:
        _show_on_stderr(message, category, *place, **more)


def show_fit_warnings() -> None:
    """In a notebook, show the warnings of a cell's own fits as the page's, not in a red box."""
    if hasattr(get_ipython(), "kernel"):
        warnings.showwarning = _show_warning  # type: ignore[assignment]


def _save(figure: Figure, png: Path, pdf: Path) -> None:
    """Lay the figure out once. With any engine left, even "none", each save would draw it twice."""
    figure.set_dpi(_DPI)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    # A save ends by setting the engine from these defaults, so they must last until the second.
    with plt.rc_context({"figure.constrained_layout.use": False, "figure.autolayout": False}):
        figure.set_layout_engine(None)
        with replacing(png) as scratch:
            figure.savefig(scratch, dpi=_DPI, metadata={"Software": None})
        with replacing(pdf) as scratch:
            figure.savefig(scratch, metadata={"CreationDate": None})


class Page:
    """Results go to `folder`. Each output's metadata tells the report what it is."""

    def __init__(self, folder: Path, synthetic: bool, scope: str) -> None:
        self.folder, self.synthetic, self.scope = folder, synthetic, scope
        self.model_name = ""  # what tables and figures come from, unless their `by` says otherwise
        self._warned: set[str] = set()

    @property
    def interactive(self) -> bool:
        """Whether a person is at the notebook, so that widgets can run."""
        return in_live_notebook()

    def say(self, text: str) -> None:
        """A sentence for the notebook's reader."""
        display({"text/plain": text, "text/html": _html(f"<p>{escape(text)}</p>")}, raw=True)

    def finding(self, text: str, lead: bool = False) -> None:
        """A sentence that also heads the report. With `lead`, it comes before the others there."""
        _callout("finding", text, {"lead": lead})

    def warn(self, *texts: str) -> None:
        for text in texts:
            if text not in self._warned:
                self._warned.add(text)
                _callout("warning", text, {})

    @contextmanager
    def cautions(self) -> Iterator[None]:
        """Show the block's `FitWarning`s as warnings of the page and the report."""
        with warnings.catch_warnings(record=True, action="always", category=FitWarning) as caught:
            yield
        self.warn(*(str(item.message) for item in caught if item.category is FitWarning))

    def skip(self, reason: str) -> None:
        """Record that one analysis can't be done."""
        _callout("skipped", reason, {})

    def stop(self, reason: str) -> NoReturn:
        """Skip the rest of the notebook, which still counts as a success."""
        self.skip(reason)
        stopping.stop()

    def _stamp(self, made_up: bool, by: str | None = None) -> str:
        if made_up:
            return MADE_UP
        parts = ["Synthetic data" if self.synthetic else "", self.scope]
        return ", ".join(filter(None, [*parts, self.model_name if by is None else by]))

    def write_table(self, table: pd.DataFrame, path: str) -> None:
        flat = table.reset_index() if any(table.index.names) else table
        write_text(
            self.folder / path, to_csv(flat.assign(data="synthetic") if self.synthetic else flat)
        )

    def show_table(
        self,
        table: pd.DataFrame,
        caption: str,
        report: bool = False,
        stamp: str = "",
        by: str | None = None,
    ) -> None:
        """`by` names the table's model. A `stamp` is for a table that isn't from this study."""
        stamp = stamp or self._stamp(False, by)
        caption = f"{caption} [{stamp}]" if stamp else caption
        shown = table_text.as_text(table)
        if len(table) > len(shown):
            caption += f" The first {len(shown)} of {len(table)} rows."
        headed = shown.rename(columns=table_text.heading)
        grid = headed.to_html(index=False, border=0)
        rows = [list(headed), *headed.to_numpy().tolist()]
        marks = {"kind": "table", "caption": caption, "rows": rows}
        display(
            {
                "text/plain": f"{caption}\n{shown.to_string(index=False)}",
                "text/html": _html(f"<p><i>{escape(caption)}</i></p>{grid}", "overflow-x: auto"),
            },
            raw=True,
            metadata={"ebmlib": marks} if report else {},
        )

    def table(self, table: pd.DataFrame, caption: str, name: str, by: str | None = None) -> None:
        """Show a table, save it as CSV, and put it in the report. `by` names its model."""
        self.write_table(table, f"tables/{name}.csv")
        self.show_table(table, caption, report=True, by=by)

    def endpoint_table(
        self,
        tables: list[tuple[Endpoint, pd.DataFrame]],
        caption: str,
        name: str,
        by: str | None = None,
    ) -> pd.DataFrame:
        """Show one table per endpoint. Conversions go to one file, and outcomes to another."""
        files: dict[str, dict[str, pd.DataFrame]] = {"baseline": {}, "outcome": {}}
        for endpoint, table in tables:
            if len(table):
                files["baseline" if endpoint.is_conversion else "outcome"][endpoint.name] = table
                self.show_table(table, f"{caption} {endpoint.title}.", report=True, by=by)
        prefixes = {"baseline": "", "outcome": "outcome_"}
        joined = {
            key: pd.concat(parts, names=[key]).droplevel(1) for key, parts in files.items() if parts
        }
        for key, table in joined.items():
            self.write_table(table, f"tables/{prefixes[key]}{name}.csv")
        return joined.get("baseline", pd.DataFrame())

    def figure(
        self,
        figure: Figure,
        caption: str,
        name: str,
        made_up: bool = False,
        by: str | None = None,
        lead: bool = False,
    ) -> None:
        """Show a figure, and save it as PNG and PDF. Unless `made_up`, it goes into the report.

        With `lead`, it stands at the report's head and not in its chapter.
        """
        if stamp := self._stamp(made_up, by):
            # Not in italics: to embed a second font in the PDF costs as much as the drawing.
            figure.suptitle(stamp, x=0.995, ha="right", size=7, color="0.35")
        png, pdf = (self.folder / "figures" / f"{name}.{suffix}" for suffix in ("png", "pdf"))
        _save(figure, png, pdf)
        plt.close(figure)
        width = round(figure.get_figwidth() * 110)
        caption = f"{caption} [{stamp}]" if stamp else caption
        marks = {"kind": "figure", "name": name, "caption": caption, "width": width, "lead": lead}
        image = {"image/png": base64.b64encode(png.read_bytes()).decode(), "text/plain": caption}
        metadata = {"image/png": {"width": width}} | ({} if made_up else {"ebmlib": marks})
        display(image, raw=True, metadata=metadata)
        display({"text/html": _html(f"<p><i>{escape(caption)}</i></p>")}, raw=True)
