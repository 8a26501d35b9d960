"""Test insitu or another bufferizer on generated programs, and shrink one that goes wrong."""

from __future__ import annotations

import argparse
import os
import random
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from insitu.commands.flags import UsageError, add_options, options_from

if TYPE_CHECKING:
    from insitu._fuzz import Failure, Fuzzed
    from insitu.rules.options import Options

_KEYWORDS = (
    *("examples", "tool", "find_gap", "jobs", "keep_going", "save_to"),
    *("constant", "max_ops", "one_shot", "prove"),
)
_STRATEGY_FLAGS = ("analysis_heuristic", "copy_before_write")


def configure(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--examples", metavar="N", type=int, default=1000, help="programs (default: 1000)")
    flag("--seed", metavar="N", type=int, help="repeats a campaign (default: a new one)")
    flag("--tool", metavar="'COMMAND {}'", help="test this, which prints the file {} bufferized")
    flag(
        "--find-gap",
        metavar="CONTENDER",
        help="find the small program on which this loses most: a strategy, one-shot, "
        "one-shot-best, 'COMMAND {}' or FILE.py:FUNCTION",
    )
    flag("--jobs", metavar="N", type=int, default=1, help="processes (default: 1)")
    flag("--keep-going", action="store_true", help="go on, and shrink a failure of each kind")
    flag("--save-to", metavar="DIR", default="insitu-failures", help="(default: insitu-failures)")
    flag("--mixed-options", action="store_true", help="vary the options that are not given")
    flag("--no-prove", dest="prove", action="store_false", help="only run each output")
    flag = parser.add_argument_group("programs").add_argument
    flag("--constant", action="store_true", help="constant sizes and trips, and no branches")
    flag("--max-ops", metavar="N", type=int, help="(default: no bound, or 15 with --find-gap)")
    flag("--one-shot", action="store_true", help="only ops that MLIR's One-Shot Bufferize takes")
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from insitu.verify.campaign import without_cache

    options = options_from(arguments)
    seed = random.randrange(10**9) if arguments.seed is None else arguments.seed
    keywords = {name: getattr(arguments, name) for name in _KEYWORDS}
    with without_cache(), _progress_bar(arguments.examples, seed) as progress:
        from insitu._fuzz import fuzz
        from insitu._fuzz.mixing import DRAWN
        from insitu._tool import Misuse

        if arguments.mixed_options:
            given = {*vars(arguments)} | {
                "strategy" for name in _STRATEGY_FLAGS if name in arguments
            }
            keywords["mixed_options"] = [name for name in DRAWN if name not in given]
        try:
            found = fuzz(options, seed=seed, progress=progress, **keywords)
        except Misuse as error:
            raise UsageError(str(error)) from None

    for verdict, reason in found.reasons.items():
        print(f"the first program that was {verdict}: {reason}", file=sys.stderr)
    if arguments.find_gap:
        _print_gap(found, arguments.find_gap, options)
    else:
        _print_campaign(found)
    for failure in found.failures:
        _print_failure(failure, sys.stderr if arguments.find_gap else sys.stdout)
    if found.failures:
        return 1
    has_tool = arguments.tool or "{}" in (arguments.find_gap or "")
    if has_tool and found.verdicts["refused"] == found.examples:
        print("insitu: error: the tool gave no output for any program", file=sys.stderr)
        return 1
    return 0 if found.verdicts["right"] else 3


@contextmanager
def _progress_bar(total: int, seed: int) -> Iterator[Callable[[str, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task, logged = bar.add_task(f"seed {seed}", total=total), 0

        def update(doing: str, done: int) -> None:
            nonlocal logged
            bar.update(task, completed=done, description=f"seed {seed}: {doing}")
            # A log gets a line for each tenth, the first of them at once for the seed's sake.
            if bar.disable and done * 10 >= logged * total:
                logged = done * 10 // total + 1
                print(f"seed {seed}: {done} of {total} programs", file=sys.stderr)

        yield update


def _print_campaign(found: Fuzzed) -> None:
    for title, counts in (("op", found.ops), ("hazard", found.hazards), ("move", found.moves)):
        if counts:
            _print_table(title, counts, found.examples)
    bufferized = found.examples - found.verdicts["refused"]
    print(f"seed {found.seed}: {found.examples} programs, {_counted(found.verdicts)}")
    if found.proofs:
        share = found.proofs["proved"] / sum(found.proofs.values())
        print(f"proofs: {_counted(found.proofs)} ({share:.1%} proved)")
    if bufferized:
        share = found.with_copies / bufferized
        print(f"{found.with_copies} of {bufferized} programs needed a copy ({share:.1%})")
    if found.with_tensors:
        print(f"{found.with_tensors} of {bufferized} outputs still have ops on tensors")


def _counted(verdicts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())


def _print_table(title: str, counts: Mapping[str, int], total: int) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    figures = (Column(name, justify="right") for name in ("programs", "share"))
    table = Table(Column(title, min_width=44), *figures, box=None, pad_edge=False)
    for name, count in sorted(counts.items(), key=lambda row: (-row[1], row[0])):
        table.add_row(name, str(count), f"{count / total:.1%}")
    Console(markup=False, highlight=False).print(table, "")


def _print_gap(found: Fuzzed, contender: str, options: Options) -> None:
    """As MLIR, so that the output can go straight to the other commands."""
    from insitu._compare.duel import name_of
    from insitu._fuzz.gap import gap_criterion

    name, criterion = name_of(contender), gap_criterion(options)
    verb, unit = ("copies", "bytes") if criterion == "copied" else ("costs", f"in '{criterion}'")
    print(f"// seed {found.seed}: {found.examples} programs")
    if (gap := found.gap) is None:
        print(f"// {name} {verb} no more than the optimum on any of them")
        return
    ratio = f" ({gap.greedy / gap.optimal:.3g}x)" if gap.optimal else ""
    print(f"// {name} {verb} {gap.greedy} {unit} and the optimum {gap.optimal}{ratio}", end="")
    print(f", in {len(gap.example.ops)} ops\n{gap.example.text}", end="")


def _print_failure(failure: Failure, file: TextIO) -> None:
    from insitu._fuzz.mixing import as_flags

    assert failure.path
    flags = as_flags(failure.options)
    sys.stdout.flush()
    print(f"\n{failure.message}", file=sys.stderr)
    print(f"\nfailed on {failure.path}, of {len(failure.example.ops)} ops:", file=file)
    print(failure.example.text, end="", file=file)
    if flags:
        print(f"under the options {shlex.join(flags)}", file=file)
    if failure.arguments is not None:
        source, output, inputs = (
            os.fspath(failure.path.with_suffix(suffix)) for suffix in (".mlir", ".out", ".json")
        )
        command = ["insitu", "verify", source, "--against", output, "--inputs", inputs]
        command += ["--function", failure.example.function, *flags]
        print(f"to see it again: {shlex.join(command)}", file=file)
