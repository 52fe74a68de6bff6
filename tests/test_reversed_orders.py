"""Comparing orders of many events, with too few resamples to vouch for any one pair."""

import pytest

import ebmlib


@pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")
def test_many_reversed_pairs_disagree_and_the_same_order_does_not():
    def fit(seed, step):
        X, diagnosis, _ = ebmlib.toy_cohort(150, 20, effect=5, seed=seed)
        model = ebmlib.EventBasedModel(n_resamples=25, n_jobs=1)
        return model.fit(X.set_axis(X.columns[::step], axis=1), diagnosis)

    first = fit(0, 1)
    assert ebmlib.compare_orders(first, fit(1, -1)).verdict == "disagrees"
    assert ebmlib.compare_orders(first, fit(1, 1)).verdict == "agrees"
