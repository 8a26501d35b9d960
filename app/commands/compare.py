"""Set the optimum beside the greedy orders, MLIR's One-Shot Bufferize and other tools."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from insitu.commands.flags import UsageError, add_options, options_from
from insitu.commands.paths import check_apart, check_writable
from insitu.rules.options import Options

if TYPE_CHECKING:
    from insitu._compare.tables import Table

_KEYWORDS = [
    "strategies",
    "tools",
    "each_move",
    "trade_off",
    "check",
    "outputs",
    "timeout",
    "jobs",
    "resume",
]


def configure(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("paths", metavar="PATH", nargs="+", help="a program, a folder of them, or - for stdin")
    flag("--format", choices=("table", "json", "csv"), default="table", help="(default: table)")
    flag("-o", "--output", metavar="OUT", default="-", help="default: stdout")
    flag("--html", metavar="OUT.html", help="also write a page with figures, which works offline")
    flag(
        "--strategies",
        metavar="A,B",
        help="beside optimal (default: each greedy one but by-cost, one-shot and one-shot-best)",
    )
    flag(
        "--tool",
        metavar="'[NAME=]COMMAND {}'",
        action="append",
        default=[],
        dest="tools",
        help="add a row for this, which prints the file {} bufferized",
    )
    flag(
        "--parts",
        action=argparse.BooleanOptionalAction,
        help="show where the gap to One-Shot comes from (default: with a page or figures)",
    )
    flag("--figure", metavar="OUT.svg", help="also draw those parts")
    flag("--figures", metavar="FOLDER", help="also write each figure of the page here, as SVG")
    flag("--each-move", action="store_true", help="show what each move and allowed liberty saves")
    flag(
        "--trade-off",
        action="store_true",
        help="list the least traffic, and the least work, for each peak",
    )
    flag("--no-check", action="store_false", dest="check", help="neither prove nor verify a row")
    flag("--outputs", metavar="FOLDER", help="keep each row's buffer program here")
    flag("--jobs", metavar="N", type=int, default=1, help="programs at a time (default: 1)")
    flag(
        "--timeout",
        metavar="SECONDS",
        type=float,
        help="stop a strategy or tool on one program "
        "(default: 150, or 30 more than twice --time-limit)",
    )
    flag("--resume", metavar="JOURNAL", help="keep finished programs here, and skip those that are")
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    options = options_from(arguments)
    drawings = [name for name in (arguments.html, arguments.figure) if name is not None]
    outputs = [arguments.output, *drawings, arguments.resume]
    _check_outputs(outputs, arguments, options)
    if arguments.figure is not None and arguments.parts is False:
        raise UsageError("--figure draws the parts that --no-parts leaves out")

    from insitu._compare.corpus import compare
    from insitu._compare.request import BadRequest
    from insitu._compare.tables import problems, programs_of, tables
    from insitu._files import make_folder, write_files

    keywords = {name: getattr(arguments, name) for name in _KEYWORDS}
    keywords["details"] = arguments.html is not None or arguments.figures is not None
    is_drawn = bool(drawings) or arguments.figures is not None
    keywords["parts"] = is_drawn if arguments.parts is None else arguments.parts
    if arguments.figures is not None:
        make_folder(arguments.figures)
    try:
        with _progress_bar() as progress:
            found = compare(arguments.paths, options, progress=progress, **keywords)
    except BadRequest as error:
        raise UsageError(str(error)) from None

    is_alone = len(arguments.paths) == 1 and not os.path.isdir(arguments.paths[0])
    if is_alone and not any(row.cost for row in found.rows):
        first = found.rows[0]
        where = "" if first.status == "failed" else f"{programs_of(found)[0]}:1:1: error: "
        print(where + first.message, file=sys.stderr)
        return 1
    for problem in problems(found):
        print(problem, file=sys.stderr)
    if arguments.format == "table":
        text = _as_text(tables(found))
    else:
        text = found.to_json() if arguments.format == "json" else found.to_csv()
    page = {} if arguments.html is None else {arguments.html: found.to_html()}
    is_blank = arguments.figure is not None and not found.parts
    if is_blank:
        cause = "no program has a right output for every step, so there is nothing to draw"
        print(f"{arguments.figure}:1:1: error: {cause}", file=sys.stderr)
    elif arguments.figure is not None:
        page[arguments.figure] = found.to_svg()
    if arguments.figures is not None:
        folder = arguments.figures
        figures = {
            os.path.join(folder, f"{name}.svg"): svg for name, svg in found.figures().items()
        }
        _check_outputs([*outputs, *figures], arguments, options)
        page |= figures
    write_files({arguments.output: text, **page})
    return int(is_blank or (is_alone and found.rows[0].counted("traffic") is None))


def _check_outputs(
    outputs: Sequence[str | None], arguments: argparse.Namespace, options: Options
) -> None:
    from insitu._compare.corpus import paths_of
    from insitu._tool import files_of

    programs = [path for given in dict.fromkeys(arguments.paths) for path in paths_of(given)]
    tools = [path for command in arguments.tools for path in files_of(command)]
    check_apart(outputs, [*programs, *tools], options)
    check_writable(outputs)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    is_log = not console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=is_log) as bar:
        task, logged = bar.add_task("comparing", total=None), 0

        def update(done: int, count: int) -> None:
            nonlocal logged
            bar.update(task, completed=done, total=count if count > 1 else None)
            if is_log and count > 1 and done * 10 >= logged * count:  # a line for each tenth
                logged = done * 10 // count + 1
                print(f"{done} of {count} programs", file=sys.stderr)

        yield update


def _as_text(tables: Sequence[Table]) -> str:
    from rich import table as rich
    from rich.console import Console

    from insitu._compare.tables import printable

    # So wide that no figure is ever cut or wrapped.
    text = io.StringIO()
    console = Console(file=text, width=100_000, markup=False, emoji=False, color_system=None)
    for position, table in enumerate(tables):
        columns = [
            rich.Column(heading, justify="left" if at < table.labels else "right")
            for at, heading in enumerate(table.headings)
        ]
        shown = rich.Table(*columns, box=None, pad_edge=False)
        for row in table.rows:
            shown.add_row(*map(printable, row))
        if position:
            console.print(f"\n{table.title}")
        console.print(shown)
        for note in table.notes:
            console.print(printable(note))
    return text.getvalue()
