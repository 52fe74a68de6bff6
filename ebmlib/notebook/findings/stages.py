"""Stages, and how they change, in words."""

from collections.abc import Mapping

import pandas as pd

from ebmlib.errors import quoted
from ebmlib.evaluate.folds import Folds
from ebmlib.models.base import OrderModel
from ebmlib.notebook.findings.verdict import unless_established
from ebmlib.notebook.per_subtype import CLEAR_ODDS, shown
from ebmlib.outcomes.change import blocks, too_wide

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


def band_cautions(model: OrderModel, labels: Mapping[str, str]) -> list[str]:
    summary, cautions = model.subtypes_[0].summary_, []
    weak = model.events_["biomarker"][~summary["separates"]].unique()
    if flagged := [labels[name] for name in weak]:
        cautions.append(
            f"Figure 3's band leaves out the doubt about {quoted(flagged)}, since a biomarker "
            "that doesn't clearly change with the disease could be anywhere in the order."
        )
    if too_wide(blocks(model)):
        cautions.append(
            "Figure 3's band covers most of the possible falls, so it is too wide to judge them by."
        )
    return cautions


def clear_subtypes(model: OrderModel, staged: pd.DataFrame) -> str:
    clear = shown(staged, model).dropna()
    if clear.empty:
        return "Nobody's measurements point clearly to a subtype, so each is a guess."
    counts = [f"{(clear == n + 1).sum()} in subtype {n + 1}" for n in range(len(model.subtypes_))]
    return (
        f"The measurements of {len(clear)} of the {len(staged)} subjects point clearly to a "
        f"subtype ({', '.join(counts)}), by odds of {CLEAR_ODDS} to 1 beyond its share, and for "
        f"any other the likeliest is only a guess{unless_established(model)}."
    )


def held_out_subtypes(model: OrderModel, folds: Folds, staged: pd.DataFrame) -> str:
    """`staged` is by the `model`, which was fitted to the subjects of all the `folds`."""
    counts, found = [len(orders) for orders in folds.orders], []
    n_subtypes = len(model.subtypes_)
    if model.get_params()["n_subtypes"] == "auto":
        others = [str(count) for count in sorted(set(counts) - {n_subtypes})]
        found.append(
            f"{counts.count(n_subtypes)} of {len(counts)} folds chose "
            f"{f'{n_subtypes} subtypes' if n_subtypes > 1 else 'one order'}, as the whole fit did"
            + (f", and the rest chose {' or '.join(others)}" if others else "")
        )
    if n_subtypes > 1:
        clear = shown(staged, model).dropna()
        kept = folds.own_subtypes(model)["subtype"][clear.index].eq(clear).fillna(False)
        shares = [
            f"{own.sum()} of {len(own)} in subtype {number}" for number, own in kept.groupby(clear)
        ]
        found.append(
            "those who clearly show a subtype keep it when left out of the fit in "
            f"these numbers: {', '.join(shares)}; but the fits share most of their subjects, so "
            "this is no replication"
            if shares
            else "nobody clearly shows a subtype"
        )
    doubt = unless_established(model).replace("but", "and") if n_subtypes > 1 else ""
    return f"Cross-validated, {'; '.join(found)}{doubt}."


def reduced_model(title: str, row: pd.Series, full: OrderModel) -> str:
    orders = ""
    if max(row.get("subtypes", 1), len(full.subtypes_)) > 1:
        orders = (
            f" in the nearest order, of which this model has {row['subtypes']:.0f} and the full "
            f"one {len(full.subtypes_)}"
        )
    return (
        f"{title} ({row['biomarkers']:.0f} biomarkers, {row['n']:.0f} subjects): stages correlate "
        f"at {row['rank_correlation_of_stages']:.2f} with the full model's, and "
        f"{row['distance_to_full_order']:.0%} of the pairs of events change places{orders}"
        f"{unless_established(full)}."
    )
