"""Keys of a study that are each valid, but contradict one another."""

from collections.abc import Iterator

from ebmlib.errors import InputError, quoted
from ebmlib.models import levels
from ebmlib.models.preprocessing import Recipe
from ebmlib.readers.names import fold_name, fold_text
from ebmlib.study.settings import GROUPS, LABEL_LISTS, LEVELS, Study


def _of_subtypes_and_levels(study: Study) -> Iterator[str]:
    joint_only = [] if study.subtypes is None else ["subtypes"]
    for name, marker in study.biomarkers.items():
        stated = marker.model_dump(include=LEVELS, exclude_none=True)
        joint_only += [f"biomarkers.{name}.{key}" for key in stated]
        try:
            own = levels.stated_levels(Recipe(name, log=marker.log), stated)
            levels.direction(name, own, {"up": 1, "down": -1, None: 0}[marker.direction], 0)
        except InputError as error:
            yield f"biomarkers.{name}: {error}"
    for key in joint_only if study.model == "paper" else []:
        yield f"{key}: the paper's model has one order, and no levels. Use the joint model."


def _twice(items: list[str]) -> str:
    return quoted(sorted({item for item in items if items.count(item) > 1}))


def _of_columns(study: Study) -> Iterator[str]:
    columns, labels = study.columns, study.diagnoses
    clocks = [name for name in (columns.months, columns.date, columns.time) if name]
    if not study.diagnosed and (labels.control or study.model == "paper"):
        yield (
            "diagnosis is required, or else onset and onset_flag. Only the joint model can do "
            "without, in a study with no [diagnoses]."
        )
    if len(clocks) > 1:
        yield "give just one of months, date and time."
    if bool(columns.time) != bool(columns.time_unit):
        yield "time and time_unit go together. Give both, or neither."
    if clocks and not columns.subject:
        yield "visits need a subject column, to tell whose they are."
    later = columns.onset or study.clocked_outcomes or study.analysis.fit_visit in ("all", "worst")
    if later and not clocks:
        yield "onset, on_clock and a later fit_visit need the time of each visit. Name its column."
    if columns.onset in clocks:
        yield "the onset needs a column of its own, apart from the visits' times."
    for role in ("subject", "diagnosis", "onset", "onset_flag"):
        if getattr(columns, role) in [*study.biomarkers, *columns.covariates, *study.adjusters]:
            yield f"the {role} column can't be a biomarker or covariate too."


def inconsistencies(study: Study) -> Iterator[str]:
    yield from (f"columns: {message}" for message in _of_columns(study))
    yield from _of_subtypes_and_levels(study)
    columns, labels = study.columns, study.diagnoses
    listed = [own for key in LABEL_LISTS for own in set(map(fold_text, getattr(labels, key)))]
    if twice := _twice(listed):
        yield f"diagnoses: {twice} is listed under two groups. Keep one."
    if _twice(list(map(study.group_name, GROUPS))):
        yield "diagnoses.names: each group needs a name of its own."
    if columns.onset and (labels.intermediate or labels.competing):
        yield "diagnoses: an onset gives only a control and a patient group."
    if columns.subject in dict(study.conditions):
        yield "subgroups, include: conditions are shown in reports, so they can't list IDs."
    named = {"biomarkers": list(study.biomarkers), "subgroups": ["all", *study.subgroups]}
    for key, names in named.items():
        if _twice(list(map(fold_name, names))):
            yield f"{key}: two have the same name, or one is the built-in 'all'."
    if twice := _twice(list(map(study.label, {*study.biomarkers, *columns.covariates}))):
        yield f"label: {twice} is used twice. Give each column its own."
    for column, condition in study.conditions:
        if not str(condition):
            yield f"The condition on {column!r} is empty. Write, say, {{ below = 192 }}."
    for name, own in study.outcomes.items():
        if twice := _twice([*own.happened, *own.competed, *map(fold_text, own.censored_values)]):
            yield f"outcomes.{name}: {twice} can't be both. Give each one meaning."
    spans, last = study.stage_groups, study.n_events
    starts = [0, *(high + 1 for _, high in spans)]
    if starts != [*(low for low, _ in spans), last + 1] or any(low > high for low, high in spans):
        yield f"analysis.stage_groups: the spans must cover stages 0 to {last} once each, in order."
    modalities = {None, *(marker.modality for marker in study.biomarkers.values())}
    if study.analysis.reversal_modality not in modalities:
        yield "analysis.reversal_modality: no biomarker has this modality."
    events = study.event_names
    if study.truth and any(sorted(order) != sorted(events) for order in study.truth.orders):
        yield f"truth.order: an order must list each event once: {quoted(events)}."
