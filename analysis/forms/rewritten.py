"""The tensor programs that moves make of the one that was written."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from insitu.analysis.forms.early_slices import cut_early
from insitu.analysis.forms.editing import LOOPS
from insitu.analysis.forms.fixed_sizes import fix_sizes
from insitu.analysis.forms.fold import fold
from insitu.analysis.forms.grow import grow
from insitu.analysis.forms.pads import hoist_pads
from insitu.analysis.forms.stack import stack
from insitu.ir import Program
from insitu.rules.options import Options

Rewrite = Callable[[Program, Options], Iterable[Program]]

# Each with the moves that it needs.
_REWRITES: tuple[tuple[Rewrite, set[str]], ...] = (
    (fix_sizes, {"fold"}),
    (fold, {"fold"}),
    (cut_early, {"place", "preslice"}),
)
_LOOP_REWRITES: tuple[tuple[Rewrite, set[str]], ...] = (
    (hoist_pads, {"disjoint", "place", "rotate"}),
    (stack, {"stack"}),
    (grow, {"grow"}),
)


def rewritten(written: Program, options: Options) -> list[Program]:
    """Each combination of the rewrites that apply, without the program as it is written."""
    if options.test_analysis_only or options.dialect_filter:
        return []
    has_loops = any(op.name in LOOPS for op in written.ops)
    programs = [written]
    for rewrite, moves in (*_REWRITES, *(_LOOP_REWRITES if has_loops else ())):
        if moves.issubset(options.moves):
            programs += [new for program in programs for new in rewrite(program, options)]
    return programs[1:]
