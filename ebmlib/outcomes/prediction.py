"""Predicting a yes-or-no outcome from the stage, as in the paper's Table 2."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, roc_curve

from ebmlib.outcomes.endpoint import Endpoint


def by_threshold(stage: pd.Series | np.ndarray, positive: pd.Series | np.ndarray) -> pd.DataFrame:
    """How well `stage >= threshold` finds the positives, at every threshold."""
    positives = np.asarray(positive, bool)
    mistaken, found, cuts = roc_curve(positives, np.asarray(stage, int), drop_intermediate=False)
    table = pd.DataFrame(
        {
            "accuracy": np.average([found, 1 - mistaken], 0, [positives.sum(), (~positives).sum()]),
            "balanced_accuracy": (found + (1 - mistaken)) / 2,
            "sensitivity": found,
            "specificity": 1 - mistaken,
        },
        cuts,
    )
    # A stage that nobody has divides people as the next one up does.
    return table.sort_index().reindex(
        pd.RangeIndex(int(cuts[1]) + 2, name="threshold"), method="bfill"
    )


def best_threshold(stage: pd.Series | np.ndarray, positive: pd.Series | np.ndarray) -> int:
    """The threshold with the best balanced accuracy; of several, the middle one."""
    accuracy = by_threshold(stage, positive)["balanced_accuracy"].to_numpy()
    best = np.flatnonzero(accuracy >= accuracy.max() - 1e-12)
    return int(best[(len(best) - 1) // 2])


def conversion_table(endpoint: Endpoint, stage: pd.Series, horizons: list[float]) -> pd.DataFrame:
    """The paper's Table 2, with who was left out, and an AUC weighted for censoring."""
    from lifelines import KaplanMeierFitter

    free = KaplanMeierFitter().fit(endpoint.time, endpoint.event)
    rows = []
    for months in horizons:
        counts, converted = (
            endpoint.classes(months).value_counts(),
            endpoint.converted(months).dropna(),
        )
        row = {"months": int(months) if months % 1 == 0 else months}
        row |= {"n_converters": counts.get("converter", 0), "n_stable": counts.get("stable", 0)}
        if converted.nunique() == 2:
            stages = stage[converted.index]
            row["threshold"] = threshold = best_threshold(stages, converted)
            row |= by_threshold(stages, converted).loc[threshold].drop("accuracy").to_dict()
            weights = endpoint.censoring_weights(months)[converted.index]
            row["auc"] = roc_auc_score(converted, stages)
            row["weighted_auc"] = roc_auc_score(converted, stages, sample_weight=weights)
        row |= {"n_lost": counts.get("lost", 0), "n_improved": counts.get("improved", 0)}
        followed = endpoint.time.max() >= months - endpoint.window
        row["kaplan_meier_risk"] = (
            1 - free.predict(months + endpoint.window) if followed else np.nan
        )
        rows.append(row)
    columns = "months n_converters n_stable threshold balanced_accuracy sensitivity specificity"
    columns += " auc weighted_auc n_lost n_improved kaplan_meier_risk"
    return pd.DataFrame(rows, columns=columns.split()).astype({"threshold": "Int64"})
