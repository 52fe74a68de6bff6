"""What a model file keeps in order to read new tables as the training table was read."""

from typing import Any

from ebmlib.models.learned import Source
from ebmlib.models.schema.keys import KEYS, Content, Key, plain, restore
from ebmlib.readers.plausibility import Range
from ebmlib.readers.visits import Layout

KEYS[Source] = [
    *plain("name subgroup synthetic adni"),
    Key("layout", lambda part: restore(Layout, part)),
]
KEYS[Layout] = [
    *plain("kinds subject diagnosis months date diagnoses missing own_missing"),
    *plain("decimal date_format sheet encoding"),
]


def read_source(content: Content | None) -> Source | None:
    return restore(Source, content) if content else None


def read_ranges(pairs: list[Any]) -> list[tuple[Any, Range]]:
    return [(name, Range(*usual)) for name, usual in pairs]


def from_format_1(content: Content) -> Content:
    return content
