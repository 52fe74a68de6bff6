"""Speed through the command line and the notebooks, each in fresh processes."""

import ast
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import cohorts
import nbformat
import pandas as pd
import psutil

import ebmlib
from ebmlib.batch.execution import Job, execute_all
from ebmlib.batch.runner import is_for_whole_cohort
from ebmlib.study import bundled

synthetic_adni = runpy.run_path(str(bundled.DATA / "synthetic-adni/build.py"))["synthetic_adni"]
EBM = str(Path(sys.executable).with_name("ebm"))
NOTEBOOKS = sorted(bundled.NOTEBOOKS.glob("*.ipynb"))
STEPS = """
import sys, time, warnings, ebmlib
warnings.simplefilter("ignore")
small = ebmlib.load_cohort()
small.model(sys.argv[3]).set_params(max_draws=10).fit(small.X, small.groups).stage(small.X)
if sys.argv[2] != "read":
    cohort = ebmlib.load_cohort(sys.argv[1])
if sys.argv[2] == "stage":
    model = ebmlib.load(sys.argv[1] + sys.argv[3])
start = time.perf_counter()
if sys.argv[2] == "read":
    ebmlib.load_cohort(sys.argv[1])
elif sys.argv[2] == "fit":
    cohort.fit(kind=sys.argv[3]).save(sys.argv[1] + sys.argv[3])
else:
    model.stage(cohort.values)
print(time.perf_counter() - start)
"""
PANDAS = """
import sys, time, pandas as pd
stages = pd.read_csv(sys.argv[2])
start = time.perf_counter()
pd.read_csv(sys.argv[1])
stages.to_csv(sys.argv[3], index=False)
print(time.perf_counter() - start)
"""


def measured(folder, *command, **environment):
    """Seconds, and the peak gigabytes of the process tree. Its output is left in stdout.txt."""
    peak, start = 0, time.perf_counter()
    with (folder / "stdout.txt").open("w") as out, (folder / "stderr.txt").open("w") as err:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            stdout=out,
            stderr=err,
            env=os.environ | environment,
        )
        waiter = threading.Thread(target=process.wait)
        waiter.start()
        while waiter.is_alive():
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                peak = max(
                    peak,
                    sum(each.memory_info().rss for each in [root, *root.children(recursive=True)]),
                )
            waiter.join(0.1)
    if process.returncode:
        raise RuntimeError((folder / "stderr.txt").read_text())
    return time.perf_counter() - start, peak / 1e9


def self_timed(folder, code, *arguments):
    peak = measured(folder, sys.executable, "-c", code, *arguments)[1]
    return float((folder / "stdout.txt").read_text()), peak


def scaling(seed, folder):
    text = (bundled.DATA / bundled.DEFAULT_STUDY / "study.toml").read_text(encoding="utf-8")
    text = text[: text.index("[subgroups.")] + text[text.index("[analysis]") :]
    for scale in (35, 350):
        synthetic_adni(seed, scale).to_csv(folder / f"{scale}.csv", index=False)
        (folder / f"{scale}.toml").write_text(
            text.replace("table.csv", f"{scale}.csv"), encoding="utf-8"
        )

    def step(*arguments):
        return lambda study: self_timed(folder, STEPS, study, *arguments)

    def notebook(path):
        return lambda study: measured(
            folder, sys.executable, "-m", "papermill", path, "out.ipynb", "-p", "study", study
        )

    tasks = {"reading": step("read", "paper")}
    for kind in ("paper", "joint"):
        tasks |= {f"{kind} fit": step("fit", kind), f"{kind} staging": step("stage", kind)}
    for name, task in (
        tasks | {f"notebook {path.stem[:2]}": notebook(path) for path in NOTEBOOKS[:8]}
    ).items():
        (small, small_peak), (large, large_peak) = task("35.toml"), task("350.toml")
        ratio = f"{large / small:.1f}x time, {large_peak / small_peak:.1f}x memory"
        yield (
            f"100,000 subjects: {name}",
            f"{large:.1f} s, {large_peak:.1f} GB",
            f"10,000: {small:.2f} s",
            ratio,
        )


def stage(seed, folder):
    rows = synthetic_adni(seed, 310).query("Month == 0").drop(columns="TrueStage").head(100_000)
    table = pd.concat([rows.assign(Subject=rows["Subject"] + f"-{copy}") for copy in range(10)])
    table.to_csv(folder / "million.csv", index=False)
    table.head(1).to_csv(folder / "one.csv", index=False)

    def median_seconds(*command):
        return statistics.median(measured(folder, *command)[0] for _ in range(7))

    imports = median_seconds(sys.executable, "-c", "import pandas, sklearn.base")
    beside = f"importing pandas and `sklearn.base`: {imports:.2f} s"
    for kind in ("paper", "joint"):
        ebmlib.load_cohort().fit(kind=kind).save(folder / "model.json")
        one = median_seconds(EBM, "stage", "model.json", "one.csv")
        yield (
            f"`ebm stage`, one row, {kind} model",
            f"{one:.2f} s",
            beside,
            f"{one / imports:.2f}x",
        )
        seconds, peak = measured(folder, EBM, "stage", "model.json", "million.csv")
        (folder / "stdout.txt").replace(folder / "stages.csv")
        plain = self_timed(folder, PANDAS, "million.csv", "stages.csv", "copy.csv")[0]
        yield (
            f"`ebm stage`, 1,000,000 rows, {kind} model",
            f"{seconds:.1f} s, {peak:.1f} GB",
            f"pandas, reading and writing: {plain:.1f} s",
            f"{seconds / plain:.1f}x",
        )
    shown = median_seconds(EBM, "--help")
    yield "`ebm --help`", f"{shown:.2f} s", beside, f"{shown / imports:.2f}x"


def only_imports(path, target):
    notebook = nbformat.read(path, as_version=4)
    statements = [
        node
        for cell in notebook.cells
        if cell.cell_type == "code"
        for node in ast.parse(cell.source).body
    ]
    imports = [
        ast.unparse(node) for node in statements if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    notebook.cells = [nbformat.v4.new_code_cell("\n".join(imports))]
    nbformat.write(notebook, target)
    return target


def run(_, folder):
    ebmlib.load_cohort().fit(kind="joint")  # so that everything is compiled
    seconds = measured(folder, EBM, "run")[0]
    sources = [
        only_imports(path, folder / path.name)
        for path in NOTEBOOKS
        for _ in range(1 if is_for_whole_cohort(path) else 4)
    ]
    jobs = [Job(source, folder / f"out{index}.ipynb", {}) for index, source in enumerate(sources)]
    start = time.perf_counter()
    execute_all(jobs, os.cpu_count(), lambda job: None, reuse=True)
    kernels = time.perf_counter() - start
    assert not any(job.failure for job in jobs)
    yield (
        "`ebm run`, the default study",
        f"{seconds:.0f} s",
        f"{len(jobs)} notebooks of imports alone, in kernels reused alike: {kernels:.0f} s",
        f"{seconds / kernels:.2f}x",
    )


def wide(seed, folder):
    cohort = cohorts.sporadic("gradual_correlated", 1129, seed, n_events=38)
    cohort.values.assign(DX=cohort.diagnosis).to_csv(folder / "wide.csv", index=False)
    draft = subprocess.check_output([EBM, "init", "wide.csv"], cwd=folder, text=True)
    for kind in ("paper", "joint"):
        (folder / "wide.toml").write_text(draft.replace('model = "joint"', f'model = "{kind}"'))
        fit, whole = (measured(folder, EBM, command, "wide.toml")[0] for command in ("fit", "run"))
        yield (
            f"1,129 x 38, {kind} model: `ebm fit`, and `ebm run`",
            f"{fit:.0f} s, and {whole:.0f} s",
            "",
            "",
        )


def first(_, folder):
    source = bundled.DATA / bundled.DEFAULT_STUDY
    shutil.copy(source / "table.csv", folder)
    for kind in ("paper", "joint"):
        study, text = folder / f"{kind}.toml", (source / "study.toml").read_text(encoding="utf-8")
        study.write_text(text.replace('model = "paper"', f'model = "{kind}"'), encoding="utf-8")
        cold, warm = (
            measured(folder, EBM, "fit", study, NUMBA_CACHE_DIR=str(folder / kind))[0]
            for _ in range(2)
        )
        yield (
            f"The first `ebm fit` after an install, {kind} model",
            f"{cold:.0f} s",
            f"the second: {warm:.1f} s",
            "",
        )
