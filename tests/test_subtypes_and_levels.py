"""Subtypes and levels through the estimator, and through what refits or compares it."""

import numpy as np
import pandas as pd
import pytest
from courses import LEVELS, ORDERS, clinic_with
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import ebmlib
from ebmlib import InputError, JointEventBasedModel, kendall_distance
from ebmlib.errors import SeveralOrdersError

pytestmark = pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")
ONE, TWO = clinic_with(1), clinic_with(2)
LEVEL_PAIRS = [(f"{name}:1", f"{name}:2") for name in ("MMSE", "Vol", "CDR")]


def fitted(table, n_subtypes=1, biomarkers=LEVELS, subset=None, **options):
    options = {"n_subtypes": n_subtypes, "biomarkers": biomarkers, "n_jobs": 1} | options
    return JointEventBasedModel(**options).fit(table, table["DX"], subset)


def training(table, biomarkers, n_subtypes=1, subset=None):
    model = JointEventBasedModel(n_subtypes=n_subtypes, biomarkers=biomarkers)
    return model.training(table, table["DX"], subset)


@pytest.fixture(scope="module")
def one():
    return fitted(ONE, "auto")


@pytest.fixture(scope="module")
def two():
    return fitted(TWO, "auto")


def test_auto_finds_the_orders_that_there_are(one, two):
    assert kendall_distance(one.order_, ORDERS[0]) < 0.1
    assert one.agreement_.empty
    for number, (subtype, truth) in enumerate(zip(two.subtypes_, ORDERS, strict=True), 1):
        low, high = subtype.share_interval_
        assert kendall_distance(subtype.order_, truth) < 0.1
        assert low < np.mean(TWO["Subtype"][TWO["DX"] == "MCI"] == number) < high
    midway = TWO[TWO["Stage"].between(2, 6)]
    assert (two.stage(midway)["subtype"] == midway["Subtype"]).mean() > 0.95
    assert (two.stage(TWO)["stage"] - TWO["Stage"]).abs().mean() < 0.7


@pytest.mark.parametrize("seed", [0, 1])
def test_a_long_tail_is_not_taken_for_a_late_event(seed):
    rng, orders = np.random.default_rng(seed), np.array([range(8), [0, 4, 5, 6, 1, 2, 3, 7]])
    stage, noise = rng.integers(9, size=600), rng.normal(size=(600, 8))
    happened = stage[:, None] > orders.argsort()[rng.integers(2, size=600)]
    X, diagnosis = np.exp((noise + 2.5 * happened) / 2), np.array(["CN", "MCI", "AD"])[stage // 3]
    found = JointEventBasedModel(n_subtypes=2, max_draws=6).fit(X, diagnosis).subtypes_
    for truth in orders:
        assert min(kendall_distance(truth, own.order_) for own in found) < 0.12


@pytest.mark.parametrize("name", ["order_", "summary_", "precedence_", "draws_", "event_times_"])
def test_several_orders_point_to_subtypes(two, name):
    with pytest.raises(SeveralOrdersError, match=r"subtypes_\[0\]"):
        getattr(two, name)


@pytest.mark.parametrize("count", [0, 9, 2.0, True, "two", None])
def test_the_number_of_subtypes_is_checked(count):
    with pytest.raises(InputError, match="'auto' or a whole number from 1 to 8"):
        fitted(TWO, count)


def test_each_subtype_needs_subjects_and_an_order_of_its_own():
    with pytest.raises(InputError, match=r"2 subtype\(s\) at most, not 3"):
        training(TWO, LEVELS, 3, subset=TWO.index < 70)
    with pytest.raises(InputError, match=r"2 subtype\(s\) at most, not 3.*the 2 events"):
        training(TWO, ["A", "B"], 3)
    assert len(fitted(TWO, "auto", subset=TWO.index < 45, max_draws=8).subtypes_) == 1


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"levels": 26}, "a list of 1 to 10 numbers"),
        ({"levels": ["26"]}, "a list of 1 to 10 numbers"),
        ({"levels": [26, np.nan]}, "a list of 1 to 10 numbers"),
        ({"levels": list(range(28, 17, -1))}, "a list of 1 to 10 numbers"),
        ({"levels": [26, 20, 23]}, "once, from mild to severe"),
        ({"levels": [20, 26]}, "rise, but it falls with disease"),
        ({"levels": [26, 0], "log": True}, "must be above 0"),
        ({"z_levels": [-1, -2]}, "above 0 and rise"),
        ({"levels": [26], "z_levels": [1]}, "not both"),
    ],
)
def test_faulty_levels_are_named(steps, message):
    with pytest.raises(InputError, match=f"'MMSE'.*{message}"):
        fitted(ONE, biomarkers=LEVELS | {"MMSE": steps})


def test_what_needs_one_plain_order_says_so():
    with pytest.raises(InputError, match="paper's model has no levels"):
        ebmlib.EventBasedModel(biomarkers=LEVELS).fit(ONE, ONE["DX"])
    model, old = JointEventBasedModel(n_subtypes=2, biomarkers=LEVELS), TWO["Age"] > 70
    with pytest.raises(InputError, match="bootstrap takes a model with one order"):
        ebmlib.bootstrap(model, TWO, TWO["DX"])
    with pytest.raises(InputError, match="compare_subgroups takes a model with one order"):
        ebmlib.compare_subgroups(model, TWO, TWO["DX"], old, ~old)


def test_a_level_that_few_reach_or_few_miss_is_named_and_dropped():
    levels = LEVELS | {"MMSE": {"levels": [40, 26, 2]}, "A": {"levels": [99]}}
    with pytest.warns(ebmlib.FitWarning) as caught:
        model = fitted(ONE, biomarkers=levels, max_draws=8)
    said = " ".join(str(warning.message) for warning in caught)
    assert "'MMSE:1' (MMSE ≤ 40) is dropped, since fewer than 5 subjects fall short" in said
    assert "'MMSE:3' (MMSE ≤ 2) is dropped, since fewer than 5 subjects reach" in said
    assert "'A' has no level left" in said
    assert set(model.order_) == {"A", "B", "MMSE:2", "Vol:1", "Vol:2", "CDR:1", "CDR:2"}
    assert model.predict_proba(ONE).shape == (len(ONE), 8)


def test_a_level_that_most_controls_have_reached_is_named():
    level = ONE.loc[ONE["DX"] == "CN", "MMSE"].quantile(0.7)
    (note,) = training(ONE, LEVELS | {"MMSE": {"levels": [level, 20]}}).notes
    assert "Most controls have reached the level 'MMSE:1'" in note


@pytest.mark.parametrize("nuisance", ["skew", "correlation", "strays", "correlated ratings"])
def test_a_nuisance_does_not_pass_for_a_subtype(nuisance):
    X, diagnosis, _ = ebmlib.toy_cohort(n_subjects=800, n_events=8, effect=2.5, seed=3)
    rng, steps = np.random.default_rng(0), {}
    if nuisance == "skew":
        X = np.exp(0.5 * X)
    elif nuisance == "strays":
        X.iloc[::8] = rng.permuted(X.iloc[::8], axis=1)
    else:
        X += 1.2 * rng.normal(size=(len(X), 2))[:, np.arange(8) % 2]
    if nuisance == "correlated ratings":
        X, steps = (X / 1.3).round().clip(0, 3), {"levels": [1, 2, 3]}
    model = fitted(X.assign(DX=diagnosis), "auto", dict.fromkeys(X, steps), max_draws=4)
    assert len(model.subtypes_) == 1


@given(
    factor=st.floats(0.1, 100),
    log=st.booleans(),
    divide=st.booleans(),
    adjust=st.booleans(),
    falls=st.booleans(),
)
def test_levels_are_in_the_columns_units_whatever_its_steps(factor, log, divide, adjust, falls):
    """A typical control, given the level as their raw value, is right on it."""
    table = ONE.assign(Head=1400 + 3 * ONE.index, MMSE=ONE["MMSE"] if falls else 46 - ONE["MMSE"])
    levels = [26, 20] if falls else [20, 26]
    steps = {"multiply_by": factor, "log": log, "levels": levels}
    steps |= {"divide_by": "Head"} if divide else {}
    steps |= {"adjust_for": ["Age"]} if adjust else {}
    found = training(table, {"A": {}, "MMSE": steps})
    typical = table.loc[table["DX"] == "CN", ["Head", "Age"]].mean()
    recipe = found.recipes[found.names.index("MMSE")]
    events = [event for event in found.events if event.biomarker == "MMSE"]
    expected = recipe.apply(pd.DataFrame({"MMSE": levels, **typical}))
    assert [event.level for event in events] == pytest.approx(expected)
    assert [event.condition for event in events] == [f"{'≥≤'[falls]} {each}" for each in levels]


def test_z_levels_are_the_controls_sds_after_preprocessing():
    found = training(ONE, {"A": {}, "Vol": {"log": True, "z_levels": [1, 3]}})
    controls = np.log(ONE["Vol"][ONE["DX"] == "CN"])
    levels = [event.level for event in found.events if event.biomarker == "Vol"]
    assert (controls.mean() - np.array(levels)) / controls.std() == pytest.approx([1, 3], rel=0.02)


def test_a_curve_crosses_its_level_at_its_event(one):
    for event in ("MMSE:1", "MMSE:2", "Vol:1", "Vol:2"):
        name, level = one.events_.loc[event, ["biomarker", "level"]]
        place = one.summary_.at[event, "position"]
        curve = one.curves([place - 1.5, place + 1.5]).set_index("biomarker").loc[name, "value"]
        assert curve.iloc[0] > level > curve.iloc[1]


@settings(max_examples=4)
@given(seed=st.integers(0, 10**6), n_subtypes=st.integers(1, 3), holes=st.floats(0, 0.4))
def test_any_fit_keeps_levels_in_order_and_gives_proper_chances(seed, n_subtypes, holes):
    table, rng = clinic_with(2, 120, seed), np.random.default_rng(seed)
    table[list(LEVELS)] = table[list(LEVELS)].mask(rng.random((120, 5)) < holes)
    table.loc[0, list(LEVELS)] = np.nan
    model = fitted(table, n_subtypes, max_draws=8, random_state=seed)
    for subtype in model.subtypes_:
        for first, second in LEVEL_PAIRS:
            assert subtype.order_.index(first) < subtype.order_.index(second)
            assert subtype.precedence_.at[first, second] == 1
        assert np.allclose([subtype.positional_variance_.sum(axis=axis) for axis in (0, 1)], 1)
    shares = [subtype.share_ for subtype in model.subtypes_]
    assert (len(shares), sum(shares)) == (n_subtypes, pytest.approx(1))
    staged, chances = model.stage(table), model.subtype_probabilities(table)
    seen = table[list(LEVELS)].notna().any(axis=1)
    assert staged[~seen].drop(columns="n_observed").isna().all(axis=None)
    assert np.allclose(chances[seen].sum(axis=1), 1)
    assert staged["subtype"][seen].tolist() == chances[seen].idxmax(axis=1).tolist()
    assert np.allclose(staged["subtype_probability"][seen], chances[seen].max(axis=1))
    assert staged["progress"][seen].between(0, 8).all()


def test_someone_too_early_or_too_late_gets_the_shares(two):
    people = pd.DataFrame(
        [[19.5, 50.5, 30, 3100, 0], [24.5, 45.5, 15, 2350, 2], [24, 50, 26, 2950, 0]],
        columns=list(LEVELS),
    )
    early, late, plain = two.subtype_probabilities(people)[1]
    assert two.predict(people).tolist() == [0, 8, pytest.approx(2, abs=1)]
    assert [early, late] == pytest.approx([two.subtypes_[0].share_] * 2, abs=0.05)
    assert plain > 0.95


def test_missing_values_leave_the_subtypes():
    table = TWO.copy()
    holes = np.random.default_rng(0).random((len(table), 5)) < 0.2
    table[list(LEVELS)] = table[list(LEVELS)].mask(holes)
    for subtype, truth in zip(fitted(table, 2).subtypes_, ORDERS, strict=True):
        assert kendall_distance(subtype.order_, truth) < 0.15


def test_a_subset_has_its_own_subtypes_and_the_cohorts_events(two):
    model = fitted(TWO, "auto", subset=TWO["Subtype"] == 2)
    assert kendall_distance(model.order_, ORDERS[1]) < 0.15
    pd.testing.assert_frame_equal(model.events_.sort_index(), two.events_.sort_index())


def test_a_saved_model_is_the_same_model(two, tmp_path):
    two.save(tmp_path / "model.json")
    again = ebmlib.load(tmp_path / "model.json")
    assert (again.get_params(), again.warnings_) == (two.get_params(), two.warnings_)
    for name in ("events_", "evidence_", "agreement_"):
        pd.testing.assert_frame_equal(getattr(again, name), getattr(two, name))
    pd.testing.assert_frame_equal(again.stage(TWO), two.stage(TWO))
    for ours, theirs in zip(again.subtypes_, two.subtypes_, strict=True):
        assert (ours.share_, ours.share_interval_) == (theirs.share_, theirs.share_interval_)
        pd.testing.assert_frame_equal(ours.summary_, theirs.summary_)
        pd.testing.assert_frame_equal(ours.curves([0, 4, 8]), theirs.curves([0, 4, 8]))


def test_levels_may_be_arrays_and_are_still_saved(tmp_path):
    levels = {"A": {}, "MMSE": {"levels": np.array([26, 20])}, "Vol": {"z_levels": range(2, 4)}}
    fitted(ONE, np.int64(1), levels, max_draws=8).save(tmp_path / "model.json")
    assert ebmlib.load(tmp_path / "model.json").biomarkers["Vol"] == {"z_levels": [2, 3]}


def test_a_clone_fits_alike_whatever_the_tables_layout(two):
    copy, shuffled = clone(two), TWO.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert (copy.n_subtypes, copy.biomarkers, hasattr(copy, "subtypes_")) == ("auto", LEVELS, False)
    copy.set_params(n_jobs=2).fit(shuffled, shuffled["DX"])
    pd.testing.assert_frame_equal(copy.stage(TWO), two.stage(TWO))


def test_folds_number_their_subtypes_alike():
    """With even shares, the largest subtype differs between folds."""
    table = clinic_with(2, 400)
    even = pd.concat(rows[:110] for _, rows in table.groupby("Subtype"))
    model = fitted(even, 2, max_draws=8)
    folds = ebmlib.cross_validate(model, even, even["DX"], n_folds=6)
    matched, midway = folds.matched_subtypes(model), even["Stage"].between(2, 6)
    assert set(matched.groupby("fold")["subtype"].first()) == {1, 2}
    assert matched["kendall_distance"].max() < 0.2
    own = folds.own_subtypes(model)["subtype"]
    assert (own == model.stage(even)["subtype"])[midway].mean() > 0.95
    assert abs(folds.own_subtypes()["subtype"].corr(own)) == pytest.approx(1)
    assert (folds.held_out()["stage"] - even["Stage"]).abs().mean() < 0.8


def test_each_fold_chooses_its_number_and_one_left_over_has_no_match(one):
    folds = ebmlib.cross_validate(one, TWO, TWO["DX"], TWO.index >= 10, n_folds=2)
    assert [len(orders) for orders in folds.orders] == [2, 2]
    assert folds.matched_subtypes(one)["subtype"].fillna(0).tolist() == [1, 0, 1, 0]
    assert folds.own_subtypes()[:10].isna().all(axis=None)


def test_subtypes_are_matched_before_orders_are_compared(one, two):
    mostly_second = fitted(clinic_with(2, seed=3, orders=ORDERS[::-1]), 2)
    result = ebmlib.compare_orders(two, mostly_second)
    assert (result.verdict, result.distance < 0.1) == ("agrees", True)
    assert (result.pairs["first_subtype"] + result.pairs["second_subtype"] == 3).all()
    assert not set(LEVEL_PAIRS) & set(map(tuple, result.pairs[["earlier", "later"]].to_numpy()))
    third = ["CDR:1", "CDR:2", "MMSE:1", "MMSE:2", "B", "A", "Vol:1", "Vol:2"]
    other = fitted(clinic_with(2, seed=3, orders=[ORDERS[0], third]), 2)
    assert ebmlib.compare_orders(two, other).verdict == "disagrees"
    assert ebmlib.compare_orders(two, one).verdict == "unclear"


def test_models_are_compared_only_on_like_levels(one, two):
    midway = TWO[TWO["Stage"].between(2, 6) & (TWO["Subtype"] == 2)]
    scores = ebmlib.compare_models({"one": one, "two": two}, midway)
    assert (set(scores["best"]), set(scores["n_observed"])) == ({"two"}, {5})
    other = fitted(ONE, biomarkers=LEVELS | {"CDR": {"levels": [2]}}, max_draws=8)
    assert "CDR:1" not in ebmlib.compare_orders(one, other).pairs.to_numpy()
    with pytest.raises(InputError, match="Give 'CDR' the same in every model"):
        ebmlib.compare_models({"one": one, "other": other}, ONE)
