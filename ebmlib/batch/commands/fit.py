"""`ebm fit`."""

import textwrap
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from ebmlib import outcomes
from ebmlib.batch.commands import tell
from ebmlib.errors import FitWarning, InputError
from ebmlib.evaluate.unseen import with_thresholds
from ebmlib.models.model_file import may_overwrite
from ebmlib.models.subtype import Subtype
from ebmlib.notebook import per_subtype, verdict
from ebmlib.notebook.describing import fitted_visit_name, fitted_visits, missing_by_group
from ebmlib.plots.labels import event_labels
from ebmlib.study.cohort import Cohort
from ebmlib.study.loading import load_cohort

_COLUMNS = ["position", "biomarker", "90% interval", "direction", "years"]


def _show(title: str, table: pd.DataFrame, **options: Any) -> None:
    print(f"\n{title}\n{table.to_string(na_rep='', **options)}")


def _describe(cohort: Cohort, subgroup: str, stamp: str) -> None:
    members = cohort.members(subgroup)
    counts = cohort.groups[members].value_counts().sort_index().rename(cohort.study.group_name)
    sizes = ", ".join(f"{count} {name}" for name, count in counts.items())
    sizes += ", by their worst diagnosis" if cohort.sees_later_visits("paper") else ""
    print(f"{cohort.study.name}{stamp}, subgroup {subgroup}")
    print(f"{members.sum()} subjects{f': {sizes}' if cohort.diagnosed else ''}")
    if cohort.fits_visits():
        n_visits = cohort.fit_arguments(None, subgroup)["subset"].sum()
        print(f"Fitted on all {n_visits} of their visits.")
    elif cohort.sees_later_visits():
        print(textwrap.fill(fitted_visits(cohort, members), 100))
    if (incomplete := ~cohort.measured(cohort.X[members]).all().to_numpy()).any():
        missing = missing_by_group(cohort, members)[incomplete]
        _show(f"Missing at {fitted_visit_name(cohort)}{stamp}", missing)
    for note in cohort.notes:
        print(note)
    _show(f"Exclusions{stamp}", cohort.exclusions, index_names=False)
    if followed := outcomes.endpoints(cohort, subgroup):
        _show(f"Follow-up{stamp}", outcomes.follow_up_counts(followed))


def _order_table(subtype: Subtype) -> pd.DataFrame:
    order, years = subtype.summary_, subtype.years_.dropna()
    order["90% interval"] = order.apply("{0.position_low}-{0.position_high}".format, axis=1)
    for event, own in years.iterrows():
        order.loc[event, "years"] = "{:.1f} ({:.1f} to {:.1f})".format(*own)
    return order.reset_index().filter(_COLUMNS)


def main(study: str, out: Path | None, subgroup: str) -> None:
    if out and not may_overwrite(out):
        raise InputError(f"{out} isn't a model file, so it is kept. Choose another --out.")
    cohort = load_cohort(study)
    if reason := cohort.too_small(subgroup):
        raise InputError(reason)
    _describe(cohort, subgroup, stamp := " (synthetic data)" if cohort.study.synthetic else "")
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # they are told below
        model = cohort.fit(subgroup)
        if out:
            with_thresholds(cohort, model, subgroup).save(out)

    labels, by = event_labels(model), f"by the {model.kind} model{stamp}"
    for sentence in verdict.verdict(model, labels, cohort.study.selectors(subgroup)):
        print(f"\n{textwrap.fill(sentence, 100)}")
    if len(model.evidence_) > 2:
        title = f"Held-out log-likelihood per visit, by number of orders{stamp}"
        _show(title, model.evidence_.round(3).reset_index(), index=False)
    if len(model.subtypes_) > 1:
        title = f"Subtypes, with 90% intervals and the agreement of two random halves, {by}"
        _show(title, per_subtype.shares(model).round(2).reset_index(), index=False)
    for title, subtype in per_subtype.titled(model, "Order").items():
        _show(f"{title}, {by}", _order_table(subtype).replace({"biomarker": labels}), index=False)
    tell(*(f"warning: {message}" for message in model.warnings_))
    tell(f"Saved {out}" if out else "The model was not saved. Add --out model.json to keep it.")
