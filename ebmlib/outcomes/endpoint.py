"""One record of what happened to each subject later, whichever way the study states it."""

from copy import replace
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ebmlib.readers.onsets import COMPETING, EVENT, SAME_TIME
from ebmlib.study.cohort import RANKS, Cohort
from ebmlib.study.dated_events import is_prevalent, overdue_after, record

MIN_EVENTS = 5  # for a Cox model or a cross-validation: one for each of the usual five folds
MOMENT = 1e-6  # months, to put tied times in order


@dataclass(frozen=True, eq=False)
class Endpoint:
    """An event that subjects are followed for. Times are months since baseline.

    The event came after `last_free` and by `time`. Those are equal where it has an exact date.
    A study's come from `endpoints`.

    Parameters
    ----------
    name, title : str
    time, event : Series
        For each subject. The other fields, below, are for intervals and competing events.

    Examples
    --------
    >>> death = Endpoint("death", "Death", pd.Series([6, 9, 30]), pd.Series([True, False, False]))
    >>> death.classes(12).tolist()
    ['converter', 'lost', 'stable']
    """

    name: str  # the baseline group of a conversion, or the study's name for an outcome
    title: str
    time: pd.Series  # first known with the event or a competing one, or else the last news
    event: pd.Series
    is_conversion: bool = False
    window: float = 0
    history: pd.DataFrame | None = None  # the later visits that find it: subject, elapsed, change
    competed: pd.Index | None = None  # whose `time` is a competing event's, if the study names any
    competitors: tuple[str, ...] = ()  # the names of those events
    last_free: pd.Series = None  # type: ignore[assignment]
    observed_until: pd.Series = None  # type: ignore[assignment]  # for a competing event
    left_out: pd.Series = field(default_factory=pd.Series)  # others, each with the reason

    def __post_init__(self) -> None:
        for name in ("last_free", "observed_until"):  # by default, times are exact
            own = getattr(self, name)
            object.__setattr__(self, name, self.time if own is None else own[self.time.index])

    @cached_property
    def competing(self) -> pd.Series:
        """Whose follow-up ended with a competing event."""
        subjects = self.time.index
        return pd.Series(subjects.isin([] if self.competed is None else self.competed), subjects)

    @property
    def followed(self) -> pd.Series:
        return (self.observed_until > 0) | (self.time > 0) | self.event | self.competing

    @property
    def risk_name(self) -> str:
        """The column of a table in which its risk goes."""
        return "kaplan_meier_risk" if self.competed is None else "cumulative_incidence"

    @property
    def at_risk_until(self) -> pd.Series:
        """One time for each subject: the middle of an event's interval, or when last known free."""
        return self.last_free.mask(self.event, (self.last_free + self.time) / 2)

    @property
    def rival(self) -> Endpoint:
        """The competing event as an endpoint. At a tie, this one's event comes first."""
        return Endpoint("", "", self.observed_until - 2 * MOMENT * self.event, self.competing)

    def counts(self) -> pd.Series:
        """How many subjects had each ending, or are left out for each reason."""
        censored = self.followed & ~self.event & ~self.competing
        ends = {"events": self.event, "competing": self.competing, "censored": censored}
        counts = pd.DataFrame(ends | {"no follow-up": ~self.followed}).sum()
        return pd.concat([counts, self.left_out.value_counts()])

    def _seen_free(self, horizon: float) -> pd.Series:
        return (self.last_free >= horizon - self.window) & (self.last_free > 0)

    def classes(self, horizon: float) -> pd.Series:
        """At a horizon, each subject is a converter, stable, improved, competing, lost or unknown.

        A converter had the event by the window's end. A stable subject didn't, and was seen without
        it from the window's start, and an improved one then had a better diagnosis. Unknown is for
        an event whose interval leaves open on which side it fell.
        """
        by_then, free = self.time <= horizon + self.window, self._seen_free(horizon)
        better = False
        if self.history is not None:
            later = self.history[self.history["elapsed"] >= horizon - self.window]
            better = later.groupby("subject")["change"].first().reindex(self.time.index) < 0
        rules = {  # the first that holds
            "converter": self.event & by_then,
            "improved": free & better,
            "stable": free,
            "competing": self.competing & by_then,
            "unknown": self.event,
        }
        holds = [rule.to_numpy(bool) for rule in rules.values()]
        return pd.Series(np.select(holds, list(rules), "lost"), self.time.index, object)

    def converted(self, horizon: float) -> pd.Series:
        """1 for a converter, 0 for a stable subject, and NaN for those left out."""
        return self.classes(horizon).map({"converter": 1.0, "stable": 0.0}).astype(float)

    def call(self, horizon: float) -> str:
        """The name under which a model keeps its threshold for this horizon."""
        kind = "conversion from" if self.is_conversion else "outcome"
        return f"{kind} {self.name} by {horizon:g} months"

    def censoring_weights(self, horizon: float) -> pd.Series:
        """One over the chance of having been followed long enough to be classed, if classed."""
        from lifelines import KaplanMeierFitter  # slow to load, and `ebm fit` has no need of it

        lost = self.classes(horizon).isin(["lost", "unknown"])
        needed = self.at_risk_until.mask(lost, self.last_free + MOMENT).clip(upper=horizon + 1)
        followed = KaplanMeierFitter().fit(needed, lost).survival_function_at_times(needed)
        return 1 / followed.set_axis(needed.index).mask(lost)

    def smaller_class(self, horizon: float) -> int:
        """The number of converters or of stable subjects, whichever is less."""
        converted = self.converted(horizon)
        return int(min((converted == 1).sum(), (converted == 0).sum()))

    def among(self, subjects: pd.Index) -> Endpoint:
        """For these subjects only."""
        kept, left_out = self.time.index.isin(subjects), self.left_out.filter(subjects)
        return replace(self, time=self.time[kept], event=self.event[kept], left_out=left_out)

    def after(self, landmark: float) -> Endpoint:
        """The clock restarted at `landmark`, for those then seen to be without the event."""
        kept = (self.time > landmark + self.window) & self._seen_free(landmark)
        history = self.history
        if history is not None:
            history = history.assign(elapsed=history["elapsed"] - landmark)
        times = {
            name: (getattr(self, name)[kept] - landmark).clip(lower=0)
            for name in ("time", "last_free", "observed_until")
        }
        return replace(self, event=self.event[kept], history=history, **times)

    def frame(self, predictors: pd.DataFrame) -> pd.DataFrame:
        """What lifelines takes: time, event and predictors, for subjects with any follow-up."""
        table = pd.DataFrame({"_time": self.at_risk_until, "_event": self.event}).join(predictors)
        return table[self.followed]


def _history(visits: pd.DataFrame, start: pd.DataFrame) -> pd.DataFrame:
    """The later visits of those whose baselines are `start`, and their change in group."""
    later = visits[(visits["elapsed"] > 0) & visits["person"].isin(start["person"])]
    subject = later["person"].map(pd.Series(start.index, start["person"]))
    first, then = (rows["group"].map(RANKS).astype(float) for rows in (start, later))
    change = then - subject.map(first)
    history = {"subject": subject, "elapsed": later["elapsed"].astype(float), "change": change}
    return pd.DataFrame(history).sort_values("elapsed", kind="stable")


def usual_gap(history: pd.DataFrame) -> float:
    gaps = history.groupby("subject")["elapsed"].diff().fillna(history["elapsed"])
    return float(gaps.median()) if len(gaps) else 0


def _visit_before(history: pd.DataFrame, found: pd.Series) -> pd.Series:
    """For those who were `found` with the event at a visit. It may be their baseline."""
    earlier = history[history["elapsed"] < history["subject"].map(found).astype(float)]
    return earlier.groupby("subject")["elapsed"].max().reindex(found.index, fill_value=0.0)


def conversion(
    visits: pd.DataFrame, baseline: pd.DataFrame, group: str, title: str, window: float
) -> Endpoint:
    """The endpoint of a worse diagnosis than at baseline.

    Parameters
    ----------
    visits, baseline : DataFrame
        All visits and the first ones, with the columns `person`, `elapsed` and `group`.
    group : str
        The group in which its subjects began.
    title : str
    window : float
        The months by which a visit may miss a horizon.

    Returns
    -------
    Endpoint

    Examples
    --------
    >>> visits = pd.DataFrame({"person": 1, "elapsed": [0, 11], "group": ["control", "patient"]})
    >>> conversion(visits, visits[:1], "control", "Onset", 3).classes(12).tolist()
    ['converter']
    """
    start = baseline[baseline["group"] == group]
    history = _history(visits.dropna(subset="group"), start)
    worse = history[history["change"] > 0].groupby("subject")["elapsed"].min().reindex(start.index)
    last = history.groupby("subject")["elapsed"].max().reindex(start.index, fill_value=0.0)
    time, free = worse.fillna(last), _visit_before(history, worse).where(worse.notna(), last)
    return Endpoint(group, title, time, worse.notna(), True, window, history, last_free=free)


def _dated(cohort: Cohort, events: pd.DataFrame, on_clock: bool) -> Endpoint:
    """From the record of an onset or an outcome."""
    left_out = pd.Series("prevalent", events.index).where(is_prevalent(events) & on_clock)
    left_out = left_out.mask(events["cause"].isna(), "status unknown").dropna()
    events = events.drop(left_out.index)
    time, last_free = (events[end].clip(lower=0) for end in ("latest", "earliest"))
    event = events["cause"] == EVENT
    endpoint = Endpoint("", "", time, event, last_free=last_free, left_out=left_out)

    # Few events fall on visits by chance. If most do, those are the visits that found them.
    history = _history(cohort.visits, cohort.baseline.loc[events.index]).assign(change=0)
    gap, window = usual_gap(history), cohort.study.analysis.window
    distance = (history["elapsed"] - history["subject"].map(time[event]).astype(float)).abs()
    found = history[distance <= min(SAME_TIME, gap / 12)].groupby("subject")["elapsed"].min()
    if gap <= window or len(found) <= event.sum() / 2:
        return endpoint
    last_free = last_free.clip(upper=_visit_before(history, found).reindex(time.index))
    time = found.reindex(time.index).fillna(time)
    return replace(endpoint, time=time, last_free=last_free, history=history, window=window)


def _ended_by(
    endpoint: Endpoint, rival: pd.DataFrame, name: str, gap: float, reach: float
) -> Endpoint:
    """The endpoint beside a competing event, whose record is `rival`.

    More than `reach` months after the last news, the endpoint's own event may have come unseen.
    So everyone is observed for the competing one until then, whether or not it came. Within
    one usual `gap`, a competing event is taken to have come first.
    """
    rival, time = rival.loc[endpoint.time.index], endpoint.time
    at_visits = endpoint.history is not None
    when = ((rival["earliest"] + rival["latest"]) / 2).where(rival["cause"].notna(), time)
    limit = endpoint.observed_until
    if endpoint.competed is None:
        limit = time.where(endpoint.event, time + reach)
    first = rival["latest"] < (time if at_visits else endpoint.last_free)
    ends = (rival["cause"] > 0) & first.where(endpoint.event, when <= limit)
    when = when.clip(lower=0)
    # Nobody who is dead on the day of a visit can be found to have converted at it.
    until = when.clip(upper=limit) - 3 * MOMENT * (ends & at_visits)
    last_free = endpoint.last_free.clip(upper=when)
    last_free = last_free if at_visits else when.where(when <= time + gap, last_free)
    return replace(
        endpoint,
        time=time.mask(ends, rival["latest"].clip(lower=0)),
        event=endpoint.event & ~ends,
        last_free=endpoint.last_free.mask(ends, last_free),
        observed_until=until,
        competed=ends.index[ends | endpoint.competing & (when >= limit)],
        competitors=(*endpoint.competitors, name),
    )


def _own_endpoints(cohort: Cohort, members: pd.Series) -> list[Endpoint]:
    """Each before any other competes with it."""
    study, found = cohort.study, []
    control, intermediate, patient = map(study.group_name, RANKS)
    worse = f"{intermediate} or {patient}" if study.diagnoses.intermediate else patient
    titles = {"intermediate": f"{intermediate} to {patient}", "control": f"{control} to {worse}"}
    if study.columns.diagnosis:
        start, window = cohort.baseline[members], study.analysis.window
        found = [conversion(cohort.visits, start, *named, window) for named in titles.items()]
    elif study.columns.onset and not study.onset_outcome:
        title = f"Onset ({study.columns.onset_flag})" if patient == "patient" else titles["control"]
        endpoint = _dated(cohort, record(cohort, "onset")[members], True)
        found.append(replace(endpoint, name="control", title=title, is_conversion=True))
    for name, outcome in study.outcomes.items():
        events = record(cohort, f"outcome {name}")[members]
        endpoint = _dated(cohort, events, name in study.clocked_outcomes)
        endpoint = replace(endpoint, name=name, title=name[:1].upper() + name[1:])
        if outcome.competing_values:
            competed = events.index[events["cause"] == COMPETING]
            endpoint = replace(endpoint, competed=competed, competitors=(outcome.competitor,))
        found.append(endpoint)
    return found


def endpoints(cohort: Cohort, subgroup: str = "all") -> list[Endpoint]:
    """The conversions and the study's outcomes, wherever anyone was followed up.

    Beside a competing event, the living and the dead alike are observed until another visit is
    overdue, and a later death leaves the subject censored. At a tie the endpoint comes first, then
    the competing event, then a loss, but nobody converts at a visit on the day of their death.
    Someone who converts and dies between two visits counts as a death.

    Parameters
    ----------
    cohort : Cohort
    subgroup : str

    Returns
    -------
    list of Endpoint

    Examples
    --------
    >>> import ebmlib
    >>> [endpoint.title for endpoint in endpoints(ebmlib.load_cohort("synthetic-adni"))]
    ['MCI to AD', 'CN to MCI or AD']
    """
    study, labels, found = cohort.study, cohort.study.diagnoses.labels("competing"), []
    visits, window = cohort.visits[~cohort.visits["diagnosis"].isin(labels)], study.analysis.window
    spans = overdue_after(visits, window, quantile=0.5), overdue_after(visits, window)
    for endpoint in _own_endpoints(cohort, cohort.members(subgroup)):
        if not (endpoint.time > 0).any():
            continue
        n_subjects = len(endpoint.time) + len(endpoint.left_out)
        for name, outcome in study.outcomes.items():
            if outcome.competing and (endpoint.is_conversion or name != endpoint.name):
                both = f"{name} or {outcome.competitor}" if outcome.competing_values else name
                endpoint = _ended_by(endpoint, record(cohort, f"outcome {name}"), both, *spans)
        # An outcome with its own columns may be the very death that the label records.
        if labels and endpoint.is_conversion:
            rival = record(cohort, "diagnoses")
            endpoint = _ended_by(endpoint, rival, " or ".join(labels), *spans)
        assert endpoint.counts().sum() == n_subjects, f"{endpoint.title}: the counts don't add up"
        found.append(endpoint)
    return found


def follow_up_counts(endpoints: list[Endpoint]) -> pd.DataFrame:
    """How each subject's follow-up ended.

    Parameters
    ----------
    endpoints : list of Endpoint

    Returns
    -------
    DataFrame
        For each endpoint: its subjects, and their events, censoring and reasons for leaving out.

    Examples
    --------
    >>> import ebmlib
    >>> follow_up_counts(endpoints(ebmlib.load_cohort("pbc"))).loc["Death"].to_dict()
    {'subjects': 312, 'events': 140, 'competing': 29, 'censored': 143}
    """
    counts = pd.DataFrame([own.counts() for own in endpoints], [own.title for own in endpoints])
    counts = counts.fillna(0).astype(int)
    left_out = counts.iloc[:, 3:].add_prefix("left out: ")
    subjects = counts.sum(axis=1).rename("subjects")
    return pd.concat([subjects, counts.iloc[:, :3], left_out.loc[:, left_out.any()]], axis=1)
