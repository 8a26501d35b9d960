"""`--test-analysis-only`: a plan as attributes on the tensor program, in One-Shot's spelling."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from insitu._boundary_marks import EQUIVALENT, boundary_marks
from insitu.analysis.explain.causes import Causes
from insitu.analysis.solve.diagnosis import Conflict
from insitu.analysis.solve.problem import Problem
from insitu.ir import UNIT, Attribute, Block, Op, Program, TensorType, Value
from insitu.ir.disjoint_sets import DisjointSets
from insitu.ir.listing import Listing
from insitu.rules.model.graph import Guard, Node
from insitu.rules.model.plan import Plan

_IN_PLACE = "__inplace_operands_attr__"
_RESULT_SETS, _ARGUMENT_SETS = "__opresult_alias_set_attr__", "__bbarg_alias_set_attr__"
_OF_A_PLAN = (_IN_PLACE, _RESULT_SETS, _ARGUMENT_SETS, EQUIVALENT)
_CONFLICT_ROLES = ("DEF", "CONFL-WRITE", "READ", "RULE", "NOT-WRITABLE")


def marked(problem: Problem, plan: Plan) -> Program:
    marks, options = _Marks(problem, plan), problem.graph.options
    marks.operands()
    marks.boundaries()
    if options.print_conflicts:
        marks.conflicts()
    if options.dump_alias_sets:
        marks.alias_sets()
    program = problem.graph.program
    return replace(program, module=marks.applied_to(program.module))


def _is_mark(name: str) -> bool:
    number, _, role = name.partition("[")
    is_numbered = number.startswith(("C_", "W_")) and number[2:].isdigit()
    return name in _OF_A_PLAN or (is_numbered and role.partition(":")[0] in _CONFLICT_ROLES)


class _Marks:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        self._problem, self._graph, self._plan = problem, problem.graph, plan
        self._ops = list(self._graph.program.module.walk())
        self._marks: defaultdict[Op, dict[str, Attribute]] = defaultdict(dict)
        self._moved = [node for node in self._graph.nodes if self._has_moved(node)]

    def applied_to(self, op: Op) -> Op:
        attributes = op.attributes
        for name in filter(_is_mark, op.attributes):
            attributes = attributes.remove(name)
        regions = tuple(
            tuple(Block(b.arguments, tuple(map(self.applied_to, b.ops))) for b in region)
            for region in op.regions
        )
        return replace(op, attributes=attributes.update(self._marks[op]), regions=regions)

    def _has_moved(self, node: Node) -> bool:
        move = self._plan.move(node)
        if not (node.may_move and node.base and move) or node in self._plan.unused:
            return False
        return move.parent is not node.base and node not in self._plan.stays

    def _is_tensor(self, value: Value) -> bool:
        type_ = value.type
        return isinstance(type_, TensorType) or self._graph.registry.tensor_like(type_) is not None

    def operands(self) -> None:
        apart = {(node.op, node.operand) for node in self._moved}
        # A tensor that is copied as it is defined is out of place for all that use it.
        copied = {node.value for node in self._moved if node.operand is None}
        sharers = defaultdict(list)  # of a tensor.empty, which each get a buffer of their own
        for (op, position), node in self._graph.taken.items():
            if node.operand is not None and node.base is None:
                sharers[op.operands[position]].append((op, position))
        apart.update(use for uses in sharers.values() for use in uses[1:])
        for op in self._ops:
            words = [
                ("false" if (op, i) in apart or value in copied else "true")
                if self._is_tensor(value)
                else "none"
                for i, value in enumerate(op.operands)
            ]
            if set(words) - {"none"}:
                self._marks[op][_IN_PLACE] = Attribute.array(map(Attribute.string, words))

    def boundaries(self) -> None:
        for op, name, mark in boundary_marks(self._graph, self._plan):
            self._marks[op][name] = mark

    def conflicts(self) -> None:
        causes = Causes(self._problem, dict(self._plan.moves))
        numbers = {"C": count(), "W": count()}
        for node in self._moved:
            if (cause := causes.of(node)).conflict:
                letter = "W" if cause.conflict.rule == "write_to_read_only" else "C"
                number = next(numbers[letter])
                for op, role in self._roles(cause.conflict, cause.path):
                    self._marks[op][f"{letter}_{number}[{role}]"] = UNIT

    def _roles(self, conflict: Conflict, path: tuple[Node, ...]) -> Iterator[tuple[Op, str]]:
        write, tensor = conflict.node, conflict.tensor
        if conflict.rule == "write_to_read_only":
            owner = next((node for node in path if node.guard is Guard.READ_ONLY), write)
            yield from self._definition(owner, "NOT-WRITABLE")
        elif conflict.rule == "read_after_write" and write and tensor and conflict.other:
            yield from self._definition(self._producer(tensor), "DEF")
            yield write.op, f"CONFL-WRITE: {self._position(write.op, write)}"
            yield conflict.other, f"READ: {self._position(conflict.other, tensor)}"
        elif write:
            yield write.op, f"RULE: {conflict.rule}"

    def _producer(self, node: Node) -> Node:
        """The tensor whose contents a view shows."""
        while node.base and node.inherits and not node.is_destination:
            node = node.base
        return node

    def _definition(self, node: Node | None, role: str) -> Iterator[tuple[Op, str]]:
        if node is None:
            return
        node, value = self._problem.names.definition(node)
        blocks = (block for region in node.op.regions for block in region)
        arguments = next((b.arguments for b in blocks if value in b.arguments), None)
        if arguments and value:
            yield node.op, f"{role}: bbArg {arguments.index(value)}"
        else:
            results = node.op.results
            yield node.op, f"{role}: result {results.index(value) if value in results else 0}"

    def _position(self, op: Op, node: Node) -> int:
        """The operand through which an op reaches a tensor, or else its first tensor."""
        step: Node | None = node
        while step:
            if step.op is op and step.operand is not None:
                return step.operand
            if step.value in op.operands:
                return op.operands.index(step.value)
            step = step.base
        return next((i for i, value in enumerate(op.operands) if self._is_tensor(value)), 0)

    def alias_sets(self) -> None:
        listing = Listing(replace(self._graph.program, parsed=None))  # names as they will print
        sets, given = self._sharing(), self._graph.given
        members: defaultdict[Node, list[Attribute]] = defaultdict(list)
        for value, node in given.items():
            members[sets.find(node)].append(Attribute.string(listing.name(value) or "%?"))

        def of(values: tuple[Value, ...]) -> Attribute:
            found = (members[sets.find(given[value])] for value in values if value in given)
            return Attribute.array(map(Attribute.array, found))

        for op in self._ops:
            if any(value in given for value in op.results):
                self._marks[op][_RESULT_SETS] = of(op.results)
            if any(v in given for region in op.regions for b in region for v in b.arguments):
                regions = (Attribute.array(of(b.arguments) for b in r) for r in op.regions)
                self._marks[op][_ARGUMENT_SETS] = Attribute.array(regions)

    def _sharing(self) -> DisjointSets[Node]:
        """The tensors that may share storage within a function."""
        graph, sets = self._graph, DisjointSets[Node]()
        pairs = [*graph.may_alias, *(pair for jump in graph.jumps for pair in jump.pairs)]
        pairs += [(n, m.parent) for n in graph.nodes if (m := self._plan.move(n)) and m.parent]
        while sum(sets.unite(*pair) for pair in pairs):
            pairs = [
                (result, other)
                for call in graph.calls.values()
                for result, exit_ in call.returns
                for other, inner in (*call.lends, *call.returns)
                if sets.find(exit_) is sets.find(inner)
            ]
        return sets
