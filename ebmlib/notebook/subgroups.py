"""Which subgroups a notebook can set side by side."""

from string import ascii_uppercase
from typing import Any

import pandas as pd

from ebmlib.models.base import OrderModel
from ebmlib.notebook.analysis import Analysis
from ebmlib.study.cohort import MIN_SUBGROUP

_ROWS_ON_A_PAGE = 240


def subgroup_to_compare(analysis: Analysis) -> str | None:
    """This run's subgroup. For the whole cohort, one that no biomarker selects, if there is one."""
    cohort = analysis.cohort
    names = cohort.subgroups[1:] if analysis.subgroup == "all" else [analysis.subgroup]
    if names and len(analysis.model.subtypes_) > 1:
        analysis.skip(
            "No subgroups are compared: the test takes one order, and there are subtypes."
        )
        return None
    for name in sorted(names, key=lambda name: bool(analysis.study.selectors(name))):
        if not cohort.too_small(name) and (~cohort.members(name)).sum() >= MIN_SUBGROUP:
            return name
    analysis.skip(f"No subgroups are compared: none has {MIN_SUBGROUP} subjects both in and out.")
    return None


def with_one_order(analysis: Analysis) -> OrderModel:
    """The study's estimator, no longer looking for the subtypes that it didn't find."""
    estimator = analysis.cohort.model()
    return estimator.set_params(n_subtypes=1) if analysis.study.seeks_subtypes else estimator


def figure_1_panels(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The paper model's two diagrams for each subgroup, lettered as in the paper. May be empty."""
    cohort = analysis.cohort
    names = [name for name in cohort.subgroups if not cohort.too_small(name)]
    if analysis.subgroup != "all" or len(names) < 2:
        return {}
    names = names[: max(2, min(6, _ROWS_ON_A_PAGE // len(analysis.labels)))]
    panels = {}
    for row, name in enumerate(names):
        model: Any = analysis.fit("paper", subgroup=name)
        title = f"{name} (n = {cohort.members(name).sum()})"
        panels[f"{ascii_uppercase[row]}  {title}, MCMC"] = model.mcmc_variance_
        panels[f"{ascii_uppercase[row + len(names)]}  {title}, bootstrap"] = (
            model.positional_variance_
        )
    return panels
