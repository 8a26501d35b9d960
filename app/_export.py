"""`insitu export`: facts for Datalog engines, and the problem for other solvers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from insitu._files import Source, as_program
from insitu._posing import poser_of
from insitu.analysis.forms.poser import Poser
from insitu.analysis.plan import plan, posed, replan
from insitu.analysis.solve.exchange import Exchange
from insitu.analysis.solve.pose import public_relations
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError
from insitu.rules.ground.relations import RELATIONS, TEXT_COLUMNS, Row, as_fact
from insitu.rules.options import EXPORT_FORMATS, Options


class NotExportable(ValueError):
    """The caller is at fault, whatever the program."""


def export(source: Source, options: Options | None = None, *, format: str = "facts") -> str:
    """The public relations under `bufferize`'s plan, or the problem that it solves.

    `facts` are for clingo and `souffle` for Soufflé; `smt2` and `wcnf` hold the problem. Raises
    InputError, and ValueError for a format that is unknown or cannot hold the objective.
    """
    options, clock = options or Options(), Stopwatch()
    if format not in EXPORT_FORMATS:
        raise NotExportable(f"unknown format '{format}': choose from {', '.join(EXPORT_FORMATS)}")
    is_problem = format in ("smt2", "wcnf")
    if is_problem and options.rests_on_peak:
        raise NotExportable(f"{format} cannot hold a memory limit, or peak as the first criterion")
    poser = poser_of(as_program(source, options), options)
    if is_problem:
        exchange = _exchange(poser, clock)
        return exchange.smt2() if format == "smt2" else exchange.wcnf()
    planned = plan(poser, options.strategy, clock)
    relations = public_relations(planned.problem, planned.outcome.moves)
    return "".join(f"{line}\n" for line in _facts(relations, for_souffle=format == "souffle"))


def _exchange(poser: Poser, clock: Stopwatch) -> Exchange:
    problem, _ = posed(poser, clock)
    try:  # any plan shows what the output costs beside its moves
        fixed = replan(problem, None, "copy-before-write", clock).finished.amount(0)
    except InputError:
        fixed = 0
    return Exchange(problem, round(fixed))


def _facts(relations: Mapping[str, list[Row]], *, for_souffle: bool) -> Iterator[str]:
    for relation, rows in relations.items():
        columns = RELATIONS[relation]
        if for_souffle:
            typed = (f"{c}: {'symbol' if c in TEXT_COLUMNS else 'number'}" for c in columns)
            yield f".decl {relation}({', '.join(typed)})"
        else:
            yield f"#defined {relation}/{len(columns)}."
        yield from (as_fact(relation, row) for row in rows)
