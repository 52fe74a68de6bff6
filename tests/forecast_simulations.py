"""Added value and calibration against a known truth. The tests run a few repeats.

`python tests/forecast_simulations.py` runs hundreds, for docs/validation.md.
"""

import numpy as np
import pandas as pd

import ebmlib
from ebmlib.evaluate import added_value
from ebmlib.outcomes import Endpoint

HORIZON = 36


def followed_cohort(seed, n, per_stage, deaths=0.0):
    """Biomarkers, diagnoses, age, an endpoint, and each subject's true risk by the horizon."""
    rng = np.random.default_rng(seed)
    X, diagnosis, stage = ebmlib.toy_cohort(n_subjects=n, n_events=5, effect=2, seed=seed)[:3]
    age = pd.DataFrame({"age": rng.normal(size=n)}, X.index)
    rate = 0.01 * np.exp(0.5 * age["age"] + per_stage * (stage - 2.5))
    dying = deaths * np.exp(0.7 * age["age"]) + 1e-12
    times = pd.DataFrame(
        {
            "event": rng.exponential(1 / rate),
            "death": rng.exponential(1 / dying),
            "loss": rng.uniform(6, 90, n),
        },
        X.index,
    )
    first = times.idxmin(axis=1)
    competed = X.index[first == "death"] if deaths else None
    endpoint = Endpoint("e", "E", times.min(axis=1), first == "event", competed=competed)
    risk = rate / (rate + dying) * (1 - np.exp(-(rate + dying) * HORIZON))
    return X, diagnosis, age, endpoint, risk


def forecast(X, diagnosis, age, endpoint):
    folds = ebmlib.cross_validate(ebmlib.EventBasedModel(), X, diagnosis, n_jobs=1)
    return added_value.forecasts(folds, endpoint, age, [HORIZON])


def difference_cover(repeats, n, per_stage):
    """How often an interval holds the mean over all the cohorts, and lies above zero."""
    tables = [
        forecast(*followed_cohort(seed, n, per_stage)[:4]).added_value() for seed in range(repeats)
    ]
    results = pd.concat(tables).set_index("predictors")
    rows = {}
    for row, name in [
        (added_value.PROGRESS, "gain"),
        (added_value.BEST, "gain"),
        (added_value.BEST, "lead_of_progress"),
        (added_value.MEAN, "lead_of_progress"),
    ]:
        value, low, high = (results.loc[row, name + end] for end in ("", "_low", "_high"))
        rows[row, name] = {
            "events": results["n_events"].mean(),
            "truth": value.mean(),
            "cover": ((low <= value.mean()) & (value.mean() <= high)).mean(),
            "above_zero": (low > 0).mean(),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    for n, per_stage in [(60, 0), (300, 0), (60, 0.4), (300, 0.1), (300, 0.4)]:
        print(
            n,
            per_stage,
            difference_cover(150, n, per_stage).round(3).to_string(),
            sep="\n",
            flush=True,
        )
