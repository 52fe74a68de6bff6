"""The table of years in docs/follow-up.md: python benchmarks/years.py

Every cohort draws its own course, curves and noise, and goes through a study and a full fit.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import norm

import ebmlib
from ebmlib.evaluate.matching import match_orders, orders_of
from ebmlib.outcomes.steps import successive_visits
from ebmlib.outcomes.years import timeline

PACES = {  # from an event's share of the order to its share of the years
    "even": lambda rank: rank,
    "quickening": lambda rank: 1 - (1 - rank) ** 1.8,
    "slowing": lambda rank: rank**1.8,
    "pause": lambda rank: 0.65 * rank + 0.35 * (rank > 0.5),
}
CURVES = {  # of the time since an event, over the length of its change; all are 0.5 at 0
    "step": lambda since: 1.0 * (since > 0),
    "ramp": lambda since: np.clip(since + 0.5, 0, 1),
    "probit": lambda since: norm.cdf(3 * since),
    "Gompertz": lambda since: 0.5 ** np.exp(np.minimum(-3.5 * since, 50)),
}
LEVELS = [2, 4]  # of a change by 6


class Design(NamedTuple):
    pace: str = "even"
    curve: str = "probit"
    effect: tuple[float, float] = (2.5, 4)  # the biomarkers' range, in SDs of the noise
    n_subjects: int = 500
    n_visits: int = 5
    gap: float = 1  # years between visits
    tails: float = 100  # the noise's degrees of freedom
    population: bool = False  # healthy at entry, timed by age, and fitted at the worst visit
    n_levelled: int = 0  # biomarkers with levels
    n_subtypes: int = 1


DESIGNS = {
    "Even pace": Design(),
    "Quickening, ramps": Design("quickening", "ramp"),
    "Slowing, Gompertz curves": Design("slowing", "Gompertz"),
    "A pause, steps": Design("pause", "step"),
    "Noisy": Design("quickening", effect=(1.5, 2.5)),
    "Precise, heavy tails": Design("slowing", "ramp", effect=(4, 7), tails=4),
    "A pause, noisy, every 2 years": Design("pause", "Gompertz", (2, 3), n_visits=4, gap=2),
    "Population": Design("quickening", n_subjects=700, n_visits=7, gap=2.5, population=True),
    "Levels": Design(curve="ramp", n_levelled=3),
    "Two subtypes": Design(n_subjects=800, effect=(3, 5), n_subtypes=2),
    "150 subjects, 3 visits": Design(n_subjects=150, n_visits=3),
    "50 subjects, 2 visits": Design(n_subjects=50, n_visits=2),
}


def simulate(design, rng):
    """A table, its study, and the years of the events with a row for each subtype."""
    n, n_markers, course = design.n_subjects, rng.integers(5, 11), rng.uniform(8, 16)
    names = [f"m{index}" for index in range(n_markers)]
    times = course * PACES[design.pace](np.linspace(0, 1, n_markers))
    times = np.array([times, np.roll(times, n_markers // 2)])[: design.n_subtypes]
    subtype = (rng.random(n) > 0.6) * (design.n_subtypes - 1)
    lengths = course * rng.uniform(0.15, 0.45, n_markers)
    effects = rng.uniform(*design.effect, n_markers)
    levelled = rng.permutation(n_markers)[: design.n_levelled]
    lengths[levelled], effects[levelled] = 0.6 * course, 6

    first, last = (-2, 0.9) if design.population else (-0.5, 1.3)
    start = np.where(rng.random(n) < 0.2, -1e4, course * rng.uniform(first, last, n))
    years = design.gap * (np.arange(design.n_visits) + rng.uniform(-0.2, 0.2, (n, design.n_visits)))
    years[:, 0] = 0
    pace = rng.lognormal(-(0.3**2) / 2, 0.3, n)
    time = start[:, None] + pace[:, None] * years

    lasting = rng.uniform(0.1, 0.5)  # the share of the noise's variance that a subject keeps
    noise = np.sqrt(lasting) * rng.normal(size=(n, 1, n_markers))
    fresh = rng.standard_t(design.tails, (n, design.n_visits, n_markers))
    noise = noise + fresh * np.sqrt((1 - lasting) * (1 - 2 / design.tails))
    done = CURVES[design.curve]((time[..., None] - times[subtype, None]) / lengths)
    signs = rng.choice([-1.0, 1.0], n_markers)
    values = (effects * done + noise) * signs

    limits = course * (np.array([0.1, 0.8]) + rng.normal(0, 0.1, (n, 1)))
    group = (time[..., None] > limits[:, None]).sum(axis=2)
    leaves = rng.random(time.shape) < 0.06 + 0.2 * np.clip(time / course, 0, 1)
    attends = (leaves.cumsum(axis=1) == leaves) & (rng.random(time.shape) > 0.08)
    attends[:, 0] = True
    person = np.nonzero(attends)[0]
    table = pd.DataFrame(values[attends], columns=names)
    table = table.mask(rng.random(table.shape) < 0.06).assign(ID=person)

    truth = pd.DataFrame(times, columns=names)
    study = {"biomarkers": {name: {} for name in names}}
    for index in levelled:
        study["biomarkers"][names[index]] = {"levels": [signs[index] * own for own in LEVELS]}
        halfway = truth.pop(names[index])
        for number, level in enumerate(LEVELS, 1):
            truth[f"{names[index]}:{number}"] = halfway + lengths[index] * (level / 6 - 0.5)
    if design.n_subtypes > 1:
        study["subtypes"] = design.n_subtypes
    if design.population:
        entry, seen_until = rng.uniform(65, 80, n), np.where(attends, years, 0).max(axis=1)
        onset = (limits[:, 1] - start) / pace
        table["Age"] = (entry[:, None] + years)[attends]
        table["Onset"] = (entry + np.minimum(onset, seen_until))[person]
        table["Ill"] = (onset <= seen_until)[person]
        clock = {"time": "Age", "time_unit": "years", "onset": "Onset", "onset_flag": "Ill"}
        study |= {"columns": {"subject": "ID"} | clock, "analysis": {"fit_visit": "worst"}}
    else:
        table["Month"], table["DX"] = (
            12 * years[attends],
            np.array(["CN", "MCI", "AD"])[group[attends]],
        )
        study["columns"] = {"subject": "ID", "diagnosis": "DX", "months": "Month"}
        study["diagnoses"] = {"control": ["CN"], "intermediate": ["MCI"], "patient": ["AD"]}
    return table, study, truth


def score(result, truth):
    """The course runs between the first and last of the events that were timed."""
    if result is None:
        return {"timed": 0.0}
    events = result.events.dropna()
    true = truth[events.index] - truth[events.index].min()
    years, low, high = events.iloc[-1]
    return {
        "timed": len(events) / len(truth),
        "error": years / true.max() - 1,
        "within 15%": float(abs(years / true.max() - 1) <= 0.15),
        "covered": float(low <= true.max() <= high),
        "each covered": true.between(events["years_low"], events["years_high"])[1:].mean(),
        "width": (high - low) / true.max(),
        "called rough": float(result.is_rough),
    }


def fitted_steps(name, kind, seed):
    """Each subtype's steps, with the true years of its events."""
    warnings.simplefilter("ignore", ebmlib.FitWarning)
    rng = np.random.default_rng([seed, list(DESIGNS).index(name)])
    table, study, truth = simulate(DESIGNS[name], rng)
    cohort = ebmlib.load_cohort(study | {"model": kind}, table)
    # The years don't use the order's intervals, so little is spent on them.
    few = {"n_resamples": 0, "max_draws": 20} if kind == "paper" else {"max_draws": 16}
    model = cohort.fit(kind=cohort.model().set_params(n_jobs=1, check_units=False, **few))
    true_orders = [list(row.sort_values().index) for _, row in truth.iterrows()]
    return [
        (successive_visits(cohort, model, subtype=own + 1), truth.loc[true])
        for own, true, _ in match_orders(orders_of(model), true_orders)
    ]


def score_cohort(name, kind, seed):
    return [score(timeline(steps), truth) for steps, truth in fitted_steps(name, kind, seed)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--seed", type=int, default=2000, help="the first cohort's")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    options = parser.parse_args()
    seeds, rows = range(options.seed, options.seed + options.repeats), {}
    for name in options.designs:
        plain = DESIGNS[name].n_subtypes == 1 and not DESIGNS[name].n_levelled
        for kind in ["joint", "paper"] if plain else ["joint"]:
            found = Parallel(options.jobs)(
                delayed(score_cohort)(name, kind, seed) for seed in seeds
            )
            scores = pd.DataFrame([row for cohort in found for row in cohort])
            rows[name, kind] = scores.mean()
            rows[name, kind].update(scores.filter(["error", "width"]).median())
    print((100 * pd.DataFrame(rows).T).round().to_string(na_rep="", float_format="{:.0f}%".format))


if __name__ == "__main__":
    main()
