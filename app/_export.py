"""`insitu export`: facts for Datalog engines, and the problem for other solvers."""

from __future__ import annotations

from collections.abc import Sequence

from insitu._files import Source, as_program
from insitu._posing import poser_of
from insitu._query import vocabulary_of
from insitu.analysis.forms.poser import Poser
from insitu.analysis.plan import plan, posed, replan
from insitu.analysis.solve.exchange import Exchange
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError
from insitu.rules.options import EXPORT_FORMATS, Options
from insitu.rules.query.exported import exported
from insitu.rules.query.relations import RELATIONS


class NotExportable(ValueError):
    """The caller is at fault, whatever the program."""


def export(
    source: Source,
    options: Options | None = None,
    *,
    format: str = "facts",
    relations: Sequence[str] | None = None,
) -> str:
    """The public relations under `bufferize`'s plan, or the problem that it solves.

    `facts` are for clingo and `souffle` for Soufflé, with all the relations or those named. `smt2`
    and `wcnf` hold the problem. Raises InputError, and ValueError for a relation that is unknown,
    or a format that is unknown or cannot hold the objective.
    """
    options, clock = options or Options(), Stopwatch()
    if format not in EXPORT_FORMATS:
        raise NotExportable(f"unknown format '{format}': choose from {', '.join(EXPORT_FORMATS)}")
    is_problem = format in ("smt2", "wcnf")
    if is_problem and relations is not None:
        raise NotExportable(f"{format} holds no relations to choose from")
    for name in set(relations or ()) - RELATIONS.keys():
        raise NotExportable(f"unknown relation '{name}': choose from {', '.join(RELATIONS)}")
    if is_problem and options.rests_on_peak:
        raise NotExportable(f"{format} cannot hold a memory limit, or peak as the first criterion")
    poser = poser_of(as_program(source, options), options)
    if is_problem:
        exchange = _exchange(poser, clock)
        return exchange.smt2() if format == "smt2" else exchange.wcnf()
    planned = plan(poser, options.strategy, clock)
    vocabulary = vocabulary_of(planned.problem, planned.outcome.moves, rules=())
    lines = exported(vocabulary, relations, for_souffle=format == "souffle")
    return "".join(f"{line}\n" for line in lines)


def _exchange(poser: Poser, clock: Stopwatch) -> Exchange:
    problem, _ = posed(poser, clock)
    try:  # any plan shows what the output costs beside its moves
        fixed = replan(problem, None, "copy-before-write", clock).finished.amount(0)
    except InputError:
        fixed = 0
    return Exchange(problem, round(fixed))
