"""Costly fits, kept under a name made from the data, the settings and the code."""

import hashlib
import warnings
from contextlib import suppress
from pathlib import Path

import pandas as pd

from ebmlib.errors import FitWarning, InputError
from ebmlib.models.base import OrderModel
from ebmlib.models.kinds import load
from ebmlib.outcomes import thresholds
from ebmlib.study.cohort import Cohort


def fingerprint(cohort: Cohort, *more: object) -> str:
    digest = hashlib.sha256(repr((cohort.study.model_dump_json(), more)).encode())
    for table in (cohort.visits, cohort.values):
        digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
    for source in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def cached_fit(cohort: Cohort, subgroup: str, model: OrderModel, output_dir: Path) -> OrderModel:
    """`cohort.fit`, with its warnings left in `warnings_` for the caller to show."""
    name = fingerprint(cohort, subgroup, model.kind, model.get_params())
    path = output_dir / ".cache" / f"{name}.json"
    with suppress(InputError):
        return load(path)
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        model = cohort.fit(subgroup, model)
    model.keep_thresholds(thresholds(cohort, model, subgroup)).save(path)
    return model
