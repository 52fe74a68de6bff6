"""A module for each subcommand. Results go to standard output, and all else to standard error."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ebmlib.errors import InputError


def tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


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
