"""Ask which values alias, are equivalent, read, written, live, dominated or in conflict."""

from __future__ import annotations

import argparse

from insitu.commands.flags import UsageError, add_options, options_from
from insitu.commands.paths import check_apart

_FORMATS = ("table", "csv", "json")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="MLIR text or bytecode, or - for stdin")
    parser.add_argument(
        "relation",
        metavar="RELATION",
        nargs="?",
        help="alias, equivalent, reads, writes, dominates, live, conflict, another public relation "
        "or one of your --rules, with or without terms, as in 'alias(%%a, X)'; or several, as in "
        "'live(A, L), live(B, L), alias(A, B)'",
    )
    parser.add_argument("--format", choices=_FORMATS, default="table", help="default: table")
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="default: stdout")
    parser.add_argument(
        "--all-in-place",
        action="store_true",
        help="ask of the plan in which every operand stays in place, where conflicts show",
    )
    parser.add_argument("--why", action="store_true", help="print each row's derivation")
    parser.add_argument(
        "--why-not",
        metavar="FACT",
        help="in place of RELATION: name the failing premises of a fact, as 'alias(%%a, %%b)'",
    )
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from insitu._files import write_files
    from insitu._query import query
    from insitu.rules.query.goal import QueryError

    if (arguments.relation is None) == (arguments.why_not is None):
        raise UsageError("give either a RELATION or --why-not FACT")
    options = options_from(arguments)
    check_apart([arguments.output], [arguments.file], options)
    try:
        answer = query(
            arguments.file,
            arguments.relation or arguments.why_not or "",
            options,
            all_in_place=arguments.all_in_place,
            why=arguments.why,
            why_not=arguments.relation is None,
        )
    except QueryError as error:
        raise UsageError(str(error)) from None
    write = {"table": answer.to_text, "csv": answer.to_csv, "json": answer.to_json}
    write_files({arguments.output: write[arguments.format]()})
    return 0
