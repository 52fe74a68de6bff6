"""Costly fits, kept under a name made from the data, the settings and the code."""

import hashlib
import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ebmlib.errors import FitWarning, InputError
from ebmlib.evaluate.folds import Folds
from ebmlib.evaluate.unseen import study_folds
from ebmlib.files import replacing
from ebmlib.models.base import OrderModel
from ebmlib.models.kinds import load
from ebmlib.outcomes import thresholds
from ebmlib.study.cohort import Cohort

FOLDS = Path(".cache", "folds")


def fingerprint(cohort: Cohort, *more: object) -> str:
    digest = hashlib.sha256(repr((cohort.study.model_dump_json(), more)).encode())
    for table in (cohort.visits, cohort.values):
        digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
    for source in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def cached_fit(cohort: Cohort, subgroup: str, model: OrderModel, output_dir: Path) -> OrderModel:
    """`cohort.fit`, with its warnings left in `warnings_` for the caller to show."""
    name = fingerprint(
        cohort, subgroup, model.kind, cohort.fits_visits(model.kind), model.get_params()
    )
    path = output_dir / ".cache" / f"{name}.json"
    with suppress(InputError):
        return load(path)
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        model = cohort.fit(subgroup, model)
        model.keep_thresholds(thresholds(cohort, model, subgroup)).save(path)
    return model


def cached_folds(
    cohort: Cohort, kind: str, subgroup: str, at_baseline: bool, output_dir: Path
) -> Folds:
    """`study_folds`, which several notebooks need.

    Folds hold subjects' values, so they are kept only where `ebm run` will delete them.
    """
    name = fingerprint(cohort, subgroup, kind, cohort.fits_visits(kind), at_baseline)
    path = output_dir / FOLDS / f"{name}.npz"
    with suppress(FileNotFoundError), np.load(path) as file:
        kept = dict(file)
        biomarkers, orders, shares = json.loads(kept.pop("lists").item())
        lists = {"biomarkers": biomarkers, "orders": orders, "shares": [*map(np.array, shares)]}
        return Folds(index=cohort.X.index, **lists, **kept)
    folds = study_folds(cohort, kind, subgroup, at_baseline)
    if not path.parent.is_dir():
        return folds
    arrays: dict[str, Any] = {
        name: own for name, own in vars(folds).items() if isinstance(own, np.ndarray)
    }
    text = json.dumps([folds.biomarkers, folds.orders, [own.tolist() for own in folds.shares]])
    with replacing(path) as scratch:
        np.savez(scratch, lists=text, **arrays)
    return folds
