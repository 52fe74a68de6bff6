"""Subtypes, and what follow-up shows of them, in words. Each sentence carries its own caveats."""

import numpy as np
import pandas as pd

from ebmlib.evaluate.folds import Folds
from ebmlib.models.base import OrderModel
from ebmlib.notebook import per_subtype
from ebmlib.notebook.analysis import Analysis
from ebmlib.notebook.findings import prediction
from ebmlib.notebook.findings.stages import with_interval
from ebmlib.notebook.findings.verdict import unless_established, verdict
from ebmlib.notebook.per_subtype import CLEAR_ODDS
from ebmlib.notebook.subtyping import is_exploratory
from ebmlib.outcomes import MIN_EVENTS, Endpoint, ranking
from ebmlib.outcomes.hazards import EVENTS_PER_VARIABLE

SHOWS = (
    f"A subject shows a subtype if its odds are at least {CLEAR_ODDS} to 1, and at least "
    f"{CLEAR_ODDS} times what its share alone would give."
)


def _subtypes(analysis: Analysis) -> str:
    return "exploratory subtype" if is_exploratory(analysis) else "subtype"


def announce(analysis: Analysis, model: OrderModel) -> None:
    """A study's own subtypes already head its report, so only a search adds a finding."""
    sentences = verdict(model, analysis.labels)
    if not is_exploratory(analysis):
        for sentence in sentences:
            analysis.say(f"As fitted on its own cohort: {sentence}" if analysis.saved else sentence)
    elif len(model.subtypes_) == 1:
        analysis.finding("No subtypes were found, though a small or similar one could be missed.")
    else:
        also = ' and model = "joint"' if analysis.study.model == "paper" else ""
        analysis.finding(
            f"From an exploratory search: {sentences[0]} The study's answer and stages remain "
            f'those of one order. To adopt the subtypes, set subtypes = "auto"{also}.'
        )
        for sentence in sentences[1:]:
            analysis.say(sentence)


def who_shows_one(analysis: Analysis, model: OrderModel, staged: pd.DataFrame) -> str:
    shown = per_subtype.shown(staged, model)
    counts = [f"{(shown == n).sum()} in subtype {n}" for n, *_ in per_subtype.each(model)]
    return (
        f"Of {len(shown)} subjects, {shown.count()} clearly show their {_subtypes(analysis)} "
        f"({prediction.listed(counts)}), and the rest are too early, too late or too unclear to "
        f"tell{unless_established(model)}."
    )


def held_out_subtypes(model: OrderModel, folds: Folds, staged: pd.DataFrame) -> str:
    """`staged` is by the `model`, which was fitted to the subjects of all the `folds`."""
    count, counts = len(model.subtypes_), [len(orders) for orders in folds.orders]
    found = []
    if model.get_params()["n_subtypes"] == "auto":
        chosen = f"{count} subtypes" if count > 1 else "one order"
        found.append(f"{counts.count(count)} of {len(counts)} folds chose {chosen}")
    if count > 1:
        clear = per_subtype.shown(staged, model).dropna()
        kept = folds.own_subtypes(model)["subtype"][clear.index].eq(clear).sum()
        found.append(
            f"{kept} of the {len(clear)} who clearly show a subtype keep it when left out of the "
            f"fit, which is no replication{unless_established(model)}"
        )
    return f"Cross-validated, {'; '.join(found)}."


def between_visits(
    analysis: Analysis, model: OrderModel, pairs: pd.DataFrame, kept: float, chance: np.ndarray
) -> str:
    """`chance` has the share who kept their subtype in each shuffle."""
    twice = pairs.dropna()
    share = with_interval(
        ranking.named("kept", ranking.proportion(kept, len(twice))), "kept", ".0%"
    )
    p_value = (1 + np.sum(chance >= kept)) / (1 + len(chance))
    judged = "more than" if p_value < 0.05 else "not clearly more than"
    return (
        f"Of {len(pairs)} subjects seen again, {len(twice)} show their {_subtypes(analysis)} at "
        f"both visits, a median of {twice['months'].median():.0f} months apart, and {share} of "
        f"those keep it, {judged} the {chance.mean():.0%} that chance gives ({_p(p_value)}), "
        f"though any lasting difference between people would be kept too"
        f"{unless_established(model)}."
    )


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def hazard_caption(analysis: Analysis, endpoints: list[Endpoint]) -> str:
    unseen = ", both by a model that never saw the subject" if analysis.held_out_only else ""
    return (
        f"Hazard ratios{prediction.competing_note(endpoints)}, with 95% intervals, of the subtype "
        f"shown at baseline, at the same progress{unseen}{prediction.caveat(analysis.study)}:"
    )


def beyond_stage(
    analysis: Analysis, model: OrderModel, endpoint: Endpoint, table: pd.DataFrame
) -> str:
    """`table` is from `subtyping.hazard_table`."""
    first, *others = table.to_dict("records")
    ratios = [
        f"{with_interval(row, 'hazard_ratio')} for subtype {row['subtype']}" for row in others
    ]
    p_value, n_events = first["p_for_subtypes"], table["n_events"].sum()
    name = f"{'held-out ' if analysis.held_out_only else ''}{_subtypes(analysis)}"
    adds = "adds to" if p_value < 0.05 else "isn't shown to add to"
    within = analysis.cohort.diagnosed and not endpoint.is_conversion
    known = "stage and baseline diagnosis" if within else "stage"
    few = n_events < EVENTS_PER_VARIABLE * len(table) or table["n_events"].min() < MIN_EVENTS
    return (
        f"{endpoint.title}: the {name} {adds} {known} ({_p(p_value)}), with a "
        f"{prediction.cause_specific(endpoint)}hazard ratio against subtype {first['subtype']} of "
        f"{prediction.listed(ratios)}, from {n_events} events in the {table['n'].sum()} subjects "
        f"who show one{', too few for a stable estimate' if few else ''}"
        f"{prediction.caveat(analysis.study)}{unless_established(model)}."
    )
