"""What a cohort can say about subtypes: which model, who shows one, and what follow-up allows."""

from collections.abc import Iterator

import pandas as pd
from sklearn.base import clone

from ebmlib import outcomes
from ebmlib.errors import InputError
from ebmlib.evaluate.folds import cross_validate
from ebmlib.models.base import OrderModel
from ebmlib.notebook import describing
from ebmlib.notebook.analysis import Analysis
from ebmlib.notebook.findings.verdict import blends_subtypes
from ebmlib.notebook.per_subtype import shown
from ebmlib.outcomes import MIN_EVENTS, Endpoint
from ebmlib.outcomes.change import MIN_PAIRS, later_visits, on_shared_biomarkers

FEWEST_FOLLOWED = 5  # in a subtype, for it to have a hazard ratio
SEARCH_UP_TO = 50_000  # subjects times biomarkers, for a search that the study didn't ask for


def needs_whole_cohort(analysis: Analysis) -> None:
    if analysis.subgroup != "all":
        analysis.stop(
            "Subtypes are sought in the whole cohort only, since selecting a subgroup can make "
            "or hide them."
        )


def is_exploratory(analysis: Analysis) -> bool:
    """Whether the subtypes are the notebook's own, and not those of the study's model."""
    return not analysis.saved and analysis.study.subtypes is None


def model_for(analysis: Analysis, search: OrderModel) -> OrderModel:
    """The saved model, or the study's if that settles the number, or else `search`, fitted."""
    if analysis.saved and len(analysis.saved.subtypes_) == 1:
        analysis.stop("The saved model has one order, and a run that applies it fits no subtypes.")
    if not analysis.saved and analysis.study.subtypes == 1:
        analysis.stop("The study sets subtypes = 1, so none are sought.")
    if is_exploratory(analysis) and len(analysis.X) * len(analysis.labels) > SEARCH_UP_TO:
        analysis.stop(
            'On a cohort this large, subtypes are sought only if the study sets subtypes = "auto".'
        )
    own = analysis.model
    # A joint fit of one order has tried two already, on the halves that a search would draw.
    if not is_exploratory(analysis) or (own.kind == "joint" and not blends_subtypes(own)):
        return own
    model = analysis.fit(search, subgroup="all")
    analysis.model_name = "exploratory joint model"
    if len(model.subtypes_) > 1:
        analysis.warn_of_new(model, "In the exploratory search for subtypes")
    return model


def needs_subtypes(analysis: Analysis, model: OrderModel) -> None:
    if len(model.subtypes_) == 1:
        analysis.stop("With no subtypes, there are none to describe or to follow over time.")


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


def transitions(pairs: pd.DataFrame) -> pd.DataFrame:
    """Counts by what was shown at baseline, in rows, and at the later visit."""
    before, after = (
        ("Subtype " + pairs[visit].astype("string")).fillna("Shows none")
        for visit in ("baseline", "follow_up")
    )
    kinds = sorted({*before, *after}, key=lambda kind: (kind == "Shows none", kind))
    counts = pd.crosstab(before, after).reindex(index=kinds, columns=kinds, fill_value=0)
    return counts.rename_axis(index="baseline", columns=None)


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
        analysis.skip("Subtype can't be set against conversion, since there is no follow-up.")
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
