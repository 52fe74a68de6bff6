"""Figures 3 and 4, each with its caption."""

import pandas as pd
from matplotlib.figure import Figure

from ebmlib.models.base import OrderModel
from ebmlib.notebook.findings.prediction import competing_events
from ebmlib.outcomes import Endpoint
from ebmlib.outcomes.change import Pairs, too_wide
from ebmlib.outcomes.hazards import Hazards
from ebmlib.plots import follow_up
from ebmlib.study.settings import Study


def consistency(
    study: Study,
    visits: dict[float, Pairs],
    spans: list[tuple[int, int]],
    model: OrderModel,
) -> tuple[Figure, str]:
    """Figure 3, with one panel for each follow-up visit."""
    modality = study.analysis.reversal_modality
    owners = model.events_["biomarker"].items()
    watched = [
        event for event, own in owners if modality and study.biomarkers[own].modality == modality
    ]
    caption = (
        "Figure 3. Stage at follow-up against stage at baseline, for the nearest visit within "
        f"{study.analysis.window:g} months. A dot's area counts subjects, and grey marks the "
        "order's uncertainty"
    )
    caption += ", which is too wide to judge falls by." if too_wide(spans) else "."
    if not model.subtypes_[0].summary_["separates"].all():
        caption += " It leaves out biomarkers that don't clearly change, and could be anywhere."
    if watched:
        caption += (
            f" A ringed dot holds at least one subject in whom a biomarker of the modality "
            f"{modality} went from abnormal to normal."
        )
    return follow_up.consistency(visits, spans, watched), caption


def survival(
    study: Study,
    endpoints: list[Endpoint],
    models: list[tuple[Endpoint, Hazards]],
    stage: pd.Series,
    reference: pd.Series,
    held_out: bool = False,
) -> tuple[Figure, str]:
    """Figure 4, with one row for each endpoint."""
    shown = {
        "the chance of no event" if endpoint.competed is None else "the cumulative incidence"
        for endpoint in endpoints
    }
    caption = (
        f"Figure 4. By {'held-out ' if held_out else ''}baseline stage, "
        f"{' or '.join(sorted(shown))}. Left, as observed. Right, as the adjusted Cox model "
        "predicts at each group's mean stage: those curves follow from its hazard ratios, so their "
        "spacing is no evidence. Each curve ends with its group's follow-up."
        + competing_events(endpoints)
    )
    subjects: dict[str, list[str]] = {}
    rows = []
    for endpoint in endpoints:
        result = next((own for key, own in models if key is endpoint and own.model), None)
        rows.append((endpoint, result))
        if result:
            held = [f"{name} = {reference[name]:.3g}" for name in result.covariates]
            held += ["each group's own mix of baseline diagnoses"] if result.by_diagnosis else []
            subjects.setdefault(", ".join(held), []).append(endpoint.title)
    for held_at, titles in subjects.items():
        if held_at:
            caption += f" Reference subject for {'; '.join(titles)}: {held_at}."
    return follow_up.survival(rows, stage, reference, study.stage_groups), caption
