"""The bootstrap: how much the order depends on who happened to be in the cohort."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.core.orders import positions
from ebmlib.errors import InputError
from ebmlib.models.base import OrderModel, diagram
from ebmlib.models.training_table import TrainingTable
from ebmlib.parallel import Seed, draw_seed, run_all


class Bootstrap(NamedTuple):
    orders: np.ndarray  # (resamples, N) of biomarker names, first event first
    positional_variance: pd.DataFrame


def _resampled_order(
    model: OrderModel, training: TrainingTable, seed: int, index: int
) -> np.ndarray:
    rng = np.random.default_rng([seed, index])
    strata = [np.flatnonzero(training.groups == group) for group in np.unique(training.groups)]
    while True:
        rows = np.concatenate([rng.choice(members, len(members)) for members in strata])
        if training.subset[rows].any():
            return model.refit(training.take(rows), draw_seed(rng)).order


def bootstrap(
    model: OrderModel,
    X: Any,
    diagnosis: Any,
    subset: Any = None,
    n_resamples: int = 100,
    n_jobs: int | None = 1,
    random_state: Seed = 0,
) -> Bootstrap:
    """Refit preprocessing, distributions and order on resamples stratified by diagnosis.

    The diagram's rows follow `model.order_` if the model is fitted, and else the mean position.
    """
    if n_resamples < 1:
        raise InputError("n_resamples must be at least 1.")
    training, seed = model.training(X, diagnosis, subset), draw_seed(random_state)
    task = partial(_resampled_order, model, training, seed)
    orders = np.array(run_all(task, range(n_resamples), n_jobs, "Bootstrap"))
    names = np.array(training.names, object)
    rows = list(names[np.argsort(positions(orders).mean(axis=0), kind="stable")])
    if set(getattr(model, "order_", [])) == set(rows):
        rows = model.order_
    return Bootstrap(names[orders], diagram(orders, list(names), rows))
