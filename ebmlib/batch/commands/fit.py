"""`ebm fit`."""

import warnings
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ebmlib.batch.commands import STUDY_HELP, tell
from ebmlib.errors import FitWarning, InputError

HELP = "check a study, fit it, print the order and save the model"


def _counted(counts: Any) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", help=STUDY_HELP)
    parser.add_argument(
        "--out", type=Path, metavar="MODEL", help="where to save the model, as JSON"
    )
    parser.add_argument(
        "--subgroup", default="all", metavar="NAME", help="learn the order in this subgroup"
    )


def main(study: str, out: Path | None, subgroup: str) -> None:
    from ebmlib.models.model_file import may_overwrite
    from ebmlib.study.loading import load_cohort

    if out and not may_overwrite(out):
        raise InputError(
            f"{out} exists and isn't a model file, so it is kept. Choose another --out."
        )
    cohort = load_cohort(study)
    settings, members = cohort.study, cohort.members(subgroup)
    if reason := cohort.too_small(subgroup):
        raise InputError(reason)
    stamp = " (synthetic data)" if settings.synthetic else ""
    counts = cohort.groups[members].value_counts().sort_index().rename(settings.group_name)
    missing = (~cohort.measured(cohort.X[members])).sum().rename(settings.label)
    print(f"{settings.name}{stamp}, subgroup {subgroup}")
    print(f"{members.sum()} subjects: {_counted(counts)}")
    if missing.any():
        print(f"Missing at baseline: {_counted(missing[missing > 0])}")
    exclusions = cohort.exclusions.rename_axis(None).to_string()
    print(*cohort.notes, f"\nExclusions{stamp}", exclusions, sep="\n", flush=True)

    with warnings.catch_warnings(action="ignore", category=FitWarning):
        model = cohort.fit(subgroup)
    order = model.summary_.join(model.diagnostics_)
    order["90% interval"] = [
        f"{row.position_low}-{row.position_high}" for row in order.itertuples()
    ]
    shown = order.rename(index=settings.label).reset_index().round({"rhat": 3}).astype({"ess": int})
    shown = shown[["position", "biomarker", "90% interval", "direction", "rhat", "ess"]]
    print(f"\nOrder, by the {model.kind} model{stamp}\n{shown.to_string(index=False)}", flush=True)
    tell(*(f"warning: {message}" for message in model.warnings_))
    if out:
        model.save(out)
    tell(f"Saved {out}" if out else "The model was not saved. Add --out model.json to keep it.")
