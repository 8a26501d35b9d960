"""A comparison as one HTML page. The template escapes every text, and the figures are SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

from insitu._compare import tables
from insitu._compare.details import Detail
from insitu._compare.page import costs, memory, parts
from insitu._compare.page.drawing import Picture
from insitu._compare.page.excerpts import Line, marked_lines
from insitu._compare.results import Comparison, Row
from insitu._explain.text import reason_for

_MOST_COPIES = 200  # of one strategy, and likewise its mistakes
_MOST_LINES = 20_000  # of the whole source
_MOST_ROWS = 20_000


@dataclass(frozen=True, slots=True)
class Tab:
    """One strategy on the program."""

    row: Row
    detail: Detail
    lifetimes: Sequence[Picture]
    largest: tables.Table
    lines: Sequence[Line]


def render(comparison: Comparison, details: Mapping[str, Detail]) -> str:
    environment = Environment(
        loader=FunctionLoader(lambda name: (files(__name__) / name).read_text(encoding="utf-8")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = tables.number
    environment.filters["reason"] = reason_for
    environment.filters["printable"] = tables.printable
    programs = tables.programs_of(comparison)
    is_one = len(programs) == 1
    own = _program(comparison, details) if is_one else _corpus(comparison)
    return environment.get_template("program.jinja" if is_one else "corpus.jinja").render(
        programs=programs,
        objective=comparison.objective,
        table=tables.strategy_table(comparison),
        extra_tables=list(tables.extra_tables(comparison)),
        parts=parts.parts_figure(comparison),
        part_tables=list(tables.part_tables(comparison)),
        problems=tables.problems(comparison),
        most_rows=_MOST_ROWS,
        **own,
    )


def _program(comparison: Comparison, details: Mapping[str, Detail]) -> dict[str, object]:
    rows = [row for row in tables.series_of(comparison, "strategies") if row.cost]
    right = [row for row in rows if row.verdict != "wrong"]
    colours = {row.strategy: costs.colours(comparison)[row.strategy] for row in rows}
    functions = memory.main_functions(details)
    tabs = [
        Tab(
            row,
            detail,
            memory.lifetimes(detail, functions, colours[row.strategy]),
            memory.largest(detail),
            marked_lines(found, _MOST_COPIES)
            if (found := detail.explanation or detail.audit)
            else [],
        )
        for row in rows
        if (detail := details.get(row.strategy))
    ]
    explained = (detail.explanation or detail.audit for detail in details.values())
    source = next((each.lines for each in explained if each), ())
    drawn = {row.strategy: details[row.strategy] for row in right if row.strategy in details}
    timed = [function for function in functions if any(function in d.steps for d in drawn.values())]
    return {
        "bars": costs.side_by_side(right, colours) if right else None,
        "trade_off": costs.trade_off(tables.series_of(comparison, "trade-off")),
        "live": [memory.live(drawn, function, colours) for function in timed],
        "tabs": tabs,
        "source": source,
        "most_copies": _MOST_COPIES,
        "most_lines": _MOST_LINES,
    }


def _corpus(comparison: Comparison) -> dict[str, object]:
    return {
        "gaps": tables.gap_table(comparison),
        "worst": tables.worst_table(comparison),
        "distribution": costs.gap_distribution(comparison),
    }
