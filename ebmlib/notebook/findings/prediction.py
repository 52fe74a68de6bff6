"""What stages predict, in words. Each sentence carries its own caveats."""

import pandas as pd

from ebmlib.notebook.findings.stages import with_interval
from ebmlib.outcomes import Endpoint
from ebmlib.outcomes.hazards import EVENTS_PER_VARIABLE, Hazards
from ebmlib.study.settings import Study

HELD_OUT_STAGE = "the baseline stage by a model that never saw the subject"
_LOOK_AHEAD = "the stage looks ahead to a later visit"


def looks_ahead(study: Study) -> bool:
    return any(marker.needs_follow_up for marker in study.biomarkers.values())


def caveat(study: Study) -> str:
    """For a caption or a sentence about prediction from the baseline stage."""
    return f"; {_LOOK_AHEAD}, which may flatter it" if looks_ahead(study) else ""


def unadjusted(study: Study, endpoint: Endpoint) -> str:
    """For a measure that pools subjects who start with different diagnoses."""
    pooled = study.diagnosed and not endpoint.is_conversion
    return ", not adjusted for baseline diagnosis" if pooled else ""


def cause_specific(endpoint: Endpoint) -> str:
    """The word, if any, that goes before a measure in which a competing event ends follow-up."""
    return "" if endpoint.competed is None else "cause-specific "


def competing_note(endpoints: list[Endpoint]) -> str:
    """The same, for the caption that the endpoints' tables share."""
    flags = [endpoint.competed is not None for endpoint in endpoints]
    if not any(flags):
        return ""
    return ", cause-specific" if all(flags) else ", cause-specific where an event competes"


def competing_events(endpoints: list[Endpoint]) -> str:
    """Sentences that name them, to follow a caption."""
    return "".join(
        f" For {endpoint.title}, the competing event is {' or '.join(endpoint.competitors)}."
        for endpoint in endpoints
        if endpoint.competitors
    )


def table_2_caption(study: Study, saved: bool, held_out: bool) -> str:
    if held_out:
        return f"Table 2. Prediction from {HELD_OUT_STAGE}, with 95% intervals{caveat(study)}:"
    thresholds = (
        "at the saved model's thresholds"
        if saved
        else "at thresholds chosen in sample, which flatters the accuracies"
    )
    return (
        f"Table 2. Prediction from baseline stage, with 95% intervals, {thresholds}{caveat(study)}:"
    )


def _ratio(result: Hazards) -> tuple[str, list[str]]:
    """The stage's ratio, adjusted if that could be done, and what qualifies it."""
    row, prefix = result.table.iloc[0], "adjusted_" if result.model else ""
    name, n_events = f"{prefix}hazard_ratio", row[f"{prefix}n_events"]
    remarks = [f"from {n_events} events in {row[f'{prefix}n']} subjects"]
    if n_events < EVENTS_PER_VARIABLE * (1 + len(result.covariates)):
        remarks.append("too few for a stable estimate")
    if row[f"{name}_low"] <= 1 <= row[f"{name}_high"]:
        remarks.append("and compatible with no effect")
    return with_interval(row, name), remarks


def listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]


def _adjustment(result: Hazards) -> str:
    names = ["baseline diagnosis"] if result.by_diagnosis else []
    names += result.covariates
    return f"adjusted for {listed(names)}" if names else "with no adjustment"


def hazard_ratio(
    study: Study,
    endpoint: Endpoint,
    result: Hazards,
    landmarks: list[tuple[Endpoint, Hazards]],
    held_out: bool = False,
) -> str:
    ratio, remarks = _ratio(result)
    text = (
        f"{endpoint.title}: {_adjustment(result)}, the {cause_specific(endpoint)}hazard ratio "
        f"per {'held-out ' if held_out else ''}stage is {ratio}, {', '.join(remarks)}"
    )
    if result.proportionality().get("stage", 1) < 0.05:
        text += "; it is an average, as the effect seems to change over time"
    if not looks_ahead(study):
        return f"{text}."
    for restarted, later in landmarks:
        if (restarted.name, restarted.is_conversion) == (endpoint.name, endpoint.is_conversion):
            ratio, remarks = _ratio(later)
            return (
                f"{text}; but {_LOOK_AHEAD}, and counted from month {study.analysis.landmark:g} "
                f"the ratio is {ratio}, {', '.join(remarks)}."
            )
    return f"{text}; but {_LOOK_AHEAD}, and the later events are too few to correct for that."


def concordance(study: Study, endpoint: Endpoint, table: pd.DataFrame) -> str:
    """`table` is from `held_out.concordance`."""
    rows = table.set_index("method")
    own = f"stage, {study.model} model"
    row = rows.loc[own] if own in rows.index else rows.iloc[0]
    how = "cross-validated" if own in rows.index else rows.index[0].removeprefix("stage, ")
    measure = f"{cause_specific(endpoint)}concordance"
    text = f"the stage's {measure} ({how}) is {with_interval(row, 'concordance')}"
    if row["concordance_low"] <= 0.5 <= row["concordance_high"]:
        text += ", which chance could give"
    if "logistic regression" in rows.index:
        plain = rows.at["logistic regression", "concordance"]
        text += f", beside {plain:.2f} for a logistic regression"
    text += f", from {endpoint.event.sum()} events{unadjusted(study, endpoint)}"
    return f"{endpoint.title}: {text}{caveat(study)}."
