"""Say why each copy is there, and where a greedy plan went wrong."""

from __future__ import annotations

import argparse

import insitu
from insitu.commands.flags import add_options, options_from


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="MLIR text or bytecode, or - for stdin")
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="default: stdout")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from insitu._files import write_files

    found = insitu.explain(arguments.file, options_from(arguments))
    text = found.to_json() if arguments.format == "json" else found.to_text()
    write_files({arguments.output: text})
    return 0
