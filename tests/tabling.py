"""Small tables and studies for the readers' tests."""

import numpy as np
import pandas as pd

import ebmlib


def followed(clinic, months=(0, 12, 24)):
    """The clinic's subjects, each seen several times, with a little noise from visit to visit."""
    rng, visits = np.random.default_rng(0), []
    for month in months:
        noise = 1 + rng.normal(0, 0.01, (len(clinic), 3)) * (month != months[0])
        visit = clinic.assign(Month=month, Age=clinic["Age"] + month / 12)
        visit[["A", "B", "Tau"]] = (clinic[["A", "B", "Tau"]] * noise).round(2)
        visits.append(visit)
    return pd.concat(visits).sort_values(["ID", "Month"], ignore_index=True)


def study(columns=None, markers=None, **top):
    return {
        "model": "paper",
        "columns": {"subject": "ID", "diagnosis": "DX"} | (columns or {}),
        "diagnoses": {"control": ["CN"], "intermediate": ["MCI"], "patient": ["AD"]},
        "biomarkers": {"A": {}, "B": {}, "Tau": {"log": True}} | (markers or {}),
    } | top


def load(table, columns=None, markers=None, **top):
    return ebmlib.load_cohort(study(columns, markers, **top), table)


def quick_fit(cohort):
    return cohort.fit(kind=cohort.model().set_params(n_resamples=0, n_jobs=1))


def typed(table, column, *values):
    """The table with the top cells of a column typed over."""
    table = table.astype({column: object})
    table.loc[: len(values) - 1, column] = values
    return table
