"""What holds for both estimators, above all on the inputs that break other tools."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import ebmlib
from ebmlib import FitWarning, InputError

FIXTURES = Path(__file__).parent / "fixtures"
FITTED = {}


@pytest.fixture
def model(estimator, toy):
    """A model of either kind on the toy cohort, which is fitted once. Don't change it."""
    if (unfitted := estimator(n_jobs=2)).kind not in FITTED:
        FITTED[unfitted.kind] = unfitted.fit(toy.X, toy.diagnosis)
    return FITTED[unfitted.kind]


def test_recovers_the_order_and_the_stages(model, toy):
    assert model.order_ == list(toy.X)
    assert np.abs(model.predict(toy.X) - toy.stage).mean() < 0.15
    assert model.predict_proba(toy.X).sum(axis=1) == pytest.approx(1)
    assert list(model.positional_variance_) == [1, 2, 3, 4, 5]
    assert model.converged_
    stages = model.stage(toy.X)
    assert stages["stage"].between(stages["stage_low"], stages["stage_high"]).all()


def test_missing_values_are_marginalised(estimator, toy):
    X = toy.X.copy()
    X.loc[np.random.default_rng(0).random(len(X)) < 0.3, ["marker_2", "marker_3"]] = np.nan
    X.iloc[0] = np.nan
    with pytest.warns(FitWarning, match="1 subjects have no measurement"):
        model = estimator().fit(X, toy.diagnosis)
    assert model.order_ == list(X)
    assert np.isnan(model.predict(X)).tolist() == [True] + [False] * (len(X) - 1)
    assert np.isnan(model.predict_proba(X)[0]).all()

    # Integrating the density over one biomarker must give the density without it.
    grid = np.linspace(-12, 15, 1500)
    rows = toy.X.iloc[[1] * len(grid)].assign(marker_2=grid)
    model.set_params(check_units=False)
    integral = np.trapezoid(np.exp(model.score_samples(rows)), grid)
    assert np.log(integral) == pytest.approx(
        model.score_samples(rows.head(1).assign(marker_2=np.nan))[0], abs=0.01
    )


def test_one_wild_value_is_flagged_and_decides_nothing(estimator, toy):
    X = toy.X.copy()
    X.iloc[3, 1] = 45
    with pytest.warns(FitWarning, match="'marker_2' has 1 outlying"):
        model = estimator().fit(X, toy.diagnosis)
    assert model.order_ == list(X)
    with pytest.warns(FitWarning, match="far outside all training data"):
        results = [model.score_samples(X), model.predict(X), model.conformity(X)]
    assert np.isfinite(results).all()


def test_a_very_healthy_value_never_counts_as_abnormal(estimator, toy):
    X = toy.X.mask(toy.stage[:, None] > np.arange(5), 3.5 + 2 * (toy.X - 3.5))
    model = estimator().fit(X, toy.diagnosis)
    healthy = pd.DataFrame(np.outer([-3, -8, -40, -1e9], np.ones(5)), columns=X.columns)
    with pytest.warns(FitWarning, match="far outside all training data"):
        assert model.predict(healthy).tolist() == [0, 0, 0, 0]


def test_ceilings_and_yes_or_no_markers_collapse_nothing(estimator, toy):
    X = toy.X.assign(
        marker_2=np.minimum(30, (31 - 1.2 * toy.X["marker_2"]).round()),
        marker_3=np.maximum(toy.X["marker_3"], 0.5),
        marker_4=(toy.X["marker_4"] > 1.75).astype(int),
    )
    model = estimator().fit(X, toy.diagnosis)
    assert model.order_ == list(X)
    assert np.abs(model.predict(X) - toy.stage).mean() < 0.3


@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 1000))
@pytest.mark.filterwarnings("ignore:The data establish no order")
@pytest.mark.filterwarnings("ignore:The order says little")
@pytest.mark.filterwarnings("ignore:There are only")
def test_rows_columns_units_and_signs_change_nothing(estimator, seed):
    rng = np.random.default_rng(seed)
    X, diagnosis, _ = ebmlib.toy_cohort(80, 4, effect=1.8, seed=seed)
    X = X.assign(marker_1=X["marker_1"].round()).mask(rng.random(X.shape) < 0.05)
    other = (X * rng.choice([-1e6, -1, 1e-6, 37], 4)).iloc[rng.permutation(80), rng.permutation(4)]
    first, second = (estimator().fit(table, diagnosis) for table in (X, other))
    assert first.order_ == second.order_
    pd.testing.assert_frame_equal(first.positional_variance_, second.positional_variance_)
    pd.testing.assert_frame_equal(first.stage(X), second.stage(other).sort_index(), atol=1e-4)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.assign(marker_2=7), y), "'marker_2' is constant"),
        (lambda X, y: (X.assign(marker_2=np.nan), y), "'marker_2' is empty"),
        (lambda X, y: (X.assign(marker_2="high"), y), "'marker_2', row 0: 'high'"),
        (lambda X, y: (X.assign(marker_2=np.inf), y), "finite"),
        (lambda X, y: (X.assign(marker_2=pd.Timestamp("2011-04-03")), y), "'marker_2', row 0"),
        (lambda X, y: (X.assign(marker_2=np.timedelta64(3, "D")), y), "'marker_2', row 0"),
        (lambda X, y: (X.assign(marker_2=X["marker_2"] + 1j), y), "'marker_2', row 0"),
        (lambda X, y: (X, y.replace("CN", "MCI")), r"control group \('CN'\) has 0"),
        (
            lambda X, y: (X, y.mask((y == "AD") & y.duplicated(), "MCI")),
            r"patient group \('AD'\) has 1",
        ),
        (lambda X, y: (X[["marker_1"]], y), "at least two biomarkers"),
        (lambda X, y: (X, y[:5]), "one value for each"),
    ],
)
def test_refusals_name_the_cause(estimator, toy, spoil, message):
    with pytest.raises(InputError, match=message):
        estimator().fit(*spoil(toy.X, toy.diagnosis))


@pytest.mark.parametrize("seed", range(4))
def test_a_useless_marker_is_flagged_and_not_certain(estimator, toy, seed):
    X = toy.X.assign(noise=np.random.default_rng(seed).normal(size=len(toy.X)))
    with pytest.warns(FitWarning, match="not clearly separate .* 'noise'"):
        model = estimator().fit(X, toy.diagnosis)
    assert model.positional_variance_.loc["noise"].max() < 0.75
    assert [name for name in model.order_ if name != "noise"] == list(toy.X)


def test_two_biomarkers_one_row_and_other_column_orders(estimator, toy):
    X = toy.X[["marker_4", "marker_1"]]
    model = estimator().fit(X, toy.diagnosis)
    assert model.order_ == ["marker_1", "marker_4"]
    assert model.predict(toy.X.iloc[[7]]).tolist() == [model.predict(X)[7]]
    with pytest.raises(InputError, match="no column 'marker_4'"):
        model.predict(toy.X[["marker_1"]])


def test_workers_change_nothing(model, toy):
    one, two = clone(model).set_params(n_jobs=1).fit(toy.X, toy.diagnosis), model
    assert np.array_equal(one.predict_proba(toy.X), two.predict_proba(toy.X))
    pd.testing.assert_frame_equal(one.diagnostics_, two.diagnostics_)


def test_a_subset_gets_its_own_order(estimator, toy):
    subset = np.arange(len(toy.X)) % 3 == 0
    X = toy.X.copy()
    X.loc[subset, ["marker_2", "marker_4"]] = toy.X.loc[subset, ["marker_4", "marker_2"]].to_numpy()
    assert estimator().fit(X, toy.diagnosis, subset=~subset).order_ == list(X)
    assert estimator().fit(X, toy.diagnosis, subset=subset).order_ == list(
        X.columns[[0, 3, 2, 1, 4]]
    )


def test_near_ties_show_one_order_everywhere(estimator, toy, tmp_path):
    X = toy.X.assign(twin=toy.X["marker_3"] + np.random.default_rng(0).normal(0, 0.01, len(toy.X)))
    model = estimator().fit(X, toy.diagnosis)
    model.save(tmp_path / "model.json")
    for shown in (
        model.positional_variance_,
        model.summary_,
        model.diagnostics_,
        model.precedence_,
    ):
        assert list(shown.index) == model.order_
    assert ebmlib.load(tmp_path / "model.json").order_ == model.order_


@pytest.mark.filterwarnings("ignore:The data establish no order")
@pytest.mark.filterwarnings("ignore:The order says little")
@pytest.mark.filterwarnings("ignore:There are only")
@pytest.mark.filterwarnings("ignore:Many subjects fit no")
def test_a_capped_sampler_says_so(estimator):
    X, diagnosis, _ = ebmlib.toy_cohort(60, 6, effect=1)
    with pytest.warns(FitWarning, match="reached its cap"):
        assert not estimator(max_draws=12).fit(X, diagnosis).converged_


UNMET_CHECKS = {
    "check_estimators_dtypes": "Its labels are 1 and 2, where the other checks' are 0 and 1.",
    "check_dtype_object": "A cell that is no number is an InputError, and not a TypeError.",
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "unfitted",
    [
        ebmlib.EventBasedModel(0, 1, n_resamples=0, max_draws=10, n_jobs=1),
        ebmlib.JointEventBasedModel(0, 1, max_draws=3, n_jobs=1),
    ],
    ids=["paper", "joint"],
)
def test_scikit_learns_checks(unfitted):
    results = check_estimator(unfitted, expected_failed_checks=UNMET_CHECKS, on_skip=None)
    assert {own["check_name"] for own in results if own["status"] == "xfail"} == set(UNMET_CHECKS)
    assert sum(own["status"] == "passed" for own in results) > 30


def test_names_stay_text_in_the_jupyter_summary(estimator, toy):
    model = estimator().fit(toy.X.rename(columns={"marker_1": "<b>x</b>"}), toy.diagnosis)
    assert "&lt;b&gt;x" in model._repr_mimebundle_()["text/html"]


@pytest.fixture
def raw(toy):
    """The toy cohort as raw columns, distorted by head size, age and site."""
    rng = np.random.default_rng(0)
    head, age, site = (
        rng.uniform(1, 2, 240),
        rng.uniform(50, 90, 240),
        rng.choice(["north", "south"], 240),
    )
    table = toy.X.assign(head=head, age=age, site=site, marker_1=np.exp(toy.X["marker_1"]))
    table["marker_2"] = (20 + toy.X["marker_2"]) * head
    table["marker_5"] += 0.2 * age + 6 * (site == "south")
    steps = {
        "marker_1": {"log": True},
        "marker_2": {"divide_by": "head"},
        "marker_5": {"adjust_for": ["age", "site"]},
    }
    return table, {name: {} for name in toy.X} | steps


def test_a_saved_model_applies_its_preprocessing_again(estimator, toy, raw, tmp_path):
    table, steps = raw
    model = estimator(biomarkers=steps).fit(table, toy.diagnosis)
    assert model.preprocess(table).corrwith(toy.X).min() > 0.98
    model.save(tmp_path / "model.json")
    opened = ebmlib.load(tmp_path / "model.json")
    assert type(opened) is type(model)
    pd.testing.assert_frame_equal(opened.stage(table), model.stage(table), check_exact=True)
    pd.testing.assert_frame_equal(opened.stage(table[5:6]), model.stage(table)[5:6])
    with pytest.raises(InputError, match=r"'site', row 0: no control .* 'east'"):
        opened.predict(table.assign(site="east"))
    with pytest.raises(InputError, match="'marker_2' seems to be in other units"):
        opened.predict(table.assign(marker_2=table["marker_2"] * 1000))


def test_adjustment_is_least_squares_on_the_controls(toy, raw):
    table, steps = raw
    design = np.column_stack([np.ones(240), table["age"], table["site"] == "south"])
    controls = toy.diagnosis == "CN"
    expected = (
        table["marker_5"]
        - design @ np.linalg.lstsq(design[controls], table["marker_5"][controls])[0]
    )
    adjusted = (
        ebmlib.EventBasedModel(biomarkers=steps, n_resamples=0)
        .fit(table, toy.diagnosis)
        .preprocess(table)["marker_5"]
    )
    assert np.ptp(adjusted - expected) < 1e-9


def test_a_covariate_that_is_listed_twice_counts_once(toy, raw):
    def adjusted(*covariates):
        steps = {"marker_4": {}, "marker_5": {"adjust_for": covariates}}
        model = ebmlib.EventBasedModel(biomarkers=steps, n_resamples=0).fit(raw[0], toy.diagnosis)
        return model.preprocess(raw[0])

    pd.testing.assert_frame_equal(adjusted("age", "site", "age"), adjusted("age", "site"))


def test_likelihoods_are_in_raw_units_whatever_the_preprocessing(toy):
    raw = np.exp(toy.X)
    plain = ebmlib.EventBasedModel(n_resamples=0).fit(toy.X, toy.diagnosis)
    logged = clone(plain).set_params(biomarkers={name: {"log": True} for name in raw})
    logged.fit(raw, toy.diagnosis)
    assert logged.score_samples(raw) == pytest.approx(
        plain.score_samples(toy.X) - toy.X.sum(axis=1)
    )


@pytest.mark.parametrize("kind", ["paper", "joint"])
@pytest.mark.parametrize("version", [1, 2])
def test_each_format_still_opens_whole(kind, version):
    model = ebmlib.load(FIXTURES / f"format_{version}_{kind}.json")
    rows = pd.read_csv(FIXTURES / f"format_{version}_rows.csv")
    assert len(model.evidence_) == (0 if version == 1 else 2)
    assert model.order_ == ["A", "B", "Tau"]
    assert model.predict(rows).tolist() == rows[f"stage_{kind}"].tolist()
    assert model.score_samples(rows) == pytest.approx(rows[f"log_likelihood_{kind}"], abs=1e-3)
    assert model.positional_variance_.shape == (3, 3)
    assert len(model.mixtures_ if kind == "paper" else model.event_times_) == 3


def assert_holds(new, old):
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key])
    elif isinstance(old, list):  # a later format may add to a list's end
        for place, item in enumerate(old):
            assert_holds(new[place], item)
    else:
        assert new == old


@pytest.mark.parametrize("kind", ["paper", "joint"])
def test_saving_an_opened_format_1_model_loses_nothing(kind, tmp_path):
    ebmlib.load(FIXTURES / f"format_1_{kind}.json").save(tmp_path / "again.json")
    old, new = (
        json.loads(path.read_text())["model"]
        for path in (FIXTURES / f"format_1_{kind}.json", tmp_path / "again.json")
    )
    # Later formats keep these for each subtype.
    new |= new["subtypes"][0] | new["subtypes"][0]["diagnostics"]
    (new["staging"]["order"],) = new["staging"]["orders"]
    if kind == "joint":
        distributions = new["staging"]["distributions"]
        distributions["times"] = [row for (row,) in distributions["times"]]
        (distributions["durations"],) = distributions["durations"]
    assert_holds(new, old)


def test_subtypes_and_levels_open_from_format_2():
    model = ebmlib.load(FIXTURES / "format_2_subtypes.json")
    rows = pd.read_csv(FIXTURES / "format_2_rows.csv")
    assert [each.order_[0] for each in model.subtypes_] == ["A", "Tau"]
    assert model.events_.loc["Score:2", "condition"] == "≤ 21"
    staged = model.stage(rows)
    assert staged["stage"].tolist() == rows["stage_subtypes"].tolist()
    assert staged["subtype"].tolist() == rows["subtype"].tolist()
    assert list(staged["subtype_probability"]) == pytest.approx(
        rows["subtype_probability"], abs=1e-3
    )
    assert model.score_samples(rows) == pytest.approx(rows["log_likelihood_subtypes"], abs=1e-3)


def test_years_and_forecasts_open_from_format_3(tmp_path):
    model = ebmlib.load(FIXTURES / "format_3_visits.json")
    rows = pd.read_csv(FIXTURES / "format_3_rows.csv")
    X, visits = rows[[*"abcd", "age"]], {"subject": rows["id"], "years": rows["years"]}
    assert model.stage(X, **visits)["stage"].tolist() == rows["stage"].tolist()
    forecast = model.forecast(X, **visits)
    assert list(forecast["median"]["b"]) == pytest.approx(rows["forecast_b"], abs=0.01)
    assert list(forecast["high"]["b"]) == pytest.approx(rows["high_b"], abs=0.01)
    assert list(forecast["risk"].iloc[:, -1]) == pytest.approx(rows["risk"], abs=0.001)
    # A file's keys are the names of fields, so renaming one would lose what the file holds.
    model.save(tmp_path / "again.json")
    paths = tmp_path / "again.json", FIXTURES / "format_3_visits.json"
    new, old = (json.loads(path.read_text())["model"] for path in paths)
    assert new == old


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:500], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace('"log":true', '"log":false'), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format_version": 99}), "newer ebmlib"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, spoil, message):
    (tmp_path / "model.json").write_text(spoil((FIXTURES / "format_1_paper.json").read_text()))
    with pytest.raises(InputError, match=message):
        ebmlib.load(tmp_path / "model.json")


def test_groups_may_have_several_labels_and_other_columns_may_be_left_out(model, toy):
    labels = toy.diagnosis.mask((toy.diagnosis == "CN") & (toy.X.index % 2 == 0), "SMC")
    other = clone(model).set_params(biomarkers=list(toy.X), control=["CN", "SMC"])
    other.fit(toy.X.assign(note="text"), labels)
    pd.testing.assert_frame_equal(other.stage(toy.X), model.stage(toy.X))


# A biomarker held to the wrong direction fits badly, and a second order can take up some of that.
@pytest.mark.filterwarnings("ignore:The cohort fits no single order")
def test_a_stated_direction_is_kept_and_others_are_inferred(estimator, toy):
    X = toy.X.assign(marker_1=-toy.X["marker_1"])
    with pytest.warns(FitWarning, match="against its stated direction: 'marker_3'"):
        model = estimator(directions={"marker_3": "down"}).fit(X, toy.diagnosis)
    directions = model.summary_["direction"].sort_index().tolist()
    assert directions == ["down", "up", "down", "up", "up"]


def test_progress_refines_the_stage_and_the_curves_follow_the_data(model, toy):
    progress = model.stage(toy.X)["progress"]
    assert progress.between(0, 5).all()
    assert progress.nunique() > 100
    assert (progress - toy.stage).abs().mean() < 0.4
    curves = model.curves([0, 5]).groupby("progress")[["value", "value_low", "value_high"]].mean()
    assert curves.to_numpy() == pytest.approx(np.add.outer([0, 3.5], [0, -1.645, 1.645]), abs=0.3)


def test_draws_and_ratios_are_in_the_order_shown(model, toy):
    assert np.median(model.draws_, axis=0).tolist() == [0, 1, 2, 3, 4]
    happened = toy.stage[:, None] > np.arange(5)
    assert ((model.log_ratios(toy.X) > 0) == happened).mean(axis=None) > 0.9


def test_a_model_file_is_plain_json_with_its_checksum_and_no_subjects_row(estimator, toy, tmp_path):
    X = toy.X.set_axis([f"ID{row}x" for row in toy.X.index])
    estimator().fit(X, toy.diagnosis.to_numpy()).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    envelope = json.loads(text)
    assert list(envelope) == ["format", "format_version", "ebmlib_version", "checksum", "model"]
    canonical = json.dumps(envelope["model"], sort_keys=True).encode()
    assert envelope["checksum"] == hashlib.sha256(canonical).hexdigest()
    assert "ID1" not in text
    held = X.map(lambda value: f"{value:.10f}"[:-1] in text)
    assert held.sum().max() <= 1  # the controls' median


def test_an_arrays_settings_survive_the_file(toy, tmp_path):
    X, ways, rng = toy.X.to_numpy(), {np.int64(4): "up"}, np.random.default_rng(0)
    model = ebmlib.EventBasedModel({"CN"}, directions=ways, n_resamples=0, random_state=rng)
    model.fit(X, toy.diagnosis).save(tmp_path / "model.json")
    again = clone(ebmlib.load(tmp_path / "model.json")).fit(X, toy.diagnosis)
    assert (again.control, again.order_) == (["CN"], model.order_)


def test_a_format_1_paper_model_keeps_its_diagram_and_says_what_it_lacks():
    model = ebmlib.load(FIXTURES / "format_1_paper.json")
    pd.testing.assert_frame_equal(model.mcmc_variance_, model.positional_variance_)
    assert (model.n_resamples, len(model.evidence_), model.thresholds_) == (0, 0, {})
