"""`ebm run`."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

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
        "--subgroup", action="append", metavar="NAME", help="only this one; may be repeated"
    )
    parser.add_argument(
        "--jobs", type=_at_least_one, metavar="N", help="cores to use; default: all"
    )
    parser.add_argument(
        "--model", type=Path, help="validate this saved model on the study, with no refit"
    )
    add_new_sites_option(parser)
    parser.add_argument(
        "--notebooks",
        type=Path,
        metavar="DIR",
        default=bundled.NOTEBOOKS,
        help="run your edited copies",
    )


def main(
    study: str,
    out: Path | None,
    subgroup: list[str] | None,
    jobs: int | None,
    model: Path | None,
    notebooks: Path,
    replace: bool,
    new_sites: bool,
) -> int:
    from ebmlib.batch.runner import run_study
    from ebmlib.files import folder_name

    out = out or Path("results", folder_name(Path(study).stem))
    outcome = run_study(study, out, subgroup, jobs, model, notebooks, replace, new_sites)
    tell(*(f"warning: {note}" for note in outcome.notes))
    tell(*(f"warning: {job.title}: {job.stderr.strip()}" for job in outcome.jobs if job.stderr))
    tell(*(f"failed: {failure}" for failure in outcome.failures))
    if outcome.set_aside:
        tell(f"{outcome.set_aside} This run is in {outcome.report.parent}.")
    print(f"{'Incomplete report' if outcome.failures else 'Report'}: {outcome.report}")
    return 1 if outcome.failures or outcome.set_aside else 0
