"""What a model file holds, and how the files of earlier formats are brought up to it.

Its keys are the fields of `Learned` and of the classes within it. A released field never changes
without a new FORMAT_VERSION, a migration and a fixture.
"""

from dataclasses import is_dataclass
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from ebmlib.joint.evidence import shows_no_order
from ebmlib.joint.parameters import DIAGNOSIS_MEANS, OWN_WIDTH, SHARED_MEANS
from ebmlib.models.learned import Learned
from ebmlib.readers.plausibility import HIGHEST_SCORE, Range

type Content = dict[str, Any]

FORMAT_VERSION = 3


def _restored(kind: Any, value: Any) -> Any:
    """A value from JSON, as the `kind` that its field is annotated with."""
    origin, parts = get_origin(kind), get_args(kind)
    if value is None:
        return None
    if kind is np.ndarray:
        return np.array(value)
    if origin is Union:  # of several classes, the one that has the most of the value's keys
        classes = [own for own in parts if is_dataclass(own)]
        shared = [len(get_type_hints(own).keys() & value) for own in classes]
        return _restored(classes[np.argmax(shared)] if classes else parts[0], value)
    if origin in (list, tuple):
        return origin(_restored(parts[place % len(parts)], own) for place, own in enumerate(value))
    if hasattr(kind, "_fields"):  # a named tuple
        return kind(*map(_restored, get_type_hints(kind).values(), value, strict=False))
    if isinstance(kind, type) and is_dataclass(kind):  # a field with a default may be absent
        hints = get_type_hints(kind)
        return kind(**{key: _restored(hints[key], value[key]) for key in hints.keys() & value})
    return value


def _fenced(usual: Range) -> Range:
    """Format 1 has only the 5th and 95th percentiles, so the fences are a few spans beyond."""
    span = usual.high - usual.low
    lowest = usual.low - span / 2 if usual.signed else max(usual.low - span / 4, usual.low / 2)
    highest = usual.high + max(usual.high - usual.median, span / 4)
    width = (highest - lowest) or abs(highest) or 1
    span = span or width
    floor, ceiling = lowest - 2 * width, highest + 2 * width
    if not usual.signed:
        median = usual.median or span / 100  # below a long tail, it may have been rounded to 0
        ratio = highest / median
        floor, growth = lowest - span, max(min(ratio, 3) ** 2, ratio)
        if usual.whole and usual.high <= HIGHEST_SCORE:  # it can be very poor, but has no tail
            floor, growth = 0, min(ratio, 4)
        elif lowest > median / 10:
            floor = max(floor, lowest * np.clip((lowest / median) ** 2, 0.1, 0.8))
        ceiling = max(highest + 1.5 * span, max(highest, width) * growth)
    return usual._replace(floor=float(f"{floor:.6g}"), ceiling=float(f"{ceiling:.6g}"))


def _from_format_1(content: Content) -> None:
    """It has one subtype, one event for each biomarker, and no evidence or thresholds."""
    staging, own = content["staging"], content["staging"]["distributions"]
    if content["kind"] == "paper":  # its intervals are from MCMC alone
        content["settings"]["n_resamples"] = 0
    else:
        own |= {"times": [[row] for row in own["times"]], "durations": [own["durations"]]}
    staging["events"] = [[recipe["column"]] * 2 for recipe in staging["recipes"]]
    staging |= {"orders": [staging["order"]], "shares": [1.0]}
    content["subtypes"] = [content | {"share_interval": [1.0, 1.0]}]
    content["ranges"] = [[name, _fenced(Range(*usual))] for name, usual in content["ranges"]]
    content |= dict.fromkeys(["mcmc_variance", "evidence", "misfit_share", "agreement"])
    content["thresholds"] = {}


def _from_format_2(content: Content) -> None:
    """It has nothing of repeat visits, and a joint model's shares are pooled over the groups."""
    if "slips" in (own := content["staging"]["distributions"]):
        for key in ("markers", "typical"):
            own[key] = np.insert(own[key], [OWN_WIDTH] * 2, 0, axis=-1)
        own["diagnoses"] = [DIAGNOSIS_MEANS] * len(own["log_widths"])
        own["shared"] = [[width, *SHARED_MEANS[1:]] for width in own["log_widths"]]
        pooled = np.array(own["shares"])
        own |= {"shares": np.stack([0 * pooled, pooled, 0 * pooled], axis=1), "follow_up": 0.0}
    for course in content["subtypes"]:
        course |= {"diagnostics": {key: course[key] for key in ("rhat", "ess")}, "years": None}
    content |= {"has_order": not shows_no_order(content["evidence"]), "outlook": None}


MIGRATIONS = {1: _from_format_1, 2: _from_format_2}  # each takes its format to the next, in place


def read(content: Content, version: int) -> Learned:
    for earlier in range(version, FORMAT_VERSION):
        MIGRATIONS[earlier](content)
    learned: Learned = _restored(Learned, content)
    return learned
