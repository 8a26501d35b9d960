"""`--memory-limit` as a guarantee: a bound on the peak of every run, which assumes nothing.

The measured peak steers the search, but it rests on assumed sizes, trips and odds.

ranges   the least and the greatest value of each integer op
sizes    those ranges through a function, for each way in which it is called
paths    the most bytes that are live on any path, with each buffer at its largest
check    the error, if that may be over the limit
"""

from __future__ import annotations

from insitu.ir.program import Program
from insitu.rules.options import Options


def check_memory_limit(program: Program, options: Options, *, must_fit: bool = True) -> None:
    """Raises InputError unless one call of each public function fits the limit, on all inputs.

    Without `must_fit`, it raises only if the peak has no bound, so that no limit could hold.
    """
    if options.memory_limit is not None:
        from insitu.analysis.cost.limit.check import require_fit  # few runs need it loaded

        require_fit(program, options, options.memory_limit, must_fit=must_fit)
