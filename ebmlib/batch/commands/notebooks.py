"""`ebm notebooks`."""

from argparse import ArgumentParser
from pathlib import Path

from ebmlib.errors import InputError, quoted
from ebmlib.study import bundled

HELP = "copy the notebooks out for editing"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where to put them")


def main(folder: Path) -> None:
    from ebmlib.batch import manual
    from ebmlib.files import write_text

    sources = sorted(bundled.NOTEBOOKS.glob("*.ipynb"))
    if present := [source.name for source in sources if (folder / source.name).exists()]:
        raise InputError(f"{folder} already holds {quoted(present)}. Choose another folder.")
    for source in sources:
        write_text(folder / source.name, manual.relinked(source.read_text(encoding="utf-8")))
    manual.copy_beside(folder)
    print(f"Copied {len(sources)} notebooks. Run them with: ebm run STUDY --notebooks {folder}")
