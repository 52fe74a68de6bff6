"""A permutation test of whether two subgroups share an order, however far along each one is."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LogisticRegression

from ebmlib.core.likelihood import stage_posterior
from ebmlib.core.moves import new_weights, order_score, prepare_ratios
from ebmlib.core.search import search

_STARTS = 3
_EM_STEPS = 30
_UNEVEN = 0.2  # a gap in the subgroups' shares of missing values that shuffles must keep


def _given_membership(posterior: np.ndarray, membership: np.ndarray) -> np.ndarray:
    """P(stage) as (subjects, stages) in one diagnosis, where some subgroups may be further along.

    EM fits the share at each stage, and log odds of membership that are linear in the stage. Free
    odds at every stage would explain a real difference in order away, as a stage that is skipped.
    """
    kinds, kind = np.unique(membership, return_inverse=True)
    if len(kinds) < 2:
        return posterior
    stages = np.linspace(-4, 4, posterior.shape[1])[:, None]  # on a scale that the ridge spares
    cells = np.tile(stages, (len(kinds), 1)), np.repeat(kinds, len(stages))
    odds, result = LogisticRegression(alpha=0.02, warm_start=True, max_iter=500), posterior
    for _ in range(_EM_STEPS):
        counts = np.eye(len(kinds))[kind].T @ result
        chance = odds.fit(*cells, sample_weight=counts.ravel()).predict_proba(stages).T
        result = posterior * counts.sum(axis=0) * chance[kind] + np.finfo(float).tiny
        result /= result.sum(axis=1, keepdims=True)
    return result


def divergence_of(
    log_ratio: np.ndarray, missing: np.ndarray, groups: np.ndarray, masks: np.ndarray, seed: int
) -> Callable[[int], float]:
    """For a shuffle of the subgroups, the log-likelihood that two orders gain over one.

    Tables are (subjects, events), and `masks` is (2, subjects). Shuffle 0 leaves everyone in place.
    Subjects trade places only within a diagnosis, a pattern of missing values and a stage.
    """
    shared = search(prepare_ratios(log_ratio), np.random.default_rng(seed))
    posterior, membership = stage_posterior(log_ratio.T, shared)[0].T, masks[0] + 2 * masks[1]
    for group in np.unique(groups):
        own = groups == group
        posterior[own] = _given_membership(posterior[own], membership[own])
    uneven = np.ptp([missing[mask].mean(axis=0) for mask in masks], axis=0) > _UNEVEN
    keys = np.column_stack([groups, missing[:, uneven]])
    strata = np.unique(keys, axis=0, return_inverse=True)[1].ravel()

    def divergence(shuffle: int) -> float:
        rng, members = np.random.default_rng([seed, shuffle]), masks.copy()
        if shuffle:  # stages are drawn, since matching on estimates would leave some of a lead
            draw, lot = rng.random((2, len(strata)))
            stage = np.count_nonzero(posterior.cumsum(axis=1) < draw[:, None], axis=1)
            members[:, np.lexsort((stage, strata))] = masks[:, np.lexsort((lot, stage, strata))]
        tables = [log_ratio[mask] for mask in members]
        *sides, both = (prepare_ratios(table) for table in (*tables, np.concatenate(tables)))
        orders = [search(ratios, rng, _STARTS) for ratios in (*sides, both)]
        scores = np.array(
            [[order_score(new_weights(side, order), side) for order in orders] for side in sides]
        )
        return round(float(scores.max(axis=1).sum() - scores.sum(axis=0).max()), 6)

    return divergence
