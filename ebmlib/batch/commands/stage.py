"""`ebm stage`, and with `years`, `ebm forecast`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ebmlib.batch.commands import tell
from ebmlib.errors import InputError, Problems
from ebmlib.files import to_csv
from ebmlib.models import forecasts, model_file, sites
from ebmlib.study.new_rows import read_new_rows


def _horizons(years: str) -> list[float]:
    with suppress(ValueError):
        horizons = sorted(set(map(float, years.split(","))))
        if all(0.001 <= each <= 1000 for each in horizons):  # from hours to past any follow-up
            return horizons
    raise InputError(f"--years takes numbers above 0, such as 1,3 or 0.5, not {years!r}.")


def main(
    model: Path,
    table: Path,
    trust_units: bool,
    new_sites: bool,
    control: list[str] | None,
    years: str | None = None,
    **reading: Any,
) -> None:
    horizons = [] if years is None else _horizons(years)
    if control and not new_sites:
        raise InputError("--control says whom --new-sites takes offsets from. Give both.")
    learned = model_file.read_model(model)
    if horizons and not learned.outlook:
        raise InputError(forecasts.NO_PACE)
    controls = (control or sites.control_labels(learned)) if new_sites else None
    rows = read_new_rows(learned, table, not trust_units, controls, **reading)
    with Problems(table.name).fatal():
        result = rows.forecasts(horizons) if horizons else rows.stages()
    notes = rows.notes + [f"when the model was fitted: {text}" for text in learned.warnings]
    if learned.synthetic:
        notes += ["this model was fitted to synthetic data, and says nothing about real people."]
    tell(*(f"warning: {note}" for note in notes))
    sys.stdout.write(to_csv(result))
    if horizons and (count := result.iloc[:, 2].isna().sum() // len(horizons)):
        tell(f"{count} subject(s) have no measurement, and so no forecast.")
    if not horizons and (count := result["stage"].isna().sum()):
        tell(f"{count} row(s) have no measurement to go by, and so no stage.")
