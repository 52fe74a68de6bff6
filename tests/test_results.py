"""What a run, or a notebook on its own, may replace."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from running import contents, ebm, write_notebooks

import ebmlib
from ebmlib.batch import results
from ebmlib.batch.commands import run as runner
from ebmlib.files import checksum

OUT = Path("results/study")
SAVING = """
import pathlib
pathlib.Path(output_dir, subgroup, "stages.csv").write_text(open(study).read())
if pathlib.Path("fail").exists():
    raise ValueError(open("fail").read())
"""
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="signals and resource limits")


@pytest.fixture
def study(clinic, write_study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_notebooks(tmp_path / "mine", only=SAVING)
    return write_study(clinic, more="[subgroups.older]\nAge = { at_least = 70 }\n")


@pytest.fixture
def no_kernels(monkeypatch):
    """Executes the notebooks' code here, where the kernel isn't the point."""

    def execute_all(jobs, cores, on_done, *_):
        for job in jobs:
            job.target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(job.source, job.target)
            try:
                exec(nbformat.read(job.source, 4).cells[1].source, dict(job.parameters))
            except ValueError as error:
                job.failure = str(error)
            on_done(job)

    monkeypatch.setattr(runner, "execute_all", execute_all)


def run(*arguments, study="study.toml"):
    return ebm("run", study, "--notebooks", "mine", "--jobs", 1, *arguments)


def edit(study, first_line):
    study.write_text(f"{first_line}\n{study.read_text()}")


@pytest.fixture
def before(study, no_kernels):
    """The results of a good run."""
    assert run().status == 0
    return contents(OUT)


def another_study(study):
    Path("b").mkdir()
    shutil.copy("visits.csv", "b")
    Path("b/study.toml").write_text("seed = 1\n" + study.read_text())
    return "b/study.toml", []


def another_table(study):
    Path("other.csv").write_text("\n".join(Path("visits.csv").read_text().splitlines()[:-1]))
    study.write_text(study.read_text().replace("visits.csv", "other.csv"))
    return study, []


def a_saved_model(study):
    ebmlib.load_cohort(study).fit().save("model.json")
    return study, ["--model", "model.json"]


def one_subgroup_with_new_settings(study):
    edit(study, "seed = 1")
    return study, ["--subgroup", "all"]


def other_notebooks(study):
    Path("mine/only.ipynb").rename("mine/another.ipynb")
    return study, []


@pytest.mark.parametrize(
    "other",
    [another_study, another_table, a_saved_model, one_subgroup_with_new_settings, other_notebooks],
)
@pytest.mark.filterwarnings("ignore:The data establish no order")
def test_other_results_are_replaced_only_when_asked(study, before, other):
    path, options = other(study)
    refused = run(*options, study=path)
    assert refused.status == 2
    assert "--replace" in refused.err
    assert contents(OUT) == before
    assert run(*options, "--out", "elsewhere", study=path).status == 0
    assert run(*options, "--replace", study=path).status == 0
    assert contents(OUT).keys() == contents(Path("elsewhere")).keys()
    assert contents(OUT) != before


def test_an_edited_study_replaces_its_own_results_even_after_a_move(study, before, monkeypatch):
    monkeypatch.chdir(shutil.copytree(".", study.parent.with_name(f"{study.parent.name}_moved")))
    Path("study.toml").write_text(study.read_text().replace("older", "elder"))
    assert run().status == 0
    assert "elder" in (OUT / "all/stages.csv").read_text()
    assert not (OUT / "older").exists()


def test_other_subgroups_outlive_an_edited_comment(study, before):
    edit(study, "# a comment")
    assert run("--subgroup", "all").status == 0
    assert (OUT / "older/stages.csv").read_bytes() == before["older/stages.csv"]
    assert "Subgroup older" in (OUT / "report.html").read_text(encoding="utf-8")
    assert "a comment" in (OUT / "all/stages.csv").read_text()


def test_the_bundled_notebooks_that_need_no_fit_start_before_it(study, monkeypatch):
    scheduled = []

    def execute_all(jobs, *_):
        scheduled.extend(jobs)
        raise KeyboardInterrupt

    monkeypatch.setattr(runner, "execute_all", execute_all)
    assert ebm("run", study).status == 130
    first = [(job.source.name[:2], job.waits) for job in scheduled[:5]]
    assert first == [("10", False), ("01", False), ("01", False), ("02", True), ("09", True)]
    assert len(scheduled) == 3 + 7 * 2


def test_a_users_files_are_never_replaced(before):
    (OUT / "all/notes.txt").write_text("mine")
    (OUT / "older/stages.csv").write_text("edited")
    assert "'older/stages.csv', which no run made" in run("--replace").err
    assert run("--subgroup", "all").status == 0
    assert (OUT / "all/notes.txt").read_text() == "mine"
    assert (OUT / "older/stages.csv").read_text() == "edited"
    assert (OUT / "older/notebooks/only.ipynb").exists()


@pytest.mark.parametrize("options", [[], ["--replace"], ["--subgroup", "all"]])
def test_a_failed_run_is_kept_beside_good_results_until_the_next(before, options):
    Path("fail").write_text("oops")
    for _ in range(2):
        result = run(*options)
        assert (result.status, result.out) == (
            1,
            f"Incomplete report: {OUT / 'failed.1/report.html'}\n",
        )
    assert before.items() < contents(OUT).items()
    Path("fail").unlink()
    assert run().status == 0
    assert not (OUT / "failed.1").exists()


@pytest.mark.parametrize("held", ["report.html", "older/stages.csv", ".ebm-run.json"])
def test_a_result_held_open_costs_neither_run(study, before, monkeypatch, held):
    def guarded(call):
        def as_on_windows(*paths, **options):
            if (OUT / held).resolve() in [Path(path).resolve() for path in paths]:
                raise PermissionError(13, "Used by another process", str(paths[0]))
            return call(*paths, **options)

        return as_on_windows

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    edit(study, "seed = 1")
    for number in (1, 2):
        result = run()
        assert result.status == 1
        assert "another program has it open" in result.err
        assert contents(OUT / f"new.{number}").keys() == before.keys()
    assert before.items() < contents(OUT).items()
    assert "seed = 1" in (OUT / "new.1/all/stages.csv").read_text()


def test_a_result_that_turns_unreadable_during_a_run_costs_neither_run(before, monkeypatch):
    def locked_once_a_run_has_begun(path):
        if path == OUT / "all/stages.csv" and list(OUT.glob(".unfinished-*")):
            raise PermissionError(13, "Used by another process", str(path))
        return checksum(path)

    monkeypatch.setattr(results, "checksum", locked_once_a_run_has_begun)
    assert run().status == 1
    assert contents(OUT / "new.1").keys() == before.keys()
    assert before.items() < contents(OUT).items()


@pytest.mark.parametrize("n_moves", [0, 3, 8])
def test_a_run_killed_as_it_moves_in_is_undone_by_the_next(study, before, monkeypatch, n_moves):
    """What is on the disk part of the way through is copied, as a kill would leave it."""
    rename, moves = os.rename, []

    def watched(source, target):
        if len(moves) == n_moves:
            shutil.copytree(OUT, "results/killed")
        moves.append(source)
        rename(source, target)

    edit(study, "seed = 1")
    monkeypatch.setattr(os, "rename", watched)
    assert run().status == 0
    monkeypatch.setattr(os, "rename", rename)
    assert run("--out", "results/killed", "--subgroup", "all").status == 2
    assert contents(Path("results/killed")) == before


def start_and_wait(started="started"):
    slow = SAVING + f"import time; open('{started}', 'w').close(); time.sleep(600)"
    write_notebooks(Path("slow"), only=slow)
    command = [sys.executable, "-m", "ebmlib.batch.cli", "run", "study.toml", "--jobs", "1"]
    process = subprocess.Popen(
        [*command, "--notebooks", "slow"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path(started).exists() and process.poll() is None:
        time.sleep(0.1)
    return process, psutil.Process(process.pid).children(recursive=True)


@posix_only
def test_ctrl_c_leaves_no_kernel_and_keeps_the_old_results(before):
    process, kernels = start_and_wait()
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 130
    assert kernels
    assert not any(kernel.is_running() for kernel in kernels)
    assert contents(OUT) == before


@posix_only
def test_a_killed_runs_folder_is_cleared_and_a_live_ones_is_not(before):
    process, kernels = start_and_wait()
    try:
        assert run().status == 0
        assert list(OUT.glob(".*/**/stages.csv"))
    finally:
        for each in [process, *kernels]:
            each.kill()
        process.wait()
    assert run().status == 0
    assert contents(OUT).keys() == before.keys()


def test_a_half_written_file_of_a_killed_process_is_cleared(study):
    killed = "import os, pathlib, ebmlib.files as files\n"
    killed += (
        "with files.replacing(pathlib.Path('m/model.json')) as path: path.touch(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    assert ebm("fit", study, "--out", "m/model.json").status == 0
    assert list(contents(Path("m"))) == ["model.json"]


@posix_only
def test_a_full_disk_gets_a_message_and_costs_nothing(before):
    import resource

    result = subprocess.run(
        [
            sys.executable,
            "-B",
            "-m",
            "ebmlib.batch.cli",
            "run",
            "study.toml",
            "--notebooks",
            "mine",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "File too large" in result.stderr
    assert "Traceback" not in result.stderr
    assert contents(OUT) == before


def test_a_lone_notebook_keeps_off_a_runs_results(study, before):
    with pytest.raises(ebmlib.InputError, match="the results of `ebm run`"):
        ebmlib.Analysis("study.toml", output_dir=str(OUT))
    assert contents(OUT) == before


@pytest.mark.parametrize("other", [another_study, a_saved_model])
@pytest.mark.filterwarnings("ignore:The data establish no order")
def test_a_lone_notebook_keeps_off_another_analysis(study, other):
    first = Path("results/notebooks/study")
    ebmlib.Analysis("study.toml").save_results()
    before = contents(first / "all")
    path, options = other(study)
    model_file = "".join(options[1:])
    with pytest.raises(ebmlib.InputError, match="Choose another output_dir"):
        ebmlib.Analysis(path, output_dir=first, model_file=model_file)
    for _ in range(2):
        ebmlib.Analysis(path, model_file=model_file).save_results()
    assert sorted(each.name for each in first.parent.iterdir()) == ["study", "study-2"]
    assert contents(first / "all") == before
    edit(study, "seed = 2")
    assert ebmlib.Analysis("study.toml").folder == first / "all"


def test_a_lone_notebook_keeps_off_files_of_unknown_origin(study):
    Path("out/all").mkdir(parents=True)
    Path("out/all/order.csv").touch()
    with pytest.raises(ebmlib.InputError, match="unknown origin"):
        ebmlib.Analysis("study.toml", output_dir="out")
