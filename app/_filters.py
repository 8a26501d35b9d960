"""Checks the names in `--dialect-filter` and `--no-analysis-func-filter` for typos."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from insitu.ir import InputError, Location, Program
from insitu.ir.bindings import is_dialect
from insitu.ir.program import is_function
from insitu.rules.options import Options


class UnknownName(InputError, ValueError):
    """The options are at fault. Among many programs it is, like any InputError, one row's end."""


@dataclass(frozen=True, slots=True)
class Named:
    """What a filter can name in a program."""

    dialects: frozenset[str] = frozenset()
    functions: frozenset[str] = frozenset()


def has_filters(options: Options) -> bool:
    return bool(options.dialect_filter or options.no_analysis_func_filter)


def named_in(program: Program) -> Named:
    ops = list(program.module.walk())
    functions = (op.get("sym_name") for op in ops if is_function(op))
    return Named(frozenset(op.dialect for op in ops), frozenset(functions))


def check_filters(options: Options, programs: Collection[Named], file: str) -> None:
    """Each name must be in one of the programs, or be a dialect of MLIR's or of a plugin's."""
    dialects = {name for each in programs for name in each.dialects}
    functions = {name for each in programs for name in each.functions}
    for name in options.dialect_filter:
        if name not in dialects and not _is_known_dialect(name, options):
            raise _unknown(file, f"unknown dialect '{name}' in dialect-filter", name, dialects)
    for name in options.no_analysis_func_filter:
        if name not in functions:
            cause = f"unknown function '{name}' in no-analysis-func-filter"
            raise _unknown(file, cause, name, functions)


def narrowed(options: Options, program: Named) -> Options:
    """For one of many programs: without the names that only the others have."""
    functions = (name for name in options.no_analysis_func_filter if name in program.functions)
    dialects = tuple(
        name
        for name in options.dialect_filter
        if name in program.dialects or _is_known_dialect(name, options)
    )
    return replace(
        options,
        no_analysis_func_filter=tuple(functions),
        dialect_filter=dialects or options.dialect_filter,  # an empty one would let all through
    )


def _is_known_dialect(name: str, options: Options) -> bool:
    from insitu._plugins import load_plugins

    if is_dialect(name):
        return True
    return any(op.startswith(f"{name}.") for op in load_plugins(options.plugins).models)


def _unknown(file: str, cause: str, name: str, known: Iterable[str]) -> UnknownName:
    from difflib import get_close_matches

    near = get_close_matches(name, sorted(known), n=1)
    return UnknownName(Location(file), f"{cause}: did you mean {near[0]}?" if near else cause)
