"""Keys of a study that are each valid, but contradict one another."""

from ebmlib.errors import InputError, quoted
from ebmlib.models import levels
from ebmlib.models.preprocessing import Recipe
from ebmlib.readers.names import fold_name, fold_text
from ebmlib.study.settings import GROUPS, LABEL_LISTS, LEVELS, Study


def _of_subtypes_and_levels(study: Study) -> list[str]:
    found, joint_only = [], [] if study.subtypes is None else ["subtypes"]
    for name, marker in study.biomarkers.items():
        stated = marker.model_dump(include=LEVELS, exclude_none=True)
        joint_only += [f"biomarkers.{name}.{key}" for key in stated]
        try:
            own = levels.stated_levels(Recipe(name, log=marker.log), stated)
            levels.direction(name, own, {"up": 1, "down": -1, None: 0}[marker.direction], 0)
        except InputError as error:
            found.append(f"biomarkers.{name}: {error}")
    if study.model == "paper":
        found += [
            f"{key}: the paper's model has one order, and one event for each biomarker. Remove "
            'this key, or set model = "joint".'
            for key in joint_only
        ]
    return found


def inconsistencies(study: Study) -> list[str]:
    columns, found = study.columns, _of_subtypes_and_levels(study)
    labels = [
        fold_text(label)
        for key in LABEL_LISTS
        for label in set(map(fold_text, getattr(study.diagnoses, key)))
    ]
    if twice := sorted({label for label in labels if labels.count(label) > 1}):
        found.append(f"diagnoses: {quoted(twice)} is listed under two groups. Keep one.")
    if not study.diagnosed and (study.diagnoses.control or study.model == "paper"):
        found.append(
            "columns: diagnosis is required, or else onset and onset_flag. Only the joint model "
            "can do without, in a study with no [diagnoses]."
        )
    if len({study.group_name(group) for group in GROUPS}) < 3:
        found.append("diagnoses.names: each group needs a name of its own.")
    clocks = [name for name in (columns.months, columns.date, columns.time) if name]
    if len(clocks) > 1:
        found.append("columns: give just one of months, date and time.")
    if bool(columns.time) != bool(columns.time_unit):
        found.append("columns: time and time_unit go together. Give both, or neither.")
    if clocks and not columns.subject:
        found.append("columns: visits need a subject column, to tell whose they are.")
    later = study.analysis.fit_visit in ("all", "worst")
    if not clocks and (columns.onset or study.clocked_outcomes or later):
        found.append(
            "columns: onset, on_clock and a fit_visit past baseline need the time of each visit. "
            "Give months, date or time."
        )
    if columns.onset and columns.onset in clocks:
        found.append("columns.onset: this needs a column of its own, apart from the visits' times.")
    if columns.onset and (study.diagnoses.intermediate or study.diagnoses.competing):
        found.append("diagnoses: an onset gives only a control and a patient group.")
    for role in ("subject", "diagnosis", "onset", "onset_flag"):
        if getattr(columns, role) in [*study.biomarkers, *columns.covariates, *study.adjusters]:
            found.append(f"columns.{role}: this column can't be a biomarker or covariate too.")
    if columns.subject in dict(study.conditions):
        found.append("subgroups, include: conditions are shown in reports, so they can't list IDs.")
    for what, names in (
        ("biomarkers", study.biomarkers),
        ("subgroups", ["all", *study.subgroups]),
    ):
        if len({fold_name(name) for name in names}) < len(names):
            found.append(f"{what}: two have the same name, or one is the built-in 'all'.")
    shown = [study.label(name) for name in dict.fromkeys([*study.biomarkers, *columns.covariates])]
    if twice := sorted({label for label in shown if shown.count(label) > 1}):
        found.append(f"label: {quoted(twice)} is used twice. Give each column its own.")
    for column, condition in study.conditions:
        if not str(condition):
            found.append(f"The condition on {column!r} is empty. Write, say, {{ below = 192 }}.")
    for name, outcome in study.outcomes.items():
        listed = [*outcome.happened, *outcome.competed, *map(fold_text, outcome.censored_values)]
        if both := sorted({value for value in listed if listed.count(value) > 1}):
            found.append(f"outcomes.{name}: {quoted(both)} can't be both. Give each one meaning.")
    spans = study.analysis.stage_groups or []
    stages = [
        stage
        for low, high in spans
        for stage in range(max(low, -1), min(high, study.n_events + 1) + 1)
    ]
    if spans and stages != list(range(study.n_events + 1)):
        found.append(
            f"analysis.stage_groups: the spans must cover stages 0 to {study.n_events} "
            "once each, in order."
        )
    modalities = {None, *(marker.modality for marker in study.biomarkers.values())}
    if study.analysis.reversal_modality not in modalities:
        found.append("analysis.reversal_modality: no biomarker has this modality.")
    events = study.event_names
    if study.truth and any(sorted(order) != sorted(events) for order in study.truth.orders):
        found.append(f"truth.order: an order must list each event once: {quoted(events)}.")
    return found
