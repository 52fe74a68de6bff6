"""Does progress add to the covariates, and more than simpler summaries of the biomarkers do?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ebmlib.evaluate.folds import Folds
from ebmlib.outcomes import Endpoint, ranking
from ebmlib.outcomes.forecast import Cause, Forecast

ALONE, BEST, MEAN, PROGRESS = MODELS = (
    "covariates alone",
    "with the best biomarker",
    "with the mean z-score",
    "with progress",
)


@dataclass(frozen=True)
class Forecasts:
    """What Cox models, fitted without a subject's fold, say of that subject."""

    endpoint: Endpoint  # for these subjects only
    fold: pd.Series
    scores: pd.DataFrame  # log relative hazards, with a column for each of MODELS
    chosen: list[str]  # each fold's best biomarker
    covariates: list[str]
    risk: pd.DataFrame  # by the covariates and progress, with a column for each horizon

    def added_value(self) -> pd.DataFrame:
        """Each model's concordance, its gain over the covariates, and the lead of progress."""
        time = self.endpoint.at_risk_until.to_numpy(float)
        event, fold = self.endpoint.event.to_numpy(bool), self.fold.to_numpy()
        scores = {name: column.to_numpy() for name, column in self.scores.items()}
        replicates = ranking.paired_concordances(self.scores.to_numpy().T, time, event, fold)
        paired = dict(zip(scores, replicates, strict=True))
        rows = []
        for name, score in scores.items():
            row = {"n": len(time), "n_events": event.sum()}
            row |= ranking.named("concordance", ranking.concordance(score, time, event, fold=fold))
            for column, one, other in (("gain", name, ALONE), ("lead_of_progress", PROGRESS, name)):
                if one != other:
                    difference = ranking.difference(paired[one], paired[other], event.sum())
                    row |= ranking.named(column, difference)
            rows.append(row)
        columns = ["n", "n_events", *ranking.columns("concordance", "gain", "lead_of_progress")]
        return pd.DataFrame(rows, pd.Index(MODELS, name="predictors"), columns).reset_index()


def best_biomarker(alone: Cause, train: pd.DataFrame, z_scores: pd.DataFrame) -> str:
    """The one that would add most to the model of the covariates, by the score test."""
    # Breslow's estimate of the events that each subject was expected to have by their own time
    relative, time = np.exp(alone.score(train)), train["_time"]
    at_risk = relative.groupby(time).sum().iloc[::-1].cumsum()
    baseline = (train["_event"].groupby(time).sum() / at_risk).sort_index().cumsum()
    expected = (time.map(baseline) * relative).to_numpy()
    covariates = train[alone.columns]
    known = np.column_stack(
        [np.ones(len(train)), (covariates - covariates.mean()) / covariates.std()]
    )
    values, weight = z_scores.to_numpy(), np.sqrt(expected)[:, None]
    news = values - known @ np.linalg.lstsq(weight * known, weight * values, rcond=None)[0]
    score, information = (train["_event"].to_numpy() - expected) @ news, expected @ news**2
    statistic = np.where(information > 1e-9, score**2 / np.maximum(information, 1e-9), 0)
    return str(z_scores.columns[statistic.argmax()])


def eligible(folds: Folds, endpoint: Endpoint, covariates: pd.DataFrame) -> pd.DataFrame:
    """The frame that every model shares: those followed, with a stage and all the covariates.

    A covariate that most subjects lack is left out, rather than they.
    """
    data = endpoint.frame(covariates)
    data = data[folds.held_out()["progress"].reindex(data.index).notna()]
    return data.loc[:, data.count() >= len(data) / 2].dropna()


def forecasts(
    folds: Folds, endpoint: Endpoint, covariates: pd.DataFrame, horizons: list[float]
) -> Forecasts:
    """Four Cox models in each fold, on the stages and z-scores that the same fold's fit gives.

    `covariates` holds numbers, as from `hazards.design`. A missing z-score counts as the
    training subjects' mean where that biomarker stands alone.
    """
    data = eligible(folds, endpoint, covariates)
    endpoint = endpoint.among(data.index)
    fold = folds.held_out()["fold"][data.index]
    scores, risks, chosen = [], [], []
    for label in np.unique(fold):
        progress, z_scores = (table.loc[data.index] for table in folds.seen_by(label))
        train, test = data[fold != label], data[fold == label]
        alone = Cause(train)
        filled = z_scores.fillna(z_scores.loc[train.index].mean()).fillna(0)
        chosen.append(best_biomarker(alone, train, filled.loc[train.index]))
        added = {BEST: filled[chosen[-1]], MEAN: z_scores.mean(axis=1), PROGRESS: progress}
        own = {ALONE: alone.score(test)}
        for name, values in added.items():  # progress comes last, and stays for the risks
            values = values.fillna(values[train.index].mean())
            train, test = (part.assign(_added=values) for part in (train, test))
            model = Cause(train)
            own[name] = model.score(test)
        scores.append(pd.DataFrame(own))
        curves, ends = Forecast(endpoint, model).risk(test), np.add(horizons, endpoint.window)
        risks.append(curves.reindex(ends, method="ffill").fillna(0).set_axis(horizons).T)
    names = [name for name in data.columns[2:] if data[name].nunique() > 1]
    score, risk = (pd.concat(parts).loc[data.index] for parts in (scores, risks))
    return Forecasts(endpoint, fold, score, chosen, names, risk)
