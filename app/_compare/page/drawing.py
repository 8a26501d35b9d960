"""What all the figures share."""

from __future__ import annotations

import io
import warnings
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median_high

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from insitu._compare.tables import printable

_WIDTH = 11  # inches
_LONGEST_LABEL = 36
_OUTLIER = 8  # times the median
_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, for a reader to search and an editor to restyle
    "svg.hashsalt": "insitu",  # the same figure gets the same bytes
    "text.parse_math": False,  # a name may hold dollar signs
}


@dataclass
class Picture:
    name: str  # of the file that it can be saved as
    description: str
    svg: str = ""

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + b64encode(self.svg.encode()).decode()


@contextmanager
def drawing(picture: Picture, height: float) -> Iterator[Figure]:
    """What is drawn in the block becomes the picture. The user's own style plays no part."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(figsize=(_WIDTH, height), layout="constrained")
        yield figure
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    picture.svg = svg.getvalue().decode()


def labelled_bars(
    axes: Axes, amounts: Sequence[float], texts: Sequence[str], colours: Sequence[str], room: float
) -> None:
    """A bar that would flatten the others is broken off. `room` is the texts' share of a bar."""
    usual = median_high([amount for amount in amounts if amount] or [1])
    longest = max(amount for amount in (*amounts, usual) if amount <= _OUTLIER * usual)
    lengths = [amount if amount <= longest else 1.3 * longest for amount in amounts]
    bars = axes.barh(range(len(amounts)), lengths, color=colours)
    axes.bar_label(bars, texts, padding=3, fontsize=9)
    for at in (at for at, amount in enumerate(amounts) if amount > longest):
        for place in (1.1 * longest, 1.17 * longest):
            slash = [place - 0.02 * longest, place + 0.02 * longest], [at + 0.42, at - 0.42]
            axes.plot(*slash, color="white", linewidth=2)
    axes.set(xlim=(0, (1 + room) * max(*lengths, longest)), xticks=[])
    axes.spines.bottom.set_visible(False)


def in_bytes(axis: Axis, ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(ticks, integer=True))
    axis.set_major_formatter(EngFormatter("B"))


def bytes_text(amount: float) -> str:
    return str(EngFormatter("B")(float(f"{amount:.3g}")))


def label(name: str) -> str:
    """Both ends of a long name are kept, since commands tend to differ in their last flags."""
    name, half = printable(name), _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}"
