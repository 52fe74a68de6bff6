"""Every notebook on every bundled study, in kernels that take input as JupyterLab's do."""

import base64
import io
import re
import shutil
from functools import cache
from urllib.parse import unquote

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from printing import needs_chromium, printed_pages, words
from reading import Report, text_of
from running import ebm

import ebmlib
from ebmlib.batch.report import SECTIONS
from ebmlib.study import bundled

WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Gives a study's results folder, from one run for all tests."""
    start = NotebookClient.start_new_kernel_client

    def with_a_person(client):
        kernel = start(client)
        kernel.allow_stdin = True
        return kernel

    @cache
    def run(study):
        folder = tmp_path_factory.mktemp("results") / study
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(NotebookClient, "start_new_kernel_client", with_a_person)
            return folder, ebm("run", study, "--subgroup", "all", "--out", folder)

    def checked(study):
        folder, result = run(study)
        # An error or anything on a notebook's stderr would be here, as would a bar.
        assert [line for line in result.err.splitlines() if not line.startswith("Ran ")] == []
        assert result.status == 0
        return folder

    return checked


@pytest.fixture(params=bundled.STUDIES)
def out(request, results):
    return results(request.param)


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
    cohort = ebmlib.load_cohort(out.name)
    assert pd.read_csv(out / "all/order.csv")["biomarker"].tolist() == model.order_
    stages = pd.read_csv(out / "all/stages.csv")["stage"]
    assert stages.fillna(-1).tolist() == cohort.stages(model)["stage"].fillna(-1).tolist()
    assert (out / "all/.gitignore").read_text() == "stages.csv\n"
    assert list(out.glob("all/figures/*.pdf")) and list(out.glob("all/tables/*.csv"))
    assert len(notebooks(out)) == 10
    if cohort.study.analysis.beside_paper:
        mixtures = (out / "all/notebooks/02_mixtures.ipynb").read_text(encoding="utf-8")
        assert "<td>189</td>" in re.search(r"Published cut point.*?</table>", mixtures, re.S)[0]


def test_links_lead_somewhere(out):
    for path, notebook in notebooks(out).items():
        text = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        links = re.findall(r"\]\((?!http)([\w./-]+)", text)
        assert [link for link in links if not (path.parent / link).exists()] == []
    report = (out / "report.html").read_text(encoding="utf-8")
    targets = set(re.findall(r'href="#([^"]+)"', report))
    assert {"chapter-1", "methods"} <= targets <= set(re.findall(r'id="([^"]+)"', report))
    files = set(re.findall(r'(?:src|href)="(?!#|data:)([^"]+)"', report))
    assert {"all/tables/", "all/notebooks/03_ordering.ipynb"} <= files
    assert [file for file in files if not (out / unquote(file)).exists()] == []


def test_the_report_is_short_and_answers_first(out):
    report = Report(out)
    report.check_summary()
    assert list(report.answers)[:6] == SECTIONS[:6]
    assert len(report.text.split()) <= 5000  # which leaves 1,000 for the subgroups
    assert report.html.count("<img") <= 30
    has_order = ebmlib.load(out / "all/model.json").has_order_
    assert bool(re.search(r"\d years", report.summary)) <= has_order
    assert ("establish no order" in report.answers["Order"]) != has_order
    if out.name == "synthetic-adni":
        assert "Two subtypes fit clearly better than this one order" in report.answers["Order"]
        assert re.search(r"takes \d+\.\d years", report.answers["Time course"])
        assert "need a later visit" in report.answers["Cautions"]


def test_each_figure_and_table_is_numbered_once_and_can_be_downloaded(out):
    report, pictures = Report(out), []
    for kind in ("Figure", "Table"):
        numbers = re.findall(rf"<b>{kind} (\d+)\.", report.html)
        assert numbers == [str(number + 1) for number in range(max(len(numbers), 3))]
    for figure in re.findall(r"<figure.*?</figure>", report.html, re.S):
        files = re.findall(r'download="([^"]+)" href="data:[^,]+,([^"]+)"', figure)
        if "<img" in figure:
            saved = [(out / "all/figures" / name).read_bytes() for name, _ in files]
            assert [base64.b64decode(data) for _, data in files] == saved and len(saved) == 2
            pictures.append(saved[0])
        else:
            ((_, data),) = files
            assert len(pd.read_csv(io.StringIO(unquote(data)))) == figure.count("<tr>") - 1
    assert len(set(pictures)) == len(pictures) > 2


def test_tables_are_in_words_and_terms_are_defined_once(out):
    report = Report(out)
    assert not [text for text in re.findall("<th[^>]*>(.*?)</th>", report.html) if "_" in text]
    assert not re.search(r"\de-\d|\bnan\b|\d\.\d{5}", text_of(report.html.split('id="files"')[0]))
    assert report.html.count("<dfn>AUC</dfn>") == 1


def test_the_methods_describe_just_what_was_run(out):
    methods, cohort = Report(out).methods, ebmlib.load_cohort(out.name)
    assert f"{(cohort.groups == 'patient').sum()} were patients" in methods
    made = {"Cox models": "cox", "Years": "years", "Holm": "subtype_covariates"}
    made |= {"landmark": "cox_landmark", "Turnbull": "conversion"}
    for words_used, table in made.items():
        assert (words_used in methods) == (out / f"all/tables/{table}.csv").exists()
    assert ("transplant as a competing event" in methods) == (out.name == "pbc")
    assert ("mixture of two normal" in methods) == (cohort.study.model == "paper")


def test_the_report_says_what_was_left_out(results):
    assert "follow-up" in Report(results("csf")).cautions.partition("Skipped")[2]


def test_a_blank_accuracy_is_explained(run, tmp_path):
    study = shutil.copytree(bundled.DATA / "synthetic-adni", tmp_path / "study") / "study.toml"
    settings = "[analysis]\nhorizons = [1, 36]\nresamples = 2\nfolds = 2"
    study.write_text(study.read_text("utf-8").replace("[analysis]", settings), "utf-8")
    done = run("07", study)
    assert done.table("conversion").query("auc != auc")["months"].tolist() == [1, 1]
    assert len(re.findall(r"^Skipped: .*\b1 months?\b", done.text, re.MULTILINE)) == 2


def test_findings_on_pbc_claim_no_more_than_it_shows(results):
    out = results("pbc")
    report = Report(out)
    findings = list(map(text_of, re.findall("<li>(.*)</li>", report.html)))
    ratios = {text.split(": ")[0]: text for text in findings if "hazard ratio" in text}
    lows = {name: float(re.search(r"interval ([\d.]+)", text)[1]) for name, text in ratios.items()}
    assert lows["Histology 3 to Histology 4"] < 1 < lows["Death"]
    assert "adjusted for baseline diagnosis, Age and Male" in ratios["Death"]
    assert "cause-specific hazard ratio" in ratios["Death"]
    assert not re.search("in sample|later visit, which|Kaplan.Meier", report.text)
    assert re.match(r"Stage predicts death \(.*?\), but not clearly", report.answers["Prediction"])
    assert "isn't shown to predict who moves from Histology 3" in report.text
    # The summary mustn't put down to chance what the hazard ratio shows. In these 83 subjects,
    # whether it shows a link turns on the folds, so each outcome has its one right wording.
    linked = lows["Histology 1-2 to Histology 3 or Histology 4"] > 1
    table = pd.read_csv(out / "all/tables/concordance.csv", index_col=["baseline", "method"])
    predicts = table.at[("control", "progress, joint model"), "concordance_low"] > 0.5
    whom = "who moves from Histology 1-2"
    qualified = re.search(rf"{whom}[^(]*\([^)]*\), but not clearly beyond Age", report.text)
    assert predicts or not linked
    assert predicts != (f"isn't shown to predict {whom}" in report.text)
    assert bool(qualified) == (predicts and not linked)
    assert "Death: the best single biomarker was most often Bilirubin." in findings
    assert pd.read_csv(out / "all/tables/outcome_added_value.csv")["n"].tolist() == [312] * 4
    groups = pd.read_csv(out / "all/tables/outcome_calibration.csv")
    # Each fifth has about 62 people, so its gap is judged by its own standard error.
    errors = (groups["predicted"] * (1 - groups["predicted"]) / 62) ** 0.5
    assert ((groups["predicted"] - groups["observed"]).abs() < 3 * errors).all()


@needs_chromium
def test_the_summary_is_printed_on_one_page_and_every_table_whole(out):
    pages = list(map(words, printed_pages(out / "report.html")))
    assert "notamedicaldevice" in pages[0] and pages[1].startswith("2Cohort")
    printed = "".join(pages)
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
