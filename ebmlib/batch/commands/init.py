"""`ebm init`."""

from pathlib import Path
from typing import Any

from ebmlib.errors import Problems
from ebmlib.readers.tables import Layout
from ebmlib.study.draft import draft_study


def main(table: Path, **reading: Any) -> None:
    with Problems(table.name).fatal():
        print(draft_study(table, Layout({}, **reading)), end="")
