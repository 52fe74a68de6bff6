"""The joint model's years between events: whether a study has any, and their finding."""

import pandas as pd

from ebmlib.errors import InputError
from ebmlib.models.base import OrderModel
from ebmlib.notebook.analysis import Analysis
from ebmlib.notebook.findings.verdict import unless_established


def _on_all_visits(analysis: Analysis) -> OrderModel:
    """The saved model or the study's, and beside the paper's model a joint one of its own."""
    if analysis.saved:
        return analysis.model
    if not analysis.cohort.fits_visits("joint"):
        analysis.stop('No years are given: they take all visits, and fit_visit is "baseline".')
    if analysis.study.model == "joint":
        return analysis.model
    if analysis.subgroup != "all":
        analysis.stop("Beside the paper's model, years are given for the whole cohort only.")
    try:
        model = analysis.fit("joint", analysis.cohort)
    except InputError as error:
        analysis.stop(f"No years are given, since the joint model can't be fitted. {error}")
    analysis.warn_of_new(model, "In the joint model's fit to all visits")
    return model


def dated_model(analysis: Analysis) -> OrderModel:
    """The model whose years are shown. Where there are none, the notebook stops and says why."""
    model = _on_all_visits(analysis)
    if not model.has_order_:
        analysis.stop(f"No years are given, since the {model.kind} model establishes no order.")
    if all(subtype.years_["years"].isna().all() for subtype in model.subtypes_):
        analysis.stop(
            "No years are given, since the saved model holds none."
            if analysis.saved
            else "No years are given: the follow-up shows too little change to date the events."
        )
    analysis.model_name = "saved joint model" if analysis.saved else "joint model, on all visits"
    return model


def finding(analysis: Analysis, model: OrderModel, dated: pd.DataFrame, where: str) -> str:
    """`dated` has the rows of a subtype's `years_` that aren't blank."""
    labels = analysis.event_labels(model)
    span, low, high = dated.iloc[-1]
    whose = "saved" if analysis.saved else "joint"
    return (
        f"By the {whose} model{where}, it takes {span:.1f} years (90% interval {low:.1f} to "
        f"{high:.1f}) at the median pace from the event of {labels[dated.index[0]]} to that of "
        f"{labels[dated.index[-1]]}{unless_established(model)}."
    )
