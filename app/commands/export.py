"""Write a program's facts for clingo or Souffle, or its problem as SMT-LIB or WCNF."""

from __future__ import annotations

import argparse

import insitu
from insitu.commands.flags import UsageError, add_options, options_from
from insitu.commands.paths import check_apart
from insitu.rules.options import EXPORT_FORMATS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="MLIR text or bytecode, or - for stdin")
    parser.add_argument(
        "--format", choices=EXPORT_FORMATS, default="facts", help="default: facts, for clingo"
    )
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="default: stdout")
    parser.add_argument(
        "--relations",
        metavar="A,B",
        type=lambda text: text.split(","),
        help="the public relations to write; default: all",
    )
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from insitu._export import NotExportable
    from insitu._files import write_files

    options = options_from(arguments)
    check_apart([arguments.output], [arguments.file], options)
    try:
        text = insitu.export(
            arguments.file, options, format=arguments.format, relations=arguments.relations
        )
    except NotExportable as error:
        raise UsageError(str(error)) from None
    write_files({arguments.output: text})
    return 0
