"""report.html, gathered from the marked outputs of the executed notebooks."""

import json
import platform
from collections import defaultdict
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

import ebmlib
from ebmlib.models.model_file import read_model
from ebmlib.study.cohort import Cohort

_LIBRARIES = ["numpy", "scipy", "pandas", "numba", "scikit-learn", "lifelines", "matplotlib"]
_LIBRARIES += ["papermill"]


def _chapters(folder: Path) -> list[dict[str, Any]]:
    """Each notebook's title, and the outputs that it marked for the report."""
    chapters = []
    for path in sorted((folder / "notebooks").glob("*.ipynb")):
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        titles = [
            line[2:].strip()
            for cell in cells
            if cell["cell_type"] == "markdown"
            for line in cell["source"]
            if line.startswith("# ")
        ]
        marked = [
            output["metadata"]["ebmlib"]
            | {kind: "".join(content) for kind, content in output["data"].items()}
            for cell in cells
            for output in cell.get("outputs", [])
            if "ebmlib" in output.get("metadata", {})
        ]
        chapters.append({"title": titles[0] if titles else path.stem, "marked": marked})
    return chapters


def _orders(cohort: Cohort, folders: dict[str, Path]) -> pd.DataFrame:
    """Each subgroup's position of each biomarker, with its interval."""
    columns = {}
    for subgroup, folder in folders.items():
        if (folder / "model.json").is_file():
            events = ebmlib.load(folder / "model.json").summary_.rename(index=cohort.study.label)
            place, low, high = (
                events[f"position{end}"].astype(str) for end in ("", "_low", "_high")
            )
            title = f"{subgroup} (n = {cohort.members(subgroup).sum()})"
            columns[title] = (place + " (" + low + "\u2013" + high + ")").rename_axis(None)
    return pd.concat(columns, axis=1) if columns else pd.DataFrame()


def render(
    cohort: Cohort,
    folders: dict[str, Path],
    failed: list[str],
    checksums: dict[Path, str],
    model_file: Path | None,
) -> str:
    chapters = {subgroup: _chapters(folder) for subgroup, folder in folders.items()}
    # text: the subgroups in which it came up
    remarks: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for subgroup, own in chapters.items():
        for chapter in own:
            for item in chapter["marked"]:
                if item["kind"] in ("warning", "skipped"):
                    where = f"{chapter['title']}: " if item["kind"] == "skipped" else ""
                    remarks[item["kind"]][where + item["text"]][subgroup] = None
    saved = read_model(model_file) if model_file else None
    environment = Environment(
        loader=PackageLoader("ebmlib.batch", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html.j2").render(
        cohort=cohort,
        study=cohort.study,
        saved=saved,
        synthetic=cohort.study.synthetic or bool(saved and saved.synthetic),
        chapters=chapters,
        remarks=remarks,
        orders=_orders(cohort, folders),
        failed=failed,
        checksums=checksums,
        today=date.today(),
        versions={"ebmlib": ebmlib.__version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    )
