"""Notebooks as a person runs them, in a kernel that takes input."""

import subprocess
import sys

import nbformat
from nbclient import NotebookClient
from running import write_notebooks


class LiveClient(NotebookClient):
    async def async_start_new_kernel_client(self):
        client = await super().async_start_new_kernel_client()
        client.allow_stdin = True
        return client


def run_all(sources, folder):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    LiveClient(notebook, kernel_name="python3", resources={"metadata": {"path": folder}}).execute()
    return [cell.outputs for cell in notebook.cells]


def text(outputs):
    return "".join(each.get("text") or each["data"].get("text/plain", "") for each in outputs)


def test_a_stopped_notebook_shows_no_error_and_can_be_run_again(tmp_path):
    def notebook(study):
        return [
            f"study = '{study}'",
            "import ebmlib\nanalysis = ebmlib.Analysis(study)",
            "try:\n    if study == 'csf': analysis.stop('No.')\nexcept Exception:\n    pass\n"
            "print(1)",
            "print('later')",
            "print('last')",
        ]

    slow = """
import time
from ebmlib.parallel import progress
with progress(None, "Converging", total=100) as bar:
    time.sleep(2.1)
    bar.update(10)
    print(bar.fp.handle is not None)
"""
    cells = [*notebook("csf"), *notebook("pbc"), *notebook("csf"), "print('last')", slow]
    outputs = run_all(cells, tmp_path)
    texts = list(map(text, outputs))
    for stopped in (texts[:5], texts[10:15]):
        assert stopped[2] == "Skipped: No."
        assert all(later.startswith("Not run") for later in stopped[3:])
    assert texts[7:10] == ["1\n", "later\n", "last\n"]
    assert texts[15] == "last\n"
    assert texts[16] == "True\n"  # the line was shown, and has gone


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
rows = [box.children for box in made if isinstance(box, ipywidgets.HBox)]
label, slider = next(row for row in rows if "Hippocampus <" in row[0].value)
slider.value = 0.4
print(label.value, round(100 * drawn[-1]["Hippocampus"] / person["ICV"], 6))
"""
    warn = "import warnings; warnings.warn('Mind this.', ebmlib.FitWarning)"
    _, moved, warned = run_all([sliders, move, warn], tmp_path)
    assert "(% of ICV, lower is worse)" in text(moved)
    assert text(moved).endswith(" 0.4\n")
    assert [output.output_type for output in warned] == ["display_data"]
    assert text(warned) == "Warning: Mind this."


def test_nbval_passes_a_stopped_notebook(tmp_path):
    opening = "import ebmlib\nanalysis = ebmlib.Analysis('csf')"
    write_notebooks(tmp_path, stops=[opening, "analysis.stop('No.')", "1 / 0"])
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "stops.ipynb"]
    assert "4 passed" in subprocess.check_output(command, cwd=tmp_path, text=True)
