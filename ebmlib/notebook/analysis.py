"""A notebook's view of one study and one subgroup."""

import warnings
from functools import cached_property
from pathlib import Path

import pandas as pd

from ebmlib import bundled
from ebmlib.cache import cached_fit
from ebmlib.cohort.cohort import Cohort
from ebmlib.cohort.loading import load_cohort
from ebmlib.cohort.study import GROUPS
from ebmlib.errors import InputError
from ebmlib.estimator import OrderModel
from ebmlib.files import folder_name, to_csv, write_text
from ebmlib.model import load
from ebmlib.notebook import plots
from ebmlib.notebook.page import Page
from ebmlib.outcomes import Endpoint
from ebmlib.validation import Folds, cross_validate

_BOTH_MODELS_UP_TO = 20_000  # subjects times biomarkers


class Analysis(Page):
    """Opens a study from a notebook's parameters. Results go to `output_dir`/`subgroup`."""

    def __init__(
        self,
        study: str = bundled.DEFAULT_STUDY,
        subgroup: str = "all",
        output_dir: str = "",
        model_file: str = "",
    ) -> None:
        self.subgroup = subgroup = str(subgroup)
        self.saved = load(model_file) if model_file else None
        self.cohort = load_cohort(study, model=self.saved)
        if self.saved:
            self.saved.check_units = False  # just done, for the whole table
        self.study, self.X, self.groups = self.cohort.study, self.cohort.X, self.cohort.groups
        self.members = self.cohort.members(subgroup)
        self.labels = {name: self.study.label(name) for name in self.study.biomarkers}
        self.group_names = {
            group: self.study.group_name(group) for group in GROUPS if (self.groups == group).any()
        }
        self.beside_paper = self.study.analysis.beside_paper and subgroup == "all"
        self.output_dir = Path(output_dir or Path("results", "notebooks", Path(study).stem))
        synthetic = self.study.synthetic or bool(
            self.saved and (self.saved.fitted_.study or {}).get("synthetic")
        )
        scope = "" if subgroup == "all" else f"subgroup {subgroup}"
        super().__init__(self.output_dir / folder_name(subgroup), synthetic, scope)
        plots.use_style()
        # A warning's file path would end up in notebooks that get shared.
        warnings.formatwarning = lambda message, category, *_, **__: (
            f"{category.__name__}: {message}\n"
        )
        self.say(
            f"{self.study.name}, {scope or 'whole cohort'}: {self.members.sum()} subjects and "
            f"{len(self.labels)} biomarkers." + " The data are synthetic." * self.study.synthetic
        )

    def needs_fitting(self) -> None:
        """Stop here if the run applies a saved model."""
        if self.saved:
            self.stop("This run applies a saved model, so nothing is fitted.")

    def needs_subjects(self) -> None:
        """Stop here if the subgroup is too small."""
        if reason := self.cohort.too_small(self.subgroup):
            self.stop(reason)

    def fit(
        self, kind: str | None = None, cohort: Cohort | None = None, subgroup: str | None = None
    ) -> OrderModel:
        """The "paper" or "joint" model, by default the study's, for this subgroup."""
        kind = kind or self.study.model
        model = cached_fit(cohort or self.cohort, subgroup or self.subgroup, kind, self.output_dir)
        model.check_units = False  # the study's own table, in which a subgroup may well be extreme
        if cohort is None and subgroup is None:
            self.warn(*model.warnings_)
        return model

    @cached_property
    def model(self) -> OrderModel:
        """The model that stages subjects: a saved one if given, and else the study's."""
        self.needs_subjects()
        if self.subgroup != "all":
            self.say(
                "From here on only this subgroup's subjects are used"
                + ("." if self.saved else ", with their own order.")
            )
        return self.saved or self.fit()

    def named(self, biomarkers: list[str]) -> str:
        """Labels for a sentence."""
        labels = [self.labels[name] for name in biomarkers]
        return ", ".join(labels if len(labels) <= 20 else [*labels[:12], "...", *labels[-4:]])

    def cross_validations(self) -> dict[str, Folds]:
        """The same folds for each model, the study's first. Empty if that can't be done."""
        if self.saved:
            self.say(
                "The saved model was fitted elsewhere, so these stages are already out of sample."
            )
            return {}
        kinds = list(dict.fromkeys([self.study.model, "paper", "joint"]))
        if self.study.model == "paper" and len(self.X) * len(self.labels) > _BOTH_MODELS_UP_TO:
            self.skip(
                "On a cohort this large, the joint model is cross-validated "
                'only if model = "joint".'
            )
            kinds = ["paper"]
        options = {"n_folds": self.study.analysis.folds, "random_state": self.study.seed}
        try:
            return {
                kind: cross_validate(
                    self.cohort.model(kind), self.X, self.groups, self.members, **options
                )
                for kind in kinds
            }
        except InputError as error:
            self.skip(str(error))
            return {}

    def endpoint_table(
        self, tables: list[tuple[Endpoint, pd.DataFrame]], caption: str, name: str
    ) -> pd.DataFrame:
        """Show one table per endpoint. Conversions go to one file, and outcomes to another."""
        files: dict[str, dict[str, pd.DataFrame]] = {"baseline": {}, "outcome": {}}
        for endpoint, table in tables:
            if len(table):
                files["baseline" if endpoint.is_conversion else "outcome"][endpoint.name] = table
                self.show_table(table, f"{caption} {endpoint.title}.", report=True)
        joined = {
            key: pd.concat(parts, names=[key]).droplevel(1) for key, parts in files.items() if parts
        }
        for key, table in joined.items():
            self.write_table(table, f"tables/{'outcome_' * (key == 'outcome')}{name}.csv")
        return joined.get("baseline", pd.DataFrame())

    def order_table(self, model: OrderModel) -> pd.DataFrame:
        """The order with its intervals. For the model that stages, this also writes order.csv."""
        table = model.summary_.drop(columns="n_outlying").reset_index().set_index("position")
        table.insert(1, "label", table["biomarker"].map(self.labels))
        if model is self.saved or model.kind == self.study.model:
            self.write_table(table, "order.csv")
        return table.drop(columns="biomarker").rename(columns={"label": "biomarker"})

    def save_results(self) -> None:
        """Write order.csv, model.json, and stages.csv, the one file that holds subjects' rows."""
        self.order_table(self.model)
        self.model.save(self.folder / "model.json")
        if not (self.folder / ".gitignore").exists():
            write_text(self.folder / ".gitignore", "stages.csv\n")
        write_text(
            self.folder / "stages.csv", to_csv(self.cohort.stages(self.model, self.subgroup))
        )


def side_by_side(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Each model's cross-validated stage, then the logistic regression that they share."""
    rows = {f"stage, {kind} model": table.loc["stage"] for kind, table in tables.items()}
    rows["logistic regression"] = next(iter(tables.values())).loc["logistic regression"]
    return pd.DataFrame(rows).T.rename_axis("method").astype({"n": int})
