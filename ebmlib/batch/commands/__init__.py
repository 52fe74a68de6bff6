"""A module for each subcommand. Results go to standard output, and all else to standard error."""

import sys


def tell(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)
