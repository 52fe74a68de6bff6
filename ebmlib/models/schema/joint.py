"""The joint model's distributions in a model file."""

from typing import Any

import numpy as np

from ebmlib.joint.design import Design
from ebmlib.joint.ensemble import Ensemble
from ebmlib.joint.format_1 import Format1Posterior
from ebmlib.joint.parameters import DIAGNOSIS_MEANS, OWN_WIDTH, SHARED_MEANS
from ebmlib.models.schema.keys import KEYS, Content, Key, arrays, restore


def _read_design(parts: list[Any]) -> Design:
    *tables, n_subtypes, n_parts = parts
    kinds, firsts, levels, grid = map(np.array, tables)
    return Design(kinds, firsts, levels, grid, n_subtypes, n_parts)


_SHARED = arrays("markers typical limits times durations")
KEYS[Ensemble] = [
    *_SHARED,
    *arrays("slips logit_times diagnoses shared shares"),
    Key("follow_up"),
    Key("design", _read_design),
]
KEYS[Format1Posterior] = [*_SHARED, *arrays("grid weights clusters loadings")]


def read_distributions(content: Content) -> object:
    """A model of format 1 keeps its own kind of distributions, even when it is saved again."""
    return restore(Format1Posterior if "clusters" in content else Ensemble, content)


def from_format_1(content: Content) -> Content:
    """Its times are those of the one subtype."""
    return content | {
        "times": [[row] for row in content["times"]],
        "durations": [content["durations"]],
    }


def from_format_2(content: Content) -> Content:
    """It has none of the parameters of repeat visits, and its groups' shares are pooled."""
    widths, pooled = content["log_widths"], np.array(content["shares"])
    return content | {
        "markers": np.insert(content["markers"], [OWN_WIDTH] * 2, 0, axis=-1),
        "typical": np.insert(content["typical"], [OWN_WIDTH] * 2, 0, axis=-1),
        "diagnoses": [DIAGNOSIS_MEANS] * len(widths),
        "shared": [[width, *SHARED_MEANS[1:]] for width in widths],
        "shares": np.stack([0 * pooled, pooled, 0 * pooled], axis=1),
        "follow_up": 0.0,
    }
