"""Figures published by Young et al. (Brain 2014) for ADNI, to show beside a study's own."""

import pandas as pd

STAMP = "Published values: Young et al. 2014, on ADNI"

SUBJECTS = pd.DataFrame(  # Table 1
    [(92, 129, 64), (34, 96, 59), (22, 72, 45), (15, 63, 45)],
    pd.Index(["all", "amyloid", "apoe", "amyloid_apoe"], name="subgroup"),
    ["CN", "MCI", "AD"],
)

CONVERSION = pd.DataFrame(  # Table 2
    [
        ("intermediate", 12, 30, 96, 12, 0.67, 0.69),
        ("intermediate", 24, 53, 64, 12, 0.68, 0.71),
        ("intermediate", 36, 65, 48, 7, 0.77, 0.78),
        ("intermediate", 48, 70, 18, 7, 0.78, 0.76),
        ("intermediate", 60, 73, 16, 7, 0.76, 0.77),
        ("control", 12, 2, 90, 3, 0.84, 0.76),
        ("control", 24, 6, 83, 3, 0.66, 0.62),
        ("control", 36, 8, 73, 3, 0.68, 0.62),
        ("control", 48, 12, 49, 3, 0.66, 0.65),
        ("control", 60, 16, 38, 2, 0.76, 0.75),
    ],
    columns=[
        "baseline",
        "months",
        "n_converters",
        "n_stable",
        "threshold",
        "balanced_accuracy",
        "auc",
    ],
).set_index(["baseline", "months"])

STAGE_HAZARDS = pd.DataFrame(  # Table 3
    [(1.15, 1.15, 1.09, 1.21), (1.34, 1.31, 1.02, 1.68)],
    pd.Index(["intermediate", "control"], name="baseline"),
    [
        "hazard_ratio",
        "adjusted_hazard_ratio",
        "adjusted_hazard_ratio_low",
        "adjusted_hazard_ratio_high",
    ],
)

CUT_POINTS = pd.DataFrame.from_dict(  # Table 4
    {
        "ABETA": (189, 0.92, 0.63),
        "PTAU": (25, 0.88, 0.71),
        "TAU": (80, 0.77, 0.73),
        "HippocampalAtrophy": (0.138, 0.72, 0.75),
        "BrainAtrophy": (11.9, 0.64, 0.78),
        "RAVLT": (33, 0.92, 0.91),
        "ADAS13": (17, 0.97, 0.97),
        "MMSE": (27, 1.0, 0.97),
        "Hippocampus": (0.423, 0.81, 0.82),
        "Entorhinal": (0.214, 0.84, 0.83),
        "MidTemp": (1.19, 0.75, 0.78),
        "WholeBrain": (64.6, 0.73, 0.66),
        "Fusiform": (1.05, 0.73, 0.73),
        "Ventricles": (3.04, 0.48, 0.85),
    },
    orient="index",
    columns=["cut_point", "sensitivity", "specificity"],
).rename_axis("biomarker")

ORDER = (
    "Published for ADNI (Young et al. 2014): CSF first, then atrophy rates, then cognition with "
    "hippocampal and entorhinal volume, then the other volumes. Within CSF, t-tau and p-tau came "
    "before amyloid in the whole cohort, and amyloid came first in amyloid-positive subjects and "
    "in APOE4 carriers."
)
ACCURACY = (
    "Published for ADNI (Young et al. 2014): over 99% accuracy for controls against patients, "
    "measured on the subjects that were fitted."
)
CROSS_SECTIONAL = (
    "Published for ADNI (Young et al. 2014): without atrophy rates there were 325 subjects, and "
    "balanced accuracy for conversion from MCI within 3 years fell from 77% to 71%."
)


def beside(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Each of the paper's columns next to the study's own, for the rows that both have."""
    both = ours[theirs.columns].join(theirs.add_prefix("published_"), how="inner")
    return both[[name for column in theirs for name in (column, f"published_{column}")]]
