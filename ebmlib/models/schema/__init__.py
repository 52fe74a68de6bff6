"""What a model file holds, key by key, and how the files of earlier formats are brought up to it.

A released key never changes without a new FORMAT_VERSION, a migration and a fixture.
"""

from ebmlib.core.mixtures import Mixtures
from ebmlib.models.learned import Learned
from ebmlib.models.preprocessing import Recipe
from ebmlib.models.schema import joint, reading
from ebmlib.models.schema.keys import KEYS, Content, Key, arrays, optional_arrays, plain, restore
from ebmlib.models.staging import Staging

FORMAT_VERSION = 2


def _read_distributions(content: Content) -> object:
    return (
        restore(Mixtures, content) if "monotone" in content else joint.read_distributions(content)
    )


KEYS[Learned] = [
    *plain("kind settings columns converged n_subjects warnings thresholds misfit_share"),
    *optional_arrays("mcmc_variance evidence"),
    *arrays("orders positional_variance rhat ess n_wild separation"),
    Key("staging", lambda part: restore(Staging, part)),
    Key("ranges", reading.read_ranges),
    Key("study", reading.read_source, attribute="source"),
]
KEYS[Staging] = [
    *arrays("centre unit order"),
    Key("recipes", lambda parts: [restore(Recipe, part) for part in parts]),
    Key("distributions", _read_distributions),
]
KEYS[Recipe] = [*plain("column divide_by multiply_by log slopes offsets"), Key("adjust_for", tuple)]
KEYS[Recipe] += [Key(name, optional=True) for name in ("control_mean", "new_sites")]
KEYS[Mixtures] = [*arrays("means sds abnormal_share converged"), Key("monotone")]


def _from_format_1(content: Content) -> Content:
    if content["kind"] == "paper":  # its intervals are from MCMC alone
        content = content | {"settings": content["settings"] | {"n_resamples": 0}}
    unknown = dict.fromkeys(["mcmc_variance", "evidence", "misfit_share"])
    return reading.from_format_1(content) | unknown | {"thresholds": {}}


MIGRATIONS = {1: _from_format_1}  # each takes its format to the next


def read(content: Content, version: int) -> Learned:
    for earlier in range(version, FORMAT_VERSION):
        content = MIGRATIONS[earlier](content)
    return restore(Learned, content)
