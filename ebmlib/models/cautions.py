"""What the reader of a fit should know."""

import numpy as np

from ebmlib.core.scaling import CONTROL, PATIENT, SEPARATION_Z
from ebmlib.errors import quoted
from ebmlib.joint.evidence import gains_clearly
from ebmlib.models.categories import small_sites
from ebmlib.models.learned import Estimate
from ebmlib.models.screening import usable
from ebmlib.models.training_table import TrainingTable
from ebmlib.readers.identity import MIN_SHARING

SMALL_GROUP = 15
MANY_MISFITS = 0.1
LEAST_AGREEMENT = 0.5  # the correlation between two halves' probabilities of a subtype
NO_ORDER = (
    "The data establish no order: one fits held-out subjects no better, beyond chance, than all "
    "biomarkers changing together. The order shown is only a best guess."
)
HIDDEN_SUBTYPES = (
    "The cohort fits no single order: two subtypes fit it clearly better, so the order shown may "
    'be a minority\'s, or a blend. Fit the joint model with subtypes set to "auto".'
)


def about_the_table(training: TrainingTable, separation: np.ndarray) -> list[str]:
    found, names = list(training.notes), np.array(training.names, object)
    for group, members in ((CONTROL, "controls"), (PATIENT, "patients")):
        count = np.logical_or.reduceat(training.groups == group, training.firsts).sum()
        if training.diagnosed and count < SMALL_GROUP:
            found.append(
                f"There are only {count} {members}, so take the order and stages as rough."
            )
    for name, count in training.n_wild.items():
        found.append(
            f"{name!r} has {count} outlying value(s), far apart from all its others. They count "
            "as missing. Check them for typing errors and codes."
        )
    if (weak := separation < SEPARATION_Z).any():
        does = "separate patients from controls" if training.diagnosed else "change with disease"
        found.append(
            f"The order says little about a biomarker that does not clearly {does}: "
            f"{quoted(names[weak])}."
        )
    if not training.diagnosed and any(recipe.adjust_for for recipe in training.recipes):
        found.append(
            "With no controls, adjustments are fitted on everyone, so they also take out any "
            "difference in disease that goes with those covariates."
        )
    found += usable(training.table, training.recipes, name_rows=False)[1]
    table, controls = training.table, training.groups == CONTROL
    if small := {name for own in training.recipes for name, _ in small_sites(own, table, controls)}:
        found.append(
            f"Some categories of {quoted(sorted(small))} have under {MIN_SHARING} controls. Those "
            "are like the other controls, so they get the average offset. Merge small categories."
        )
    if uneven := _unevenly_missing(training):
        found.append(
            f"Missing values depend on the diagnosis for {', '.join(uneven)}. The model assumes "
            "that a value is missing for reasons unrelated to what it would have been, so these "
            "events may be misplaced."
        )
    return found


def _unevenly_missing(training: TrainingTable) -> list[str]:
    """Biomarkers whose missing shares differ by 20 points between groups, and beyond chance."""
    from scipy.stats import chi2_contingency

    found, groups = [], training.groups[training.firsts]
    sizes = np.bincount(groups)
    for name, row in zip(training.names, training.values[:, training.firsts], strict=True):
        missing = np.bincount(groups, np.isnan(row))[sizes > 0]
        shares, counts = missing / sizes[sizes > 0], [missing, sizes[sizes > 0] - missing]
        if np.ptp(shares) >= 0.2 and chi2_contingency(counts).pvalue < 0.01 / len(training.names):
            found.append(f"{name!r} ({shares.max():.0%} against {shares.min():.0%})")
    return found


def hides_subtypes(evidence: np.ndarray | None) -> bool:
    """For a fit of one order: whether two were tried, and clearly won."""
    return evidence is not None and len(evidence) > 2 and gains_clearly(evidence, 2)


def shows_its_subtypes(evidence: np.ndarray | None, count: int) -> bool:
    """Whether `count` subtypes clearly beat fewer. One order claims none, and so passes."""
    return count == 1 or gains_clearly(evidence, count)


def about_the_fit(kind: str, estimate: Estimate) -> list[str]:
    found = [estimate.unconverged] if estimate.unconverged else []
    if not estimate.has_order:
        found.append(NO_ORDER)
    if len(estimate.orders) > 1:
        return found + _about_subtypes(estimate)
    if hides_subtypes(estimate.evidence):
        found.append(HIDDEN_SUBTYPES)
    elif estimate.misfit_share is not None and estimate.misfit_share >= MANY_MISFITS:
        found.append(
            f"Many subjects fit no single order: {estimate.misfit_share:.0%} clearly contradict "
            f"the {kind} model's. The cohort may hold several orders, and this one then blends "
            "them or describes only a part."
        )
    return found


def _about_subtypes(estimate: Estimate) -> list[str]:
    found, count = [], len(estimate.orders)
    assert estimate.agreement is not None and estimate.misfit_share is not None
    if not shows_its_subtypes(estimate.evidence, count):
        found.append(
            f"The data don't establish {count} subtypes: they don't fit held-out subjects clearly "
            "better than fewer do. A model finds as many as it is asked for, even in noise."
        )
    correlations = estimate.agreement[:, 1]
    if len(unsure := np.flatnonzero(correlations < LEAST_AGREEMENT)):
        figures = ", ".join(f"{each:.2f}" for each in correlations[unsure])
        found.append(
            f"Two random halves of the cohort don't agree on subtype "
            f"{', '.join(str(index + 1) for index in unsure)}: the probabilities that they give "
            f"to subjects correlate {figures}. Such a subtype may not replicate."
        )
    if estimate.misfit_share >= MANY_MISFITS:
        found.append(
            f"Many subjects fit none of the {count} subtypes: {estimate.misfit_share:.0%} clearly "
            "contradict them."
        )
    return found
