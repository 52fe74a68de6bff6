"""The joint model's engine, against SciPy and against simulations with a known truth."""

from copy import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import ebmlib
from ebmlib import FitWarning, JointEventBasedModel
from ebmlib.core.scaling import scale
from ebmlib.joint import evidence, fitting, resample
from ebmlib.joint.cells import fill_cells
from ebmlib.joint.correlation import are_correlated
from ebmlib.joint.design import PLAIN, RAMP, RATING, new_design, plain_design
from ebmlib.joint.likelihood import log_likelihoods
from ebmlib.joint.optimiser import Problem, climb, log_posterior
from ebmlib.joint.parameters import LOADINGS, MARKER_PRIORS, log_prior, new_prior, split
from ebmlib.joint.sampler import sample
from ebmlib.joint.starts import Drawn, broad_start, guess_variances
from ebmlib.joint.subjects import lay_out
from ebmlib.joint.ties import find_intervals
from ebmlib.joint.timing import completion, sort_levels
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
    return replace(chosen, n_subtypes=n_subtypes, n_parts=n_parts)


DESIGNS = pytest.mark.parametrize("design", [design(), design(True), design(True, 3)])


def some_subjects(count, rng):
    values = rng.normal(1, 1.3, (N_EVENTS, count))
    values[rng.random(values.shape) < 0.2] = np.nan
    values[0] = rng.normal(1, 1.3, count)
    return values, rng.integers(3, size=count)


def some_parameters(prior, rng):
    return prior.means + 0.6 * prior.sds * rng.normal(size=len(prior.means))


def transform(values, marker):
    power = np.exp(marker[1] + np.sign(values) * marker[0])
    return np.sign(values) * special.boxcox1p(np.abs(values), power), power


def in_every_cell(on_grid, normal, abnormal, astray):
    return np.hstack([normal, *on_grid, abnormal, astray])


def measured_reference(marker, levels, times, grid, width):
    """A measured biomarker's mean and SD in each cell."""
    location, log_scale, log_effect, log_ratio, log_rise, log_bend = marker[2:LOADINGS]
    if levels is None:
        knots = np.array([location, location + np.exp(log_effect + log_scale)])
        places = special.expit((grid - times) / width)
    else:
        knots, bend = transform(levels, marker)[0], np.exp(log_bend)
        knots = np.hstack([location, knots, knots[-1] + np.exp(log_rise)])
        last = len(levels) + 1
        places = np.array([np.interp(grid, [0, *own, 1], range(last + 1)) for own in times])
        places = np.where(places < 1, places**bend, places)
        places = np.where(places > last - 1, last - (last - places) ** bend, places)
    done = in_every_cell(places / (len(knots) - 1), 0, 1, 0.5)
    sds = np.exp(log_scale + log_ratio * (done - 0.5))
    sds[-1] *= np.sqrt(1.3 + ((knots[-1] - knots[0]) / np.exp(log_scale)) ** 2 / 4)
    return np.interp(done, np.linspace(0, 1, len(knots)), knots), sds


def rating_reference(slips, times, grid, width):
    """The chance of each of three ratings in each cell."""
    first, second = (special.expit((grid - own[:, None]) / width) for own in times.T)
    states = [
        in_every_cell(1 - first, 1, 0, 1 / 3),
        in_every_cell(first - second, 0, 0, 1 / 3),
        in_every_cell(second, 0, 1, 1 / 3),
    ]
    return special.softmax(slips, axis=1).T @ states


def reference(vector, design, part, values, groups):
    """Each subject's log-likelihood, as docs/joint-model.md writes it."""
    markers, slips, logit_times, log_weights, spreads, log_width = split(vector, design)
    grid, width, measured = design.grid, np.exp(log_width), np.flatnonzero(design.kinds != RATING)
    times = [np.sort(special.expit(logit_times[part, :, design.events(i)])) for i in range(4)]
    levels = [design.levels[design.events(i)] if design.kinds[i] else None for i in range(4)]
    moments = [measured_reference(markers[i], levels[i], times[i], grid, width) for i in measured]
    means, sds = np.transpose(moments, (1, 2, 0))
    loadings = markers[measured, LOADINGS:]
    covariance = np.eye(len(measured)) + loadings @ loadings.T
    correlation = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
    place = 2 * grid - 1
    terms = np.array([place, place**2 - 1 / 3, place**3 - 0.6 * place])
    fits = []
    for whole_row, group in zip(values.T, groups, strict=True):
        row, spread = whole_row[measured], spreads[part, group]
        on_grid = np.outer(special.softmax(log_weights[part]), special.softmax(spread[:3] @ terms))
        shares = in_every_cell(on_grid, *np.exp(spread[3:]))
        shares /= shares.sum()
        if design.kinds[3] == RATING and not np.isnan(whole_row[3]):
            state = np.sum(whole_row[3] >= levels[3])
            shares *= rating_reference(slips[3], times[3], grid, width)[state]
        seen, (transformed, power) = ~np.isnan(row), transform(row, markers[measured].T)
        densities = [
            stats.multivariate_normal(
                mean[seen], (correlation * np.outer(sd, sd))[seen][:, seen]
            ).logpdf(transformed[seen])
            for mean, sd in zip(means, sds, strict=True)
        ]
        jacobian = np.nansum((power - 1) * np.log1p(np.abs(row)))
        fits.append(special.logsumexp(densities, b=shares) + jacobian)
    return np.array(fits)


def some_problem(design):
    rng = np.random.default_rng(0)
    part, rest = (lay_out(design, *some_subjects(count, rng), 2.0) for count in (300, 40))
    return Problem(part, rest, design, new_prior(design), at_once=False)


@DESIGNS
@pytest.mark.parametrize("seed", range(2))
def test_the_likelihood_is_the_documented_mixture(design, seed):
    rng, prior = np.random.default_rng(seed), new_prior(design)
    vector, part, rest = some_parameters(prior, rng), some_subjects(20, rng), some_subjects(9, rng)
    expected = reference(vector, design, 0, *part)
    parameters = split(sort_levels(vector, design)[0], design)
    cells = fill_cells(parameters, 0, design, completion(parameters, 0, design))
    assert log_likelihoods(lay_out(design, *part), cells)[:20] == pytest.approx(expected, abs=1e-3)

    both = Problem(lay_out(design, *part, 2.0), lay_out(design, *rest, 3.0), design, prior, False)
    fit = log_posterior(vector, both)[0] - log_prior(vector, prior, design)[0]
    others = reference(vector, design, 1, *rest)
    assert fit == pytest.approx(2 * expected.sum() + 3 * others.sum(), abs=0.01)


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


def test_the_samplers_prior_is_students_t_with_even_spacing():
    plain = design(n_parts=1)
    prior, rng = new_prior(plain, for_sampling=True), np.random.default_rng(0)
    places = (
        split(np.arange(len(prior.means), dtype=float), plain).markers[:, :LOADINGS].astype(int)
    )

    def expected(vector):
        others = np.setdiff1d(np.arange(len(vector)), places)
        total = stats.norm.logpdf(vector, prior.means, prior.sds)[others].sum()
        for column, (mean, _, common_sd, own) in zip(places.T, MARKER_PRIORS, strict=True):
            shape = own**2 * np.eye(N_EVENTS) + common_sd**2
            total += stats.multivariate_t(np.full(N_EVENTS, mean), shape, 2).logpdf(vector[column])
        times = np.sort(special.expit(split(vector, plain).logit_times.ravel()))
        return total + stats.norm.logpdf(5 * times, [1, 2, 3, 4]).sum()

    one, other = some_parameters(prior, rng), some_parameters(prior, rng)
    difference = log_prior(one, prior, plain)[0] - log_prior(other, prior, plain)[0]
    assert difference == pytest.approx(expected(one) - expected(other))


def test_with_no_data_the_sampler_draws_from_the_prior():
    plain, rng = design(n_parts=1), np.random.default_rng(0)
    prior, nobody = new_prior(plain), lay_out(plain, *some_subjects(5, rng), 0.0)
    draws = sample(
        prior.means, prior.sds**2, Problem(nobody, nobody, plain, prior, False), 3000, rng
    )
    sds = prior.sds.copy()
    own = split(sds, plain).markers[:, :LOADINGS]
    own[:] = np.hypot(own, MARKER_PRIORS[:, 2])
    assert np.abs((draws.mean(axis=0) - prior.means) / sds).max() < 0.12
    assert draws.std(axis=0) == pytest.approx(sds, rel=0.1)


@DESIGNS
@pytest.mark.parametrize("for_sampling", [False, True])
def test_the_gradient_is_the_objectives(design, for_sampling):
    problem = replace(some_problem(design), prior=new_prior(design, for_sampling=for_sampling))
    vector = some_parameters(problem.prior, np.random.default_rng(1))
    differences = [
        (log_posterior(vector + step, problem)[0] - log_posterior(vector - step, problem)[0])
        / 0.004
        for step in 0.002 * np.eye(len(vector))
    ]
    assert log_posterior(vector, problem)[1] == pytest.approx(differences, rel=0.01, abs=0.3)


def test_a_climb_never_falls_and_ends_where_scipy_can_add_little(toy):
    training = JointEventBasedModel().training(toy.X, toy.diagnosis)
    drawn, plain = Drawn(training.scaled().values, training.groups, 1.0), plain_design(5)
    prior, subjects = new_prior(plain), lay_out(plain, *drawn)
    problem = Problem(subjects, subjects, plain, prior, at_once=False)
    start = broad_start([drawn], plain, prior, np.random.default_rng(2))
    variances = guess_variances([drawn], plain, prior)
    heights = [climb(start, variances, problem, steps).height for steps in range(1, 40)]
    assert (np.diff(heights) >= 0).all()
    assert not climb(start, variances, problem, 3).settled
    mode = climb(start, variances, problem, 400)
    assert mode.settled
    assert mode.height == log_posterior(mode.vector, problem)[0]

    def depth(vector):
        height, gradient = log_posterior(vector, problem)
        return -height, -gradient

    polished = optimize.minimize(depth, mode.vector, jac=True, method="L-BFGS-B")
    assert -polished.fun - mode.height < 3


def test_all_at_once_ties_the_subgroups_times_alone():
    problem = some_problem(design())
    mode = climb(problem.prior.means, problem.prior.sds**2 / 50, replace(problem, at_once=True), 50)
    own, others = np.ptp(split(mode.vector, design()).logit_times[:, 0], axis=1)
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
    scaled, ensemble = training.scaled(), model.refit(training, 5).distributions
    pool = resample.new_pool(scaled, plain_design(N_EVENTS), training.groups, training.subset)
    values, sizes = scaled.values[:, ::60], np.bincount(training.groups)
    fits = [
        reference(vector, pool.design, 0, values, np.full(4, group)) + np.log(size / sizes.sum())
        for vector in (resample.fit_resample(pool, 5, index).vector for index in range(8))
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
def test_five_patients_give_wider_intervals_than_57():
    widths = {5: [], 57: []}
    for seed in range(8):
        X, y, _ = ebmlib.toy_cohort(300, 6, effect=2, seed=seed)
        for count, found in widths.items():
            kept = (y == "CN") | (y == "AD") & ((y == "AD").cumsum() <= count)
            summary = quick(X[kept], y[kept]).summary_
            found.append((summary["position_high"] - summary["position_low"]).mean())
    assert np.mean(widths[5]) > np.mean(widths[57]) + 0.3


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


def test_climbs_that_are_cut_short_count_against_convergence(toy, monkeypatch):
    monkeypatch.setattr(resample, "MAX_STEPS", 3)
    with pytest.warns(FitWarning, match="without converging"):
        model = JointEventBasedModel(n_jobs=1).fit(toy.X, toy.diagnosis)
    assert model.diagnostics_["rhat"].max() < 1.05
    assert not model.converged_


@ROUGH
def test_a_large_cohort_is_resampled_from_all_its_rows(toy, monkeypatch):
    monkeypatch.setattr(resample, "MOST_SUBJECTS", 120)
    assert quick(toy.X, toy.diagnosis).order_ == list(toy.X)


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
    posterior = staging.distributions.stage_posterior(scaled.to_numpy().T, staging.order)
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


def test_a_whole_fit_in_a_mode_of_its_own_does_not_set_the_order():
    halves = np.add([0.4, 0.5, 0.6], np.random.default_rng(0).normal(0, 0.05, (40, 3)))
    assert fitting.central_order(halves, np.array([[0.95, 0.5, 0.05]])).tolist() == [0, 1, 2]


def test_a_subtype_needs_a_gain_that_is_both_sure_and_large_enough():
    rows = np.array([[0, 0, 0], [0, 0.01, 0.001], [0, 0.01, 0.001], [0, 0.1, 0.06], [0, 0.1, 0.04]])
    clear = [evidence.gains_clearly(rows, count) for count in range(1, 5)]
    assert clear == [True, False, False, True]
