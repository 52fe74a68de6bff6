"""`ebm run`: check, execute every notebook for every subgroup, report, and publish."""

import json
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from joblib import cpu_count

from ebmlib.batch import manual, scratch
from ebmlib.batch.execution import Job, execute_all
from ebmlib.batch.report import render
from ebmlib.batch.results import REPORT, Results, Run
from ebmlib.errors import InputError
from ebmlib.files import checksum, folder_name, write_text
from ebmlib.models import sites
from ebmlib.models.base import OrderModel
from ebmlib.models.kinds import load
from ebmlib.notebook import origin
from ebmlib.notebook.fits import FOLDS, cached_fit, fingerprint
from ebmlib.parallel import bar_type
from ebmlib.study import bundled
from ebmlib.study.cohort import Cohort
from ebmlib.study.loading import load_cohort

WHOLE_COHORT = "whole-cohort"  # a cell's tag, for a notebook that isn't run for each subgroup


@dataclass
class Outcome:
    report: Path
    jobs: list[Job]
    set_aside: str | None = None  # why the results aren't where they were meant to go
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[str]:
        return [f"{job.title}: {job.failure}" for job in self.jobs if job.failure]


def _fit_ahead(cohort: Cohort, subgroups: list[str], new: Path) -> None:
    """Fit once, on all cores, the models that several notebooks would each fit."""
    for subgroup in subgroups:
        for kind in {"paper", cohort.study.model}:
            if not (cohort.too_small(subgroup) or cohort.too_small(subgroup, kind)):
                cached_fit(cohort, subgroup, cohort.model(kind), new)


def _saved_model(study: str, model_file: Path | None, new_sites: bool) -> OrderModel | None:
    if not model_file:
        if new_sites:
            raise InputError("--new-sites adapts a saved model, so it needs --model.")
        return None
    model = load(model_file)
    if not new_sites:
        return model
    cohort = load_cohort(study, model=model, new_sites=True)
    return model.with_new_sites(cohort.X, cohort.groups)


def is_for_whole_cohort(source: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):  # it will fail when it is run
        cells = json.loads(source.read_bytes())["cells"]
        return any(WHOLE_COHORT in dict(cell["metadata"]).get("tags", []) for cell in cells)
    return False


def _schedule(sources: list[Path], subgroups: list[str]) -> list[tuple[Path, str]]:
    """Each notebook with each of its subgroups.

    A notebook for the whole cohort goes first, or the other cores would idle while it ran last.
    In a run without the whole cohort it gets one subgroup, so that it can say why it skips.
    """
    once = list(filter(is_for_whole_cohort, sources))
    whole = "all" if "all" in subgroups else subgroups[0]
    return [(source, whole) for source in once] + [
        (source, name) for source in sources if source not in once for name in subgroups
    ]


def _execute(jobs: list[Job], cores: int, reuse: bool) -> None:
    """With a bar in a terminal, and with a line for each notebook in a log."""
    in_terminal = sys.stderr.isatty()
    with bar_type()(
        desc="Running", total=len(jobs), unit="notebook", disable=not in_terminal
    ) as bar:

        def on_done(job: Job) -> None:
            bar.update()
            if not in_terminal:
                sys.stderr.write(f"Ran {job.title}.\n")

        execute_all(jobs, cores, on_done, reuse)


def _publish(
    cohort: Cohort,
    run: Run,
    jobs: list[Job],
    new: Path,
    out: Path,
    model_file: Path | None,
    site_notes: list[str],
) -> Outcome:
    results = Results(out)  # another run may have finished in the meantime
    failed = [job.target.relative_to(new).as_posix() for job in jobs if job.failure]

    def write_report(kept: set[str]) -> None:
        homes = dict.fromkeys(kept, out) | dict.fromkeys(run.folders, new)
        folders = {name: folder_name(name) for name in cohort.subgroups}
        places = {name: homes[own] / own for name, own in folders.items() if own in homes}
        broken = failed + [path for path in results.failed if path.split("/")[0] in kept]
        write_text(new / REPORT, render(cohort, places, broken, model_file, site_notes))

    if results.would_worsen(failed):
        reason = "A notebook failed, so the earlier results stay as they were."
    else:
        try:
            write_report(results.intact(run))
            results.publish(new, run, failed)
            return Outcome(out / REPORT, jobs)
        except InputError as error:
            reason = str(error)
        except PermissionError as error:
            reason = (
                f"{error.filename} can't be replaced, perhaps since another program has it open. "
                "The earlier results stay as they were."
            )
    write_report(set())
    return Outcome(results.set_aside(new, run, failed) / REPORT, jobs, reason)


def run_study(
    study: str,
    out: Path,
    subgroups: list[str] | None,
    cores: int | None,
    model_file: Path | None,
    notebooks: Path,
    replace: bool = False,
    new_sites: bool = False,
) -> Outcome:
    model = _saved_model(study, model_file, new_sites)
    cohort = load_cohort(study, model=model)
    notes = sites.new_site_notes(model.recipes_) if model else []
    subgroups = list(dict.fromkeys(subgroups or cohort.subgroups))
    for subgroup in subgroups:
        cohort.members(subgroup)
    sources = sorted(notebooks.glob("[!.]*.ipynb"))
    if not sources:
        raise InputError(f"{notebooks} holds no notebooks. Copy them there with `ebm notebooks`.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out needs a folder.")
    saved = {model_file: checksum(model_file)} if model_file else {}
    inputs = cohort.checksums | saved
    run = Run(
        origin.origin(cohort, model_file, out),
        fingerprint(
            cohort, *saved.values(), notes, {path.name: checksum(path) for path in sources}
        ),
        [source.name for source in sources],
        [folder_name(name) for name in subgroups],
        [folder_name(name) for name in cohort.subgroups if name not in subgroups],
        replace,
    )
    scratch.clear_abandoned(out)
    earlier = Results(out)
    usual = ["order.csv", "stages.csv", "model.json", *(f"notebooks/{n}" for n in run.notebooks)]
    targets = [f"{folder}/{name}" for folder in run.folders for name in usual]
    earlier.check(run, [REPORT, *targets, *earlier.remade(run)])

    with scratch.workspace(out) as new:
        applied = model_file
        if model and new_sites:
            model.save(applied := new / ".cache" / "adapted.json")
        origin.claim(new, cohort, applied)
        (new / FOLDS).mkdir(parents=True)
        parameters = {"study": study, "output_dir": str(new)}
        parameters |= {"model_file": str(applied)} if applied else {}
        jobs = [
            Job(
                source,
                new / folder_name(name) / "notebooks" / source.name,
                parameters | {"subgroup": name},
            )
            for source, name in _schedule(sources, subgroups)
        ]
        cores = cores or cpu_count()
        if not model_file:
            os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)
            _fit_ahead(cohort, subgroups, new)
        _execute(jobs, cores, reuse=notebooks == bundled.NOTEBOOKS)
        shutil.rmtree(new / ".cache", ignore_errors=True)
        (new / origin.MARKER).unlink()
        if changed := [path for path, before in inputs.items() if checksum(path) != before]:
            raise InputError(
                f"{changed[0].name} changed during the run, so its "
                "results were dropped. Run it again."
            )
        for folder in run.folders:
            manual.copy_beside(new / folder / "notebooks")
        with scratch.lock(out):
            outcome = _publish(cohort, run, jobs, new, out, model_file, notes)
    outcome.notes = notes or ([sites.NONE_NEW] if new_sites else [])
    return outcome
