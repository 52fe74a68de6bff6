"""A synthetic population study: healthy people, seen every few years, and timed by age."""

import numpy as np
import pandas as pd
from scipy.special import expit

import ebmlib

BEFORE_ONSET = {"Fluency": 9, "Recall": 6, "Speed": 3, "Global": 0}  # years


def population(n=260, seed=0, n_prevalent=3):
    rng = np.random.default_rng(seed)
    entry = rng.uniform(66, 80, n)
    onset = entry + rng.uniform(0.5, 26, n)
    onset[:n_prevalent] = entry[:n_prevalent] - 2
    ages = entry[:, None] + np.c_[np.zeros(n), rng.uniform(2.2, 2.8, (n, 5)).cumsum(axis=1)]
    attends = np.arange(6) < rng.choice([1, 3, 5, 6, 6, 6], n)[:, None]
    last = np.where(attends, ages, 0).max(axis=1)
    person = np.nonzero(attends)[0]
    table = pd.DataFrame({"ID": person + 1, "age": ages[attends].round(4)})
    for name, years in BEFORE_ONSET.items():
        done = expit((table["age"] - onset[person] + years) / 0.7)
        table[name] = (30 - 7 * done + rng.normal(0, 2, len(table))).round(1)
    return table.assign(
        agedem=np.minimum(onset, last).round(4)[person],
        dem=(onset <= last).astype(int)[person],
        age_init=(entry - 1).round(2)[person],
        male=rng.integers(2, size=n)[person],
    )


def population_study(columns=None, **top):
    clock = {} if {"months", "date"} & set(columns or {}) else {"time": "age", "time_unit": "years"}
    return {
        "model": "paper",
        "columns": {"subject": "ID", "onset": "agedem", "onset_flag": "dem"}
        | clock
        | (columns or {}),
        "biomarkers": {name: {} for name in BEFORE_ONSET},
        "analysis": {"fit_visit": "worst", "resamples": 10, "folds": 3, "horizons": [60, 120]},
    } | top


def load_population(table, columns=None, **top):
    return ebmlib.load_cohort(population_study(columns, **top), table)
