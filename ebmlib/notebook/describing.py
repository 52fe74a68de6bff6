"""Tables that describe a cohort by diagnostic group or by stage."""

import pandas as pd

from ebmlib.core.scaling import typical
from ebmlib.plots.labels import MIN_SHOWN
from ebmlib.study.cohort import Cohort
from ebmlib.study.settings import Biomarker, Study


def steps(marker: Biomarker) -> str:
    """Its preprocessing, in words."""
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


def _summary(covariates: pd.DataFrame, everyone: pd.DataFrame) -> pd.Series:
    cells = {"n": str(len(covariates))}
    for label, column in covariates.loc[:, covariates.count() >= MIN_SHOWN].items():
        known, distinct = column.dropna(), set(everyone[label].dropna())
        if pd.api.types.is_numeric_dtype(column) and distinct <= {0, 1}:
            cells[label] = f"{known.sum():.0f} ({known.mean():.0%})"
        elif len(distinct) == 2 or not pd.api.types.is_numeric_dtype(column):  # as a sex of 1 or 2
            for level, count in known.value_counts().sort_index().items():
                text = f"{level:g}" if isinstance(level, float) else level
                cells[f"{label}: {text}"] = f"{count} ({count / len(known):.0%})"
        else:
            cells[label] = f"{known.mean():.1f} ± {known.std():.1f}"
    return pd.Series(cells)


def table_1(covariates: pd.DataFrame, groups: dict[str, pd.Series]) -> pd.DataFrame:
    """Each group's size, and each covariate's mean ± SD or count, where three subjects have it.

    Parameters
    ----------
    covariates : DataFrame
    groups : dict
        A mask of the rows, for each column of the result.

    Returns
    -------
    DataFrame
        Of text.

    Examples
    --------
    >>> about = pd.DataFrame({"Age": [60, 70, 80, 90]})
    >>> table_1(about, {"Young": about["Age"] < 85})["Young"].tolist()
    ['3', '70.0 ± 10.0']
    """
    columns = {name: _summary(covariates[rows], covariates) for name, rows in groups.items()}
    return pd.DataFrame(columns, _summary(covariates, covariates).index).dropna(how="all")


def fitted_visit_name(cohort: Cohort) -> str:
    return "the worst visit" if cohort.sees_later_visits("paper") else "baseline"


def fitted_visits(cohort: Cohort, members: pd.Series) -> str:
    """What a fit on the worst visits costs, and what it rests on."""
    months = cohort.fitted["elapsed"][members.to_numpy()]
    later = months[months > 0]
    typical = f", by a median of {later.median() / 12:.1f} years" if len(later) >= MIN_SHOWN else ""
    return (
        "Ageing can pass for disease in any biomarker that isn't adjusted for age. Subjects are "
        "grouped by their worst diagnosis at a measured visit, and for "
        f"{len(later)} of {len(months)} that came after baseline{typical}."
    )


def missing_by_group(cohort: Cohort, members: pd.Series) -> pd.DataFrame:
    """How many of each group lack each biomarker at the fitted visit."""
    absent = (~cohort.measured(cohort.X[members])).groupby(cohort.groups, observed=True)
    table = absent.agg(lambda rows: f"{rows.sum()} ({rows.mean():.0%})").T
    titles = [f"missing in {cohort.study.group_name(group)}" for group in table]
    return table.set_axis(titles, axis=1).rename(index=cohort.study.label)


def in_sds(table: pd.DataFrame, reference: pd.DataFrame, everyone: pd.DataFrame) -> pd.DataFrame:
    """In SDs from the typical `reference` subjects, or in `everyone`'s where those don't vary."""
    known = {name: own.dropna() for name, own in reference.items() if own.count()}
    usual = pd.DataFrame({name: own[typical(own.to_numpy())] for name, own in known.items()})
    usual = usual.reindex(columns=table.columns)
    sd = usual.std().where(usual.nunique() > 1, everyone.std())
    return (table - usual.mean().fillna(everyone.mean())) / sd
