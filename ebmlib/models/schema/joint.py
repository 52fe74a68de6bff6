"""The joint model's distributions in a model file."""

from ebmlib.joint.posterior import Posterior
from ebmlib.models.schema.keys import KEYS, Content, arrays, restore

KEYS[Posterior] = arrays("markers weights grid clusters loadings typical limits times durations")


def read_distributions(content: Content) -> Posterior:
    return restore(Posterior, content)
