"""The `insitu` command."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from insitu.commands.flags import UsageError

# Each is a module in `commands`, with `configure(parser)` and `execute(arguments) -> status`.
COMMANDS = ("bufferize", "compare", "explain", "export", "verify", "fuzz", "run")
# A program is millions of objects and hardly any cycles, so collecting often only wastes time.
_OBJECTS_PER_COLLECTION = 1_000_000
_OBJECTS_PER_BUFFERIZE = 20_000_000  # it keeps nearly all that it builds


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv` it takes the process's own arguments, and tunes the process to its work."""
    try:
        if argv is not None:
            return _execute(_parse(argv))
        is_bufferize = sys.argv[1:2] == ["bufferize"]
        gc.set_threshold(_OBJECTS_PER_BUFFERIZE if is_bufferize else _OBJECTS_PER_COLLECTION)
        arguments = _parse(sys.argv[1:])
        _import_mlir_alone()
        return _execute(arguments)
    except KeyboardInterrupt:
        return 130
    finally:
        if argv is None:
            gc.freeze()  # or Python searches them all once more as it exits


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="insitu", description="An optimal bufferizer for MLIR.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f"insitu.commands.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(execute=command.execute, parser=subparser)
        command.configure(subparser)
    return parser.parse_args(argv)


def _import_mlir_alone() -> None:
    """The bindings import NumPy if they can, for helpers that nothing here calls."""
    if "numpy" not in sys.modules:
        sys.modules["numpy"] = None  # type: ignore[assignment]
        try:
            import_module("insitu.ir")
        finally:
            del sys.modules["numpy"]


def _execute(arguments: argparse.Namespace) -> int:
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
