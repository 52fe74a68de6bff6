"""The recovery tables of docs/accuracy.md: python benchmarks/recovery.py"""

import argparse
import secrets
import warnings

import cohorts
import numpy as np
import pandas as pd
import peers
from joblib import Parallel, delayed

import ebmlib

MODELS = {"joint": ebmlib.JointEventBasedModel, "paper": ebmlib.EventBasedModel}
SURE = 0.95
PEERS = {
    "pysaebm": peers.pysaebm_order,
    "pyebm DEBM": lambda cohort: peers.pyebm_order(cohort, "debm"),
}
SUITES = {
    "sporadic": (cohorts.sporadic, cohorts.SPORADIC, (120, 285, 800)),
    "clean controls": (cohorts.clean_controls, cohorts.CLEAN_CONTROLS, (50, 200, 500)),
}


def score_model(model, cohort):
    model.fit(cohort.values, cohort.diagnosis)
    truth = np.arange(1, len(cohort.order) + 1)
    low, high = model.summary_.loc[cohort.order, ["position_low", "position_high"]].to_numpy().T
    precedence = model.precedence_.loc[cohort.order, cohort.order].to_numpy()
    true_way_round = precedence[np.triu_indices(len(truth), 1)]
    return {
        "kendall": ebmlib.kendall_distance(model.order_, cohort.order),
        "stage error": np.nanmean(np.abs(model.predict(cohort.values) - cohort.stages)),
        "cover": np.mean((low <= truth) & (truth <= high)),
        "width": np.mean(high - low + 1),
        "sure and right": np.mean(true_way_round >= SURE),
        "sure and wrong": np.mean(true_way_round <= 1 - SURE),
        "order found": float(model.has_order_),
        "converged": float(model.converged_),
    }


def score_cohort(suite, family, size, seed, with_peers):
    warnings.simplefilter("ignore")
    cohort = SUITES[suite][0](family, size, seed)
    scores = {name: score_model(model(n_jobs=1), cohort) for name, model in MODELS.items()}
    for name, peer in PEERS.items() if with_peers else ():
        try:
            scores[name] = {"kendall": ebmlib.kendall_distance(peer(cohort), cohort.order)}
        except Exception:  # a peer that can't fit a cohort is left blank for it
            scores[name] = {}
    return [
        {"suite": suite, "family": family, "method": name, **own} for name, own in scores.items()
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--repeats", type=int, default=1, help="cohorts for each family and size")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; all cores by default")
    options = parser.parse_args()
    cases = [
        (suite, family, size)
        for suite, (_, families, sizes) in SUITES.items()
        for family in families
        for size in sizes
        for _ in range(options.repeats)
    ]
    rows = Parallel(n_jobs=options.jobs)(
        delayed(score_cohort)(*case, options.seed + index, not options.no_peers)
        for index, case in enumerate(cases)
    )
    scores = pd.DataFrame([row for own in rows for row in own])
    print(f"Synthetic cohorts, seed {options.seed}, {options.repeats} for each family and size\n")
    by_method = scores.drop(columns="family").groupby(["suite", "method"])
    print(
        by_method.mean().assign(fitted=by_method["kendall"].count()).round(3).to_string(),
        end="\n\n",
    )
    print(
        scores.pivot_table("kendall", ["suite", "family"], "method", sort=False)
        .round(3)
        .to_string()
    )
