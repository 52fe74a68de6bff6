"""Seeds, parallel work and progress bars."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

Seed = int | np.random.Generator | np.random.RandomState | None
Item = TypeVar("Item")
Result = TypeVar("Result")


def draw_seed(random_state: Seed) -> int:
    """One integer from which every task derives its own stream, whichever worker runs it."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**63))


def progress(items: Iterable[Item] | None, label: str, show: bool = True, **options: Any) -> Any:
    """A bar in a terminal or in Jupyter, once the work has taken two seconds."""
    if not show:
        return items
    from tqdm.auto import tqdm

    ipython = sys.modules.get("IPython")
    watched = sys.stderr.isatty() or (ipython and ipython.get_ipython())
    hidden = not watched or "EBMLIB_NO_PROGRESS" in os.environ
    return tqdm(items, desc=label, delay=2, leave=False, disable=hidden, **options)


def run_all(
    task: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None, label: str = ""
) -> list[Result]:
    """`task` on each item, in order: on threads, unless joblib is set to another backend."""
    results: Iterable[Result]
    if n_jobs == 1:
        results = map(task, items)
    else:
        from joblib import Parallel, delayed

        pool = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
        results = pool(delayed(task)(item) for item in items)
    return list(progress(results, label, show=bool(label), total=len(items)))
