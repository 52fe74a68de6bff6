"""Notebooks as a person runs them, in a kernel that takes input."""

import subprocess
import sys
import threading

import nbformat
import papermill
import zmq.asyncio
from nbclient import NotebookClient
from running import write_notebooks

from ebmlib.batch.execution import Job, execute_all


class LiveClient(NotebookClient):
    async def async_start_new_kernel_client(self):
        client = await super().async_start_new_kernel_client()
        client.allow_stdin = True
        return client


def run_all(sources, folder):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    place = {"metadata": {"path": folder}}
    LiveClient(notebook, kernel_name="python3", resources=place, allow_errors=True).execute()
    return [cell.outputs for cell in notebook.cells]


def text(outputs):
    return "".join(
        "".join(each.get("text") or each.get("traceback") or each["data"].get("text/plain", ""))
        for each in outputs
    )


def test_after_a_stop_no_cell_runs_until_a_study_is_opened(tmp_path):
    def notebook(study):
        return [
            f"study = '{study}'",
            "import ebmlib\nanalysis = ebmlib.Analysis(study)",
            "try:\n    if study == 'csf': analysis.stop('No.')\nexcept Exception:\n    pass\n"
            "table = analysis.groups.value_counts().to_frame()",
            "analysis.write_table(table, 'counts.csv')\nprint(len(table))",
        ]

    slow = """
import time
from ebmlib.parallel import progress
with progress(None, "Converging", total=100) as bar:
    time.sleep(2.1)
    bar.update(10)
"""
    parameters, opening, _, saving = csf = notebook("csf")
    mistyped = ["study = 'pcb'", opening, saving]
    cells = [*csf, saving, *notebook("pbc"), *csf, saving, parameters, saving, *mistyped]
    *outputs, shown = run_all([*cells, *notebook("pbc"), slow], tmp_path)
    saved = [text(own) for cell, own in zip(cells, outputs, strict=False) if cell == saving]
    assert [own[:7] for own in saved] == ["Not run"] * 2 + ["3\n"] + ["Not run"] * 4
    assert text(outputs[2]) == "Skipped: No."
    assert text(outputs[-1]) == "3\n"
    assert [path.parts[-3] for path in tmp_path.rglob("counts.csv")] == ["pbc"]
    (error,) = (each for own in outputs for each in own if each.output_type == "error")
    assert len(error.traceback) == 1
    assert error.traceback[0].startswith("InputError: ") and "pcb" in error.traceback[0]
    *_, bar, cleared, _ = text(shown).split("\r")
    assert "10/100" in bar and cleared.isspace()
    assert {each.name for each in shown} == {"stdout"}  # Jupyter shows the other in red


def test_another_studys_variables_are_gone_once_its_cell_opens_a_new_one(tmp_path):
    opening = "import ebmlib\nanalysis = ebmlib.Analysis(study)"
    counting = "table = analysis.groups.value_counts().to_frame()"
    saving = "analysis.write_table(table, 'counts.csv')\nprint(table.sum().item())"
    loop = "for name in ['csf', 'pbc']:\n    other = ebmlib.Analysis(name)\n    kept += [other]"
    again = ["study = 'csf'", opening, counting, opening, saving]
    jump = ["study = 'pbc'", opening, saving]
    own = ["kept = []", loop, "mine = 1", loop, "print(len(kept), mine)"]
    outputs = run_all([*again, *jump, *own], tmp_path)
    assert text(outputs[4]) == "333\n"
    assert [output.ename for output in outputs[7]] == ["NameError"]
    assert [path.parts[-3] for path in tmp_path.rglob("counts.csv")] == ["csf"]
    assert text(outputs[-1]) == "4 1\n"


def test_sliders_have_units_and_directions_and_a_cells_warnings_are_not_red(tmp_path):
    sliders = """
import ebmlib, ipywidgets
from ebmlib.notebook import sliders
analysis, drawn = ebmlib.Analysis("synthetic-adni"), []
person = dict(analysis.X.median(numeric_only=True))
sliders.show(analysis, person, lambda ax, person, title: drawn.append(person))
"""
    move = """
made = ipywidgets.widgets.widget._instances.values()
cells = next(box.children for box in made if isinstance(box, ipywidgets.GridBox))
rows = list(zip(cells[::2], cells[1::2]))
label, slider = next(row for row in rows if "Hippocampus <" in row[0].value)
slider.value = 0.4
mmse = next(row[1] for row in rows if "MMSE <" in row[0].value)
print(mmse.min, mmse.max, mmse.step)
print(label.value, round(100 * drawn[-1]["Hippocampus"] / person["ICV"], 6))
"""
    warn = "import warnings; warnings.warn('Mind this.', ebmlib.FitWarning)"
    _, moved, warned = run_all([sliders, move, warn], tmp_path)
    assert "(% of ICV, lower is worse)" in text(moved)
    assert text(moved).startswith("0.0 30.0 1.0\n")
    assert text(moved).endswith(" 0.4\n")
    assert [output.output_type for output in warned] == ["display_data"]
    assert text(warned) == "Warning: Mind this."


def test_nbval_and_papermill_pass_a_stopped_notebook(tmp_path):
    opening = "import ebmlib\nanalysis = ebmlib.Analysis('csf')"
    write_notebooks(tmp_path, stops=[opening, "analysis.stop('No.')", "1 / 0"])
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "stops.ipynb"]
    assert "4 passed" in subprocess.check_output(command, cwd=tmp_path, text=True)
    done = papermill.execute_notebook(
        tmp_path / "stops.ipynb", None, kernel_name="python3", cwd=tmp_path, progress_bar=False
    )
    assert [text(cell.outputs) for cell in done.cells[-2:]] == ["Skipped: No.", ""]


def test_only_a_job_that_needs_it_waits_for_the_preparation(tmp_path):
    """Each side waits for the other's file, so a job that started at the wrong time would fail."""
    early, prepared = tmp_path / "early", tmp_path / "prepared"
    sources = {"a": f"open({str(early)!r}, 'w')", "b": f"open({str(prepared)!r})"}
    write_notebooks(tmp_path, **sources)
    jobs = [
        Job(tmp_path / f"{name}.ipynb", tmp_path / f"out/{name}.ipynb", {}, waits=name == "b")
        for name in sources
    ]
    done, started = threading.Event(), []

    def prepare():
        assert done.wait(60) and early.exists()
        prepared.touch()
        started.append(subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE))

    execute_all(jobs, 2, lambda job: done.set(), prepare=prepare)
    started[0].communicate(b"\n")
    assert started[0].returncode == 0  # it is no kernel, and so wasn't killed
    assert [job.failure for job in jobs] == ["", ""]


def test_a_reused_kernel_runs_the_notebook_after_a_stopped_one(tmp_path):
    stops = ["from ebmlib.notebook.stopping import stop\nstop()", "1 / 0"]
    write_notebooks(tmp_path, stops=stops, next=["print('ran')"])
    jobs = [
        Job(tmp_path / name, tmp_path / "out" / name, {"output_dir": str(tmp_path)})
        for name in ("stops.ipynb", "next.ipynb")
    ]
    execute_all(jobs, 1, on_done=lambda job: None, reuse=True)
    assert [job.failure for job in jobs] == ["", ""]
    assert text(nbformat.read(jobs[1].target, 4).cells[-1].outputs) == "ran\n"


def test_a_run_goes_on_when_a_reply_wakes_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr(zmq.asyncio.Socket, "_init_io_state", lambda *_: None)  # deaf to signals
    write_notebooks(tmp_path / "mine", only="print(6 * 7)")
    job = Job(*tmp_path.glob("mine/*.ipynb"), tmp_path / "out.ipynb", {})
    run = threading.Thread(target=execute_all, args=([job], 1, print), daemon=True)
    run.start()
    run.join(60)
    assert nbformat.read(job.target, 4).cells[-1].outputs[0].text == "42\n"
