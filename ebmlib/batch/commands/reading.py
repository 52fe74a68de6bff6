"""For the commands that read a table without a study file, and take its keys as options."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ebmlib.errors import InputError


@contextmanager
def advising_options() -> Iterator[None]:
    """Where an error advises a key of the study file, name this command's option instead."""
    try:
        yield
    except InputError as error:
        message = re.sub(
            r"`(\w+)` in the study file", lambda key: f"--{key[1].replace('_', '-')}", str(error)
        )
        raise InputError(message) from None
