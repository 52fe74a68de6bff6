"""The joint model's engine, against SciPy and against simulations with a known truth."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from courses import clinic_with
from joint_reference import log_likelihood as reference
from scipy import optimize, special, stats

import ebmlib
from ebmlib import FitWarning, JointEventBasedModel
from ebmlib.core.scaling import scale
from ebmlib.joint import evidence, fitting, resample
from ebmlib.joint.design import PLAIN, RAMP, RATING, new_design, plain_design
from ebmlib.joint.optimiser import optimise
from ebmlib.joint.parameters import joined, split
from ebmlib.joint.posterior import Problem, log_posterior
from ebmlib.joint.priors import MARKER_PRIORS, log_prior, new_prior
from ebmlib.joint.states import latent_states
from ebmlib.joint.subjects import Schedule, Subjects, lay_out, lay_out_visits
from ebmlib.joint.ties import are_correlated, find_intervals
from ebmlib.models.model_file import read_model

FIXTURES = Path(__file__).parent / "fixtures"
N_EVENTS = 4
ROUGH = pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")  # weak or capped, on purpose


def quick(X, y, subset=None, max_draws=8):
    return JointEventBasedModel(n_jobs=1, max_draws=max_draws).fit(X, y, subset)


def design(levels=False, n_subtypes=1, n_parts=2):
    """With `levels`, the last two biomarkers are a ramp and a rating."""
    mixed = new_design(
        np.array([PLAIN, PLAIN, RAMP, RATING]),
        np.array([0, 1, 2, 2, 2, 3, 3]),
        np.array([0, 0, -0.3, 1, 2.5, 0.5, 1.5]),
    )
    chosen = mixed if levels else plain_design(N_EVENTS)
    return chosen._replace(n_subtypes=n_subtypes, n_parts=n_parts)


DESIGNS = pytest.mark.parametrize("design", [design(), design(True), design(True, 3)])
VISITS = pytest.mark.parametrize("most_visits", [1, 5])


def some_people(count, most_visits, rng):
    """Each one's values, years and groups. The first people have each group at each visit."""
    people = []
    for index in range(count):
        n_visits = rng.integers(1, most_visits + 1)
        values = rng.normal(1, 1.3, (N_EVENTS, n_visits))
        values[rng.random(values.shape) < 0.2] = np.nan
        values[0, 0] = rng.normal(1, 1.3)
        years = np.cumsum([0, *rng.uniform(0.3, 3, n_visits - 1)])
        groups = (
            np.full(n_visits, index) if index < 3 else rng.choice(3, n_visits, p=[0.6, 0.3, 0.1])
        )
        people.append((values, years, groups))
    return people


def laid_out(design, people, lags=None, real=np.float32):
    values, years, groups = (np.hstack(own) for own in zip(*people, strict=True))
    schedule = None if lags is None else Schedule(np.cumsum(years == 0), years, groups)
    subjects = Subjects(*(own.astype(real) for own in lay_out(design, values, groups, schedule)))
    return subjects, schedule and lay_out_visits(schedule, lags)


def some_parameters(prior, rng):
    return prior.means + 0.5 * prior.sds * rng.normal(size=len(prior.means))


def problem_of(design, parts, real=np.float32):
    """A problem, and its visits."""
    years = np.hstack([years for people in parts for _, years, _ in people])
    lags, prior = np.unique(years) if years.any() else None, new_prior(design, repeats=True)
    subjects, visits = zip(*(laid_out(design, people, lags, real) for people in parts), strict=True)
    problem = Problem(
        subjects, design, latent_states(design, lags), prior, np.arange(len(prior.means))
    )
    return problem, None if lags is None else visits


@DESIGNS
@VISITS
@pytest.mark.parametrize("seed", range(2))
def test_the_likelihood_is_that_of_a_dense_normal_in_each_state(design, most_visits, seed):
    rng = np.random.default_rng(seed)
    parts = [some_people(count, most_visits, rng) for count in (12, 5)]
    problem, visits = problem_of(design, parts)
    vector = some_parameters(problem.prior, rng)
    expected = sum(
        reference(vector, design, part, *person, visits[part].dropout[index] if visits else 0)
        for part, people in enumerate(parts)
        for index, person in enumerate(people)
    )
    fit = log_posterior(vector, problem, visits)[0] - log_prior(vector, problem.prior, design)[0]
    assert fit == pytest.approx(2 * expected, abs=2e-3)


def test_dropout_is_leaving_less_its_chance_weighted_by_the_share_still_there():
    # The third ends at a diagnosis, and the fourth at the study's end.
    groups = [[0], [0, 0], [0, 2], [0, 0, 0]]
    people = [(np.ones((N_EVENTS, len(own))), np.arange(len(own)), np.array(own)) for own in groups]
    dropout = laid_out(design(), people, np.arange(3.0))[1].dropout
    later = 3 / 4 * 1 / 2  # three in four stay for a second visit, and half of those then leave
    assert dropout == pytest.approx([1 - 1 / 4, later - 1 / 4, -1 / 4, -later - 1 / 4])


def test_more_visits_at_one_lag_are_no_further_chances_to_drop_out():
    def dropouts(*histories):
        years = np.hstack(histories).astype(float)
        subject = np.repeat(range(len(histories)), list(map(len, histories)))
        return lay_out_visits(Schedule(subject, years, 0 * subject), np.arange(3.0)).dropout

    in_hospital = dropouts([0], [0, 1, 1], [0, *[1] * 200, 2])
    assert in_hospital == pytest.approx(dropouts([0], [0, 1], [0, 1, 2]))


def test_the_prior_sums_the_common_values_out():
    prior = new_prior(design())
    covariance = np.diag(prior.sds**2)
    places = split(np.arange(len(prior.means), dtype=float), design()).markers.astype(int)
    for column, common_sd in enumerate(MARKER_PRIORS[:, 2]):
        covariance[np.ix_(places[:, column], places[:, column])] += common_sd**2
    normal = stats.multivariate_normal(prior.means, covariance)
    vector = some_parameters(prior, np.random.default_rng(0))
    expected = normal.logpdf(vector) - normal.logpdf(prior.means)
    assert log_prior(vector, prior, design())[0] == pytest.approx(expected)


@DESIGNS
@VISITS
def test_the_gradient_is_the_objectives(design, most_visits):
    rng = np.random.default_rng(1)
    parts = [some_people(count, most_visits, rng) for count in (300 // most_visits**2, 8)]
    problem = problem_of(design, parts, np.float64)
    vector = some_parameters(problem[0].prior, rng)
    differences = [
        (log_posterior(vector + step, *problem)[0] - log_posterior(vector - step, *problem)[0])
        / 2e-6
        for step in 1e-6 * np.eye(len(vector))
    ]
    gradient = log_posterior(vector, *problem)[1]
    assert gradient == pytest.approx(differences, rel=1e-6, abs=1e-5)
    in_float32 = log_posterior(vector, *problem_of(design, parts))[1]
    assert in_float32 == pytest.approx(gradient, rel=1e-3, abs=0.01)


def test_the_optimiser_never_falls_and_ends_where_scipy_can_add_little(toy):
    training = JointEventBasedModel().training(toy.X.iloc[:, :N_EVENTS], toy.diagnosis)
    people = [(training.scaled.values, np.zeros(len(toy.X)), training.groups)]
    problem = problem_of(design(n_parts=1), [people, people])
    prior, rng = problem[0].prior, np.random.default_rng(2)
    start, variances = prior.means + 0.1 * rng.normal(size=len(prior.means)), prior.sds**2 / 100
    modes = [optimise(start, variances, *problem, 0.1, count) for count in [*range(1, 40), 400]]
    assert (np.diff([mode.log_posterior for mode in modes]) >= 0).all()
    assert modes[-1].converged and not modes[2].converged
    assert modes[-1].log_posterior == log_posterior(modes[-1].vector, *problem)[0]

    def loss(vector):
        value, gradient = log_posterior(vector, *problem)
        return -value, -gradient

    polished = optimize.minimize(loss, modes[-1].vector, jac=True, method="L-BFGS-B")
    assert -polished.fun - modes[-1].log_posterior < 3


def test_all_at_once_ties_the_subgroups_times_alone(toy):
    training = JointEventBasedModel().training(toy.X, toy.diagnosis, np.arange(len(toy.X)) % 2 == 0)
    pool = resample.new_pool(training.scaled, plain_design(5), training.groups, training.subset)
    own, others = np.ptp(
        resample.fit_resample(pool.with_orders(0), 0, 0).fit.logit_times[:, 0], axis=1
    )
    assert own == 0 < others


def test_each_resample_draws_its_own_values_from_a_ties_interval():
    rng = np.random.default_rng(0)
    smooth, groups = rng.normal(size=2000), np.tile([0, 2], 1000)
    raw = np.array([smooth, np.round(smooth), np.maximum(smooth, -0.5)])
    intervals = find_intervals(scaled := scale(raw, groups, np.ones(3)), np.zeros(3, bool))
    one, other = (
        intervals.draw(np.arange(2000), rng) * scaled.unit[:, None] + scaled.centre[:, None]
        for _ in range(2)
    )
    assert (one[0] == other[0]).all()
    assert (one[1] != other[1]).all()
    assert stats.kstest(one[1] - raw[1], stats.uniform(-0.5, 1).cdf).pvalue > 0.01
    piled = raw[2] == -0.5
    limit, beyond = stats.norm.ppf(piled.mean()), (one[2, piled] + 0.5) / scaled.unit[2]
    assert stats.kstest(limit + beyond, stats.truncnorm(-np.inf, limit).cdf).pvalue > 0.01


def test_staging_uses_the_likelihood_that_was_fitted(toy):
    model = JointEventBasedModel()
    training = model.training(toy.X.iloc[:, :N_EVENTS], toy.diagnosis)
    scaled, ensemble = training.scaled, model.refit(training, 5).distributions
    pool = resample.new_pool(scaled, plain_design(N_EVENTS), training.groups, training.subset)
    values, sizes = scaled.values[:, ::60], np.bincount(training.groups)
    fits = [
        [
            reference(vector, pool.design, 0, own[:, None], [0], np.array([group]))
            for own in values.T
        ]
        + np.log(size / sizes.sum())
        for vector in (
            joined(pool.design, *resample.fit_resample(pool, 5, i).fit) for i in range(8)
        )
        for group, size in enumerate(sizes)
    ]
    expected = special.logsumexp(fits, axis=0) - np.log(8)
    assert ensemble.log_density(values, None) == pytest.approx(expected, abs=1e-3)


@ROUGH
@pytest.mark.parametrize("in_subgroup", [False, True])
def test_intervals_hold_the_truth_and_say_something(in_subgroup):
    covers, widths = [], []
    for seed in range(10):
        X, y, _ = ebmlib.toy_cohort(300, 6, effect=1.8, seed=seed)
        subset = np.arange(300) % 2 == 0 if in_subgroup else None
        if in_subgroup:  # the rest follow another order
            X.iloc[1::2] = X.iloc[1::2, [2, 3, 0, 1, 5, 4]].to_numpy()
        summary = quick(X, y, subset).summary_.loc[X.columns]
        low, high, truth = summary["position_low"], summary["position_high"], np.arange(1, 7)
        covers.append(np.mean((low <= truth) & (truth <= high)))
        widths.append(np.mean(high - low + 1))
    assert np.mean(covers) >= 0.9
    assert np.mean(widths) < 3.6


@ROUGH
def test_five_patients_give_wide_intervals_that_hold_the_truth():
    widths, covers = [], []
    for seed in range(8):
        X, y, _ = ebmlib.toy_cohort(300, 6, effect=2, seed=seed)
        few = (y == "CN") | (y == "AD") & ((y == "AD").cumsum() <= 5)
        whole, own = (quick(X[rows], y[rows]).summary_.loc[X.columns] for rows in (y.notna(), few))
        widths.append(
            [(each["position_high"] - each["position_low"]).mean() for each in (whole, own)]
        )
        covers.append(
            pd.Series(range(1, 7), X.columns).between(own["position_low"], own["position_high"])
        )
    assert np.mean(covers) >= 0.9
    assert np.diff(np.mean(widths, axis=0)) > 1


def all_at_once(kind, seed):
    rng = np.random.default_rng(seed)
    group, noise = rng.integers(3, size=400), rng.normal(size=(400, 8))
    if kind == "correlated":
        noise = 0.75 * noise + 0.66 * np.repeat(rng.normal(size=(400, 2)), 4, axis=1)
    X = np.outer(group / 2 + 0.25 * rng.normal(size=400), rng.uniform(1, 3.5, 8)) + noise
    if kind == "skewed":
        X[:, ::2] = np.exp(0.4 * X[:, ::2])
    return X, np.array(["CN", "MCI", "AD"])[group]


@ROUGH
@pytest.mark.parametrize("kind", ["plain", "skewed", "correlated"])
def test_no_order_is_found_where_all_change_together(kind):
    models = [quick(*all_at_once(kind, seed), max_draws=15) for seed in range(3)]
    for model in models:
        assert model.evidence_.at[1, "gain"] < 2 * model.evidence_.at[1, "gain_se"]
        assert any("establish no order" in message for message in model.warnings_)
    assert np.mean([(model.precedence_.to_numpy() >= 0.95).sum() / 28 for model in models]) < 0.2


def test_an_order_is_found_where_there_is_one_and_its_evidence_is_saved(toy, tmp_path):
    model = JointEventBasedModel().fit(toy.X, toy.diagnosis)
    without, with_order = model.evidence_["log_likelihood"]
    assert model.evidence_.at[1, "gain"] == pytest.approx(with_order - without)
    assert model.evidence_.at[1, "gain"] > 5 * model.evidence_.at[1, "gain_se"]
    assert not model.warnings_
    model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(ebmlib.load(tmp_path / "model.json").evidence_, model.evidence_)


def test_optimisations_that_are_cut_short_count_against_convergence(toy, monkeypatch):
    monkeypatch.setattr(resample, "MAX_ITERATIONS", 3)
    with pytest.warns(FitWarning, match="without converging"):
        model = JointEventBasedModel(n_jobs=1).fit(toy.X, toy.diagnosis)
    assert model.diagnostics_["monte_carlo_error"].max() <= fitting.ERROR_GOAL
    assert not model.converged_


@ROUGH
def test_the_monte_carlo_error_is_the_spread_between_seeds():
    X, y, _ = ebmlib.toy_cohort(100, 3, effect=1.2, seed=4)
    fits = [
        JointEventBasedModel(n_jobs=1, max_draws=10, random_state=seed).fit(X, y)
        for seed in range(12)
    ]
    spread = np.std([fit.precedence_.loc[list(X), list(X)] for fit in fits], axis=0, ddof=1).max()
    assert np.mean([fit.diagnostics_.max() for fit in fits]) == pytest.approx(spread, rel=0.5)


def test_the_monte_carlo_error_does_not_grow_with_the_number_of_pairs():
    times = np.random.default_rng(0).normal(size=(100, 1, 1, 200))  # so every pair is a toss-up
    fits = [SimpleNamespace(logit_times=own) for own in times]
    errors = fitting.JointFit(SimpleNamespace(n_subsamples=2), fits).errors
    assert errors.max() == pytest.approx(0.5 / 100**0.5, rel=0.05)


@ROUGH
def test_one_event_that_is_surely_first_is_an_order():
    rng = np.random.default_rng(0)
    time = rng.uniform(0, 1, 120)
    X = rng.normal(size=(120, 6)) + 3 * (time[:, None] > [0.25, *[0.6] * 5])
    model = quick(X, np.where(time < 0.3, "CN", "AD"), max_draws=15)
    assert model.has_order_
    assert (model.precedence_.loc[0].drop(0) >= 0.95).all()


@ROUGH
def test_a_biomarker_of_pure_noise_does_not_look_placed():
    widths = []
    for seed in range(8):
        X, y, _ = ebmlib.toy_cohort(300, 5, effect=3, seed=seed)
        X["noise"] = np.random.default_rng([seed, 1]).normal(size=300)
        own = quick(X, y, max_draws=15).summary_.loc["noise"]
        widths.append(own["position_high"] - own["position_low"] + 1)
    assert np.median(widths) >= 5
    assert min(widths) >= 3


def test_a_fit_of_one_order_says_when_there_are_two(estimator):
    X, y, _ = ebmlib.toy_cohort(400, 6, effect=3, seed=1)
    X.iloc[::3] = X.iloc[::3, [0, 3, 4, 1, 2, 5]].to_numpy()
    with pytest.warns(FitWarning) as caught:
        model = estimator().fit(X, y)
    assert any("two subtypes" in str(each.message) for each in caught)
    assert model.evidence_.at[2, "gain"] > 2 * model.evidence_.at[2, "gain_se"]


@ROUGH
def test_the_band_holds_nine_in_ten_of_a_skewed_falling_biomarker():
    X, y, stage = ebmlib.toy_cohort(800, 4, effect=3.5, seed=3)
    X["marker_2"] = 50 - 10 * np.exp(0.25 * X["marker_2"])
    curves = quick(X, y).curves([0, 4]).set_index(["biomarker", "progress"])
    for progress, rows in ((0, stage < 2), (4, stage >= 2)):
        median, low, high = curves.loc["marker_2", progress]
        assert X["marker_2"][rows].between(low, high).mean() == pytest.approx(0.9, abs=0.04)
        assert (X["marker_2"][rows] < median).mean() == pytest.approx(0.5, abs=0.06)


def test_a_format_1_model_is_saved_again_and_has_curves(tmp_path):
    model, rows = (
        ebmlib.load(FIXTURES / "format_1_joint.json"),
        pd.read_csv(FIXTURES / "format_1_rows.csv"),
    )
    model.save(tmp_path / "again.json")
    staged = ebmlib.load(tmp_path / "again.json").stage(rows)
    pd.testing.assert_frame_equal(staged, model.stage(rows), check_exact=True)
    curves = model.curves([0, 3])
    assert curves["value"].between(curves["value_low"], curves["value_high"], "neither").all()
    staging = read_model(FIXTURES / "format_1_joint.json").staging
    typical = curves.pivot(index="progress", columns="biomarker", values="value")
    scaled = (
        typical[[recipe.column for recipe in staging.recipes]] - staging.centre
    ) / staging.unit
    posterior = staging.posterior(scaled.to_numpy().T)
    assert posterior.argmax(axis=0).tolist() == [0, 3]


def test_correlation_is_found_in_one_pair_or_in_all_and_seldom_in_noise():
    noises = np.random.default_rng(0).normal(size=(200, 12, 60))
    noises[:, 5, :20] = np.nan
    assert np.mean([are_correlated(noise) for noise in noises]) < 0.13  # two tests at 5%
    assert all(are_correlated(noise[1:] + 0.7 * noise[0]) for noise in noises)
    assert all(are_correlated(np.vstack([noise, noise[0] + 0.5 * noise[1]])) for noise in noises)


def test_a_copy_in_other_units_hides_no_order(estimator, toy):
    model = estimator().fit(toy.X.assign(copy=1000 * toy.X["marker_3"]), toy.diagnosis)
    assert model.evidence_.at[1, "gain"] > 4 * model.evidence_.at[1, "gain_se"]


def test_a_subtype_needs_a_gain_that_is_both_sure_and_large_enough():
    rows = np.array([[0, 0, 0], [0, 0.01, 0.001], [0, 0.01, 0.001], [0, 0.1, 0.06], [0, 0.1, 0.04]])
    clear = [evidence.gains_clearly(rows, count) for count in range(1, 5)]
    assert clear == [True, False, False, True]


@ROUGH
def test_gradual_change_does_not_pass_for_two_subtypes():
    gains = []
    for seed in range(4):
        table = clinic_with(1, 200, seed)
        model = JointEventBasedModel(n_subtypes=2, max_draws=3, n_jobs=1)
        gains.append(
            model.fit(table[["A", "B", "MMSE", "Vol"]], table["DX"]).evidence_.at[2, "gain"]
        )
    assert np.mean(gains) < 0


@ROUGH
def test_a_very_large_cohort_is_dealt_into_subsamples_that_give_its_own_spread(monkeypatch):
    X, y, _ = ebmlib.toy_cohort(3000, 4, effect=2.5)
    widths = []
    for cases in (5000, 250):
        monkeypatch.setattr(resample, "_CASES_PER_SUBSAMPLE", cases)
        times = quick(X, y, max_draws=12).event_times_
        widths.append((times["time_high"] - times["time_low"]).mean())
    assert widths[1] == pytest.approx(widths[0], rel=0.25)
    training = JointEventBasedModel().training(X, y)
    pool = resample.new_pool(training.scaled, plain_design(4), training.groups, training.subset)
    dealt = [resample.fit_resample(pool, 0, index).drawn for index in range(pool.n_subsamples)]
    assert len(dealt) > 4
    assert sorted(np.concatenate(dealt)) == list(range(3000))
