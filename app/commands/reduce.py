"""Shrink a program while a gap, a wrong result or a command's status stays."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from insitu.commands.flags import UsageError, add_options, options_from
from insitu.commands.paths import check_apart, check_writable
from insitu.rules.options import STRATEGIES

if TYPE_CHECKING:
    from insitu._reduce import Reduced

_KEYWORDS = ("tool", "wrong", "command", "status", "matching", "timeout")


def configure(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("file", metavar="FILE", help="MLIR text or bytecode, or - for stdin")
    flag("-o", "--output", metavar="OUT", default="-", help="default: stdout")
    flag("--timeout", metavar="SECONDS", type=float, help="for one try (default: from the first)")
    flag = parser.add_argument_group(
        "what stays true",
        "With --strategy S, that S costs more than the optimum. "
        "S may also be one-shot, one-shot-best or FILE.py:FUNCTION.",
    ).add_argument
    flag("--tool", metavar="'COMMAND {}'", help="this bufferizer costs more than the optimum")
    flag("--wrong", action="store_true", help="the strategy's or the tool's output is wrong")
    flag("--command", metavar="'COMMAND {}'", help="this ends with the same status")
    flag("--status", metavar="N", type=int, help="which must be N")
    flag("--matching", metavar="REGEX", help="and it prints a match of this")
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from insitu._compare.duel import file_of
    from insitu._files import write_files
    from insitu._reduce import reduce
    from insitu._tool import Misuse, files_of

    keywords = {name: getattr(arguments, name) for name in _KEYWORDS}
    if getattr(arguments, "strategy", "optimal") not in STRATEGIES:  # Options has only insitu's
        keywords["strategy"] = vars(arguments).pop("strategy")
    options, strategy = options_from(arguments), keywords.get("strategy", "")
    commands = filter(None, [arguments.tool, arguments.command, strategy])
    inputs = [arguments.file, file_of(strategy), *(p for c in commands for p in files_of(c))]
    check_apart([arguments.output], inputs, options)
    check_writable([arguments.output])

    best: Reduced | None = None
    status = 0

    def keep(found: Reduced) -> None:
        nonlocal best
        best = found
        show(found)

    try:
        with _progress_line() as show:
            best = reduce(arguments.file, options, progress=keep, **keywords)
    except Misuse as error:
        raise UsageError(str(error)) from None
    except KeyboardInterrupt:
        if best is None:
            raise
        print("cut short: writing the smallest program so far", file=sys.stderr)
        status = 130
    write_files({arguments.output: best.text})
    print(f"{best.original_ops:,} ops became {best.ops:,}: {best.finding}", file=sys.stderr)
    return status


@contextmanager
def _progress_line() -> Iterator[Callable[[Reduced], None]]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
    is_log = not console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=is_log) as line:
        task, logged = line.add_task("trying the program", total=None), sys.maxsize

        def update(best: Reduced) -> None:
            nonlocal logged
            state = f"{best.ops:,} ops after {best.tried:,} tries"
            line.update(task, description=f"{state} (Ctrl-C takes the smallest so far)")
            if is_log and 2 * best.ops <= logged:  # a line each time that it halves
                logged = best.ops - 1
                print(state, file=sys.stderr)

        yield update
