"""A biomarker's events: one, or else one for each of its levels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ebmlib.core.orders import positions
from ebmlib.core.scaling import SEPARATION_Z, Scaled, typical
from ebmlib.errors import InputError, quoted
from ebmlib.joint.design import PLAIN, RAMP, RATING, Design, new_design
from ebmlib.models.inputs import numbers
from ebmlib.models.preprocessing import Recipe

FEWEST_REACHING = 5  # subjects, on each side of a level
MOST_LEVELS = 10
MOST_RATINGS = 11  # distinct values, as from 0 to 10. A biomarker with more is a measurement.
_SHORT_RATING = 7  # distinct values. A longer scale bears an adjustment as a measurement does.
_ROUNDING = 1e-3  # in scaled units: a rating that equals a level must count as reaching it


class Event(NamedTuple):
    name: Any  # the biomarker's, or such as "MMSE:1"
    biomarker: Any
    condition: str = ""  # such as "≤ 26"
    level: float | None = None  # after preprocessing
    rated: bool = False


class Stated(NamedTuple):
    """What the user asked for. At most one of the two has entries."""

    levels: tuple[float, ...] = ()
    z_levels: tuple[float, ...] = ()


def _as_numbers(name: Any, key: str, given: Any) -> tuple[float, ...]:
    if given is None:
        return ()
    listed = list(given) if pd.api.types.is_list_like(given) else []
    numeric = all(pd.api.types.is_integer(each) or pd.api.types.is_float(each) for each in listed)
    if not (0 < len(listed) <= MOST_LEVELS and numeric and np.isfinite(listed).all()):
        raise InputError(f"The {key} of {name!r} must be a list of 1 to {MOST_LEVELS} numbers.")
    return tuple(map(float, listed))


def stated_levels(recipe: Recipe, steps: Mapping[str, Any]) -> Stated:
    name = recipe.column
    stated = Stated(*(_as_numbers(name, key, steps.get(key)) for key in Stated._fields))
    if stated.levels and stated.z_levels:
        raise InputError(f"Give {name!r} levels or z_levels, not both.")
    gaps = np.diff(stated.levels)
    if not ((gaps > 0).all() or (gaps < 0).all()):
        raise InputError(f"List each of the levels of {name!r} once, from mild to severe.")
    if (np.diff([0, *stated.z_levels]) <= 0).any():
        raise InputError(
            f"The z_levels of {name!r} count SDs towards disease, so they must be above 0 and rise."
        )
    if recipe.log and min(stated.levels, default=1) <= 0:
        raise InputError(f"{name!r} is logged, so its levels must be above 0.")
    return stated


def _preprocessed(stated: Stated, recipe: Recipe, controls: pd.DataFrame) -> np.ndarray:
    """The levels after preprocessing, at the controls' mean divisor and covariates."""
    levels = np.array(stated.levels) * recipe.multiply_by
    if recipe.divide_by:
        levels /= np.nanmean(numbers(controls, recipe.divide_by))
    return np.log(levels) if recipe.log else levels


def direction(name: Any, stated: Stated, given: int, separation: float) -> int:
    """Levels run the way of the disease. `separation` is positive where patients are higher."""
    if len(stated.levels) < 2:
        return given
    sign = int(np.sign(stated.levels[1] - stated.levels[0]))
    if (given or (np.sign(separation) if abs(separation) > SEPARATION_Z else sign)) != sign:
        raise InputError(
            f"The levels of {name!r} {'rise' if sign > 0 else 'fall'}, but it "
            f"{'falls' if sign > 0 else 'rises'} with disease. List them from mild to severe."
        )
    return sign


def directions_without_controls(
    names: list[Any], stated: list[Stated], given: np.ndarray, repeats: bool
) -> np.ndarray:
    """Those that are stated or follow from levels, and 0 for the others."""
    if needy := [name for name, own in zip(names, stated, strict=True) if own.z_levels]:
        raise InputError(
            f"The z_levels of {quoted(needy)} count the controls' SDs, and without diagnoses there "
            "are no controls. Give levels in each column's own units."
        )
    signs = np.array([direction(*each, 0) for each in zip(names, stated, given, strict=True)])
    if repeats or signs.any():
        return signs
    # A single level has no way of its own, and is read as "at least".
    signs = np.array([len(own.levels) for own in stated])
    if not signs.any():
        raise InputError(
            "Nothing says which way these biomarkers move with disease. Give diagnoses, repeat "
            "visits, levels or directions."
        )
    return signs


def find_events(
    stated: Stated,
    recipe: Recipe,
    scaled: Scaled,
    index: int,
    table: pd.DataFrame,
    controls: np.ndarray,
    subject: np.ndarray,
) -> tuple[list[Event], list[str]]:
    """The events of the biomarker in row `index`, and notes on levels that are of no use."""
    name, row, unit = recipe.column, scaled.values[index], scaled.unit[index]
    sign, relation = (1, "≥") if unit > 0 else (-1, "≤")
    if any(stated) and recipe.inputs[1:] and table[name].nunique() <= _SHORT_RATING:
        raise InputError(
            f"{name!r} is a rating with levels, and its grades would no longer be grades after "
            "adjust_for or divide_by. Remove that step from it."
        )
    if stated.z_levels:
        healthy = row[controls & ~np.isnan(row)]
        healthy = healthy[typical(healthy)]
        mean, sd = healthy.mean(), healthy.std(ddof=1)
        if sd < _ROUNDING:
            raise InputError(
                f"All controls have the same {name!r}, so give it levels, not z_levels."
            )
        levels = (mean + sd * np.array(stated.z_levels)) * unit + scaled.centre[index]
        conditions = [
            f"{relation} {sign * z:+g} SD".replace("-", "\N{MINUS SIGN}") for z in stated.z_levels
        ]
    else:
        levels = _preprocessed(stated, recipe, table[controls] if controls.any() else table)
        conditions = [f"{relation} {level:.10g}" for level in stated.levels]
    measured, events, notes = ~np.isnan(row), [], []
    seen, people = row[measured], subject[measured]
    rated = len(np.unique(seen)) <= MOST_RATINGS
    for number, (level, condition) in enumerate(zip(levels, conditions, strict=True), 1):
        reached = seen >= (level - scaled.centre[index]) / unit - _ROUNDING
        count, n_short = (len(np.unique(people[side])) for side in (reached, ~reached))
        if min(count, n_short) >= FEWEST_REACHING:
            events.append(Event(f"{name}:{number}", name, condition, float(level), rated))
            if reached[controls[measured]].sum() > controls[measured].sum() / 2:
                notes.append(
                    f"Most controls have reached the level '{name}:{number}' ({name} {condition}), "
                    "so its early place says little about the disease."
                )
        else:
            fate = "reach" if count < FEWEST_REACHING else "fall short of"
            notes.append(
                f"The level '{name}:{number}' ({name} {condition}) is dropped, since fewer than "
                f"{FEWEST_REACHING} subjects {fate} it."
            )
    if notes and not events:
        notes.append(f"{name!r} has no level left, so it has one event, from normal to abnormal.")
    return events or [Event(name, name)], notes


def owners(events: Sequence[Event], names: Sequence[Any]) -> np.ndarray:
    """Each event's biomarker, as an index into `names`."""
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[event.biomarker] for event in events])


def design_of(
    events: Sequence[Event], names: Sequence[Any], scaled: Scaled, repeats: bool
) -> Design:
    markers = owners(events, names)
    kinds, levels = np.full(len(names), PLAIN), np.zeros(len(events))
    for index, (event, marker) in enumerate(zip(events, markers, strict=True)):
        if event.level is not None:
            kinds[marker] = RATING if event.rated else RAMP
            # A score reaches its level halfway up from the score before.
            margin = _ROUNDING if event.rated else scaled.resolution[marker] / 2
            levels[index] = (event.level - scaled.centre[marker]) / scaled.unit[marker] - margin
    # A resample can lack a biomarker altogether.
    return new_design(kinds, markers, np.nan_to_num(levels), repeats)


def in_level_order(orders: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """The same orders, with each biomarker's events rising through the places that they hold."""
    return positions(np.argsort(markers[orders], kind="stable"))
