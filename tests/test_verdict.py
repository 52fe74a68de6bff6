"""What `ebm fit` says about the order, on cohorts whose truth is known."""

import re

import nbformat
import numpy as np
import pytest

import ebmlib
from ebmlib.batch.cli import main
from ebmlib.notebook import verdict
from ebmlib.study.bundled import NOTEBOOKS

pytestmark = pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")  # doubtful fits, on purpose


@pytest.fixture
def said(tmp_path, capsys):
    """All that `ebm fit` prints for a table, on one line."""

    def run(X, diagnosis, model="paper", more=""):
        X.assign(DX=diagnosis).to_csv(tmp_path / "table.csv", index=False)
        (tmp_path / "study.toml").write_text(
            f'table = "table.csv"\nmodel = "{model}"\n[columns]\ndiagnosis = "DX"\n'
            '[diagnoses]\ncontrol = ["CN"]\nintermediate = ["MCI"]\npatient = ["AD"]\n'
            + "".join(f"[biomarkers.{name}]\n" for name in X)
            + more
        )
        assert (
            main(["fit", str(tmp_path / "study.toml"), *(["--subgroup", "s"] if more else [])]) == 0
        )
        return " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize("model", ["paper", "joint"])
def test_it_leads_with_what_is_sure_and_names_what_is_open(said, model):
    X, diagnosis, stage = ebmlib.toy_cohort(500, 3, effect=3)
    X["twin"] = 3 * (stage >= 2) + np.random.default_rng(1).normal(size=500)
    text = said(X, diagnosis, model)
    assert "at least 95% sure for 5 of 6 pairs of events" in text
    assert any(
        f"not the order within a step: first marker_1; then {both}; then marker_3." in text
        for both in ("marker_2 and twin", "twin and marker_2")
    )


def test_an_event_that_could_be_anywhere_does_not_blur_the_steps(said, toy):
    noise = np.random.default_rng(0).normal(size=len(toy.X))
    text = said(toy.X.iloc[:, :3].assign(noise=noise), toy.diagnosis)
    assert "sure: marker_1; then marker_2; then marker_3. Not placed: noise." in text


def test_sure_pairs_are_named_even_where_no_order_is_established(toy, monkeypatch):
    model = ebmlib.EventBasedModel().fit(toy.X, toy.diagnosis)
    monkeypatch.setattr(ebmlib.EventBasedModel, "has_order_", property(lambda _: False), False)
    assert re.search(r"no order.*10 of the 10 pairs.*marker_\d before", verdict.order(model, {}))


@pytest.mark.parametrize("model", ["paper", "joint"])
def test_it_says_so_when_all_change_together(said, model):
    X, diagnosis, stage = ebmlib.toy_cohort(400, 6, effect=0)
    text = said(X + np.outer(stage / 6, np.linspace(1.5, 4, 6)), diagnosis, model)
    assert "The data establish no order: they fit about as well" in text
    assert "steps" not in text


def test_a_claim_carries_its_caveats(said):
    X, diagnosis, _ = ebmlib.toy_cohort(600, 6, effect=3)
    text = said(X, diagnosis, more="[subgroups.s]\nmarker_2 = { above = 1.5 }")
    assert "Selecting on marker_2 sets its place in the order by construction." in text
    X.iloc[::3] = X.iloc[::3, ::-1].to_numpy()
    assert verdict.BLEND in said(X, diagnosis)


def test_one_event_that_is_surely_first_is_named(said):
    X, diagnosis, stage = ebmlib.toy_cohort(400, 5, effect=0)
    X += 3 * (stage[:, None] >= [1, 3, 3, 3, 3])
    text = said(X, diagnosis, "joint")
    assert "first marker_1; then" in text
    assert "no order" not in text


def test_two_opposite_orders_are_no_lack_of_order_and_qualify_each_statement(said, run, tmp_path):
    X, diagnosis, _ = ebmlib.toy_cohort(300, 4, effect=3)
    X.iloc[::2] = X.iloc[::2, ::-1].to_numpy()
    text = said(X, diagnosis, "joint")
    assert "establish no order" not in text
    assert verdict.BLEND in text
    lines = run("03", tmp_path / "study.toml").text.splitlines()
    stated = [
        line for line in lines if line.startswith(("The most likely order", "The order by MCMC"))
    ]
    assert ["two subtypes fit clearly better" in line for line in stated] == [True, True]


def test_missing_values_are_shown_by_diagnosis(said, toy):
    lacking = (toy.diagnosis == "AD") & ((toy.diagnosis == "AD").cumsum() % 2 == 0)
    text = said(toy.X.assign(marker_2=toy.X["marker_2"].mask(lacking)), toy.diagnosis)
    assert f"missing in AD marker_2 0 (0%) 0 (0%) {lacking.sum()} (" in text
    assert "Missing values depend on the diagnosis for 'marker_2'" in text


def test_two_models_agree_only_on_what_both_are_sure_of(toy):
    labels = dict(zip(toy.X, "ABCDE", strict=True))
    model = ebmlib.JointEventBasedModel().fit(toy.X, toy.diagnosis)
    swapped = toy.X.rename(columns={"marker_1": "marker_2", "marker_2": "marker_1"})
    vague = toy.X + np.random.default_rng(0).normal(0, 12, toy.X.shape)
    same, other, unsure = (
        verdict.agreement(ebmlib.compare_orders(model, fit), labels, "ours", fit)
        for X in (toy.X, swapped, vague)
        for fit in [ebmlib.EventBasedModel().fit(X, toy.diagnosis)]
    )
    assert same.startswith("agrees with ours")
    assert other.startswith("disagrees") and "B before A" in other
    assert unsure.startswith("neither confirms nor refutes ours, since in that fit no order")


def test_a_subgroup_and_its_complement_are_compared_once(run, clinic, write_study):
    more = "[analysis]\nresamples = 10\npermutations = 19\nmax_draws = 8\n"
    more += "[subgroups.old]\nAge = { at_least = 72 }\n[subgroups.young]\nAge = { below = 72 }\n"
    names = run("04", write_study(clinic, more=more)).names
    names["analysis"].subgroup = "young"
    (cell,) = (
        own
        for own in nbformat.read(NOTEBOOKS / "04_bootstrap.ipynb", 4).cells
        if "splits" in own.source
    )
    exec(cell.source, names)
    assert names["chosen"] == "old"


def coded_study(X, diagnosis, folder, more=""):
    codes = diagnosis.map({"CN": 0, "MCI": 0.5, "AD": 1})
    X.assign(CDR=codes).to_csv(folder / "table.csv", index=False)
    (folder / "study.toml").write_text(
        'table = "table.csv"\nmodel = "paper"\n[columns]\ndiagnosis = "CDR"\n'
        "[diagnoses]\ncontrol = [0]\nintermediate = [0.5]\npatient = [1]\n"
        + "".join(f"[biomarkers.{name}]\n" for name in X.filter(like="marker"))
        + f"[analysis]\nresamples = 20\npermutations = 19\nmax_draws = 8\n{more}"
    )
    return folder / "study.toml"


def test_coded_diagnoses_are_put_in_words(run, tmp_path):
    study = coded_study(*ebmlib.toy_cohort(n_events=3)[:2], tmp_path)
    assert re.search(r"\d in controls, .* and \d in patients", run("05", study).leads)


@pytest.mark.parametrize("found", ["agrees", "disagrees"])
def test_the_summary_has_the_other_model_only_where_it_disagrees(run, tmp_path, monkeypatch, found):
    compare = ebmlib.compare_orders
    monkeypatch.setattr(
        ebmlib, "compare_orders", lambda *two: compare(*two)._replace(verdict=found)
    )
    result = run("04", coded_study(*ebmlib.toy_cohort(n_events=3)[:2], tmp_path))
    assert f"the joint model {found}" in result.text
    assert ("the joint model" in result.leads) == (found == "disagrees")


def test_a_subgroup_with_no_order_does_not_borrow_the_cohorts(run, tmp_path):
    X, diagnosis, stage = ebmlib.toy_cohort(400, n_events=3)
    more = "[subgroups.ends]\nat_an_end = { equals = 1 }\n"
    result = run(
        "04", coded_study(X.assign(at_an_end=1 * (stage % 3 == 0)), diagnosis, tmp_path, more)
    )
    assert result.names["model"].has_order_
    assert "No order is established. The best guess at one in ends" in result.text
