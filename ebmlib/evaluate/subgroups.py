"""A permutation test of whether two subgroups share an order, however far along each one is."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from ebmlib.core.likelihood import stage_posterior
from ebmlib.core.moves import new_weights, order_score, prepare_ratios
from ebmlib.core.orders import kendall_distance
from ebmlib.core.search import search
from ebmlib.errors import FitWarning, InputError
from ebmlib.models import cautions
from ebmlib.models.base import OrderModel
from ebmlib.models.inputs import as_mask
from ebmlib.parallel import Seed, draw_seed, run_all

_STARTS = 3  # few, as every shuffle searches three times, and the real split gets no more
_EM_STEPS = 30  # the odds have only a slope and an intercept to settle
_UNEVEN = 0.2  # a gap in shares of missing values that shuffles must keep: the one a fit warns of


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


def _divergence_of(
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


class SubgroupComparison(NamedTuple):
    """What `compare_subgroups` gives."""

    first: pd.DataFrame  # P(the row's event precedes the column's) in the first subgroup
    second: pd.DataFrame
    distance: float  # Kendall distance between the two subgroups' fitted orders
    divergence: float  # the log-likelihood that the subgroups would lose by sharing one order
    p_value: float  # of the divergence
    null_divergences: np.ndarray


def _telling_visits(log_ratio: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Each subject's row that says most about an order. No order has a say in the choice."""
    abnormal = np.where(log_ratio == 0, np.nan, expit(log_ratio))
    pairs = pd.Series(np.nansum(abnormal, axis=1) * np.nansum(1 - abnormal, axis=1))
    return pairs.groupby(pairs.index.isin(firsts).cumsum()).idxmax().to_numpy()


def compare_subgroups(
    model: OrderModel,
    X: Any,
    diagnosis: Any,
    first: Any,
    second: Any,
    n_permutations: int = 199,
    n_jobs: int | None = -1,
    random_state: Seed = 0,
    first_fit: OrderModel | None = None,
    *,
    subject: Any = None,
    years: Any = None,
) -> SubgroupComparison:
    """Whether two subgroups follow different orders.

    Membership is shuffled among subjects of one diagnosis and stage, with the whole cohort's
    distributions held fixed, so a subgroup that is merely further along doesn't count as different.
    The test measures the orders' distance in likelihood. Their Kendall distance has little power,
    since a shuffled mix of two orders also tips wholly to one or the other.

    Parameters
    ----------
    model : a model of one order, fitted or not
    X, diagnosis
        As for `model.fit`.
    first, second : array-like of bool
        The subgroups' rows. They may overlap.
    n_permutations, n_jobs, random_state : int
    first_fit : a model, optional
        As already fitted to the first subgroup, which spares doing so again.
    subject, years : array-like, optional
        With these, the orders come from all visits. The test takes one for each subject: that with
        the most pairs of a normal and an abnormal biomarker.

    Returns
    -------
    SubgroupComparison
        The `distance` between the orders, its `p_value`, and each subgroup's `precedence_`.

    Examples
    --------
    >>> import ebmlib
    >>> X, diagnosis, _ = ebmlib.toy_cohort(n_events=3)
    >>> model, even = ebmlib.EventBasedModel(n_resamples=0), X.index % 2 == 0
    >>> compare_subgroups(model, X, diagnosis, even, ~even, n_permutations=9).distance
    0.0
    """
    if n_permutations < 1:
        raise InputError("n_permutations must be at least 1.")
    model.check_one_order("compare_subgroups")
    training, seed = model.training(X, diagnosis, None, subject, years), draw_seed(random_state)
    masks = np.array([as_mask(first, X, "first"), as_mask(second, X, "second")])
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        fits = [
            known or clone(model).fit(X, diagnosis, mask, subject=subject, years=years)
            for known, mask in zip((first_fit, None), masks, strict=True)
        ]
    scaled = training.scaled
    shared = cautions.about_the_table(training, scaled.separation)
    # Unlabelled, a warning about one subgroup's order would read as one about the cohort's.
    own = [
        f"In the {which} of the two subgroups compared ({fit._learned.n_subjects} subjects): {text}"
        for which, fit in zip(("first", "second"), fits, strict=True)
        for text in fit.warnings_
        if text not in shared
    ]
    for message in shared + own:
        warnings.warn(message, FitWarning, stacklevel=2)

    log_ratio = model.refit(training, seed).distributions.log_ratio(scaled.values).T
    visits = _telling_visits(log_ratio, training.firsts)
    missing, masks = np.isnan(scaled.values).T[visits], masks[:, training.rows[visits]]
    test = _divergence_of(log_ratio[visits], missing, training.groups[visits], masks, seed)
    divergences = np.array(run_all(test, range(n_permutations + 1), n_jobs, "Permutations"))
    order = fits[0].order_
    return SubgroupComparison(
        fits[0].precedence_,
        fits[1].precedence_.loc[order, order],
        kendall_distance(order, fits[1].order_),
        float(divergences[0]),
        float(np.mean(divergences >= divergences[0])),
        divergences[1:],
    )
