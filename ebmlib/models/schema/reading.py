"""What a model file keeps in order to read new tables as the training table was read."""

from typing import Any

from ebmlib.models.learned import Source
from ebmlib.models.schema.keys import KEYS, Content, Key, plain, restore
from ebmlib.readers.plausibility import Range
from ebmlib.readers.visits import Layout

KEYS[Source] = [
    *plain("name subgroup synthetic adni"),
    Key("controls", optional=True),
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
    """Format 1 has only the 5th and 95th percentiles, so the extremes are taken to lie beyond."""
    span = usual.high - usual.low
    lowest = usual.low - span / 2 if usual.signed else max(usual.low - span / 4, usual.low / 2)
    return usual.fenced(lowest, usual.high + max(usual.high - usual.median, span / 4))


def from_format_1(content: Content) -> Content:
    study = content["study"]
    if study:
        study = study | {"layout": study["layout"] | {"time": None, "time_unit": None}}
    ranges = [[name, list(_fenced(Range(*usual)))] for name, usual in content["ranges"]]
    return content | {"study": study, "ranges": ranges}
