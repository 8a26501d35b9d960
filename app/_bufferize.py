"""`insitu bufferize`: turn a tensor program into a buffer program."""

from __future__ import annotations

from collections.abc import Callable

from insitu._bufferized import Bufferized, unchecked
from insitu._files import Source
from insitu.ir import InputError
from insitu.rules.options import Options


def bufferize(
    source: Source,
    options: Options | None = None,
    *,
    progress: Callable[[int, int], None] | None = None,
) -> Bufferized:
    """Bufferize a program, a file, a module of MLIR's bindings or a JAX `Lowered`.

    Raises InputError. `progress` is told how many of the search's parts are done, and of how many.
    If it is given, Ctrl-C ends the search with the best plan so far, as the report then says.
    """
    return checked(unchecked(source, options or Options(), progress))


def checked(done: Bufferized) -> Bufferized:
    """The rules take a plugin's word for what the ops of its move do, and the prover does not."""
    problem, chosen = done._planned.problem, done._planned.finished.plan
    if not problem.graph.registry.moves or problem.graph.options.test_analysis_only:
        return done
    moves = done._planned.outcome.moves.items()
    if own := [move for site, move in moves if move.work and site not in chosen.unused]:
        from insitu._verdict import verdict_on

        source, options = problem.names.written, problem.graph.options
        verdict, reason = verdict_on(source, done.program, options, is_foreign=False)
        if verdict == "wrong":
            names = " or ".join(sorted({f"'{move.kind}'" for move in own}))
            where = min(own, key=lambda move: move.site.id).site.op.location
            raise InputError(where, f"the output is wrong with the move {names}: {reason}")
    return done
