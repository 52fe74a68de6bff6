"""Staging new patients from the command line."""

import io

import pandas as pd


def test_from_a_table_to_staged_new_rows(ebm, clinic, tmp_path):
    clinic.to_excel(tmp_path / "export.xlsx", index=False)
    (tmp_path / "study.toml").write_text(ebm("init", "export.xlsx").stdout, encoding="utf-8")
    fitted = ebm("fit", "study.toml", "--out", "model.json")
    assert "90 subjects" in fitted.stdout
    assert "P0" not in fitted.stdout + (tmp_path / "model.json").read_text()

    (tmp_path / "new.csv").write_text("tau;id;B;A\n100;=1+1;3000;20,1\n250;007;2500;23\n;empty;;\n")
    staged = ebm("stage", "model.json", "new.csv")
    rows = pd.read_csv(io.StringIO(staged.stdout), dtype=str, keep_default_na=False)
    assert list(rows) == [
        "subject",
        "stage",
        "stage_low",
        "stage_high",
        "n_observed",
        "conformity",
        "progress",
    ]
    assert rows[["subject", "stage", "n_observed"]].to_numpy().tolist() == [
        ["'=1+1", "0", "3"],
        ["007", "3", "3"],
        ["empty", "", "0"],
    ]
    assert "1 row(s) have no measurement" in staged.stderr

    for row, message in [
        ("20,2.9,100", "'B' seems to be in other units"),
        ("-4,2900,100", "code for a missing value"),
    ]:
        (tmp_path / "new.csv").write_text(f"A,B,Tau\n{row}\n")
        refused = ebm("stage", "model.json", "new.csv")
        assert (refused.returncode, refused.stdout) == (2, "")
        assert message in refused.stderr
