"""`ebm run`: check, execute every notebook for every subgroup, report, and publish."""

import os
import shutil
import tempfile
from pathlib import Path

from joblib import cpu_count
from tqdm import tqdm

from ebmlib.batch.execution import Job, execute_all
from ebmlib.batch.report import render
from ebmlib.batch.results import REPORT, Results
from ebmlib.errors import InputError
from ebmlib.files import checksum, folder_name, write_text
from ebmlib.models.kinds import load
from ebmlib.notebook.fits import cached_fit, fingerprint
from ebmlib.study import bundled
from ebmlib.study.cohort import Cohort
from ebmlib.study.loading import load_cohort


def _fit_ahead(cohort: Cohort, subgroups: list[str], scratch: Path, bar: tqdm) -> None:
    """Fit once, on all cores, the models that several notebooks would each fit."""
    bar.set_description("Fitting")
    for subgroup in subgroups:
        for kind in () if cohort.too_small(subgroup) else {"paper", cohort.study.model}:
            cached_fit(cohort, subgroup, cohort.model(kind), scratch)


def run_study(
    study: str,
    out: Path,
    subgroups: list[str] | None,
    cores: int | None,
    model_file: Path | None,
    notebooks: Path,
) -> list[str]:
    """Write the results to `out`, and give a line for each notebook that failed."""
    cohort = load_cohort(study, model=load(model_file) if model_file else None)
    subgroups = list(dict.fromkeys(subgroups or cohort.subgroups))
    for subgroup in subgroups:
        cohort.members(subgroup)
    sources = sorted(notebooks.glob("[!.]*.ipynb"))
    if not sources:
        raise InputError(f"{notebooks} holds no notebooks. Copy them there with `ebm notebooks`.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out needs a folder.")
    folders = {subgroup: folder_name(subgroup) for subgroup in cohort.subgroups}
    usual = ["order.csv", "stages.csv", "model.json"]
    usual += [f"notebooks/{source.name}" for source in sources]
    earlier = Results(out)
    targets = {name for name in earlier.made if name.split("/")[0] in map(folders.get, subgroups)}
    targets |= {f"{folders[subgroup]}/{name}" for subgroup in subgroups for name in usual}
    earlier.check([REPORT, *sorted(targets)])
    inputs = cohort.checksums | ({model_file: checksum(model_file)} if model_file else {})
    identity = fingerprint(cohort, list(inputs.values()), [checksum(source) for source in sources])

    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out) as scratch_name:
        scratch = Path(scratch_name).resolve()
        parameters = {"study": study, "output_dir": str(scratch)} | (
            {"model_file": str(model_file)} if model_file else {}
        )
        jobs = [
            Job(
                source,
                scratch / folders[subgroup] / "notebooks" / source.name,
                parameters | {"subgroup": subgroup},
            )
            for source in sources
            for subgroup in subgroups
        ]
        cores = cores or cpu_count()
        with tqdm(total=len(jobs), unit="notebook", mininterval=1) as bar:
            if not model_file:
                os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)
                _fit_ahead(cohort, subgroups, scratch, bar)
            bar.set_description("Running")
            execute_all(jobs, cores, bar.update, reuse=notebooks == bundled.NOTEBOOKS)
        shutil.rmtree(scratch / ".cache", ignore_errors=True)
        if changed := [path for path, before in inputs.items() if checksum(path) != before]:
            raise InputError(
                f"{changed[0].name} changed during the run, so its "
                "results were dropped. Run it again."
            )

        failed = [job for job in jobs if job.failure]
        results = Results(out)  # another run may have finished in the meantime
        kept = [
            name for name in results.reusable(identity) if name not in map(folders.get, subgroups)
        ]
        places = {
            subgroup: (scratch if subgroup in subgroups else out) / name
            for subgroup, name in folders.items()
            if subgroup in subgroups or name in kept
        }
        # An error's text may quote a subject's values, so the report only names the notebook.
        names = [f"{job.source.name} for subgroup {job.parameters['subgroup']}" for job in failed]
        write_text(scratch / REPORT, render(cohort, places, names, inputs, model_file))
        broken = {job.parameters["subgroup"] for job in failed}
        results.publish(
            scratch, identity, [folders[name] for name in subgroups if name not in broken], kept
        )
    return [f"{name}: {job.failure}" for name, job in zip(names, failed, strict=True)]
