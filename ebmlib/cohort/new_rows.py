"""Staging a table of new patients with a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ebmlib.cohort.visits import Layout, Visits, fill_constants, read_visits, stage_table
from ebmlib.errors import Problems
from ebmlib.fitted import Fitted


def _layout(fitted: Fitted) -> Layout:
    if fitted.study:
        return Layout(**fitted.study["layout"])
    numeric = dict(fitted.ranges)
    kinds = {str(name): "number" if name in numeric else "category" for name in fitted.columns}
    usual = {role: role for role in ("subject", "months", "diagnosis") if role not in kinds}
    return Layout(kinds, **usual)  # type: ignore[arg-type]


def _adni_table(fitted: Fitted, folder: Path) -> pd.DataFrame:
    from ebmlib.cohort.adni import COLUMNS, read_download
    from ebmlib.cohort.adni_files import Download
    from ebmlib.cohort.study import Adni

    options = Adni(folder=str(folder), **(fitted.study or {}).get("adni") or {})
    extras = [name for name in fitted.columns if name not in COLUMNS]
    return read_download(Download(folder), options, extras)[0]


def stage_file(
    fitted: Fitted, path: Path, check_units: bool = True, **options: Any
) -> tuple[pd.DataFrame, Visits]:
    """The rows of stages.csv, and the table as read. `options` override the study's for reading."""
    layout = replace(_layout(fitted), **{key: value for key, value in options.items() if value})
    problems = Problems(path.name)
    usual = {str(name): outline for name, outline in fitted.ranges if check_units}
    with problems.fatal():
        source = _adni_table(fitted, path) if path.is_dir() else path
        visits = read_visits(source, layout, problems, list(layout.kinds), dict(usual))
    problems.check()
    with problems.fatal():
        fill_constants(visits, [name for name in layout.kinds if name not in fitted.names])
        table = visits.values[list(map(str, fitted.columns))].set_axis(fitted.columns, axis=1)
        if check_units:
            fitted.check_units(table, however_few=True)
        stages = fitted.staging.stages(fitted.staging.preprocess(table), n_jobs=-1)
    return stage_table(visits.about, stages), visits
