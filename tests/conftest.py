import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import nbformat
import pandas as pd
import pytest
from hypothesis import settings

import ebmlib
from ebmlib.notebook import analysis, page
from ebmlib.study import bundled

settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent
STUDY = """
name = "Clinic"
table = "visits.csv"
model = "paper"
{top}
[columns]
subject = "ID"
diagnosis = "DX"
{columns}
[diagnoses]
control = ["CN"]
intermediate = ["MCI"]
patient = ["AD"]
[biomarkers.A]
[biomarkers.B]
[biomarkers.Tau]
log = true
{more}
"""


COMPILE = """
import ebmlib
X, y, _ = ebmlib.toy_cohort()
for model in (ebmlib.EventBasedModel(), ebmlib.JointEventBasedModel()):
    model.fit(X, y).stage(X)
    model.score(X)
steps = {"marker_1": {"z_levels": [1]}, "marker_2": {"levels": [1]}, "marker_3": {}}
X["marker_2"] = X["marker_2"].round().clip(0, 3)
ebmlib.JointEventBasedModel(n_subtypes="auto", biomarkers=steps).fit(X, y).stage(X)
"""
COMPILE_VISITS = """
import ebmlib
X, y, _ = ebmlib.toy_cohort()
visits = {"subject": X.index // 2, "years": X.index % 2}
ebmlib.JointEventBasedModel(max_draws=3).fit(X, y, **visits).forecast(X, **visits)
"""


def pytest_sessionstart(session):
    """Compile once, apart: fresh code can differ from its cached copy in the last bits."""
    # pytest's own filters don't reach kernels and commands.
    os.environ["PYTHONWARNINGS"] = "error::DeprecationWarning,error::FutureWarning"
    if not hasattr(session.config, "workerinput"):
        command = [sys.executable, "-W", "ignore", "-c"]
        compilers = [subprocess.Popen([*command, code]) for code in (COMPILE, COMPILE_VISITS)]
        assert [each.wait() for each in compilers] == [0, 0]


@pytest.fixture(params=["paper", "joint"])
def estimator(request):
    """Makes a model of either kind."""

    def make(**options):
        if request.param == "paper":
            return ebmlib.EventBasedModel("CN", "AD", **{"n_resamples": 30} | options)
        return ebmlib.JointEventBasedModel("CN", "AD", **{"max_draws": 150} | options)

    return make


@pytest.fixture(scope="session")
def toy():
    return ebmlib.toy_cohort(n_subjects=240, n_events=5, effect=3.5, seed=1)


@pytest.fixture(scope="session")
def synthetic():
    return pd.read_csv(bundled.DATA / "synthetic-adni" / "table.csv")


@pytest.fixture
def clinic():
    """A small clean table, as a clinic might keep it."""
    X, diagnosis, _ = ebmlib.toy_cohort(n_subjects=90, n_events=3, effect=3, seed=2)
    return pd.DataFrame(
        {
            "ID": [f"P{index:03d}x" for index in range(len(X))],
            "DX": diagnosis,
            "A": (20 + X["marker_1"]).round(2),
            "B": (3000 - 150 * X["marker_2"]).round(1),
            "Tau": (100 * 1.3 ** X["marker_3"]).round(1),
            "Age": 60 + X.index % 25,
            "Site": ["Köln", "Genève", "Oslo"] * 30,
        }
    )


@pytest.fixture
def write_study(tmp_path):
    """Writes a study file, and the table if one is given; gives the study's path."""

    def write(table=None, top="", columns="", more=""):
        if table is not None:
            table.to_csv(tmp_path / "visits.csv", index=False)
        path = tmp_path / "study.toml"
        path.write_text(STUDY.format(top=top, columns=columns, more=more), encoding="utf-8")
        return path

    return write


@pytest.fixture
def ebm(tmp_path):
    """Runs the command in a scratch folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "ebmlib.batch.cli", *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, encoding="utf-8", **options
        )

    return run


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a notebook's cells here, which spares a kernel. Gives its words, names and tables."""
    said, leads = [], []

    def display(shown, metadata=None):
        said.append(shown.get("text/plain", ""))
        if (metadata or {}).get("ebmlib", {}).get("lead"):
            leads.append(said[-1])

    monkeypatch.setattr(page, "display", display)
    monkeypatch.setattr(analysis, "_BOTH_MODELS_UP_TO", 0)
    matplotlib.use("agg")

    def run(number, study, model_file=""):
        (path,) = ROOT.glob(f"notebooks/{number}_*.ipynb")
        names = {"study": study, "subgroup": "all", "model_file": model_file}
        names["output_dir"] = tmp_path / "out"
        said.clear()
        leads.clear()
        with suppress(SystemExit), matplotlib.rc_context():
            for cell in nbformat.read(path, 4).cells:
                if cell.cell_type == "code" and "parameters" not in cell.metadata.get("tags", []):
                    exec(cell.source, names)
        return SimpleNamespace(
            text="\n".join(said),
            findings=[text for text in said if text.startswith("Finding")],
            leads="\n".join(leads),  # what is offered to the summary
            names=names,
            table=lambda name: pd.read_csv(tmp_path / f"out/all/tables/{name}.csv"),
        )

    return run
