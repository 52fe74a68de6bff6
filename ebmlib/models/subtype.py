"""One order and how sure it is, under the events' names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ebmlib.core.orders import central_interval, precedence
from ebmlib.core.scaling import SEPARATION_Z
from ebmlib.joint.distributions import JointDistributions
from ebmlib.models.learned import Course, Learned
from ebmlib.models.levels import owners


def labelled(shares: np.ndarray, names: list[Any]) -> pd.DataFrame:
    positions = pd.RangeIndex(1, len(names) + 1, name="position")
    return pd.DataFrame(shares, pd.Index(names, name="biomarker"), positions)


class OneOrder:
    """The attributes of a subtype, and of a fitted model that has only one."""

    _learned: Learned
    _index: int

    @property
    def _course(self) -> Course:
        return self._learned.subtypes[self._index]

    @property
    def _order(self) -> np.ndarray:
        return np.asarray(self._learned.staging.orders[self._index])

    @property
    def _markers(self) -> np.ndarray:
        return owners(self._learned.staging.events, self._learned.names)

    @property
    def order_(self) -> list[Any]:
        """The events' names, first event first."""
        names = self._learned.event_names
        return [names[event] for event in self._order]

    @property
    def biomarkers_(self) -> list[Any]:
        """The biomarkers, in the order of their first events."""
        names = self._learned.names
        return [names[marker] for marker in dict.fromkeys(self._markers[self._order])]

    def by_event(self, **columns: Any) -> pd.DataFrame:
        events = pd.Index(self._learned.event_names, name="biomarker")
        return pd.DataFrame(columns, events).iloc[self._order]

    def diagram(self, shares: np.ndarray) -> pd.DataFrame:
        return labelled(shares, self._learned.event_names).iloc[self._order]

    @property
    def positional_variance_(self) -> pd.DataFrame:
        """P(event is at position), with rows in `order_` and columns 1 to N."""
        return self.diagram(self._course.positional_variance)

    @property
    def precedence_(self) -> pd.DataFrame:
        """P(the row's event comes before the column's)."""
        return pd.DataFrame(precedence(self.draws_), self.order_, self.order_)

    @property
    def free_pairs(self) -> np.ndarray:
        """Which pairs in `precedence_` the data decide. One biomarker's levels keep their order."""
        markers = self._markers[self._order]
        return np.asarray(markers[:, None] != markers)

    @property
    def diagnostics_(self) -> pd.DataFrame:
        """For each event: R-hat and ESS by MCMC, or the Monte Carlo error of the resamples."""
        return self.by_event(**self._course.diagnostics)

    @property
    def years_(self) -> pd.DataFrame:
        """Each event's years after the first dated one, at the median pace, with a 90% interval.

        It takes repeat visits. An event that the follow-up can't date has NaN.
        """
        years, low, high = np.array(self._course.years or [[None] * len(self._order)] * 3, float)
        return self.by_event(years=years, years_low=low, years_high=high)

    @property
    def summary_(self) -> pd.DataFrame:
        """Each event's position with its 90% interval, its direction and its flags."""
        learned, staging, markers = self._learned, self._learned.staging, self._markers
        rises = staging.unit * staging.distributions.signs > 0
        low, high = central_interval(self._course.positional_variance.T)
        position = np.argsort(self._order)
        return self.by_event(
            position=position + 1,
            position_low=np.minimum(low, position) + 1,
            position_high=np.maximum(high, position) + 1,
            direction=np.where(rises[markers], "up", "down"),
            separates=learned.separation[markers] >= SEPARATION_Z,
            n_outlying=learned.n_wild[markers],
        )

    @property
    def draws_(self) -> np.ndarray:
        """Up to 1,000 sampled orders as (draws, events), of indices into `order_`."""
        return np.asarray(np.argsort(self._order)[self._course.orders])

    @property
    def _joint(self) -> JointDistributions:
        distributions = self._learned.staging.distributions
        if not isinstance(distributions, JointDistributions):
            raise AttributeError("Only the joint model's subtypes have times and curves.")
        return distributions

    @property
    def event_times_(self) -> pd.DataFrame:
        """Each event's time with its 90% interval, and how long its change takes.

        Time runs from 0 to N, in proportion to the share of subjects who lie before it.
        """
        low, time, high = self._joint.times[:, self._index]
        durations = self._joint.durations[self._index]
        return self.by_event(time=time, time_low=low, time_high=high, duration=durations)

    def curves(self, points: ArrayLike) -> pd.DataFrame:
        """Each biomarker's median and 5-95% band, after preprocessing, at `points` of progress."""
        staging, progress = self._learned.staging, np.atleast_1d(np.asarray(points, float))
        bands = self._joint.bands(progress, self._index)
        bands = np.sort(bands * staging.unit[:, None] + staging.centre[:, None], axis=0)
        low, value, high = bands[:, pd.unique(self._markers[self._order])].reshape(3, -1)
        rows = pd.MultiIndex.from_product(
            [self.biomarkers_, progress], names=["biomarker", "progress"]
        )
        band = {"value": value, "value_low": low, "value_high": high}
        return pd.DataFrame(band, rows).reset_index()


@dataclass(repr=False, eq=False)
class Subtype(OneOrder):
    """An entry of a model's `subtypes_`."""

    _learned: Learned
    _index: int

    def __repr__(self) -> str:
        return f"Subtype {self._index + 1} ({self.share_:.0%}): {', '.join(map(str, self.order_))}"

    @property
    def share_(self) -> float:
        """The share of subjects who follow this order, of those far enough in to follow any."""
        return float(self._learned.staging.shares[self._index])

    @property
    def share_interval_(self) -> tuple[float, float]:
        low, high = self._course.share_interval
        return low, high
