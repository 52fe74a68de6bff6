"""Stages and what they predict, in words."""

import pandas as pd

from ebmlib.outcomes import Endpoint
from ebmlib.outcomes.hazards import Hazards


def median_stages(medians: pd.Series, names: dict[str, str], n_events: int) -> str:
    typical = [f"{medians[group]:g} in {name}" for group, name in names.items() if group in medians]
    return f"On a scale from 0 to {n_events}, the median stage is {', '.join(typical)}."


def separation(auc: float, best: pd.Series, saved: bool) -> str:
    where = "with the saved model" if saved else "on the subjects that were fitted"
    return (
        f"Stage separates patients from controls with an AUC of {auc:.2f} {where}. At the best "
        f"threshold, stage {best.name} or above, balanced accuracy is {best.balanced_accuracy:.0%}."
    )


def held_out_separation(validated: pd.DataFrame) -> str:
    ours, plain = validated.iloc[0], validated.iloc[-1]
    return (
        f"Cross-validated, that AUC is {ours['auc']:.2f} (95% interval {ours['auc_low']:.2f} to "
        f"{ours['auc_high']:.2f}). A logistic regression reaches {plain['auc']:.2f}."
    )


def stage_changes(counts: pd.Series) -> str:
    share = counts / counts["n"]
    return (
        f"After {counts.name} months, the stage rose in {share['rose']:.0%} of {counts['n']} "
        f"subjects, and fell in {share['fell'] + share['fell within the band']:.0%}. In "
        f"{share['fell']:.0%} it fell by more than the order's uncertainty."
    )


def hazard_ratio(endpoint: Endpoint, result: Hazards) -> str:
    row, prefix = result.table.iloc[0], "adjusted_" if result.model else ""
    ratio, low, high = (row[f"{prefix}hazard_ratio{end}"] for end in ("", "_low", "_high"))
    adjusted = ", adjusted for covariates" if result.model and len(result.table) > 1 else ""
    return (
        f"{endpoint.title}: each further stage multiplies the hazard by {ratio:.2f} (95% interval "
        f"{low:.2f} to {high:.2f}; {row['n_events']} events{adjusted})."
    )


def reduced_model(title: str, row: pd.Series) -> str:
    return (
        f"{title} ({row['biomarkers']:.0f} biomarkers, {row['n']:.0f} subjects): "
        f"{row['distance_to_full_order']:.0%} of the pairs of events change places, and stages "
        f"correlate at {row['rank_correlation_of_stages']:.2f} with the full model's."
    )
