"""Keys tie a file's names to attributes, so that renaming an attribute can't break the format."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

type Content = dict[str, Any]


class Key(NamedTuple):
    name: str
    read: Callable[[Any], Any] = lambda value: value
    attribute: str = ""  # where it isn't named as the key is
    optional: bool = False  # a file may lack it, and the attribute then has its default


KEYS: dict[type, list[Key]] = {}


def plain(names: str) -> list[Key]:
    return [Key(name) for name in names.split()]


def arrays(names: str) -> list[Key]:
    return [Key(name, np.array) for name in names.split()]


def optional_arrays(names: str) -> list[Key]:
    return [
        Key(name, lambda rows: None if rows is None else np.array(rows)) for name in names.split()
    ]


def stored(item: Any) -> Content:
    """An object's attributes under the file's keys."""
    return {key.name: getattr(item, key.attribute or key.name) for key in KEYS[type(item)]}


def restore(kind: type, content: Content) -> Any:
    keys = [key for key in KEYS[kind] if key.name in content or not key.optional]
    return kind(**{key.attribute or key.name: key.read(content[key.name]) for key in keys})
