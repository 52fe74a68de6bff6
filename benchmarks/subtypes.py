"""The subtypes and levels table of docs/accuracy.md: python benchmarks/subtypes.py"""

import argparse
import secrets
import warnings
from itertools import product

import cohorts
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

# How to draw, the families, the sizes, and the true numbers of subtypes
SUITES = {
    "sporadic": (cohorts.sporadic_subtypes, cohorts.SPORADIC, (600,), (1, 2, 3)),
    "clean controls": (
        cohorts.clean_subtypes,
        ["step_peaked_normal", "step_flat_irregular", "sigmoid_flat"],
        (750,),
        (2, 3, 4, 5),
    ),
    "z-scores": (cohorts.levels, ["z_scores"], (300, 500, 800), (1, 2, 3)),
    "ratings": (cohorts.levels, ["ratings"], (300, 500, 800), (1, 2, 3)),
}


def cover(subtype, order):
    low, high = subtype.summary_.loc[order, ["position_low", "position_high"]].to_numpy().T
    truth = np.arange(1, len(order) + 1)
    return np.mean((low <= truth) & (truth <= high))


def score_cohort(suite, family, size, count, seed):
    warnings.simplefilter("ignore")
    cohort = SUITES[suite][0](family, size, count, seed)
    told, auto = (cohort.model(n).fit(cohort.values, cohort.diagnosis) for n in (count, "auto"))
    distance, pairs = cohort.matched([subtype.order_ for subtype in told.subtypes_])
    return {
        "suite": suite,
        "kendall": distance,
        "cover": np.mean([cover(told.subtypes_[own], cohort.orders[true]) for true, own in pairs]),
        "converged": float(told.converged_),
        "auto is off by": abs(len(auto.subtypes_) - count),
        "too many": float(len(auto.subtypes_) > count),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    seed = parser.parse_args().seed
    cases = [(suite, *case) for suite, (_, *axes) in SUITES.items() for case in product(*axes)]
    rows = Parallel(n_jobs=-1)(
        delayed(score_cohort)(*case, seed + index) for index, case in enumerate(cases)
    )
    by_suite = pd.DataFrame(rows).groupby("suite", sort=False)
    print(f"Synthetic cohorts, seed {seed}")
    print(by_suite.mean().assign(cohorts=by_suite.size()).round(3).to_string())
