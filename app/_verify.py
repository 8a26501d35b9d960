"""`insitu verify`: check that a buffer program does what its tensor program does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from insitu._files import Source, as_program
from insitu._run import Inputs, chosen_function, meanings_of, read_calls
from insitu._termination import unwinding_on_termination
from insitu.ir import InputError, Location, Program
from insitu.rules.options import Options
from insitu.verify.check import check
from insitu.verify.faults import Undecided
from insitu.verify.interpret.calls import function_named
from insitu.verify.interrupts import insisting_on_interrupt
from insitu.verify.native import llvm
from insitu.verify.outcome import Example, Outcome
from insitu.verify.symbols import symbols_of

if TYPE_CHECKING:
    from insitu.verify.search import Check

_DEFAULTS = Options()
_NATIVE_RUNS = 3  # for each function, since every one compiles it anew


@dataclass(frozen=True, slots=True)
class Verified:
    verdict: Literal["right", "wrong", "undecided"]
    message: str = ""  # located diagnostics, unless the verdict is `right`
    checked: int = 0  # the inputs on which the programs agree
    function: str | None = None  # the one that is wrong or undecided
    arguments: Sequence[Any] | None = None  # on which it is wrong
    next_arguments: Sequence[Any] | None = None  # of a second call, if only that shows it
    passes: tuple[str, ...] = ()  # `lowered` or `fused`: what the source went through unchecked


@insisting_on_interrupt()
def verify(
    source: Source,
    options: Options = _DEFAULTS,
    *,
    against: Source | None = None,
    inputs: Inputs | None = None,
    function: str | None = None,
    native: bool = False,
    examples: int = 100,
    seed: int = 0,
    paired: bool = True,
) -> Verified:
    """Compare a tensor program with its bufferization, or with the program `against`.

    Without `inputs`, each public function gets up to `examples` drawn ones. Without `paired`, a
    result need not come back in the argument that is marked for it. Raises InputError if a file is
    at fault.
    """
    if examples < 1:
        raise ValueError("examples must be one or more")
    program = as_program(source, options)
    symbols, nowhere = symbols_of(program), Location(program.name)
    wants_all = function is None and inputs is None
    names = symbols.entry_points if wants_all else [chosen_function(symbols, function)]
    entries = {name: function_named(symbols, name) for name in names}
    output = own_output(program, options) if against is None else as_program(against)
    meanings = meanings_of(options.plugins)
    compare = partial(
        check, program, output, extensions=meanings, paired=paired, **demands_of(options)
    )
    if native and not llvm.is_installed():
        return Verified("undecided", str(InputError(nowhere, llvm.MISSING)))
    if not entries:
        cause = "there is no public function to check: choose one with --function"
        return Verified("undecided", str(InputError(nowhere, cause)))

    found = []
    for name, entry in entries.items():
        on_input = partial(compare, name)
        try:
            if inputs is None:
                tried = _drawn(program, output, name, on_input, examples, seed)
            else:
                given, *later = ([x.values for x in each] for each in read_calls(entry, inputs))
                tried = [Example(given, on_input(given, then=later[0] if later else None))]
        except Undecided as stop:
            tried = [Example((), Outcome("undecided", str(stop)))]
        if native:
            for at in _for_native_runs(tried):
                arguments, then = tried[at].arguments, tried[at].outcome.then
                tried[at] = Example(arguments, on_input(arguments, then=then, native=True))
        found.append(_judged(name, entry.location, tried, drawn=inputs is None))
        if found[-1].verdict == "wrong":
            break
    failed = [x for x in found if x.verdict == "wrong"] or [x for x in found if x.message]
    return replace(
        (failed or found)[0],
        message="\n".join(x.message for x in failed),
        checked=sum(x.checked for x in found),
        passes=program.passes,
    )


def demands_of(options: Options) -> dict[str, Any]:
    """What the options add to a buffer program's obligations, as keywords of `check`."""
    return {
        "leaks": options.dealloc,
        "donated": options.donate_arguments,
        "keep_arguments": options.keep_arguments,
        "results_owned": options.results_owned,
        "static": options.static,
        "max_size": options.max_size,
    }


def own_output(program: Program, options: Options) -> Program:
    from insitu._bufferized import unchecked

    return unchecked(program, options).program


def _drawn(
    program: Program, output: Program, name: str, on_input: Check, examples: int, seed: int
) -> list[Example]:
    from insitu.verify.arguments import arguments, boundary_inputs
    from insitu.verify.search import search

    with unwinding_on_termination():
        return search(
            arguments(program, name, output),
            on_input,
            examples,
            seed,
            boundaries=partial(boundary_inputs, program, name, output),
            twice=symbols_of(output).has_state,
        )


def _for_native_runs(tried: Sequence[Example]) -> list[int]:
    """The input that goes wrong, or else those that make the program do the most."""
    wrong = [at for at, x in enumerate(tried) if x.outcome.verdict == "wrong"]
    right = [at for at, x in enumerate(tried) if x.outcome.verdict == "right"]
    return wrong or sorted(right, key=lambda at: -tried[at].outcome.steps)[:_NATIVE_RUNS]


def _judged(name: str, where: Location, tried: Sequence[Example], *, drawn: bool) -> Verified:
    first = {example.outcome.verdict: example for example in reversed(tried)}
    checked = sum(example.outcome.verdict == "right" for example in tried)
    if wrong := first.get("wrong"):
        outcome = wrong.outcome
        return Verified("wrong", outcome.message, checked, name, wrong.arguments, outcome.then)
    if undecided := first.get("undecided"):
        return Verified("undecided", undecided.outcome.message, checked, name)
    if checked:
        return Verified("right", checked=checked)
    which = "any input that was generated: give one with --inputs" if drawn else "this input"
    program = "buffer" if first["discarded"].outcome.is_refused else "tensor"
    note = f"{where}: note: so the {program} program @{name} gives no result on {which}"
    return Verified("undecided", f"{first['discarded'].outcome.message}\n{note}", 0, name)
