"""Prove, without running anything, that a bufferization is right for all inputs."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from insitu.commands.flags import add_options, options_from
from insitu.commands.paths import check_apart

if TYPE_CHECKING:
    from insitu._prove import Proof

STATUSES = {"proved": 0, "wrong": 1, "undecided": 3}


def configure(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("file", metavar="FILE", help="the tensor program, or - for standard input")
    flag("--against", metavar="BUFFERIZED.mlir", help="prove this, and not insitu's own output")
    flag("--function", metavar="NAME", help="prove only this one (default: all public ones)")
    flag("--counterexample", metavar="I.json", help="save the input on which they differ")
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    options = options_from(arguments)
    check_apart([arguments.counterexample], [arguments.file, arguments.against], options)

    from insitu._files import write_files
    from insitu._prove import prove
    from insitu.verify.interpret.inputs import encode_arguments

    proof = prove(arguments.file, options, against=arguments.against, function=arguments.function)
    if proof.message:
        print(diagnostics(proof), file=sys.stderr)
    print(summary(proof))
    if arguments.counterexample and proof.arguments is not None:
        text = encode_arguments(proof.arguments, proof.next_arguments)
        write_files({arguments.counterexample: text})
    return STATUSES[proof.verdict]


def diagnostics(proof: Proof) -> str:
    if proof.verdict != "undecided" or proof.function is None:
        return proof.message
    return f"{proof.message}\nnote: `insitu verify` can still test the output, by running it"


def summary(proof: Proof) -> str:
    if proof.verdict == "proved":
        count = len(proof.functions)
        which = f"@{proof.functions[0]}" if count == 1 else f"{count} functions"
        return f"proved: {which}, for all inputs{scope(proof.passes)}"
    return proof.verdict + (f": @{proof.function}" if proof.function else "") + scope(proof.passes)


def scope(passes: tuple[str, ...]) -> str:
    """What a verdict has to add, if passes that nobody checks came before the bufferization."""
    return (
        f" (checked against the {' and '.join(passes)} program, not the source)" if passes else ""
    )
