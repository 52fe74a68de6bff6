"""Stages, and how they change, in words."""

from collections.abc import Mapping

import pandas as pd

from ebmlib.models.base import OrderModel
from ebmlib.notebook.findings.verdict import unless_established
from ebmlib.outcomes.change import too_wide

SEEN_LATER = "patients are taken once diagnosed and controls at baseline, so this is no forecast"
SET_OFFSETS = "a new site's controls set its offsets, which flatters accuracy on those controls"


def with_interval(row: Mapping[str, float] | pd.Series, name: str, form: str = ".2f") -> str:
    value, low, high = (format(row[name + end], form) for end in ("", "_low", "_high"))
    return f"{value} (95% interval {low} to {high})"


def separation(
    result: Mapping[str, float], is_patient: pd.Series, saved: bool, adapted: bool = False
) -> str:
    """`result` is from `outcomes.accuracy`. An `adapted` model has offsets for a new site."""
    sizes = f"{is_patient.sum()} patients against {(~is_patient).sum()} controls"
    if not saved:
        return (
            "In sample, where the fit and the choice of threshold both flatter it, the stage has "
            f"an AUC of {result['auc']:.2f} for {sizes}, and a balanced accuracy of "
            f"{result['balanced_accuracy']:.0%} at stage {result['threshold']} or above."
        )
    ranks = f"The saved model's stage has an AUC of {with_interval(result, 'auc')} for {sizes}"
    caveat = f"; {SET_OFFSETS}" if adapted else ""
    if "threshold" not in result:
        return f"{ranks}; it holds no threshold, so no accuracy is given{caveat}."
    return (
        f"{ranks}, and a balanced accuracy of {with_interval(result, 'balanced_accuracy', '.0%')} "
        f"at its saved threshold, stage {result['threshold']} or above{caveat}."
    )


def held_out_separation(validated: pd.DataFrame, fitted_later: bool = False) -> str:
    later = f"; {SEEN_LATER}" if fitted_later else ""
    stage, progress, plain = (validated.iloc[row] for row in (0, 1, -1))
    return (
        f"Cross-validated, the AUC for patients against controls is {with_interval(stage, 'auc')} "
        f"for the stage, {progress['auc']:.2f} for continuous progress and {plain['auc']:.2f} for "
        f"a logistic regression, all flattered if a biomarker helped to make the diagnosis{later}."
    )


def stage_changes(
    counts: pd.Series, n_subjects: int, spans: list[tuple[int, int]], fitted_later: bool = False
) -> str:
    share = counts / counts["n"]
    beyond = f"{share['fell']:.0%} beyond the order's uncertainty"
    if too_wide(spans):
        beyond = "the order is too uncertain to judge which falls matter"
    seen = "; the fit saw later visits, so this is no independent test" if fitted_later else ""
    return (
        f"Among the {counts['n']} of {n_subjects} subjects who were measured again near month "
        f"{counts.name}, the stage rose in {share['rose']:.0%} and fell in "
        f"{share['fell'] + share['fell within the band']:.0%} ({beyond}){seen}."
    )


def unless_ordered(full: OrderModel, *reduced: OrderModel) -> str:
    """With fewer biomarkers or visits, a fit may establish no order where the study's does."""
    if all(model.has_order_ for model in (full, *reduced)):
        return unless_established(full)
    return ", but at least one of these orders is only a best guess"


def reduced_model(title: str, row: pd.Series, full: OrderModel, reduced: OrderModel) -> str:
    nearest = " from the nearest subtype" if len(full.subtypes_) > 1 else ""
    return (
        f"{title} ({row['biomarkers']:.0f} biomarkers, {row['n']:.0f} subjects): stages correlate "
        f"at {row['rank_correlation_of_stages']:.2f} with the full model's, and "
        f"{row['distance_to_full_order']:.0%} of the pairs of events change places{nearest}"
        f"{unless_ordered(full, reduced)}."
    )
