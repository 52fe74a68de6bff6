"""The notebooks and the report on studies with repeat visits, and on those with no diagnoses."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from reading import Report
from running import ebm, without_the_lesson
from scipy.special import expit

import ebmlib
from ebmlib.evaluate.unseen import study_folds

YEARS = {"A": 0, "B": 3, "C": 6}
VISITS = 'subject = "ID"\nmonths = "Month"\n'
DIAGNOSED = (
    'diagnosis = "DX"\n[diagnoses]\ncontrol = ["CN"]\nintermediate = ["MCI"]\npatient = ["AD"]\n'
)
DEATH = '[outcomes.death]\ntime = "T"\nunit = "months"\nevent = "E"\n'
QUICK = "[analysis]\nmax_draws = 8\nfolds = 2\nresamples = 10\nhorizons = [36]\n"


def followed(n=100, seed=0, years=YEARS, pace=1.0):
    """Four yearly visits each. Death comes sooner to those who start further on."""
    rng = np.random.default_rng(seed)
    start, person = rng.uniform(-5, 9, n), np.repeat(np.arange(n), 4)
    table = pd.DataFrame({"ID": person, "Month": np.tile([0, 12, 24, 36], n)})
    time = start[person] + pace * table["Month"] / 12
    for name, year in years.items():
        table[name] = (10 + 5 * expit((time - year) / 0.6) + rng.normal(size=len(table))).round(2)
    death = 37 + rng.exponential(60 / 1.25**start)
    return table.assign(
        DX=np.select([time < 0, time < 5], ["CN", "MCI"], "AD"),
        T=np.minimum(death, 96).round(1)[person],
        E=(death < 96).astype(int)[person],
    )


def write(folder, table, top="", columns=VISITS + DIAGNOSED, more=QUICK, steps=""):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "table.csv", index=False)
    names = table.filter(regex="^[A-D]$")
    markers = "".join(f"[biomarkers.{name}]\n{steps}\n" for name in names)
    text = f'table = "table.csv"\n{top}\n[columns]\n{columns}{markers}modality = "Scan"\n{more}'
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return folder / "study.toml"


def test_a_joint_study_gives_its_own_years_and_predicts_out_of_fold(run, tmp_path):
    study = write(tmp_path, followed())
    result = run("06", study)
    model, years = result.names["model"], result.table("years").set_index("biomarker")
    pd.testing.assert_frame_equal(years, model.years_, atol=1e-3)
    assert years["years"].to_dict() == pytest.approx(YEARS, abs=1)
    assert f"{years.at['C', 'years']:.1f} years" in result.findings[-1]

    cohort, stages = ebmlib.load_cohort(study), result.names["visits"][12].stages
    alone = model.predict(cohort.values.loc[cohort.visits["elapsed"] == 12])
    assert stages["follow_up"].tolist() == alone.tolist()

    result = run("04", study)
    assert result.names["estimator"].get_params() == cohort.model().get_params()  # so one fit

    result = run("07", study)
    assert result.names["stage"].equals(study_folds(cohort).held_out()["stage"])
    assert not re.search("in sample|not cross-validated", result.text)

    reduced = run("08", study).names["models"].values()
    assert [own.years_.isna().all(axis=None) for own in reduced] == [True, True]

    model.save(tmp_path / "model.json")
    (tmp_path / "out").rename(tmp_path / "home")
    faster = write(tmp_path / "away", followed(seed=1, pace=2))
    saved = run("06", faster, tmp_path / "model.json").table("years").set_index("biomarker")
    assert saved.equals(years)


def test_a_biomarker_that_was_added_after_baseline_is_staged_without_a_stray_warning(run, tmp_path):
    table = followed(60)
    study = write(tmp_path, table.assign(C=table["C"].mask(table["Month"] == 0)))
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert run("05", study).names["model"].order_ == list(YEARS)


def test_a_paper_study_takes_only_its_years_from_all_visits(run, tmp_path):
    study = write(tmp_path, followed(), 'model = "paper"')
    study.write_text(
        study.read_text().replace("[biomarkers.A]", '[biomarkers.A]\nlabel = "Amyloid"')
    )
    result = run("06", study)
    assert result.table("years")["years"].tolist() == pytest.approx([0, 3, 6], abs=1)
    assert re.search(r"Amyloid +0.0\n", result.text)  # the others count from it
    assert "last, by a further model" in result.findings[-1]
    assert result.names["analysis"].fit("joint").years_.isna().all(axis=None)


@pytest.mark.parametrize(
    ("table", "more", "reason"),
    [
        (followed(), 'fit_visit = "baseline"', "only baseline"),
        (followed(pace=0), "", "too little change"),
        (followed(years=dict.fromkeys(YEARS, 3)), "", "no order"),
        (followed(seed=2, years={"A": -4.5, "B": 3, "C": 3}), "", "too little change"),
    ],
    ids=["baseline", "still", "together", "only a tie can be dated"],
)
def test_no_years_are_shown_without_grounds(run, tmp_path, table, more, reason):
    result = run("06", write(tmp_path, table, more=QUICK + more))
    assert re.search(f"Skipped: No years are given.*{reason}", result.text)
    assert not list(tmp_path.glob("out/all/*/years*"))


@pytest.mark.parametrize("rated", [True, False], ids=["ratings", "visits"])
def test_a_study_with_no_diagnoses_gets_a_whole_report(tmp_path, monkeypatch, rated):
    table, more = followed(39).drop(columns="DX"), QUICK + DEATH
    if rated:
        table[list(YEARS)] = table[list(YEARS)].apply(np.digitize, bins=[12, 14.5])
        table = table.query("Month == 0")
        study = write(tmp_path, table, columns='subject = "ID"\n', more=more, steps="levels = [1]")
    else:
        study = write(tmp_path, table, columns=VISITS, more=more)
    done = ebm("run", study, "--out", tmp_path / "out", *without_the_lesson(tmp_path, monkeypatch))
    assert done.status == 0, done.err

    report = Report(tmp_path / "out")
    report.check_summary()
    words = report.text
    assert not re.findall(r"(?i).{40}\b(?:controls?|patients?|intermediate|nan)\b", words)
    assert "needs diagnoses" in words
    order = pd.read_csv(tmp_path / "out/all/order.csv")["biomarker"]
    assert order.str[0].tolist() == list(YEARS)
    assert len(pd.read_csv(tmp_path / "out/all/stages.csv")) == len(table)
    assert pd.read_csv(tmp_path / "out/all/tables/outcome_cox.csv")["hazard_ratio_low"][0] > 1
    assert (tmp_path / "out/all/tables/years.csv").exists() != rated
