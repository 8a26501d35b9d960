"""Ops that stay on tensors, and regions of which nothing is known."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from insitu.ir import Block, Op, Value
from insitu.rules.extract.arguments import paired_arguments
from insitu.rules.extract.describer import Describer
from insitu.rules.extract.memref_effects import write_globals
from insitu.rules.model.buffer_types import converted
from insitu.rules.model.effects import RegionRuns
from insitu.rules.model.graph import Guard, Node, Scope

# Their ops are done with their regions when they end.
_SYNCHRONOUS = {
    *("affine", "arith", "iree_linalg_ext", "linalg", "memref", "scf", "shape", "sparse_tensor"),
    *("tensor", "tm_tensor", "vector"),
}


def describe_unknown(d: Describer, op: Op, *, writes: Sequence[int] | None = None) -> None:
    """It may read and write its operands, and its results may be any of them, or read-only."""
    d.graph.unknown.add(op)
    if d.index.may_store_globals(op):
        write_globals(d)
    operands = hand_over(d, op.operands, writes)
    if op.regions:
        operands += describe_regions(d, op, operands)
    d.finish()
    keep_tensors(d, op.results, operands)


def hand_over(d: Describer, values: Sequence[Value], writes: Sequence[int] | None) -> list[Node]:
    """Give tensors to an op that stays on tensors. It `writes` some, or else may write all."""
    nodes, written = [], []
    for position in d.tensors(values):
        node = d.node(values[position])
        has_a_buffer = node.supply is not values[position]
        if has_a_buffer if writes is None else position in writes:
            node = d.site(node, operand=position)
            node.is_lazy = False
            written.append(node)
        d.graph.taken[d.op, position] = node
        nodes.append(node)
    d.tick()
    for node in written:
        d.write(node)
    d.tick()
    for node in nodes:
        d.read(node)
    return nodes


def keep_tensors(
    d: Describer, values: Sequence[Value], aliased: Sequence[Node], *, may_overlap: bool = True
) -> None:
    """Define tensors that get a buffer only if a bufferized op asks for one."""
    kept = {}
    for position in d.tensors(values):
        node = kept[values[position]] = d.new(values[position].type)
        node.supply, node.guard = values[position], Guard.READ_ONLY
        node.declared = converted(d.graph, node, d.options.unknown_type_conversion)
        node.is_computed = node.is_lazy = True
    if may_overlap:
        may_alias(d, list(kept.values()), aliased)
    for value, node in kept.items():
        d.bind(value, node)


def may_alias(d: Describer, results: Sequence[Node], operands: Sequence[Node]) -> None:
    d.graph.may_alias += [(result, operand) for result in results for operand in operands]
    d.graph.may_alias += [(later, earlier) for earlier, later in combinations(results, 2)]
    if results:
        d.hold([*operands, *results])


def describe_regions(
    d: Describer,
    op: Op,
    operands: Sequence[Node] = (),
    *,
    runs: RegionRuns = "in_parallel",
    bans_allocation: bool = False,
) -> list[Node]:
    """Returns what may come out of them."""
    late = {} if _runs_regions_at_once(d, op) else _capture(d, op)
    opens = d.tick()
    loop = None if runs == "once" else d.new_loop(op, is_parallel=runs == "in_parallel")
    leaving: list[Node] = []

    def on_entry(block: Block) -> None:
        if bans_allocation:
            d.scope.bans_allocation = op
        keep_tensors(d, block.arguments, operands)

    def on_exit(last: Op) -> None:
        is_terminator = not last.results and "sym_name" not in last.attributes
        holds_code = last.regions and last.name != "scf.forall.in_parallel"  # as scf.reduce does
        if not is_terminator or (holds_code and last in d.index.around_tensors):
            d.visit([last])
            return
        is_described = op in d.graph.unknown or op.name in d.graph.registry.models
        if not is_described and d.tensors(last.operands):
            d.demand_unknown_ops(last)
        d.graph.unknown.add(last)
        d.graph.verbatim.add(last)
        handed = hand_over(d, [v for inner in last.walk() for v in inner.operands], ())
        # A jump passes on what a tensor overlaps, so each needs a view that overlaps the tensor.
        views = [d.view(node, None, node.type, inherits=False) for node in handed]
        d.hold(views)
        leaving.extend(views)

    with d.standing_in(late):
        for region in op.regions:
            d.region(region, opens, on_entry, on_exit, loop)
    d.close(op.regions)
    outcomes = [d.new(node.type, at=d.now) for node in leaving]
    for node, outcome in zip(leaving, outcomes, strict=True):
        outcome.is_lazy = True
        d.connect([(node, outcome)], (opens[0] + 1,))
    return outcomes


def _runs_regions_at_once(d: Describer, op: Op) -> bool:
    if op.name == "gpu.launch":
        return not op.results  # its result is the token of an asynchronous launch
    return op.dialect in _SYNCHRONOUS or op.name in d.graph.registry.models


def _capture(d: Describer, op: Op) -> dict[Value, Node]:
    """What an op's regions see of the tensors around it, which they may read at any later time.

    Those stay as they are until the function returns. If the program may go on to write them even
    then, in a caller or on another trip, the regions get copies that nothing else can reach.
    """
    within = [inner for inner in op.walk() if inner is not op]
    owners, used = {op, *within}, [value for inner in within for value in inner.operands]
    outer = (used[i] for i in d.tensors(used) if d.index.definitions[used[i]] not in owners)
    is_uncalled = d.function and d.function.op not in d.index.called
    runs_once = is_uncalled and _is_outermost(d.scope)
    seen: dict[Value, Node] = {}
    for value in dict.fromkeys(outer):
        node = d.node(value)
        # A copy on each trip of a loop could not be freed by a wait that follows the loop.
        lasts = d.options.dealloc and is_uncalled and not runs_once and _is_outermost(node.scope)
        if lasts and node.supply is None and not _has_fixed_writes(d):
            d.late_reads.append(node)
        elif node.supply is None and (runs_once or node.sizes is None):
            node = seen[value] = d.site(node)
        elif node.supply is None:
            source, node = node, d.new(node.type, node.sizes)
            node.may_move, node.source, node.space_of = True, source, source
            d.read(source).feeds = seen[value] = node
        d.graph.captured.add(node)
        if runs_once:
            d.late_reads.append(node)
    return seen


def _is_outermost(scope: Scope) -> bool:
    return scope.parent is None and not scope.siblings


def _has_fixed_writes(d: Describer) -> bool:
    """True if the function may have to write a buffer, whatever tensor is still needed in it."""
    assert d.function
    return d.index.has_outside_storage or bool(paired_arguments(d, d.function.op))
