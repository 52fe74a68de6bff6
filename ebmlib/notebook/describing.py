"""Tables that describe a cohort by diagnostic group or by stage."""

import pandas as pd

from ebmlib.core.scaling import typical
from ebmlib.models.base import OrderModel
from ebmlib.plots.labels import MIN_SHOWN
from ebmlib.study.cohort import RANKS, Cohort
from ebmlib.study.settings import Biomarker, Study


def steps(marker: Biomarker) -> str:
    done = [f"divided by {marker.divide_by}"] if marker.divide_by else []
    done += ["log-transformed"] if marker.log else []
    done += [f"adjusted for {' and '.join(marker.adjust_for)}"] if marker.adjust_for else []
    return ", then ".join(done)


def by_preprocessing(study: Study) -> dict[str, list[str]]:
    """The labels of the biomarkers that have each kind of preprocessing."""
    found: dict[str, list[str]] = {}
    for name, marker in study.biomarkers.items():
        if done := steps(marker):
            found.setdefault(done, []).append(study.label(name))
    return found


def levels(marker: Biomarker) -> str:
    stated = ", ".join(f"{level:.10g}" for level in marker.levels or marker.z_levels or [])
    return f"{stated} SD from the controls" if marker.z_levels else stated


def summarise(covariates: pd.DataFrame, everyone: pd.DataFrame) -> pd.Series:
    """One column of Table 1. The whole cohort decides what kind each covariate is."""
    cells = {"n": str(len(covariates))}
    for label, column in covariates.items():
        known = column.dropna()
        if len(known) < MIN_SHOWN:
            continue
        if not pd.api.types.is_numeric_dtype(everyone[label]):
            for level, count in known.value_counts().sort_index().items():
                cells[f"{label}: {level}"] = f"{count} ({count / len(known):.0%})"
        elif everyone[label].dropna().isin([0, 1]).all():
            cells[label] = f"{known.sum():.0f} ({known.mean():.0%})"
        else:
            cells[label] = f"{known.mean():.1f} ± {known.std():.1f}"
    return pd.Series(cells)


def fitted_visit_name(cohort: Cohort) -> str:
    return "the worst visit" if cohort.sees_later_visits("paper") else "baseline"


def fitted_visits(cohort: Cohort, members: pd.Series) -> str:
    """What the paper's model rests on in a fit on the worst visits, and what that costs."""
    months = cohort.fitted["elapsed"][members.to_numpy()]
    later = months[months > 0]
    typical = f", by a median of {later.median() / 12:.1f} years" if len(later) >= MIN_SHOWN else ""
    text = (
        "Each subject is grouped by their worst diagnosis, and the paper's model takes their first "
        f"visit with it. For {len(later)} of {len(months)} that came after baseline{typical}, so "
        "ageing can pass for disease in any biomarker that isn't adjusted for age at the visit."
    )
    worst = cohort.visits["group"].map(RANKS).groupby(cohort.visits["person"]).max()
    milder = cohort.groups.map(RANKS) < cohort.baseline["person"].map(worst)
    if count := milder[members].sum():
        text += f" {count} subject(s) with no usable visit of that kind count in a milder group."
    return text


def table_1_rows(cohort: Cohort) -> pd.DataFrame:
    """The covariates, and how long after baseline the fitted visit came, if that varies."""
    if not cohort.sees_later_visits("paper"):
        return cohort.covariates
    years = cohort.fitted["elapsed"].to_numpy() / 12
    return cohort.covariates.assign(**{"Years to the worst visit": years})


def missing_by_group(cohort: Cohort, members: pd.Series) -> pd.DataFrame:
    """How many of each group lack each biomarker at the fitted visit."""
    absent = (~cohort.measured(cohort.X[members])).groupby(cohort.groups)
    return pd.DataFrame(
        {
            f"missing in {cohort.study.group_name(group)}": [
                f"{count} ({count / len(rows):.0%})" for count in rows.sum()
            ]
            for group, rows in absent
        },
        [cohort.study.label(name) for name in cohort.study.biomarkers],
    )


def by_stage(values: pd.DataFrame, stage: pd.Series) -> pd.DataFrame:
    """Each biomarker's median at each stage, where enough subjects have it."""
    grouped = values.groupby(stage.rename("stage"))
    return grouped.median().where(grouped.count() >= MIN_SHOWN)


def in_sds(
    cohort: Cohort, model: OrderModel, medians: pd.DataFrame, values: pd.DataFrame
) -> tuple[pd.DataFrame, str]:
    """The medians in SDs, and whose: the controls' if any level counts those, else the cohort's."""
    centre, sd = values.mean(), values.std()
    controls = model.preprocess(cohort.X[cohort.groups == "control"])
    counted = any(marker.z_levels for marker in cohort.study.biomarkers.values())
    if not counted or len(controls) < MIN_SHOWN:
        return (medians - centre) / sd, "cohort's"
    for name in controls.columns[controls.notna().any()]:
        healthy = controls[name].dropna()
        healthy = healthy[typical(healthy.to_numpy())]
        centre[name] = healthy.mean()
        if healthy.nunique() > 1:  # all may share a rating
            sd[name] = healthy.std()
    return (medians - centre) / sd, "controls'"
