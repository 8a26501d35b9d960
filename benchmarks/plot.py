"""The plot of growth: a panel for each shape of program."""

from __future__ import annotations

import math
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.figures import Curves

_COLOURS = {"insitu": "#0072b2", "One-Shot": "#d55e00"}
_COLUMNS = 3


def draw(curves: Curves, path: Path) -> None:
    rows = math.ceil(len(curves) / _COLUMNS)
    figure = Figure(figsize=(9, 2.3 * rows + 0.8), layout="constrained")
    panels = figure.subplots(rows, _COLUMNS, sharex=True, sharey=True, squeeze=False).flatten()
    for panel, (shape, tools) in zip(panels, curves.items(), strict=False):
        for tool, runs in tools.items():
            colour = _COLOURS[tool]
            times = [run.seconds for run in runs.values()]
            panel.loglog(list(runs), times, ".-", color=colour, label=tool)
            for ops, run in runs.items():
                if run.was_cut_off:
                    panel.plot(ops, run.seconds, "^", color=colour, markersize=9)
        panel.set_title(shape, fontsize=10)
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.grid(alpha=0.3)
    for unused in panels[len(curves) :]:
        unused.set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel("ops (▲ stopped before it finished)", fontsize=10)
    figure.supylabel("seconds, whole process", fontsize=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "insitu"}):
        figure.savefig(path, metadata={"Date": None})
