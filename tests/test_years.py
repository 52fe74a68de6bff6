"""The years between events, on cohorts whose pace is known."""

from copy import replace

import numpy as np
import pandas as pd
import pytest
from courses import clinic_with
from hypothesis import given, settings
from hypothesis import strategies as st
from pace_simulations import SETTINGS, Setting, followed_cohort, load, measured_years, quick_fit
from scipy.optimize import approx_fprime
from test_follow_up import MONTHS, with_visits

from ebmlib.outcomes.halfway import Sigmoids
from ebmlib.outcomes.steps import successive_visits
from ebmlib.outcomes.years import timeline

SMALL = Setting(times=(0, 2, 4, 6), rise=2, n_subjects=250, n_visits=4)
SUBTYPES = """
table = "visits.csv"
subtypes = 2
columns = { subject = "ID", diagnosis = "DX", months = "Month" }
diagnoses = { control = ["CN"], intermediate = ["MCI"], patient = ["AD"] }
biomarkers = { m0 = {}, m1 = { levels = [-1, -4] }, m2 = {}, m3 = {} }
analysis = { max_draws = 8, folds = 2, horizons = [24], resamples = 10 }
"""


def steps_of(table, subgroup="all", **more):
    cohort = load(table, **more)
    return successive_visits(cohort, quick_fit(cohort), subgroup)


@pytest.fixture(scope="module")
def steps():
    return steps_of(followed_cohort(SMALL, 0))


@pytest.mark.parametrize(
    ("name", "model"),
    [("Even, steps", "joint"), ("Uneven, gradual", "paper"), ("Population", "joint")],
)
def test_a_known_pace_is_recovered(name, model):
    setting = SETTINGS[name]
    events = measured_years(setting, model, 0).events
    truth = [setting.times[int(event[1:])] for event in events.index]
    assert events["years"].tolist() == pytest.approx(truth, abs=0.15 * 10.5)
    assert events["years_low"].iloc[-1] < 10.5 < events["years_high"].iloc[-1] < 14


def test_the_pace_is_low_where_events_are_far_apart():
    pace = measured_years(SETTINGS["Uneven, steps"], "paper", 0).pace
    assert pace["pace_high"].iloc[0] < pace["pace_low"].iloc[-2]


def test_noise_alone_gives_no_years():
    still = followed_cohort(replace(SMALL, gap=0), 0).drop_duplicates(["ID", "Month"])
    still["Month"] = 12 * still.groupby("ID").cumcount()
    assert timeline(steps_of(still)) is None


@settings(max_examples=2)
@given(st.floats(0.2, 5))
def test_the_years_scale_with_the_clock(steps, factor):
    slower = replace(steps, table=steps.table.assign(years=steps.table["years"] * factor))
    events = timeline(slower).events
    assert events.to_numpy() == pytest.approx(timeline(steps).events.to_numpy() * factor, rel=0.02)
    assert events["years"].is_monotonic_increasing


def test_a_biomarker_that_chose_the_subjects_is_not_timed():
    chosen = steps_of(followed_cohort(SMALL, 0), "high", subgroups={"high": {"m0": {"above": 1}}})
    assert "m0" not in chosen.values
    assert timeline(chosen).events["years"].isna().tolist() == [True, False, False, False]


def test_an_event_far_from_its_place_is_left_out(steps):
    order = ["m3", "m0", "m1", "m2"]
    result = timeline(replace(steps, past=steps.past[order], order=order))
    assert result.out_of_place == ["m3"]
    assert result.events["years"]["m2"] == pytest.approx(4, rel=0.25)


def test_the_few_that_are_misplaced_go_and_not_the_many():
    six = steps_of(followed_cohort(replace(SMALL, times=(0, 2, 4, 6, 8, 8.5)), 0))
    order = ["m4", "m5", "m0", "m1", "m2", "m3"]
    assert timeline(replace(six, past=six.past[order], order=order)).out_of_place == order[:2]


def test_an_event_put_first_by_mistake_has_an_interval_that_holds_its_own_date():
    close = steps_of(followed_cohort(replace(SMALL, times=(0, 1, 4, 6), n_subjects=500), 0))
    order = ["m1", "m0", "m2", "m3"]
    events = timeline(replace(close, past=close.past[order], order=order)).events
    assert events["years"].iloc[0] == 0 and events["years"].is_monotonic_increasing
    assert events["years_high"]["m1"] > 0.8 and events["years_low"]["m0"] == 0
    assert events["years"]["m3"] == pytest.approx(6, rel=0.15)


def test_one_newton_step_stands_for_a_refit(steps):
    values, progress = (
        steps.values.to_numpy(),
        steps.table[["before", "after"]].T.to_numpy().ravel(),
    )
    weights = np.full(len(values), 0.2)
    fit = Sigmoids(values, progress, weights)
    numerical = approx_fprime(fit._start, lambda vector: fit._cost(vector, weights)[0], 1e-7)
    assert fit._cost(fit._start, weights)[1] == pytest.approx(numerical, abs=0.01)

    resampled = weights * np.random.default_rng(0).poisson(1, len(weights))
    stepped, own = fit.place(resampled).shares, fit.place(weights).shares
    refitted = Sigmoids(values, progress, resampled).place(resampled).shares
    assert np.abs(stepped - refitted).max() < np.abs(own - refitted).max() / 3


@pytest.mark.parametrize(("n_followed", "words"), [(10, "there are 10"), (90, "clearly moved")])
def test_the_notebook_says_when_follow_up_is_too_thin(
    run, clinic, write_study, tmp_path, n_followed, words
):
    table = with_visits(clinic)
    table = table[(table["Month"] == 0) | (table.index < n_followed)]
    result = run("06", write_study(table, columns=MONTHS))
    assert "too thin to tell the years" in result.text and words in result.text
    assert not (tmp_path / "out/all/tables/years.csv").exists()


def test_each_subtype_and_level_gets_its_years(run, tmp_path):
    """One subtype has the other's times from m2 on, and m1 falls through two levels."""
    setting = Setting(times=(0, 2, 4, 6), rise=3, effect=5, n_subjects=300)
    other = followed_cohort(setting, 1).rename(
        columns={"m0": "m2", "m1": "m3", "m2": "m0", "m3": "m1"}
    )
    table = pd.concat(
        [followed_cohort(replace(setting, n_subjects=450), 0), other.eval("ID = ID + 1000")]
    )
    table.assign(m1=-table["m1"]).to_csv(tmp_path / "visits.csv", index=False)
    (tmp_path / "study.toml").write_text(SUBTYPES)
    result = run("06", tmp_path / "study.toml")
    years = result.table("years").set_index(["subtype", "biomarker"])["years"]
    lead = 3 * np.log(4) / np.log(81)  # from a fifth of the change to half of it
    first = {"m0": 0, "m1:1": 2 - lead, "m1:2": 2 + lead, "m2": 4, "m3": 6}
    second = {"m2": 0, "m3": 2, "m0": 4, "m1:1": 6 - lead, "m1:2": 6 + lead}
    assert years[1].to_dict() == pytest.approx(first, abs=1)
    assert years[2].to_dict() == pytest.approx(second, abs=1)
    assert "in subtype 2" in result.findings[-1] and "m1 ≤ -4" in result.findings[-1]
    assert "m1:" not in result.text
    assert "hazard ratio per stage" in run("07", tmp_path / "study.toml").text


@pytest.mark.parametrize("n_followed", [0, 1])
def test_a_subtype_that_nobody_followed_is_in_has_no_timeline(n_followed):
    table = clinic_with(2).assign(Month=0)
    table = pd.concat([table, table[:n_followed].assign(Month=12)])
    cohort = load(table, "joint", subtypes=2, biomarkers={name: {} for name in ("A", "B", "Vol")})
    model = quick_fit(cohort)
    steps = [successive_visits(cohort, model, subtype=number) for number in (1, 2)]
    assert sum(own.n_subjects for own in steps) == n_followed
    assert list(map(timeline, steps)) == [None, None]
