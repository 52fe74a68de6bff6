"""Cohorts that move at a known pace. benchmarks/years.py measures the method on others."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import ebmlib
from ebmlib.outcomes.steps import successive_visits
from ebmlib.outcomes.years import timeline

EVEN = (0, 1.5, 3, 4.5, 6, 7.5, 9, 10.5)
UNEVEN = (0, 3.5, 6, 7.5, 8.5, 9.3, 10, 10.5)


class Setting(NamedTuple):
    times: tuple[float, ...] = EVEN  # of the events, in years
    rise: float = 0  # years from 10% to 90% of a biomarker's change
    effect: float = 3  # in SDs of the noise
    lasting: float = 0.3  # the share of the noise's variance that a subject keeps
    well: float = 0.2  # the share who never start
    spread: float = 0.3  # the SD of subjects' pace, around 1
    thinning: float = 0  # subjects are rarer by this factor's log at the last event
    margin: float = 4  # subjects start up to so many years before the first event, or past the last
    gap: float = 1  # years between visits
    n_visits: int = 5
    n_subjects: int = 500


def followed_cohort(setting, seed):
    """Visits come up to 2 months off schedule. After each, 5% to 20% leave, the sickest most."""
    rng, times = np.random.default_rng(seed), np.array(setting.times)
    n, course = setting.n_subjects, times[-1]
    starts = np.linspace(-setting.margin, course + setting.margin, 1000)
    chances = np.exp(-setting.thinning * starts / course)
    start = rng.choice(starts, n, p=chances / chances.sum())
    pace = rng.gamma(setting.spread**-2, setting.spread**2, n)
    start[rng.random(n) < setting.well] = -1000
    years = (
        setting.gap * np.arange(setting.n_visits) + rng.uniform(-1, 1, (n, setting.n_visits)) / 6
    )
    years[:, 0] = 0
    time = start[:, None] + pace[:, None] * years

    since = time[..., None] - times
    done = expit(since * 2 * np.log(9) / setting.rise) if setting.rise else since > 0
    noise = np.sqrt(setting.lasting) * rng.normal(size=(n, 1, len(times)))
    noise = noise + np.sqrt(1 - setting.lasting) * rng.normal(size=since.shape)
    values = setting.effect * done + noise
    group = np.digitize(time / course + rng.normal(0, 0.12, (n, 1)), [0.15, 0.85])
    stays = rng.random(time.shape) > np.array([0.05, 0.1, 0.2])[group]
    attends = np.logical_and.accumulate(np.c_[np.ones(n, bool), stays[:, :-1]], axis=1)

    table = pd.DataFrame(values[attends], columns=[f"m{index}" for index in range(len(times))])
    return table.mask(rng.random(table.shape) < 0.05).assign(
        ID=np.nonzero(attends)[0],
        Month=12 * years[attends],
        DX=np.array(["CN", "MCI", "AD"])[group[attends]],
    )


def load(table, model="paper", **more):
    study = {
        "model": model,
        "columns": {"subject": "ID", "diagnosis": "DX", "months": "Month"},
        "diagnoses": {"control": ["CN"], "intermediate": ["MCI"], "patient": ["AD"]},
        "biomarkers": {name: {} for name in table.filter(regex=r"^m\d")},
    }
    return ebmlib.load_cohort(study | more, table)


def quick_fit(cohort):
    """The years don't use the order's intervals, so little is spent on them."""
    few = {"n_resamples": 0, "max_draws": 20} if cohort.study.model == "paper" else {"max_draws": 8}
    with warnings.catch_warnings(action="ignore", category=ebmlib.FitWarning):
        return cohort.fit(kind=cohort.model().set_params(n_jobs=1, check_units=False, **few))


def measured_years(setting, model, seed):
    cohort = load(followed_cohort(setting, seed), model)
    return timeline(successive_visits(cohort, quick_fit(cohort)))


SETTINGS = {
    "Even, steps": Setting(),
    "Uneven, steps": Setting(UNEVEN),
    "Uneven, gradual": Setting(UNEVEN, rise=4),
    "Population": Setting(UNEVEN, 3, well=0.5, thinning=1.5, gap=2.5, n_subjects=800),
}
