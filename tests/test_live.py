"""Notebooks as a person runs them, in a kernel that takes input."""

import nbformat
from nbclient import NotebookClient


class LiveClient(NotebookClient):
    async def async_start_new_kernel_client(self):
        client = await super().async_start_new_kernel_client()
        client.allow_stdin = True
        return client


def run_all(sources, folder, client=LiveClient):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    client(notebook, kernel_name="python3", resources={"metadata": {"path": folder}}).execute()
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
