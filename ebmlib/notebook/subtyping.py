"""What a cohort can say about subtypes: who shows one, and what follow-up allows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import MonteCarloMethod, fisher_exact, kruskal
from sklearn.base import clone

from ebmlib import outcomes
from ebmlib.errors import InputError
from ebmlib.evaluate.folds import cross_validate
from ebmlib.models.base import OrderModel
from ebmlib.notebook import describing
from ebmlib.notebook.analysis import Analysis
from ebmlib.notebook.per_subtype import shown
from ebmlib.outcomes import MIN_EVENTS, Endpoint
from ebmlib.outcomes.change import MIN_PAIRS, later_visits, on_shared_biomarkers

FEWEST_FOLLOWED = 5  # in a subtype, for it to have a hazard ratio
SEARCH_UP_TO = 50_000  # subjects times biomarkers, for a search that the study didn't ask for


def who_is_in(analysis: Analysis, model: OrderModel, staged: pd.DataFrame) -> pd.DataFrame:
    """Table 1, with a column for each subtype and one for those who show none."""
    subtype = shown(staged, model).fillna(0)
    names = analysis.group_names
    diagnosis = pd.Categorical(analysis.groups.map(names), list(dict.fromkeys(names.values())))
    about = pd.DataFrame({"Diagnosis": diagnosis, "Stage": staged["stage"].astype(float)})
    if not analysis.cohort.diagnosed:
        about = about.drop(columns="Diagnosis")
    covariates = describing.table_1_rows(analysis.cohort)
    about = about.join(covariates.rename(columns={name: f"{name} (covariate)" for name in about}))
    titles = {number: f"Subtype {number}" for number in range(1, len(model.subtypes_) + 1)}
    columns = {
        title: describing.summarise(about[subtype == number], about)
        for number, title in (titles | {0: "Shows none"}).items()
    }
    rows = describing.summarise(about, about).index
    return pd.DataFrame(columns, rows).fillna("").rename_axis("characteristic")


def covariate_tests(covariates: pd.DataFrame, subtype: pd.Series, seed: int = 0) -> pd.DataFrame:
    """Whether the subtypes differ in each covariate. Rows with no `subtype` aren't counted.

    Holm's correction keeps the chance of any false alarm among all the tests at 5%.
    """
    rows = {}
    for name, column in covariates[subtype.notna()].items():
        known = column.dropna()
        if known.nunique() < 2 or subtype[known.index].nunique() < 2:
            continue
        if pd.api.types.is_numeric_dtype(known) and known.nunique() > 2:
            test, result = "Kruskal-Wallis", kruskal(*(own for _, own in known.groupby(subtype)))
        else:
            counts = pd.crosstab(known, subtype[known.index])
            sampled = MonteCarloMethod(n_resamples=99_999, rng=np.random.default_rng(seed))
            method = None if counts.shape == (2, 2) else sampled
            test, result = "Fisher's exact", fisher_exact(counts, method=method)
        rows[name] = test, len(known), result.pvalue
    table = pd.DataFrame.from_dict(rows, "index", columns=["test", "n", "p"]).sort_values("p")
    holm = (table["p"] * np.arange(len(table), 0, -1)).cummax().clip(upper=1)
    return table.assign(corrected_p=holm).rename_axis("covariate")


def at_two_visits(analysis: Analysis, model: OrderModel) -> pd.DataFrame:
    """The subtype shown at baseline and at the first visit that repeats the most biomarkers.

    Both are judged on the biomarkers that they share, which must be half of all. With too few who
    show one twice, the table is empty.
    """
    cohort = analysis.cohort
    later = later_visits(cohort, cohort.baseline.index)
    later = later.loc[later.groupby("person")["shared"].idxmax()]
    if later.empty:
        analysis.skip(
            "Subtypes can't be compared between visits: nobody has half of their biomarkers "
            "measured again."
        )
        return pd.DataFrame()
    tables = on_shared_biomarkers(cohort, model, later)
    pairs = pd.DataFrame(
        {
            visit: shown(model.stage(table), model)
            for visit, table in zip(("baseline", "follow_up"), tables, strict=True)
        }
    )
    pairs["months"] = later.set_index("first")["elapsed"]
    twice = pairs.dropna()
    if len(twice) < MIN_PAIRS or twice["baseline"].nunique() < 2:
        analysis.skip(
            f"Subtypes can't be compared between visits: that needs {MIN_PAIRS} subjects who show "
            "one at both, and who don't all start in the same."
        )
        return pd.DataFrame()
    return pairs


def _for_prediction(analysis: Analysis, model: OrderModel) -> pd.DataFrame:
    """The baseline visits, staged. As in notebook 7, that may be by models that never saw them."""
    cohort, study = analysis.comparable, analysis.study
    if not analysis.held_out_only:
        return model.stage(cohort.at_baseline)
    folds = cross_validate(
        clone(model).set_params(n_subtypes=len(model.subtypes_)),
        **cohort.fit_arguments("joint"),
        n_folds=study.analysis.folds,
        random_state=study.seed,
        staged=cohort.at_baseline,
    )
    return folds.own_stages().join(folds.own_subtypes(model))


def followed(analysis: Analysis, model: OrderModel) -> Iterator[tuple[Endpoint, pd.DataFrame]]:
    """For each endpoint that allows it, a table for lifelines of those who show a subtype.

    It has `_time`, `_event`, `progress`, `subtype`, and the baseline diagnosis as `group`.
    """
    if not (endpoints := outcomes.endpoints(analysis.cohort)):
        analysis.say("Subtype can't be set against an outcome, since there is no follow-up.")
        return
    try:
        staged = _for_prediction(analysis, model)
    except InputError as error:
        analysis.skip(f"This fit can be judged only by cross-validation. {error}")
        return
    predictors = staged[["progress"]].assign(
        subtype=shown(staged, model), group=analysis.cohort.baseline["group"]
    )
    for endpoint in endpoints:
        data = endpoint.frame(predictors).dropna().astype({"subtype": int, "group": str})
        data = data[data.groupby("subtype")["subtype"].transform("size") >= FEWEST_FOLLOWED]
        if (
            data["subtype"].nunique() > 1
            and data["_event"].sum() >= MIN_EVENTS
            and data[["_time", "progress"]].nunique().min() > 1
        ):
            yield endpoint, data
        else:
            analysis.skip(
                f"{endpoint.title}: subtypes aren't compared, since that needs two that "
                f"{FEWEST_FOLLOWED} followed subjects each show at baseline, and {MIN_EVENTS} "
                "events among them, over varied times and stages."
            )


def hazard_table(data: pd.DataFrame, summary: pd.DataFrame, p_value: float) -> pd.DataFrame:
    """Each subtype's counts, and its ratio to the first. `summary` is lifelines'."""
    table = data.groupby("subtype")["_event"].agg(n="size", n_events="sum")
    ratios = summary.filter(like="exp(coef)").filter(like="subtype", axis=0)
    ratios.columns = pd.Index(["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"])
    table = table.join(ratios.set_axis(table.index[1:])).fillna({"hazard_ratio": 1})
    return table.assign(p_for_subtypes=p_value).reset_index()
