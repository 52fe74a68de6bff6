"""Cross-validating a study's models on the same folds."""

from pathlib import Path

from ebmlib.errors import InputError
from ebmlib.evaluate.folds import Folds
from ebmlib.notebook.fits import cached_folds
from ebmlib.notebook.page import Page
from ebmlib.study.cohort import Cohort

_BOTH_MODELS_UP_TO = 20_000  # subjects times biomarkers


def cross_validations(
    page: Page, cohort: Cohort, subgroup: str, saved: bool, at_baseline: bool, output_dir: Path
) -> dict[str, Folds]:
    study = cohort.study
    if saved:
        page.say("Nothing is cross-validated, since the saved model is not fitted again.")
        return {}
    kinds = list(dict.fromkeys([study.model, "paper", "joint"]))
    if study.model == "paper" and len(cohort.X) * len(study.biomarkers) > _BOTH_MODELS_UP_TO:
        page.skip(
            'On a cohort this large, the joint model is cross-validated only if model = "joint".'
        )
        kinds = ["paper"]
    try:
        return {
            kind: cached_folds(cohort, kind, subgroup, at_baseline, output_dir) for kind in kinds
        }
    except InputError as error:
        page.skip(str(error))
        return {}
