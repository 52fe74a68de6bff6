"""A notebook's view of one study and one subgroup."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.evaluate import unseen
from ebmlib.evaluate.folds import Folds
from ebmlib.files import folder_name
from ebmlib.models.base import OrderModel
from ebmlib.models.cautions import NO_ORDER
from ebmlib.models.kinds import load
from ebmlib.models.sites import new_site_notes
from ebmlib.notebook import origin, plots, results
from ebmlib.notebook.fits import cached_fit, cached_folds
from ebmlib.notebook.labels import event_labels
from ebmlib.notebook.page import Page, show_fit_warnings
from ebmlib.notebook.validation import cross_validations
from ebmlib.study import bundled
from ebmlib.study.cohort import Cohort
from ebmlib.study.loading import load_cohort, without_wild_values
from ebmlib.study.settings import GROUPS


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
        self.held_out_only = self.study.fits_later_visits and not self.saved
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
        plots.use_style()
        show_fit_warnings()
        note = " The data are synthetic." if self.study.synthetic else ""
        self.say(
            f"{self.study.name}, {scope or 'whole cohort'}: {self.members.sum()} subjects and "
            f"{len(self.labels)} biomarkers.{note}"
        )
        if not output_dir and self.output_dir.name != name:
            self.say(f"Results go to {self.output_dir}, since {name} there holds other results.")
        if self.saved:
            self.warn(
                *(f"When the saved model was fitted: {text}" for text in self.saved.warnings_)
            )
            self.warn(*self.site_notes)

    def needs_fitting(self) -> None:
        """Stop here if the run applies a saved model."""
        if self.saved:
            self.stop("This run applies a saved model, so nothing is fitted.")

    def needs_subjects(self) -> None:
        """Stop here if the subgroup is too small."""
        if reason := self.cohort.too_small(self.subgroup):
            self.stop(reason)

    def fit(
        self,
        kind: str | OrderModel | None = None,
        cohort: Cohort | None = None,
        subgroup: str | None = None,
    ) -> OrderModel:
        """The "paper" or "joint" model, or an estimator; by default the study's model."""
        own = cohort or self.cohort
        estimator = kind if isinstance(kind, OrderModel) else own.model(kind)
        model = cached_fit(own, subgroup or self.subgroup, estimator, self.output_dir)
        model.check_units = False  # the study's own table, in which a subgroup may well be extreme
        if cohort is None and subgroup is None:
            self.warn_about(model)
        return model

    def warn_about(self, model: OrderModel) -> None:
        """With levels or subtypes, the paper's model may miss an order that the study's finds."""
        narrower = model.kind == "paper" and self._paper_limits
        for text in model.warnings_:
            if narrower and text == NO_ORDER:
                self.warn(
                    f"With {self._paper_limits}, as in the paper's model, the data establish no "
                    "order, so that model's is only a best guess. See the findings for the study's."
                )
            else:
                self.warn(text)

    @property
    def _paper_limits(self) -> str:
        limits = ["one event for each biomarker"] if self.study.has_levels else []
        return " and ".join(limits + (["one order"] if self.study.seeks_subtypes else []))

    @property
    def paper_name(self) -> str:
        """The stamp for the paper's model, with what it lacks of this study's."""
        return f"paper model, with {self._paper_limits}" if self._paper_limits else "paper model"

    def about_paper_model(self) -> None:
        """Stamp what follows as the paper's model's, and say how that differs from the study's."""
        self.model_name = self.paper_name
        if self._paper_limits:
            self.say(
                f"The paper's model has {self._paper_limits}, and is fitted so here. The study's "
                "own answer comes from the joint model, in notebook 4."
            )

    @cached_property
    def model(self) -> OrderModel:
        """The model that stages subjects: a saved one if given, and else the study's."""
        self.needs_subjects()
        if self.subgroup != "all":
            self.say(
                "From here on only this subgroup's subjects are used"
                + ("." if self.saved else ", with their own order.")
            )
        model = self.saved or self.fit()
        if not self.saved:  # later visits weren't fitted, so they are screened as a new table's are
            noted, self.cohort = self.cohort.notes, without_wild_values(self.cohort, model)
            self.warn(*self.cohort.notes[len(noted) :])
        stated, self.study = self.study.analysis, self.study.on_scale(len(model.events_))
        if stated.stage_groups not in (None, self.study.stage_groups):
            self.warn(
                f"The study's stage_groups don't fit the {len(model.events_)} events that are "
                "left after dropping levels, so even spans are used."
            )
        self.model_name = f"{model.kind} model"
        return model

    def event_labels(self, model: OrderModel) -> dict[str, str]:
        """`labels`, and one for each of the model's levels, such as "MMSE ≤ 26"."""
        return event_labels(model, self.labels)

    def named(self, biomarkers: list[str], model: OrderModel | None = None) -> str:
        """Labels for a sentence. Given their `model`, the names may be those of its events."""
        known = self.event_labels(model) if model else self.labels
        labels = [known.get(name, name) for name in biomarkers]
        return ", ".join(labels if len(labels) <= 20 else [*labels[:12], "...", *labels[-4:]])

    def cross_validations(self, at_baseline: bool = True) -> dict[str, Folds]:
        """The same folds for each model, the study's first. Empty if that can't be done.

        They stage the baseline visits, or else the fitted ones.
        """
        return cross_validations(
            self, self.cohort, self.subgroup, bool(self.saved), at_baseline, self.output_dir
        )

    def scored_stages(
        self, model: OrderModel, cohort: Cohort | None = None, at_baseline: bool = True
    ) -> pd.DataFrame:
        """Stages to judge prediction by: the model's own, unless it has seen who got worse."""
        cohort = cohort or self.cohort
        if not self.held_out_only:
            return model.stage(cohort.at_baseline if at_baseline else cohort.X)
        try:
            folds = cached_folds(cohort, model.kind, self.subgroup, at_baseline, self.output_dir)
            return folds.own_stages()
        except InputError as error:
            self.stop(f"A fit on later visits can be judged only by cross-validation. {error}")

    def order_table(self, model: OrderModel) -> pd.DataFrame:
        """The order, or each subtype's, with its intervals, under the study's labels."""
        table = results.order_table(model, self.labels)
        return table.drop(columns="biomarker").rename(columns={"label": "biomarker"})

    def save_results(self) -> None:
        """Write order.csv, model.json, and stages.csv, the one file that holds subjects' rows."""
        model = self.model  # first, since it screens the cohort
        if self.held_out_only:
            unseen.with_thresholds(self.cohort, model, self.subgroup)
        results.save(self, model, self.labels, self.cohort.stages(model, self.subgroup))


def side_by_side(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Each model's cross-validated stage and progress, then the regression that they share."""
    rows = {
        f"{score}, {kind} model": table.loc[score]
        for kind, table in tables.items()
        for score in ("stage", "progress")
    }
    rows["logistic regression"] = next(iter(tables.values())).loc["logistic regression"]
    return pd.DataFrame(rows).T.rename_axis("method").astype({"n": int})
