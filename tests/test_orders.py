"""The likelihood, the search and the sampler, against plain NumPy and enumeration."""

import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import ebmlib
from ebmlib.core import compiling, jumps, mcmc, moves
from ebmlib.core.diagnostics import rhat_and_ess
from ebmlib.core.likelihood import conformity, most_likely_stage, stage_posterior
from ebmlib.core.orders import positional_variance, precedence, scatter

seeds = st.integers(0, 10_000)


def reference_score(log_ratio, order):
    weights = np.cumsum(
        np.column_stack([np.zeros(len(log_ratio)), log_ratio[:, list(order)]]), axis=1
    )
    return logsumexp(weights, axis=1).sum()


def staged_ratios(n_subjects, n_events, effect, seed):
    rng = np.random.default_rng(seed)
    abnormal = rng.integers(n_events + 1, size=(n_subjects, 1)) > np.arange(n_events)
    return effect * (rng.normal(size=abnormal.shape) + effect * abnormal) - effect**2 / 2


def enumerated(log_ratio):
    orders = list(permutations(range(log_ratio.shape[1])))
    return orders, softmax([reference_score(log_ratio, order) for order in orders])


def distance_to_enumeration(draws, log_ratio):
    orders, exact = enumerated(log_ratio)
    distinct, counts = np.unique(draws.reshape(-1, draws.shape[-1]), axis=0, return_counts=True)
    shares = dict(zip(map(tuple, distinct), counts / counts.sum(), strict=True))
    return sum(abs(shares.get(order, 0) - p) for order, p in zip(orders, exact, strict=True)) / 2


@given(st.floats(-699, 699))
def test_exp_matches_numpy(x):
    assert compiling.exp(x) == pytest.approx(np.exp(x), rel=1e-12, abs=0)


def test_sum_of_logs_takes_terms_of_any_size():
    logs = np.random.default_rng(0).uniform(-700, 700, 5000)
    assert compiling.sum_of_logs(np.exp(logs)) == pytest.approx(logs.sum(), abs=1e-7)


@pytest.mark.parametrize(("n_events", "spread"), [(3, 1), (400, 5), (400, 2000), (1000, 30)])
def test_likelihood_matches_the_definition(n_events, spread):
    rng = np.random.default_rng(0)
    normal, abnormal = rng.normal(0, spread, (2, 7, n_events))
    order = rng.permutation(n_events)
    by_stage = [
        abnormal[:, order[:k]].sum(axis=1) + normal[:, order[k:]].sum(axis=1)
        for k in range(n_events + 1)
    ]
    expected = (logsumexp(by_stage, axis=0) - np.log(n_events + 1)).sum()
    assert ebmlib.log_likelihood(normal, abnormal, order) == pytest.approx(expected, rel=1e-11)


def test_likelihood_takes_zero_densities_and_missing_values():
    normal, abnormal = [[-np.inf, np.log(0.5), np.nan]], [[np.log(0.2), -np.inf, np.nan]]
    assert ebmlib.log_likelihood(normal, abnormal, [0, 1, 2]) == pytest.approx(np.log(0.1 / 4))


@pytest.mark.parametrize("order", [[0, 0, 1], [0, 1], [1, 2, 3]])
def test_an_order_must_be_a_permutation(order):
    with pytest.raises(ValueError, match="each column index"):
        ebmlib.log_likelihood(np.zeros((2, 3)), np.zeros((2, 3)), order)


@pytest.mark.parametrize(("n_events", "spread"), [(6, 1), (60, 35), (400, 10), (12, 3000)])
def test_slot_scores_stay_exact_through_many_moves(n_events, spread):
    rng = np.random.default_rng(1)
    log_ratio = rng.normal(0, spread, (21, n_events))
    ratios = moves.prepare_ratios(log_ratio)
    table = moves.new_weights(ratios, rng.permutation(n_events))
    for step in range(150):
        position, slot = map(int, rng.integers(n_events, size=2))
        scores = moves.score_slots(table, ratios, position, np.inf).copy()
        before = reference_score(log_ratio, table.order)
        moves.relocate(table, ratios, position, slot)
        gain = reference_score(log_ratio, table.order) - before
        assert scores[slot] - scores[position] == pytest.approx(gain, abs=1e-6)
        if step % 3 == 0:
            moves.sweep_swaps(table, ratios, rng)


@given(seeds, st.sampled_from([0.3, 1, 3, 40]))
def test_search_finds_the_enumerated_optimum(seed, effect):
    log_ratio = staged_ratios(12, 5, effect, seed)
    best = max(reference_score(log_ratio, order) for order in permutations(range(5)))
    assert reference_score(log_ratio, ebmlib.best_order(log_ratio)) == pytest.approx(best, abs=1e-6)


def test_search_reaches_the_truths_likelihood_on_a_long_order():
    log_ratio = staged_ratios(600, 300, 3, seed=0)
    found = ebmlib.best_order(log_ratio, n_starts=1)
    assert reference_score(log_ratio, found) >= reference_score(log_ratio, range(300)) - 1e-6


def two_modes():
    """Half of the subjects follow one order, and half its reverse."""
    forwards = staged_ratios(25, 5, 3, seed=4)
    return np.vstack([forwards, forwards[:, ::-1]])


def nearly_tied_pair():
    log_ratio = staged_ratios(400, 5, 4, seed=5)
    log_ratio[:, 3] = log_ratio[:, 2]
    log_ratio[0] = [9, 9, 1, 0, -9]
    return log_ratio


@pytest.mark.parametrize(
    "log_ratio",
    [
        np.zeros((5, 4)),
        np.zeros((5, 2)),
        staged_ratios(15, 5, 0.8, seed=2),
        staged_ratios(8, 6, 2.5, seed=3),
        staged_ratios(3, 4, 45, seed=3),
        nearly_tied_pair(),
        two_modes(),
    ],
    ids=["flat", "flat pair", "broad", "peaked", "extreme", "sharp", "two modes"],
)
def test_sampler_matches_the_enumerated_posterior(log_ratio):
    assert (
        distance_to_enumeration(ebmlib.sample_orders(log_ratio, n_draws=10_000), log_ratio) < 0.03
    )


@pytest.mark.parametrize(
    "log_ratio", [staged_ratios(15, 5, 0.8, seed=2), nearly_tied_pair(), two_modes()]
)
def test_the_loop_that_fit_uses_matches_the_enumerated_posterior(log_ratio):
    runs = [
        mcmc.sample_until_converged(moves.prepare_ratios(log_ratio), np.arange(5), seed)[1]
        for seed in range(12)
    ]
    assert all(run.converged for run in runs)
    pooled = np.concatenate([run.orders for run in runs], axis=1)
    assert distance_to_enumeration(pooled, log_ratio) < 0.04


@given(seeds)
def test_jumps_are_proposed_as_often_as_their_hastings_term_says(seed):
    rng = np.random.default_rng(seed)
    paths = jumps.learn_paths(rng.permuted(np.tile(np.arange(4), (6, 1)), axis=1))
    chances = {
        order: np.exp(jumps.log_chance(paths, np.array(order))) for order in permutations(range(4))
    }
    drawn = np.empty((3000, 4), np.int64)
    for order in drawn:
        jumps.propose(paths, order, rng)
    assert sum(chances.values()) == pytest.approx(1)
    shares = [(drawn == order).all(axis=1).mean() for order in chances]
    assert shares == pytest.approx(list(chances.values()), abs=0.04)


def test_that_check_would_reject_a_wrong_target():
    log_ratio = staged_ratios(15, 5, 0.8, seed=2)
    assert (
        distance_to_enumeration(ebmlib.sample_orders(1.3 * log_ratio, n_draws=10_000), log_ratio)
        > 0.06
    )


def test_draws_are_the_same_with_any_number_of_workers():
    log_ratio = staged_ratios(3000, 12, 0.7, seed=0)
    one, two = (ebmlib.sample_orders(log_ratio, n_draws=300, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.shape == (4, 300, 12)
    assert np.array_equal(one, two)


def test_diagnostics_match_arviz():
    noise = np.random.default_rng(0).normal(size=(4, 2029))
    draws = np.array([np.convolve(chain, 0.8 ** np.arange(30), "valid") for chain in noise])
    rhat, ess = rhat_and_ess(draws[..., None])
    assert rhat[0] == pytest.approx(array_stats.rhat(draws, method="split"), abs=1e-6)
    assert ess[0] == pytest.approx(array_stats.ess(draws, method="mean"), rel=0.03)


def test_a_fixed_event_is_certain_unless_the_chains_disagree():
    draws = np.zeros((4, 100, 2))
    draws[0, :, 1] = 3
    rhat, ess = rhat_and_ess(draws)
    assert (rhat[0], ess[0], rhat[1]) == (1, 400, np.inf)


def test_kendall_distance_compares_positions():
    assert ebmlib.kendall_distance(list("ACB"), list("BCA")) == 1
    assert ebmlib.kendall_distance([1, 2, 0], [1, 0, 2]) == pytest.approx(1 / 3)


def test_summaries_of_draws():
    orders = np.array([[1, 2, 0], [1, 0, 2]])
    assert positional_variance(orders).tolist() == [[0, 0.5, 0.5], [1, 0, 0], [0, 0.5, 0.5]]
    assert precedence(orders).tolist() == [[0, 0, 0.5], [1, 0, 1], [0.5, 0, 0]]


def test_scatter_frees_one_event_and_keeps_the_rest_in_order():
    orders = scatter(np.tile([2, 0, 1, 3], (8000, 1)), np.arange(4) == 0, np.random.default_rng(0))
    assert positional_variance(orders)[0] == pytest.approx([0.25] * 4, abs=0.02)
    assert (orders[orders != 0].reshape(-1, 3) == [2, 1, 3]).all()


def test_missing_values_tie_stages_and_the_middle_is_taken():
    posterior, _ = stage_posterior(np.array([[3.0], [0], [0], [-3]]), np.arange(4))
    assert most_likely_stage(posterior).tolist() == [2]


def test_conformity_matches_its_formula():
    ratios = np.array([4, 0.25, 4])
    expected = np.log((1 + 4 + 1 + 4) / 4) - np.log((1 + ratios) / 2).sum()
    assert conformity(np.log(ratios)[:, None], np.arange(3)) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        (
            "ebmlib.core.mcmc, ebmlib.core.mixtures, ebmlib.joint.fitting",
            "pandas matplotlib sklearn",
        ),
        ("ebmlib.models.model_file, ebmlib.study.new_rows", "sklearn matplotlib seaborn lifelines"),
        ("ebmlib.batch.cli", "numpy"),
    ],
)
def test_layers_load_no_more_than_they_need(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(loaded) & set(unwanted.split())
