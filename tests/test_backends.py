"""Parallel work gives the same results under joblib's other backends."""

import joblib
import pytest

from ebmlib.parallel import run_all


@pytest.mark.parametrize("backend", ["multiprocessing", "loky", "threading", "sequential"])
def test_any_task_runs_in_order(backend):
    offset = 5
    with joblib.parallel_config(backend=backend):
        assert run_all(lambda item: item + offset, range(20), 2, "Sums") == list(range(5, 25))
