"""Steps from each visit to the next: what the pace of the disease is estimated from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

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
    values: pd.DataFrame  # per visit: the biomarkers after preprocessing
    order: list[str]

    @property
    def n_subjects(self) -> int:
        return int(self.table["person"].nunique())


def _usable_visits(cohort: "Cohort", subgroup: str) -> pd.DataFrame:
    """Those with half of the biomarkers, of subjects who have two or more."""
    visits, people = cohort.visits, cohort.baseline["person"][cohort.members(subgroup)]
    full = cohort.measured(cohort.values).mean(axis=1) >= 0.5
    visits = visits[full & visits["person"].isin(people) & (visits["elapsed"] >= 0)]
    followed = visits["person"][visits["person"].duplicated()].unique()
    chosen = np.random.default_rng(cohort.study.seed).permutation(followed)[:_MOST_SUBJECTS]
    return visits[visits["person"].isin(chosen)]


def successive_visits(cohort: "Cohort", model: "OrderModel", subgroup: str = "all") -> Steps:
    """Pair each visit that has half of the biomarkers with the next, and stage the two alike."""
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

    from_the_last_stage = model.predict_proba(both)[:, :0:-1].cumsum(axis=1)
    past = pd.DataFrame(from_the_last_stage[:, ::-1], both.index, model.order_)
    by_person = past.groupby(np.tile(table["person"], 2))
    seen = np.minimum(by_person.max().sum(), (1 - by_person.min()).sum()) >= MIN_ON_EACH_SIDE
    placed = seen & model.summary_["separates"].to_numpy() & ~past.columns.isin(chosen_by)
    values = model.preprocess(both).dropna(axis=1, how="all")
    return Steps(table.reset_index(drop=True), past.loc[:, placed], values, model.order_)
