"""A notebook's view of one study and one subgroup."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pandas as pd

from ebmlib import outcomes
from ebmlib.errors import InputError, quoted
from ebmlib.evaluate.folds import Folds
from ebmlib.files import folder_name, to_csv, write_text
from ebmlib.models.base import OrderModel
from ebmlib.models.cautions import HIDDEN_SUBTYPES, NO_ORDER
from ebmlib.models.kinds import load
from ebmlib.models.sites import new_site_notes
from ebmlib.notebook import origin, per_subtype
from ebmlib.notebook.fits import cached_fit, cached_folds
from ebmlib.notebook.page import Page, show_fit_warnings
from ebmlib.plots.labels import event_labels
from ebmlib.plots.style import use_style
from ebmlib.study import bundled
from ebmlib.study.cohort import Cohort
from ebmlib.study.loading import load_cohort, without_wild_values
from ebmlib.study.settings import GROUPS

_BOTH_MODELS_UP_TO = 20_000  # subjects times biomarkers
# Said of a further fit, these warnings mustn't read as the study's verdict.
_REWORDED = {
    NO_ORDER: "Its order is only a best guess.",
    HIDDEN_SUBTYPES: "Two subtypes fit clearly better than its one order.",
}
# The warnings that change how a study's results are read, and so belong in its summary.
_GRAVE = re.compile(
    "reached its cap|There are only|says little about a biomarker|Missing values depend"
    "|Many subjects fit"
)


def _as_typed(subgroup: object, names: list[str]) -> str:
    """papermill's -p turns 007 into 7, so a number stands for the name that reads as it."""
    matches = []
    for name in names:
        with suppress(ValueError):
            if type(subgroup) in (int, float) and float(name) == subgroup:
                matches.append(name)
    if len(matches) > 1:
        raise InputError(
            f"The subgroup {subgroup} could be any of {quoted(matches)}. Give its name as text: "
            "to papermill, with -r in place of -p."
        )
    return matches[0] if matches else str(subgroup)


class Analysis(Page):
    """Opens a study from a notebook's parameters. Results go to `output_dir`/`subgroup`."""

    def __init__(
        self,
        study: str = bundled.DEFAULT_STUDY,
        subgroup: str = "all",
        output_dir: str = "",
        model_file: str = "",
    ) -> None:
        model_path = Path(str(model_file)) if model_file else None
        self.saved = load(model_path) if model_path else None
        self.cohort = load_cohort(str(study), model=self.saved)
        self.subgroup = subgroup = _as_typed(subgroup, self.cohort.subgroups)
        if self.saved:
            self.saved.check_units = False  # just done, for the whole table
        self.site_notes = new_site_notes(self.saved.recipes_) if self.saved else []
        self.study, self.X, self.groups = self.cohort.study, self.cohort.X, self.cohort.groups
        # Whether what is scored against an outcome must be staged out of fold.
        self.held_out_only = not self.saved and (
            self.study.model == "joint" or self.cohort.sees_later_visits()
        )
        self._folds: dict[tuple[object, ...], Folds] = {}
        self.members = self.cohort.members(subgroup)
        self.labels = {name: self.study.label(name) for name in self.study.biomarkers}
        self.group_names = {
            group: self.study.group_name(group) for group in GROUPS if (self.groups == group).any()
        }
        self.beside_paper = self.study.analysis.beside_paper and subgroup == "all"
        name = Path(str(study)).stem
        self.output_dir = (
            Path(str(output_dir))
            if output_dir
            else origin.default_folder(name, self.cohort, model_path)
        )
        origin.claim(self.output_dir, self.cohort, model_path)
        synthetic = self.study.synthetic or bool(self.saved and self.saved.synthetic_)
        scope = "" if subgroup == "all" else f"subgroup {subgroup}"
        super().__init__(self.output_dir / folder_name(subgroup), synthetic, scope)
        use_style()
        show_fit_warnings()
        note = " The data are synthetic." if self.study.synthetic else ""
        self.say(
            f"{self.study.name}, {scope or 'whole cohort'}: {self.members.sum()} subjects and "
            f"{len(self.labels)} biomarkers.{note}"
        )
        if not output_dir and self.output_dir.name != name:
            self.say(f"Results go to {self.output_dir}, since {name} there holds other results.")
        if self.saved:
            self._warn_of(self.saved.warnings_, "When the saved model was fitted: ", lead=True)
            self.warn(*self.site_notes, lead=True)

    def needs_fitting(self) -> None:
        """Stop here if the run applies a saved model."""
        if self.saved:
            self.stop("This run applies a saved model, so nothing is fitted.", report=False)

    def needs_subjects(self) -> None:
        """Stop here if the subgroup is too small."""
        if reason := self.cohort.too_small(self.subgroup):
            self.stop(reason, "Order")

    @cached_property
    def why_no_paper_model(self) -> str | None:
        if not self.cohort.diagnosed:
            return "The paper's model needs diagnoses, and this study has none."
        reason = self.cohort.too_small("all", "paper")
        return reason and f"The paper's model can't be fitted. {reason}"

    def needs_paper_model(self) -> None:
        """Stop here if the paper's model can't be fitted, and else stamp what follows as its."""
        self.needs_fitting()
        if self.why_no_paper_model:
            self.stop(self.why_no_paper_model)
        self.model_name = "paper model"
        if self.study.model != "paper":
            self.say(
                "The paper's model has one order, one event for each biomarker and one visit for "
                "each subject. The study's own answer comes from the joint model, in notebook 4."
            )

    @property
    def comparable(self) -> Cohort:
        """The cohort, in which the joint model gets the paper's rows if that one is the study's."""
        return self.cohort.at_one_visit() if self.study.model == "paper" else self.cohort

    def fit(
        self,
        kind: str | OrderModel | None = None,
        cohort: Cohort | None = None,
        subgroup: str | None = None,
    ) -> OrderModel:
        """The "paper" or "joint" model, or an estimator; by default the study's model."""
        own = cohort or self.comparable
        estimator = kind if isinstance(kind, OrderModel) else own.model(kind)
        model = cached_fit(own, subgroup or self.subgroup, estimator, self.output_dir)
        model.check_units = False  # the study's own table, in which a subgroup may well be extreme
        if cohort is None and subgroup is None:
            self.warn_about(model)
        return model

    def _warn_of(
        self, texts: list[str], opening: str = "", lead: bool = False, report: bool = True
    ) -> None:
        """A fit's warnings, with the study's labels for the columns and levels that they quote."""
        for text in texts:
            text = re.sub(r"'(.+):\d+' \(\1 (.*?)\)", r"'\1' \2", text)  # 'X:1' (X ≤ 2) is 'X' ≤ 2
            for name in [*self.study.biomarkers, *self.study.covariates]:
                text = text.replace(repr(name), self.study.label(name))
            self.warn(opening + text, lead=lead and bool(_GRAVE.search(text)), report=report)

    def warn_about(self, model: OrderModel) -> None:
        if model.kind == self.study.model:
            self._warn_of(model.warnings_, lead=True)
        else:
            self.warn_of_new(model, f"In the {model.kind} model")

    def warn_of_new(self, model: OrderModel, title: str, report: bool = False) -> None:
        """The warnings of a further fit that the study's own hasn't given."""
        new = [text for text in model.warnings_ if text not in self._own_fit.warnings_]
        self._warn_of([_REWORDED.get(text, text) for text in new], f"{title}: ", report=report)

    @cached_property
    def _own_fit(self) -> OrderModel:
        return self.fit(cohort=self.cohort)

    @cached_property
    def model(self) -> OrderModel:
        """The model that stages subjects: a saved one if given, and else the study's."""
        self.needs_subjects()
        if self.subgroup != "all":
            self.say(
                "From here on only this subgroup's subjects are used"
                + ("." if self.saved else ", with their own order.")
            )
        model = self.saved or self._own_fit
        if not self.saved:
            self.warn_about(model)
            # Visits that weren't fitted are screened as a new table's are.
            noted, self.cohort = self.cohort.notes, without_wild_values(self.cohort, model)
            self.warn(*self.cohort.notes[len(noted) :])
        stated, self.study = self.study.analysis, self.study.on_scale(len(model.events_))
        if stated.stage_groups not in (None, self.study.stage_groups):
            self.warn(
                f"The study's stage_groups don't fit the {len(model.events_)} events that are "
                "left after dropping levels, so even spans are used."
            )
        self.model_name = f"{'saved ' if self.saved else ''}{model.kind} model"
        return model

    def event_labels(self, model: OrderModel) -> dict[str, str]:
        """`labels`, and one for each of the model's levels, such as "MMSE ≤ 26"."""
        return event_labels(model, self.labels)

    def named(self, biomarkers: list[str], model: OrderModel | None = None) -> str:
        """Labels for a sentence. Given their `model`, the names may be those of its events."""
        known = self.event_labels(model) if model else self.labels
        labels = [known.get(name, name) for name in biomarkers]
        return ", ".join(labels if len(labels) <= 20 else [*labels[:12], "...", *labels[-4:]])

    def folds(self, kind: str, at_baseline: bool = True, cohort: Cohort | None = None) -> Folds:
        """A model's folds, which stage the baseline visits, or else the rows of `X`."""
        cohort = cohort or self.comparable
        at_baseline = at_baseline or not cohort.sees_later_visits("paper")  # then they are one
        key = kind, at_baseline, cohort.fits_visits(kind), *cohort.study.biomarkers
        if key not in self._folds:
            self._folds[key] = cached_folds(
                cohort, kind, self.subgroup, at_baseline, self.output_dir
            )
        return self._folds[key]

    def cross_validations(self, at_baseline: bool = True) -> dict[str, Folds]:
        """The folds of the study's model, and in the whole cohort the other's. May be empty."""
        if self.saved:
            self.say("Nothing is cross-validated, since the saved model is not fitted again.")
            return {}
        kinds = [self.study.model]
        if self.subgroup == "all" and not self.why_no_paper_model:
            if self.study.model == "joint":
                kinds.append("paper")
            elif len(self.X) * len(self.labels) <= _BOTH_MODELS_UP_TO:
                kinds.append("joint")
        try:
            return {kind: self.folds(kind, at_baseline) for kind in kinds}
        except InputError as error:
            self.skip(str(error))
            return {}

    def scored_stages(
        self, model: OrderModel, cohort: Cohort | None = None, at_baseline: bool = True
    ) -> pd.DataFrame:
        """Stages to set against an outcome: out of fold, or else the model's own."""
        cohort = cohort or self.cohort
        if not self.held_out_only:
            return model.stage(cohort.at_baseline if at_baseline else cohort.X)
        try:
            return self.folds(model.kind, at_baseline, cohort).own_stages()
        except InputError as error:
            self.stop(f"This fit can be judged only by cross-validation. {error}", "Prediction")

    def _positions(self, model: OrderModel) -> pd.DataFrame:
        table = per_subtype.stacked(
            model, lambda own: own.summary_.reset_index().set_index("position")
        )
        table.insert(1, "label", table["biomarker"].map(self.event_labels(model)))
        return table.drop(columns="n_outlying")

    def order_table(self, model: OrderModel) -> pd.DataFrame:
        """The order, or each subtype's, with its intervals, under the study's labels."""
        table = self._positions(model)
        return table.drop(columns="biomarker").rename(columns={"label": "biomarker"})

    def save_results(self) -> None:
        """Write order.csv, model.json, and stages.csv, the one file that holds subjects' rows."""
        model = self.model  # first, since it screens the cohort
        has_outcomes = self.cohort.diagnosed or self.study.outcomes
        if self.cohort.sees_later_visits() and has_outcomes and not self.saved:
            with suppress(InputError):  # too few subjects for folds, and so no thresholds
                fitted, baseline = (
                    self.folds(model.kind, first).own_stages()["stage"] for first in (False, True)
                )
                kept = outcomes.thresholds_of(self.cohort, fitted, baseline, self.subgroup)
                model.keep_thresholds(kept)
        self.write_table(self._positions(model).assign(model=model.kind), "order.csv")
        model.save(self.folder / "model.json")
        if not (self.folder / ".gitignore").exists():
            write_text(self.folder / ".gitignore", "stages.csv\n")
        write_text(self.folder / "stages.csv", to_csv(self.cohort.stages(model, self.subgroup)))


def side_by_side(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Each model's cross-validated stage and progress, then the regression that they share."""
    rows = {
        f"{score}, {kind} model": table.loc[score]
        for kind, table in tables.items()
        for score in ("stage", "progress")
    }
    rows["logistic regression"] = next(iter(tables.values())).loc["logistic regression"]
    return pd.DataFrame(rows).T.rename_axis("method").astype({"n": int})
