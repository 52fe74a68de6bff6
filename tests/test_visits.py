"""The joint model on repeat visits, through the estimator, against a known truth."""

from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ebmlib
from ebmlib import EventBasedModel, InputError, JointEventBasedModel
from ebmlib.joint.design import plain_design
from ebmlib.joint.parameters import N_SHARED
from ebmlib.joint.summaries import event_years

pytestmark = pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")  # most fits are capped
YEARS = pd.Series([0.0, 3, 6, 9], list("abcd"))
CURVES = {
    "probit": stats.norm(scale=1.5).cdf,
    "ramp": stats.uniform(-2, 4).cdf,
    "gompertz": lambda lag: 2 ** -np.exp(-lag / 1.5),
}


class Clinic(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    subject: pd.Series
    years: pd.Series
    time: pd.Series  # in years after the first event, at the median pace

    @property
    def visits(self):
        return {"subject": self.subject, "years": self.years}

    def rows(self, chosen):
        return Clinic(*(own[chosen] for own in self))


def clinic(n=150, seed=0, curve="probit", entry=(-6, 11), n_visits=5):
    rng = np.random.default_rng(seed)
    subject, visit = np.divmod(np.arange(n * n_visits), n_visits)
    lag = visit + (visit > 0) * rng.uniform(-0.2, 0.2, len(visit))
    time = rng.uniform(*entry, n)[subject] + rng.lognormal(0, 0.3, n)[subject] * lag
    values = 4 * CURVES[curve](time[:, None] - YEARS.to_numpy())
    values += 0.7 * rng.normal(size=(n, 4))[subject] + 0.7 * rng.normal(size=values.shape)
    values[rng.random(values.shape) < 0.1] = np.nan
    worse = (time[:, None] > rng.normal([2, 7], 0.8, (n, 2))[subject]).sum(axis=1)
    X = pd.DataFrame(values, columns=YEARS.index).eval("b = 50 - 3 * b")
    labels, age = np.array(["CN", "MCI", "AD"])[worse], rng.uniform(60, 80, n)[subject] + lag
    return Clinic(X, *map(pd.Series, (labels, subject, age, time)))


def fit(cohort, diagnosed=True, max_draws=4, subset=None, **options):
    model = JointEventBasedModel(n_jobs=1, max_draws=max_draws, **options)
    return model.fit(cohort.X, cohort.y if diagnosed else None, subset, **cohort.visits)


@pytest.fixture(scope="module")
def model():
    return fit(clinic(250), max_draws=8)


@pytest.fixture(scope="module")
def new():
    return clinic(400, seed=1)


def test_one_fit_gives_the_order_and_its_years(model):
    years = model.years_
    assert model.order_ == list(years.index) == list(YEARS.index)
    assert years["years"].to_numpy() == pytest.approx(YEARS.to_numpy(), abs=1)
    assert model.summary_["direction"].tolist() == ["up", "down", "up", "up"]


def test_other_curves_and_no_diagnoses_give_the_same_course_and_its_intervals_hold():
    held = []
    for seed, (curve, diagnosed) in enumerate(product(CURVES, [True, False])):
        years = fit(clinic(120, seed, curve), diagnosed, max_draws=8).years_
        assert list(years.index) == list(YEARS.index)
        assert years.at["d", "years"] == pytest.approx(9, rel=0.2)
        held += list(YEARS.between(years["years_low"], years["years_high"])[1:])
    assert np.mean(held) >= 0.7  # the events of one cohort err alike


def test_follow_up_that_ends_at_the_diagnosis_keeps_the_years():
    cohort = clinic(250, entry=(-8, 7), n_visits=7)
    years = fit(cohort.rows((cohort.y == "AD").groupby(cohort.subject).cumsum() <= 1)).years_
    assert years.at["c", "years"] == pytest.approx(6, rel=0.15)


def test_one_slip_in_a_history_moves_neither_its_stage_nor_the_others_forecasts(model, new):
    second = new.X.index % 5 == 1
    late = second & (new.time > 9) & new.X.notna().all(axis=1)
    slipped = new.X.assign(a=new.X["a"].mask(late, -3))
    before, after = (model.stage(X, **new.visits)["progress"] for X in (new.X, slipped))
    assert late.sum() > 40
    assert (before - after)[late].abs().max() < 1
    before, after = (model.forecast(X, **new.visits)["median"]["c"] for X in (new.X, slipped))
    assert (before - after).abs().max() < 1


def test_the_years_allow_for_fast_decliners_who_drop_out():
    cohort, rng = clinic(500, n_visits=6), np.random.default_rng(0)
    visit, by_subject = cohort.X.index % 6, cohort.time.groupby(cohort.subject)
    fast = (by_subject.last() - by_subject.first()).to_numpy() > 5
    last = rng.geometric(np.where(fast, 0.6, 0.05))[cohort.subject]
    years = fit(cohort.rows(visit <= last), max_draws=3).years_
    assert years.at["d", "years"] == pytest.approx(9, rel=0.1)


def test_where_fast_decliners_drop_out_the_risks_are_for_those_who_stay():
    cohort = clinic(1000, 2, entry=(-8, 2), n_visits=9)
    paces = cohort.time.diff().groupby(cohort.subject).transform("last")
    stays = np.random.default_rng(0).geometric(np.where(paces[::9] > 1, 0.4, 0.05)).repeat(9)
    cohort = cohort.rows(np.arange(9000) % 9 <= stays)
    fitted, new = (cohort.rows(cohort.subject % 2 == half) for half in range(2))
    later = new.subject.duplicated()
    late = new.years - new.years.groupby(new.subject).transform("first") > 4.5
    model, errors = fit(fitted, max_draws=3), []
    for _ in range(2):  # the second time, as if nobody had left
        risk = model.forecast(new.X.mask(later, axis=0), **new.visits)["risk"]["AD"]
        errors.append(abs((risk - (new.y == "AD"))[late].mean()))
        vars(model._learned.staging.distributions)["dropout_rate"] = 0
    assert errors[0] < 0.08 < errors[1]


def test_a_cohort_whose_controls_all_fall_ill_is_fitted():
    cohort = clinic(60, entry=(-2, 4), n_visits=8)
    cohort = cohort.rows(cohort.y.ne("CN").groupby(cohort.subject).transform("any"))
    assert fit(cohort, max_draws=3).summary_["direction"].to_dict() == dict.fromkeys(
        "acd", "up"
    ) | {"b": "down"}


def test_people_who_stand_still_give_no_years():
    cohort = clinic()
    first = cohort.X.groupby(cohort.subject).transform("first")
    X = first + np.random.default_rng(0).normal(0, 0.3, first.shape)
    model = fit(cohort._replace(X=X, y=cohort.y.groupby(cohort.subject).transform("first")))
    assert model.years_.isna().all(axis=None)


@pytest.mark.parametrize(("gap", "expected"), [(0.05, [np.nan] * 3), (2, [np.nan, 0, 2])])
def test_years_need_a_dated_event_that_surely_follows_the_first(gap, expected):
    """An early event that is too vague to date must not lend its span to two that tie."""
    times = np.random.default_rng(0).normal([-5, 0, gap], [5, 0.3, 0.3], (200, 1, 3))
    resamples = SimpleNamespace(
        times=times,
        central_times=times.mean(axis=0),
        fits=[SimpleNamespace(shared=np.zeros(N_SHARED))] * len(times),  # a pace of 1
        narrowed=np.asarray,
        pool=SimpleNamespace(design=plain_design(3)),
    )
    years = event_years(resamples, np.ones(3, bool))[0, 0]
    assert years == pytest.approx(expected, abs=0.1, nan_ok=True)


def test_a_biomarker_that_does_not_change_gets_no_year_but_is_forecast():
    cohort, rng = clinic(), np.random.default_rng(5)
    height = rng.normal(170, 10, 150)[cohort.subject]
    cohort.X["height"] = height + rng.normal(0, 1, len(height))
    cohort.X["copied"] = rng.normal(size=150)[cohort.subject]
    model, later = fit(cohort), cohort.subject.duplicated()
    assert model.years_["years"].dropna().to_dict() == pytest.approx(YEARS.to_dict(), abs=1.5)
    errors = (model.forecast(cohort.X, **cohort.visits)["median"] - cohort.X)[later].abs().mean()
    assert errors["height"] < 2
    assert errors["copied"] < 0.2


def test_a_biomarker_that_recovers_during_follow_up_gets_no_year():
    cohort = clinic()
    lag = cohort.years - cohort.years.groupby(cohort.subject).transform("first")
    cohort.X["e"] = cohort.X["a"].groupby(cohort.subject).transform("first") - 0.1 * lag
    cohort.X["e"] += np.random.default_rng(5).normal(0, 0.5, len(lag))
    model = fit(cohort, max_draws=3)
    assert model.summary_.at["e", "separates"]
    assert sorted(model.years_.dropna().index) == list(YEARS.index)


def test_a_history_stages_better_than_a_visit_alone(model, new):
    truth, first = (
        (new.time.to_numpy()[:, None] > YEARS.to_numpy()).sum(axis=1),
        ~new.subject.duplicated(),
    )
    alone, followed = model.stage(new.X), model.stage(new.X, **new.visits)
    errors = [(own["stage"] - truth)[~first].abs().mean() for own in (alone, followed)]
    assert errors[1] < 0.85 * errors[0]
    pd.testing.assert_frame_equal(followed[first], alone[first], atol=1e-3)


@given(st.integers(0, 2**32), st.floats(-50, 2000))
def test_no_row_is_swayed_by_later_rows_other_people_or_the_clock(model, new, seed, shift):
    rng, few = np.random.default_rng(seed), new.rows(new.subject < 4)
    own = few.rows((few.subject == rng.integers(4)) & (few.X.index % 5 <= rng.integers(5)))
    rows = rng.permutation(own.X.index)
    X, visits = own.X.loc[rows], {"subject": own.subject, "years": own.years + shift}
    pd.testing.assert_frame_equal(
        model.stage(X, **visits), model.stage(few.X, **few.visits).loc[rows], atol=1e-4
    )
    X.loc[rows.max()] = np.nan  # a row's own values don't enter its forecast
    pd.testing.assert_frame_equal(
        model.forecast(X, **visits)["high"],
        model.forecast(few.X, **few.visits)["high"].loc[rows],
        atol=1e-4,
    )


def test_forecasts_beat_the_last_value_and_their_intervals_hold(model, new):
    hidden = new.X.index % 5 >= 2
    known, truth = new.X.mask(pd.Series(hidden), axis=0), new.X[hidden]
    found = {name: own[hidden] for name, own in model.forecast(known, **new.visits).items()}
    last = known.groupby(new.subject).ffill()[hidden]
    assert ((found["median"] - truth).abs().mean() < 0.9 * (last - truth).abs().mean()).all()
    inside = ((found["low"] <= truth) & (truth <= found["high"])).sum() / truth.count()
    assert inside.to_numpy() == pytest.approx(0.9, abs=0.04)

    assert list(found["risk"]) == ["MCI", "AD"]
    for name, worse in (("MCI", ["MCI", "AD"]), ("AD", ["AD"])):
        table = pd.DataFrame({"risk": found["risk"][name], "seen": new.y[hidden].isin(worse)})
        means = table.groupby(pd.cut(table["risk"], [0, 0.1, 0.5, 0.9, 1]), observed=True).mean()
        assert means["seen"].to_numpy() == pytest.approx(means["risk"].to_numpy(), abs=0.09)


def test_a_saved_model_stages_and_forecasts_alike_and_holds_no_subject(tmp_path, new):
    cohort = clinic(60)
    model = fit(cohort._replace(subject="person" + cohort.subject.astype(str)))
    model.save(tmp_path / "model.json")
    saved, few = ebmlib.load(tmp_path / "model.json"), new.rows(new.subject < 5)
    pd.testing.assert_frame_equal(saved.years_, model.years_)
    pd.testing.assert_frame_equal(*(own.stage(few.X, **few.visits) for own in (saved, model)))
    for name, table in saved.forecast(few.X, **few.visits).items():
        pd.testing.assert_frame_equal(table, model.forecast(few.X, **few.visits)[name])
    assert "person" not in (tmp_path / "model.json").read_text()


def test_the_fit_does_not_depend_on_the_rows_the_ids_or_the_clock():
    cohort = clinic(60)
    rows = np.random.default_rng(0).permutation(len(cohort.X))
    other = Clinic(*(own.iloc[rows] for own in cohort))
    other = other._replace(
        X=other.X.iloc[:, ::-1], subject=-other.subject, years=other.years + 1900
    )
    pd.testing.assert_frame_equal(fit(cohort).years_, fit(other).years_, atol=0.02)


def test_forecasts_are_in_raw_units_and_follow_a_covariate_that_is_an_age():
    cohort = clinic()
    size = np.random.default_rng(0).uniform(1, 2, 150)[cohort.subject]
    score = (28 - 3 * cohort.X["d"]).round().clip(0, 30)
    X = cohort.X.assign(age=cohort.years, size=size, d=score)
    X = X.assign(a=np.exp(0.3 * X["a"]) * size, c=X["c"] + 2 * X["age"])
    steps = {
        "a": {"divide_by": "size", "log": True},
        "b": {},
        "c": {"adjust_for": ["age"]},
        "d": {},
    }
    model, hidden = fit(cohort._replace(X=X), biomarkers=steps), pd.Series(X.index % 5 >= 3)
    found = model.forecast(X.mask(hidden, axis=0), **cohort.visits)
    truth = X[list(steps)][hidden]
    inside = ((found["low"][hidden] <= truth) & (truth <= found["high"][hidden])).sum()
    assert (inside / truth.count()).to_numpy() == pytest.approx(0.9, abs=0.06)
    assert found["high"]["d"].max() == 30
    assert (found["median"]["d"] % 1 == 0).all()


def test_subtypes_levels_and_ratings_each_get_their_years():
    cohort = clinic(240)
    swapped = (cohort.subject % 3 == 0).to_numpy()
    cohort.X.loc[swapped, ["a", "c"]] = cohort.X.loc[swapped, ["c", "a"]].to_numpy()
    cohort.X["d"] = (cohort.X["d"] / 2).round().clip(0, 2)
    steps = {"a": {}, "b": {"levels": [47, 41]}, "c": {}, "d": {"levels": [1, 2]}}
    model = fit(cohort, n_subtypes=2, biomarkers=steps)
    larger, smaller = (own.years_["years"] for own in model.subtypes_)
    assert larger["c"] - larger["a"] == pytest.approx(6, abs=1.5)
    assert smaller["a"] - smaller["c"] == pytest.approx(6, abs=1.5)
    assert larger.is_monotonic_increasing
    found = model.forecast(cohort.X, **cohort.visits)["median"]["d"]
    assert set(found) == {0, 1, 2}
    assert (found == cohort.X["d"])[cohort.subject.duplicated()].mean() > 0.6


def test_a_subgroup_has_its_own_order():
    cohort = clinic(200)
    members = (cohort.subject % 2 == 0).to_numpy()
    cohort.X.loc[members, ["a", "d"]] = cohort.X.loc[members, ["d", "a"]].to_numpy()
    assert fit(cohort, subset=members).order_ == list("dbca")
    with pytest.raises(InputError, match="same in all of a subject's rows"):
        fit(cohort, subset=cohort.X.index % 2 == 0)


def test_ratings_of_patients_seen_once_need_no_diagnosis():
    rng = np.random.default_rng(0)
    times = np.array([[0.1, 0.4], [0.25, 0.7], [0.55, 0.85]])
    grades = (rng.random((400, 1, 1)) > times).sum(axis=2)
    grades = np.where(rng.random(grades.shape) < 0.1, rng.integers(3, size=grades.shape), grades)
    X = pd.DataFrame(grades, columns=list("abc")).eval("b = 2 - b")
    levels = {"a": {"levels": [1, 2]}, "b": {"levels": [1, 0]}, "c": {"levels": [1, 2]}}
    model = JointEventBasedModel(biomarkers=levels, max_draws=5).fit(X)
    assert model.order_ == ["a:1", "b:1", "a:2", "c:1", "b:2", "c:2"]
    assert model.has_order_
    assert model.years_.isna().all(axis=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda years: years.mask(years.index == 1, years[0]), "Rows 0 and 1 are duplicates"),
        (lambda years: years * 12, "hold years"),
        (lambda years: years * 365.25, "hold years"),
        (lambda years: pd.Series(years.index % 5 * 6), "hold years"),
        (lambda years: pd.to_datetime(years * 365.25, unit="D"), "For dates"),
        (lambda years: years.mask(years.index == 7), "missing in row 7"),
        (lambda years: None, "go together"),
    ],
)
def test_times_that_cannot_be_right_are_refused(change, message):
    cohort = clinic(30)
    with pytest.raises(InputError, match=message):
        fit(cohort._replace(years=change(cohort.years)))


def test_what_a_model_cannot_do_is_refused(model):
    cohort, z_levels = clinic(60), {key: {"z_levels": [1]} for key in "abcd"}
    with pytest.raises(InputError, match="which way"):
        JointEventBasedModel().fit(cohort.X)
    with pytest.raises(InputError, match="no controls"):
        fit(cohort, diagnosed=False, biomarkers=z_levels)
    with pytest.raises(InputError, match="one row per subject"):
        EventBasedModel().fit(cohort.X, cohort.y, **cohort.visits)
    with pytest.raises(InputError, match="limit of 1,000"):
        fit(clinic(1, n_visits=1001))
    asked = cohort.X[:1].reindex([0, 1])
    assert model.forecast(asked, subject=[1, 1], years=[70, 78])["median"].notna().all(axis=None)
    with pytest.raises(InputError, match="twice the longest follow-up"):
        model.forecast(asked, subject=[1, 1], years=[70, 79])
    fixtures = Path(__file__).parent / "fixtures"
    old, rows = (
        ebmlib.load(fixtures / "format_2_joint.json"),
        pd.read_csv(fixtures / "format_2_rows.csv"),
    )
    visits = {"subject": rows.index // 3, "years": rows.index % 3}
    pd.testing.assert_frame_equal(old.stage(rows, **visits), old.stage(rows))
    with pytest.raises(InputError, match="no repeat visits"):
        old.forecast(rows, **visits)
