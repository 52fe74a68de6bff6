"""One module for each subcommand, with its `add_arguments` and its `main`.

Results go to standard output, and all else to standard error. Heavy imports wait until `main`.
"""

import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager

from ebmlib.errors import InputError
from ebmlib.study import bundled

STUDY_HELP = f"a study file, or one of: {', '.join(bundled.STUDIES)}"


def tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def add_new_sites_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--new-sites",
        action="store_true",
        help="set the offsets of a site that the model hasn't seen, from that site's controls",
    )


def add_reading_options(parser: ArgumentParser) -> None:
    parser.add_argument("--sheet", help="the workbook's sheet, if several fit")
    parser.add_argument("--decimal", choices=".,", metavar="MARK", help="the decimal mark, if open")
    parser.add_argument("--encoding", help="for text that is neither Unicode nor Western European")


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
