"""What a cohort can support. Each function gives that much, and says what it leaves out."""

import pandas as pd

from ebmlib.notebook.analysis import Analysis
from ebmlib.outcomes import Endpoint, hazards
from ebmlib.outcomes.change import MIN_PAIRS, Pairs
from ebmlib.study.cohort import Cohort


def enough_pairs(analysis: Analysis, visits: dict[float, Pairs]) -> dict[float, Pairs]:
    kept = {months: pairs for months, pairs in visits.items() if len(pairs.stages) >= MIN_PAIRS}
    if len(kept) < len(visits):
        absent = ", ".join(f"{months:g}" for months in visits if months not in kept)
        (analysis.skip if kept else analysis.stop)(
            f"Fewer than {MIN_PAIRS} subjects have biomarkers at a visit near {absent} months."
        )
    return kept


def cox_models(
    analysis: Analysis, endpoints: list[Endpoint], predictors: pd.DataFrame, prefix: str = ""
) -> list[tuple[Endpoint, hazards.Hazards]]:
    results = [(endpoint, hazards.cox_table(endpoint, predictors)) for endpoint in endpoints]
    for endpoint, result in results:
        for note in result.notes:
            (analysis.warn if len(result.table) else analysis.skip)(
                f"{prefix}{endpoint.title}: {note}"
            )
    return [(endpoint, result) for endpoint, result in results if len(result.table)]


def reduced_cohorts(analysis: Analysis) -> dict[str, Cohort]:
    """Without the biomarkers that need a second visit, or else without each modality in turn."""
    markers = analysis.study.biomarkers.items()
    kept = {"One visit only": [name for name, marker in markers if not marker.needs_follow_up]}
    if len(kept["One visit only"]) == len(markers):
        kept = {
            f"Without {out}": [name for name, marker in markers if marker.modality != out]
            for out in dict.fromkeys(marker.modality for _, marker in markers if marker.modality)
        }
    cohorts = {}
    for title, names in kept.items():
        if len(names) < 2:
            analysis.skip(f"{title}: fewer than two biomarkers would be left.")
        elif reason := (cohort := analysis.cohort.with_biomarkers(names)).too_small(
            analysis.subgroup
        ):
            analysis.skip(f"{title}: {reason}")
        else:
            cohorts[title] = cohort
    if not cohorts:
        analysis.stop(
            "There is nothing to leave out. Give biomarkers a modality, or needs_follow_up."
        )
    return cohorts
