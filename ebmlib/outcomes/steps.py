"""Steps from each visit to the next: what the pace of the disease is estimated from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ebmlib.outcomes.change import on_shared_biomarkers

if TYPE_CHECKING:
    from ebmlib.models.base import OrderModel
    from ebmlib.study.cohort import Cohort

MIN_ON_EACH_SIDE = 5  # subjects, for an event to be placed
_MOST_SUBJECTS = 3000  # more would cost time, and hardly narrow the intervals


@dataclass(frozen=True)
class Steps:
    """Each visit with the same subject's next. Visits are the earlier ones, then the later."""

    table: pd.DataFrame  # per step: person, years, and progress before and after
    past: pd.DataFrame  # per visit and event that can be placed: the chance that it has happened
    values: (
        pd.DataFrame
    )  # per visit and event: its biomarker's value, or whether a level is reached
    order: list[str]

    @property
    def n_subjects(self) -> int:
        return int(self.table["person"].nunique())


def _usable_visits(cohort: Cohort, subgroup: str) -> pd.DataFrame:
    """Those with half of the biomarkers, of subjects who have two or more."""
    visits, people = cohort.visits, cohort.baseline["person"][cohort.members(subgroup)]
    full = cohort.measured(cohort.values).mean(axis=1) >= 0.5
    visits = visits[full & visits["person"].isin(people) & (visits["elapsed"] >= 0)]
    followed = visits["person"][visits["person"].duplicated()].unique()
    chosen = np.random.default_rng(cohort.study.seed).permutation(followed)[:_MOST_SUBJECTS]
    return visits[visits["person"].isin(chosen)]


def _likeliest_subtypes(model: Any, values: pd.DataFrame, person: np.ndarray) -> np.ndarray:
    """One for all of a person's visits, so that nobody moves on by changing subtype."""
    if len(model.subtypes_) == 1:
        return np.ones(len(person), int)
    chances = model.subtype_probabilities(values).groupby(person).transform("mean")
    return np.asarray(chances.to_numpy().argmax(axis=1) + 1)


def _by_event(values: pd.DataFrame, events: pd.DataFrame, direction: pd.Series) -> pd.DataFrame:
    """Each event's biomarker. For a level, it is 1 at or beyond the level and 0 short of it."""
    values = values[events["biomarker"]].set_axis(events.index, axis=1)
    beyond = (values - events["level"]) * direction.map({"up": 1, "down": -1})
    return values.mask(beyond.notna(), 1.0 * (beyond > -1e-9))


def successive_visits(
    cohort: Cohort, model: OrderModel, subgroup: str = "all", subtype: int = 1
) -> Steps:
    """Pair each visit that has half of the biomarkers with the next, and stage the two alike.

    Where the model has several subtypes, these are the steps of those likeliest to be in one.
    """
    study, visits = cohort.study, _usable_visits(cohort, subgroup)
    earlier, later = (visits.index[visits["person"].duplicated(keep)] for keep in ("last", "first"))
    tables = on_shared_biomarkers(cohort, model, earlier, later)
    table = visits[["person"]].assign(years=visits["elapsed"].diff().shift(-1) / 12)

    # People who were chosen for a value regress from it, and so would seem to move.
    chosen_by = [*study.selectors(subgroup), *study.include.keys() & study.biomarkers.keys()]
    both = pd.concat(tables, ignore_index=True).assign(**dict.fromkeys(chosen_by, np.nan))
    before, after = model.stage(both)["progress"].to_numpy().reshape(2, -1)
    table = table.loc[tables[0].index].assign(before=before, after=after).dropna()
    both = both[np.tile(~np.isnan(before), 2)]
    own = _likeliest_subtypes(model, both, np.tile(table["person"], 2)) == subtype
    table, both = table[own[: len(table)]], both[own]
    summary = model.subtypes_[subtype - 1].summary_
    events = model.events_.loc[summary.index]

    from_the_last_stage = model.predict_proba(both)[:, :0:-1].cumsum(axis=1)
    past = pd.DataFrame(from_the_last_stage[:, ::-1], both.index, events.index)
    by_person = past.groupby(np.tile(table["person"], 2))
    seen = np.minimum(by_person.max().sum(), (1 - by_person.min()).sum()) >= MIN_ON_EACH_SIDE
    placed = seen & summary["separates"] & ~events["biomarker"].isin(chosen_by)
    values = _by_event(model.preprocess(both), events, summary["direction"]).loc[:, placed]
    return Steps(table.reset_index(drop=True), past.loc[:, placed], values, list(events.index))
