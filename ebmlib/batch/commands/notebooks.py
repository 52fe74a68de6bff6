"""`ebm notebooks`."""

import shutil
from argparse import ArgumentParser
from pathlib import Path

from ebmlib.errors import InputError, quoted
from ebmlib.study import bundled

HELP = "copy the notebooks out for editing"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where to put them")


def main(folder: Path) -> None:
    sources = sorted(bundled.NOTEBOOKS.glob("*.ipynb"))
    if present := [source.name for source in sources if (folder / source.name).exists()]:
        raise InputError(f"{folder} already holds {quoted(present)}. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        shutil.copyfile(source, folder / source.name)
    print(f"Copied {len(sources)} notebooks. Run them with: ebm run STUDY --notebooks {folder}")
