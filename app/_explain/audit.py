"""Which of another tool's copies were needless."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from insitu._explain.alignment import counterparts
from insitu._explain.mentions import mention, source_of
from insitu._explain.records import Addition, AuditedCopy, Mention
from insitu._explain.results import Audit
from insitu._explain.serving import served_tensors
from insitu._posing import poser_of
from insitu.analysis.budget import Budget
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.moving import Movement, copies_in
from insitu.analysis.cost.refills import refilled
from insitu.analysis.explain.alternatives import paid_by_tensor
from insitu.analysis.explain.nearest import nearest_optimum
from insitu.analysis.plan import posed
from insitu.analysis.solve.check import Checked, check
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.strategies import solve
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import InputError, Location, Program, TensorType
from insitu.ir.indices import Indices
from insitu.rules.model.graph import Node
from insitu.rules.options import Options


def refuse_tensors(output: Program, options: Options) -> None:
    """An op that is left on tensors would seem to cost nothing."""
    for op in () if options.allow_unknown_ops or options.dialect_filter else output.module.walk():
        is_bridge = op.name in ("bufferization.to_buffer", "bufferization.to_tensor")
        has_tensor = any(isinstance(v.type, TensorType) for v in (*op.operands, *op.results))
        if has_tensor and not is_bridge and op.dialect != "func":
            raise InputError(op.location, f"'{op.name}' was left on tensors")


def audit(source: Program, output: Program, options: Options) -> Audit:
    """The output is not checked for being right. Raises InputError."""
    refuse_tensors(output, options)
    options = replace(options, strategy="optimal", objective=("traffic",))
    options = replace(options, allow=(), memory_limit=None)  # like for like
    problem, _ = posed(poser_of(source, options, every_move=True), Stopwatch())
    indices = Indices.of(output)
    theirs = copies_in(output, Frequencies(output, options, indices))
    outcome = solve(problem, "optimal", Budget.of(options))
    optimum = paid_by_tensor(problem, check(problem, outcome.moves).charges)
    likely = {node for node, amounts in optimum.items() if amounts["copied"]}
    served = dict(served_tensors(problem, output, {copy.op for copy in theirs}, likely))
    matched, described = (
        counterparts(source, output),
        {id(n.op.location) for n in problem.graph.nodes},
    )
    nearest = check(problem, nearest_optimum(problem, outcome.moves, set(served.values())))
    paid = paid_by_tensor(problem, nearest.charges)

    def judged(copy: Movement) -> AuditedCopy:
        op, size, times = copy.op, copy.copied, copy.copies
        at, verdict, cause = None, "unmatched", "no op of the source could be found that it serves"
        if node := served.get(op):
            at = _mention(problem, node)
            verdict, cause = _verdict(problem, nearest, node, paid.get(node, {}), size)
        elif (own := matched.get(op)) and (
            own.name == op.name or id(own.location) not in described
        ):
            name = problem.names.listing.name(own.operands[0]) or "a buffer"
            at, verdict = mention(problem.names, name, own), "requested"
            cause = f"the program spells it out, as {own.name}"
            if own.name != op.name:
                verdict, cause = "needless", f"the optimum has no {own.name} here"
        location = Location(op.location.file, op.location.line, op.location.column)
        return AuditedCopy(
            location=location, bytes=size, times=times, at=at, verdict=verdict, cause=cause
        )

    spelled = copies_in(problem.graph.program, problem.prices.frequencies)
    priced = {node.op for node in problem.graph.rearranged}
    return Audit(
        file=problem.names.listing.file,
        against=output.name,
        verdict="unchecked",
        message="",
        traffic=sum(copy.moved for copy in theirs) + refilled(source, output, options),
        optimum=sum(each["traffic"] for each in paid.values())
        + sum(copy.moved for copy in spelled if copy.op not in priced),
        is_proved=outcome.is_proved and not problem.graph.dropped_offers,
        copies=tuple(sorted(map(judged, theirs), key=lambda copy: -copy.bytes)),
        additions=tuple(
            Addition(at=_mention(problem, node), traffic=paid[node]["traffic"])
            for node in sorted(paid.keys() - served.values(), key=lambda node: node.id)
            if paid[node]["traffic"] > 0
        ),
        lines=problem.names.listing.lines,
    )


def _verdict(
    problem: Problem, nearest: Checked, node: Node, paid: Mapping[str, float], size: float
) -> tuple[str, str]:
    names, move = problem.names, nearest.plan.move(node)
    if problem.prices.of(node).is_copy and move:
        if move.is_view:
            return "needless", "its result can be a view of its input"
        return "requested", f"the program spells it out, as {node.op.name}"
    if copied := paid.get("copied"):
        part = "" if copied >= size else f", though only {copied:,.0f} bytes of it"
        return "needed", f"the optimum copies it too{part}"
    if paid.get("refilled"):
        return "needless", "a refill makes it again, for half the traffic"
    if move and problem.prices.replaced_fill(node, move):
        return "needless", "the fill that it copies can be made here instead"
    if node in nearest.plan.stays:
        return (
            "needless",
            f"{names.of(source_of(problem.graph, node))} can be built where it is copied to",
        )
    if node in nearest.plan.unused or not move or not move.parent or move.parent is not node.base:
        return "needless", "the optimum has no use for the old contents here"
    return "needless", "it can stay in place"


def _mention(problem: Problem, node: Node) -> Mention:
    return mention(problem.names, problem.names.of(source_of(problem.graph, node)), node.op)
