"""Comparing the orders of two subgroups, and the models of different diseases."""

import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import clone

from ebmlib.core.orders import kendall_distance
from ebmlib.errors import FitWarning, InputError, quoted
from ebmlib.evaluate.order_test import divergence_of
from ebmlib.models import cautions
from ebmlib.models.base import OrderModel
from ebmlib.models.inputs import as_mask
from ebmlib.models.kinds import load
from ebmlib.parallel import Seed, draw_seed, run_all


class SubgroupComparison(NamedTuple):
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
    """Whether two subgroups, given as masks that may overlap, follow different orders.

    Membership is shuffled among subjects of one diagnosis and stage, with the whole cohort's
    distributions held fixed, so a subgroup that is merely further along doesn't count as different.
    The test measures the orders' distance in likelihood. Their Kendall distance has little power,
    since a shuffled mix of two orders also tips wholly to one or the other.
    `first_fit` is the model as already fitted to the first subgroup, which spares doing so again.
    With `subject` and `years`, the orders come from all visits. The test takes one for each
    subject: that with the most pairs of a normal and an abnormal biomarker.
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
    scaled = training.scaled()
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
    test = divergence_of(log_ratio[visits], missing, training.groups[visits], masks, seed)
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


def _rated_levels(model: OrderModel, biomarkers: set[Any]) -> set[tuple[Any, float]]:
    rated = model.events_[model.events_["rated"] & model.events_["biomarker"].isin(biomarkers)]
    return set(zip(rated["biomarker"], rated["level"], strict=True))


def compare_models(models: Mapping[str, OrderModel | str | PathLike[str]], X: Any) -> pd.DataFrame:
    """Each row's log-likelihood under each model, and the models' probabilities at equal priors.

    Likelihoods of different measurements can't be compared, so each row is scored on the
    biomarkers that every model can use for it.
    """
    if len(models) < 2:
        raise InputError("Give at least two models to compare.")
    opened = {
        name: item if isinstance(item, OrderModel) else load(item) for name, item in models.items()
    }
    own = [set(model.events_["biomarker"]) for model in opened.values()]
    shared, markers = set.intersection(*own), set.union(*own)
    if not shared:
        raise InputError("The models have no biomarker in common, so they can't be compared.")
    ratings = [_rated_levels(model, shared) for model in opened.values()]
    if unlike := {name for name, _ in set.union(*ratings) - set.intersection(*ratings)}:
        raise InputError(
            f"The likelihoods of a rating can be compared only on the same levels. Give "
            f"{quoted(sorted(unlike))} the same in every model."
        )

    table = X.assign(**{name: np.nan for name in markers - shared if name not in X})
    usable = pd.DataFrame(True, X.index, list(markers))
    for model in opened.values():
        usable &= model.preprocess(table).reindex(columns=usable.columns).notna()
    scores = pd.DataFrame(
        {name: model.score_samples(table, usable) for name, model in opened.items()}, X.index
    )
    probability = pd.DataFrame(softmax(scores.to_numpy(), axis=1), X.index, scores.columns)
    best = np.array(list(opened), object)[scores.fillna(0).to_numpy().argmax(axis=1)]
    result = pd.concat(
        [scores.add_prefix("log_likelihood_"), probability.add_prefix("probability_")], axis=1
    )
    n_observed = usable.sum(axis=1).to_numpy()
    return result.assign(best=np.where(n_observed > 0, best, None), n_observed=n_observed)
