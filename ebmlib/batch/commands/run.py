"""`ebm run`."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from ebmlib.batch.commands import STUDY_HELP, add_new_sites_option, tell
from ebmlib.study import bundled

HELP = "run the notebooks on the cohort and its subgroups, and write a report"


def _at_least_one(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise ArgumentTypeError("give a whole number of at least 1")
    return int(text)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", default=bundled.DEFAULT_STUDY, help=STUDY_HELP)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: results/<study>")
    parser.add_argument(
        "--replace", action="store_true", help="replace other results that a run left in --out"
    )
    parser.add_argument(
        "--subgroup", action="append", dest="subgroups", metavar="NAME", help="may be repeated"
    )
    parser.add_argument(
        "--jobs", type=_at_least_one, dest="cores", metavar="N", help="cores to use; default: all"
    )
    parser.add_argument(
        "--model", type=Path, dest="model_file", help="validate this saved model, with no refit"
    )
    add_new_sites_option(parser)
    parser.add_argument(
        "--notebooks",
        type=Path,
        metavar="DIR",
        default=bundled.NOTEBOOKS,
        help="run your edited copies",
    )


def main(study: str, out: Path | None, **options: Any) -> int:
    from ebmlib.batch.runner import run_study
    from ebmlib.files import folder_name

    out = out or Path("results", folder_name(Path(study).stem))
    outcome = run_study(study, out, **options)
    tell(*(f"warning: {note}" for note in outcome.notes))
    tell(*(f"warning: {job.title}: {job.stderr.strip()}" for job in outcome.jobs if job.stderr))
    tell(*(f"failed: {failure}" for failure in outcome.failures))
    if outcome.set_aside:
        tell(f"{outcome.set_aside} This run is in {outcome.report.parent}.")
    print(f"{'Incomplete report' if outcome.failures else 'Report'}: {outcome.report}")
    return 1 if outcome.failures or outcome.set_aside else 0
