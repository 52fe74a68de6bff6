import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

import ebmlib
from ebmlib.core.mixtures import Mixtures, constrained_em

FREE = np.array([-np.inf, -np.inf, 1e-3, 1e-3]), np.full(4, np.inf)


def two_humps(seed):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.normal(0, 1, 300), rng.normal(3.5, 1.4, 200)])


def log_likelihood(values, state):
    return np.log(
        (1 - state[4]) * norm.pdf(values, state[0], state[2])
        + state[4] * norm.pdf(values, state[1], state[3])
    ).sum()


def test_em_matches_scikit_learn_where_the_bounds_are_slack():
    values, state = two_humps(0), np.array([0.5, 3, 1, 1, 0.5])
    assert constrained_em(values, np.array([0, 500]), state, *FREE, 2000)
    other = GaussianMixture(2, means_init=[[0], [3]], tol=1e-10, max_iter=2000).fit(values[:, None])
    expected = [*other.means_.ravel(), *np.sqrt(other.covariances_.ravel()), other.weights_[1]]
    assert state == pytest.approx(expected, abs=5e-3)


@given(st.integers(0, 1000))
def test_em_keeps_its_bounds_and_never_lowers_the_likelihood(seed):
    values, state = two_humps(seed), np.array([-0.2, 4, 0.8, 1, 0.5])
    low, high = np.array([-np.inf, 4, 0.2, 0.2]), np.array([-0.2, np.inf, 0.8, 1])
    for _ in range(15):
        before = log_likelihood(values, state)
        constrained_em(values, np.array([0, 500]), state, low, high, 1)
        assert log_likelihood(values, state) >= before - 1e-9
        assert ((low <= state[:4]) & (state[:4] <= high)).all()


@given(st.floats(0.3, 3), st.floats(0.5, 5))
def test_the_ratio_is_the_densities_until_it_would_turn_back(sd, mean):
    parts = np.array([[0], [mean]]), np.array([[1], [sd]]), np.array([0.5]), np.array([True])
    grid = np.linspace(-50, 50, 1001)[None]
    exact = np.clip(norm.logpdf(grid, mean, sd) - norm.logpdf(grid), -30, 30)
    assert Mixtures(*parts, False).log_ratio(grid) == pytest.approx(exact, abs=1e-8)
    held = Mixtures(*parts, True).log_ratio(grid)
    assert (np.diff(held) >= -1e-9).all()
    between = (grid >= 0) & (grid <= mean)
    assert held[between] == pytest.approx(exact[between], abs=1e-8)


def test_cut_points_are_where_the_densities_cross_or_else_missing():
    means, sds = np.array([[0, 0, 0], [3, 3, 0.2]]), np.array([[1, 1, 1], [1, 2, 3.0]])
    equal, unequal, none = Mixtures(means, sds, np.ones(3), np.ones(3), True).cut_points()
    assert equal == pytest.approx(1.5)
    assert norm.pdf(unequal) == pytest.approx(norm.pdf(unequal, 3, 2))
    assert np.isnan(none)


@pytest.mark.parametrize("mixture", ["robust", "published"])
def test_no_component_is_wider_than_its_group(toy, mixture):
    fitted = ebmlib.EventBasedModel(mixture=mixture).fit(toy.X, toy.diagnosis).mixtures_
    sds = toy.X.groupby(toy.diagnosis).std()
    assert (fitted["normal_sd"] - sds.loc["CN"]).max() < 1e-9
    assert (fitted["abnormal_sd"] - sds.loc["AD"]).max() < 1e-9
    assert fitted["cut_point"].to_numpy() == pytest.approx(1.75, abs=0.45)


def test_the_robust_means_stay_outside_their_groups_and_no_sd_collapses(toy):
    X = toy.X.assign(marker_2=np.exp(toy.X["marker_2"] / 2), marker_4=1 * (toy.stage >= 4))
    fitted = ebmlib.EventBasedModel(n_resamples=0).fit(X, toy.diagnosis).mixtures_
    means = X.groupby(toy.diagnosis).mean()
    assert (fitted["normal_mean"] - means.loc["CN"]).max() < 1e-9
    assert (fitted["abnormal_mean"] - means.loc["AD"]).min() > -1e-9
    assert fitted.loc["marker_4", ["normal_sd", "abnormal_sd"]].tolist() == pytest.approx([0.5] * 2)
