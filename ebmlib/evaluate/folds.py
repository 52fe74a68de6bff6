"""Cross-validation: how well stages tell outcomes apart in subjects that the fit never saw."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from ebmlib.core.scaling import CONTROL, PATIENT, moments
from ebmlib.errors import InputError
from ebmlib.evaluate.comparisons import match_orders, orders_of
from ebmlib.models.base import OrderModel
from ebmlib.models.inputs import is_reordered, match_columns, numbers, per_row, read_histories
from ebmlib.models.training_table import TrainingTable
from ebmlib.outcomes import best_threshold, ranking
from ebmlib.parallel import Seed, draw_seed, run_all

METHODS = ["stage", "progress", "logistic regression"]
_STAGED = ["stage", "progress", "subtype", "subtype_probability"]
_STEPS_PER_STAGE = 100  # the grid for a threshold of progress, which is shown to two decimals


@dataclass(frozen=True)
class Folds:
    """Every subject as each fold's model sees them, in the order of the caller's table.

    `cross_validate` makes it, and has an example.
    """

    index: pd.Index | None  # the table's row labels, if it had any
    fold: np.ndarray  # the fold that holds a subject out; -1 outside the subset
    groups: np.ndarray
    staged: np.ndarray  # (folds, subjects, _STAGED). Each fold numbers its subtypes as it likes.
    z_scores: np.ndarray  # (folds, subjects, biomarkers), in the controls' SDs towards disease
    biomarkers: list[Any]
    orders: list[list[list[Any]]]  # each fold's subtypes' events; with "auto", their number varies
    shares: list[list[float]]

    def seen_by(self, fold: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Everyone's stages and z-scores, by the model that was fitted without this fold."""
        z_scores = pd.DataFrame(self.z_scores[fold], self.index, self.biomarkers)
        return pd.DataFrame(self.staged[fold], self.index, _STAGED), z_scores

    def held_out(self) -> pd.DataFrame:
        """Each subject's fold, and their stage and progress by the model fitted without it."""
        own = self.staged[self.fold, np.arange(len(self.fold))]
        own[self.fold < 0] = np.nan
        return pd.DataFrame(own, self.index, _STAGED).assign(fold=self.fold)

    def matched_subtypes(self, model: OrderModel | None = None) -> pd.DataFrame:
        """Each fold's subtypes under shared numbers.

        Parameters
        ----------
        model : a fitted model, optional
            Whose numbers to use. By default, those of the first fold with the most subtypes.

        Returns
        -------
        DataFrame
            Each one's share, and its number and distance if it isn't left over.
        """
        reference = max(self.orders, key=len) if model is None else orders_of(model)
        if set(reference[0]) != set(self.orders[0][0]):
            raise InputError("The model must have the same events as the one that was validated.")
        rows = []
        for fold, (orders, shares) in enumerate(zip(self.orders, self.shares, strict=True)):
            paired = {own: (other + 1, gap) for own, other, gap in match_orders(orders, reference)}
            for index, share in enumerate(shares):
                number, gap = paired.get(index, (None, np.nan))
                rows.append((fold, len(orders), number, share, gap))
        columns = ["fold", "n_subtypes", "subtype", "share", "kendall_distance"]
        return pd.DataFrame(rows, columns=columns).astype({"subtype": "Int64"})

    def own_subtypes(self, model: OrderModel | None = None) -> pd.DataFrame:
        """Each subject's subtype, by the model that was fitted without them.

        Parameters
        ----------
        model : a fitted model, optional
            Whose numbers to use, as in `matched_subtypes`.

        Returns
        -------
        DataFrame
            `subtype` and `subtype_probability`.
        """
        matched, own = self.matched_subtypes(model), self.held_out()
        shared = matched.set_index(["fold", matched.groupby("fold").cumcount() + 1.0])["subtype"]
        renamed = shared.reindex(pd.MultiIndex.from_frame(own[["fold", "subtype"]]))
        return own[["subtype", "subtype_probability"]].assign(subtype=renamed.array)

    def _aligned(self, values: Any, what: str, flags: bool = False) -> np.ndarray:
        """One number per subject. Where both have labels, a Series may cover only some of them."""
        subjects: Any = self.fold if self.index is None else pd.Series(self.fold, self.index)
        if is_reordered(values, subjects) and values.index.is_unique:
            values = values.reindex(self.index) if values.index.isin(self.index).all() else values
        column = numbers(pd.DataFrame({what: per_row(values, subjects, what)}), what)
        if flags and not np.isin(column[~np.isnan(column)], [0, 1]).all():
            raise InputError(f"{what} must hold 1, 0, or NaN to leave a subject out.")
        return column

    def _scores(self, outcome: np.ndarray, method: str) -> np.ndarray:
        """Held-out scores, which call a yes from 0 up, by a rule learned inside each fold."""
        scores = np.full(len(outcome), np.nan)
        for fold, (stage, progress, *_) in enumerate(self.staged.swapaxes(1, 2)):
            known = ~np.isnan(outcome + stage) & (self.fold >= 0)
            train, test = known & (self.fold != fold), known & (self.fold == fold)
            if len(np.unique(outcome[train])) < 2 or not test.any():
                continue
            if method == "logistic regression":
                mean, sd, _ = moments(self.z_scores[fold, self.fold != fold].T)
                features = np.nan_to_num((self.z_scores[fold] - mean) / np.where(sd > 0, sd, 1))
                rule = LogisticRegression(class_weight="balanced")
                rule.fit(features[train], outcome[train])
                scores[test] = rule.decision_function(features[test])
            else:
                score = stage if method == "stage" else progress * _STEPS_PER_STAGE
                scores[test] = score[test] - best_threshold(score[train], outcome[train])
        return scores

    def classification(self, outcome: Any = None, weights: Any = None) -> pd.DataFrame:
        """How well held-out subjects are classified.

        Parameters
        ----------
        outcome : array-like, optional
            1, 0, or NaN to leave a subject out. By default, patient against control.
        weights : array-like, optional
            For the AUC.

        Returns
        -------
        DataFrame
            AUC and accuracy with 95% intervals, for stage, progress and a logistic regression.
        """
        if outcome is None:
            outcome = np.select([self.groups == PATIENT, self.groups == CONTROL], [1, 0], np.nan)
        outcome = self._aligned(outcome, "outcome", flags=True)
        weights = np.ones(len(outcome)) if weights is None else self._aligned(weights, "weights")
        if not (np.isfinite(weights) & (weights > 0))[~np.isnan(outcome)].all():
            raise InputError("weights must be above zero for every subject with an outcome.")
        rows = []
        for method in METHODS:
            scores = self._scores(outcome, method)
            seen = ~np.isnan(scores)
            positive, called = outcome[seen] == 1, scores[seen] >= 0
            # Pairs are compared within a fold only. Across folds the models differ, and pooling
            # them puts the AUC of pure noise below 0.5.
            auc = ranking.auc(scores[seen], positive, weights[seen], self.fold[seen])
            row = {"n": 0} | ranking.named("auc", auc)
            if not np.isnan(row["auc"]):
                accuracy = ranking.proportion(np.mean(called == positive), seen.sum())
                row |= {"n": seen.sum()} | ranking.accuracies(called, positive)
                row |= ranking.named("accuracy", accuracy)
            rows.append(row)
        columns = ["n", *ranking.columns("auc", "balanced_accuracy", "accuracy")]
        return pd.DataFrame(rows, pd.Index(METHODS, name="method"), columns)

    def concordance(self, time: Any, event: Any) -> pd.DataFrame:
        """Harrell's concordance of held-out subjects with a time to event.

        Parameters
        ----------
        time : array-like
        event : array-like
            1, 0 for a censored subject, or NaN to leave one out.

        Returns
        -------
        DataFrame
            With 95% intervals, for stage, progress and a logistic regression of the event alone.
        """
        time, event = self._aligned(time, "time"), self._aligned(event, "event", flags=True)
        event = np.where((time > 0) | ((time == 0) & (event == 1)), event, np.nan)
        # Only the regression has to be trained, which it can't be if everyone has the event.
        rows, own = [], self.held_out()[METHODS[:2]].to_numpy().T
        for scores in [*own, self._scores(event, "logistic regression")]:
            seen = ~np.isnan(scores + event)
            value = ranking.concordance(
                scores[seen], time[seen], event[seen] == 1, fold=self.fold[seen]
            )
            n = 0 if np.isnan(value[0]) else seen.sum()
            rows.append({"n": n} | ranking.named("concordance", value))
        return pd.DataFrame(rows, pd.Index(METHODS, name="method"))


def side_by_side(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Each kind of model's rows for stage and progress, then the regression that they share."""
    rows = [table[:2].add_suffix(f", {kind} model", axis=0) for kind, table in tables.items()]
    return pd.concat([*rows, next(iter(tables.values()))[2:]])


def _z_scores(scaled: np.ndarray, fitted: TrainingTable) -> np.ndarray:
    """Against the fitted controls. A wild value, which the model sets aside, is drawn in."""
    usual = fitted.scaled.values
    own = np.clip(scaled.T, np.fmin.reduce(usual, axis=1), np.fmax.reduce(usual, axis=1))
    groups = fitted.groups[fitted.firsts]  # without diagnoses, everyone stands in for controls
    mean, sd, _ = moments(usual[:, fitted.firsts[groups == groups.min()]])
    return np.asarray((own - mean) / np.where(sd > 0, sd, 1))


def _draw_folds(training: TrainingTable, n_folds: int, seed: int) -> np.ndarray:
    """Stratified by diagnosis and subset. The training table's own row order makes them stable."""
    subset, groups = training.subset[training.firsts], training.groups[training.firsts]
    smallest = subset.sum()
    if training.diagnosed:
        smallest = min(smallest, (groups == CONTROL).sum(), (training.worst == PATIENT).sum())
    if not 2 <= n_folds <= smallest:
        raise InputError(
            f"Cross-validation needs from 2 folds up to as many as the smallest group has "
            f"subjects ({smallest}), not {n_folds}."
        )
    strata, folds = 2 * training.worst + subset, np.zeros(len(subset), int)
    if np.bincount(strata).max() < n_folds:
        strata = training.worst
    splitter = StratifiedKFold(n_folds, shuffle=True, random_state=seed % 2**32)
    # It warns of a class that is in some folds only.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for fold, (_, held_out) in enumerate(splitter.split(strata, strata)):
            folds[held_out] = fold
    return folds


def cross_validate(
    model: OrderModel,
    X: Any,
    diagnosis: Any = None,
    subset: Any = None,
    n_folds: int = 5,
    n_jobs: int | None = -1,
    random_state: Seed = 0,
    staged: pd.DataFrame | None = None,
    *,
    subject: Any = None,
    years: Any = None,
) -> Folds:
    """Refit preprocessing, distributions and order without each fold of subjects.

    Folds are stratified by worst diagnosis. Pairs for AUC and concordance are formed within a fold,
    and their intervals leave out the variation from refitting.

    Parameters
    ----------
    model : a model, fitted or not
        With `n_subtypes="auto"`, each fold chooses its own number.
    X, diagnosis, subset
        As for `model.fit`.
    n_folds, n_jobs, random_state : int
    staged : DataFrame, optional
        Another visit of the same subjects under the same index, to be staged in X's place.
    subject, years : array-like, optional
        With these, X's rows are visits. The result has an entry for each subject, under the label
        of their first visit, and stages that visit alone.

    Returns
    -------
    Folds
        With `held_out()` stages, and their `classification()` and `concordance(time, event)`.

    Examples
    --------
    >>> import ebmlib
    >>> X, diagnosis, stage = ebmlib.toy_cohort(n_events=3)
    >>> folds = cross_validate(ebmlib.EventBasedModel(), X, diagnosis)
    >>> bool(folds.classification().at["stage", "auc"] > 0.9)
    True
    >>> folds.concordance(time=10 - stage, event=stage > 0).index.tolist()
    ['stage', 'progress', 'logistic regression']
    """
    training, seed = model.training(X, diagnosis, subset, subject, years), draw_seed(random_state)
    firsts, entries = training.firsts, np.arange(len(X))
    if subject is not None:
        rows, schedule = read_histories(X, subject, years)
        entries = np.sort(rows[schedule.is_first])
    index = X.index[entries] if isinstance(X, pd.DataFrame) else None
    places = np.searchsorted(entries, training.rows[firsts])
    folds, table = _draw_folds(training, n_folds, seed), training.table.iloc[firsts]
    if staged is not None:
        if index is None or not staged.index.equals(index):
            raise InputError("staged must have the same subjects as X, under the same index.")
        table = match_columns(staged, list(table.columns)).iloc[places]

    def in_place(values: np.ndarray, blank: float = np.nan) -> np.ndarray:
        """From the training table's order to the caller's."""
        whole = np.full((len(entries), *values.shape[1:]), blank)
        whole[places] = values
        return whole

    def without(fold: int) -> tuple[Any, ...]:
        fitted = training.take(np.flatnonzero(folds != fold))
        fit = model.refit(fitted, seed + fold)
        # The paper's model has everyone in subtype 1.
        stages = fit.stages(table, strict=False).reindex(columns=_STAGED, fill_value=1)
        z_scores = _z_scores(fit.scaled(table, strict=False), fitted)
        return fit, in_place(stages.astype(float).to_numpy()), in_place(z_scores)

    fits, stages, z_scores = zip(*run_all(without, range(n_folds), n_jobs, "Folds"), strict=True)
    return Folds(
        index=index,
        fold=in_place(np.where(training.subset[firsts], folds, -1), -1),
        groups=in_place(training.groups[firsts], -1),
        staged=np.array(stages),
        z_scores=np.array(z_scores),
        biomarkers=training.names,
        orders=[np.array(training.event_names, object)[fit.orders].tolist() for fit in fits],
        shares=[fit.shares.tolist() for fit in fits],
    )
