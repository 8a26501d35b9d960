"""Options that are drawn anew for each program."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import fields, replace
from random import Random

from insitu.rules import options as known
from insitu.rules.options import Options

_DEFAULTS = Options()


def _sometimes(odds: float) -> Callable[[Random], bool]:
    return lambda random: random.random() < odds


def _strategy(random: Random) -> str:
    return "optimal" if random.random() < 0.5 else random.choice(known.STRATEGIES[1:])


def _moves(random: Random) -> tuple[str, ...]:
    odds = random.choice((1, 1, 0.7, 0.4))
    return tuple(move for move in known.MOVES if random.random() < odds)


def _objective(random: Random) -> tuple[str, ...]:
    return tuple(random.sample(known.CRITERIA, random.choice((0, 0, 0, 1, 2))))


DRAWN: dict[str, Callable[[Random], object]] = {
    "strategy": _strategy,
    "analysis_fuzzer_seed": lambda random: random.randrange(4),
    "moves": _moves,
    "objective": _objective,
    "dealloc": _sometimes(0.5),
    "arena": _sometimes(0.25),
    "donate_arguments": _sometimes(0.25),
    "keep_arguments": _sometimes(0.15),
    "results_to_out_params": _sometimes(0.2),
    "results_owned": _sometimes(0.15),
    "function_boundary_type_conversion": lambda random: random.choice(
        (None, None, None, *known.LAYOUT_CONVERSIONS)
    ),
    "bufferize_function_boundaries": _sometimes(0.85),
    "static": _sometimes(0.2),
    "max_size": lambda random: random.choice((None, 8, 16, 16)),  # only beside `static`
    "fast_memory": lambda random: random.choice((*[None] * 12, "1=64", "1=256", "1=4096")),
}


def left_open(options: Options) -> list[str]:
    """The options that can be drawn and still have their defaults."""
    return [name for name in DRAWN if getattr(options, name) == getattr(_DEFAULTS, name)]


def mixed(options: Options, names: Collection[str], seed: int) -> Options:
    """The options with these fields drawn. A value that contradicts another is left out."""
    random = Random(seed)
    for name, draw in DRAWN.items():
        value = draw(random)
        if name == "bufferize_function_boundaries" and options.dealloc:
            continue  # a buffer that may become a tensor is never freed
        if name == "static" and not options.bufferize_function_boundaries:
            continue  # a function on tensors can take no workspace
        if name in names and value != getattr(options, name):
            with suppress(ValueError):
                options = replace(options, **{name: value})  # type: ignore[arg-type]
    return options


def as_flags(options: Options) -> list[str]:
    """The command line that gives these options."""
    flags = []
    for name in (field.name for field in fields(Options)):
        value, flag = getattr(options, name), "--" + name.replace("_", "-")
        if value == getattr(_DEFAULTS, name):
            continue
        if isinstance(value, bool):
            flags.append(flag if value else f"--no-{flag[2:]}")
        elif name in ("rules", "plugins"):
            flags += (f"{'--plugin' if name == 'plugins' else flag}={path}" for path in value)
        else:
            flags.append(f"{flag}={','.join(value) if isinstance(value, tuple) else value}")
    return flags
