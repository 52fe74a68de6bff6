"""A study and its table, checked together and joined into one tidy cohort."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ebmlib import bundled
from ebmlib.cohort import cells
from ebmlib.cohort.study import GROUPS, Biomarker, Study, read_study, study_path
from ebmlib.cohort.visits import Layout, fill_constants, read_visits, stage_table
from ebmlib.errors import InputError, Problems, quoted
from ebmlib.files import checksum
from ebmlib.preprocessing import Recipe, fold_text, numbers
from ebmlib.training import check_training

if TYPE_CHECKING:
    from ebmlib.model import OrderModel

MIN_SUBGROUP = 20
_PLACE = re.compile("site|cent(re|er)|scanner|batch", re.IGNORECASE)  # numbered, yet categories


@dataclass
class Cohort:
    """Every visit of the table, sorted by subject and month, and who is analysed."""

    study: Study
    layout: Layout
    visits: pd.DataFrame  # subject, months, diagnosis, group, person (a number), elapsed (months)
    values: pd.DataFrame  # the study's other columns, row for row
    notes: list[str]
    checksums: dict[Path, str]

    @cached_property
    def _rules(self) -> dict[str, pd.Series]:
        """Who passes each rule of inclusion, at baseline."""
        first = self.visits["elapsed"] == 0
        values = self.values[first]
        measured = self.measured(values)
        rules = {
            f"{name} {rule}": rule.holds(values[name]) for name, rule in self.study.include.items()
        }
        if self.study.complete_cases:
            rules["Every biomarker measured"] = measured.all(axis=1)
        rules["A diagnosis at baseline"] = self.visits["group"][first].notna()
        rules["Any biomarker measured at baseline"] = measured.any(axis=1)
        return rules

    def measured(self, values: pd.DataFrame) -> pd.DataFrame:
        """Where each biomarker has all the inputs of its preprocessing."""
        known = values.notna()
        recipes = [Recipe.from_steps(*item) for item in self.study.steps.items()]
        return pd.DataFrame({recipe.column: known[recipe.inputs].all(axis=1) for recipe in recipes})

    @cached_property
    def baseline(self) -> pd.DataFrame:
        """The analysed subjects' first visits."""
        passed = pd.DataFrame(self._rules).all(axis=1)
        return self.visits.loc[passed.index[passed]]

    @cached_property
    def X(self) -> pd.DataFrame:
        """Their raw values."""
        return self.values.loc[self.baseline.index]

    @property
    def groups(self) -> pd.Series:
        """Their diagnostic group: control, intermediate or patient."""
        return self.baseline["group"]

    @property
    def exclusions(self) -> pd.DataFrame:
        """How many subjects each rule takes out, in turn."""
        kept = pd.DataFrame(self._rules).cummin(axis=1)
        remaining = pd.concat([pd.Series({"In the table": len(kept)}), kept.sum()])
        excluded = -remaining.diff().fillna(0).astype(int)
        return pd.DataFrame({"excluded": excluded, "remaining": remaining}).rename_axis("rule")

    @property
    def subgroups(self) -> list[str]:
        return ["all", *self.study.subgroups]

    def members(self, subgroup: str, values: pd.DataFrame | None = None) -> pd.Series:
        """Which of the analysed subjects are in a subgroup."""
        if subgroup not in self.subgroups:
            raise InputError(
                f"There is no subgroup {subgroup!r}. The study has {quoted(self.subgroups)}."
            )
        values = self.X if values is None else values
        mask = pd.Series(True, values.index)
        for name, condition in self.study.subgroups.get(subgroup, {}).items():
            mask &= condition.holds(values[name])
        return mask

    def too_small(self, subgroup: str) -> str | None:
        """Why a subgroup can't have an order of its own, if so."""
        count = self.members(subgroup).sum()
        if subgroup == "all" or count >= MIN_SUBGROUP:
            return None
        return f"The subgroup {subgroup!r} has {count} subjects, and an order needs {MIN_SUBGROUP}."

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """The analysed subjects' covariates, coded as the study says, under their labels."""
        coded = {}
        for name in self.study.columns.covariates:
            coding, values = self.study.covariate(name), self.X[name]
            flag = coding.holds(values).astype(float).where(values.notna())
            coded[self.study.label(name)] = flag if str(coding) else values
        return pd.DataFrame(coded, self.X.index)

    def with_biomarkers(self, names: Sequence[str]) -> "Cohort":
        """The same table on fewer biomarkers, which may admit more subjects."""
        return replace(self, study=self.study.keeping(names))

    def model(self, kind: str | None = None) -> "OrderModel":
        """An unfitted model with the study's preprocessing, directions and seed."""
        from ebmlib.model import MODELS

        study = self.study
        return MODELS[kind or study.model](
            "control",
            "patient",
            biomarkers=study.steps,
            directions=study.directions,
            max_draws=study.analysis.max_draws,
            random_state=study.seed,
        )

    def fit(self, subgroup: str = "all", kind: str | None = None) -> "OrderModel":
        """Distributions from the whole cohort, and the order from the subgroup."""
        if reason := self.too_small(subgroup):
            raise InputError(reason)
        model = self.model(kind).fit(self.X, self.groups, subset=self.members(subgroup))
        about = {"name": self.study.name, "subgroup": subgroup, "synthetic": self.study.synthetic}
        inputs = model.fitted_.columns
        kinds = {name: "category" if self.X[name].dtype == object else "number" for name in inputs}
        about["layout"] = asdict(replace(self.layout, kinds=kinds, encoding=None))
        about["adni"] = self.study.adni and self.study.adni.model_dump(exclude={"folder"})
        model.fitted_ = replace(model.fitted_, study=about)
        return model

    def stages(self, model: "OrderModel", subgroup: str = "all") -> pd.DataFrame:
        """Every visit of the subgroup, as in stages.csv. A missing diagnosis is no bar here."""
        rules = list(self._rules.values())[:-2]
        first = self.values[self.visits["elapsed"] == 0]
        chosen = pd.concat([self.members(subgroup, first), *rules], axis=1).all(axis=1)
        rows = self.visits["person"].isin(self.visits["person"][chosen.index[chosen]])
        about = self.visits.loc[rows, ["subject", "months", "diagnosis"]]
        return stage_table(about, model.stage(self.values[rows]))


def _layout(study: Study) -> Layout:
    markers = study.biomarkers.values()
    adjusters = [name for marker in markers for name in marker.adjust_for]
    kinds = {name: "either" for name, _ in study.conditions}
    for name in [*study.columns.covariates, *adjusters]:
        kinds[name] = study.covariate(name).type or (
            "category" if _PLACE.search(name) else "either"
        )
    kinds |= {outcome.event: "category" for outcome in study.outcomes.values()}
    numeric = [
        *study.biomarkers,
        *(name for marker in markers for name in (marker.divide_by, marker.same_batch) if name),
        *(name for name, rule in [*study.conditions, *study.covariates.items()] if rule.bounds),
        *(outcome.time for outcome in study.outcomes.values()),
        *([study.truth.stage] if study.truth else []),
    ]
    sections: list[tuple[str, Any]] = [*study.biomarkers.items(), *study.covariates.items()]
    return Layout(
        kinds | dict.fromkeys(numeric, "number"),
        diagnoses=[label for key in (*GROUPS, "ignore") for label in getattr(study.diagnoses, key)],
        own_missing={name: own.missing for name, own in sections if own.missing is not None},
        **study.columns.model_dump(exclude={"covariates"}),
        **study.model_dump(include={"missing", "decimal", "date_format", "sheet", "encoding"}),
    )


def _groups(study: Study, diagnosis: pd.Series) -> pd.Series:
    group_of = {str(label): group for group in GROUPS for label in getattr(study.diagnoses, group)}
    listed = diagnosis.isin([*group_of, *map(str, study.diagnoses.ignore)]) | diagnosis.isna()
    cells.refuse(
        diagnosis.rename(study.columns.diagnosis),
        ~listed,
        f"is a diagnosis that the study doesn't list. The labels found are "
        f"{quoted(sorted(diagnosis.dropna().unique()), 30)}. Put each under control, "
        "intermediate, patient or ignore in [diagnoses].",
    )
    return diagnosis.map(group_of)


def _timeline(study: Study, about: pd.DataFrame) -> pd.DataFrame:
    """Subject, months, a number per subject, and the months since that subject's baseline."""
    columns = study.columns
    subject = about["subject"] if columns.subject else about.index.to_series()
    months = about["months"] if columns.months or columns.date else pd.Series(0.0, about.index)
    cells.refuse(
        subject.rename(columns.subject),
        subject.isna(),
        "can't name a subject. Fill in the ID, or delete the row.",
    )
    person = pd.Series(pd.factorize(subject, sort=True)[0], about.index)
    only_visit = ~person.duplicated(keep=False)
    months = months.mask(months.isna() & only_visit, 0.0)
    cells.refuse(
        months.rename(columns.months or columns.date),
        months.isna(),
        "can't place a visit. Fill it in, or delete the row.",
    )
    line = pd.DataFrame({"subject": subject, "months": months, "person": person})
    line = line.sort_values(["person", "months"], kind="stable")
    again = line.duplicated(["person", "months"]).to_numpy()
    if again.any():
        place = again.argmax()
        remedy = (
            "Keep one."
            if columns.months or columns.date
            else "Keep one, or name the months or date column."
        )
        raise InputError(
            f"Column {columns.subject!r}, rows {line.index[place - 1]} and {line.index[place]}: "
            f"a duplicate, with the same subject and visit twice ({again.sum()} in all). {remedy}"
        )
    # Month 0 is the baseline where there is one, so that a screening visit before it isn't.
    by_person = line["months"].groupby(line["person"])
    has_zero = (line["months"] == 0).groupby(line["person"]).transform("any")
    return line.assign(elapsed=line["months"] - by_person.transform("min").mask(has_zero, 0))


def _check_values(study: Study, values: pd.DataFrame, problems: Problems) -> None:
    for name, marker in study.biomarkers.items():
        for column in [name] * marker.log + [marker.divide_by]:
            if column in values:
                with problems.gather():
                    numbers(values, column, positive=True)
    for name, condition in [*study.conditions, *study.covariates.items()]:
        if name in values and values[name].dtype == object:
            found = values[name].dropna().unique()
            asked = [*condition.levels]
            if not str(condition) and getattr(condition, "reference", None) is not None:
                asked = [study.covariate(name).reference]  # type: ignore[list-item]
            if asked and not set(map(fold_text, asked)) & set(map(fold_text, found)):
                problems.add(
                    f"Column {name!r} never holds {quoted(asked)}. It holds {quoted(found)}."
                )
    for name in study.columns.covariates:
        if name in values and values[name].dtype == object and values[name].nunique() > 100:
            problems.add(f"Column {name!r} has over 100 categories, too many for a covariate.")
        numeric = name in values and values[name].dtype != object
        if numeric and isinstance(study.covariate(name).reference, str):
            problems.add(f"Column {name!r} holds numbers, so its reference must be a number.")
    for key, outcome in study.outcomes.items():
        with problems.gather():
            if outcome.time in values:
                cells.refuse(values[outcome.time], values[outcome.time] < 0, "is a negative time.")
            if outcome.event in values:
                found = values[outcome.event].dropna().unique()
                folded = set(map(fold_text, found))
                if not (
                    folded & outcome.happened
                    if outcome.event_values
                    else folded <= outcome.happened | {"0", "false", "no"}
                ):
                    problems.add(
                        f"Column {outcome.event!r} holds {quoted(found)}. Say which of these "
                        f"is the event, with event_values under [outcomes.{key}]."
                    )


def _as_saved(study: Study, model: "OrderModel") -> Study:
    """The study on a saved model's biomarkers and preprocessing, keeping its own labels."""
    markers = {}
    for recipe in model.fitted_.staging.recipes:
        steps = {
            "divide_by": recipe.divide_by,
            "multiply_by": recipe.multiply_by,
            "log": recipe.log,
        }
        own = study.biomarkers.get(recipe.column, Biomarker())
        markers[recipe.column] = own.model_copy(
            update=steps | {"adjust_for": list(recipe.adjust_for)}
        )
    ordered = dict.fromkeys([*(name for name in study.biomarkers if name in markers), *markers])
    return study.model_copy(update={"biomarkers": study.biomarkers | markers}).keeping(
        list(ordered)
    )


def load_cohort(
    study: str | PathLike[str] | dict[str, Any] = bundled.DEFAULT_STUDY,
    table: pd.DataFrame | str | PathLike[str] | None = None,
    model: "OrderModel | None" = None,
) -> Cohort:
    """Read a study and its table, and report every problem of either at once.

    `study` is a path, a bundled name, or a dict of the file's contents. `table` replaces the
    study's own. With a saved `model`, the cohort is checked for staging instead of fitting.
    """
    path = None if isinstance(study, dict) else study_path(study)
    problems = Problems(path.name if path else "The study")
    with problems.fatal():
        settings = read_study(study if isinstance(study, dict) else study_path(study), problems)
    folder, notes, files = path.parent if path else Path(), [], [path] if path else []

    source: Path | pd.DataFrame
    if table is not None:
        source = table if isinstance(table, pd.DataFrame) else Path(table)
    elif settings.adni:
        from ebmlib.cohort.adni import open_download

        problems.source = settings.adni.folder
        with problems.fatal():
            settings, source, notes, used = open_download(settings, folder)
        files += used
    else:
        if not settings.table:
            problems.add("table: this key is required, unless there is an [adni] section.")
            problems.check()
        source = folder / Path(str(settings.table)).expanduser()
    if isinstance(source, Path):
        problems.source = source.name
        files.append(source)
    elif table is not None:
        problems.source = "The table"
    if model:
        settings = _as_saved(settings, model)

    layout = _layout(settings)
    times = [outcome.time for outcome in settings.outcomes.values()]
    with problems.fatal():
        required = [*layout.identifiers, *layout.kinds]
        visits = read_visits(
            source, layout, problems, required, dict.fromkeys(set(layout.kinds) - set(times))
        )
    measures = {
        name for key, marker in settings.biomarkers.items() for name in (key, marker.same_batch)
    }
    fill_constants(visits, [name for name in visits.values if name not in measures])
    _check_values(settings, visits.values, problems)

    about, line = visits.about, None
    with problems.gather():
        if "diagnosis" in about:
            about["group"] = _groups(settings, about["diagnosis"])
    with problems.gather():
        if about.columns.isin(["subject", "months"]).sum() == len(layout.identifiers) - 1:
            line = _timeline(settings, about)
    problems.check()
    assert line is not None

    checksums = {file: checksum(file) for file in files}
    tidy = line.join(about[["diagnosis", "group"]])
    cohort = Cohort(
        settings,
        layout,
        tidy,
        visits.values.loc[line.index],
        notes + cells.limit_notes(visits.n_limits),
        checksums,
    )
    with problems.fatal():
        if model:
            model.preprocess(cohort.values)
        else:
            _check_for_fitting(cohort)
    return cohort


def _check_for_fitting(cohort: Cohort) -> None:
    study, problems = cohort.study, Problems()
    first = cohort.values[cohort.visits["elapsed"] == 0]
    for name in first[list(study.biomarkers)].columns[first[list(study.biomarkers)].isna().all()]:
        problems.add(f"Biomarker {name!r} is empty at baseline. Fill it in, or leave it out.")
    problems.check()
    labels = cohort.baseline["diagnosis"]
    control, patient = (
        list(map(str, getattr(study.diagnoses, key))) for key in ("control", "patient")
    )
    training = check_training(
        cohort.X, labels, None, control, patient, study.directions, study.steps
    )
    for recipe in training.recipes:  # later visits may bring a site that no control came from
        with problems.gather():
            recipe.apply(cohort.values)
    problems.check()
