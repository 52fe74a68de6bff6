"""Added value and calibration, in words that go no further than the intervals."""

from collections import Counter

import pandas as pd

from ebmlib.evaluate.added_value import ALONE, BEST, MEAN, PROGRESS, Forecasts
from ebmlib.evaluate.calibration import EVERYONE
from ebmlib.notebook.findings.prediction import cause_specific, caveat, listed, unadjusted
from ebmlib.notebook.findings.stages import with_interval
from ebmlib.outcomes import Endpoint
from ebmlib.study.settings import Study


def _judged(row: pd.Series, name: str, above: str, unclear: str, below: str) -> str:
    if row[f"{name}_low"] > 0:
        return above
    return below if row[f"{name}_high"] < 0 else unclear


def _best(study: Study, chosen: list[str]) -> str:
    name, count = Counter(chosen).most_common(1)[0]
    return f"the best single biomarker ({study.label(name)} in {count} of {len(chosen)} folds)"


def added_value(study: Study, forecasts: Forecasts, table: pd.DataFrame) -> str:
    """`table` is from `forecasts.added_value`."""
    endpoint, rows = forecasts.endpoint, table.set_index("predictors")
    own, names = rows.loc[PROGRESS], forecasts.covariates
    if names:
        verb = _judged(own, "gain", "improves on", "isn't shown to improve on", "worsens")
        base = listed(names) if len(names) <= 6 else "the covariates"
    else:
        verb = _judged(own, "gain", "beats", "isn't shown to beat", "does worse than")
        base = "chance, there being no covariates"
    rivals = [
        _judged(
            rows.loc[row],
            "lead_of_progress",
            "better than",
            "not clearly different from",
            "worse than",
        )
        + f" {name}"
        for row, name in ((BEST, _best(study, forecasts.chosen)), (MEAN, "the mean z-score"))
    ]
    return (
        f"{endpoint.title}: progress {verb} {base}, taking the cross-validated "
        f"{cause_specific(endpoint)}concordance from {rows.at[ALONE, 'concordance']:.2f} to "
        f"{own['concordance']:.2f}, a change of {with_interval(own, 'gain', '+.3f')}; it is "
        f"{rivals[0]}, and {rivals[1]}, from {own['n_events']:.0f} events in {own['n']:.0f} "
        f"subjects{unadjusted(study, endpoint)}{caveat(study)}."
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
