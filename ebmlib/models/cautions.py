"""What the reader of a fit should know."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from ebmlib.core.scaling import CONTROL, INTERMEDIATE, PATIENT, SEPARATION_Z
from ebmlib.errors import quoted
from ebmlib.joint.evidence import gains_clearly
from ebmlib.models.inputs import MIN_GROUP, count_people, folded
from ebmlib.models.learned import Estimate
from ebmlib.models.screening import usable
from ebmlib.models.training_table import TrainingTable
from ebmlib.readers.identity import MIN_SHARING

SMALL_GROUP = 15  # under which a group's SD is uncertain by a fifth or more
MANY_MISFITS = 0.1  # twice the share that could clearly contradict a true order by chance
LEAST_AGREEMENT = 0.5  # halfway from none to a perfect correlation between two halves' subtypes
NO_ORDER = (
    "The data establish no order: one fits held-out subjects no better, beyond chance, than all "
    "biomarkers changing together. The order shown is only a best guess."
)
HIDDEN_SUBTYPES = (
    "The cohort fits no single order: two subtypes fit it clearly better, so the order shown may "
    'be a minority\'s, or a blend. Fit the joint model with subtypes set to "auto".'
)


def _about_diagnoses(training: TrainingTable) -> Iterator[str]:
    groups, subject, firsts = training.groups, training.visits.subject, training.firsts
    # One other label is the intermediate group. More, or a rare one, may be mistyped.
    between = training.visits.diagnoses == INTERMEDIATE
    others = count_people(folded(training.labels[between]), subject[between]).sort_index()
    if len(others) > 1 or (others < MIN_GROUP).any():
        shown = others.groupby(others.index.where(others >= MIN_SHARING, "rare labels")).sum()
        found = ", ".join(f"{quoted([label])} ({count})" for label, count in shown.items())
        yield f"These diagnoses count as intermediate: {found}. Check them for typing errors."
    for group, members in ((CONTROL, "controls"), (PATIENT, "patients")):
        if (count := len(set(subject[groups == group]))) < SMALL_GROUP:
            yield f"There are only {count} {members}, so take the order and stages as rough."
    # The missing shares must differ by 20 points between groups, and beyond chance.
    by_group = pd.DataFrame(np.isnan(training.values[:, firsts].T)).groupby(groups[firsts])
    missing, sizes, uneven = by_group.sum().to_numpy().T, by_group.size().to_numpy(), []
    for name, own, shares in zip(training.names, missing, missing / sizes, strict=True):
        if np.ptp(shares) >= 0.2 and chi2_contingency([own, sizes - own])[1] < 0.01 / len(missing):
            uneven.append(f"{name!r} ({shares.max():.0%} against {shares.min():.0%})")
    if uneven:
        yield (
            f"Missing values depend on the diagnosis for {', '.join(uneven)}. These events may be "
            "misplaced, if a value is missing because of what it would have been."
        )


def about_the_table(training: TrainingTable, separation: np.ndarray) -> list[str]:
    found = training.notes + usable(training.table, training.recipes, name_rows=False)[1]
    found += [
        f"{name!r} has {count} outlying value(s), far apart from all its others. They count as "
        "missing. Check them for typing errors and codes."
        for name, count in training.n_wild.items()
    ]
    does = "separate patients from controls" if training.diagnosed else "change with disease"
    doubts = {
        f"does not clearly {does}": abs(separation) < SEPARATION_Z,
        "clearly moves against its stated direction": separation <= -SEPARATION_Z,
    }
    for doubt, markers in doubts.items():
        if names := quoted(np.array(training.names, object)[markers]):
            found += [f"The order says little about a biomarker that {doubt}: {names}."]
    if training.diagnosed:
        found += _about_diagnoses(training)
    elif any(recipe.adjust_for for recipe in training.recipes):
        found += ["With no controls, adjustments rest on everyone, and may remove disease effects."]
    return found


def hides_subtypes(evidence: np.ndarray | None) -> bool:
    """For a fit of one order: whether two were tried, and clearly won."""
    return evidence is not None and len(evidence) > 2 and gains_clearly(evidence, 2)


def shows_its_subtypes(evidence: np.ndarray | None, count: int) -> bool:
    """Whether `count` subtypes clearly beat fewer. One order claims none, and so passes."""
    return count == 1 or gains_clearly(evidence, count)


def about_the_fit(kind: str, fit: Estimate) -> Iterator[str]:
    count = len(fit.subtypes)
    if not fit.converged:
        name, key = ("R-hat", "rhat") if kind == "paper" else ("error", "monte_carlo_error")
        worst = max(max(course.diagnostics[key]) for course in fit.subtypes)
        yield (
            f"The {kind} model's fit reached its cap without converging ({name} {worst:.3f}, in "
            "diagnostics_). Take the uncertainty as rough, or raise max_draws."
        )
    if not fit.has_order:
        yield NO_ORDER
    if not shows_its_subtypes(fit.evidence, count):
        yield (
            f"The data don't establish {count} subtypes: they don't fit held-out subjects clearly "
            "better than fewer do. A model finds as many as it is asked for, even in noise."
        )
    for number, (_, alike) in enumerate([] if fit.agreement is None else fit.agreement, 1):
        if alike < LEAST_AGREEMENT:
            yield (
                f"Two random halves of the cohort don't agree on subtype {number}: the "
                f"probabilities that they give to subjects correlate {alike:.2f}."
            )
    if count == 1 and hides_subtypes(fit.evidence):
        yield HIDDEN_SUBTYPES
    elif (fit.misfit_share or 0) >= MANY_MISFITS:
        orders = "no single order" if count == 1 else f"none of the {count} subtypes"
        yield (
            f"Many subjects fit {orders}: {fit.misfit_share:.0%} clearly contradict the {kind} "
            "model. The cohort may hold more orders, which the model then blends or leaves out."
        )
