"""Evaluate a tensor program or a buffer program, and print its results as JSON."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from insitu.commands.flags import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="MLIR, or - for standard input")
    parser.add_argument("--inputs", metavar="I.json", help='the arguments, as {"args": [...]}')
    parser.add_argument("--function", metavar="NAME", help="default: the only public one")
    parser.add_argument(
        "--details",
        action="store_true",
        help="also give the memref arguments afterwards, what was printed, and the bytes moved",
    )
    parser.add_argument(
        "--plugin", metavar="FILE.py", action="append", default=[], help="give more ops a meaning"
    )


def execute(arguments: argparse.Namespace) -> int:
    from insitu._files import write_files
    from insitu._run import CannotInterpret, run
    from insitu.verify.interpret.inputs import to_json

    if arguments.file == arguments.inputs == "-":
        raise UsageError("only one file can be standard input")
    try:
        done = run(
            arguments.file,
            inputs=() if arguments.inputs is None else arguments.inputs,
            function=arguments.function,
            plugins=arguments.plugin,
        )
    except CannotInterpret as error:
        print(error, file=sys.stderr)
        return 3
    document: dict[str, Any] = {"results": to_json(done.results)}
    if arguments.details:
        document["buffers"] = {at: to_json(buffer) for at, buffer in done.buffers.items()}
        document |= {"printed": to_json(done.printed), "counts": asdict(done.counts)}
    write_files({"-": json.dumps(document) + "\n"})
    return 0
