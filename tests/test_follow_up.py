"""What notebooks 05 to 07 say and draw, on cohorts that test their wording."""

import re

import numpy as np
import pandas as pd
import pytest
from running import ebm, without_the_lesson

import ebmlib
from ebmlib import outcomes
from ebmlib.outcomes.prediction import PATIENTS

DEATH = '[outcomes.death]\ntime = "T"\nunit = "months"\nevent = "E"\n'
QUICK = "[analysis]\nhorizons = [12, 24]\nresamples = 10\nfolds = 3\n"
MONTHS = 'months = "Month"\n'


def with_visits(clinic, seed=0):
    """Two later visits, off schedule. The higher a subject's A, the sooner MCI becomes AD."""
    rng, visits = np.random.default_rng(seed), [clinic.assign(Month=0.0)]
    converts = rng.exponential(30 * 0.6 ** (clinic["A"] - 21))
    for month in (12, 24):
        months = (month + rng.uniform(-2, 2, len(clinic))).round(1)
        worse = (clinic["DX"] == "MCI") & (converts < months)
        visits.append(clinic.assign(Month=months, DX=clinic["DX"].mask(worse, "AD")))
    return pd.concat(visits)


def test_with_no_follow_up_the_notebooks_say_so(run):
    assert "There are no repeat visits" in run("06", "csf").text
    assert "There is no follow-up" in run("07", "csf").text


def test_looking_ahead_is_flagged_and_figure_4_ends_with_follow_up(run, clinic, write_study):
    table = with_visits(clinic.assign(AgeInDays=clinic["Age"] * 365))
    table = table[(table["A"] < 22.5) | (table["Month"] < 15) | (table["DX"] == "CN")]
    columns = MONTHS + 'covariates = ["Age", "AgeInDays"]'
    result = run("07", write_study(table, columns=columns, more=f"needs_follow_up = true\n{QUICK}"))
    (finding,) = (text for text in result.findings if "adjusted for" in text)
    assert re.search(r"from \d+ events", finding)
    assert "Warning: Some biomarkers need a later visit" in result.text
    assert "'AgeInDays' is collinear" in result.text
    assert "CN to MCI or AD: Stage has 0 events" in result.text
    assert "Age = " in result.text
    assert "AgeInDays = " not in result.text

    endpoint, stage = result.names["endpoints"][0], result.names["stage"]
    by_stage = endpoint.time.groupby(stage)
    ends = by_stage.max()[by_stage.size() >= 3].tolist()  # fewer get no curve
    assert min(ends) < 15 < max(ends)
    for ax in result.names["figure"].axes[:2]:  # observed, then predicted
        assert [line.get_xdata()[-1] for line in ax.lines] == ends


def test_the_landmark_ratio_stands_beside_that_from_baseline(run):
    result = run("07", "synthetic-adni")
    later = result.table("cox_landmark")["adjusted_hazard_ratio"]
    findings = [text for text in result.findings if "hazard ratio" in text]
    from_baseline = findings[:2]
    for finding, ratio in zip(findings[2:], later, strict=True):
        assert f"from month 12, the hazard ratio per stage is {ratio:.2f} (95% interval" in finding
    assert ["too few for a stable" in text for text in from_baseline] == [False, True]
    assert "thresholds chosen in sample" in result.text
    chosen = result.table("conversion").query("baseline == 'intermediate'").dropna(subset="auc")
    calls = [f"conversion from intermediate by {months} months" for months in chosen["months"]]
    best = outcomes.thresholds(result.names["analysis"].cohort, result.names["model"])
    assert len(calls) > 1 and [best[call] for call in calls] == list(chosen["threshold"])


@pytest.mark.parametrize(
    ("time", "event", "words"),
    [
        ("index % 4 * 10", "index % 3 == 0", "the hazard ratio per stage"),
        ("index + 1", "index < 0", "0 events, and a Cox model needs 5"),
        ("index % 30 + 1", "index >= 0", "from 90 events"),
        ("18", "index >= 0", "everyone has the event at the same time"),
        ("18", "index % 2 == 0", "from 45 events"),
        ("0", "index % 2 == 0", "nobody was followed for it"),
    ],
    ids=["at time zero", "none", "all", "all at once", "ties", "no follow-up"],
)
def test_degenerate_outcomes_run_through(run, clinic, write_study, time, event, words):
    table = clinic.assign(T=clinic.eval(time), E=clinic.eval(event))
    result = run("07", write_study(table, more=DEATH + QUICK))
    assert words in result.text
    assert not re.search(r"\bnan\b", result.text)


def test_a_band_that_excuses_most_falls_is_called_too_wide(run, clinic, write_study):
    rng = np.random.default_rng(0)
    together = 5 * (clinic["A"] > 21.5)
    A, B, Tau = (20 + together + rng.normal(size=90) for _ in range(3))
    table = with_visits(clinic.assign(A=A, B=B, Tau=Tau))
    more = '[analysis]\nfit_visit = "baseline"'
    result = run("06", write_study(table, columns=MONTHS, more=more))
    assert "too wide to judge" in result.text
    assert "too uncertain to judge" in result.findings[0]


@pytest.fixture
def elsewhere(clinic, write_study, tmp_path):
    """A saved model, and another cohort with three patients, whose A runs higher."""
    study = write_study(with_visits(clinic), columns=MONTHS, more=QUICK)
    assert ebm("fit", study, "--out", tmp_path / "model.json").status == 0
    other = clinic.drop(clinic.index[clinic["DX"] == "AD"][3:])
    write_study(with_visits(other.assign(A=other["A"] + 1), 1), columns=MONTHS, more=QUICK)
    return study, tmp_path / "model.json"


def test_a_saved_model_is_judged_at_its_own_thresholds(elsewhere, tmp_path, monkeypatch):
    study, path = elsewhere
    model = ebmlib.load(path)
    cohort = ebmlib.load_cohort(study, model=model)
    calls = [PATIENTS, *(f"conversion from intermediate by {m} months" for m in (12, 24))]
    assert set(model.thresholds_) == set(calls)
    # Thresholds that this cohort would not choose.
    kept = {call: best % 3 + 1 for call, best in outcomes.thresholds(cohort, model).items()}
    model.keep_thresholds(kept).save(path)

    options = without_the_lesson(tmp_path, monkeypatch)
    done = ebm("run", study, "--model", path, "--out", tmp_path / "run", *options)
    assert done.status == 0, done.err
    groups, later = (
        pd.read_csv(tmp_path / f"run/all/tables/{name}.csv").dropna(subset="auc")
        for name in ("accuracy", "conversion")
    )
    assert [*groups["threshold"], *later["threshold"]] == [kept[call] for call in calls]
    patients = model.predict(cohort.X[cohort.groups == "patient"])
    assert groups.at[0, "sensitivity"] == pytest.approx(np.mean(patients >= kept[calls[0]]))
    for table in (groups, later):
        for name in ("auc", "balanced_accuracy", "sensitivity", "specificity"):
            assert (table[f"{name}_high"] - table[f"{name}_low"] > 0.1).all()
    assert "3 patients against" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert ebmlib.load(tmp_path / "run/all/model.json").thresholds_ == kept


@pytest.mark.filterwarnings("ignore:The data establish no order")
def test_a_saved_model_with_no_threshold_gets_aucs_only(run, clinic, write_study, tmp_path):
    study, path = (
        write_study(with_visits(clinic), columns=MONTHS, more=QUICK),
        tmp_path / "bare.json",
    )
    ebmlib.load_cohort(study).fit().save(path)
    result = run("07", study, path)
    table = result.table("conversion").dropna(subset="auc_low")
    assert len(table) == 2
    assert table[["threshold", "balanced_accuracy"]].isna().all(axis=None)
    assert "no saved threshold at 12 and 24 months" in result.text
    assert "neither added value nor calibration" in result.text
    result = run("05", study, path)
    assert list(result.table("accuracy")) == ["auc", "auc_low", "auc_high"]
    assert "holds no threshold" in result.text


def test_an_effect_that_fades_fails_the_test_of_proportionality(run, write_study):
    X, diagnosis, stage = ebmlib.toy_cohort(400, 3, effect=4)
    rng = np.random.default_rng(0)
    early = rng.exponential(100 / 3.5**stage)
    time = np.where(early < 4, early, 4 + rng.exponential(20, 400)).round(1) + 0.1
    table = (X + 10).set_axis(["A", "B", "Tau"], axis=1).assign(ID=X.index, T=time, E=1)
    table["DX"] = diagnosis.where(X.index % 4 == 0, "MCI")  # so that stages vary in a stratum
    result = run("07", write_study(table, more=DEATH + QUICK))
    assert result.table("outcome_proportional_hazards").at[0, "p"] < 0.001
    assert "the effect seems to change over time" in result.text


def test_reading_the_model_changes_nothing(clinic, write_study, tmp_path, capsys):
    table = with_visits(clinic.assign(B=clinic.index % 7))  # B gets a warning
    analysis = ebmlib.Analysis(
        write_study(table, columns=MONTHS, more=QUICK), "all", tmp_path / "o"
    )
    before = dict(vars(analysis))
    capsys.readouterr()
    assert analysis.model.warnings_
    assert [name for name, own in before.items() if getattr(analysis, name) is not own] == []
    assert capsys.readouterr().out == ""
    analysis.save_results()
    assert capsys.readouterr().out.count("Warning: ") == len(analysis.model.warnings_)


def test_findings_name_a_covariate_and_not_its_flags(run, clinic, write_study):
    table = clinic.assign(T=np.random.default_rng(0).permutation(90) + 1, E=clinic.index % 4 > 0)
    death = '[outcomes.death]\ntime = "T"\nunit = "months"\nevent = "E"\n'
    result = run("07", write_study(table, columns='covariates = ["Site"]', more=QUICK + death))
    assert "adjusted for baseline diagnosis and Site, the" in result.text
    assert "predicts at the reference categories:" in result.text
