"""The joint model's kernels against SciPy, and its sampler by simulation-based calibration."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import ebmlib
from ebmlib.joint import chain, density, priors
from ebmlib.joint.correlation import find_clusters
from ebmlib.joint.density import LOCATION, LOG_SCALE, LOG_SCALE_RATIO, LOG_WIDTH, POWER, SHIFT, TIME
from ebmlib.joint.state import fill_posteriors, lay_out, new_scratch


def curve(marker, gone):
    """The location and scale after the transform, written out from the method page."""
    ends = marker[LOCATION] + np.array([0, marker[SHIFT]])
    locations = stats.yeojohnson(ends, marker[POWER])
    slopes = (1 + abs(ends)) ** (np.sign(ends) * (marker[POWER] - 1))
    log_scales = marker[LOG_SCALE] + np.array([0, marker[LOG_SCALE_RATIO]]) + np.log(slopes)
    return np.interp(gone, [0, 1], locations), np.exp(np.interp(gone, [0, 1], log_scales))


def progress(marker, times):
    return np.clip((expit((times - marker[TIME]) / np.exp(marker[LOG_WIDTH])) - 0.01) / 0.98, 0, 1)


def test_the_likelihood_matches_scipy():
    rng = np.random.default_rng(0)
    groups, values = np.sort(rng.integers(3, size=900)), rng.normal(1, 1.5, (4, 900))
    values[rng.random(values.shape) < 0.1] = np.nan
    data = lay_out(values, groups, np.ones(900, bool), np.zeros(4, bool))
    state, scratch = chain.new_state(data, values, groups, rng), new_scratch(data)
    state.markers[:] += rng.normal(0, 0.3, state.markers.shape)
    state.markers[0, LOG_WIDTH] = -4

    table = state.weights[0][groups].T
    for marker, row in zip(state.markers, np.nan_to_num(values, nan=99), strict=True):
        location, scale = curve(marker, progress(marker, data.grid))
        densities = stats.t.pdf(
            stats.yeojohnson(row, marker[POWER]), 15, location[:, None], scale[:, None]
        )
        densities *= (1 + abs(row)) ** (np.sign(row) * (marker[POWER] - 1))
        table *= np.where(row == 99, 1, np.vstack([densities, densities[[0, -1]].mean(axis=0)]))
    found = (
        fill_posteriors(data, state, scratch, state.markers, scratch.posterior)
        + density.LOG_NORMALISER * np.isfinite(values).sum()
    )
    assert len(data.parts) > 1
    assert found == pytest.approx(np.log(table.sum(axis=0)).sum(), abs=0.02)


def draw_from_the_prior(n_events, rng):
    while True:
        shared = rng.normal(priors.SHARED_MEANS, priors.SHARED_SDS)
        markers = np.zeros((n_events, 7))
        markers[:, TIME] = rng.permutation(
            rng.dirichlet([priors.SPACING] * (n_events + 1)).cumsum()[:-1] * n_events
        )
        for marker in markers:
            marker[POWER] = rng.normal(1, np.exp(shared[priors.LOG_SD_POWER]))
            marker[LOCATION] = rng.normal()
            marker[LOG_WIDTH] = rng.normal(
                shared[priors.MEAN_LOG_WIDTH], priors.LOG_WIDTH_SD
            ) + np.log(n_events)
            log_scale = rng.normal(priors.MEAN_LOG_SCALE, priors.LOG_SCALE_SD)
            effect = rng.lognormal(
                shared[priors.MEAN_LOG_EFFECT], np.exp(shared[priors.LOG_SD_EFFECT])
            )
            if rng.random() < priors.IDLE_SHARE:
                effect = abs(rng.normal(0, priors.IDLE_EFFECT_SD))
            marker[SHIFT] = (
                effect * np.exp(log_scale) * (-1 if rng.random() < priors.BACKWARD_SHARE else 1)
            )
            stretch = np.log(curve(marker, 1)[1] / curve(marker, 0)[1])
            marker[LOG_SCALE_RATIO] = (
                rng.normal(shared[priors.MEAN_LOG_RATIO], np.exp(shared[priors.LOG_SD_RATIO]))
                - stretch
            )
            marker[LOG_SCALE] = log_scale - marker[LOG_SCALE_RATIO] / 2
        if np.isfinite(priors.shared_prior(markers, shared)):
            return markers, rng.normal(priors.SHAPE_MEANS, priors.SHAPE_SDS)


def draw_data(markers, shapes, groups, loadings, rng):
    grid = density.time_grid(len(markers))
    weights = np.empty((3, len(grid) + 1))
    for shape, row in zip(shapes, weights, strict=True):
        priors.fill_weights(shape, row)
    cells = np.array([rng.choice(len(grid) + 1, p=weights[group]) for group in groups])
    factor, rows = rng.normal(size=len(groups)), []
    for marker, loading in zip(markers, loadings, strict=True):
        gone = np.where(
            cells == len(grid),
            rng.integers(2, size=len(cells)),
            progress(marker, grid[cells % len(grid)]),
        )
        location, scale = curve(marker, gone)
        y = location + scale * (
            loading * factor + np.sqrt(1 - loading**2) * rng.standard_t(15, len(cells))
        )
        rate = np.where(y > 0, marker[POWER], 2 - marker[POWER])
        with np.errstate(invalid="ignore"):
            rows.append(np.sign(y) * ((1 + rate * abs(y)) ** (1 / rate) - 1))
    return np.array(rows), weights


@pytest.mark.parametrize("loading", [0, 0.6], ids=["independent", "correlated"])
def test_simulation_based_calibration(loading):
    """If the truth is drawn from the prior, its rank among the posterior draws must be uniform."""
    rng, groups, ranks = np.random.default_rng(0), np.repeat([0, 1, 2], 8), []
    loadings = np.array([loading, loading, 0.0])
    while len(ranks) < 250:
        markers, shapes = draw_from_the_prior(3, rng)
        values, weights = draw_data(markers, shapes, groups, loadings, rng)
        if not (abs(values) < 1e4).all():  # a power outside 0 to 2 can't reach every value
            continue
        data = lay_out(values, groups, np.ones(24, bool), np.zeros(3, bool))
        data = data._replace(loadings=loadings, clusters=np.where(loadings > 0, 0, -1))
        start = chain.new_state(data, values, groups, rng)
        start, _ = chain.advance(data, np.geomspace(0.1, 1, 150), 0.05, (start, len(ranks)))
        _, trace = chain.advance(data, np.ones(700), 0.0, (start, 1000 + len(ranks)))
        draws, gaps = trace.markers[100::10], markers[0, TIME] - markers[1, TIME]
        ranks.append(
            [
                *(draws[:, 0] < markers[0]).mean(axis=0),
                np.mean(draws[:, 0, TIME] - draws[:, 1, TIME] < gaps),
                np.mean(trace.weights[100::10, 0, 0] < weights[0, 0]),
            ]
        )
    for quantity in np.transpose(ranks):
        counts = np.histogram(quantity, bins=5, range=(-1 / 120, 1 + 1 / 120))[0]
        assert stats.chisquare(counts).pvalue > 0.001


def test_correlated_residuals_are_clustered_and_independent_ones_are_not():
    noise = np.random.default_rng(0).normal(size=(7, 500))
    residuals = 0.8 * noise[:6] + 0.6 * np.outer([1, 0, 1, 0, 0, 1], noise[6])
    clusters, loadings = find_clusters(residuals / 4, n_draws=1)
    assert clusters.tolist() == [0, -1, 0, -1, -1, 0]
    assert loadings == pytest.approx([0.6, 0, 0.6, 0, 0, 0.6], abs=0.06)


def test_event_times_show_which_events_are_close():
    rng, true_times = np.random.default_rng(0), np.array([0.2, 0.25, 0.6, 0.85])
    course = rng.random(500)
    X = rng.normal(size=(500, 4)) + 4 * (course[:, None] > true_times)
    diagnosis = np.array(["CN", "MCI", "AD"])[
        np.digitize(course + rng.normal(0, 0.1, 500), [0.25, 0.8])
    ]
    times = ebmlib.JointEventBasedModel().fit(X, diagnosis).event_times_.sort_index()
    assert times["time"].to_numpy() / 4 == pytest.approx(true_times, abs=0.06)
    assert (times["time_low"] < times["time"]).all()
    assert (times["time"] < times["time_high"]).all()


def test_a_cohort_past_the_warm_up_sample_is_fitted_whole():
    X, diagnosis, stage = ebmlib.toy_cohort(5000, 4, effect=2)
    model = ebmlib.JointEventBasedModel(max_draws=30).fit(X, diagnosis)
    assert model.order_ == list(X)
    assert np.abs(model.predict(X) - stage).mean() < 0.35


def test_staging_counts_shared_noise_once():
    """Three near copies of a biomarker say little more than one, and the density stays proper."""
    X, diagnosis, stage = ebmlib.toy_cohort(500, 4, effect=2)
    noise = np.random.default_rng(1).normal(0, 0.6, (3, 500))
    copies = {f"copy_{index}": X["marker_2"] + noise[index] for index in range(3)}
    X = X.drop(columns="marker_2").assign(**copies)
    model = ebmlib.JointEventBasedModel(max_draws=200, check_units=False).fit(X, diagnosis)
    staged, truth = model.stage(X), stage + 2 * (stage >= 2)
    assert ((staged["stage_low"] <= truth) & (truth <= staged["stage_high"])).mean() > 0.9
    assert (model._learned.staging.distributions.clusters >= 0).sum() == 3

    grid = np.linspace(-15, 18, 1500)
    last = max(copies, key=model._learned.names.index)
    rows = X.iloc[[1] * len(grid)].assign(**{last: grid})
    integral = np.trapezoid(np.exp(model.score_samples(rows)), grid)
    without = model.score_samples(rows.head(1).assign(**{last: np.nan}))[0]
    assert np.log(integral) == pytest.approx(without, abs=0.01)
