"""The cut-down font changes nothing but the time that a PDF takes."""

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ebmlib.notebook.font import use_light_font

DEFAULT = {"font.family": ["sans-serif"]}


def pixels():
    figure = Figure((4, 1))
    for row, weight in enumerate(["normal", "bold"]):
        figure.text(0, row / 2, "AVa fit Aβ ≤ 26 Köln Győr Омск", weight=weight)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def test_text_looks_the_same():
    with mpl.rc_context(DEFAULT):
        whole = pixels()
        use_light_font()
        assert mpl.rcParams["font.family"] != DEFAULT["font.family"]
        assert (pixels() != whole).mean() < 0.002


def test_a_chosen_font_stays():
    with mpl.rc_context({"font.family": ["serif"]}):
        use_light_font()
        assert mpl.rcParams["font.family"] == ["serif"]
