"""The `insitu` command."""

from __future__ import annotations

import argparse
import errno
import gc
import mmap
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from importlib import import_module
from io import TextIOWrapper

from insitu._termination import unwinding_on_termination
from insitu.commands.flags import UsageError, check_widths
from insitu.commands.parser import Parser

# Each is a module in `commands`, with `configure(parser)` and `execute(arguments) -> status`.
COMMANDS = (
    *("bufferize", "opt", "compare", "explain", "query", "export"),
    *("verify", "prove", "fuzz", "reduce", "run"),
)
_WITH_CHILDREN = ("compare", "fuzz", "reduce")
# A program is millions of objects and hardly any cycles, so collecting often only wastes time.
_OBJECTS_PER_COLLECTION = 1_000_000
_OBJECTS_PER_BUFFERIZE = 20_000_000  # it keeps nearly all that it builds
_SPARE_BYTES = 64 << 20  # with less than this left, memory has run out


def main(argv: Sequence[str] | None = None) -> int:
    """Without `argv` it takes the process's own arguments, and tunes the process to its work."""
    try:
        if argv is not None:
            return _guarded(_parse(argv), owns_process=False)
        _stand_in_for_closed_streams()
        if isinstance(sys.stdout, TextIOWrapper):  # so that it fails where that is reported
            sys.stdout.reconfigure(write_through=False)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would only spin, for nothing
        is_bufferize = sys.argv[1:2] in (["bufferize"], ["opt"])
        gc.set_threshold(_OBJECTS_PER_BUFFERIZE if is_bufferize else _OBJECTS_PER_COLLECTION)
        return _guarded(_parse(sys.argv[1:]), owns_process=True)
    except KeyboardInterrupt:
        return 130
    finally:
        if argv is None:
            _drop_unwritten_output()
            gc.freeze()  # or Python searches them all once more as it exits


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = Parser(prog="insitu", description="An optimal bufferizer for MLIR.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:  # each takes time to load
        command = import_module(f"insitu.commands.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(execute=command.execute, parser=subparser, command_name=name)
        command.configure(subparser)
    if list(argv[:1]) != ["opt"]:
        return parser.parse_args(argv)
    words = argv[1:]  # are mlir-opt's, which argparse cannot read
    wants_help = not words or "-h" in words or "--help" in words
    return parser.parse_args(
        ["opt", "-h"] if wants_help else ["opt"], argparse.Namespace(words=words)
    )


class _Version(argparse.Action):
    """argparse's own would look the version up on every start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from insitu._provenance import insitu_version

        print(f"insitu {insitu_version()}")
        parser.exit()


def _stand_in_for_closed_streams() -> None:
    """Or the next file to be opened would become one. Using input or output is still an error."""
    for name, access in (("stdin", os.O_WRONLY), ("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY)):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)  # the lowest that is free
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))


def _drop_unwritten_output() -> None:
    """Python would complain again as it flushes at exit, and change the status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _import_mlir_alone() -> None:
    """The bindings import NumPy if they can, for helpers that nothing here calls."""
    if "numpy" not in sys.modules:
        sys.modules["numpy"] = None  # type: ignore[assignment]
        try:
            import_module("insitu.ir")
        finally:
            del sys.modules["numpy"]


def _guarded(arguments: argparse.Namespace, *, owns_process: bool) -> int:
    """Gives one line for what the machine, and not the input, is to blame for."""
    try:
        if owns_process:
            _import_mlir_alone()
        has_children = arguments.command_name in _WITH_CHILDREN
        with unwinding_on_termination() if has_children else nullcontext():
            return _execute(arguments)
    except BrokenPipeError:  # the reader has seen enough
        return 141
    except Exception as error:
        cause = _bad_luck(error)
        if cause is None:
            raise
    # Outside the handler, whose traceback holds on to the memory.
    file = getattr(arguments, "file", None)
    where = "insitu" if file is None else f"{'<stdin>' if file == '-' else file}:1:1"
    with suppress(OSError):
        print(f"{where}: error: {cause}", file=sys.stderr)
    return 1


def _bad_luck(error: Exception) -> str | None:
    number = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or number == errno.ENOMEM or _is_memory_short():
        return "out of memory"
    if isinstance(error, ImportError):
        return f"cannot load a library: {' '.join(str(error).split())}"
    if not isinstance(error, OSError):
        return None
    if number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # outputs have their own error
        return f"cannot write a temporary file: {error.strerror} (TMPDIR says where they go)"
    return ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)


def _is_memory_short() -> bool:
    """Z3 and Python's threads raise exceptions of their own when they cannot allocate."""
    try:
        mmap.mmap(-1, _SPARE_BYTES).close()
    except (OSError, MemoryError):
        return True
    return False


def _execute(arguments: argparse.Namespace) -> int:
    from insitu._files import write_files
    from insitu._filters import UnknownName
    from insitu.ir import InputError

    try:
        check_widths(arguments)
        status = int(arguments.execute(arguments))
        write_files({"-": ""})  # flushes what was printed, and reports a failure
        return status
    except (UsageError, UnknownName) as error:
        # Each flag was well formed, so argparse's long usage would only bury the cause.
        cause = error.cause if isinstance(error, UnknownName) else error
        arguments.parser.exit(2, f"{arguments.parser.prog}: error: {cause}\n")
        raise
    except InputError as error:
        print(error, file=sys.stderr)
        return 1
