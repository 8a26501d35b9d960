"""Figures of what the strategies cost."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from insitu._compare.page.drawing import (
    Picture,
    bytes_text,
    drawing,
    in_bytes,
    label,
    labelled_bars,
)
from insitu._compare.results import Results
from insitu._compare.rows import Row
from insitu._compare.summary import losses_of, rows_by_contender
from insitu._compare.tables import extra_work, series_of

# Okabe and Ito's colours, which colour-blind readers can tell apart. The first is the optimum's.
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#777777", "#7b3294", "#8c6d31")
PEER_COLOURS = {"one-shot": "#d55e00", "one-shot-best": "#222222"}
_BARS = ("copied", "refilled", "allocated", "peak")  # after `moved` or `traffic`
_LAST_RATIO = 64  # in a profile, where one outlier would squeeze all the rest
_EDGES = (1.1, 1.5, 2, 4, math.nextafter(math.inf, 0))  # the upper ends of the bins of ratios
_BINS = ("up to 1.1×", "to 1.5×", "to 2×", "to 4×", "over 4×", "optimum is 0", "failed or wrong")
_SHADES = ("#fdd49e", "#fdbb84", "#fc8d59", "#e34a33", "#b30000", "#4d004b", "#999999")

Ratios = Sequence[float | None]  # to the optimum, or None where there is no right output


def colours(comparison: Results) -> dict[str, str]:
    names = dict.fromkeys(row.strategy for row in series_of(comparison, "strategies"))
    return dict(zip([n for n in names if n not in PEER_COLOURS], cycle(_PALETTE))) | PEER_COLOURS


def side_by_side(comparison: Results) -> Picture:
    rows, palette = series_of(comparison, "strategies"), colours(comparison)
    criteria = ("moved" if comparison.objective[0] == "moved" else "traffic", *_BARS)
    picture = Picture("strategies", f"Bars of {', '.join(criteria)} for each strategy")
    with drawing(picture, 0.6 + 0.3 * len(rows)) as figure:
        panels = figure.subplots(1, len(criteria), sharey=True)
        for axes, criterion in zip(panels, criteria, strict=True):
            amounts = [float(row.counted(criterion) or 0) for row in rows]
            texts = [_bar_text(row, criterion) for row in rows]
            labelled_bars(axes, amounts, texts, [palette[row.strategy] for row in rows], room=0.6)
            axes.set_title(criterion, loc="left")
        _name_rows(panels[0], [row.strategy for row in rows])
    return picture


def _bar_text(row: Row, criterion: str) -> str:
    if (amount := row.counted(criterion)) is not None:
        return bytes_text(amount)
    return "wrong" if row.cost else row.status


def trade_off(rows: Sequence[Row]) -> Picture | None:
    right = [row for row in rows if row.verdict != "wrong"]
    points = sorted((float(r.cost.peak), float(r.cost.traffic)) for r in right if r.cost)
    if len(points) < 2:
        return None
    picture = Picture("trade-off", "The least traffic that fits under each peak")
    with drawing(picture, 3) as figure:
        axes = figure.subplots()
        peaks, traffics = zip(*points, strict=True)
        axes.step(peaks, traffics, "o-", where="post", color=_PALETTE[0])
        axes.set(xlabel="peak", ylabel="traffic")
        in_bytes(axes.xaxis, 8)
        in_bytes(axes.yaxis)
    return picture


def work_trade_off(rows: Sequence[Row], colours: Mapping[str, str]) -> Picture | None:
    """Each strategy's curve starts from the first row, which makes no trades."""
    pairs = zip(rows, extra_work(rows), strict=True)
    points = [(r.strategy, r.cost.peak, 100 * x) for r, x in pairs if r.cost and x is not None]
    if len(points) < 2:
        return None
    picture = Picture("work-trade-off", "The extra work that each strategy needs for each peak")
    with drawing(picture, 3) as figure:
        axes = figure.subplots()
        names = dict.fromkeys(name for name, _, _ in points)
        for name, style, colour in zip(names, ("o-", "s--"), _PALETTE, strict=False):
            own = sorted({points[0][1:], *(point[1:] for point in points if point[0] == name)})
            peaks, extras = zip(*own, strict=True)
            axes.step(
                peaks, extras, style, where="post", color=colours.get(name, colour), label=name
            )
        axes.set(xlabel="peak", ylabel="extra work")
        axes.yaxis.set_major_formatter("{x:g}%")
        in_bytes(axes.xaxis, 8)
        axes.legend()
    return picture


def gap_distribution(comparison: Results) -> Picture | None:
    """Each contender is held to all the programs that have an optimum, those it fails on too."""
    losses, ratios = losses_of(comparison.rows), dict[str, Ratios]()
    for name, rows in rows_by_contender(comparison.rows).items():
        measured = [row.ratio for row in rows if row.ratio is not None]
        if measured or losses[name]:
            ratios[name] = [*measured, *[None] * losses[name]]
    if not ratios:
        return None
    picture = Picture("gaps", "How many programs each strategy misses the optimum on, and how far")
    with drawing(picture, max(3.6, 1.6 + 0.35 * len(ratios))) as figure:
        counts, profile = figure.subplots(1, 2)
        _misses(counts, ratios)
        _profile(profile, ratios, colours(comparison))
    return picture


def _bin(ratio: float | None) -> int:
    return len(_BINS) - 1 if ratio is None else bisect_left(_EDGES, ratio)


def _misses(axes: Axes, ratios: Mapping[str, Ratios]) -> None:
    bins = [Counter(_bin(r) for r in each if r is None or r > 1) for each in ratios.values()]
    totals = [0] * len(bins)
    for position, (name, shade) in enumerate(zip(_BINS, _SHADES, strict=True)):
        widths = [counts[position] for counts in bins]
        bars = axes.barh(range(len(bins)), widths, left=totals, color=shade, label=name)
        totals = [total + width for total, width in zip(totals, widths, strict=True)]
    texts = [f"{n:,} of {len(each):,}" for n, each in zip(totals, ratios.values(), strict=True)]
    axes.bar_label(bars, texts, padding=3, fontsize=9)
    axes.set(xlim=(0, 1.3 * max(*totals, 1)), title="Programs on which it costs more or fails")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend(ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.1), fontsize=9)
    _name_rows(axes, list(ratios))


def _profile(axes: Axes, ratios: Mapping[str, Ratios], colours: Mapping[str, str]) -> None:
    """A performance profile. A curve stays below 100% by its failures and misses of zero."""
    worst = max([2, *(r for each in ratios.values() for r in each if r and math.isfinite(r))])
    end = min(1.2 * worst, _LAST_RATIO)
    lines = []
    for (name, each), dashes in zip(ratios.items(), cycle(("-", "--", "-.", ":")), strict=False):
        misses = sorted(r for r in each if r and 1 < r < end)
        met = sum(r is not None and r <= 1 for r in each)
        shares = [100 * (met + n) / len(each) for n in range(len(misses) + 1)]
        corners = [1, *misses, end], [*shares, shares[-1]]
        lines += axes.step(*corners, dashes, where="post", color=colours[name])
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,.0f}×")
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.set(xlim=(1, end), title="Programs within a factor of the optimum")
    axes.grid(alpha=0.25)
    names = list(map(label, ratios))
    axes.legend(lines, names, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.1), fontsize=9)


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(label, names)))
    axes.invert_yaxis()
