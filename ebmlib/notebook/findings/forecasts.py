"""Added value and calibration, in words that go no further than the intervals."""

from statistics import mode

import pandas as pd

from ebmlib.evaluate.added_value import ALONE, BEST, PROGRESS, Forecasts
from ebmlib.evaluate.calibration import EVERYONE
from ebmlib.notebook.findings.prediction import cause_specific, caveat, listed, unadjusted
from ebmlib.notebook.findings.stages import with_interval
from ebmlib.outcomes import Endpoint
from ebmlib.study.settings import Study


def _judged(row: pd.Series, name: str, above: str, unclear: str, below: str) -> str:
    if row[f"{name}_low"] > 0:
        return above
    return below if row[f"{name}_high"] < 0 else unclear


def added_value(study: Study, forecasts: Forecasts, table: pd.DataFrame) -> str:
    """`table` is from `forecasts.added_value`, and has the figures that this leaves out."""
    endpoint, rows, names = forecasts.endpoint, table.set_index("predictors"), forecasts.covariates
    verb = _judged(
        rows.loc[PROGRESS], "gain", "improves on", "isn't shown to improve on", "worsens"
    )
    base = "the covariates" if len(names) > 6 else listed(names or ["chance"])
    lead = ("better than", "not clearly different from", "worse than")
    return (
        f"{endpoint.title}: progress {verb} {base} (cross-validated {cause_specific(endpoint)}"
        f"concordance {rows.at[PROGRESS, 'concordance']:.2f} against "
        f"{rows.at[ALONE, 'concordance']:.2f}{unadjusted(study, endpoint)}), and is "
        f"{_judged(rows.loc[BEST], 'lead_of_progress', *lead)} the best single biomarker "
        f"({study.label(mode(forecasts.chosen))} most often){caveat(study)}."
    )


def calibration(study: Study, endpoint: Endpoint, table: pd.DataFrame) -> str:
    """`table` is from `calibration.calibration`."""
    rows = table.set_index("risk_group")
    everyone, groups = rows.loc[EVERYONE], rows.drop(EVERYONE).dropna()
    off = (groups["predicted"] < groups["observed_low"]) | (
        groups["predicted"] > groups["observed_high"]
    )
    observed = with_interval(everyone, "observed", ".0%")
    what = "risk" if endpoint.competed is None else "cumulative incidence"
    deaths = ""
    if endpoint.competed is None and (
        endpoint.is_conversion or endpoint.name == study.onset_outcome
    ):
        deaths = "; both are too high if people die first, as no competing event is named"
    return (
        f"{endpoint.title}: by {everyone['months']:g} months, the {what} predicted out of fold "
        f"averages {everyone['predicted']:.0%}, against {observed} "
        f"observed, and lies outside the observed interval in {off.sum()} of {len(groups)} risk "
        f"groups; that rests on {everyone['n_events']:.0f} events, and doesn't show that the "
        f"risks hold in another cohort{deaths}{caveat(study)}."
    )
