"""`ebm init`."""

from pathlib import Path
from typing import Any

from ebmlib.batch.commands import advising_options
from ebmlib.errors import Problems
from ebmlib.readers.tables import Layout
from ebmlib.study.draft import draft_study


def main(table: Path, **reading: Any) -> None:
    with advising_options(), Problems(table.name).fatal():
        print(draft_study(table, Layout({}, **reading)), end="")
