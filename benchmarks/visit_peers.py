"""Other ways to forecast. Each learns from `train`, and gives a value for each of `test`'s rows."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from visit_cohorts import Visits

_EM_STEPS = 500


def last_value(train: Visits, test: Visits) -> pd.DataFrame:
    return test.values.groupby(test.subject).ffill().fillna(train.values.mean())


class _Lines:
    """One biomarker's values, with what a straight line for each subject needs of them."""

    def __init__(self, visits: Visits, name: str):
        years = visits.age - visits.age.groupby(visits.subject).transform("first")
        self.design = np.column_stack([np.ones(len(years)), years])
        self.person = pd.factorize(visits.subject)[0]
        self.values = visits.values[name].to_numpy()
        seen = self.design * ~np.isnan(self.values)[:, None]
        self.squares = self._by_person(seen[:, :, None] * seen[:, None])
        self.products = self._by_person(seen * np.nan_to_num(self.values)[:, None])

    def _by_person(self, rows: np.ndarray) -> np.ndarray:
        totals = np.zeros((self.person.max() + 1, *rows.shape[1:]))
        np.add.at(totals, self.person, rows)
        return totals

    def posterior(self, mean, covariance, noise):
        """The mean and covariance of each subject's intercept and slope."""
        precision = np.linalg.inv(covariance)
        spreads = np.linalg.inv(precision + self.squares / noise)
        return np.matvec(spreads, precision @ mean + self.products / noise), spreads

    def along(self, lines: np.ndarray) -> np.ndarray:
        return np.vecdot(self.design, lines[self.person])

    def fit(self):
        """The mean and covariance of the lines, and the noise's variance, by maximum likelihood."""
        noise = np.nanvar(self.values)
        mean, covariance = np.array([np.nanmean(self.values), 0]), noise * np.eye(2)
        for _ in range(_EM_STEPS):
            lines, spreads = self.posterior(mean, covariance, noise)
            mean = lines.mean(axis=0)
            covariance = np.cov(lines.T, bias=True) + spreads.mean(axis=0)
            misses = np.nansum((self.values - self.along(lines)) ** 2)
            noise = (misses + np.sum(self.squares * spreads)) / np.isfinite(self.values).sum()
        return mean, covariance, noise


def mixed_model(train: Visits, test: Visits) -> pd.DataFrame:
    """For each biomarker, a random intercept and a random slope on years since the first visit."""
    forecasts = {}
    for name in train.values:
        new = _Lines(test, name)
        forecasts[name] = new.along(new.posterior(*_Lines(train, name).fit())[0])
    return pd.DataFrame(forecasts, test.values.index)


def leaspy(
    train: Visits, test: Visits, python: str, n_iterations: int
) -> tuple[pd.DataFrame, float]:
    """Also gives its CPU seconds. Leaspy takes values that rise from 0 to 1."""
    changes = train.values - train.values.groupby(train.subject).transform("mean")
    rises = changes.mul(train.age, axis=0).sum() > 0
    least, most = train.values.min(), train.values.max()
    healthy, worst = least.where(rises, most), most.where(rises, least)
    with tempfile.TemporaryDirectory() as folder:
        for name, visits in {"train": train, "test": test}.items():
            shares = ((visits.values - healthy) / (worst - healthy)).clip(0, 1)
            table = shares.assign(ID="s" + visits.subject.astype(str), TIME=visits.age)
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        script = Path(__file__).with_name("run_leaspy.py")
        command = [python, script, folder, str(n_iterations)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        shares = pd.read_csv(Path(folder, "forecast.csv")).set_axis(test.values.index)
        seconds = float(Path(folder, "seconds.txt").read_text())
    return healthy + shares * (worst - healthy), seconds
