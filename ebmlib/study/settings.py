"""A study: how a table becomes an analysis. docs/your-data.md lists every key."""

from collections.abc import Sequence
from operator import ge, gt, le, lt
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ebmlib.joint.evidence import MAX_SUBTYPES
from ebmlib.models.inputs import has_label
from ebmlib.models.preprocessing import STEPS
from ebmlib.readers.limits import MAX_BIOMARKERS
from ebmlib.readers.names import fold_text
from ebmlib.readers.tables import Layout
from ebmlib.study import regions

GROUPS = ("control", "intermediate", "patient")
LABEL_LISTS = (*GROUPS, "ignore", "competing")  # the keys of [diagnoses] that list labels
LEVELS = {"levels", "z_levels"}
type Value = str | bool | int | float
type Positive = Annotated[float, Field(gt=0)]
type Level = Annotated[float, Field(strict=True)]
type FewOrders = Annotated[int, Field(strict=True, ge=1, le=MAX_SUBTYPES)]
type Unit = Literal["days", "weeks", "months", "years"]
_COMPARISONS = {"below": lt, "at_most": le, "above": gt, "at_least": ge}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Condition(Section):
    below: float | None = None
    at_most: float | None = None
    above: float | None = None
    at_least: float | None = None
    equals: Value | None = None
    one_of: list[Value] | None = None

    @property
    def bounds(self) -> dict[str, float]:
        return {key: bound for key in _COMPARISONS if (bound := getattr(self, key)) is not None}

    @property
    def levels(self) -> list[Value]:
        return [*([] if self.equals is None else [self.equals]), *(self.one_of or [])]

    def holds(self, values: pd.Series) -> pd.Series:
        """Where the condition is known to hold; never where the value is missing."""
        result = values.notna() & (has_label(values, self.levels) if self.levels else True)
        for key, bound in self.bounds.items():
            result &= _COMPARISONS[key](values, bound)
        return result

    def __str__(self) -> str:
        parts = [f"{key.replace('_', ' ')} {bound:g}" for key, bound in self.bounds.items()]
        parts += [f"equal to {' or '.join(map(str, self.levels))}"] if self.levels else []
        return " and ".join(parts)


def meets(conditions: dict[str, Condition], values: pd.DataFrame) -> pd.Series:
    """Where all of the conditions hold, of those whose columns could be read."""
    holds = {name: rule.holds(values[name]) for name, rule in conditions.items() if name in values}
    return pd.DataFrame(holds, values.index).all(axis=1)


class Covariate(Condition):
    """With a condition, the covariate becomes a yes-or-no flag."""

    label: str | None = None
    type: Literal["number", "category"] | None = None
    reference: Value | None = None
    missing: list[Value] | None = None


class Biomarker(Section):
    label: str | None = None
    unit: str = ""
    modality: str | None = None
    region: Annotated[list[str], BeforeValidator(regions.checked)] | None = None
    divide_by: str | None = None
    multiply_by: Positive = 1.0
    log: bool = False
    adjust_for: list[str] = []
    direction: Literal["up", "down"] | None = None
    needs_follow_up: bool = False
    missing: list[Value] | None = None
    same_batch: str | None = None
    levels: list[Level] | None = Field(default=None, min_length=1)
    z_levels: list[Level] | None = Field(default=None, min_length=1)

    @property
    def needs(self) -> list[str]:
        """The other columns that its preprocessing reads."""
        return [name for name in (self.divide_by, *self.adjust_for) if name]


class Columns(Section):
    subject: str | None = None
    diagnosis: str | None = Field(default=None, min_length=1)
    onset: str | None = Field(default=None, min_length=1)
    onset_flag: str | None = Field(default=None, min_length=1)
    months: str | None = None
    date: str | None = None
    time: str | None = None
    time_unit: Unit | None = None
    covariates: list[str] = []


class Diagnoses(Section):
    control: list[Value] = []
    intermediate: list[Value] = []
    patient: list[Value] = []
    ignore: list[Value] = []
    competing: list[Value] = []
    names: dict[Literal["control", "intermediate", "patient"], str] = {}

    def labels(self, *keys: str) -> list[str]:
        """Those listed under any of these keys, as a cohort's visits spell them."""
        return [str(label) for key in keys for label in getattr(self, key)]


class Outcome(Section):
    time: str
    event: str
    event_values: list[Value] | None = None
    competing_values: list[Value] = []
    censored_values: list[Value] = []
    competing_name: str | None = None
    competing: bool = False
    fatal: bool | None = None
    missing: list[Value] | None = None
    unit: Unit | None = None
    on_clock: bool | None = None

    @property
    def meanings(self) -> set[tuple[str, int]]:
        """Each stated status, with its cause: 0 for none, 1 for the event, 2 for a rival."""
        stated = self.censored_values, self.event_values or [1, "yes"], self.competing_values
        return {(fold_text(own), cause) for cause, values in enumerate(stated) for own in values}

    @property
    def competitor(self) -> str:
        """What to call the event that `competing_values` stand for."""
        return self.competing_name or f"{self.event} {' or '.join(map(str, self.competing_values))}"


class Settings(Section):
    fit_visit: Literal["all", "baseline", "worst"] | None = None
    horizons: list[Positive] = [12, 24, 36, 48, 60]
    window: float = Field(default=3, ge=0)
    end_at_last_visit: bool = False
    first_year_events: Literal["new", "prevalent"] | None = None
    follow_up_visits: list[Positive] = [12, 24]
    landmark: Positive = 12
    stage_groups: list[tuple[int, int]] | None = None
    reversal_modality: str | None = None
    resamples: int = Field(default=100, ge=2, le=10_000)
    folds: int = Field(default=5, ge=2, le=20)
    permutations: int = Field(default=199, ge=19, le=100_000)
    max_draws: int | None = Field(default=None, ge=8, le=1_000_000)
    beside_paper: bool = False


class Truth(Section):
    order: list[str] | list[list[str]]
    stage: str

    @property
    def orders(self) -> list[list[str]]:
        """One for each subtype."""
        several = [order for order in self.order if isinstance(order, list)]
        return several or [list(map(str, self.order))]


class Adni(Section):
    folder: str
    phases: list[str] = ["ADNI1"]
    field_strength: float = 1.5
    last_month: float = Field(default=72, ge=0)
    assay: Literal["alzbio3", "elecsys"] | None = None


def _even_spans(n_events: int) -> list[tuple[int, int]]:
    spans = np.array_split(np.arange(1, n_events + 1), min(4, n_events))
    return [(0, 0), *((int(span[0]), int(span[-1])) for span in spans)]


class Study(Section):
    name: str = "Study"
    table: str | None = None
    adni: Adni | None = None
    model: Literal["paper", "joint"] = "joint"
    mixture: Literal["robust", "published"] = "robust"
    subtypes: FewOrders | Literal["auto"] | None = None
    seed: int = Field(default=0, ge=0)
    synthetic: bool = False
    complete_cases: bool = False
    missing: list[Value] = []
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    columns: Columns = Columns()
    diagnoses: Diagnoses = Diagnoses()
    biomarkers: dict[str, Biomarker] = Field(min_length=2, max_length=MAX_BIOMARKERS)
    covariates: dict[str, Covariate] = {}
    include: dict[str, Condition] = {}
    subgroups: dict[str, dict[str, Condition]] = {}
    outcomes: dict[str, Outcome] = {}
    analysis: Settings = Settings()
    truth: Truth | None = None

    def model_post_init(self, context: Any) -> None:
        self.columns.covariates = list(dict.fromkeys([*self.columns.covariates, *self.covariates]))
        for group in ("control", "patient") if self.columns.onset else ():
            setattr(self.diagnoses, group, getattr(self.diagnoses, group) or [group])

    @property
    def conditions(self) -> list[tuple[str, Condition]]:
        return [item for rule in (self.include, *self.subgroups.values()) for item in rule.items()]

    @property
    def clocked_outcomes(self) -> dict[str, Outcome]:
        """Those whose time is on the visits' clock, and not counted from baseline."""
        onset = self.columns.onset
        return {key: own for key, own in self.outcomes.items() if own.on_clock or own.time == onset}

    @property
    def onset_outcome(self) -> str | None:
        """The name of the outcome that is the onset itself, if the study spells one out."""
        columns = self.columns.onset, self.columns.onset_flag
        names = (key for key, own in self.outcomes.items() if (own.time, own.event) == columns)
        return next(names, None)

    @property
    def diagnosed(self) -> bool:
        return bool(self.columns.diagnosis or self.columns.onset)

    @property
    def adjusters(self) -> list[str]:
        return [name for marker in self.biomarkers.values() for name in marker.adjust_for]

    @property
    def shown_columns(self) -> list[str]:
        """The columns besides biomarkers whose values reports or a saved model may show."""
        return [*dict(self.conditions) | dict.fromkeys([*self.columns.covariates, *self.adjusters])]

    @property
    def steps(self) -> dict[str, dict[str, Any]]:
        """The biomarkers with their preprocessing, as either estimator takes them."""
        return self.steps_for("paper")

    def steps_for(self, kind: str) -> dict[str, dict[str, Any]]:
        """With levels for the joint model, and with what the study says of each one's inputs."""
        keys, steps = {*STEPS, *(LEVELS if kind == "joint" else ())}, {}
        sections = self.covariates | self.biomarkers
        uncoded = {name for name, own in sections.items() if own.missing == []}
        covariates = self.covariates.items()
        amounts = {name for name, own in covariates if own.type == "number" or own.bounds}
        for name, marker in self.biomarkers.items():
            steps[name] = marker.model_dump(include=keys, exclude_defaults=True)
            for key, columns in (("no_codes", uncoded), ("amounts", amounts)):
                if stated := [own for own in (name, *marker.needs) if own in columns]:
                    steps[name][key] = stated
        return steps

    def layout(self) -> Layout:
        """How to read the table."""
        markers, outcomes = self.biomarkers.values(), self.outcomes.values()
        numeric = [
            *self.biomarkers,
            *(name for marker in markers for name in (marker.divide_by, marker.same_batch) if name),
            *(name for name, rule in [*self.conditions, *self.covariates.items()] if rule.bounds),
            *(own.time for own in outcomes if own not in self.clocked_outcomes.values()),
            *([self.truth.stage] if self.truth else []),
        ]
        kinds = {name: self.covariate(name).type or "either" for name in self.shown_columns}
        sections: list[Any] = [*self.biomarkers.items(), *self.covariates.items()]
        sections += [(own.time, own) for own in outcomes]
        flagged = {"control", "patient", "ignore"} if self.columns.onset else set()
        return Layout(
            kinds | {own.event: "category" for own in outcomes} | dict.fromkeys(numeric, "number"),
            diagnoses=[label for key in LABEL_LISTS for label in getattr(self.diagnoses, key)],
            flag_values=self.diagnoses.model_dump(include=flagged),
            own_missing={name: own.missing for name, own in sections if own.missing is not None},
            **self.columns.model_dump(exclude={"covariates"}),
            **self.model_dump(include={"missing", "decimal", "date_format", "sheet", "encoding"}),
        )

    @property
    def has_levels(self) -> bool:
        return any(marker.levels or marker.z_levels for marker in self.biomarkers.values())

    @property
    def seeks_subtypes(self) -> bool:
        return self.subtypes not in (None, 1)

    @property
    def event_names(self) -> list[str]:
        """As stated. A fit drops the levels that too few subjects reach."""
        return [
            f"{name}:{number}" if marker.levels or marker.z_levels else name
            for name, marker in self.biomarkers.items()
            for number in range(1, len(marker.levels or marker.z_levels or [0]) + 1)
        ]

    @property
    def directions(self) -> dict[str, str]:
        return {name: own.direction for name, own in self.biomarkers.items() if own.direction}

    @property
    def stage_groups(self) -> list[tuple[int, int]]:
        """The stated spans of stages, or else stage 0 and up to four even spans."""
        return self.analysis.stage_groups or _even_spans(len(self.event_names))

    def on_scale(self, n_events: int) -> Study:
        """With stage groups that fit a model's events, which are fewer if a level was dropped."""
        study = self.model_copy(deep=True)
        if self.stage_groups[-1][1] != n_events:
            study.analysis.stage_groups = _even_spans(n_events)
        return study

    def keeping(self, names: Sequence[str]) -> Study:
        """The study on these biomarkers alone. Stage groups that no longer fit are dropped."""
        kept = self.model_copy(update={"biomarkers": {own: self.biomarkers[own] for own in names}})
        return kept.on_scale(len(kept.event_names))

    def selectors(self, subgroup: str) -> list[str]:
        """The biomarkers on which a subgroup is selected."""
        return [name for name in self.subgroups.get(subgroup, {}) if name in self.biomarkers]

    def covariate(self, name: str) -> Covariate:
        return self.covariates.get(name, Covariate())

    def label(self, column: str) -> str:
        return (self.biomarkers.get(column) or self.covariate(column)).label or column

    def group_name(self, group: str) -> str:
        """As stated, or its first label. A code such as 1 would make no sense in a sentence."""
        if group == "intermediate" and not self.diagnosed:
            return "subjects"
        worded = [label for label in self.diagnoses.labels(group) if any(map(str.isalpha, label))]
        return self.diagnoses.names.get(group) or [*worded, group][0]  # type: ignore[call-overload]
