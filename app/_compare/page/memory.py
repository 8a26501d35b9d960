"""Figures of when each buffer is in use. Time is counted in the ops of the source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from insitu._compare.details import Detail, Step
from insitu._compare.page.drawing import Picture, drawing, in_bytes, label
from insitu._compare.tables import Table
from insitu.rules.schedule import Buffer

_MOST_FUNCTIONS = 3
_MOST_LISTED = 10  # buffers
_MOST_SHAPES = 3000  # above this, a bitmap is smaller and quicker to show


def main_functions(details: Mapping[str, Detail]) -> list[str]:
    """Those in which the most bytes are live."""
    sizes = Counter[str]()
    for detail in details.values():
        sizes.update({name: max(s.live for s in steps) for name, steps in detail.steps.items()})
    return [function for function, size in sizes.most_common(_MOST_FUNCTIONS) if size]


def live(details: Mapping[str, Detail], function: str, colours: Mapping[str, str]) -> Picture:
    """Strategies with the same curve share one line."""
    curves: dict[tuple[Step, ...], list[str]] = {}
    for name in colours:
        if name in details and function in details[name].steps:
            curves.setdefault(tuple(details[name].steps[function]), []).append(name)
    picture = Picture(
        f"live-memory-{function}", f"The bytes that are live at each op of @{function}"
    )
    with drawing(picture, max(3.4, 0.8 + 0.25 * len(details))) as figure:
        axes, lines = figure.subplots(), []
        for rank, (steps, names) in enumerate(curves.items()):
            amounts = [float(step.live) for step in (*steps, steps[-1])]
            look: dict[str, Any] = {"lw": 1 if rank else 1.8, "zorder": 2 if rank else 3}
            colour = colours[names[0]]
            lines += axes.step(range(len(amounts)), amounts, where="post", color=colour, **look)
            axes.plot(amounts.index(max(amounts)) + 0.5, max(amounts), "v", color=colour, ms=5)
        legends = ["\n".join(map(label, names)) for names in curves.values()]
        figure.legend(lines, legends, loc="outside right upper", fontsize=9, labelspacing=0.9)
        _over_time(axes, function, steps, "live bytes")
    return picture


def lifetimes(detail: Detail, functions: Sequence[str], colour: str) -> list[Picture]:
    """A box for each buffer, in a band for its allocation."""
    pictures = []
    for function in functions:
        if not (buffers := _within(detail, function)):
            continue
        end = len(detail.steps[function])
        heights = _allocation_sizes(buffers)
        floors = dict(zip(heights, accumulate(heights.values(), initial=0), strict=False))
        name = f"lifetimes-{detail.strategy}-{function}"
        picture = Picture(name, f"The lifetime of each buffer in @{function}")
        with drawing(picture, 3.4) as figure:
            axes = figure.subplots()
            bands = [_box(0, end, floors[n], heights[n]) for n in list(heights)[::2]]
            boxes = [
                _box(b.first_step, b.last_step + 1, floors[b.allocation] + b.offset, b.size)
                for b in buffers
            ]
            look: dict[str, Any] = {"rasterized": len(boxes) > _MOST_SHAPES, "linewidth": 0.4}
            axes.add_collection(PolyCollection(bands, fc="#f1f1f1", ec="none", **look))
            axes.add_collection(PolyCollection(boxes, fc=(colour, 0.6), ec=colour, **look))
            axes.set(xlim=(0, end), ylim=(0, float(max(sum(heights.values()), 1))))
            _over_time(axes, function, detail.steps[function], "allocations, stacked")
        pictures.append(picture)
    return pictures


def largest(detail: Detail) -> Table:
    buffers = sorted(detail.buffers, key=lambda buffer: -buffer.size)[:_MOST_LISTED]
    rows = [
        [
            f"@{b.function}",
            f"{b.size:,}",
            *map(str, (b.location.line, b.last_use.line)),
        ]
        for b in buffers
    ]
    headings = ["function", "bytes", "made on line", "last used on line"]
    title = f"The largest {len(rows)} of {len(detail.buffers):,} buffers"
    return Table(title if len(rows) < len(detail.buffers) else "The buffers", headings, rows)


def _within(detail: Detail, function: str) -> list[Buffer]:
    return [buffer for buffer in detail.buffers if buffer.function == function]


def _allocation_sizes(buffers: Sequence[Buffer]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for buffer in buffers:
        sizes[buffer.allocation] = max(sizes.get(buffer.allocation, 0), buffer.offset + buffer.size)
    return sizes


def _box(start: int, stop: int, floor: int, height: int) -> list[tuple[float, float]]:
    low, high = float(floor), float(floor + height)
    return [(start, low), (stop, low), (stop, high), (start, high)]


def _over_time(axes: Axes, function: str, steps: Sequence[Step], amount: str) -> None:
    axes.set(xlabel=f"the ops of @{label(function)} in the source, by line", ylabel=amount)
    axes.set_xlim(0, len(steps))
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.xaxis.set_major_formatter(
        lambda at, _: str(steps[int(at)].line) if 0 <= at < len(steps) else ""
    )
    in_bytes(axes.yaxis)
