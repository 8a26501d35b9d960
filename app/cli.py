"""The `insitu` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from insitu.commands.flags import UsageError

# Each is a module in `commands`, with `configure(parser)` and `execute(arguments) -> status`.
COMMANDS = ("bufferize", "compare", "explain", "verify", "fuzz", "run")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="insitu", description="An optimal bufferizer for MLIR.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f"insitu.commands.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(execute=command.execute, parser=subparser)
        command.configure(subparser)
    arguments = parser.parse_args(argv)

    from insitu.ir import InputError

    try:
        return int(arguments.execute(arguments))
    except UsageError as error:
        arguments.parser.error(str(error))
        raise
    except InputError as error:
        print(error, file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has seen enough. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
