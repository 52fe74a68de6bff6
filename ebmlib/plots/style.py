"""What the figures share: colours, sizes and labels."""

import math
import re
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

COLUMN, PAGE = 3.5, 7.2  # a journal's two widths, in inches
# Okabe and Ito's colours, which stay apart in every common kind of colour blindness
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
RED, PURPLE, SKY = "#D55E00", "#CC79A7", "#56B4E9"
GROUP_COLOURS = {"control": SKY, "intermediate": "#222222", "patient": ORANGE}
_BEFORE_CONDITION = re.compile(r" (?=[≤≥] \S{1,16}(?: SD)?$)")


def use_style() -> None:
    plt.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=[BLUE, GREEN, ORANGE, SKY, PURPLE, RED, "#222222"]),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.linewidth": 0.6,
            "axes.titlelocation": "left",
            "axes.titlesize": 8.5,
            "axes.titley": 1.0,  # a fixed place spares measuring every tick label once more
            "figure.constrained_layout.use": True,
            "figure.figsize": (PAGE, 2.8),
            "font.size": 8,
            "legend.frameon": False,
            "legend.fontsize": 7.5,
            "lines.linewidth": 1.3,
            "pdf.fonttype": 42,
            "text.parse_math": False,  # a name with dollar signs stays a name
        }
    )
    warnings.filterwarnings("ignore", "Glyph .* missing from")


def short(label: object, width: int = 28) -> str:
    """Cut out the middle of a long name. A level's condition, such as "≤ 26", stays whole."""
    text, *condition = _BEFORE_CONDITION.split(str(label))
    cut = text if len(text) <= width else f"{text[: width - 9]}…{text[-8:]}"
    return " ".join([cut, *condition])


def whole_numbers(axis: Any, most: int = 8) -> None:
    axis.set_major_locator(MaxNLocator(nbins=most, integer=True))


def month_ticks(end: float) -> np.ndarray:
    """At most seven ticks from 0 to `end`, on whole years where follow-up is long enough."""
    unit = 12 if end >= 36 else 3 if end >= 9 else 1
    return np.arange(0, end + 1e-9, unit * math.ceil(end / unit / 6.99))


def height_for(n_events: int) -> float:
    """Inches for a plot with one labelled row per event."""
    return 1.0 + min(0.135 * max(n_events, 8), max(5.4, 0.075 * min(n_events, 200)))


def label_events(ax: Axes, names: list[Any], labels: Mapping[Any, str], offset: float = 0) -> None:
    """One row per event, first at the top. Past 200 events only every few are named."""
    rows = range(0, len(names), math.ceil(len(names) / 200))
    texts = [short(labels.get(names[row], names[row])) for row in rows]
    ax.set_yticks(
        np.add(rows, offset),
        texts,
        size=7.5 if len(names) <= 40 else 6 if len(names) <= 60 else 4.5,
    )
    ax.set_ylim(len(names) - 0.5 + offset, offset - 0.5)
    ax.tick_params(axis="y", length=0)


def intervals(ax: Axes, middle: Any, low: Any, high: Any, shift: float = 0, **style: Any) -> Any:
    """One row for each estimate, with its interval."""
    rows = np.arange(len(middle)) + shift
    colour = style.pop("color", BLUE)
    ax.hlines(rows, low, high, color=colour, linewidth=1.2)
    return ax.plot(middle, rows, style.pop("marker", "o"), color=colour, markersize=3.5, **style)[0]
