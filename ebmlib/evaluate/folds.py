"""Cross-validation: how well stages tell outcomes apart in subjects that the fit never saw."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from ebmlib.core.compiling import compiled
from ebmlib.core.scaling import CONTROL, PATIENT, moments
from ebmlib.errors import InputError
from ebmlib.models.base import OrderModel
from ebmlib.models.preprocessing import preprocess
from ebmlib.models.training_table import TrainingTable
from ebmlib.outcomes import best_threshold
from ebmlib.parallel import Seed, draw_seed, run_all

_REPLICATES = 200


@compiled
def concordant_pairs(
    ranks: np.ndarray, time: np.ndarray, event: np.ndarray, weights: np.ndarray, tree: np.ndarray
) -> tuple[float, float]:
    """The weight of the pairs in which the higher rank has the event first, and of all pairs.

    lifelines' concordance takes no weights, which the intervals and the censoring need.
    Subjects come latest first, and at one time those without the event first. `tree` is a
    zeroed Fenwick tree over the ranks, which sums the weight of those who outlasted an event.
    """
    concordant = pairs = outlasting = 0.0
    entered = 0
    for j in range(ranks.size):
        if not event[j]:
            continue
        while time[entered] > time[j] or not event[entered]:
            outlasting += weights[entered]
            node = ranks[entered] + 1
            while node < tree.size:
                tree[node] += weights[entered]
                node += node & -node
            entered += 1
        for node in (ranks[j], ranks[j] + 1):  # a tie is in one of the two sums, so counts half
            while node > 0:
                concordant += weights[j] * tree[node] / 2
                node -= node & -node
        pairs += weights[j] * outlasting
    return concordant, pairs


def pair_counts(
    score: np.ndarray, time: np.ndarray, event: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`concordant_pairs` for each row of `weights`."""
    rows = np.lexsort((event, -time))
    distinct, ranks = np.unique(score[rows], return_inverse=True)
    time, event = time[rows], event[rows]
    return np.array(
        [
            concordant_pairs(ranks, time, event, row[rows], np.zeros(len(distinct) + 1))
            for row in weights
        ]
    )


def _with_interval(name: str, replicates: np.ndarray) -> dict[str, float]:
    low, high = np.quantile(replicates[1:], [0.025, 0.975])
    return {name: float(replicates[0]), f"{name}_low": float(low), f"{name}_high": float(high)}


@dataclass(frozen=True)
class Folds:
    """Every subject as each fold's model sees them, in the order of the caller's table."""

    index: pd.Index
    fold: np.ndarray  # the fold that holds a subject out; -1 outside the subset
    groups: np.ndarray
    stages: np.ndarray  # (folds, subjects)
    features: np.ndarray  # (folds, subjects, biomarkers), standardised, 0 where missing
    seed: int

    def _aligned(self, values: Any) -> np.ndarray:
        """A Series may cover only some of the subjects."""
        if isinstance(values, pd.Series) and not values.index.equals(self.index):
            values = values.astype(float).reindex(self.index)
        return np.asarray(values, float)

    def _held_out(self, outcome: np.ndarray, logistic: bool) -> tuple[np.ndarray, np.ndarray]:
        """Held-out scores and yes-or-no calls, with the rule learned inside each fold."""
        scores, calls = np.full((2, len(outcome)), np.nan)
        known = ~np.isnan(outcome) & (self.fold >= 0)
        for fold, (stages, features) in enumerate(zip(self.stages, self.features, strict=True)):
            train, test = (
                known & ~np.isnan(stages) & side for side in (self.fold != fold, self.fold == fold)
            )
            if len(np.unique(outcome[train])) < 2 or not test.any():
                continue
            if logistic:
                rule = LogisticRegression(class_weight="balanced").fit(
                    features[train], outcome[train]
                )
                scores[test] = rule.decision_function(features[test])
            else:
                scores[test] = stages[test] - best_threshold(stages[train], outcome[train])
            calls[test] = scores[test] >= 0
        return scores, calls

    def _measures(
        self, outcome: np.ndarray, time: np.ndarray | None, weights: np.ndarray, logistic: bool
    ) -> dict[str, float]:
        scores, calls = self._held_out(outcome, logistic)
        rng = np.random.default_rng(self.seed)
        pairs, right = np.zeros((_REPLICATES + 1, 2)), np.zeros((2, 2, _REPLICATES + 1))
        # Pairs are compared within a fold only. Across folds the models differ, and pooling
        # them puts the AUC of pure noise below 0.5.
        for fold in range(len(self.stages)):
            test = (self.fold == fold) & ~np.isnan(scores)
            replicates = rng.standard_exponential((_REPLICATES + 1, test.sum()))
            replicates[0] = 1
            event = outcome[test] == 1
            when = (~event).astype(float) if time is None else time[test]
            pairs += pair_counts(scores[test], when, event, replicates * weights[test])
            for side, members in enumerate((~event, event)):
                right[side] += replicates @ (members & (calls[test] == side)), replicates @ members
        if not pairs[0, 1]:
            return {"n": 0}
        result = {"n": int(np.sum(~np.isnan(scores)))}
        ranking = _with_interval(
            "auc" if time is None else "concordance", pairs[:, 0] / pairs[:, 1]
        )
        if time is not None:
            return result | ranking
        balanced = _with_interval("balanced_accuracy", (right[:, 0] / right[:, 1]).mean(axis=0))
        return (
            result | ranking | balanced | _with_interval("accuracy", np.divide(*right.sum(axis=0)))
        )

    def _table(
        self, outcome: np.ndarray, time: np.ndarray | None, weights: np.ndarray
    ) -> pd.DataFrame:
        methods = {"stage": False, "logistic regression": True}
        rows = [self._measures(outcome, time, weights, logistic) for logistic in methods.values()]
        return pd.DataFrame(rows, pd.Index(methods, name="method"))

    def classification(self, outcome: Any = None, weights: Any = None) -> pd.DataFrame:
        """AUC and accuracy with 95% intervals, for the stage and for a logistic regression.

        `outcome` is 1, 0, or NaN to leave a subject out; by default, patient against control.
        `weights` apply to the AUC.
        """
        if outcome is None:
            outcome = np.select([self.groups == PATIENT, self.groups == CONTROL], [1, 0], np.nan)
        weights = np.ones(len(self.fold)) if weights is None else self._aligned(weights)
        return self._table(self._aligned(outcome), None, weights)

    def concordance(self, time: Any, event: Any) -> pd.DataFrame:
        """Harrell's concordance with a time to event. The regression predicts the event alone."""
        times = self._aligned(time)
        events = self._aligned(event)
        followed = (times > 0) | (events == 1)
        return self._table(np.where(followed, events, np.nan), times, np.ones(len(times)))


def _fit_fold(
    model: OrderModel, training: TrainingTable, folds: np.ndarray, seed: int, fold: int
) -> tuple[np.ndarray, np.ndarray]:
    staging = model.refit(training.take(np.flatnonzero(folds != fold)), seed + fold)
    values = preprocess(staging.recipes, training.table, strict=False)
    mean, sd, _ = moments(values[:, folds != fold])
    features = np.nan_to_num((values.T - mean) / np.where(sd > 0, sd, 1))
    stages = staging.stages(training.table, strict=False)["stage"]
    return stages.to_numpy(float, na_value=np.nan), features


def cross_validate(
    model: OrderModel,
    X: Any,
    diagnosis: Any,
    subset: Any = None,
    n_folds: int = 5,
    n_jobs: int | None = -1,
    random_state: Seed = 0,
) -> Folds:
    """Refit preprocessing, distributions and order without each fold. X has one row per subject."""
    training, seed = model.training(X, diagnosis, subset), draw_seed(random_state)
    smallest = min(*np.bincount(training.groups)[[CONTROL, PATIENT]], training.subset.sum())
    if not 2 <= n_folds <= smallest:
        raise InputError(
            f"Cross-validation needs from 2 folds up to as many as the smallest group has "
            f"subjects ({smallest}), not {n_folds}."
        )
    shuffle = np.random.default_rng(seed).random(len(training.rows))
    folds = np.argsort(np.lexsort((shuffle, training.subset, training.groups))) % n_folds
    results = run_all(
        partial(_fit_fold, model, training, folds, seed), range(n_folds), n_jobs, "Folds"
    )

    fold, groups = np.full((2, len(X)), -1)
    fold[training.rows], groups[training.rows] = (
        np.where(training.subset, folds, -1),
        training.groups,
    )
    stages = np.full((n_folds, len(X)), np.nan)
    features = np.zeros((n_folds, len(X), len(training.recipes)))
    for index, result in enumerate(results):
        stages[index, training.rows], features[index, training.rows] = result
    return Folds(pd.DataFrame(X).index, fold, groups, stages, features, seed)
