"""The function behind `insitu explain`."""

from __future__ import annotations

from dataclasses import replace
from typing import overload

from insitu._bufferized import Bufferized
from insitu._explain.audit import audit
from insitu._explain.liberties import savings
from insitu._explain.plan import explain_plan
from insitu._explain.results import Audit, Explanation
from insitu._files import Source, as_program
from insitu._posing import poser_of
from insitu.analysis.plan import plan
from insitu.analysis.stopwatch import Stopwatch
from insitu.rules.options import Options


@overload
def explain(
    source: Source, options: Options | None = None, *, liberties: bool = True
) -> Explanation: ...
@overload
def explain(source: Source, options: Options | None = None, *, against: Source) -> Audit: ...
def explain(
    source: Source,
    options: Options | None = None,
    *,
    against: Source | None = None,
    liberties: bool = True,
) -> Explanation | Audit:
    """Explain what `bufferize` moves with the same options, or the copies of `against`.

    With `liberties`, each one that is off is tried too. Raises InputError.
    """
    options, clock = options or Options(), Stopwatch()
    program = as_program(source, options)
    if against is not None:
        from insitu._verdict import verdict_on

        found = audit(program, output := as_program(against), options)
        verdict, message = verdict_on(program, output, options, is_foreign=True)
        return replace(found, verdict=verdict, message=message)
    done = Bufferized(plan(poser_of(program, options), options.strategy, clock), clock)
    return replace(
        explain_plan(done, widen=True),
        savings=tuple(savings(program, options, done)) if liberties else (),
    )
