"""A first study file for a table. `roles` finds all but its biomarkers. draft.toml.j2 words it."""

import json
import re
from contextlib import suppress
from copy import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers import cells, identity
from ebmlib.readers.limits import MAX_BIOMARKERS
from ebmlib.readers.names import named_like, stem_and_visit, words
from ebmlib.readers.plausibility import suspect_codes, typed_as_code
from ebmlib.readers.tables import RESHAPE, Layout, Table, open_table
from ebmlib.readers.times import Clock
from ebmlib.study import roles

_NAMED_LIKE = {
    "an ID": r"id|row|unnamed|instance|phone|zip|postcode|(code|no|nr)$"
    rf"|^({identity.PERSON}|index|number)$",
    "a time": r"(?<!per )(visit|viscode2?|wave|session|years?|yrs?|months?|weeks?|days?)|dob"
    rf"|follow ?up|^t$|futime|survtime|{roles.DATE}",
    "an outcome": r"death|died|dead|conv|convert(ed|er|ers)?|conversion|progress(ed|ion|or)|stage"
    rf"|survival|censor(ed|ing)?|outcome|onset|{roles.DIAGNOSIS}|(event|group|class|status|cohort)$",
    "background": rf"{roles.AGE}|sex|gender|(pt)?educ(at|ation)?|race|ethnicity|marital"
    r"|height|ses|income|site|cent(re|er)|scanner|batch|plate|complete|arm$|icv|e? ?tiv",
}
_MOST_LABELS = 12  # in a diagnosis: ADNI's transitions come to 9
_FEWEST_VALUES = 6  # with fewer, a column is as likely to hold codes as measurements
_PLAIN_CODES = {-99, -999, -9999, -99999, 9999, 99999, 999999}


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _numbers(table: Table) -> pd.DataFrame:
    """The columns of numbers. A few stray cells mustn't hide one: `ebm fit` will name them."""
    found = {}
    for name, column in table.cells.items():
        try:
            found[name] = table.numbers(column)
        except InputError:
            if cells.mostly_numbers(column):
                found[name] = cells.readings(column).min(axis=1).where(np.isfinite)
    return pd.DataFrame(found, table.cells.index, dtype=float)


def _doubt_by_name(name: str, timed: bool) -> str | None:
    """Where the visits are `timed`, values tell a clock from the time that a test takes."""
    found = [what for what, pattern in _NAMED_LIKE.items() if named_like(name, pattern)]
    found += ["a later visit"] * roles.is_later(name)
    found += ["a time"] * (not timed and named_like(name, "(?<!reaction )time|duration"))
    return f"it is named like {found[0]}" if found else None


def _doubts(numbers: pd.DataFrame, groups: pd.Series) -> dict[str, pd.Series]:
    """Reasons to leave columns out. Separating poorly is none, as that would flatter a fit."""
    whole = numbers.loc[:, ~(numbers % 1 > 0).any()]
    # Long numbers that are spread evenly, and alike in every group, are no amounts.
    explained = whole.groupby(groups.fillna("")).transform("mean").var() / whole.var()
    even = (whole.median() > 1e5) & (whole.kurt() < -0.8) & (explained < 0.1)
    ranks = [column.tobytes() for column in numbers.rank().fillna(0).to_numpy().T]
    return {
        "its few values may be codes, or an outcome": numbers.nunique() < _FEWEST_VALUES,
        "it may number the rows": whole.apply(identity.is_serial, result_type="reduce") | even,
        "it may be a calendar year": (whole.min() >= 1900) & (whole.max() <= 2100),
        "it repeats an earlier column": pd.Series(ranks, numbers.columns).duplicated(),
    }


def _grades(values: pd.Series, groups: pd.Series) -> list[str]:
    """Those of a short rating, which counts up from 0 or 1, and is no copy of the diagnosis."""
    own, is_copy = np.unique(values.dropna()), values.groupby(groups).nunique().max() == 1
    is_rating = own[0] in (0, 1) and {*np.diff(own)} <= {0.5, 1} and not is_copy
    return [f"{grade:g}" for grade in own] if is_rating else []


def _with_each_other(ratings: pd.DataFrame) -> pd.Series:
    """Each rating's correlation with the sum of the others. Most are taken to rise with disease."""
    scores = ((ratings - ratings.mean()) / ratings.std()).fillna(0)
    signs = np.sign(np.linalg.svd(scores, full_matrices=False).Vh[:1]).ravel()
    signed = scores * signs * (-1 if signs.sum() < 0 else 1)
    return scores.corrwith(signed.rsub(signed.sum(axis=1), axis=0))


@np.errstate(invalid="ignore", divide="ignore")
def _biomarkers(numbers: pd.DataFrame, groups: pd.Series, people: pd.Series, months: Any) -> Any:
    """Which columns are measurements, with their codes, logarithms and levels."""
    coded = numbers.columns[typed_as_code(numbers.to_numpy(), signed=False).any(axis=0)]
    codes = {name: suspect_codes(numbers[name].to_numpy()) for name in coded}
    numbers = numbers.replace({name: own for name, own in codes.items() if own}, np.nan)
    by_name = {name: why for name in numbers if (why := _doubt_by_name(name, months is not None))}
    short = numbers.columns[numbers.nunique().between(3, 7) & ~numbers.columns.isin(list(by_name))]
    grades = {name: own for name in short if (own := _grades(numbers[name], groups))}
    ratings, doubts = numbers[list(grades)], _doubts(numbers, groups)
    trends = _with_each_other(ratings)
    if months is not None:
        steps, gaps = (own.groupby(people).diff() for own in (numbers.loc[months.index], months))
        paces, enough = steps.div(gaps[gaps > 0], axis=0), steps.count() >= 5
        low, pace, high = paces.quantile([0.1, 0.5, 0.9]).to_numpy()
        doubts["it keeps time with the visits"] = enough & (high - low < 0.2 * abs(pace))
        doubts["it doesn't change"] = enough & ((steps == 0).sum() > 0.95 * steps.count())
        counts_visits = (steps > 0).sum() == steps.count()  # no rating rises every single time
        trends = (steps.mean() / (steps**2).mean() ** 0.5).mask(counts_visits, 0)[ratings.columns]
    if groups.notna().any():
        trends = ratings.corrwith(groups.map({"control": 0.0, "patient": 1.0}).astype(float))
    levels = {name: own[-2::-1] if trends[name] < 0 else own[1:] for name, own in grades.items()}
    # With no diagnosis, a rating that clearly goes with disease is what gives it a direction.
    rated = trends.index[(trends.abs() > 2 / len(numbers) ** 0.5) & groups.isna().all()]
    found = {name: why for why, own in doubts.items() for name in own.index[own.astype(bool)]}
    doubted = {name: why for name, why in (found | by_name).items() if name not in rated}
    score = ~(numbers % 1 > 0).any() & (numbers.max() <= 100)  # which is never logged
    amounts = numbers.loc[:, ~score & (numbers.nunique() > 20) & (numbers.min() > 0)]
    skew = (amounts / amounts.max()).skew()
    logged = amounts.columns[(skew > 1) & (amounts.pipe(np.log).skew().abs() < skew / 2)]
    chosen = {"biomarkers": numbers.columns.drop(list(doubted)), "doubted": doubted}
    return chosen | {"rated": rated, "codes": codes, "logged": logged, "levels": levels}


def _guesses(table: Table) -> dict[str, Any]:
    """What draft.toml.j2 says of the table."""
    frame, numbers, months = table.cells, _numbers(table), None
    whole = frame.drop(columns=numbers.columns[(numbers % 0.5 > 0).any()])
    few = whole.columns[whole.nunique() <= 4 * _MOST_LABELS]  # before their spellings are merged
    labels = pd.DataFrame({name: cells.read_labels(frame[name]) for name in few}, frame.index)
    subject = roles.subject(whole, numbers)
    diagnosis = roles.diagnosis(labels.loc[:, labels.nunique() <= _MOST_LABELS])
    people = cells.as_text(frame[subject]) if subject else frame.index.to_series()
    named = labels.get(diagnosis, pd.Series(None, frame.index, object))
    groups, columns = roles.groups_of(named), {"subject": subject, "diagnosis": diagnosis}
    listed = named.dropna().groupby(groups.fillna("")).unique().map(sorted).to_dict()
    guesses = {"diagnoses": listed and {"control": [], "intermediate": [], "patient": []} | listed}
    others = frame.drop(columns=[subject, diagnosis], errors="ignore")

    if repeats := people.dropna().duplicated().any():
        flags, text = labels.loc[:, labels.nunique() <= 4], others.apply(cells.filled)
        fixed = (text.groupby(people).nunique() <= 1).mean() >= 0.95
        dated = others.loc[:, fixed & ~others.columns.isin(flags.columns)]
        guesses["onset"] = onset = roles.onset(dated, flags)
        columns |= (keys := roles.clock(others, people, numbers, dated.get(onset.get("onset"))))
        table.layout = replace(table.layout, **keys)
    if clock := table.layout.clock:
        guesses["death"] = roles.death(dated, flags.filter(list(others)), frame[clock])
        if onset and (diagnosis == onset["onset_flag"] or "control" not in listed):
            columns |= onset | {"diagnosis": None}
            guesses["diagnoses"] = guesses["diagnoses"] if "control" in listed else {}
            groups = roles.groups_of(labels[onset["onset_flag"]], is_flag=True)
        with suppress(InputError):  # `ebm fit` will name the faulty cell
            months = (own := Clock(table, people)).months(own.visits).dropna().sort_values()

    guesses["covariates"] = roles.covariates(others, numbers, people)
    taken = frame.columns.intersection([*guesses["covariates"], *columns.values()])
    rest = numbers.drop(columns=taken, errors="ignore")
    guesses |= _biomarkers(rest, groups, people, months)
    if repeats and not clock:
        several = (rest[guesses["biomarkers"]].groupby(people).count() > 1).any()
        guesses["repeated"] = quoted(several.index[several])
        if several.tolist() == [True]:
            raise InputError(f"The table has one measure, so it may be in long format. {RESHAPE}")
    guesses["unused"] = quoted(frame.columns.drop([*taken, *rest]), 100)
    return guesses | {"columns": {key: name for key, name in columns.items() if name}}


def _check_not_wide(header: list[str]) -> None:
    """Wide: most columns have siblings. A bare number is a visit only if the diagnosis has one."""
    stem, visit = (pd.Series(own, header) for own in zip(*map(stem_and_visit, header), strict=True))
    spread = stem.duplicated(keep=False) & (stem != "")
    plain = ~visit.str.isdigit() | stem.str.fullmatch(roles.DIAGNOSIS)
    if spread.mean() > 0.5 and plain[spread].any():
        raise InputError(f"{quoted(stem.index[spread], 3)} show a wide format. {RESHAPE}")


def draft_study(path: Path, layout: Layout) -> str:
    """The text of a study file. `layout` carries only the options for reading."""
    if path.is_dir():
        guess = "# Guessed: an ADNI download, analysed as in Young et al. 2014. See docs/adni.md."
        return f"{guess}\n[adni]\nfolder = {_toml(path.as_posix())}\n"
    table = open_table(path, layout)
    named = [name for name in table.cells if re.fullmatch(identity.PERSON, words(name))]
    table.tidy(next(iter([*named, *table.cells]), None))
    if table.cells.empty or table.cells.shape[1] < 2:
        raise InputError("No table was found with a header and two biomarkers.")
    _check_not_wide(list(table.cells))
    for name in filter(table.value_labels.get, table.cells):
        table.cells[name] = table.labelled(name)
    writer = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True)
    writer.filters |= {"toml": _toml, "key": _toml_key}
    reading = {key: value for key, value in vars(layout).items() if value}
    known = {"path": path, "reading": reading, "limit": MAX_BIOMARKERS, "plain_codes": _PLAIN_CODES}
    return writer.get_template("draft.toml.j2").render(_guesses(table) | known) + "\n"
