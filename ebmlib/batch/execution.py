"""Executing notebooks through papermill, several at once, with no kernel left behind."""

import logging
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
import psutil
import zmq
from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from ebmlib.batch import manual
from ebmlib.files import write_text

_WITHHELD = "The message was shown by `ebm run`. It isn't kept, as it may quote a subject's values."
_MAX_SOCKET_BYTES = 100  # a Unix socket's path holds 104 to 108, and Jupyter adds a suffix
_LIMITS = ["LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
# The next notebook in this kernel starts afresh, even if the last one stopped early.
# What outlives the wipe is the libraries, which the garbage collector need not search again.
_WIPE = """
import ebmlib.notebook.stopping as stopping; stopping.resume(); get_ipython().reset()
import gc; gc.collect(); gc.freeze(); del gc
"""
# At its usual pace, the collector slows imports and the saving of figures.
_ON_START = "--IPKernelApp.exec_lines=__import__('gc').set_threshold(100_000)"


@dataclass
class Job:
    source: Path
    target: Path
    parameters: dict[str, str]
    waits: bool = True  # until the run has prepared what its notebooks share
    failure: str = ""
    stderr: str = ""


class Client(AsyncKernelClient):
    """Once in a long while, ZeroMQ fails to signal a reply, and a run would wait for ever."""

    async def is_alive(self) -> bool:
        """This is asked every second. Reading a socket's state wakes whatever waits on it."""
        for channel in (self.shell_channel, self.iopub_channel):
            channel.socket.get(zmq.EVENTS)
        return await super().is_alive()


class Kernel(AsyncKernelManager):
    """A kernel of this very interpreter, limited to its share of the cores."""

    def __init__(self, cores: int, scratch: str) -> None:
        # With no folders to search, "python3" is this interpreter, whatever the user installed.
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self.client_factory = Client
        # Private socket files where they can be had, so that kernels can't race for a port.
        sockets = f"{tempfile.mkdtemp(dir=scratch)}/kernel"
        if os.name == "posix" and len(os.fsencode(sockets)) <= _MAX_SOCKET_BYTES:
            self.transport, self.ip = "ipc", sockets
        self.connection_file = f"{sockets}.json"
        # A kernel is killed, and so can't clear up its own temporary files.
        self.environment = os.environ | dict.fromkeys(_LIMITS, str(cores)) | {"TMPDIR": scratch}
        self.last_client: Any = None

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        options["extra_arguments"] = [*options["extra_arguments"], _ON_START]
        await super().start_kernel(**options, env=self.environment, stderr=subprocess.DEVNULL)

    def client(self, **options: Any) -> Any:
        self.last_client = super().client(**options)
        return self.last_client

    def release(self, keep: bool) -> None:
        """After a notebook: wipe the kernel's names for the next one, or else end it."""
        if keep:
            run_sync(self.last_client.execute_interactive)(_WIPE, silent=True, timeout=20)
        if self.last_client:
            self.last_client.stop_channels()
            self.last_client = None
        if self.has_kernel and not keep:
            run_sync(self.shutdown_kernel)(now=True)


def _tidy(job: Job) -> None:
    """Take out what may quote a subject's values, and the traces of the run's hidden folder."""
    notebook = nbformat.read(job.target, as_version=4)
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            if output.get("name") == "stderr":
                job.stderr += output.text
                cell.outputs.remove(output)
            elif output.output_type == "error":
                output.update(evalue=_WITHHELD, traceback=[f"{output.ename}: {_WITHHELD}"])
        if cell.cell_type == "markdown":
            cell.source = manual.relinked(cell.source)
        elif "injected-parameters" in cell.metadata.tags:
            # A model that was adapted in that folder ends up as the subgroup's model.json.
            cell.source = re.sub(r"\noutput_dir = .*", "", cell.source)
            cell.source = re.sub(r'".*\.cache\W+adapted\.json"', '"../model.json"', cell.source)
        cell.metadata.pop("papermill", None)
    notebook.metadata.pop("papermill", None)
    write_text(job.target, nbformat.writes(notebook))


def _execute(job: Job, kernel: Kernel) -> None:
    job.target.parent.mkdir(parents=True, exist_ok=True)
    # papermill would fill in a name in braces.
    paths = [re.sub("([{}])", r"\1\1", str(path)) for path in (job.source, job.target)]
    quiet = {"progress_bar": False, "request_save_on_cell_execute": False}
    try:
        papermill.execute_notebook(
            *paths, job.parameters, kernel_name="python3", km=kernel, **quiet
        )
    except papermill.PapermillExecutionError as error:
        job.failure = f"{error.ename} in cell {error.exec_count}: {error.evalue}"
    except Exception as error:  # a dead kernel or an unreadable notebook stops nothing else either
        job.failure = f"{type(error).__name__}: {error}"
    try:
        _tidy(job)
    except (OSError, ValueError) as error:  # never written, or cut short by a full disk
        job.target.unlink(missing_ok=True)
        job.failure = job.failure or f"{type(error).__name__}: {error}"


def _kill_kernels(scratch: str) -> None:
    """Those whose connection file is in `scratch`, with any process that they have started."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if Path(scratch).name in " ".join(child.cmdline()):
                for process in [child, *child.children(recursive=True)]:
                    process.kill()


def execute_all(
    jobs: list[Job],
    cores: int,
    on_done: Callable[[Job], object],
    reuse: bool = False,
    prepare: Callable[[], object] = lambda: None,
) -> None:
    """Run the jobs, noting each one's failure. The cores are shared out among the kernels.

    `prepare` is called here, while one kernel runs the first jobs, if they needn't wait for it.
    After an install both have code to compile, which each process does on one core.

    With `reuse`, a kernel is wiped and keeps its imports, which cost more than most analyses.
    That is only for notebooks known to leave no other state behind.
    """
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    n_kernels, waiting = min(cores, len(jobs)), iter(jobs)
    prepared, ended = threading.Event(), threading.Event()

    def work(scratch: str, starts_early: bool) -> None:
        kernel = Kernel(cores // n_kernels, scratch)
        if not starts_early:
            prepared.wait()
        for job in waiting:
            if job.waits:
                prepared.wait()
            if ended.is_set():
                break
            _execute(job, kernel)
            kernel.release(keep=reuse and not job.failure)
            kernel = kernel if kernel.has_kernel else Kernel(cores // n_kernels, scratch)
            if not ended.is_set():  # or else it was killed, and didn't fail
                on_done(job)
        kernel.release(keep=False)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(n_kernels) as pool:
        running = {pool.submit(work, scratch, n == 0 and cores > 1) for n in range(n_kernels)}
        try:
            prepare()
            prepared.set()
            for worker in as_completed(running):
                worker.result()
        finally:
            ended.set()
            prepared.set()
            while running:  # a worker may be just starting its kernel, so look again
                _kill_kernels(scratch)
                running = wait(running, timeout=0.2).not_done
