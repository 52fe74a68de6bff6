"""What an outcome's two columns mean, as the study states it or the values make plain."""

import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers import cells
from ebmlib.readers.identity import labels_found
from ebmlib.readers.names import fold_text, named_like
from ebmlib.readers.onsets import ANSWERS, COMPETING, EVENT, LONG_AGO, NO_EVENT, fold_labels
from ebmlib.readers.times import MONTHS_PER
from ebmlib.study.settings import Outcome

_PLAINLY_NONE = r"0|no?|f|none|no event|alive|living|censored|lost( to follow.?up)?|withdr[ae]wn?"
_UNIT_NAMES = {"days": "days?", "weeks": "weeks?|wks?", "months": "months?", "years": "years?|yrs?"}
_CODES = [88, 99, 888, 999, 8888, 9999]  # among real times, they show only by being common
_YOUNGEST = 40  # times that all lie above this could be ages
_SHORTEST, _LONGEST = 24, 180  # months: less could be years, and more could be weeks or days


def read_status(name: str, outcome: Outcome, labels: pd.Series) -> pd.Series:
    """The cause that each label stands for."""
    folded = fold_labels(labels)
    meanings = dict.fromkeys(map(fold_text, outcome.censored_values), NO_EVENT)
    meanings |= dict.fromkeys(outcome.happened, EVENT) | dict.fromkeys(outcome.competed, COMPETING)
    others = pd.Series(folded[~folded.isin(list(meanings))].dropna().unique(), dtype=object)
    unlisted = others[~others.str.fullmatch(_PLAINLY_NONE).astype(bool)]
    if outcome.event_values is None:
        meanings = ANSWERS | meanings
        unlisted = unlisted[~unlisted.isin(list(ANSWERS))]
    elif folded.isin(outcome.happened).any() and not outcome.censored_values:
        # The one other value must mean no event. So does 1 beside an event of 2, by R's custom.
        by_custom = outcome.happened == {"2"} and set(unlisted) == {"1"}
        unlisted = unlisted[:0] if len(others) == 1 or by_custom else unlisted
    if len(unlisted):
        raise InputError(
            f"Column {outcome.event!r} holds {labels_found(labels[folded.isin(unlisted)])}, with "
            f"no stated meaning. Under [outcomes.{name}], list each in event_values = [...], "
            "competing_values = [...] or, if it means no event, censored_values = [...]."
        )
    return folded.map(dict.fromkeys(others, NO_EVENT) | meanings).astype(float)


def settle_blanks(name: str, outcome: Outcome, events: pd.DataFrame) -> pd.Series:
    """The `cause` of `events`. A blank is unknown, unless it seems to be the way of saying no."""
    cause = events["cause"]
    if "" in outcome.censored_values:
        return cause.fillna(NO_EVENT)
    n_without, n_with = (cause == NO_EVENT).sum(), (cause > 0).sum()
    followed = events["latest"].notna() | (n_without < n_with / 5)
    if n_with and (cause.isna() & followed).sum() > n_without:
        raise InputError(
            f"Column {outcome.event!r} is blank more often than it says no. If a blank means no "
            f'event, add censored_values = [""] under [outcomes.{name}]. If it means unknown, '
            f"blank those subjects' {outcome.time!r} too, and write 0 or no for the event-free."
        )
    return cause


def _unit(name: str, outcome: Outcome, time: pd.Series, visits: pd.DataFrame) -> str:
    """As stated, as the column's name says, or months where the values fit nothing else."""
    named = [unit for unit, words in _UNIT_NAMES.items() if named_like(outcome.time, words)]
    if outcome.unit or len(named) == 1:
        return outcome.unit or named[0]
    span = visits["elapsed"].max()
    like_visits, like_weeks = 0.8 * span <= time.max() <= 2 * span, 4 * span < time.max() < 5 * span
    like_months = time.max() >= _SHORTEST and time.quantile(0.9) <= _LONGEST and not like_weeks
    if ((like_visits or like_months) and time.min() < _YOUNGEST) or time.nunique() < 2:
        return "months"
    raise InputError(
        f"Column {outcome.time!r} runs up to {time.max():g}, and its unit isn't plain. Under "
        f'[outcomes.{name}], add unit = "days", "weeks", "months" or "years". For an age beside '
        "the visits' ages, add on_clock = true."
    )


def since_baseline(
    name: str, outcome: Outcome, time: pd.Series, visits: pd.DataFrame
) -> pd.DataFrame:
    """What `Clock.times` gives, for a time that counts from baseline, or from each visit."""
    changes = time.groupby(visits["person"]).diff()
    if (changes < 0).sum() > (changes >= 0).sum():  # it counts down, so baseline's says it all
        time = time.where(visits["elapsed"] == 0)
    cells.refuse(time, time < 0, "is a negative time. Correct it, or declare it as `missing`.")
    months = time * MONTHS_PER[_unit(name, outcome, time, visits)]
    if (months.dropna() > LONG_AGO).mean() > 0.5:
        raise InputError(
            f"Column {outcome.time!r} would have people followed for {months.median() / 12:.0f} "
            f"years. Under [outcomes.{name}], correct the unit, or for an age add on_clock = true."
        )
    months += visits["months"] - visits["elapsed"]
    times = {"typed": cells.as_text(time), "raw": time, "earliest": months, "latest": months}
    return pd.DataFrame(times)


def refuse_placeholders(events: pd.DataFrame, time_name: str, longest: float) -> None:
    """Refuse a time that stands apart from the rest and from the `longest` run of visits.

    `events` has a row for each subject, with times from baseline. It takes less of a gap to doubt
    a value that several people share.
    """
    events = events.dropna(subset="raw")
    raw, distance = events["raw"], events["earliest"].abs()
    shared = raw.map(raw.value_counts())
    doubtful = (shared > 4 * shared[~raw.duplicated()].quantile(0.9)) & raw.isin(_CODES)
    for end in (raw.min(), raw.max()):
        extreme = (raw - end).abs() <= (raw.max() - raw.min()) / 20
        usual, n_others = max(distance[~extreme].max(), longest), distance[~extreme].nunique()
        factor = 1.5 if n_others >= 20 and shared[extreme].max() >= 3 else 3
        if n_others >= 5 and distance[extreme].median() > factor * usual:
            doubtful |= extreme
    cells.refuse(
        events["typed"].rename(time_name),
        doubtful,
        "stands apart from the other times, as a code for an unknown one does. Put in the true "
        f"time. If it is real, add missing = [] to an [outcomes.NAME] with time = "
        f"{quoted([time_name])}.",
    )
