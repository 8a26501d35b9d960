"""The options that every command but `run` shares. This file imports no dependency."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

GREEDY_ORDERS = ("bottom-up", "top-down", "bottom-up-from-terminators", "random")
BY_COST = "by-cost"
STRATEGIES = ("optimal", *GREEDY_ORDERS, "copy-before-write", BY_COST)
MOVES = (
    "inplace",
    "disjoint",
    "refill",
    "overwrite",
    "place",
    "elide",
    "rotate",
    "reuse",
    "prefill",
    "preslice",
    "rowwise",
    "retype",
    "deliver",
    "stack",
    "rejoin",
    "grow",
    "fold",
)
TRADING = ("recompute", "split")  # the liberties that may add work for a lower peak
LIBERTIES = ("reorder", "view", "guard", *TRADING)
CRITERIA = (
    "traffic",
    "copied",
    "refilled",
    "allocated",
    "peak",
    "copies",
    "allocs",
    "moved",
    "work",
)
SCHEDULED = ("peak", "allocated", "allocs")  # the criteria that rest on the memory schedule
EXEMPTIONS = ("undefined", "unread", "elementwise", "covered", "apart")
LAYOUT_CONVERSIONS = ("infer-layout-map", "identity-layout-map", "fully-dynamic-layout-map")
EXPORT_FORMATS = ("facts", "souffle", "smt2", "wcnf")
PLUGIN_GROUP = "insitu.plugins"  # of entry points
COPY_OPS = ("memref.copy", "linalg.copy")


class EveryMove(tuple[str, ...]):
    """The built-in moves, and whichever the plugins turn out to have. A list of names is exact."""

    __slots__ = ()


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to bufferize. Each field is the flag of the same name; a bad value is a ValueError."""

    strategy: str = "optimal"
    moves: tuple[str, ...] = EveryMove(MOVES)
    objective: tuple[str, ...] = ()  # empty for the default, which `criteria` spells out
    effort: float = 1  # times the steps that each search may take
    time_limit: float | None = None
    donate_arguments: bool = False
    keep_arguments: bool = False
    results_to_out_params: bool = False
    results_owned: bool = False
    allow: tuple[str, ...] = ()  # liberties
    extra_work: float = 0  # the fraction of the source's work that may be added for a lower peak

    # Others' passes, which run first.
    lower: bool = False
    fuse: bool = False

    dealloc: bool = False
    arena: bool = False
    static: bool = False  # which sets `dealloc`, since it plans by lifetimes too
    max_size: int | None = None
    memory_limit: int | None = None
    fast_memory: str | None = None  # SPACE=BYTES, as in "1=100KiB"

    # What the cost model assumes where the program does not say.
    assume_size: int = 64
    assume_trips: int = 16
    assume_odds: float = 0.5

    rules: tuple[str | os.PathLike[str], ...] = ()
    without_exemptions: tuple[str, ...] = ()
    plugins: tuple[str | os.PathLike[str], ...] = ()
    copy_op: str = "memref.copy"

    # One-Shot's options.
    allow_unknown_ops: bool = False
    analysis_fuzzer_seed: int = 0
    buffer_alignment: int = 64
    bufferize_function_boundaries: bool = True
    check_parallel_regions: bool = True
    dialect_filter: tuple[str, ...] = ()
    dump_alias_sets: bool = False
    function_boundary_type_conversion: str | None = None  # None lets insitu choose
    must_infer_memory_space: bool = False
    no_analysis_func_filter: tuple[str, ...] = ()
    print_conflicts: bool = False
    test_analysis_only: bool = False
    unknown_type_conversion: str = "fully-dynamic-layout-map"
    use_encoding_for_memory_space: bool = False

    def __post_init__(self) -> None:
        is_every_move = isinstance(self.moves, EveryMove)
        for name in _LISTS:
            given = getattr(self, name)
            if isinstance(given, str | os.PathLike):
                given = [given] if name in ("rules", "plugins") else str(given).split(",")
            object.__setattr__(self, name, tuple(given))
        own = sorted(set(self.moves) - {*MOVES, "all"}, key=str)  # checked once plugins are loaded
        if own and not self.plugins and not _has_installed_plugins():
            _check("move", own, (*MOVES, "all"))
        is_every_move |= "all" in self.moves
        moves = [*(m for m in MOVES if m == "inplace" or m in self.moves or is_every_move), *own]
        object.__setattr__(self, "moves", EveryMove(moves) if is_every_move else tuple(moves))
        _check("liberty", self.allow, (*LIBERTIES, "all"))
        allowed = (name for name in LIBERTIES if name in self.allow or "all" in self.allow)
        object.__setattr__(self, "allow", tuple(allowed))
        _check("strategy", [self.strategy], STRATEGIES)
        _check("criterion", self.objective, CRITERIA)
        _check("exemption", self.without_exemptions, EXEMPTIONS)
        _check("copy op", [self.copy_op], COPY_OPS)
        _check("unknown-type conversion", [self.unknown_type_conversion], LAYOUT_CONVERSIONS[1:])
        if self.function_boundary_type_conversion is not None:
            _check("conversion", [self.function_boundary_type_conversion], LAYOUT_CONVERSIONS)
        for name in _AMOUNTS:
            amount = getattr(self, name) or 0
            if isinstance(amount, str) or not amount >= 0:
                raise ValueError(f"{name.replace('_', '-')} must be a number, zero or more")
        for name, bits in _MOST_BITS.items():
            if isinstance(number := getattr(self, name), int) and number.bit_length() > bits:
                raise ValueError(f"{name.replace('_', '-')} must fit in 64 bits: below 2^{bits}")
        if self.static:
            object.__setattr__(self, "dealloc", True)
        if self.static and self.results_owned:
            raise ValueError("static and results-owned exclude each other")
        if self.max_size is not None and not self.static:
            raise ValueError(
                "max-size needs static: without that, bound each size with a cf.assert"
            )
        if self.max_size is not None and (type(self.max_size) is not int or self.max_size < 0):
            raise ValueError("max-size must be a whole number, zero or more")
        if self.fast_memory is not None:
            object.__setattr__(self, "fast_memory", "{}={}".format(*_fast_space(self.fast_memory)))
        if self.max_size is not None and self.assume_size == Options.assume_size:
            object.__setattr__(self, "assume_size", self.max_size)  # to plan for what must fit
        if self.keep_arguments and self.donate_arguments:
            raise ValueError("keep-arguments and donate-arguments exclude each other")
        if not 0 <= self.assume_odds <= 1:
            raise ValueError("assume-odds must lie between 0 and 1")
        if self.buffer_alignment < 0 or self.buffer_alignment.bit_count() > 1:
            raise ValueError("buffer-alignment must be a power of two, or 0 for none")
        if self.must_infer_memory_space and self.use_encoding_for_memory_space:
            raise ValueError(
                "must-infer-memory-space and use-encoding-for-memory-space exclude each other"
            )
        if (self.print_conflicts or self.dump_alias_sets) and not self.test_analysis_only:
            raise ValueError("print-conflicts and dump-alias-sets need test-analysis-only")

    @property
    def fast_space(self) -> tuple[str, int] | None:
        """The space of `fast_memory` as a memref's type has it, and its bytes."""
        if self.fast_memory is None:
            return None
        space, size = _fast_space(self.fast_memory)
        return f"{space} : i64" if space.isdigit() else space, size

    @property
    def rests_on_peak(self) -> bool:
        """True if the first criterion's optimum cannot be told from the moves' prices."""
        return self.criteria[0] == "peak" or self.memory_limit is not None

    @property
    def trades(self) -> bool:
        """True if a plan may do more work, or do it in slices, for a lower peak."""
        is_free = not (self.test_analysis_only or self.dialect_filter)
        return is_free and self.rests_on_peak and not set(TRADING).isdisjoint(self.allow)

    @property
    def criteria(self) -> tuple[str, ...]:
        """The objective, most important criterion first."""
        default = "moved", "peak" if self.dealloc else "allocated"
        return tuple(dict.fromkeys(self.objective)) or default


_LISTS = (
    "moves",
    "allow",
    "objective",
    "rules",
    "without_exemptions",
    "plugins",
    "dialect_filter",
    "no_analysis_func_filter",
)
_AMOUNTS = ("effort", "time_limit", "memory_limit", "extra_work", "assume_size", "assume_trips")
_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9}
_UNITS |= {"kib": 2**10, "mib": 2**20, "gib": 2**30}
_MOST_BITS = {
    "memory_limit": 63,
    "max_size": 63,
    "assume_size": 63,
    "assume_trips": 63,
    "buffer_alignment": 63,
    "analysis_fuzzer_seed": 64,
}


def parse_bytes(text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", text.strip().lower())
    if not found or found[2] not in _UNITS:
        raise ValueError(f"'{text}' is not a size such as 4096, 64MiB or 1.5GB")
    from decimal import Decimal

    return int(Decimal(found[1]) * _UNITS[found[2]])


def _fast_space(text: object) -> tuple[str, int]:
    if not isinstance(text, str) or "=" not in text:
        raise ValueError(f"fast-memory must be SPACE=BYTES, as in '1=100KiB', and not {text!r}")
    space, _, amount = (part.strip() for part in text.rpartition("="))
    if not re.fullmatch(r"[1-9][0-9]{0,6}|#\w+\.\w+(<.*>)?", space):
        cause = "a number from 1 to 9999999, or an attribute such as #gpu.address_space<workgroup>"
        raise ValueError(f"the space of fast-memory must be {cause}, and not '{space}'")
    try:
        size = parse_bytes(amount)
    except ValueError as error:
        raise ValueError(f"fast-memory: {error}") from None
    if size.bit_length() > 63:
        raise ValueError("fast-memory must fit in 64 bits: below 2^63")
    return space, size


def _has_installed_plugins() -> bool:
    from importlib.metadata import entry_points  # which takes long to load

    return bool(entry_points(group=PLUGIN_GROUP))


def _check(kind: str, given: Iterable[str], known: tuple[str, ...]) -> None:
    for name in given:
        if name not in known:
            raise ValueError(f"unknown {kind} '{name}': choose from {', '.join(known)}")
