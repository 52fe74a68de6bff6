"""What a draft study guesses of the columns of numbers."""

from typing import Any

import numpy as np
import pandas as pd

from ebmlib.readers.identity import PERSON
from ebmlib.readers.names import named_like
from ebmlib.readers.plausibility import suspect_codes, typed_as_code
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
_PLAIN_CODES = {-99, -999, -9999, -99999, 9999, 99999, 999999}
_HIGHEST_RATING = 100
_LONGEST_RATING = 7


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


def on_repeated_forms(numbers: pd.DataFrame, people: pd.Series, line: Any) -> list[str]:
    """The columns that repeat on rows of their own, where the tests are done once and untimed."""
    several = (numbers.groupby(people).count() > 1).any()
    once = numbers.columns[~several & (numbers.nunique() >= _FEWEST_VALUES)]
    tests = numbers[[name for name in once if not doubt_by_name(name)]]
    if tests.shape[1] < 2 or (line is not None and tests.loc[line.index].notna().any(axis=None)):
        return []
    return list(numbers.columns[several & numbers[tests.notna().any(axis=1)].isna().all()])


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


def _long_tailed(numbers: pd.DataFrame) -> pd.Index:
    """The positive columns that a logarithm makes much less skewed. A rating is never one."""
    rating = ~(numbers % 1 > 0).any() & (numbers.max() <= _HIGHEST_RATING)
    numbers = numbers.loc[:, ~rating & (numbers.nunique() > 20) & (numbers.min() > 0)]
    skew = (numbers / numbers.max()).skew()
    return numbers.columns[(skew > 1) & (numbers.pipe(np.log).skew().abs() < skew / 2)]


def _grades(values: pd.Series) -> list[str]:
    """The grades of a short rating scale, from the lowest. Any other column has none."""
    scale = np.unique(values.dropna())
    if doubt_by_name(str(values.name)) or scale[0] not in (0, 1) or {*np.diff(scale)} - {0.5, 1}:
        return []
    return [f"{level:g}" for level in scale]


def _trends(ratings: pd.DataFrame, groups: pd.Series, line: pd.DataFrame | None) -> pd.Series:
    """Each rating's correlation with disease: with the groups, with time, or with the others."""
    if groups.notna().any():
        return ratings.corrwith(groups.map({"control": 0.0, "patient": 1.0}).astype(float))
    if line is not None:
        steps = ratings.loc[line.index].groupby(line["person"]).diff()
        return steps.mean() / (steps**2).mean() ** 0.5
    scores = ((ratings - ratings.mean()) / ratings.std()).fillna(0)
    signs = np.sign(np.linalg.svd(scores, full_matrices=False).Vh[:1]).ravel()
    signed = scores * signs * (-1 if signs.sum() < 0 else 1)  # most are taken to rise
    return scores.corrwith(signed.rsub(signed.sum(axis=1), axis=0))


def guess_biomarkers(
    numbers: pd.DataFrame, diagnosis: pd.Series, groups: pd.Series, line: pd.DataFrame | None
) -> dict[str, Any]:
    coded = numbers.columns[typed_as_code(numbers.to_numpy(), signed=False).any(axis=0)]
    codes = {name: suspect_codes(numbers[name].to_numpy()) for name in coded}
    numbers = numbers.assign(
        **{name: numbers[name].replace(own, np.nan) for name, own in codes.items()}
    )
    doubted = doubts(numbers, diagnosis, line)
    short = numbers.columns[numbers.nunique().between(3, _LONGEST_RATING)]
    scales = {
        name: own for name in short if doubted.get(name) != COPY and (own := _grades(numbers[name]))
    }
    with np.errstate(invalid="ignore", divide="ignore"):
        trends = _trends(numbers[list(scales)], groups, line)
    levels = {name: own[-2::-1] if trends[name] < 0 else own[1:] for name, own in scales.items()}
    # With no diagnosis, a rating that clearly goes with disease is what gives it a direction.
    rated = trends.index[(trends.abs() > 2 / len(numbers) ** 0.5) & diagnosis.isna().all()]
    doubted = {name: why for name, why in doubted.items() if name not in rated}
    return {
        "biomarkers": [name for name in numbers if name not in doubted],
        "doubted": doubted,
        "rated": rated,
        "codes": codes,
        "plain_codes": _PLAIN_CODES,
        "logged": _long_tailed(numbers),
        "levels": levels,
    }
