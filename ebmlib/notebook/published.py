"""Figures published by Young et al. (Brain 2014) for ADNI, to show beside a study's own."""

import tomllib

import pandas as pd

from ebmlib.study import bundled
from ebmlib.study.adni import ELECSYS_UNIT

_FOLDER = bundled.DATA / "published"
_STATEMENTS = tomllib.loads((_FOLDER / "statements.toml").read_text(encoding="utf-8"))

STAMP = "Published values: Young et al. 2014, on ADNI"
SUBJECTS = pd.read_csv(_FOLDER / "subjects.csv", index_col="subgroup")
CONVERSION = pd.read_csv(_FOLDER / "conversion.csv", index_col=["baseline", "months"])
STAGE_HAZARDS = pd.read_csv(_FOLDER / "stage_hazards.csv", index_col="baseline")
CUT_POINTS = pd.read_csv(_FOLDER / "cut_points.csv", index_col="biomarker")
ORDER, ACCURACY = _STATEMENTS["order"], _STATEMENTS["accuracy"]
CROSS_SECTIONAL = _STATEMENTS["cross_sectional"]


def beside(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Each of the paper's columns next to the study's own, for the rows that both have."""
    if "unit" in ours:
        ours = ours[~ours["unit"].str.endswith(ELECSYS_UNIT, na=False)]
    theirs = theirs[theirs.columns.intersection(ours.columns)]  # held-out stages have no threshold
    both = ours[theirs.columns].join(theirs.add_prefix("published_"), how="inner")
    return both[[name for column in theirs for name in (column, f"published_{column}")]]
