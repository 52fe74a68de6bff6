"""Tables of accuracy and concordance for an endpoint, and what its folds can support."""

import pandas as pd

from ebmlib.evaluate.folds import Folds
from ebmlib.notebook.analysis import Analysis, side_by_side
from ebmlib.outcomes import MIN_EVENTS, Endpoint, ranking


def conversion(
    analysis: Analysis, validations: dict[str, Folds], endpoint: Endpoint
) -> pd.DataFrame:
    """Cross-validated accuracy at each horizon that has enough of both classes."""
    tables, thin = {}, []
    for months in analysis.study.analysis.horizons if validations else []:
        converted, weights = endpoint.converted(months), endpoint.censoring_weights(months)
        if min((converted == 1).sum(), (converted == 0).sum()) < MIN_EVENTS:
            thin.append(f"{months:g}")
            continue
        tables[f"{months:g}"] = side_by_side(
            {kind: folds.classification(converted, weights) for kind, folds in validations.items()}
        )
    if thin:
        analysis.skip(
            f"{endpoint.title}: nothing is cross-validated at {', '.join(thin)} months, since that "
            f"needs {MIN_EVENTS} converters and as many stable subjects.",
            report=False,
        )
    return pd.concat(tables, names=["months"]).reset_index() if tables else pd.DataFrame()


def concordance(
    analysis: Analysis, validations: dict[str, Folds], endpoint: Endpoint, staged: pd.DataFrame
) -> pd.DataFrame:
    """Of the stage and progress in `staged`, then cross-validated. Empty with too few events."""
    data = endpoint.frame(staged[["stage", "progress"]].astype(float)).dropna()
    time, event = data["_time"].to_numpy(float), data["_event"].to_numpy(bool)
    if event.sum() < MIN_EVENTS:
        return pd.DataFrame()
    how = "saved model" if analysis.saved else "not cross-validated"
    rows = [
        {"method": f"{score}, {how}", "n": len(data)}
        | ranking.named("concordance", ranking.concordance(data[score].to_numpy(), time, event))
        for score in ("stage", "progress")
        if not analysis.held_out_only
    ]
    if validations:
        times, events = endpoint.at_risk_until, endpoint.event
        tables = {kind: folds.concordance(times, events) for kind, folds in validations.items()}
        rows += side_by_side(tables).reset_index().to_dict("records")
    return pd.DataFrame(rows).dropna(subset="concordance") if rows else pd.DataFrame()


def has_pairs(data: pd.DataFrame) -> bool:
    """Whether anyone outlasted another's event, without which there is no concordance."""
    first = data["_time"][data["_event"]].min()
    return bool(((data["_time"] > first) | ((data["_time"] == first) & ~data["_event"])).any())


def obstacle(data: pd.DataFrame, fold: pd.Series) -> str | None:
    """Why Cox models of this frame can't be cross-validated, if so."""
    n_events = data["_event"].sum()
    if n_events < 2 * MIN_EVENTS:
        return f"they need {2 * MIN_EVENTS} events, and there are {n_events}"
    if n_events - data["_event"].groupby(fold).sum().max() < MIN_EVENTS:
        return "nearly all the events fall in one fold"
    if not any(has_pairs(part) for _, part in data.groupby(fold)):
        return "nobody outlasts another's event"
    return None
