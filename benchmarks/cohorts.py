"""Simulated cohorts with a known order and known stages."""

import contextlib
import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import ebmlib

SPORADIC = ["step", "skewed_scores", "gradual_correlated", "missing_outliers"]
ALL_AT_ONCE = ["plain", "skewed", "correlated", "two_states"]
CLEAN_CONTROLS = {
    "step_peaked_normal": "sn_kjOrdinalDM_xnjNormal",
    "step_peaked_irregular": "sn_kjOrdinalDM_xnjNonNormal",
    "step_flat_normal": "sn_kjOrdinalUniform_xnjNormal",
    "step_flat_irregular": "sn_kjOrdinalUniform_xnjNonNormal",
    "sigmoid_flat": "sn_kjContinuousUniform",
    "sigmoid_late": "sn_kjContinuousBeta",
    "sigmoid_uneven_flat": "xiNearNormal_kjContinuousUniform",
    "sigmoid_uneven_late": "xiNearNormal_kjContinuousBeta",
    "sigmoid_uneven_late_jitter": "xiNearNormalWithNoise_kjContinuousBeta",
}


class Simulated(NamedTuple):
    family: str
    values: pd.DataFrame
    diagnosis: np.ndarray
    order: list[str]
    stages: np.ndarray


def sporadic(
    family: str, n_subjects: int, seed: int, n_events: int = 14, places: np.ndarray | None = None
) -> Simulated:
    """Three groups, with presymptomatic controls and a few misdiagnoses.

    `places` may give each subject their own position for each event.
    """
    rng = np.random.default_rng(seed)
    diagnosis = rng.choice(["CN", "MCI", "AD"], n_subjects, p=[0.32, 0.45, 0.23])
    chance = rng.random(n_subjects)
    share = np.select(
        [diagnosis == "CN", diagnosis == "AD"],
        [
            np.where(chance < 0.45, 0, rng.beta(1.6, 7, n_subjects)),
            np.where(chance < 0.45, 1, rng.beta(7, 1.6, n_subjects)),
        ],
        np.where(chance < 0.07, 0, np.where(chance > 0.88, 1, rng.beta(1.4, 1.3, n_subjects))),
    )
    share = np.where(rng.random(n_subjects) < 0.03, rng.permutation(share), share)
    time = share * (n_events + 1) - 0.5
    event_times = (np.arange(n_events) if places is None else places) + 0.5
    abnormal = (time[:, None] > event_times).astype(float)
    stages = abnormal.sum(axis=1)
    noise = rng.normal(size=abnormal.shape)
    modality = rng.integers(4, size=n_events)

    if family == "gradual_correlated":
        abnormal = 1 / (1 + np.exp((event_times - time[:, None]) / rng.uniform(0.5, 1.5, n_events)))
        noise = 0.84 * noise + 0.55 * rng.normal(size=(n_subjects, 4))[:, modality]
    if family == "missing_outliers":
        stray = rng.random(n_subjects) < 0.08
        abnormal[stray] = rng.permuted(abnormal[stray], axis=1)
    effect = np.exp(rng.uniform(np.log(1.2), np.log(4.2), n_events))
    values = effect * abnormal + noise * (1 + rng.uniform(-0.1, 0.7, n_events) * abnormal)
    if family == "skewed_scores":
        kind = rng.integers(3, size=n_events)
        values = np.where(kind == 1, np.exp(0.45 * values), values)
        values = np.where(kind == 2, np.maximum(np.round(1.3 * values + 0.5), 0), values)
    if family == "missing_outliers":
        values[(rng.random((n_subjects, 4)) < [0.4, 0.2, 0.1, 0])[:, modality]] = np.nan

    values *= rng.choice([-1, 1], n_events) * 10 ** rng.uniform(-2, 2, n_events)
    names = [f"b{index:03d}" for index in rng.permutation(n_events)]
    table = pd.DataFrame(values, columns=names).sort_index(axis=1)
    return Simulated(family, table, diagnosis, names, stages)


def all_at_once(
    family: str, n_subjects: int, seed: int, n_events: int = 10
) -> tuple[pd.DataFrame, np.ndarray]:
    """Values and diagnoses with no order: the biomarkers change together, by different amounts."""
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=n_subjects)
    severity, noise = rng.normal(group / 2, 0.25), rng.normal(size=(n_subjects, n_events))
    if family == "two_states":
        severity = (severity > 0.5).astype(float)
    if family == "correlated":
        noise = 0.75 * noise + 0.66 * rng.normal(size=(n_subjects, 3))[:, np.arange(n_events) % 3]
    values = np.outer(severity, rng.uniform(1, 3.5, n_events)) + noise
    if family == "skewed":
        values[:, ::2] = np.exp(0.4 * values[:, ::2])
    return pd.DataFrame(values).add_prefix("b"), np.array(["CN", "MCI", "AD"])[group]


def clean_controls(family: str, n_subjects: int, seed: int) -> Simulated:
    """One of the nine experiments of Hao and Austerweil, drawn by pysaebm's own generator."""
    import pysaebm

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        (truth,) = pysaebm.generate(
            experiment_name=CLEAN_CONTROLS[family],
            params_file=pysaebm.get_params_path(),
            js=[n_subjects],
            rs=[(0.25, 0.5)[seed % 2]],
            num_of_datasets_per_combination=1,
            output_dir=folder,
            seed=seed,
        ).values()
        long = pd.read_csv(next(Path(folder).glob("*.csv")))
    values = long.pivot(index="participant", columns="biomarker", values="measurement")
    diagnosis = np.where(long.groupby("participant")["diseased"].first(), "AD", "CN")
    order = sorted(truth["true_order"], key=truth["true_order"].get)
    return Simulated(family, values, diagnosis, order, np.array(truth["true_stages"], float))


class WithSubtypes(NamedTuple):
    values: pd.DataFrame
    diagnosis: np.ndarray
    orders: list[list[str]]
    subtypes: np.ndarray
    steps: dict[str, list[int]]  # what each biomarker's entry in `biomarkers` holds

    def model(self, n_subtypes: int | str | None = None) -> ebmlib.JointEventBasedModel:
        """For one core, and told the true number of subtypes unless another is given."""
        return ebmlib.JointEventBasedModel(
            n_subtypes=n_subtypes or len(self.orders),
            biomarkers=dict.fromkeys(self.values, self.steps),
            n_jobs=1,
        )

    def matched(self, orders: list[list[str]]) -> tuple[float, list[tuple[int, int]]]:
        """The mean Kendall distance under the best pairing of true orders with these, and it."""
        costs = np.array(
            [[ebmlib.kendall_distance(order, truth) for order in orders] for truth in self.orders]
        )
        pairs = linear_sum_assignment(costs)
        return costs[pairs].mean(), list(zip(*pairs, strict=True))


def _shares(n_subtypes: int) -> np.ndarray:
    return (n_subtypes + 1 - np.arange(n_subtypes)) / np.arange(2, n_subtypes + 2).sum()


def sporadic_subtypes(family: str, n_subjects: int, n_subtypes: int, seed: int) -> WithSubtypes:
    """As `sporadic`. In each further subtype, a block of four events comes early."""
    rng = np.random.default_rng([seed, 1])
    subtypes, orders = rng.choice(n_subtypes, n_subjects, p=_shares(n_subtypes)), [list(range(14))]
    for start in rng.choice([4, 7, 10], n_subtypes - 1, replace=False):
        block, place = list(range(start, start + 4)), rng.integers(2)
        rest = [event for event in orders[0] if event not in block]
        orders.append(rest[:place] + block + rest[place:])
    cohort = sporadic(family, n_subjects, seed, places=np.argsort(orders)[subtypes])
    named = [[cohort.order[event] for event in order] for order in orders]
    return WithSubtypes(cohort.values, cohort.diagnosis, named, subtypes, {})


def clean_subtypes(family: str, n_subjects: int, n_subtypes: int, seed: int) -> WithSubtypes:
    """A `clean_controls` cohort for each subtype, with uneven shares and unrelated orders."""
    shares = np.random.default_rng(seed).dirichlet(np.full(n_subtypes, 3))
    sizes = np.maximum(shares * n_subjects, 20).astype(int)
    parts = [clean_controls(family, int(size), seed + 1000 * i) for i, size in enumerate(sizes)]
    return WithSubtypes(
        pd.concat([part.values for part in parts], ignore_index=True),
        np.concatenate([part.diagnosis for part in parts]),
        [part.order for part in parts],
        np.repeat(np.arange(n_subtypes), [len(part.values) for part in parts]),
        {},
    )


def levels(family: str, n_subjects: int, n_subtypes: int, seed: int) -> WithSubtypes:
    """Three levels for each of 5 or 10 biomarkers, and controls at stage 0.

    Z-scores run straight from 0 through 1, 2 and 3 to 5, with an SD of 1. Ratings from 0 to 3 are
    right 70% or 90% of the time, and mostly slip by one.
    """
    rng = np.random.default_rng(seed)
    n_markers, right = (5, 10)[seed % 2], rng.choice([0.7, 0.9])
    n_events, subtypes = 3 * n_markers, rng.choice(n_subtypes, n_subjects, p=_shares(n_subtypes))
    ill = rng.random(n_subjects) < 0.75
    stages, values = (
        ill * rng.integers(1, n_events + 1, n_subjects),
        np.zeros((n_subjects, n_markers)),
    )
    slips = 0.35 ** np.abs(np.subtract.outer(range(4), range(4))) * (1 - np.eye(4))
    chances = right * np.eye(4) + (1 - right) * slips / slips.sum(axis=1, keepdims=True)
    names, orders = [f"b{marker:02d}" for marker in range(n_markers)], []
    for subtype in range(n_subtypes):
        places = np.sort(rng.permutation(n_events).reshape(n_markers, 3)) + 1
        orders.append([f"{names[e // 3]}:{e % 3 + 1}" for e in places.ravel().argsort()])
        own = stages[subtypes == subtype]
        for marker, knots in enumerate(places):
            if family == "z_scores":
                column = rng.normal(np.interp(own, [0, *knots, n_events + 1], [0, 1, 2, 3, 5]))
            else:
                cumulative = chances[(own[:, None] >= knots).sum(axis=1)].cumsum(axis=1)
                column = (rng.random((len(own), 1)) > cumulative).sum(axis=1)
            values[subtypes == subtype, marker] = column
    table = pd.DataFrame(values, columns=names)
    return WithSubtypes(table, np.where(ill, "AD", "CN"), orders, subtypes, {"levels": [1, 2, 3]})
