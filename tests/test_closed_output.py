"""A command does its job, and gives its true status, whether or not anyone reads its output."""

import os
import subprocess
import sys

import pytest

import ebmlib

EBM = [sys.executable, "-m", "ebmlib.batch.cli"]


def unread(folder, *arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        return subprocess.run([*EBM, *arguments], cwd=folder, stdout=pipe, stderr=pipe).returncode


def test_a_fit_is_saved_and_a_failure_still_fails(clinic, write_study, tmp_path):
    write_study(clinic, more="[analysis]\nresamples = 2\n")
    assert unread(tmp_path, "fit", "study.toml", "--out", "model.json") == 0
    assert ebmlib.load(tmp_path / "model.json").order_ == ["A", "B", "Tau"]
    assert unread(tmp_path, "init", "nowhere.csv") == 2


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize(("closing", "status"), [(">&-", 2), ("2>&-", 0)])
def test_results_need_an_output_but_messages_do_not(closing, status, tmp_path):
    command = ["sh", "-c", f'"$@" {closing}', "sh", *EBM, "notebooks", "mine"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == status and "Traceback" not in result.stderr
