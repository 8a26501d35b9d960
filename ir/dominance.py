"""Control flow between the blocks of one region. Blocks go by their positions."""

from __future__ import annotations

from insitu.ir.program import Op, Region, Value, is_function


class ControlFlow:
    """Reachability, order and dominance. Nothing here recurses on the number of blocks."""

    def __init__(self, region: Region) -> None:
        self.successors = [block.ops[-1].successors if block.ops else () for block in region]
        self.order = self._reverse_postorder()  # of the reachable blocks
        self.rank = {block: rank for rank, block in enumerate(self.order)}
        self.predecessors: list[list[int]] = [[] for _ in region]
        for block in self.order:
            for successor in self.successors[block]:
                self.predecessors[successor].append(block)
        self.dominator = self._immediate_dominators()

    def dominates(self, first: int, second: int) -> bool:
        while self.rank[second] > self.rank[first]:
            second = self.dominator[second]
        return first == second

    def is_back_edge(self, source: int, target: int) -> bool:
        return self.rank[target] <= self.rank[source]

    def cycles(self) -> dict[int, set[int]]:
        """For each target of a back edge, the blocks on the way from it to that edge."""
        cycles: dict[int, set[int]] = {}
        for head in self.order:
            pending = [p for p in self.predecessors[head] if self.is_back_edge(p, head)]
            if not pending:
                continue
            leading = {head}
            while pending:
                block = pending.pop()
                if block not in leading and self.rank[block] > self.rank[head]:
                    leading.add(block)
                    pending.extend(self.predecessors[block])
            cycles[head] = leading
        return cycles

    def _reverse_postorder(self) -> list[int]:
        if not self.successors:
            return []
        finished, seen, path = [], {0}, [(0, reversed(self.successors[0]))]
        while path:
            block, remaining = path[-1]
            successor = next((s for s in remaining if s not in seen), None)
            if successor is None:
                finished.append(block)
                path.pop()
            else:
                seen.add(successor)
                path.append((successor, reversed(self.successors[successor])))
        return finished[::-1]

    def _immediate_dominators(self) -> dict[int, int]:
        dominator, changed = {0: 0}, True
        while changed:
            changed = False
            for block in self.order[1:]:
                common, *others = (p for p in self.predecessors[block] if p in dominator)
                for other in others:
                    while common != other:
                        if self.rank[common] > self.rank[other]:
                            common = dominator[common]
                        else:
                            other = dominator[other]
                changed |= dominator.get(block) != common
                dominator[block] = common
        return dominator


class Dominance:
    """Which ops have always run by the time another does, across all the regions of a module."""

    def __init__(self, module: Op) -> None:
        self._places: dict[Op, tuple[Op, Region, int, int]] = {
            op: (parent, region, block, step)
            for parent in module.walk()
            for region in parent.regions
            for block in range(len(region))
            for step, op in enumerate(region[block].ops)
        }
        self._flows: dict[int, ControlFlow] = {}

    def dominates(self, first: Op, second: Op) -> bool:
        _, region, block, step = self._places[first]
        while second in self._places and not is_function(second):
            second, other_region, other_block, other_step = self._places[second]
            if other_region is region:
                if other_block == block:
                    return step < other_step
                if id(region) not in self._flows:
                    self._flows[id(region)] = ControlFlow(region)
                flow = self._flows[id(region)]
                reached = block in flow.rank and other_block in flow.rank
                return reached and flow.dominates(block, other_block)
        return False


def successor_operands(op: Op) -> list[range] | None:
    """For each successor of a `cf` branch, the positions of the operands that it receives."""
    if op.name == "cf.br":
        sizes, start = [len(op.operands)], 0
    elif op.name == "cf.cond_br":
        sizes, start = list(op.get("operandSegmentSizes")[1:]), 1
    elif op.name == "cf.switch":
        sizes, start = [op.get("operandSegmentSizes")[1], *op.get("case_operand_segments", ())], 1
    else:
        return None
    ranges = []
    for size in sizes:
        ranges.append(range(start, start + size))
        start += size
    return ranges


def definitions(root: Op) -> dict[Value, Op]:
    """The op behind each value: the one that gives it as a result or owns its block."""
    found = {}
    for op in root.walk():
        for result in op.results:
            found[result] = op
        for region in op.regions:
            for block in region:
                for argument in block.arguments:
                    found[argument] = op
    return found
