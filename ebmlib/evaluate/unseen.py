"""A study's stages for prediction. A fit that has seen who got worse stages only other people."""

from contextlib import suppress
from copy import replace

import pandas as pd

from ebmlib import outcomes
from ebmlib.errors import InputError
from ebmlib.evaluate.folds import Folds, cross_validate
from ebmlib.models.base import OrderModel
from ebmlib.study.cohort import RANKS, Cohort


def study_folds(
    cohort: Cohort, kind: str | None = None, subgroup: str = "all", at_baseline: bool = True
) -> Folds:
    """Fit as the study does, and stage the baselines or else `cohort.X`, under its index."""
    folds = cross_validate(
        cohort.model(kind),
        **cohort.fit_arguments(kind, subgroup),
        n_folds=cohort.study.analysis.folds,
        random_state=cohort.study.seed,
        staged=cohort.at_baseline if at_baseline else cohort.X,
    )
    return replace(folds, groups=cohort.groups.map(RANKS).to_numpy(int))


def with_thresholds(cohort: Cohort, model: OrderModel, subgroup: str = "all") -> OrderModel:
    """The model, keeping the thresholds by which another cohort will judge it."""
    if not cohort.sees_later_visits(model.kind):
        return model.keep_thresholds(outcomes.thresholds(cohort, model, subgroup))
    if not (cohort.diagnosed or cohort.study.outcomes):
        return model
    with suppress(InputError):  # too few subjects for folds, and so no thresholds
        fitted = baseline = study_folds(cohort, model.kind, subgroup).own_stages()["stage"]
        if cohort.fitted["elapsed"].any():
            fitted = study_folds(cohort, model.kind, subgroup, False).own_stages()["stage"]
        model.keep_thresholds(outcomes.thresholds_of(cohort, fitted, baseline, subgroup))
    return model


def held_out_stages(
    cohort: Cohort, kind: str | None = None, subgroup: str = "all", at_baseline: bool = True
) -> pd.DataFrame:
    """Each subject's stage and progress, by a model that was fitted without them, by their ID."""
    stages = study_folds(cohort, kind, subgroup, at_baseline).own_stages()
    return stages.set_index(cohort.baseline["subject"])
