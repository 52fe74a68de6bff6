"""The command line, as a user runs it."""

import json
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from running import OPENING, write_notebooks

import ebmlib

RESULT = 'analysis.finding(f"{len(analysis.X)} subjects"); analysis.save_results()'


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "nowhere.toml"], "no such study file"),
        (["fit", "study.toml", "--out", "visits.csv"], "isn't a model file"),
        (["run", "study.toml", "--subgroup", "typo"], "no subgroup 'typo'"),
        (["stage", "visits.csv", "visits.csv"], "not an ebmlib model"),
    ],
)
def test_bad_input_gets_a_short_message_and_changes_nothing(
    ebm, clinic, write_study, tmp_path, arguments, message
):
    write_study(clinic)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = ebm(*arguments)
    assert result.returncode == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_whole_run_skips_what_it_must_and_leaks_nothing(ebm, clinic, write_study, tmp_path):
    odd = {"A": "<b>x</b>", "B": "$a_b$ {x}", "Age": "=1+1"}
    study = write_study(
        clinic.rename(columns=odd).assign(
            Followed=(400 - clinic["Tau"].clip(upper=350)) / 5 + clinic.index % 17,
            Died=(clinic.index % 3 > 0).astype(int),
        ),
        columns='covariates = ["=1+1"]',
        more='[subgroups."../x"]\n"=1+1" = { below = 62 }\n'
        '[outcomes.death]\ntime = "Followed"\nunit = "months"\nevent = "Died"\n'
        "[analysis]\nresamples = 10\nmax_draws = 8\nfolds = 2\nhorizons = [36, 999]\n",
    )
    text = study.read_text().replace(".A]", '."<b>x</b>"]').replace(".B]", '."$a_b$ {x}"]')
    study.write_text(
        text.replace('"Clinic"', '"<script>alert(1)</script>"').replace('"paper"', '"joint"')
    )
    result = ebm("run", study, "--out", "{out}")
    assert result.returncode == 0, result.stderr

    out = tmp_path / "{out}"
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "<script" not in report
    assert "<b>x</b>" not in report
    for expected in (
        "&lt;b&gt;x",
        "has 8 subjects, and an order needs 20",
        "SHA-256",
    ):
        assert expected in report
    assert re.search(
        r"\b999\b.*months", report[report.index("<h3>Skipped") : report.index('id="methods"')]
    )
    assert pd.read_csv(out / "all/tables/outcome_cox.csv")["hazard_ratio"][0] > 1
    notebooks = list(out.glob("*/notebooks/*.ipynb"))
    assert len(notebooks) == 10 + 7  # 02, 09 and 10 run for the whole cohort only
    assert not any(
        '"output_type": "error"' in path.read_text(encoding="utf-8") for path in notebooks
    )
    assert [
        path.name for path in out.rglob("*") if path.is_file() and b"P017x" in path.read_bytes()
    ] == ["stages.csv"]
    assert "'=1+1" in (out / "all/tables/demographics.csv").read_text(encoding="utf-8")
    assert pd.read_csv(out / "all/order.csv")["biomarker"].tolist() == [
        "<b>x</b>",
        "$a_b$ {x}",
        "Tau",
    ]
    assert (
        ebm("stage", out / "all/model.json", "visits.csv").stdout.splitlines()[1].split(",")[2:]
        == ((out / "all/stages.csv").read_text().splitlines()[1].split(",")[3:])
    )


def test_a_saved_model_is_validated_with_no_refit(ebm, tmp_path):
    from ebmlib.study import bundled

    text = (bundled.DATA / "synthetic-adni/study.toml").read_text(encoding="utf-8")
    quick = text.replace("[analysis]", "[analysis]\nresamples = 10\nmax_draws = 8\nfolds = 2")
    (tmp_path / "other.toml").write_text(quick, encoding="utf-8")
    table = pd.read_csv(bundled.DATA / "synthetic-adni/table.csv")
    table.to_csv(tmp_path / "table.csv", index=False)
    ebm("fit", "other.toml", "--subgroup", "amyloid", "--out", "model.json")
    table[table.groupby("Subject")["DX"].transform("first") == "MCI"].to_csv(
        tmp_path / "table.csv", index=False
    )
    result = ebm("run", "other.toml", "--model", "model.json", "--subgroup", "all")
    assert result.returncode == 0, result.stderr
    out = tmp_path / "results/other/all"
    assert json.loads((out / "model.json").read_text()) == json.loads(
        (tmp_path / "model.json").read_text()
    )
    assert pd.read_csv(out / "tables/cox.csv")["hazard_ratio"][0] > 1
    assert (out / "tables/consistency.csv").exists()


def test_a_dead_kernel_stops_nothing_else(ebm, clinic, write_study, tmp_path):
    folder = write_notebooks(
        tmp_path / "mine",
        b_dies="import os; os._exit(1)",
        c_works=[OPENING, RESULT],
    )
    result = ebm("run", write_study(clinic), "--notebooks", folder, "--out", "out")
    assert result.returncode == 1
    assert "failed: b_dies.ipynb" in result.stderr
    assert (tmp_path / "out/all/stages.csv").exists()
    assert "This run is incomplete" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_notebooks_are_copied_out_with_their_pages_but_never_over_edits(ebm, tmp_path):
    assert ebm("notebooks", "mine").returncode == 0
    assert len(list((tmp_path / "mine").glob("*.ipynb"))) == 10
    links = [
        path.parent / link
        for path in (tmp_path / "mine").rglob("*.*")
        for link in re.findall(r"\]\((?!http)([\w./-]+)", path.read_text(encoding="utf-8"))
    ]
    assert any(link.suffix == ".md" for link in links)
    assert [link for link in links if not link.exists()] == []
    assert ebm("notebooks", "mine").returncode == 2


def test_papermill_finds_a_subgroup_whose_name_it_read_as_a_number(clinic, write_study, tmp_path):
    study = write_study(clinic, more="[subgroups.007]\nAge = { at_least = 70 }\n")
    write_notebooks(tmp_path / "mine", one=[OPENING, "analysis.save_results()"])
    command = [sys.executable, "-m", "papermill", "mine/one.ipynb", "out.ipynb"]
    command += ["-r", "study", "study.toml", "-p", "subgroup", "007"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "results/notebooks/study/007/order.csv").exists()
    study.write_text(study.read_text() + "[subgroups.07]\nAge = { below = 70 }\n")
    with pytest.raises(ebmlib.InputError, match="could be any of '007', '07'"):
        ebmlib.Analysis(study, 7, tmp_path / "out")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_to_a_full_disk_gets_one_line(clinic, write_study, tmp_path):
    write_study(clinic)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "ebmlib.batch.cli", "fit", "study.toml"]
        result = subprocess.run(
            command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (result.returncode, result.stderr) == (2, "error: [Errno 28] No space left on device\n")


def test_a_wild_value_is_reported_once(clinic, write_study, tmp_path):
    study = write_study(clinic.assign(Tau=clinic["Tau"].mask(clinic.index == 0, 250_000)))
    with mock.patch("ebmlib.notebook.page.display") as display:
        analysis = ebmlib.Analysis(study, output_dir=tmp_path / "out")
        analysis.warn(*analysis.cohort.notes)
        analysis.save_results()
    reported = [str(call.kwargs["metadata"]) for call in display.call_args_list]
    assert sum("far apart" in marks for marks in reported) == 1


def test_a_wild_value_at_a_later_visit_moves_no_stage_unseen(clinic, write_study, tmp_path, capsys):
    later = clinic.assign(Month=12, Tau=clinic["Tau"].mask(clinic.index == 0, 250_000))
    study = write_study(pd.concat([clinic.assign(Month=0), later]), columns='months = "Month"')
    ebmlib.Analysis(study, output_dir=tmp_path / "out").save_results()
    assert re.search(r"Tau\S* has 1 outlying value", capsys.readouterr().out)
    assert pd.read_csv(tmp_path / "out/all/stages.csv")["n_observed"][:3].tolist() == [3, 2, 3]
