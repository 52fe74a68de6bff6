"""Matplotlib's own font, cut down to the common characters.

With the whole font's 6,000 glyphs, a PDF takes longer to pick out its own than to draw the figure.
"""

from contextlib import suppress
from copy import replace
from pathlib import Path

import matplotlib as mpl
from matplotlib.font_manager import fontManager

from ebmlib.files import replacing

_WHOLE, _LIGHT, _FILE = "DejaVu Sans", "DejaVu Sans Common", "DejaVuSans.ttf"
_COMMON = [*range(0x20, 0x100), *map(ord, "\N{MINUS SIGN}≤≥…αβγ")]


def _write(path: Path) -> None:
    from fontTools import subset, ttLib  # which matplotlib brings

    options = subset.Options(notdef_outline=True, legacy_kern=True, glyph_names=True)
    options.drop_tables += ["FFTM", "MATH"]
    cutter = subset.Subsetter(options)
    cutter.populate(unicodes=_COMMON)
    with ttLib.TTFont(Path(mpl.get_data_path(), "fonts", "ttf", _FILE)) as font:
        cutter.subset(font)
        with replacing(path) as scratch:
            font.save(scratch)


def use_light_font() -> None:
    """Other characters, bold and italics come from the whole font. A user's own font stays."""
    choices = "^font.(family|sans-serif)$"
    if mpl.rcParams.find_all(choices) != mpl.rcParamsDefault.find_all(choices):
        return
    path = Path(mpl.get_cachedir(), f"ebmlib-{mpl.__version__}-{_FILE}")
    with suppress(OSError):  # the figures look the same without it
        if not path.exists():
            _write(path)
        fontManager.ttflist += [
            replace(
                face, name=_LIGHT, fname=str(path) if face.fname.endswith(_FILE) else face.fname
            )
            for face in fontManager.ttflist
            if face.name == _WHOLE
        ]
        mpl.rcParams["font.family"] = [_LIGHT, _WHOLE]
