"""A notebook's view of one study and one subgroup."""

import re
from functools import cached_property
from pathlib import Path

import pandas as pd

from ebmlib import plots
from ebmlib.errors import InputError, quoted
from ebmlib.evaluate.folds import Folds
from ebmlib.evaluate.unseen import with_thresholds
from ebmlib.files import folder_name, to_csv, write_text
from ebmlib.models.base import OrderModel
from ebmlib.models.kinds import load
from ebmlib.models.sites import new_site_notes
from ebmlib.notebook import fits, origin, per_subtype, stopping, verdict
from ebmlib.notebook.page import Page, show_fit_warnings
from ebmlib.plots.labels import event_labels
from ebmlib.plots.style import use_style
from ebmlib.study import bundled
from ebmlib.study.cohort import Cohort
from ebmlib.study.loading import load_cohort, without_wild_values
from ebmlib.study.settings import GROUPS, Truth

# Subjects times biomarkers. Past this, the joint model's folds would outlast a paper study's run.
_BOTH_MODELS_UP_TO = 20_000
_LEGIBLE_ROWS = 30  # in the summary's figure, which shares one printed page with its text
# The warnings that change how a study's results are read, and so belong in its summary.
_GRAVE = "reached its cap|There are only|says little about|Missing values depend|Many subjects fit"


def _as_typed(subgroup: object, names: list[str]) -> str:
    """papermill's -p turns 007 into 7, so a number stands for the name that reads as it."""
    matches = [name for name in names if pd.to_numeric(name, errors="coerce") == subgroup]
    if len(matches) > 1:
        raise InputError(
            f"The subgroup {subgroup} could be any of {quoted(matches)}. Give its name as text: "
            "to papermill, with -r in place of -p."
        )
    return matches[0] if matches else str(subgroup)


class Analysis(Page):
    """Opens a study from a notebook's parameters, and shows, saves and reports its results.

    By default a result stands in the report under its notebook's title, for each subgroup.
    `report=` may name a section instead, which holds only the run's first subgroup: "Cohort",
    "Order", "Subtypes", "Stages", "Time course", "Prediction" or "Subgroups". `report=False` keeps
    it in the notebook and its files. A subgroup that is too small for an order stops the notebook.

    Parameters
    ----------
    study : str
        A study file, or a bundled name.
    subgroup : str
    output_dir : str
        Results go to `output_dir`/`subgroup`. By default it is results/notebooks/`study`.
    model_file : str
        A saved model to validate, in place of fitting one.

    Attributes
    ----------
    cohort, study, X, groups
        The whole cohort, its settings, and its one row and diagnostic group for each subject.
    members : Series
        A mask of the subgroup.
    labels, group_names : dict
        The study's names for the biomarkers and the groups.
    saved : a model, or None
    held_out_only : bool
        Whether what is scored against an outcome must be staged out of fold.

    Examples
    --------
    >>> analysis = Analysis("csf", output_dir="mine")
    Alzheimer's CSF cohort ..., whole cohort: 333 subjects and 7 biomarkers.
    >>> analysis.finding(f"There are {(analysis.groups == 'patient').sum()} patients.")
    Finding: There are 91 patients.
    """

    def __init__(
        self,
        study: str = bundled.DEFAULT_STUDY,
        subgroup: str = "all",
        output_dir: str = "",
        model_file: str = "",
    ) -> None:
        model_path, name = Path(str(model_file)) if model_file else None, Path(str(study)).stem
        self.saved = saved = load(model_path) if model_path else None
        self.cohort = cohort = load_cohort(str(study), model=saved)
        self.subgroup = subgroup = _as_typed(subgroup, cohort.subgroups)
        self.study, self.X, self.groups = cohort.study, cohort.X, cohort.groups
        self.members = cohort.members(subgroup)
        self.labels = {name: self.study.label(name) for name in self.study.biomarkers}
        present = sorted(self.groups.unique(), key=GROUPS.index)
        self.group_names = {group: self.study.group_name(group) for group in present}
        is_joint = self.study.model == "joint"
        self.held_out_only = not saved and (is_joint or cohort.sees_later_visits())
        self.beside_paper = self.study.analysis.beside_paper and subgroup == "all"
        self._folds: dict[str, Folds] = {}

        self.output_dir = Path(str(output_dir or origin.default_folder(name, cohort, model_path)))
        origin.claim(self.output_dir, cohort, model_path)
        synthetic = self.study.synthetic or bool(saved and saved.synthetic_)
        scope = "" if subgroup == "all" else f"subgroup {subgroup}"
        super().__init__(self.output_dir / folder_name(subgroup), synthetic, scope)
        self.model_name = f"saved {saved.kind} model" if saved else f"{self.study.model} model"
        stopping.start((self.folder, cohort.checksums))
        use_style()
        show_fit_warnings()
        self.say(
            f"{self.study.name}, {scope or 'whole cohort'}: {self.members.sum()} subjects and "
            f"{len(self.labels)} biomarkers.{' The data are synthetic.' * self.study.synthetic}"
        )
        if not output_dir and self.output_dir.name != name:
            self.say(f"Results go to {self.output_dir}, since {name} there holds other results.")
        if reason := cohort.too_small(subgroup):
            self.stop(reason, "Order")
        if saved:
            saved.check_units = False  # just done, for the whole table
            self.warn_about(saved)
            self.warn(*new_site_notes(saved.recipes_), lead=True)

    def needs_fitting(self) -> None:
        """Stop here if the run applies a saved model.

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> analysis.needs_fitting()
        """
        if self.saved:
            self.stop("This run applies a saved model, so nothing is fitted.", report=False)

    @cached_property
    def why_no_paper_model(self) -> str | None:
        """Why the paper's model can't be fitted to this study, if so."""
        if not self.cohort.diagnosed:
            return "The paper's model needs diagnoses, and this study has none."
        reason = self.cohort.too_small("all", "paper")
        return reason and f"The paper's model, with one visit each, can't be fitted. {reason}"

    def needs_paper_model(self) -> None:
        """Stop here if the paper's model can't be fitted, and else stamp what follows as its.

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> analysis.needs_paper_model()
        """
        self.needs_fitting()
        if self.why_no_paper_model:
            self.stop(self.why_no_paper_model)
        self.model_name = "paper model"

    @cached_property
    def comparable(self) -> Cohort:
        """The cohort, in which the joint model gets the paper's rows if that one is the study's."""
        return self.cohort.at_one_visit() if self.study.model == "paper" else self.cohort

    def fit(
        self,
        kind: str | OrderModel | None = None,
        cohort: Cohort | None = None,
        subgroup: str | None = None,
    ) -> OrderModel:
        """Fit a model to the study's rows, once: later calls and notebooks read it from a cache.

        Parameters
        ----------
        kind : "paper", "joint" or an estimator
            By default, the study's model. An estimator's groups are "control" and "patient".
        cohort, subgroup : optional
            In place of the notebook's own. The fit's warnings are then left to `warn_about`.

        Returns
        -------
        The fitted model.

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> len(analysis.fit("paper", subgroup="apoe").order_)
        14
        """
        own = cohort or self.comparable
        estimator = kind if isinstance(kind, OrderModel) else own.model(kind)
        model = fits.cached_fit(own, subgroup or self.subgroup, estimator, self.output_dir)
        model.check_units = False  # the study's own table, in which a subgroup may well be extreme
        if cohort is None and subgroup is None:
            self.warn_about(model)
        return model

    @cached_property
    def model(self) -> OrderModel:
        """The model that stages: a saved one if given, and else the study's. It shows nothing."""
        return self.saved or self.fit(cohort=self.cohort)

    @cached_property
    def screened(self) -> Cohort:
        """The cohort without values far outside `model`'s training data, as at later visits."""
        return without_wild_values(self.cohort, self.model)

    @property
    def truth(self) -> Truth | None:
        """The study's true orders and stages, if it has them and they count `model`'s events."""
        truth = self.study.truth
        return truth if truth and {*truth.orders[0]} == {*self.model.events_.index} else None

    def warn_about(self, model: OrderModel, further: str = "", report: bool = False) -> None:
        """Show a fit's warnings, under the study's labels.

        Parameters
        ----------
        model : a fitted model
        further : str
            A title for a fit other than the study's, which a model of the other kind gets anyway.
            Only the warnings that the study's fit lacks are then shown, without their advice.
        report : bool
            Whether a further fit's go into the report.

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> analysis.warn_about(analysis.model, "Nothing new")
        """
        if model is not self.saved and model.kind != self.study.model:
            further = further or f"In the {model.kind} model"
        opening = "When the saved model was fitted: " if model is self.saved else ""
        for text in model.warnings_:
            if further and text in self.model.warnings_:
                continue
            text = re.sub(r"'(.+):\d+' \(\1 (.*?)\)", r"'\1' \2", text)  # 'X:1' (X ≤ 2) is 'X' ≤ 2
            for name in [*self.study.biomarkers, *self.study.covariates]:
                text = text.replace(repr(name), self.study.label(name))
            if further:
                self.warn(f"{further}: {re.split(r'(?<=\.) (?=[A-Z])', text)[0]}", report=report)
            else:  # the report has the study's own count of outlying values, with their rows
                is_new = bool(opening) or "outlying value" not in text
                self.warn(opening + text, lead=bool(re.search(_GRAVE, text)), report=is_new)

    def event_labels(self, model: OrderModel) -> dict[str, str]:
        """The study's label for each biomarker, and one for each level, such as "MMSE ≤ 26".

        Parameters
        ----------
        model : a fitted model

        Returns
        -------
        dict

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> analysis.event_labels(analysis.model)["PTAU"]
        'P-tau'
        """
        return event_labels(model, self.labels)

    def named(self, biomarkers: list[str], model: OrderModel | None = None) -> str:
        """The study's labels, for a sentence.

        Parameters
        ----------
        biomarkers : list of str
        model : a fitted model, optional
            Given one, the names may be those of its events.

        Returns
        -------
        str

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> analysis.named(["PTAU", "TAU"])
        'P-tau, T-tau'
        """
        known = self.event_labels(model) if model else self.labels
        labels = [known.get(name, name) for name in biomarkers]
        return ", ".join(labels if len(labels) <= 20 else [*labels[:12], "...", *labels[-4:]])

    def _cross_validate(self, cohort: Cohort, kind: str, subgroup: str, at_baseline: bool) -> Folds:
        """`study_folds`, which is `ebmlib.cross_validate` on the study's settings, done once."""
        at_baseline = at_baseline or not cohort.sees_later_visits("paper")  # then they are one
        key = fits.fingerprint(cohort, subgroup, kind, cohort.fits_visits(kind), at_baseline)
        if key not in self._folds:
            path = self.output_dir / fits.FOLDS / f"{key}.npz"
            self._folds[key] = fits.cached_folds(cohort, kind, subgroup, at_baseline, path)
        return self._folds[key]

    def cross_validations(self, at_baseline: bool = True) -> dict[str, Folds]:
        """The folds of the study's model and, in the whole cohort, of the other.

        Parameters
        ----------
        at_baseline : bool
            If false, the visits of `X` are staged.

        Returns
        -------
        dict
            `Folds` by kind of model. It is empty with a saved model, or too few subjects.

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> list(analysis.cross_validations())
        ['paper']
        """
        kinds = [] if self.saved else [self.study.model]
        if kinds and self.subgroup == "all" and not self.why_no_paper_model:
            small = len(self.X) * len(self.labels) <= _BOTH_MODELS_UP_TO
            kinds += ["paper"] if self.study.model == "joint" else ["joint"] * small
        try:
            return {
                own: self._cross_validate(self.comparable, own, self.subgroup, at_baseline)
                for own in kinds
            }
        except InputError as error:
            self.skip(str(error))
            return {}

    def scored_stages(
        self, model: OrderModel, cohort: Cohort | None = None, at_baseline: bool = True
    ) -> pd.DataFrame:
        """Stages to set against an outcome: out of fold if `held_out_only`, or else its own.

        Parameters
        ----------
        model : a fitted model
        cohort : Cohort, optional
            The one that it was fitted to, if not the notebook's.
        at_baseline : bool
            If false, the visits of `X` are staged.

        Returns
        -------
        DataFrame
            With `stage` and `progress`.

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> int(analysis.scored_stages(analysis.model)["stage"].max())
        14
        """
        cohort = cohort or self.cohort
        if not self.held_out_only:
            return model.stage(cohort.at_baseline if at_baseline else cohort.X)
        try:
            return self._cross_validate(cohort, model.kind, self.subgroup, at_baseline).held_out()
        except InputError as error:
            self.stop(f"This fit can be judged only by cross-validation. {error}", "Prediction")

    def order_table(self, model: OrderModel, labelled: bool = True) -> pd.DataFrame:
        """The order, or each subtype's, with its intervals.

        Parameters
        ----------
        model : a fitted model
        labelled : bool
            Whether the study's labels replace the names, or stand beside them.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> len(analysis.order_table(analysis.model))
        14
        """
        each = [own.summary_.reset_index().set_index("position") for own in model.subtypes_]
        table = per_subtype.stack(each).drop(columns="n_outlying")
        table.insert(1, "label", table["biomarker"].map(self.event_labels(model)))
        return table.assign(biomarker=table.pop("label")) if labelled else table

    def show_order(self) -> None:
        """Report the diagram and the table of `model`'s order. The summary may get fewer rows.

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> analysis.show_order()
        Where each event falls in the order...
        """
        colours = " Colours and digits are levels." if self.study.has_levels else ""
        caption = f"Where each event falls in the order. Paler is less likely.{colours}"
        model, long = self.model, len(self.labels) > _LEGIBLE_ROWS
        ax = plots.order(model, labels=self.labels)
        self.figure(ax, caption, "order", lead=not long, report="Order")
        if long:
            ax = plots.order(model, labels=self.labels, most=_LEGIBLE_ROWS)
            self.figure(ax, caption, "order_in_brief", lead=True, report="Order")
        caption = f"The best-fitting order, with 90% intervals{verdict.unless_established(model)}."
        self.table(self.order_table(model), caption, "order", report="Order")

    def save_results(self) -> None:
        """Write order.csv, model.json, and stages.csv, the one file that holds subjects' rows.

        Examples
        --------
        >>> analysis = Analysis(subgroup="apoe")
        Synthetic ADNI-style cohort, subgroup apoe: ...
        >>> analysis.save_results()
        >>> (analysis.folder / "stages.csv").exists()
        True
        """
        model = self.model
        self.warn_about(model)
        self.warn(*self.screened.notes[len(self.cohort.notes) :])
        if not self.saved:
            with_thresholds(self.cohort, model, self.subgroup, self._cross_validate)
        order = self.order_table(model, labelled=False)
        self.write_table(order.assign(model=model.kind), "order.csv")
        model.save(self.folder / "model.json")
        if not (self.folder / ".gitignore").exists():
            write_text(self.folder / ".gitignore", "stages.csv\n")
        write_text(self.folder / "stages.csv", to_csv(self.screened.stages(model, self.subgroup)))
