"""The event-based model of disease progression (Young et al., Brain 2014)."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without scikit-learn or matplotlib.
_HOMES = {
    "Analysis": "notebook.analysis",
    "EventBasedModel": "model",
    "FitWarning": "errors",
    "InputError": "errors",
    "JointEventBasedModel": "model",
    "best_order": "ordering",
    "bootstrap": "resampling",
    "compare_models": "comparison",
    "compare_subgroups": "comparison",
    "cross_validate": "validation",
    "kendall_distance": "ordering",
    "load": "model",
    "load_cohort": "cohort.loading",
    "log_likelihood": "likelihood",
    "sample_orders": "mcmc",
    "toy_cohort": "toy",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ebmlib' has no attribute {name!r}")
    return getattr(import_module(f"ebmlib.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
