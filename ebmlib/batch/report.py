"""report.html, gathered from the marked outputs of the executed notebooks."""

import json
import platform
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

import ebmlib
from ebmlib.batch import printing
from ebmlib.files import checksum
from ebmlib.models.base import OrderModel
from ebmlib.models.learned import Learned
from ebmlib.models.levels import FEWEST_REACHING
from ebmlib.models.model_file import read_model
from ebmlib.notebook import per_subtype
from ebmlib.notebook.findings.verdict import unless_established
from ebmlib.plots.labels import event_labels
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
            output["metadata"]["ebmlib"] | {"png": "".join(output["data"].get("image/png", ""))}
            for cell in cells
            for output in cell.get("outputs", [])
            if "ebmlib" in output.get("metadata", {})
        ]
        shown = [item for item in marked if item["kind"] in ("table", "figure")]
        leading = [item for item in shown if item.get("lead")]
        shown = [item for item in shown if not item.get("lead")]
        title = titles[0] if titles else path.stem
        chapters.append({"title": title, "marked": marked, "shown": shown, "leading": leading})
    return chapters


def _orders(
    cohort: Cohort, models: dict[str, OrderModel], saved: Learned | None
) -> list[list[str]]:
    """Each event's position and interval in each subgroup and subtype, under a row of headings."""
    columns, labels = {}, {name: cohort.study.label(name) for name in cohort.study.biomarkers}
    for subgroup, model in models.items():
        title = f"{subgroup} (n = {cohort.members(subgroup).sum()})"
        title = f"saved model (n = {saved.n_subjects})" if saved else title
        for heading, subtype in per_subtype.titled(model, title).items():
            events = subtype.summary_.rename(index=event_labels(model, labels))
            place, low, high = (
                events[f"position{end}"].astype(str) for end in ("", "_low", "_high")
            )
            columns[heading] = place + " (" + low + "\u2013" + high + ")"
    if not columns:
        return []
    table = pd.concat(columns, axis=1).fillna("")
    return [["event", *table], *map(list, table.itertuples())]


def render(
    cohort: Cohort,
    folders: dict[str, Path],
    failed: list[str],
    model_file: Path | None,
    site_notes: Sequence[str] = (),
) -> str:
    """`failed` has the paths of notebooks. An error's text may quote a subject's values."""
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
    files = {subgroup: folder / "model.json" for subgroup, folder in folders.items()}
    models = {subgroup: ebmlib.load(path) for subgroup, path in files.items() if path.is_file()}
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
        site_notes=site_notes,
        synthetic=cohort.study.synthetic or bool(saved and saved.synthetic),
        chapters=chapters,
        remarks=remarks,
        orders=_orders(cohort, models, saved),
        has_subtypes=not saved and any(len(model.subtypes_) > 1 for model in models.values()),
        has_years=any((folder / "tables" / "years.csv").is_file() for folder in folders.values()),
        doubts={subgroup: unless_established(model) for subgroup, model in models.items()},
        printed_parts=printing.parts,
        longest_cell=printing.LONGEST_CELL,
        fewest_reaching=FEWEST_REACHING,
        failed=failed,
        checksums=cohort.checksums | ({model_file: checksum(model_file)} if model_file else {}),
        today=date.today(),
        versions={"ebmlib": ebmlib.__version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    )
