"""Cohorts with repeat visits: pbc, and simulated ones whose events have known years."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from ebmlib.study import bundled

DIAGNOSES = ["CN", "MCI", "AD"]
DESIGNS = ["clinic", "ends at diagnosis", "registry"]
CURVES = {  # of the time since an event, over the length of its change; all are halfway at 0
    "sigmoids": lambda since: expit(5 * since),
    "ramps": lambda since: np.clip(since + 0.5, 0, 1),
    "Gompertz curves": lambda since: 0.5 ** np.exp(np.minimum(-3.5 * since, 50)),
    "steps": lambda since: 1.0 * (since > 0),
}
FOLLOW_UP = 7.5  # years, for those who never leave


class Visits(NamedTuple):
    """A row for each visit, in order of time within each subject."""

    values: pd.DataFrame
    diagnosis: pd.Series | None
    subject: pd.Series
    age: pd.Series

    @property
    def clock(self) -> dict[str, pd.Series]:
        return {"subject": self.subject, "years": self.age}

    def rows(self, chosen: pd.Series) -> Visits:
        return Visits(*(None if part is None else part[chosen] for part in self))


def pbc() -> Visits:
    table = pd.read_csv(bundled.DATA / "pbc/table.csv").sort_values(["id", "month"])
    logs = np.log(table[["bili", "protime", "ast", "alk.phos", "chol"]])
    diagnosis = table["stage"].map({1: "CN", 2: "CN", 3: "MCI", 4: "AD"})
    age = table["age"].groupby(table["id"]).transform("first") + table["month"] / 12
    return Visits(table[["albumin", "platelet"]].join(logs), diagnosis, table["id"], age)


def _noise(rng: np.random.Generator, shape: tuple[int, int, int], correlated: bool) -> np.ndarray:
    """Of unit variance, as (subjects, visits, biomarkers). Each subject keeps a part of it."""
    n_subjects, n_visits, n_markers = shape
    lasting = rng.uniform(0.3, 0.7, n_markers)
    own_level, fresh = rng.normal(size=(n_subjects, 1, n_markers)), rng.normal(size=shape)
    if correlated:  # a bad day moves half the biomarkers together, with a correlation of 0.5
        day = rng.normal(size=(n_subjects, n_visits, 2))[..., rng.integers(2, size=n_markers)]
        fresh = (fresh + day) / np.sqrt(2)
    return np.sqrt(lasting) * own_level + np.sqrt(1 - lasting) * fresh


def simulate(
    design: str,
    seed: int,
    curves: str = "sigmoids",
    correlated: bool = False,
    n_subjects: int = 400,
    n_visits: int = 7,
    n_markers: int = 8,
) -> tuple[Visits, pd.Series]:
    """The visits, and each event's true year at the median pace.

    A quarter of a clinic never fall ill, and people leave at random. If follow-up ends at the
    diagnosis, nobody has it at first. A registry holds only the ill, and records no diagnosis.
    """
    rng = np.random.default_rng(seed)
    course = rng.uniform(8, 16)
    gaps = np.append(0, rng.uniform(0.3, 1, n_markers - 1))
    event_years = rng.permutation(course * gaps.cumsum() / gaps.sum())
    lengths = course * rng.uniform(0.2, 0.5, n_markers)
    effects = rng.uniform(2, 4, n_markers)

    # Each subject reaches the two diagnoses at disease times of their own.
    diagnosed_at = course * (np.array([0.2, 0.75]) + rng.normal(0, 0.1, (n_subjects, 1)))
    earliest = (-0.2 if design == "registry" else -0.5) * course
    latest = diagnosed_at[:, 1] if design == "ends at diagnosis" else 1.1 * course
    start = rng.uniform(earliest, latest, n_subjects)
    first_age = 70 + 0.5 * start + rng.normal(0, 5, n_subjects)
    if design != "registry":
        start[rng.random(n_subjects) < 0.25] = -1000
    pace = rng.lognormal(0, 0.35, n_subjects)
    numbers = np.arange(n_visits) + rng.uniform(-0.2, 0.2, (n_subjects, n_visits))
    years = (numbers - numbers[:, :1]) * FOLLOW_UP / (n_visits - 1)
    time = start[:, None] + pace[:, None] * years

    group = (time[..., None] > diagnosed_at[:, None]).sum(axis=2)
    attends = years <= rng.exponential(2 * FOLLOW_UP, (n_subjects, 1))
    if design == "ends at diagnosis":
        attends &= (group == 2).cumsum(axis=1) <= 1
    done = CURVES[curves]((time[..., None] - event_years) / lengths)
    values = (effects * done + _noise(rng, done.shape, correlated)) * rng.choice([-1, 1], n_markers)
    table = pd.DataFrame(values[attends]).add_prefix("b")
    visits = Visits(
        table.mask(rng.random(table.shape) < 0.1),
        None if design == "registry" else pd.Series(np.take(DIAGNOSES, group[attends])),
        pd.Series(np.nonzero(attends)[0]),
        pd.Series((first_age[:, None] + years)[attends]),
    )
    return visits, pd.Series(event_years, table.columns)
