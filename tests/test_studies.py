"""Every notebook on every bundled study, in kernels that take input as JupyterLab's do."""

import html
import re

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from printing import needs_chromium, printed_pages, words
from running import ebm

import ebmlib
from ebmlib.study import bundled

WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture(scope="module", params=bundled.STUDIES)
def out(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results") / request.param
    start = NotebookClient.start_new_kernel_client

    def with_a_person(client):
        kernel = start(client)
        kernel.allow_stdin = True
        return kernel

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NotebookClient, "start_new_kernel_client", with_a_person)
        result = ebm("run", request.param, "--subgroup", "all", "--out", folder)
    # An error or anything on a notebook's stderr would be here, as would a bar.
    assert [line for line in result.err.splitlines() if not line.startswith("Ran ")] == []
    assert result.status == 0
    return folder


def notebooks(out):
    return {path: nbformat.read(path, 4) for path in sorted(out.glob("all/notebooks/*.ipynb"))}


def test_no_error_bar_or_widget_is_left_but_the_sliders(out):
    widgets = []
    for path, notebook in notebooks(out).items():
        for output in (each for cell in notebook.cells for each in cell.get("outputs", [])):
            data = output.get("data", {})
            assert output.output_type != "error"
            assert not re.fullmatch(r"[\w ]+: \d+ of \d+", data.get("text/plain", ""))
            if WIDGET in data:
                widgets.append(path.name[:2])
    assert widgets == ["05"]


def test_the_results_are_whole_and_agree_with_the_saved_model(out):
    model = ebmlib.load(out / "all/model.json")
    cohort = ebmlib.load_cohort(out.name, model=model)
    assert pd.read_csv(out / "all/order.csv")["biomarker"].tolist() == model.order_
    stages = pd.read_csv(out / "all/stages.csv")["stage"]
    assert stages.fillna(-1).tolist() == cohort.stages(model)["stage"].fillna(-1).tolist()
    assert (out / "all/.gitignore").read_text() == "stages.csv\n"
    assert list(out.glob("all/figures/*.pdf")) and list(out.glob("all/tables/*.csv"))
    assert len(notebooks(out)) == 10
    if cohort.study.analysis.beside_paper:
        report = (out / "report.html").read_text(encoding="utf-8")
        assert "<td>189</td>" in re.search(r"published cut point.*?</table>", report, re.DOTALL)[0]


def test_links_lead_somewhere(out):
    for path, notebook in notebooks(out).items():
        text = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        links = re.findall(r"\]\((?!http)([\w./-]+)", text)
        assert [link for link in links if not (path.parent / link).exists()] == []
    report = (out / "report.html").read_text(encoding="utf-8")
    targets = set(re.findall(r'href="#([^"]+)"', report))
    assert "chapter-5" in targets
    assert targets <= set(re.findall(r'id="([^"]+)"', report))
    assert not re.search(r'(src|href)="(?!#|data:)', report)


def test_the_report_says_what_was_left_out(out):
    report = (out / "report.html").read_text(encoding="utf-8")
    skipped = report[report.index("<h3>Skipped") : report.index('id="results"')]
    assert "In an exploratory search with the joint model" in report
    assert ("follow-up" in skipped) or out.name != "csf"
    for table in out.glob("all/tables/*conversion.csv"):
        for months in pd.read_csv(table).query("auc != auc")["months"]:
            assert re.search(rf"\b{months:g}\b.*months", skipped)


def test_findings_on_pbc_claim_no_more_than_it_shows(out):
    if out.name != "pbc":
        return
    report = html.unescape((out / "report.html").read_text(encoding="utf-8"))
    findings = re.findall("<li>(.*)</li>", report[: report.index('id="subgroups"')])
    assert not [text for text in findings if "no order" in text]
    ratios = {text.split(": ")[0]: text for text in findings if "hazard ratio" in text}
    assert "compatible with no effect" in ratios["Histology 3 to Histology 4"]
    assert "adjusted for baseline diagnosis, Age and Male" in ratios["Death"]
    assert "cause-specific hazard ratio per held-out stage" in ratios["Death"]
    assert "no effect" not in ratios["Death"]
    assert not re.search("in sample|looks ahead to|Kaplan.Meier risk", report)
    gains = {text.split(": ")[0]: text for text in findings if "best single" in text}
    assert "progress improves on Age and Male" in gains["Death"]
    assert "not clearly different from the best single biomarker (Bilirubin" in gains["Death"]
    assert "isn't shown to improve" in gains["Histology 3 to Histology 4"]
    assert pd.read_csv(out / "all/tables/outcome_added_value.csv")["n"].tolist() == [312] * 4
    groups = pd.read_csv(out / "all/tables/outcome_calibration.csv")
    assert groups["predicted"].tolist() == pytest.approx(groups["observed"].tolist(), abs=0.12)


@needs_chromium
def test_every_table_is_printed_whole(out):
    printed = words("".join(printed_pages(out / "report.html")))
    for notebook in notebooks(out).values():
        for output in (each for cell in notebook.cells for each in cell.get("outputs", [])):
            marks = output.get("metadata", {}).get("ebmlib", {})
            texts = [
                marks.get("caption", ""),
                *(cell for row in marks.get("rows", []) for cell in row),
            ]
            assert [
                word for text in texts for word in text.split() if words(word) not in printed
            ] == []
