"""What a model file holds, key by key, and how the files of earlier formats are brought up to it.

A released key never changes without a new FORMAT_VERSION, a migration and a fixture.
"""

from ebmlib.core.mixtures import Mixtures
from ebmlib.joint.evidence import shows_no_order
from ebmlib.models.forecasts import Outlook
from ebmlib.models.learned import Course, Learned
from ebmlib.models.levels import Event
from ebmlib.models.preprocessing import Recipe
from ebmlib.models.schema import joint, reading
from ebmlib.models.schema.keys import KEYS, Content, Key, arrays, optional_arrays, plain, restore
from ebmlib.models.staging import Staging

FORMAT_VERSION = 3


def _read_distributions(content: Content) -> object:
    return (
        restore(Mixtures, content) if "monotone" in content else joint.read_distributions(content)
    )


KEYS[Learned] = [
    *plain("kind settings columns converged n_subjects warnings thresholds misfit_share has_order"),
    Key("outlook", lambda part: part and restore(Outlook, part)),
    *optional_arrays("mcmc_variance evidence agreement"),
    *arrays("n_wild separation"),
    Key("subtypes", lambda parts: [restore(Course, part) for part in parts]),
    Key("staging", lambda part: restore(Staging, part)),
    Key("ranges", reading.read_ranges),
    Key("study", reading.read_source, attribute="source"),
]
KEYS[Course] = [*arrays("orders positional_variance"), *plain("diagnostics share_interval years")]
KEYS[Outlook] = plain("diagnoses covariates bounds scores")
KEYS[Staging] = [
    *arrays("centre unit orders shares"),
    Key("events", lambda rows: [Event(*row) for row in rows]),
    Key("recipes", lambda parts: [restore(Recipe, part) for part in parts]),
    Key("distributions", _read_distributions),
]
KEYS[Recipe] = [*plain("column divide_by multiply_by log slopes offsets"), Key("adjust_for", tuple)]
KEYS[Recipe] += [
    Key(name, optional=True) for name in ("control_mean", "control_sd", "new_sites", "strays")
]
KEYS[Mixtures] = [*arrays("means sds abnormal_share converged"), Key("monotone")]


def _from_format_1(content: Content) -> Content:
    if content["kind"] == "paper":  # its intervals are from MCMC alone
        content = content | {"settings": content["settings"] | {"n_resamples": 0}}
    unknown = dict.fromkeys(["mcmc_variance", "evidence", "misfit_share", "agreement"])
    staging = content["staging"]
    staging = staging | {
        "events": [[recipe["column"]] * 2 for recipe in staging["recipes"]],
        "orders": [staging["order"]],
        "shares": [1.0],
    }
    if content["kind"] == "joint":
        staging["distributions"] = joint.from_format_1(staging["distributions"])
    course = {key: content[key] for key in ("orders", "positional_variance", "rhat", "ess")}
    content = content | {"staging": staging, "subtypes": [course | {"share_interval": [1.0, 1.0]}]}
    return reading.from_format_1(content) | unknown | {"thresholds": {}}


def _from_format_2(content: Content) -> Content:
    staging = content["staging"]
    if "slips" in staging["distributions"]:
        staging = staging | {"distributions": joint.from_format_2(staging["distributions"])}
    subtypes = [
        course | {"diagnostics": {key: course[key] for key in ("rhat", "ess")}, "years": None}
        for course in content["subtypes"]
    ]
    has_order = not shows_no_order(content["evidence"])
    return content | {
        "staging": staging,
        "subtypes": subtypes,
        "has_order": has_order,
        "outlook": None,
    }


MIGRATIONS = {1: _from_format_1, 2: _from_format_2}  # each takes its format to the next


def read(content: Content, version: int) -> Learned:
    for earlier in range(version, FORMAT_VERSION):
        content = MIGRATIONS[earlier](content)
    return restore(Learned, content)
