"""The cohort and its order, in words."""

import pandas as pd

from ebmlib.evaluate.comparisons import SubgroupComparison
from ebmlib.models.base import OrderModel
from ebmlib.notebook.findings.verdict import unless_established
from ebmlib.study.cohort import Cohort
from ebmlib.study.settings import Biomarker


def steps(marker: Biomarker) -> str:
    done = [f"divided by {marker.divide_by}"] if marker.divide_by else []
    done += ["logged"] if marker.log else []
    return ", ".join(done + [f"adjusted for {name}" for name in marker.adjust_for])


def levels(marker: Biomarker) -> str:
    stated = ", ".join(f"{level:.10g}" for level in marker.levels or marker.z_levels or [])
    return f"{stated} SD from the controls" if marker.z_levels else stated


def cohort_size(cohort: Cohort, subgroup: str) -> str:
    members = cohort.members(subgroup)
    counts = cohort.groups[members].value_counts().sort_index().rename(cohort.study.group_name)
    sizes = ", ".join(f"{count} {name}" for name, count in counts.items())
    text = f"The analysis has {members.sum()} subjects{f' ({sizes})' if cohort.diagnosed else ''}"
    if cohort.fits_visits():
        text += f", with {cohort.fit_arguments(subgroup=subgroup)['subset'].sum()} visits,"
    return f"{text} and {len(cohort.study.biomarkers)} biomarkers."


def subgroups_differ(
    name: str, comparison: SubgroupComparison, built_in: bool, model: OrderModel
) -> str:
    verdict = (
        "more than chance explains" if comparison.p_value < 0.05 else "which chance could explain"
    )
    caveat = ", though selecting on a biomarker builds some difference in" if built_in else ""
    return (
        f"The orders inside and outside the subgroup {name} differ on {comparison.distance:.0%} "
        f"of the pairs of events, {verdict} (permutation p = {comparison.p_value:.3f}){caveat}"
        f"{unless_established(model)}."
    )


def convergence(model: OrderModel) -> str:
    diagnostics = pd.concat([subtype.diagnostics_ for subtype in model.subtypes_])
    outcome = "has converged" if model.converged_ else "has not converged"
    if "monte_carlo_error" in diagnostics:
        error = diagnostics["monte_carlo_error"].max()
        return (
            f"The largest Monte Carlo error of a pair's order is {error:.3f}, so the fit {outcome}."
        )
    rhat, ess = diagnostics["rhat"].max(), diagnostics["ess"].min()
    return (
        f"The worst R-hat is {rhat:.3f} and the smallest ESS is {ess:,.0f}, so the fit {outcome}."
    )
