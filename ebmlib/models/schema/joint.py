"""The joint model's distributions in a model file."""

from ebmlib.joint.ensemble import Ensemble
from ebmlib.joint.format_1 import Format1Posterior
from ebmlib.models.schema.keys import KEYS, Content, arrays, restore

_SHARED = arrays("markers grid typical limits times durations")
KEYS[Ensemble] = [*_SHARED, *arrays("logit_times log_widths shares")]
KEYS[Format1Posterior] = [*_SHARED, *arrays("weights clusters loadings")]


def read_distributions(content: Content) -> object:
    """A model of format 1 keeps its own kind of distributions, even when it is saved again."""
    return restore(Format1Posterior if "clusters" in content else Ensemble, content)
