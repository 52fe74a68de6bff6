"""Staging a table of new patients with a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ebmlib.errors import Problems
from ebmlib.models.learned import Learned
from ebmlib.models.units import check_ranges
from ebmlib.readers.visits import Layout, Visits, fill_constants, read_visits, stage_table


def _layout(learned: Learned) -> Layout:
    if learned.source:
        return learned.source.layout
    numeric = dict(learned.ranges)
    kinds = {str(name): "number" if name in numeric else "category" for name in learned.columns}
    usual = {role: role for role in ("subject", "months", "diagnosis") if role not in kinds}
    return Layout(kinds, **usual)  # type: ignore[arg-type]


def _adni_table(learned: Learned, folder: Path) -> pd.DataFrame:
    from ebmlib.readers.adni.download import Download
    from ebmlib.readers.adni.joining import read_download
    from ebmlib.study.settings import Adni

    saved = learned.source.adni if learned.source else None
    options = Adni(folder=str(folder), **saved or {}).options
    return read_download(Download(folder), options, learned.columns)[0]


def stage_file(
    learned: Learned, path: Path, check_units: bool = True, **options: Any
) -> tuple[pd.DataFrame, Visits]:
    """The rows of stages.csv, and the table as read. `options` override the study's for reading."""
    layout = replace(_layout(learned), **{key: value for key, value in options.items() if value})
    problems = Problems(path.name)
    usual = {str(name): outline for name, outline in learned.ranges if check_units}
    with problems.fatal():
        source = _adni_table(learned, path) if path.is_dir() else path
        visits = read_visits(source, layout, problems, list(layout.kinds), dict(usual))
    problems.check()
    with problems.fatal():
        fill_constants(visits, [name for name in layout.kinds if name not in learned.names])
        table = visits.values[list(map(str, learned.columns))].set_axis(learned.columns, axis=1)
        if check_units:
            check_ranges(table, learned.ranges, however_few=True)
        stages = learned.staging.stages(table, n_jobs=-1)
    return stage_table(visits.about, stages), visits
