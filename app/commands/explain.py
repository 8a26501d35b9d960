"""Say why each copy and refill is there, or which of another tool's copies were needless."""

from __future__ import annotations

import argparse

import insitu
from insitu.commands.flags import add_options, options_from
from insitu.commands.paths import check_apart


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="MLIR text or bytecode, or - for stdin")
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="default: stdout")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_argument("--against", metavar="OUT.mlir", help="judge the copies of this output")
    parser.add_argument(
        "--no-liberties",
        action="store_false",
        dest="liberties",
        help="do not try what each liberty that is off would save",
    )
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from insitu._files import write_files

    options = options_from(arguments)
    check_apart([arguments.output], [arguments.file, arguments.against], options)
    found: insitu.Explanation | insitu.Audit
    if arguments.against is None:
        found = insitu.explain(arguments.file, options, liberties=arguments.liberties)
    else:
        found = insitu.explain(arguments.file, options, against=arguments.against)
    text = found.to_json() if arguments.format == "json" else found.to_text()
    write_files({arguments.output: text})
    return int(isinstance(found, insitu.Audit) and found.verdict == "wrong")
