"""`ebm run`: check, execute every notebook for every subgroup, report, and publish."""

import os
import re
import shutil
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count

from ebmlib.batch import manual, scratch
from ebmlib.batch.commands import tell
from ebmlib.batch.execution import Job, execute_all
from ebmlib.batch.report import render
from ebmlib.batch.results import REPORT, Results
from ebmlib.errors import InputError
from ebmlib.files import checksum, folder_name
from ebmlib.models import sites
from ebmlib.models.kinds import load
from ebmlib.notebook import origin
from ebmlib.notebook.fits import FOLDS, cached_fit, fingerprint
from ebmlib.parallel import Bar
from ebmlib.study import bundled
from ebmlib.study.cohort import Cohort
from ebmlib.study.loading import load_cohort


def is_for_whole_cohort(source: Path) -> bool:
    """Whether a cell's tag says that this notebook isn't run for each subgroup."""
    return b'"whole-cohort"' in source.read_bytes()  # quotes within a cell's text are escaped


def _open(options: Namespace) -> Cohort:
    """Check the command's options and fill in their defaults. Add `saved` and `sources` to them."""
    if options.new_sites and not options.model_file:
        raise InputError("--new-sites adapts a saved model, so it needs --model.")
    options.saved = options.model_file and load(options.model_file)
    if options.new_sites:
        cohort = load_cohort(options.study, model=options.saved, new_sites=True)
        options.saved = options.saved.with_new_sites(cohort.X, cohort.groups)
    cohort = load_cohort(options.study, model=options.saved)
    options.subgroups = list(dict.fromkeys(options.subgroups or cohort.subgroups))
    for subgroup in options.subgroups:
        cohort.members(subgroup)  # which refuses an unknown one
    options.sources = sorted(options.notebooks.glob("[!.]*.ipynb"))
    if not options.sources:
        raise InputError(f"{options.notebooks} holds no notebooks. See `ebm notebooks`.")
    options.out = options.out or Path("results", folder_name(Path(options.study).stem))
    if options.out.exists() and not options.out.is_dir():
        raise InputError(f"{options.out} is a file, and --out needs a folder.")
    return cohort


def _jobs(options: Namespace, new: Path, model_file: Path | None) -> list[Job]:
    """Each notebook with each of its subgroups.

    Those that ask for no fit go first, and then those for the whole cohort, or the other cores
    would idle while they ran last. In a run without the whole cohort these get one subgroup, so
    that they can say why they skip.
    """
    shared = {"study": options.study, "output_dir": str(new)}
    shared |= {"model_file": str(model_file)} if model_file else {}
    whole = ["all"] if "all" in options.subgroups else options.subgroups[:1]
    jobs = []
    for source in sorted(options.sources, key=is_for_whole_cohort, reverse=True):
        needs_fit = bool(re.search(rb"analysis\.(model|fit)\b", source.read_bytes()))
        for name in whole if is_for_whole_cohort(source) else options.subgroups:
            target = new / folder_name(name) / "notebooks" / source.name
            jobs.append(Job(source, target, shared | {"subgroup": name}, waits=needs_fit))
    return sorted(jobs, key=lambda job: job.waits)


def _fit_ahead(cohort: Cohort, subgroups: list[str], new: Path) -> None:
    """Fit once, on all cores, the models that several notebooks would each fit."""
    for subgroup in subgroups:
        for kind in {"paper", cohort.study.model}:
            if not (cohort.too_small(subgroup) or cohort.too_small(subgroup, kind)):
                cached_fit(cohort, subgroup, cohort.model(kind), new)


def _execute(options: Namespace, cohort: Cohort, new: Path) -> list[str]:
    """Fill `new` with the notebooks and their results. Gives the paths of those that failed."""
    model_file, cores = options.model_file, options.cores or cpu_count()
    if options.new_sites:
        options.saved.save(model_file := new / ".cache" / "adapted.json")
    origin.claim(new, cohort, model_file)
    (new / FOLDS).mkdir(parents=True)
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)
    jobs, in_log = _jobs(options, new, model_file), not sys.stderr.isatty()

    def on_done(job: Job) -> None:
        title = f"{job.source.name} for subgroup {job.parameters['subgroup']}"
        bar.update()
        if in_log:
            tell(f"Ran {title}.")
        for kind, text in {"warning": job.stderr, "failed": job.failure}.items():
            if text:
                bar.write(f"{kind}: {title}: {text.strip()}", sys.stderr)

    fit_ahead = partial(_fit_ahead, cohort, [] if model_file else options.subgroups, new)
    with Bar(desc="Running", total=len(jobs), unit="notebook", disable=in_log) as bar:
        execute_all(jobs, cores, on_done, options.notebooks == bundled.NOTEBOOKS, fit_ahead)
    shutil.rmtree(new / ".cache", ignore_errors=True)
    (new / origin.MARKER).unlink()
    for folder in new.glob("*/notebooks"):
        manual.copy_beside(folder)
    return [job.target.relative_to(new).as_posix() for job in jobs if job.failure]


def main(**given: Any) -> int:
    """Gives the command's exit status."""
    options = Namespace(**given)
    cohort, model_file = _open(options), options.model_file
    notes = sites.new_site_notes(options.saved.recipes_) if model_file else []
    inputs = cohort.checksums | ({model_file: checksum(model_file)} if model_file else {})
    notebooks = {path.name: checksum(path) for path in options.sources}
    results = Results(
        options, cohort, fingerprint(cohort, inputs.get(model_file), notes, notebooks)
    )
    results.check()
    tell(*(f"warning: {note}" for note in notes or [sites.NONE_NEW] * options.new_sites))

    with scratch.workspace(options.out) as new:
        failed = _execute(options, cohort, new)
        if changed := [path for path, before in inputs.items() if checksum(path) != before]:
            raise InputError(f"{changed[0].name} changed during the run. Run it again.")
        report = partial(render, cohort, options.saved, notes, inputs)
        with scratch.lock(options.out):
            folder = results.publish(new, failed, report)
    print(f"{'Incomplete report' if failed else 'Report'}: {folder / REPORT}")
    return 1 if failed or folder != options.out else 0
