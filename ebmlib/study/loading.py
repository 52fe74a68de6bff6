"""From a study and its table to a cohort, with every problem reported at once."""

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ebmlib.errors import InputError, Problems, quoted
from ebmlib.files import checksum
from ebmlib.models.preprocessing import STEPS
from ebmlib.readers import cells
from ebmlib.readers.visits import Layout, fill_constants, read_visits
from ebmlib.study import bundled
from ebmlib.study.checks import check_values
from ebmlib.study.cohort import Cohort
from ebmlib.study.settings import GROUPS, Biomarker, Study
from ebmlib.study.study_file import read_study, study_path

if TYPE_CHECKING:
    from ebmlib.models.base import OrderModel

_PLACE = re.compile("site|cent(re|er)|scanner|batch", re.IGNORECASE)  # numbered, yet categories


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


def _as_saved(study: Study, model: "OrderModel") -> Study:
    """The study on a saved model's biomarkers and preprocessing, keeping its own labels."""
    markers = {}
    for recipe in model.recipes_:
        steps = {step: getattr(recipe, step) for step in STEPS}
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
    folder, files = (path.parent, [path]) if path else (Path(), [])
    notes: list[str] = []

    source: Path | pd.DataFrame
    if table is not None:
        source = table if isinstance(table, pd.DataFrame) else Path(table)
    elif settings.adni:
        from ebmlib.study.adni import open_download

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
    check_values(settings, visits.values, problems)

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
    notes += cells.limit_notes(visits.n_limits)
    cohort = Cohort(settings, layout, tidy, visits.values.loc[line.index], notes, checksums)
    with problems.fatal():
        # This checks the training table, and later visits, which may bring an unknown site.
        (model or cohort).preprocess(cohort.values)
    return cohort
