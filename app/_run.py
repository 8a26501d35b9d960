"""`insitu run`: evaluate a tensor program or a buffer program."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from insitu._files import Source, as_program
from insitu._plugins import load_plugins
from insitu.ir import InputError, Location, Op
from insitu.ir.reader import load
from insitu.ir.types import is_static
from insitu.verify.convention import added_arguments
from insitu.verify.faults import Stop, Undecided
from insitu.verify.interpret.calls import evaluate, function_named, undefined
from insitu.verify.interpret.inputs import decode_calls, masked, typed
from insitu.verify.interpret.meanings import Meaning
from insitu.verify.interpret.values import Data, blank
from insitu.verify.outcome import Counts
from insitu.verify.symbols import Symbols

Inputs = Sequence[Any] | str | os.PathLike[str]  # the arguments, or the path of their file
Masked = np.ma.MaskedArray[Any, Any]


class CannotInterpret(InputError):
    """The program may be sound, but the interpreter cannot say what it does."""


@dataclass(frozen=True, slots=True)
class Evaluated:
    """What a call did. In each array the undefined elements are masked."""

    results: list[Masked]
    buffers: dict[int, Masked]  # the memref arguments afterwards, by position
    printed: list[Masked]
    counts: Counts


def run(
    source: Source,
    *,
    inputs: Inputs = (),
    function: str | None = None,
    plugins: Sequence[str | os.PathLike[str]] = (),
) -> Evaluated:
    """Interpret a function. Raises InputError, also if the program faults on these inputs."""
    symbols = Symbols(as_program(source))
    entry = function_named(symbols, chosen_function(symbols, function))
    try:
        parameters, (outputs, _) = entry.body.arguments, added_arguments(entry)
        first_output = outputs.start
        # Nothing but the inputs can give the sizes of an out-parameter.
        unsized = [at for at in outputs if not is_static(parameters[at].type)]
        listed = [*range(first_output), *unsized]
        given = dict(zip(listed, read_arguments(entry, inputs, listed), strict=True))
        arguments = [given[at] for at in range(first_output)]
        for at, parameter in enumerate(parameters[first_output:], first_output):
            like = given.get(at)
            arguments.append(blank(like.shape, like.values.dtype) if like else undefined(parameter))
        done = evaluate(symbols, entry, arguments, meanings_of(plugins))
        results = [*done.results, *(done.arguments[at] for at in outputs)]
        return Evaluated(
            [masked(done.look(result)) for result in results],
            {at: masked(done.look(x)) for at, x in done.buffers.items() if at < first_output},
            list(map(masked, done.machine.printed)),
            done.machine.memory.counts,
        )
    except Stop as stop:
        kind = CannotInterpret if isinstance(stop, Undecided) else InputError
        raise kind(stop.location or entry.location, stop.cause, stop.notes) from None


def chosen_function(symbols: Symbols, name: str | None) -> str:
    """The function that a list of arguments is for."""
    if name is not None:
        return name.removeprefix("@")
    names = symbols.entry_points
    usual = [name for name in ("entry", "main") if name in names]
    if len(names) == 1 or len(usual) == 1:
        return (usual or names)[0]
    listed = ", ".join(f"@{name}" for name in names) or "none"
    cause = f"choose a function with --function (public functions: {listed})"
    raise InputError(Location(symbols.program.name), cause)


def read_arguments(
    function: Op, inputs: Inputs, positions: Sequence[int] | None = None
) -> list[Data]:
    """Values for all parameters, or those at `positions`. A fault in a file is blamed on it."""
    return read_calls(function, inputs, positions)[0]


def read_calls(
    function: Op, inputs: Inputs, positions: Sequence[int] | None = None
) -> list[list[Data]]:
    """The same, and also the values for a second call if a file gives them."""
    if not isinstance(inputs, str | os.PathLike):
        return [typed(function, inputs, positions=positions)]
    data, name = load(os.fspath(inputs))
    return [
        typed(function, x, Location(name), positions=positions) for x in decode_calls(data, name)
    ]


def meanings_of(plugins: Sequence[str | os.PathLike[str]]) -> Mapping[str, Meaning]:
    return load_plugins(plugins).meanings
