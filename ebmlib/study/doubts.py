"""Why a column of numbers may not be a biomarker."""

import pandas as pd

from ebmlib.readers.identity import PERSON
from ebmlib.readers.names import named_like
from ebmlib.readers.shapes import is_first_visit, visit_columns
from ebmlib.study.roles import DIAGNOSIS, GROUP, compound

COPY = "it is a copy of the diagnosis"
_NAMED_LIKE = {
    "an ID": rf"id|row|unnamed|instance|phone|zip|postcode|(code|no|nr)$|^({PERSON}|index|number)$",
    "a time": r"(?<!per )(visit|viscode2?|wave|session|years?|yrs?|months?|weeks?|days?)|dob"
    rf"|follow ?up|^t$|(futime|survtime|{compound('date|birthdate')})",
    "an outcome": r"death|died|dead|conv|convert(ed|er|ers)?|conversion|progress(ed|ion|or)"
    rf"|survival|censor(ed|ing)?|outcome|onset|stage|{DIAGNOSIS}|(event|{GROUP})$",
    "background": rf"{compound('age')}|sex|gender|(pt)?educ(at|ation)?|race|ethnicity|marital"
    r"|height|ses|income|site|cent(re|er)|scanner|batch|plate|complete|arm$|icv|e? ?tiv",
}
_FEWEST_VALUES = 6
_FEWEST_FOLLOWED = 5


def doubt_by_name(name: str) -> str | None:
    found = (what for what, pattern in _NAMED_LIKE.items() if named_like(name, pattern))
    return next((f"it is named like {what}" for what in found), None)


def _serial(whole: pd.DataFrame, diagnosis: pd.Series) -> pd.Series:
    """Whole numbers that never repeat, and that rise row by row, or lie too close for chance.

    Long ones also count if they are spread evenly, and alike in every group, as no amount is.
    """
    whole = whole.loc[:, (whole.nunique() == whole.count()) & (whole.count() >= 20)]
    gaps = whole.apply(lambda own: own.sort_values().diff().median(), result_type="reduce")
    explained = whole.groupby(diagnosis.fillna("")).transform("mean").var() / whole.var()
    even = (whole.median() > 1e5) & (whole.kurt() < -0.8) & (explained < 0.1)
    return ~(whole.diff() < 0).any() | (whole.count() > 15 * gaps) | even


def _over_visits(numbers: pd.DataFrame, line: pd.DataFrame) -> dict[str, pd.Series]:
    def changes(values: pd.DataFrame) -> pd.DataFrame:
        return values - values.groupby(line["person"]).ffill().groupby(line["person"]).shift()

    numbers = numbers.loc[line.index]
    steps, gaps = changes(numbers), changes((numbers * 0).add(line["months"], axis=0))
    low, pace, high = (steps / gaps.where(gaps > 0)).quantile([0.1, 0.5, 0.9]).to_numpy()
    n_steps = steps.count().where(steps.count() >= _FEWEST_FOLLOWED)
    return {
        "it stays the same from visit to visit": (steps == 0).sum() > 0.95 * n_steps,
        "it keeps time with the visits": n_steps.notna() & (high - low < 0.2 * abs(pace)),
        "it has several values at one visit": (gaps == 0).sum() > 0.05 * n_steps,
    }


def _later_visits(numbers: pd.DataFrame) -> pd.Series:
    """Columns like `TAU_m12`, and those like `TAU_2` that follow their stem's first closely."""
    later, first = {}, dict[str, str]()
    for name, (stem, visit) in visit_columns(numbers).items():
        if not visit.isdigit():
            later[name] = not is_first_visit(visit)
        elif first.setdefault(stem, name) != name and int(visit) < 10:
            later[name] = numbers[[first[stem], name]].corr().iloc[0, 1] > 0.5
    return pd.Series(later, dtype=bool)


def doubts(
    numbers: pd.DataFrame, diagnosis: pd.Series, line: pd.DataFrame | None
) -> dict[str, str]:
    """The reason for each doubtful column.

    None is left out for separating the groups poorly, as that would flatter cross-validation.
    """
    n_values, whole = numbers.nunique(), numbers.loc[:, ~(numbers % 1 > 0).any()]
    few = numbers.loc[:, n_values <= diagnosis.nunique()]
    signs = {
        "it is constant or empty": n_values < 2,
        COPY: few.groupby(diagnosis).nunique().max() == 1,
        "its few values may be codes, or an outcome": n_values < _FEWEST_VALUES,
        "it may number the subjects or the rows": _serial(whole, diagnosis),
        **({} if line is None else _over_visits(numbers, line)),
        "it may come from a later visit": _later_visits(numbers),
    }
    found = {name: why for why, own in reversed(signs.items()) for name in own.index[own]}
    first_with: dict[bytes, str] = {}
    for name, ranks in zip(numbers, numbers.rank().fillna(0).to_numpy().T, strict=True):
        # Where there are visits, the values have told a clock from a reaction time.
        timed = line is None and named_like(name, "(?<!reaction )time|duration")
        if why := found.get(name) or doubt_by_name("visit" if timed else name):
            found[name] = why
        elif (twin := first_with.setdefault(ranks.tobytes(), name)) != name:
            found[name] = f"it repeats {twin!r}"
    return {name: found[name] for name in numbers if name in found}
