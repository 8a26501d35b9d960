"""The figure of where the gap to One-Shot comes from."""

from __future__ import annotations

from pathlib import PurePath

from matplotlib.axes import Axes

from insitu._compare.page.costs import PEER_COLOURS
from insitu._compare.page.drawing import Picture, bytes_text, drawing, label, labelled_bars
from insitu._compare.results import Results
from insitu._compare.summary import STEPS, shares_of, step_costs
from insitu._compare.tables import number

_MOST_PROGRAMS = 24  # that get bars of their own
_COLOURS = (*PEER_COLOURS.values(), "#9ecae1", "#f0c987", "#0072b2", "#08306b")


def parts_figure(comparison: Results) -> Picture | None:
    """None if no program has a right output for every step."""
    criterion, parts = comparison.objective[0], comparison.parts
    if not parts:
        return None
    costs = step_costs(comparison.rows, criterion)
    picture = Picture("parts", f"The {criterion} at each step from One-Shot to the optimum")
    is_listed = 1 < len(costs) <= _MOST_PROGRAMS
    with drawing(picture, 6.4 if is_listed else 3) as figure:
        top, *below = figure.subfigures(1 + is_listed, squeeze=False)[:, 0]
        totals, beside = top.subplots(1, 2, sharey=True)
        _totals(totals, comparison, criterion)
        if len(costs) > 1:
            shares = [part.mean_share for part in parts]
            labelled_bars(beside, shares, [f"{share:.1%}" for share in shares], _COLOURS, room=0.2)
            beside.set_title("mean share of each program's dearest step", loc="left")
        else:
            _totals(beside, comparison, "traffic" if criterion == "peak" else "peak")
        totals.set_yticks(range(len(STEPS)), [f"{step}\n{adds}" for step, adds in STEPS.items()])
        totals.tick_params(labelsize=9)
        totals.invert_yaxis()
        for panel in below:
            _each_program(panel.subplots(), costs)
    return picture


def _totals(axes: Axes, comparison: Results, criterion: str) -> None:
    amounts = [float(part.totals[criterion]) for part in comparison.parts]
    as_text = number if criterion in ("copies", "allocs") else bytes_text
    labelled_bars(axes, amounts, list(map(as_text, amounts)), _COLOURS, room=0.2)
    count = comparison.parts[0].programs
    axes.set_title(criterion + f", summed over {count:,} programs" * (count > 1), loc="left")


def _each_program(axes: Axes, costs: dict[str, list[float]]) -> None:
    width = 1 / (len(STEPS) + 1.5)
    for at, amounts in enumerate(costs.values()):
        places = [at + width * (step - (len(STEPS) - 1) / 2) for step in range(len(STEPS))]
        if any(amounts):
            axes.bar(places, [100 * s for s in shares_of(amounts)], width, color=_COLOURS)
        else:
            axes.text(at, 3, "all 0", ha="center", fontsize=9)
    names = [label(PurePath(program).stem) for program in costs]
    axes.set_xticks(range(len(costs)), names, rotation=30, ha="right", fontsize=9)
    axes.set(xlim=(-0.5, len(costs) - 0.5), ylim=(0, 100))
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.set_title("each program's share of its dearest step", loc="left")
