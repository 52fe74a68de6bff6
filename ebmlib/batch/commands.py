"""What each subcommand does. Results go to standard output, and all else to standard error."""

import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

from ebmlib.errors import FitWarning, InputError, Problems, quoted
from ebmlib.study import bundled


def _tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def _counted(counts: Any) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def run(
    study: str,
    out: Path | None,
    subgroup: list[str] | None,
    jobs: int | None,
    model: Path | None,
    notebooks: Path,
) -> int:
    from ebmlib.batch.runner import run_study
    from ebmlib.files import folder_name

    out = out or Path("results", folder_name(Path(study).stem))
    failures = run_study(study, out, subgroup, jobs, model, notebooks)
    _tell(*(f"failed: {failure}" for failure in failures))
    print(f"{'Incomplete report' if failures else 'Report'}: {out / 'report.html'}")
    return 1 if failures else 0


def init(table: Path, **reading: Any) -> None:
    from ebmlib.readers.visits import Layout
    from ebmlib.study.draft import draft_study

    with Problems(table.name).fatal():
        print(draft_study(table, Layout({}, **reading)), end="")


def fit(study: str, out: Path | None, subgroup: str) -> None:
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
    _tell(*(f"warning: {message}" for message in model.warnings_))
    if out:
        model.save(out)
    _tell(f"Saved {out}" if out else "The model was not saved. Add --out model.json to keep it.")


def stage(model: Path, table: Path, trust_units: bool, **reading: Any) -> None:
    from ebmlib.files import to_csv
    from ebmlib.models.model_file import read_model
    from ebmlib.readers.cells import limit_notes
    from ebmlib.study.new_rows import stage_file

    learned = read_model(model)
    stages, visits = stage_file(learned, table, not trust_units, **reading)
    sys.stdout.write(to_csv(stages))
    _tell(*limit_notes(visits.n_limits))
    if n_empty := stages["stage"].isna().sum():
        _tell(f"{n_empty} row(s) have no measurement, and so no stage.")
    if learned.synthetic:
        _tell(
            "warning: this model was fitted to synthetic data. Its "
            "stages say nothing about real people."
        )


def notebooks(folder: Path) -> None:
    sources = sorted(bundled.NOTEBOOKS.glob("*.ipynb"))
    if present := [source.name for source in sources if (folder / source.name).exists()]:
        raise InputError(f"{folder} already holds {quoted(present)}. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        shutil.copyfile(source, folder / source.name)
    print(f"Copied {len(sources)} notebooks. Run them with: ebm run STUDY --notebooks {folder}")
