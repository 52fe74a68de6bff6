"""The report and the executed notebooks, from one run of small notebooks that are hard on both."""

import re
import shutil
import tempfile

import nbformat
import pytest
from printing import needs_chromium, printed_pages, words
from running import OPENING, contents, ebm, write_notebooks

import ebmlib
from ebmlib.study import bundled

N_TABLES, N_COLUMNS = 5, 16
TABLES = f"""
import pandas as pd
analysis.model_name = "joint model"
for table in range({N_TABLES}):
    rows = range(1 + 20 * table)
    cells = {{
        f"Heading{{column}}": [f"{{subgroup}}T{{table}}R{{row}}C{{column}}." for row in rows]
        for column in range({N_COLUMNS})
    }}
    cells["Long " + "W" * 150] = ["M" * 100 + "End", *[""] * (len(rows) - 1)]
    caption = f"Caption {{subgroup}} {{table}}."
    analysis.show_table(pd.DataFrame(cells), caption, report=True, by="paper model")
analysis.finding("Second.")
"""
SECRET = "int(analysis.cohort.visits['subject'].iloc[0])"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    home = shutil.copytree(bundled.DATA / "synthetic-adni", folder / "study")
    notebooks = write_notebooks(
        folder / "mine",
        a_tables=[OPENING, TABLES, "analysis.finding('First.', lead=True)"],
        b_stops=[OPENING, "analysis.stop('No data.')", "1 / 0", "1 / 0"],
        c_raises=[
            OPENING,
            f"import sys\ntry: {SECRET}\nexcept ValueError as error: print(error, file=sys.stderr)",
            f"subgroup == 'all' and {SECRET}",
        ],
    )
    long_tmpdir = folder / ("t" * 100)
    long_tmpdir.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(long_tmpdir))
        patch.setattr(tempfile, "tempdir", None)
        options = ["--subgroup", "all", "--subgroup", "apoe", "--out", folder / "out"]
        result = ebm("run", home / "study.toml", "--notebooks", notebooks, *options)
    result.folder = folder / "out"
    result.report = (result.folder / "report.html").read_text(encoding="utf-8")
    return result


def test_a_long_tmpdir_is_no_bar_and_a_log_gets_plain_lines(run):
    assert re.findall("^failed: (.*?):", run.err, re.MULTILINE) == [
        "c_raises.ipynb for subgroup all"
    ]
    assert "\r" not in run.err
    assert run.err.count("Ran ") == 6


def test_an_errors_text_is_printed_and_not_kept(run):
    assert run.err.count("synthetic-0") == 3
    assert [name for name, data in contents(run.folder).items() if b"synthetic-0" in data] == []
    assert "This run is incomplete" in run.report
    assert "ValueError" in (run.folder / "all/notebooks/c_raises.ipynb").read_text(encoding="utf-8")


def test_a_stop_passes_over_the_later_cells(run):
    cells = nbformat.read(run.folder / "all/notebooks/b_stops.ipynb", 4).cells
    assert [len(cell.outputs) for cell in cells[-3:]] == [1, 0, 0]
    assert "b_stops: No data." in run.report


def test_the_lead_finding_is_first_and_tables_name_their_model(run):
    assert re.findall(r"<li>(First|Second)", run.report) == ["First", "Second"] * 2
    assert "Caption apoe 0. [Synthetic data, subgroup apoe, paper model]" in run.report
    assert "How to read a positional variance diagram" in run.report


@needs_chromium
def test_print_keeps_every_column_and_subgroup_and_each_caption_with_its_table(run):
    pages = list(map(words, printed_pages(run.folder / "report.html")))
    for subgroup in ("all", "apoe"):
        for table in range(N_TABLES):
            for column in range(N_COLUMNS):
                assert any(f"{subgroup}T{table}R{20 * table}C{column}." in page for page in pages)
            for page in pages:  # each row is on a page with its caption and its first column
                rows = set(re.findall(rf"{subgroup}T{table}R\d+", page))
                assert bool(rows) == (f"Caption{subgroup}{table}." in page)
                assert all(f"{row}C0." in page for row in rows)
    assert "".join(pages).count("M" * 100 + "End") == 2 * N_TABLES


def test_a_saved_models_warnings_are_in_the_report(clinic, write_study, tmp_path):
    study = write_study(clinic.assign(B=[index % 7 for index in range(len(clinic))]))
    with pytest.warns(ebmlib.FitWarning) as caught:
        ebmlib.load_cohort(study).fit().save(tmp_path / "model.json")
    notebooks = write_notebooks(tmp_path / "mine", only=OPENING)
    options = ["--model", tmp_path / "model.json", "--out", tmp_path / "out"]
    assert ebm("run", study, "--notebooks", notebooks, *options).status == 0
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert report.count("When the saved model was fitted") == len(caught)
