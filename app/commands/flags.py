"""The flags that stand for the fields of Options."""

from __future__ import annotations

import argparse
from dataclasses import fields
from typing import Any

from insitu.rules import options as known
from insitu.rules.options import Options


class UsageError(Exception):
    """The command line is at fault."""


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("search", argument_default=argparse.SUPPRESS)

    def flag(name: str, text: str, **details: Any) -> None:
        group.add_argument(name, help=text, **details)

    def switch(name: str, text: str) -> None:
        flag(name, text, action="store_true")

    def listed(names: tuple[str, ...]) -> str:
        return ", ".join(names)

    flag("--strategy", f"{listed(known.STRATEGIES)} (default: optimal)", metavar="S")
    flag(
        "--moves",
        f"some of {listed(known.MOVES)}, or a plugin's (default: all)",
        metavar="A,B",
        type=_names,
    )
    flag(
        "--allow",
        f"liberties that change the program: some of {listed(known.LIBERTIES)}, or all",
        metavar="A,B",
        type=_names,
    )
    flag(
        "--extra-work",
        "with the peak first, the fraction of work that recompute and split may add (default: 0)",
        metavar="F",
        type=float,
    )
    flag(
        "--objective",
        f"some of {listed(known.CRITERIA)}, the most important first "
        "(default: moved,allocated, and moved,peak under --dealloc)",
        metavar="A,B",
        type=_names,
    )
    flag(
        "--effort",
        "times the steps that each search may take (default: 1)",
        metavar="F",
        type=float,
    )
    flag(
        "--time-limit",
        "let the clock cut grounding and the search short (default: none)",
        metavar="SECONDS",
        type=float,
    )
    switch("--donate-arguments", "let public functions write over any argument")
    switch("--keep-arguments", "write only over arguments that are donated or marked writable")
    switch("--results-to-out-params", "build each result of constant size in a caller's buffer")
    switch("--results-owned", "return only buffers that the caller may free, as MLIR assumes")
    flag("--assume-size", "of a dynamic dimension (default: 64)", metavar="N", type=int)
    flag("--assume-trips", "of a loop, where unknown (default: 16)", metavar="N", type=int)
    flag("--assume-odds", "that a condition holds (default: 0.5)", metavar="P", type=float)

    group = parser.add_argument_group("passes that run first", argument_default=argparse.SUPPRESS)
    switch("--lower", "take StableHLO or TOSA to linalg")
    switch("--fuse", "run MLIR's elementwise fusion")

    group = parser.add_argument_group("memory", argument_default=argparse.SUPPRESS)
    switch("--dealloc", "free each buffer after its last use")
    switch("--arena", "pack temporaries into one allocation, which serves callees too")
    switch("--static", "allocate nothing: take out-parameters and a workspace from the caller")
    flag("--max-size", "under --static, the most that a dynamic size may be", metavar="N", type=int)
    flag("--memory-limit", "the highest peak allowed, such as 64MiB", metavar="BYTES", type=_bytes)
    flag(
        "--fast-memory",
        "put the busiest temporaries that fit in this memory space, as in 1=100KiB",
        metavar="SPACE=BYTES",
    )

    group = parser.add_argument_group("extensions", argument_default=argparse.SUPPRESS)
    flag("--rules", "add conflicts from a rule file", metavar="FILE.lp", action="append")
    flag(
        "--without-exemptions",
        f"switch off some of {listed(known.EXEMPTIONS)}",
        metavar="A,B",
        type=_names,
    )
    flag("--plugin", "describe more ops", metavar="FILE.py", action="append", dest="plugins")
    flag("--copy-op", f"{listed(known.COPY_OPS)} (default: memref.copy)", metavar="OP")

    group = parser.add_argument_group("One-Shot's options", argument_default=argparse.SUPPRESS)
    flag("--analysis-heuristic", "--strategy by another name", metavar="S", type=_heuristic)
    flag("--analysis-fuzzer-seed", "seeds the random strategy (default: 0)", metavar="N", type=int)
    switch("--copy-before-write", "the same as --strategy copy-before-write")
    switch("--allow-return-allocs-from-loops", "always on")
    switch("--allow-unknown-ops", "leave ops that insitu does not know on tensors")
    flag("--dialect-filter", "bufferize only these dialects", metavar="A,B", type=_names)
    flag("--no-analysis-func-filter", "copy before writes in these", metavar="F,G", type=_names)
    flag("--buffer-alignment", "of new buffers (default: 64)", metavar="BYTES", type=int)
    either = argparse.BooleanOptionalAction
    flag("--bufferize-function-boundaries", "turn signatures to memrefs (default)", action=either)
    flag("--check-parallel-regions", "keep parallel iterations apart (default)", action=either)
    flag("--function-boundary-type-conversion", listed(known.LAYOUT_CONVERSIONS), metavar="L")
    flag("--unknown-type-conversion", listed(known.LAYOUT_CONVERSIONS[1:]), metavar="L")
    switch("--must-infer-memory-space", "refuse a buffer whose memory space nothing gives")
    switch("--use-encoding-for-memory-space", "take a tensor's encoding as its memory space")
    switch("--test-analysis-only", "mark each operand as in place or not, and rewrite nothing")
    switch("--print-conflicts", "also mark the conflict behind each copy")
    switch("--dump-alias-sets", "also mark the values that share storage")


def options_from(arguments: argparse.Namespace) -> Options:
    given = dict(vars(arguments))
    strategies = {given[name] for name in ("strategy", "analysis_heuristic") if name in given}
    if given.get("copy_before_write"):
        strategies.add("copy-before-write")
    if len(strategies) > 1:
        raise UsageError(f"choose one strategy, not {' and '.join(sorted(strategies))}")
    if strategies:
        given["strategy"] = strategies.pop()
    try:
        return Options(**{f.name: given[f.name] for f in fields(Options) if f.name in given})
    except ValueError as error:
        raise UsageError(str(error)) from None


def check_widths(arguments: argparse.Namespace) -> None:
    for name, value in vars(arguments).items():
        if isinstance(value, int) and value.bit_length() > 64:
            raise UsageError(f"{name.replace('_', '-')} must fit in 64 bits")


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _heuristic(name: str) -> str:
    return "random" if name == "fuzzer" else name


def _bytes(text: str) -> int:
    try:
        return known.parse_bytes(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
