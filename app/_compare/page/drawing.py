"""What all the figures share."""

from __future__ import annotations

import io
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from matplotlib import style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from insitu._compare.tables import printable

_WIDTH = 11  # inches
_LONGEST_LABEL = 36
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


def in_bytes(axis: Axis, ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(ticks, integer=True))
    axis.set_major_formatter(EngFormatter("B"))


def bytes_text(amount: float) -> str:
    return str(EngFormatter("B")(float(f"{amount:.3g}")))


def label(name: str) -> str:
    """Both ends of a long name are kept, since commands tend to differ in their last flags."""
    name, half = printable(name), _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}"
