"""What a cohort can support. Each function gives that much, and says what it leaves out."""

import pandas as pd

from ebmlib import outcomes
from ebmlib.evaluate.folds import Folds
from ebmlib.models.base import OrderModel
from ebmlib.notebook.analysis import Analysis
from ebmlib.notebook.findings.prediction import looks_ahead
from ebmlib.outcomes import MIN_EVENTS, Endpoint, hazards
from ebmlib.outcomes.change import MIN_PAIRS, Pairs
from ebmlib.outcomes.risk import risk_name
from ebmlib.study.cohort import Cohort
from ebmlib.study.settings import Truth


def needs_both_groups(analysis: Analysis, is_patient: pd.Series) -> None:
    if not analysis.cohort.diagnosed:
        analysis.stop("Stages aren't scored against diagnoses, since this study has none.")
    if is_patient.nunique() < 2:
        analysis.stop("Patients can't be compared with controls, since one of the two is absent.")


def saved_threshold(analysis: Analysis) -> int | None:
    """The saved model's threshold for patients against controls."""
    threshold = analysis.model.thresholds_.get(outcomes.PATIENTS)
    if threshold is None:
        analysis.skip(
            "The saved model holds no threshold for patients against controls, so only the AUC is "
            "given. To store one, fit the model again on its own cohort."
        )
    return threshold


def group_validations(analysis: Analysis, is_patient: pd.Series) -> dict[str, Folds]:
    if analysis.saved or is_patient.value_counts().min() >= MIN_EVENTS:
        return analysis.cross_validations(at_baseline=False)
    analysis.skip(
        f"Accuracy isn't cross-validated: that needs {MIN_EVENTS} controls and as many patients."
    )
    return {}


def needs_follow_up(analysis: Analysis) -> None:
    visits = analysis.cohort.visits
    people = visits.loc[analysis.X.index[analysis.members], "person"]
    if not (visits["person"].isin(people) & (visits["elapsed"] > 0)).any():
        analysis.stop(
            "There is no follow-up: with one visit each, stages can't be compared over time, and "
            "no years are given."
        )


def enough_pairs(analysis: Analysis, visits: dict[float, Pairs]) -> dict[float, Pairs]:
    kept = {months: pairs for months, pairs in visits.items() if len(pairs.stages) >= MIN_PAIRS}
    if not visits:
        analysis.skip("The study lists no follow_up_visits under [analysis].")
    if len(kept) < len(visits):
        absent = " or ".join(f"{months:g}" for months in visits if months not in kept)
        analysis.skip(
            f"Fewer than {MIN_PAIRS} subjects have half of their biomarkers measured again within "
            f"{analysis.study.analysis.window:g} months of month {absent}. To compare other "
            "visits, set follow_up_visits or window under [analysis]."
        )
    return kept


def followed(analysis: Analysis, endpoints: list[Endpoint]) -> list[Endpoint]:
    found = [endpoint.name for endpoint in endpoints if not endpoint.is_conversion]
    for name in analysis.study.outcomes:
        if name not in found:
            analysis.skip(f"The outcome {name!r} is left out, since nobody was followed for it.")
    if not endpoints:
        analysis.stop(
            "Nothing can be predicted: there is no follow-up, neither a later diagnosis nor "
            "a time to an outcome."
        )
    return endpoints


def explain_blanks(analysis: Analysis, tables: list[tuple[Endpoint, pd.DataFrame]]) -> None:
    """Say why each empty cell of Table 2 is empty."""
    for endpoint, table in tables:
        scored = table["auc"].notna()
        blanks = {
            "no accuracy at {} months, for lack of converters or of stable subjects.": ~scored,
            "no risk at {} months, since too few subjects were seen then.": (
                scored & table[risk_name(endpoint)].isna()
            ),
            "the saved model holds no threshold at {} months, so only AUCs are given.": (
                scored & table.filter(["threshold"]).isna().any(axis=1)
            ),
        }
        for reason, rows in blanks.items():
            if rows.any():
                months = ", ".join(f"{months:g}" for months in table["months"][rows])
                analysis.skip(f"{endpoint.title}: {reason.format(months)}")


def cox_models(
    analysis: Analysis, endpoints: list[Endpoint], predictors: pd.DataFrame, prefix: str = ""
) -> list[tuple[Endpoint, hazards.Hazards]]:
    groups = analysis.cohort.baseline["group"]
    results = [
        (endpoint, hazards.cox_table(endpoint, predictors, diagnosis=groups))
        for endpoint in endpoints
    ]
    for endpoint, result in results:
        for note in result.notes:
            (analysis.warn if len(result.table) else analysis.skip)(
                f"{prefix}{endpoint.title}: {note}"
            )
    return [(endpoint, result) for endpoint, result in results if len(result.table)]


def landmark_models(
    analysis: Analysis, endpoints: list[Endpoint], predictors: pd.DataFrame
) -> list[tuple[Endpoint, hazards.Hazards]]:
    """Cox models with the clock restarted, if any biomarker needs a later visit."""
    if not looks_ahead(analysis.study):
        analysis.say("No biomarker in this study needs a later visit, so nothing looks ahead.")
        return []
    restarted = [endpoint.after(analysis.study.analysis.landmark) for endpoint in endpoints]
    return cox_models(analysis, restarted, predictors, "Landmark analysis, ")


def reduced_cohorts(analysis: Analysis, whole: Cohort) -> dict[str, Cohort]:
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
        elif reason := (cohort := whole.with_biomarkers(names)).too_small(analysis.subgroup):
            analysis.skip(f"{title}: {reason}")
        else:
            cohorts[title] = cohort
    if not cohorts:
        analysis.stop(
            "There is nothing to leave out. Give biomarkers a modality, or needs_follow_up."
        )
    return cohorts


def like_for_like(analysis: Analysis, paper: OrderModel, joint: OrderModel) -> bool:
    """Whether the two models have one order each, of the same events."""
    extras = ["subtypes"] if len(joint.subtypes_) > 1 else []
    extras += ["levels"] if set(joint.events_.index) != set(paper.order_) else []
    if extras:
        analysis.skip(
            f"The two models aren't compared, since the paper's has no {' or '.join(extras)}."
        )
    return not extras


def known_truth(analysis: Analysis) -> Truth | None:
    """The study's true order and stages, if it has them and they count the model's events."""
    truth = analysis.study.truth
    if truth and set(truth.orders[0]) != set(analysis.model.events_.index):
        analysis.skip("Nothing is marked against the truth, whose events aren't the model's.")
        return None
    return truth
