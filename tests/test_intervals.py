"""How sure the paper's model says that it is, against simulations with a known truth."""

import numpy as np
import pandas as pd
import pytest

import ebmlib
from ebmlib import FitWarning

ROUGH = pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")  # weak cohorts, on purpose


def cover(model, truth):
    summary, places = model.summary_.loc[truth], np.arange(1, len(truth) + 1)
    return np.mean((summary["position_low"] <= places) & (places <= summary["position_high"]))


@ROUGH
def test_intervals_hold_the_truth_by_the_bootstrap_and_not_by_mcmc_alone():
    toys = [ebmlib.toy_cohort(300, 8, effect=1, seed=seed) for seed in range(12)]
    by_mcmc, by_bootstrap = (
        np.mean(
            [
                cover(ebmlib.EventBasedModel(n_resamples=count).fit(X, y), list(X))
                for X, y, _ in toys
            ]
        )
        for count in (0, 100)
    )
    assert by_mcmc < 0.85 < 0.9 < by_bootstrap


@ROUGH
def test_the_diagrams_are_the_bootstraps_and_the_samplers():
    X, y, _ = ebmlib.toy_cohort(200, 6, effect=1.5)
    model, alone = (ebmlib.EventBasedModel(n_resamples=count).fit(X, y) for count in (100, 0))
    resamples = ebmlib.bootstrap(model, X, y)
    pd.testing.assert_frame_equal(model.positional_variance_, resamples.positional_variance)
    pd.testing.assert_frame_equal(model.mcmc_variance_, alone.positional_variance_)
    first, second = model.order_[:2]
    before = [list(order).index(first) < list(order).index(second) for order in resamples.orders]
    assert model.precedence_.at[first, second] == np.mean(before)


def all_at_once(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=400)
    severity = group / 2 + 0.25 * rng.normal(size=400)
    X = np.outer(severity, rng.uniform(1, 3.5, 8)) + rng.normal(size=(400, 8))
    return X, np.array(["CN", "MCI", "AD"])[group]


@ROUGH
def test_few_pairs_are_called_sure_where_all_change_together():
    fits = [ebmlib.EventBasedModel().fit(*all_at_once(seed)) for seed in range(6)]
    assert np.mean([(fit.precedence_.to_numpy() >= 0.95).sum() / 28 for fit in fits]) < 0.18


def test_two_opposite_orders_are_reported(estimator):
    X, y, _ = ebmlib.toy_cohort(400, 6, effect=3)
    assert estimator().fit(X, y).misfit_share_ < 0.05
    X.iloc[::2] = X.iloc[::2, ::-1].to_numpy()
    with pytest.warns(FitWarning, match="fits no single order"):
        estimator().fit(X, y)


@ROUGH
def test_fewer_patients_never_tighten_the_intervals():
    widths = {6: [], 60: []}
    for seed in range(8):
        X, y, _ = ebmlib.toy_cohort(250, 7, effect=1.6, seed=seed)
        for count, found in widths.items():
            kept = (y != "AD") | ((y == "AD").cumsum() <= count)
            summary = ebmlib.EventBasedModel(n_resamples=50).fit(X[kept], y[kept]).summary_
            found.append((summary["position_high"] - summary["position_low"]).mean())
    assert np.mean(widths[6]) > np.mean(widths[60])
