"""A saved model at another site: its offsets, and whether the order holds there."""

import io
import json
from copy import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import ebm

import ebmlib

STEPS = {
    "A": {"adjust_for": ["Age", "Site"]},
    "B": {},
    "Tau": {"log": True, "adjust_for": ["Site"]},
}
QUICK = 'adjust_for = ["Site"]\n[analysis]\nresamples = 40\n'


def site(name, seed, n=150, shift=0.0):
    X, diagnosis, _ = ebmlib.toy_cohort(n_subjects=n, n_events=3, effect=3, seed=seed)
    age = 60 + X.index % 25
    table = {"ID": [f"{name}{row}x" for row in X.index], "DX": diagnosis, "Site": name, "Age": age}
    table |= {"A": 20 + X["marker_1"] + 0.05 * age + shift, "B": 3000 - 150 * X["marker_2"]}
    return pd.DataFrame(table | {"Tau": 100 * 1.3 ** (X["marker_3"] + shift)})


def fitted(table, **options):
    options = {"biomarkers": STEPS, "n_resamples": 0} | options
    return ebmlib.EventBasedModel(**options).fit(table, table["DX"])


TRAINING = pd.concat([site("Oslo", 0), site("Bern", 1, shift=1)], ignore_index=True)


@pytest.fixture(scope="module")
def model():
    return fitted(TRAINING)


@given(shift=st.floats(-2, 2))
def test_a_known_site_renamed_and_shifted_is_staged_as_before(model, shift):
    known, new = site("Bern", 1, shift=1), site("Lund", 1, shift=shift)
    adapted = model.with_new_sites(new, new["DX"])
    pd.testing.assert_frame_equal(adapted.preprocess(new), model.preprocess(known))
    pd.testing.assert_frame_equal(adapted.stage(TRAINING), model.stage(TRAINING))
    with pytest.raises(ebmlib.InputError, match="--new-sites"):
        model.stage(new)


def test_a_file_without_the_controls_mean_is_matched_on_their_median(model):
    staging = model._learned.staging
    recipes = [replace(recipe, control_mean=None) for recipe in staging.recipes]
    older = model.restored(replace(model._learned, staging=replace(staging, recipes=recipes)))
    new = site("Lund", 2, 1000, shift=2)
    here = older.with_new_sites(new, new["DX"]).preprocess(new)["A"][new["DX"] == "CN"]
    there = model.preprocess(TRAINING)["A"][TRAINING["DX"] == "CN"]
    assert here.median() == pytest.approx(there.median(), abs=0.08)


def test_a_site_with_one_control_saves_nothing_of_them(tmp_path):
    saved = []
    for value in (22, 26):
        lone = TRAINING[TRAINING["DX"] == "CN"][:1].assign(Site="Isle", A=value)
        with pytest.warns(ebmlib.FitWarning, match="'Site', or one that under 3"):
            model = fitted(pd.concat([TRAINING, lone], ignore_index=True))
        model.save(tmp_path / "model.json")
        recipes = json.loads((tmp_path / "model.json").read_text())["model"]["staging"]["recipes"]
        saved.append(next(recipe for recipe in recipes if recipe["column"] == "A"))
    assert saved[0]["offsets"]["Site"] == pytest.approx(saved[1]["offsets"]["Site"])
    assert set(saved[0]["offsets"]["Site"]) == {"bern", "oslo"}
    assert saved[0]["control_mean"] == pytest.approx(saved[1]["control_mean"])


@pytest.fixture
def saved(write_study, tmp_path):
    assert ebm("fit", write_study(TRAINING, more=QUICK), "--out", tmp_path / "m.json").status == 0
    return tmp_path / "m.json"


def test_stage_sets_offsets_when_asked_and_counts_people(saved, tmp_path):
    def stage(table, *options):
        table.to_csv(tmp_path / "new.csv", index=False)
        return ebm("stage", saved, tmp_path / "new.csv", *options)

    new = site("Lund", 2, shift=2)
    assert "--new-sites" in stage(new).err
    done = stage(new, "--new-sites")
    assert f"Site 'lund' were set from {(new['DX'] == 'CN').sum()} of its own controls" in done.err
    expected = ebmlib.load(saved).with_new_sites(new, new["DX"]).predict(new)
    assert pd.read_csv(io.StringIO(done.out))["stage"].tolist() == list(expected)

    renamed = new.replace({"DX": {"CN": "Healthy"}})
    assert "--control" in stage(renamed, "--new-sites").err
    assert stage(renamed, "--new-sites", "--control", "healthy").out.count("\n") == len(new) + 1
    assert "needs a diagnosis column" in stage(new.drop(columns="DX"), "--new-sites").err
    assert "No offsets were set" in stage(TRAINING, "--new-sites").err
    nine = new.drop(new.index[new["DX"] == "CN"][9:])
    refused = stage(pd.concat([nine.assign(Month=0), nine.assign(Month=12)]), "--new-sites")
    assert (refused.status, refused.out) == (2, "")
    assert "'lund' has 9 control(s) with 'Tau', and its offset needs 10" in refused.err


def test_run_says_that_it_set_offsets_and_whether_the_order_holds(saved, write_study, tmp_path):
    new, out = site("Lund", 2, 300, shift=2), tmp_path / "run"
    run = ["run", write_study(new, more=QUICK), "--out", out, "--jobs", 1]
    assert "needs --model" in ebm(*run, "--new-sites").err
    assert "--new-sites" in ebm(*run, "--model", saved).err
    before, done = saved.read_bytes(), ebm(*run, "--model", saved, "--new-sites")
    assert done.status == 0, done.err
    report = (out / "report.html").read_text(encoding="utf-8")
    for text in (done.err, report):
        assert "of its own controls" in text
    assert "or above; a new site&#39;s controls set its offsets" in report
    assert "own order agrees with the saved one" in report
    assert ".cache" not in (out / "all/notebooks/05_staging.ipynb").read_text(encoding="utf-8")
    assert saved.read_bytes() == before
    later = ebmlib.load(out / "all/model.json").predict(new[:1])
    assert later[0] == pd.read_csv(out / "all/stages.csv", index_col=0).at["Lund0x", "stage"]


@pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")
def test_orders_are_compared_against_the_doubts_of_both():
    def fit(seed, columns=(0, 1, 2, 3), sign=1, **options):
        X, diagnosis, _ = ebmlib.toy_cohort(n_events=4, seed=seed, **options)
        X = X.iloc[:, list(columns)].set_axis(X.columns, axis=1) * [sign, 1, 1, 1]
        return ebmlib.EventBasedModel(n_resamples=40).fit(X, diagnosis)

    first = fit(0)
    assert ebmlib.compare_orders(first, fit(1)).verdict == "agrees"
    assert ebmlib.compare_orders(first, fit(1, n_subjects=50, effect=0.7)).verdict == "unclear"
    assert ebmlib.compare_orders(first, fit(1, sign=-1)).opposite == ["marker_1"]
    swapped = ebmlib.compare_orders(first, fit(1, columns=(0, 2, 1, 3)))
    assert (swapped.verdict, swapped.distance) == ("disagrees", pytest.approx(1 / 6))
    against = swapped.pairs.loc[swapped.pairs["contradicted"], ["earlier", "later"]]
    assert np.array_equal(against, [["marker_2", "marker_3"]])
