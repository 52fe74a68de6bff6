"""A biomarker's events: one, or else one for each of its levels."""

import numpy as np

from ebmlib.core.scaling import SEPARATION_Z, typical
from ebmlib.errors import InputError, quoted
from ebmlib.models.preprocessing import MOST_LEVELS, Event
from ebmlib.models.training_table import TrainingTable

FEWEST = 5  # subjects on each side of a level, as for the smallest diagnostic group
_SHORT_RATING = 7  # distinct values. A longer scale bears an adjustment as a measurement does.
ROUNDING = 1e-3  # in scaled units: a rating that equals a level must count as reaching it


def directions(training: TrainingTable) -> np.ndarray:
    """Those that are stated or follow from levels, which run the way of the disease; or else 0."""
    recipes, given = training.recipes, training.directions
    ways, known = np.array([np.sign(np.diff(own.levels).sum()) for own in recipes], int), given
    if training.diagnosed and ways.any():
        scaled = training.scaled
        known = np.where(given, given, np.sign(scaled.unit) * (scaled.separation > SEPARATION_Z))
    if not training.diagnosed and (needy := [own.column for own in recipes if own.z_levels]):
        raise InputError(f"With no controls, give {quoted(needy)} levels, not z_levels.")
    for name, way, other in zip(training.names, ways, known, strict=True):
        if way * other < 0:
            clash = "rise, but it falls" if way > 0 else "fall, but it rises"
            raise InputError(f"The levels of {name!r} {clash} with disease. Reverse them.")
    signs = np.where(ways, ways, given)
    if not (training.diagnosed or training.schedule or signs.any()):
        signs = np.array([len(own.levels) for own in recipes])  # a single level means "at least"
        if not signs.any():
            raise InputError(
                "Nothing says which way these biomarkers move with disease. Give diagnoses, repeat "
                "visits, levels or directions."
            )
    return signs


def _levels(training: TrainingTable, index: int) -> dict[float, str]:
    """A biomarker's levels after preprocessing, and how each reads."""
    recipe, scaled = training.recipes[index], training.scaled
    name, unit = recipe.column, scaled.unit[index]
    if recipe.inputs[1:] and training.table[name].nunique() <= _SHORT_RATING:
        raise InputError(f"{name!r} is a rating with levels. Remove its adjust_for and divide_by.")
    relation = "≥" if unit > 0 else "≤"
    if recipe.levels:  # at the controls' mean divisor and covariates
        usual = training.table[training.normal] if training.diagnosed else training.table
        levels = np.array(recipe.levels) * recipe.multiply_by
        levels /= usual[recipe.divide_by].mean() if recipe.divide_by else 1
        texts = [f"{relation} {level:.10g}" for level in recipe.levels]
        return dict(zip(np.log(levels) if recipe.log else levels, texts, strict=True))
    healthy = scaled.values[index, training.normal & ~np.isnan(scaled.values[index])]
    healthy = healthy[typical(healthy)]
    if (sd := healthy.std(ddof=1)) < ROUNDING:
        raise InputError(f"All controls have the same {name!r}, so give it levels, not z_levels.")
    relation += " +" if unit > 0 else " \N{MINUS SIGN}"
    mean, centre = healthy.mean(), scaled.centre[index]
    return {(mean + sd * z) * unit + centre: f"{relation}{z:g} SD" for z in recipe.z_levels}


def find_events(training: TrainingTable, index: int) -> list[Event]:
    """The events of the biomarker in row `index`. The table gets notes on levels of no use."""
    recipe, scaled = training.recipes[index], training.scaled
    name, seen = recipe.column, ~np.isnan(scaled.values[index])
    if not (recipe.levels or recipe.z_levels):
        return [Event(name, name)]
    values, people = scaled.values[index, seen], training.visits.subject[seen]
    rated, events, notes = len(np.unique(values)) <= MOST_LEVELS + 1, [], training.notes
    for number, (level, condition) in enumerate(_levels(training, index).items(), 1):
        reached = values >= (level - scaled.centre[index]) / scaled.unit[index] - ROUNDING
        count, n_short = (len(np.unique(people[side])) for side in (reached, ~reached))
        own = f"level '{name}:{number}' ({name} {condition})"
        if min(count, n_short) < FEWEST:
            fate = "reach it" if count < FEWEST else "fall short"
            notes.append(f"The {own} is dropped, since fewer than {FEWEST} subjects {fate}.")
            continue
        events.append(Event(f"{name}:{number}", name, condition, float(level), rated))
        if events[-1].name in training.names:
            raise InputError(f"{events[-1].name!r} names both a biomarker and a level. Rename it.")
        if training.diagnosed and reached[training.normal[seen]].mean() > 0.5:
            notes.append(f"Most controls have reached the {own}, so its early place says little.")
    if not events:
        notes.append(f"{name!r} has no level left, so it has one event, from normal to abnormal.")
    return events or [Event(name, name)]
