"""A saved model at another site: its offsets, and whether the order holds there."""

import io
import json
from copy import copy, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import ebm
from tabling import quick_fit, study

import ebmlib
from ebmlib.outcomes.hazards import design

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
    older = copy(model).adopt(replace(model._learned, staging=replace(staging, recipes=recipes)))
    new = site("Lund", 2, 1000, shift=2)
    here = older.with_new_sites(new, new["DX"]).preprocess(new)["A"][new["DX"] == "CN"]
    there = model.preprocess(TRAINING)["A"][TRAINING["DX"] == "CN"]
    assert here.median() == pytest.approx(there.median(), abs=0.08)


def test_a_site_with_one_control_saves_nothing_of_them(tmp_path):
    saved = []
    for value in (22, 26):
        lone = TRAINING[TRAINING["DX"] == "CN"][:1].assign(Site="Isle", A=value)
        with pytest.warns(ebmlib.FitWarning, match="'Site'.*rare categories"):
            model = fitted(pd.concat([TRAINING, lone], ignore_index=True))
        model.save(tmp_path / "model.json")
        recipes = json.loads((tmp_path / "model.json").read_text())["model"]["staging"]["recipes"]
        saved.append(next(recipe for recipe in recipes if recipe["column"] == "A"))
    assert saved[0]["offsets"]["Site"] == pytest.approx(saved[1]["offsets"]["Site"])
    assert set(saved[0]["offsets"]["Site"]) == {"bern", "oslo"}
    assert saved[0]["control_mean"] == pytest.approx(saved[1]["control_mean"])


def numbered(numbers, shifts, seed=0, n=90, name="Clinic"):
    parts = [
        site(f"{number}-", seed + place, n, shift).drop(columns="Site").assign(**{name: number})
        for place, (number, shift) in enumerate(zip(numbers, shifts, strict=True))
    ]
    return pd.concat(parts, ignore_index=True)


def by(name, **more):
    return {"A": {"adjust_for": ["Age", name], **more}, "B": {}, "Tau": {"log": True}}


@pytest.mark.parametrize(
    ("name", "numbers"), [("Clinic", [101, 205, 317]), ("Ward", [1, 2]), ("SITEID", [1, 2, 3])]
)
def test_numbers_that_plainly_name_sites_get_offsets(name, numbers):
    table = numbered(numbers, [0, 2, 0][: len(numbers)], name=name)
    right = fitted(table.astype({name: str}), biomarkers=by(name)).preprocess(table)
    pd.testing.assert_frame_equal(fitted(table, biomarkers=by(name)).preprocess(table), right)
    cohort = ebmlib.load_cohort(study(None, by(name)), table)
    assert sorted(cohort.preprocess(cohort.X)["A"]) == pytest.approx(sorted(right["A"]))


@pytest.mark.parametrize("numbers", [[1, 2, 3], [0, 1, 2], [10, 20, 30], range(1, 16)])
def test_numbers_that_may_name_sites_are_asked_about(numbers):
    table = numbered(numbers, np.arange(len(numbers)) % 2 * 2, n=450 // len(numbers))
    with pytest.raises(ebmlib.InputError, match=r"\[covariates.Clinic\]"):
        fitted(table, biomarkers=by("Clinic"))
    with pytest.raises(ebmlib.InputError, match=r"\[covariates.Clinic\]"):
        ebmlib.load_cohort(study(None, by("Clinic")), table)
    for kind, fitted_as in [("number", "slopes"), ("category", "offsets")]:
        settings = study(None, by("Clinic"), covariates={"Clinic": {"type": kind}})
        recipes = quick_fit(ebmlib.load_cohort(settings, table)).recipes_
        assert any("Clinic" in getattr(recipe, fitted_as) for recipe in recipes)


@pytest.mark.parametrize("seed", range(3))
def test_true_amounts_keep_their_slopes(seed):
    rng, table = np.random.default_rng(seed), site("Oslo", seed, 900)
    table["APOE4"] = rng.binomial(2, 0.25, 900)
    table["School"] = rng.choice([6, 9, 12, 16, 20], 900)
    table["Dose"] = rng.choice([0, 25, 100], 900)
    table["A"] += (table["APOE4"] > 0) * 1.5 + np.log(table["School"]) + table["Dose"] / 100
    amounts = ["Age", "APOE4", "School", "Dose"]
    cohort = ebmlib.load_cohort(study(None, {"A": {"adjust_for": amounts}}), table)
    assert any(list(recipe.slopes) == amounts for recipe in quick_fit(cohort).recipes_)


@pytest.mark.filterwarnings("ignore:Some categories")
@pytest.mark.parametrize("n_controls", [0, 1, 2])
def test_a_small_site_is_refused_unless_it_is_like_the_others(n_controls):
    def with_small(shift):
        small = site("Isle", 3, 60, shift)
        small = small.drop(small.index[small["DX"] == "CN"][n_controls:])
        return pd.concat([TRAINING, small], ignore_index=True)

    with pytest.raises(ebmlib.InputError, match="'isle' has under 3"):
        fitted(with_small(4 if n_controls else 0.5))
    if n_controls:
        recipes = fitted(with_small(0.5)).recipes_
        assert {own.offsets["Site"]["isle"] for own in recipes if own.offsets} == {0}


def test_a_blank_site_that_most_biomarkers_need_leaves_no_stage(model, tmp_path):
    table = TRAINING[:3].assign(Site=["Oslo", None, "Oslo"])
    with pytest.warns(ebmlib.FitWarning, match=r"'Site' \(row 1\)"):
        assert model.stage(table)["stage"].isna().tolist() == [False, True, False]
    with pytest.warns(ebmlib.FitWarning, match="staged without 'A'"):
        assert model.stage(table.assign(Tau=np.nan))["n_observed"].tolist() == [2, 1, 2]
    model.save(tmp_path / "m.json")
    table.to_csv(tmp_path / "new.csv", index=False)
    assert "'Site' (row 3)" in ebm("stage", tmp_path / "m.json", tmp_path / "new.csv").err


@pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")
def test_a_studys_own_stages_are_blank_there_too(write_study):
    table = TRAINING.assign(Site=TRAINING["Site"].mask(TRAINING.index == 4))
    path = write_study(table, more=QUICK)
    path.write_text(path.read_text().replace(".A]", '.A]\nadjust_for = ["Site"]'))
    cohort = ebmlib.load_cohort(path)
    model = quick_fit(cohort).set_params(check_units=False)  # as the notebooks have it
    stages = cohort.stages(model)
    assert stages["subject"][stages["stage"].isna()].tolist() == [table["ID"][4]]
    assert "1 row(s) have no usable 'Site', so they get no stage" in " ".join(model.warnings_)


@pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")
@pytest.mark.parametrize("holders", [[0], [5, 200]])
def test_a_rare_category_is_never_shown_or_saved(write_study, run, tmp_path, holders):
    table = TRAINING.assign(Job=["nurse", "cook"] * 150)
    table.loc[holders, ["Site", "Job"]] = "Seen at Zzyzx Farm"
    path = write_study(table, columns='covariates = ["Site", "Job"]', more=QUICK)
    cohort = ebmlib.load_cohort(path)
    quick_fit(cohort).save(tmp_path / "m.json")
    staged = ebm("stage", tmp_path / "m.json", tmp_path / "visits.csv")
    assert staged.out.count("\n") == len(table) + 1
    notebook = run("01", path)
    shown = [notebook.text, notebook.table("demographics").to_string(), *design(cohort)[0]]
    assert "zzyzx" not in " ".join([*shown, staged.err, (tmp_path / "m.json").read_text()]).lower()


def test_a_sex_of_1_or_2_is_counted_and_never_averaged(write_study, run):
    path = write_study(TRAINING.assign(Sex=[1, 2, 2] * 100), columns='covariates = ["Sex"]')
    counts = run("01", path).table("demographics").set_index("variable").iloc[1:, 1:]
    totals = counts.map(lambda cell: int(cell.split()[0])).sum(axis=1)
    assert totals.to_dict() == {"Sex: 1": 100, "Sex: 2": 200}
    assert design(ebmlib.load_cohort(path))[1]["Sex"] == 2


@pytest.mark.parametrize("names", [[1, 2], ["North", "South"]])
def test_another_cohorts_sites_do_not_keep_the_offsets_of_their_namesakes(names, tmp_path):
    ours, theirs = (
        numbered(names, shifts, seed, 150, "Site").assign(Sex=["F", "M"] * 150)
        for shifts, seed in [([0, 2], 0), ([2, 0], 5)]
    )
    steps = STEPS | {"B": {"adjust_for": ["Sex"]}, "A": {"adjust_for": ["Sex", "Site"]}}
    model = fitted(ours, biomarkers=steps)
    renamed = theirs.assign(Site="x" + theirs["Site"].astype(str))
    right = model.with_new_sites(renamed, renamed["DX"]).predict(renamed)
    assert np.array_equal(model.with_new_sites(theirs, theirs["DX"]).predict(theirs), right)

    model.save(tmp_path / "m.json")
    theirs.rename(columns={"DX": "diagnosis"}).to_csv(tmp_path / "new.csv", index=False)
    command = ["stage", tmp_path / "m.json", tmp_path / "new.csv"]
    refused, done = ebm(*command), ebm(*command, "--new-sites")
    assert (refused.status, "--new-sites" in refused.err) == (2, True)
    assert pd.read_csv(io.StringIO(done.out))["stage"].tolist() == list(right)
    with pytest.raises(ebmlib.InputError, match="--new-sites"):
        ebmlib.load_cohort(study(), theirs, model)
    same = numbered(names, [0, 2], 9, 150, "Site").assign(Sex="F")
    assert len(ebmlib.load_cohort(study(), same, model).X) == 300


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
    assert "A new site&#39;s controls set its offsets" in report
    assert "this cohort alone agrees with the saved model" in report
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
