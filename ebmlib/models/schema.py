"""What a model file holds, key by key, and how the files of earlier formats are brought up to it.

A key never changes without a new FORMAT_VERSION, a migration and a fixture. Attributes may.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ebmlib.core.mixtures import Mixtures
from ebmlib.joint.posterior import Posterior
from ebmlib.models.learned import Learned, Source
from ebmlib.models.preprocessing import Recipe
from ebmlib.models.staging import Staging
from ebmlib.readers.plausibility import Range
from ebmlib.readers.visits import Layout

Content = dict[str, Any]

FORMAT_VERSION = 1
MIGRATIONS: dict[int, Callable[[Content], Content]] = {}  # each takes its format to the next


class Key(NamedTuple):
    name: str
    read: Callable[[Any], Any] = lambda value: value
    attribute: str = ""  # where it isn't named as the key is


def _plain(names: str) -> list[Key]:
    return [Key(name) for name in names.split()]


def _arrays(names: str) -> list[Key]:
    return [Key(name, np.array) for name in names.split()]


KEYS: dict[type, list[Key]] = {
    Learned: [
        *_plain("kind settings columns converged n_subjects warnings"),
        *_arrays("orders positional_variance rhat ess n_wild separation"),
        Key("staging", lambda part: restore(Staging, part)),
        Key("ranges", lambda pairs: [(name, Range(*usual)) for name, usual in pairs]),
        Key("study", lambda part: restore(Source, part) if part else None, "source"),
    ],
    Staging: [
        *_arrays("centre unit order"),
        Key("recipes", lambda parts: [restore(Recipe, part) for part in parts]),
        Key("distributions", lambda part: restore(Mixtures if "sds" in part else Posterior, part)),
    ],
    Recipe: [*_plain("column divide_by multiply_by log slopes offsets"), Key("adjust_for", tuple)],
    Mixtures: [*_arrays("means sds abnormal_share converged"), Key("monotone")],
    Posterior: _arrays("markers weights grid clusters loadings typical limits times durations"),
    Source: [
        *_plain("name subgroup synthetic adni"),
        Key("layout", lambda part: restore(Layout, part)),
    ],
    Layout: [
        *_plain("kinds subject diagnosis months date diagnoses missing own_missing"),
        *_plain("decimal date_format sheet encoding"),
    ],
}


def stored(item: Any) -> Content:
    """An object's attributes under the file's keys."""
    return {key.name: getattr(item, key.attribute or key.name) for key in KEYS[type(item)]}


def restore(kind: type, content: Content) -> Any:
    return kind(**{key.attribute or key.name: key.read(content[key.name]) for key in KEYS[kind]})


def migrated(content: Content, version: int) -> Content:
    for earlier in range(version, FORMAT_VERSION):
        content = MIGRATIONS[earlier](content)
    return content
