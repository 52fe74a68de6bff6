"""`ebm notebooks`."""

from pathlib import Path

from ebmlib.batch import manual
from ebmlib.errors import InputError, quoted
from ebmlib.files import write_text
from ebmlib.study import bundled


def main(folder: Path) -> None:
    sources = sorted(bundled.NOTEBOOKS.glob("*.ipynb"))
    if present := [source.name for source in sources if (folder / source.name).exists()]:
        raise InputError(f"{folder} already holds {quoted(present)}. Choose another folder.")
    for source in sources:
        write_text(folder / source.name, manual.relinked(source.read_text(encoding="utf-8")))
    manual.copy_beside(folder)
    print(f"Copied {len(sources)} notebooks. Run them with: ebm run STUDY --notebooks {folder}")
