"""`insitu export`: facts for Datalog engines, and the problem for other solvers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from insitu import _pipeline
from insitu._files import Source, as_program
from insitu._report import Stopwatch
from insitu.analysis.solve.exchange import Exchange
from insitu.analysis.solve.planner import public_relations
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
    if is_problem and _pipeline.rests_on_peak(options):
        raise NotExportable(f"{format} cannot hold a memory limit, or peak as the first criterion")
    problem = _pipeline.pose_problem(as_program(source, options), options, clock)
    if is_problem:
        return Exchange(problem).smt2() if format == "smt2" else Exchange(problem).wcnf()
    solved = _pipeline.solve_problem(problem, options.strategy, clock)
    relations = public_relations(problem, solved.outcome.moves)
    return "".join(f"{line}\n" for line in _facts(relations, for_souffle=format == "souffle"))


def _facts(relations: Mapping[str, list[Row]], *, for_souffle: bool) -> Iterator[str]:
    for relation, rows in relations.items():
        columns = RELATIONS[relation]
        if for_souffle:
            typed = (f"{c}: {'symbol' if c in TEXT_COLUMNS else 'number'}" for c in columns)
            yield f".decl {relation}({', '.join(typed)})"
        else:
            yield f"#defined {relation}/{len(columns)}."
        yield from (as_fact(relation, row) for row in rows)
