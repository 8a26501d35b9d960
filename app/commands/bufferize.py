"""Turn a tensor program into the buffer program that moves the fewest bytes."""

from __future__ import annotations

import argparse
from functools import partial

import insitu
from insitu.commands.flags import UsageError, add_options, options_from


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="MLIR text or bytecode, or - for stdin")
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="default: stdout")
    parser.add_argument("--report", metavar="R.json", help="write costs, bounds and times")
    parser.add_argument("--mlir-print-debuginfo", action="store_true", help="print locations")
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from insitu._files import Content, write_files

    options = options_from(arguments)
    if arguments.report == arguments.output:
        raise UsageError("the program and the report need a file each")
    done = insitu.bufferize(arguments.file, options)
    printer = partial(done._print, debug_info=arguments.mlir_print_debuginfo)
    texts: dict[str, Content] = {arguments.output: printer}
    if arguments.report:
        report = done.report  # its times go on to include the printing
        texts[arguments.report] = lambda file: file.write(report.to_json().encode())
    write_files(texts)
    return 0
