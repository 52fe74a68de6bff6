"""`ebm forecast`."""

import math
import sys
from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from ebmlib.batch.commands import stage, tell
from ebmlib.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ebmlib.study.new_rows import NewRows

HELP = "forecast each subject's biomarkers and risks, as CSV on standard output"
NO_PACE = (
    "The model saw no repeat visits, so it has no pace to forecast by. Fit the joint model on a "
    'study that has them, without fit_visit = "baseline".'
)


def add_arguments(parser: ArgumentParser) -> None:
    stage.add_arguments(parser)
    parser.add_argument(
        "--years", required=True, help="how long after each subject's last visit, such as 1,3"
    )


def _horizons(text: str) -> list[float]:
    try:
        years = sorted(set(map(float, text.split(","))))
    except ValueError:
        years = []
    if not years or not all(0 < each < math.inf for each in years):
        raise InputError(f"--years takes numbers above 0, such as 1,3 or 0.5, not {text!r}.")
    return years


def _forecasts(rows: NewRows, horizons: list[float]) -> pd.DataFrame:
    """A row for each subject and horizon. It is blank for a subject with no measurement."""
    import numpy as np
    import pandas as pd

    from ebmlib.joint.subjects import UNKNOWN, Schedule
    from ebmlib.models.forecasts import forecast
    from ebmlib.models.histories import Histories

    if not (learned := rows.learned).outlook:
        raise InputError(NO_PACE)
    past, values, _ = rows.history()
    last = past.drop_duplicates("person", keep="last")
    future = last.merge(pd.Series(horizons, name="ahead"), how="cross")
    future["years"] += future["ahead"]
    # A blank row asks about the future.
    line = pd.concat([past, future], ignore_index=True).sort_values(["person", "years"])
    table = values.reset_index(drop=True).reindex(line.index)
    years = line["years"] - line.groupby("person")["years"].transform("first")
    schedule = Schedule(line["person"].to_numpy(), years.to_numpy(), np.full(len(line), UNKNOWN))
    histories = Histories(np.arange(len(line)), schedule)
    found = forecast(learned.staging, learned.outlook, table, histories)

    columns = {
        f"{name}{ending}": found[part][name].map("{:.6g}".format).astype(float)
        for name in found["median"]
        for part, ending in (("median", ""), ("low", "_low"), ("high", "_high"))
    }
    columns |= {f"risk_{name}": own.round(3) for name, own in found.get("risk", {}).items()}
    measured = past["person"][~np.isnan(learned.staging.scaled(values)).all(axis=0)]
    results = pd.DataFrame(columns)[line["person"].isin(measured)]
    asked = line[["subject", "ahead"]].dropna().rename(columns={"ahead": "years"})
    return asked.join(results, rsuffix="_forecast")


def main(years: str, **options: Any) -> None:
    from ebmlib.files import to_csv

    horizons = _horizons(years)
    with stage.new_rows(**options) as rows:
        forecasts = _forecasts(rows, horizons)
    sys.stdout.write(to_csv(forecasts))
    if n_empty := forecasts.iloc[:, 2].isna().sum() // len(horizons):
        tell(f"{n_empty} subject(s) have no measurement, and so no forecast.")
