"""A study's stages for prediction. A fit that has seen who got worse stages only other people."""

from contextlib import suppress

import pandas as pd

from ebmlib import outcomes
from ebmlib.errors import InputError
from ebmlib.evaluate.folds import Folds, cross_validate
from ebmlib.models.base import OrderModel
from ebmlib.study.cohort import Cohort


def study_folds(
    cohort: Cohort, kind: str | None = None, subgroup: str = "all", at_baseline: bool = True
) -> Folds:
    """Fit on the study's visits, and stage those or the baselines. Folds are the same for both."""
    return cross_validate(
        cohort.model(kind),
        cohort.X,
        cohort.groups,
        cohort.members(subgroup),
        cohort.study.analysis.folds,
        random_state=cohort.study.seed,
        staged=cohort.at_baseline if at_baseline else None,
    )


def with_thresholds(cohort: Cohort, model: OrderModel, subgroup: str = "all") -> OrderModel:
    """The model, keeping the thresholds by which another cohort will judge it."""
    if not cohort.study.fits_later_visits:
        return model.keep_thresholds(outcomes.thresholds(cohort, model, subgroup))
    with suppress(InputError):  # too few subjects for folds, and so no thresholds
        fitted, baseline = (
            held_out_stages(cohort, model.kind, subgroup, first)["stage"] for first in (False, True)
        )
        model.keep_thresholds(outcomes.thresholds_of(cohort, fitted, baseline, subgroup))
    return model


def held_out_stages(
    cohort: Cohort, kind: str | None = None, subgroup: str = "all", at_baseline: bool = True
) -> pd.DataFrame:
    """Each subject's stage and progress, by a model that was fitted without them."""
    return study_folds(cohort, kind, subgroup, at_baseline).own_stages()
