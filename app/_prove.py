"""`insitu prove`: show that a buffer program does what its tensor program does, on every input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from insitu._files import Source, as_program
from insitu._plugins import load_plugins
from insitu._run import chosen_function
from insitu._verify import demands_of, own_output
from insitu.ir import InputError, Location, Op
from insitu.rules.model import effects as declared
from insitu.rules.options import Options
from insitu.verify.interpret.calls import function_named
from insitu.verify.interrupts import insisting_on_interrupt
from insitu.verify.obligations import Demands
from insitu.verify.prove import Effects, Extras, Output, entry_points, find_gap
from insitu.verify.symbols import symbols_of

_DEFAULTS = Options()


@dataclass(frozen=True, slots=True)
class Proof:
    verdict: Literal["proved", "wrong", "undecided"]
    message: str = ""  # located diagnostics, unless the verdict is `proved`
    functions: tuple[str, ...] = ()  # those that are proved
    function: str | None = None  # the one that is wrong or undecided
    arguments: Sequence[Any] | None = None  # on which it is wrong
    next_arguments: Sequence[Any] | None = None  # of a second call, if only that shows it
    passes: tuple[str, ...] = ()  # `lowered` or `fused`: what the source went through unchecked


@insisting_on_interrupt()
def prove(
    source: Source,
    options: Options = _DEFAULTS,
    *,
    against: Source | None = None,
    function: str | None = None,
    search: bool = True,
    paired: bool = True,
) -> Proof:
    """Prove a tensor program's bufferization, or the program `against`, right for all inputs.

    Where the proof fails, `search` looks for an input that goes wrong. Without it, the verdict is
    never `wrong`. `paired=False` waives the promise that a result comes back in its argument.
    Raises InputError if a file is at fault.
    """
    program = as_program(source, options)
    symbols, names = symbols_of(program), list[str]()
    if function is not None:
        names.append(symbols.names[function_named(symbols, chosen_function(symbols, function))])
    output = own_output(program, options) if against is None else as_program(against)
    if not (names := names or entry_points(symbols)):
        cause = "there is no function with a body to prove"
        return Proof("undecided", str(InputError(Location(program.name), cause)))

    plugins, demands = load_plugins(options.plugins), Demands(paired=paired, **demands_of(options))
    extras = Extras(
        {name: partial(_effects, model.effects) for name, model in plugins.models.items()},
        {name: meaning for name, meaning in plugins.meanings.items() if isinstance(meaning, str)},
        is_partial=options.allow_unknown_ops
        or bool(options.dialect_filter)
        or not options.bufferize_function_boundaries,
        fast_space=options.fast_space[0] if options.fast_space else None,
    )
    found = {name: find_gap(program, output, name, demands, extras, aims=search) for name in names}
    proved = tuple(name for name, gap in found.items() if gap is None)
    gaps = [gap for gap in found.values() if gap]
    for gap in gaps if search else ():
        from insitu.verify.witnesses import witness

        if example := witness(program, output, gap, demands, plugins.meanings):
            outcome = example.outcome
            inputs = example.arguments, outcome.then
            return Proof("wrong", outcome.message, proved, gap.function, *inputs, program.passes)
    if gaps:
        message = "\n".join(gap.message for gap in gaps)
        return Proof("undecided", message, proved, gaps[0].function, passes=program.passes)
    return Proof("proved", functions=proved, passes=program.passes)


def _effects(describe: Callable[[Op], declared.Effects], op: Op) -> Effects | None:
    """None for a view: a plugin does not say which elements it has."""
    effects, outputs = describe(op), []
    for result in effects.results:
        if isinstance(result, declared.Alias):
            return None
        if isinstance(result, declared.Update):
            outputs.append(Output(result.operand, result.keeps_old, tuple(result.in_step)))
        else:
            outputs.append(Output(None, False, tuple(result.in_step), result.like))
    reads = (read.operand for read in effects.reads_of(op))
    return Effects(tuple(reads), tuple(outputs))
