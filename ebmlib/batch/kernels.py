"""Executing notebooks through papermill, several at once, with no kernel left behind."""

import logging
import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager


@dataclass
class Job:
    source: Path
    target: Path
    parameters: dict[str, str]
    failure: str = ""


def _manager(cores: int, scratch: str) -> type[AsyncKernelManager]:
    limits = ("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    environment = os.environ | dict.fromkeys(limits, str(cores)) | {"EBMLIB_NO_PROGRESS": "1"}

    class Manager(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # With no folders to search, "python3" is this interpreter, whatever the user installed.
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
            if os.name == "posix":  # private socket files: kernels can't race for a port
                self.transport, self.ip = "ipc", f"{tempfile.mkdtemp(dir=scratch)}/kernel"

        async def start_kernel(self, **options: Any) -> None:
            await super().start_kernel(**options, env=environment, stderr=subprocess.DEVNULL)

    return Manager


def _tidy(job: Job) -> None:
    """Remove the traces of a deliberate stop, and of the run's scratch folder."""
    notebook = nbformat.read(job.target, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [
                output
                for output in cell.outputs
                if (output.get("ename"), output.get("evalue")) != ("SystemExit", "0")
            ]
        if "injected-parameters" in cell.metadata.get("tags", []):
            cell.source = "\n".join(
                line for line in cell.source.splitlines() if not line.startswith("output_dir")
            )
        cell.metadata.pop("papermill", None)
    notebook.metadata.pop("papermill", None)
    nbformat.write(notebook, job.target)


def _execute(job: Job, manager: type[AsyncKernelManager]) -> None:
    job.target.parent.mkdir(parents=True, exist_ok=True)
    source, target = (
        str(path).replace("{", "{{").replace("}", "}}") for path in (job.source, job.target)
    )
    try:
        papermill.execute_notebook(
            source,
            target,
            job.parameters,
            kernel_name="python3",
            progress_bar=False,
            request_save_on_cell_execute=False,
            kernel_manager_class=manager,
            shutdown_kernel="immediate",
        )
    except papermill.PapermillExecutionError as error:
        job.failure = f"{error.ename} in cell {error.exec_count}: {error.evalue}"
    except Exception as error:  # a dead kernel or an unreadable notebook stops nothing else either
        job.failure = f"{type(error).__name__}: {error}"
    if job.target.exists():
        _tidy(job)


def execute_all(jobs: list[Job], cores: int, on_done: Callable[[], object]) -> None:
    """Run the jobs, noting each one's failure. The cores are shared out among the kernels."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    n_kernels, others = min(cores, len(jobs)), set(psutil.Process().children(recursive=True))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(n_kernels) as pool:
        manager = _manager(cores // n_kernels, scratch)
        futures = [pool.submit(_execute, job, manager) for job in jobs]
        try:
            for future in as_completed(futures):
                future.result()
                on_done()
        finally:
            running = {future for future in futures if not future.cancel()}
            while running:  # a worker may be just starting its kernel, so look again
                for kernel in set(psutil.Process().children(recursive=True)) - others:
                    with suppress(psutil.Error):
                        kernel.kill()
                running = wait(running, timeout=0.2).not_done
