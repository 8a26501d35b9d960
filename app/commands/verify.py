"""Check, by running both, that a tensor program and its bufferization compute the same."""

from __future__ import annotations

import argparse
import sys

from insitu.commands.flags import UsageError, add_options, options_from
from insitu.commands.paths import check_apart
from insitu.commands.prove import scope

_STATUSES = {"right": 0, "wrong": 1, "undecided": 3}


def configure(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("file", metavar="FILE", help="the tensor program, or - for standard input")
    flag("--against", metavar="BUFFERIZED.mlir", help="check this, and not insitu's own output")
    flag(
        "--inputs", metavar="I.json", help='the arguments, as {"args": [...]} (default: generated)'
    )
    flag("--function", metavar="NAME", help="check only this one (default: all public ones)")
    flag("--native", action="store_true", help="also run the buffer program through LLVM")
    flag("--examples", metavar="N", type=int, default=100, help="inputs at most (default: 100)")
    flag("--seed", metavar="N", type=int, default=0, help="for drawing inputs (default: 0)")
    flag("--counterexample", metavar="I.json", help="save the input on which they differ")
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    options = options_from(arguments)
    inputs = arguments.file, arguments.against, arguments.inputs
    check_apart([arguments.counterexample], inputs, options)
    if arguments.examples < 1:
        raise UsageError("--examples must be one or more")

    from insitu._files import write_files
    from insitu._verify import verify
    from insitu.verify.interpret.inputs import encode_arguments

    names = ("against", "inputs", "function", "native", "examples", "seed")
    found = verify(arguments.file, options, **{name: getattr(arguments, name) for name in names})
    if found.verdict == "right":
        count = f"{found.checked} input{'s' * (found.checked != 1)}"
        print(f"right: the programs agree on {count}{scope(found.passes)}")
    else:
        print(found.message, file=sys.stderr)
        print(
            found.verdict + (f": @{found.function}" if found.function else "") + scope(found.passes)
        )
    if arguments.counterexample and found.arguments is not None:
        saved = encode_arguments(found.arguments, found.next_arguments)
        write_files({arguments.counterexample: saved})
    return _STATUSES[found.verdict]
