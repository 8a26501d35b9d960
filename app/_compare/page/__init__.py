"""A comparison as one HTML page. The template escapes every text, and the figures are SVG."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

from insitu._compare import tables
from insitu._compare.details import Detail
from insitu._compare.page import costs, memory, parts
from insitu._compare.page.drawing import Picture
from insitu._compare.page.excerpts import Line, marked_lines
from insitu._compare.results import Results
from insitu._compare.rows import Row
from insitu._explain.text import reason_for

_MOST_COPIES = 200  # of one strategy, and likewise its mistakes
_MOST_LINES = 20_000  # of the whole source
_MOST_ROWS = 20_000
_LONGEST_NAME = 80  # of a figure


@dataclass(frozen=True, slots=True)
class Tab:
    """One strategy on the program."""

    row: Row
    detail: Detail
    lifetimes: Sequence[Picture]
    largest: tables.Table
    lines: Sequence[Line]


def render(comparison: Results, details: Mapping[str, Detail]) -> str:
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
    return environment.get_template("program.jinja" if is_one else "corpus.jinja").render(
        programs=programs,
        objective=comparison.objective,
        table=tables.strategy_table(comparison),
        extra_tables=list(tables.extra_tables(comparison)),
        provenance=_provenance(comparison),
        part_tables=list(tables.part_tables(comparison)),
        problems=tables.problems(comparison),
        most_rows=_MOST_ROWS,
        **_drawn(comparison, details)[0],
    )


def figures(comparison: Results, details: Mapping[str, Detail]) -> dict[str, str]:
    """Each figure of the page as SVG, by a name that is fit for a file."""
    return {picture.name: picture.svg for picture in _drawn(comparison, details)[1]}


def _drawn(
    comparison: Results, details: Mapping[str, Detail]
) -> tuple[dict[str, object], list[Picture]]:
    """What the template needs of one program or of a corpus, and the pictures among it."""
    is_one = len(tables.programs_of(comparison)) == 1
    own = _program(comparison, details) if is_one else _corpus(comparison)
    own["parts"] = parts.parts_figure(comparison)
    pictures = list(_pictures_in(list(own.values())))
    taken = Counter[str]()
    for picture in pictures:
        name = re.sub(r"[^a-z0-9_]+", "-", picture.name.lower())[:_LONGEST_NAME].strip("-")
        taken[name] += 1
        picture.name = name if taken[name] == 1 else f"{name}.{taken[name]}"
    return own, pictures


def _pictures_in(item: object) -> Iterator[Picture]:
    if isinstance(item, Picture):
        yield item
    elif isinstance(item, Tab):
        yield from item.lifetimes
    elif isinstance(item, list):
        for each in item:
            yield from _pictures_in(each)


def _provenance(comparison: Results) -> tables.Table:
    versions = sorted({row.insitu_version or "of an unknown version" for row in comparison.rows})
    given = {**comparison.options, **comparison.request}
    rows = [[name, json.dumps(value, ensure_ascii=False)] for name, value in given.items()]
    return tables.Table(f"insitu {' and '.join(versions)}", ["option", "value"], rows, labels=2)


def _program(comparison: Results, details: Mapping[str, Detail]) -> dict[str, object]:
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
        "bars": costs.side_by_side(comparison) if right else None,
        "trade_off": costs.trade_off(tables.series_of(comparison, "trade-off")),
        "work_trade_off": costs.work_trade_off(
            tables.series_of(comparison, "work-trade-off"), colours
        ),
        "live": [memory.live(drawn, function, colours) for function in timed],
        "tabs": tabs,
        "source": source,
        "most_copies": _MOST_COPIES,
        "most_lines": _MOST_LINES,
    }


def _corpus(comparison: Results) -> dict[str, object]:
    return {
        "gaps": tables.gap_table(comparison),
        "worst": tables.worst_table(comparison),
        "distribution": costs.gap_distribution(comparison),
    }
