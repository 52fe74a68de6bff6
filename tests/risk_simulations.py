"""Cohorts with a known risk, written in each way that a study can state an outcome.

`python tests/risk_simulations.py` measures each way's error, for docs/validation.md.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import ebmlib
from ebmlib import outcomes
from ebmlib.outcomes.incidence import incidence

HORIZON, END = 48, 72
CLOCKS = {
    "months": {"months": "month"},
    "age": {"time": "age", "time_unit": "years"},
    "date": {"date": "date"},
}
DIAGNOSES = {"control": ["CN"], "patient": ["AD"]}


@dataclass
class Lives:
    """Yearly visits. A register knows of every onset and death, until month 72."""

    seed: int = 0
    n: int = 1500
    missing: float = 0.0
    leaving: float = 0.0
    lateness: float = 0.0
    dying: float = 0.0  # the rate a month, which doubles at the onset

    def __post_init__(self):
        rng, n = np.random.default_rng(self.seed), self.n
        self.onset = np.where(np.arange(n) < 30, -rng.uniform(14, 40, n), rng.exponential(100, n))
        self.death = rng.exponential(1 / max(self.dying, 1e-9), n)
        since = np.maximum(self.onset, 0)
        self.death = np.minimum(self.death, (self.death + since) / 2) + 0.1
        due = np.arange(0, END + 1, 12.0)
        self.due = due + (due > 0) * rng.uniform(-self.lateness, self.lateness, (n, len(due)))
        stays = np.logical_and.accumulate(
            (rng.random(self.due.shape) >= self.leaving) | (due == 0), 1
        )
        comes = (rng.random(self.due.shape) >= self.missing) | (due == 0)
        self.who, visit = np.nonzero(stays & comes & (self.due < self.death[:, None]))
        self.month = self.due[self.who, visit]
        self.ill = self.month >= self.onset[self.who]
        self.entry = rng.uniform(65, 80, n)
        self.markers = rng.normal(size=(len(self.who), 2)) + 3 * self.ill[:, None]
        self.last = pd.Series(self.month).groupby(self.who).max().to_numpy()
        self.found = (
            pd.Series(np.where(self.ill, self.month, np.nan)).groupby(self.who).min().to_numpy()
        )

    def truth(self, at_visits):
        """The share with an onset by the horizon. `at_visits`, they must live to have it found."""
        when = np.where(self.due >= self.onset[:, None], self.due, np.inf).min(axis=1)
        when, end = (when, HORIZON + 3) if at_visits else (self.onset, HORIZON)
        return np.mean(((when <= end) & (when < self.death))[self.onset > 0])

    def on(self, clock, months, who=None):
        """Each subject's months from baseline, in each of their rows and on a clock."""
        who, months = self.who, months[self.who] if who is None else months
        age = pd.Series(self.entry[who] + months / 12)
        days = pd.to_timedelta(((age - 65) * 365.25).round(), unit="D")
        dates = (pd.Timestamp(1995, 1, 1) + days).dt.strftime("%Y-%m-%d")
        return {"months": pd.Series(months), "age": age.round(3), "date": dates}[clock]

    def table(self, clock="months", **columns):
        table = pd.DataFrame(self.markers, columns=["a", "b"]).assign(ID=self.who)
        table[next(iter(CLOCKS[clock].values()))] = self.on(clock, self.month, self.who)
        return table.assign(
            DX=np.where(self.ill, "AD", "CN"),
            died=1 * (self.death < END)[self.who],
            end=self.on(clock, np.minimum(self.death, END)),
        ).assign(**columns)


def load(table, clock="months", columns=None, **sections):
    columns = {"subject": "ID"} | CLOCKS[clock] | (columns or {"diagnosis": "DX"})
    study = {"model": "paper", "columns": columns, "biomarkers": {"a": {}, "b": {}}}
    if "diagnosis" in columns:
        study["diagnoses"] = DIAGNOSES
    return ebmlib.load_cohort(study | sections, table)


def ways(lives):
    """By name: whether visits find the onset, the table, its clock, columns and other sections."""
    who, onset, ever = lives.who, lives.onset, ~np.isnan(lives.found)
    end = np.minimum(lives.death, END)
    had, ended = onset < end, np.minimum(onset, end)
    death = {"time": "end", "event": "died", "on_clock": True, "competing": True}
    dead, as_onset = {"outcomes": {"death": death}}, {"onset": "when", "onset_flag": "had"}
    own = {"time": "when", "event": "had", "on_clock": True}
    dated = {"outcomes": {"illness": own, "death": death}}

    yield "diagnoses", True, lives.table(), "months", None, dead
    table = lives.table("age")
    table["end"] = table["end"].where(table["died"] == 1)
    yield "diagnoses, and no time for the living", True, table, "age", None, dead
    table = lives.table()
    rows = table[table["died"] == 1].drop_duplicates("ID")
    table = pd.concat([table, rows.assign(month=rows["end"], DX="Dead", a=np.nan, b=np.nan)])
    labelled = {"diagnoses": DIAGNOSES | {"competing": ["Dead"]}}
    yield "diagnoses, with Dead among them", True, table, "months", None, labelled
    when = lives.on("age", np.where(ever, lives.found, lives.last))
    table = lives.table("age", when=when, had=ever[who])
    yield "an onset at the visit that found it", True, table, "age", as_onset, dead
    table = lives.table(when=np.where(onset[who] < 0, 0, np.nan), had=1 * lives.ill)
    yield "a flag at each visit", True, table, "months", None, dated
    when = lives.on("date", np.where(ever, onset, lives.last))
    table = lives.table("date", when=when, had=ever[who])
    yield "an onset dated in hindsight", True, table, "date", as_onset, dead

    table = lives.table("date", when=lives.on("date", ended), had=np.where(had, "Yes", "no")[who])
    yield "a register's dates", False, table, "date", None, dated
    table = table.assign(when=table["when"].mask(had[who], table["when"].str[:4]))
    new = {"analysis": {"first_year_events": "new"}}
    yield "a register's years", False, table, "date", as_onset, dead | new
    status = np.select([onset < 0, had, lives.death < END], ["", "Ill", "Dead"], "Well")
    days = np.where(onset < 0, np.nan, (ended * 365.25 / 12).round())
    table = lives.table(Days=days[who], status=status[who])
    coded = {
        "time": "Days",
        "event": "status",
        "event_values": ["ill"],
        "competing_values": ["dead"],
    }
    yield "days and a status", False, table, "months", None, {"outcomes": {"illness": coded}}


def estimates(lives):
    """For each way: its name, the truth, and the risk with its interval."""
    for name, at_visits, table, clock, columns, sections in ways(lives):
        found = outcomes.endpoints(load(table, clock, columns, **sections))
        endpoint = next((own for own in found if own.name == "illness"), found[0])
        yield name, lives.truth(at_visits), *incidence(endpoint, HORIZON)


DESIGNS = {
    "tied": {"dying": 0.005},
    "untidy": {"missing": 0.2, "leaving": 0.1, "lateness": 2, "dying": 0.005},
    "harsh": {"missing": 0.3, "leaving": 0.2, "lateness": 2, "dying": 0.012},
}

if __name__ == "__main__":
    rows = [
        (design, *row)
        for design, settings in DESIGNS.items()
        for seed in range(4)
        for row in estimates(Lives(seed, 2000, **settings))
    ]
    table = pd.DataFrame(rows, columns=["design", "way", "truth", "risk", "low", "high"])
    table["error"] = table["risk"] - table["truth"]
    print(table.pivot_table(["truth", "error"], "way", "design", sort=False).round(3).to_string())
