"""What a model file keeps in order to read new tables as the training table was read."""

from typing import Any

import numpy as np

from ebmlib.models.learned import Source
from ebmlib.models.schema.keys import KEYS, Content, Key, plain, restore
from ebmlib.readers.plausibility import HIGHEST_SCORE, Range
from ebmlib.readers.visits import Layout

KEYS[Source] = [
    *plain("name subgroup synthetic adni"),
    *(Key(name, optional=True) for name in ("controls", "fit_visit", "sketch", "biomarkers")),
    Key("layout", lambda part: restore(Layout, part)),
]
KEYS[Layout] = [
    *plain("kinds subject diagnosis months date time time_unit diagnoses missing own_missing"),
    *plain("decimal date_format sheet encoding"),
    *(Key(name, optional=True) for name in ("onset", "onset_flag", "flag_values")),
]


def read_source(content: Content | None) -> Source | None:
    return restore(Source, content) if content else None


def read_ranges(pairs: list[Any]) -> list[tuple[Any, Range]]:
    return [(name, Range(*usual)) for name, usual in pairs]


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


def from_format_1(content: Content) -> Content:
    study = content["study"]
    if study:
        study = study | {"layout": study["layout"] | {"time": None, "time_unit": None}}
    ranges = [[name, list(_fenced(Range(*usual)))] for name, usual in content["ranges"]]
    return content | {"study": study, "ranges": ranges}
