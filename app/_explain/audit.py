"""Which of another tool's copies were needless."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from insitu import _pipeline
from insitu._explain.alignment import counterparts, shape_of, steps_of
from insitu._explain.mentions import mention, source_of
from insitu._explain.records import Addition, Audit, AuditedCopy, Mention
from insitu._report import Stopwatch
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.measure import copies_in
from insitu.analysis.explain.alternatives import paid_by_tensor
from insitu.analysis.explain.nearest import nearest_optimum
from insitu.analysis.solve.planner import Checked, check, solve
from insitu.analysis.solve.problem import Problem
from insitu.ir import InputError, Location, MemRefType, Op, Program, TensorType, Value
from insitu.ir.dominance import definitions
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
    problem = _pipeline.pose_problem(source, options, Stopwatch(), every_move=True)
    indices = Indices(definitions(output.module), output.module)
    theirs = list(copies_in(output, Frequencies(output, options, indices)))
    matched = counterparts(source, output)
    served = dict(_served(problem, output, matched, {op for op, _, _ in theirs}))
    outcome = solve(problem, "optimal")
    nearest = check(problem, nearest_optimum(problem, outcome.moves, set(served.values())))
    paid = paid_by_tensor(problem, nearest.charges)

    def judged(op: Op, size: float, times: float) -> AuditedCopy:
        at, verdict, cause = None, "unmatched", "no op of the source could be found that it serves"
        if node := served.get(op):
            at = _mention(problem, node)
            verdict, cause = _verdict(problem, nearest, node, paid.get(node, {}), size)
        elif own := matched.get(op):
            name = problem.names.listing.name(own.operands[0]) or "a buffer"
            at, verdict = mention(problem.names, name, own), "requested"
            cause = f"the program spells it out, as {own.name}"
        location = Location(op.location.file, op.location.line, op.location.column)
        return AuditedCopy(
            location=location, bytes=size, times=times, at=at, verdict=verdict, cause=cause
        )

    spelled = copies_in(problem.graph.program, problem.prices.frequencies)
    return Audit(
        file=problem.names.listing.file,
        against=output.name,
        verdict="unchecked",
        message="",
        traffic=sum(2 * size for _, size, _ in theirs),
        optimum=sum(each["traffic"] for each in paid.values()) + sum(2 * n for _, n, _ in spelled),
        is_proved=outcome.is_proved and not problem.graph.dropped_offers,
        copies=tuple(sorted((judged(*each) for each in theirs), key=lambda copy: -copy.bytes)),
        additions=tuple(
            Addition(at=_mention(problem, node), traffic=paid[node]["traffic"])
            for node in sorted(paid.keys() - served.values(), key=lambda node: node.id)
            if paid[node]["traffic"] > 0
        ),
        lines=problem.names.listing.lines,
    )


def _served(
    problem: Problem, output: Program, matched: Mapping[Op, Op], copies: set[Op]
) -> Iterator[tuple[Op, Node]]:
    """For each copy, the tensor between the matched ops around it that fits it best."""
    source = list(steps_of(problem.names.written.module))
    # By location, which an op keeps if the problem's program is made from the source.
    steps = {id(op.location): at for at, op in enumerate(source)}
    waiting: defaultdict[int, list[Node]] = defaultdict(list)
    spelled = {id(node.op.location): node for node in problem.graph.rearranged}
    for node in problem.graph.nodes:
        if node.source or (node.may_move and node.base):
            waiting[steps.get(id(node.op.location), -1)].append(node)
    made_by, since, pending = definitions(output.module), 0, []
    for op in steps_of(output.module):
        is_spelled = op in matched and matched[op].name == op.name
        if op in copies and is_spelled and (own := spelled.get(id(matched[op].location))):
            yield op, own
        pending += [op] if op in copies and not is_spelled else []
        if op not in matched:
            continue
        until = steps[id(matched[op].location)]
        nodes = [node for at in range(since, until + 1) for node in waiting.get(at, ())]
        for copy in pending:
            fits = {node: _fit(copy, node, op, matched[op], made_by) for node in nodes}
            if (best := max(nodes, key=fits.__getitem__, default=None)) and fits[best][0]:
                nodes.remove(best)
                waiting[steps[id(best.op.location)]].remove(best)
                yield copy, best
        since, pending = until, []


def _fit(copy: Op, node: Node, user: Op, twin: Op, made_by: Mapping[Value, Op]) -> tuple[bool, ...]:
    """`user` is the next op of the output that has a `twin` in the source."""
    origin = _uncast(copy.operands[0], made_by)
    target = _uncast(copy.results[0] if copy.results else copy.operands[1], made_by)
    operand = user.operands[node.operand :][:1] if node.operand is not None else ()
    view = made_by.get(origin)
    return (
        _is_alike(origin, node),
        (copy is user) == (node.op is twin and bool(node.source)),
        node.op is twin and any(_uncast(value, made_by) is target for value in operand),
        shape_of(origin) == shape_of(Value(node.type)),
        bool(view and node.op.name == "tensor.extract_slice" and _same_offsets(view, node.op)),
        any(move.source for move in node.moves),
        node.op is twin,
    )


def _is_alike(buffer: Value, node: Node) -> bool:
    if not (isinstance(buffer.type, MemRefType) and isinstance(node.type, TensorType)):
        return False
    one, other = buffer.type.shape or (), node.type.shape or ()
    sizes = zip(one, other, strict=False)
    return len(one) == len(other) and all(None in pair or pair[0] == pair[1] for pair in sizes)


def _same_offsets(view: Op, slice_: Op) -> bool:
    return view.name == "memref.subview" and view.get("static_offsets") == slice_.get(
        "static_offsets"
    )


def _uncast(value: Value, made_by: Mapping[Value, Op]) -> Value:
    while (op := made_by.get(value)) and op.name == "memref.cast":
        value = op.operands[0]
    return value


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
    if move and move.replaces:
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
