"""One resample: who is drawn, and the mode of the posterior for them."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebmlib.core.scaling import CONTROL, PATIENT, Scaled, moments
from ebmlib.joint import starts
from ebmlib.joint.design import RATING, Design, without_ratings
from ebmlib.joint.optimiser import optimise
from ebmlib.joint.parameters import TRANSFORM, Parameters, split
from ebmlib.joint.posterior import WEIGHT, Problem, sorted_sources
from ebmlib.joint.priors import Prior, anchor, new_prior, randomised
from ebmlib.joint.scaling import thirds
from ebmlib.joint.states import States, latent_states
from ebmlib.joint.subjects import Schedule, Subjects, Visits, lay_out, lay_out_visits
from ebmlib.joint.ties import Intervals, are_correlated, find_intervals

# The first resamples are fitted with more care. They are kept to stage people, and compare numbers
# of orders, so that six judge each subject.
N_KEPT = 12
MAX_ITERATIONS = 400  # several times what a fit usually takes
# What a few iterations must gain. Resamples differ from each other by far more than any of these.
_TOLERANCE = 0.3
_ROUGH_TOLERANCE = 1.5  # a resample that stages nobody gives only its order, and can end sooner
_FINE_TOLERANCE = 0.15  # years, unlike an order, show where an optimisation stopped short
_MANY_BIOMARKERS = 20  # past these, the gain is judged for each
# In smaller subsamples, their bias would pass for a finding at the whole cohort's precision. With
# at most 20 of them to a split, 60 resamples count everyone three times.
_CASES_PER_SUBSAMPLE, _MOST_SUBSAMPLES = 5000, 20


@dataclass(frozen=True)
class Pool:
    """All that resamples are drawn from, and the model that is fitted to them."""

    intervals: Intervals
    groups: np.ndarray  # each row's. A subject's group is that of their first row.
    guides: np.ndarray  # the same, or where there are no diagnoses, the group that a row looks like
    schedule: Schedule | None  # without one, each row is a subject
    parts: list[np.ndarray]  # the first rows of the subgroup, then of any others
    design: Design
    correlated: bool
    as_measured: Pool | None  # where there are ratings: the same data, with none counted as one
    at_once: bool = False
    # Ratings as measurements get the freest fit of one order, or a subtype would mend its faults.
    is_free: bool = False
    # Each biomarker's transform in a first fit. A rough fit would take a long tail for an event.
    transforms: np.ndarray | float = 0.0

    @cached_property
    def prior(self) -> Prior:
        prior = new_prior(self.design, self.correlated, repeats=self.schedule is not None)
        diagnosed = (self.groups == CONTROL).any()
        if self.correlated and diagnosed and not (self.schedule or self.is_free):
            controls, patients = (
                moments(self.intervals.values[:, self.groups == group])[0]
                for group in (CONTROL, PATIENT)
            )
            anchor(prior, self.design, patients - controls)
        return prior

    @cached_property
    def states(self) -> States:
        return latent_states(self.design, self.schedule and np.unique(self.schedule.years))

    @cached_property
    def severity(self) -> np.ndarray:
        """Each row's mean value. The likelihood is quicker with the rows in this order."""
        return moments(self.intervals.values.T)[0]

    @cached_property
    def n_cases(self) -> int:
        """The subgroup's subjects who are ever more than a control."""
        rows = self.visits_of(self.parts[0])
        rows = rows[self.groups[rows] != CONTROL]
        return len(np.unique(self.schedule.subject[rows]) if self.schedule else rows)

    @cached_property
    def n_subsamples(self) -> int:
        """Into which the cohort is split: halves, unless it is very large."""
        return int(np.clip(self.n_cases // _CASES_PER_SUBSAMPLE // 2 * 2, 2, _MOST_SUBSAMPLES))

    def visits_of(self, firsts: np.ndarray) -> np.ndarray:
        """All rows of the subjects who have these first rows."""
        if self.schedule is None:
            return firsts
        return np.flatnonzero(np.isin(self.schedule.subject, self.schedule.subject[firsts]))

    def lay_out(self, rows: np.ndarray, values: np.ndarray) -> tuple[Subjects, Visits | None]:
        schedule = self.schedule and self.schedule.take(rows)
        visits = schedule and lay_out_visits(schedule, self.states.years[:: self.states.size])
        return lay_out(self.design, values, self.groups[rows], schedule), visits

    def with_orders(self, count: int) -> Pool:
        """The same with `count` subtypes. With none, all biomarkers change at once."""
        design = self.design._replace(n_subtypes=max(count, 1))
        return replace(self, design=design, at_once=count == 0)


class Resample(NamedTuple):
    fit: Parameters
    converged: bool
    drawn: np.ndarray  # the subgroup's first rows


def new_pool(
    scaled: Scaled,
    design: Design,
    groups: np.ndarray,
    subset: np.ndarray,
    schedule: Schedule | None = None,
) -> Pool:
    first = True if schedule is None else schedule.is_first
    parts = [np.flatnonzero(mask & first) for mask in (subset, ~subset) if mask.any()]
    rated, as_measured = design.kinds == RATING, None
    correlated = are_correlated(scaled.values[~rated][:, (groups == groups.min()) & first])
    if rated.any():
        plain = without_ratings(design, repeats=schedule is not None)
        as_measured = replace(new_pool(scaled, plain, groups, subset, schedule), is_free=True)
    design, schedule = design._replace(n_parts=len(parts)), schedule and schedule.binned()
    guides = groups if (groups == CONTROL).any() else thirds(scaled.values)
    intervals = find_intervals(scaled, rated)
    pool = Pool(intervals, groups, guides, schedule, parts, design, correlated, as_measured)
    halves = [fit_resample(pool, 0, index).fit.markers[:, TRANSFORM] for index in range(2)]
    return replace(pool, transforms=np.mean(halves, axis=0))


def _subsamples(pool: Pool, seed: int, index: int) -> list[np.ndarray]:
    """The first rows that each part gives. Each diagnostic group is shuffled, and dealt out."""
    deal, hand = divmod(index, pool.n_subsamples)
    rng = np.random.default_rng([seed, deal, 1])
    decks = [rows[np.lexsort((rng.random(len(rows)), pool.groups[rows]))] for rows in pool.parts]
    hands = [deck[hand % len(deck) :: pool.n_subsamples] for deck in decks]
    return [rows[np.argsort(pool.severity[rows], kind="stable")] for rows in hands]


def _tolerance(pool: Pool, index: int) -> float:
    tolerance = _TOLERANCE * pool.design.n_subtypes
    if pool.schedule and pool.design.n_subtypes == 1 and not pool.at_once:
        tolerance = _FINE_TOLERANCE
    elif not pool.schedule and index >= N_KEPT:
        tolerance = max(tolerance, _ROUGH_TOLERANCE)
    return tolerance * max(len(pool.design.kinds) / _MANY_BIOMARKERS, 1)


def fit_resample(pool: Pool, seed: int, index: int) -> Resample:
    """Fit half of the subjects, counted twice. Resamples 0 and 1 split the cohort, and so on.

    Such halves vary about the whole as bootstrap resamples do, at half the cost.
    """
    design, rng = pool.design, np.random.default_rng([seed, index])
    drawn, parts, laid_out = _subsamples(pool, seed, index), [], []
    for firsts in drawn:
        rows = pool.visits_of(firsts)
        values = pool.intervals.draw(rows, rng)
        parts.append(starts.Drawn(values, pool.guides[rows], WEIGHT * len(firsts) / len(rows)))
        laid_out.append(pool.lay_out(rows, values))
    (subjects, visits), (others, others_visits) = laid_out[0], laid_out[-1]
    # With repeat visits, the years of the outermost events rest on curves that are seen in part.
    prior = randomised(pool.prior, design, rng) if pool.schedule else pool.prior
    broad, sources = pool.prior.means.copy(), np.arange(len(prior.means))
    starts.broad_start(split(broad, design), parts, design, rng)
    if pool.at_once:  # all first events take one time, all second events another, and so on
        sources[: len(design.levels)] = np.unique(design.ranks, return_index=True)[1][design.ranks]
        vectors = [broad]
    else:
        vectors = [broad.copy()]
        split(vectors[0], design).markers[:, TRANSFORM] = pool.transforms
        starts.step_start(split(vectors[0], design), parts, design, rng)
        # Steps are a poor start for gradual change. A second subtype would then gain by mending it.
        if design.n_subtypes == 1 and index < N_KEPT:
            vectors.append(broad)
    variances = 1 / np.bincount(sources, 1 / starts.guess_variances(parts, design, prior))[sources]
    problem = Problem((subjects, others), design, pool.states, prior, sources)
    tolerance = _tolerance(pool, index)
    arguments = variances, problem, visits and (visits, others_visits), tolerance, MAX_ITERATIONS
    mode = max((optimise(own, *arguments) for own in vectors), key=lambda own: own.log_posterior)
    fit = split(mode.vector[sorted_sources(mode.vector, problem)], design)
    return Resample(fit, mode.converged, drawn[0])
