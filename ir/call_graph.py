"""Which function calls which."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from insitu.ir.program import MODULES, Block, Op, Program, is_function, is_public

Node = TypeVar("Node", bound=Hashable)


class CallGraph:
    def __init__(self, program: Program) -> None:
        self.functions: list[Op] = []
        self.callee: dict[Op, Op] = {}  # for each call, and each op that takes a function's address
        self.sites: dict[Op, list[tuple[Op, Block]]] = {}  # those ops, by the function they name
        self._callees: dict[Op, list[Op]] = {}
        self._link(program.module)
        # Functions that call each other form one group, and callees come before their callers.
        self.groups = strong_components(self.functions, self._callees.__getitem__)

    def is_recursive(self, group: list[Op]) -> bool:
        return len(group) > 1 or group[0] in self._callees[group[0]]

    def outer_exits(self) -> list[Op]:
        """The returns whose callers are all outside the module."""
        functions = (each for group in self.groups for each in group)
        entries = (each for each in functions if is_public(each) and not self.sites[each])
        ends = (block.terminator for each in entries for block in each.regions[0])
        return [op for op in ends if not op.successors]

    def _link(self, table: Op) -> None:
        members = [op for region in table.regions for block in region for op in block.ops]
        functions = {op.get("sym_name"): op for op in members if is_function(op)}
        self.functions.extend(functions.values())
        self.sites.update({function: [] for function in functions.values()})
        for member in members:
            if member.name in MODULES:
                self._link(member)
                continue
            callees = self._callees[member] = []
            blocks = [block for region in member.regions for block in region]
            while blocks:
                block = blocks.pop()
                for op in () if block.is_scalar else block.ops:
                    for region in op.regions:
                        blocks.extend(region)
                    key = _NAMES_A_FUNCTION.get(op.name)
                    if key and (callee := functions.get(op.get(key))):
                        self.callee[op] = callee
                        self.sites[callee].append((op, block))
                        callees.append(callee)


_NAMES_A_FUNCTION = {"func.call": "callee", "func.constant": "value"}


def strong_components(
    nodes: Iterable[Node], successors: Callable[[Node], Iterable[Node]]
) -> list[list[Node]]:
    """Tarjan's components, each after all those that it reaches."""
    components: list[list[Node]] = []
    lowest: dict[Node, int] = {}
    done: set[Node] = set()
    stack: list[Node] = []
    for root in nodes:
        if root in lowest:
            continue
        lowest[root] = 0
        stack.append(root)
        path = [(root, 0, iter(successors(root)))]
        while path:
            node, depth, remaining = path[-1]
            for successor in remaining:
                if successor not in lowest:
                    lowest[successor] = len(stack)
                    path.append((successor, len(stack), iter(successors(successor))))
                    stack.append(successor)
                    break
                if successor not in done:
                    lowest[node] = min(lowest[node], lowest[successor])
            else:
                path.pop()
                if lowest[node] == depth:
                    components.append(stack[depth:])
                    done.update(stack[depth:])
                    del stack[depth:]
                else:
                    caller = path[-1][0]
                    lowest[caller] = min(lowest[caller], lowest[node])
    return components
