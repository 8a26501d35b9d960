"""What a program says about its own conditions, `scf.while` loops and block graphs."""

from __future__ import annotations

from collections import Counter

from insitu.ir.dominance import ControlFlow
from insitu.ir.indices import Indices, Term, combine, width
from insitu.ir.program import Op, Region, Value
from insitu.rules.options import Options

# The values of `arith.cmpi`'s predicate attribute, in order.
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def comparison(condition: Value, indices: Indices) -> Term | None:
    """A formula that is 1 where the condition holds and 0 elsewhere."""
    if (known := indices.constant(condition)) is not None:
        return int(known != 0)
    op = indices.definitions.get(condition)
    if op is None or op.name != "arith.cmpi":
        return None
    left, right = map(indices.term, op.operands)
    below, above = _exceeds(right, left), _exceeds(left, right)
    differs = combine("+", below, above)
    holds = {"lt": below, "gt": above, "ne": differs}
    holds |= {"ge": _not(below), "le": _not(above), "eq": _not(differs)}
    return holds[PREDICATES[op.get("predicate")][-2:]]


def while_trips(op: Op, indices: Indices) -> int | None:
    """The trips of an `scf.while` that counts up or down between constants."""
    before, after = op.body, op.regions[1][0]
    condition, *forwarded = before.terminator.operands
    test = indices.definitions.get(condition)
    if test is None or test.name != "arith.cmpi" or test.operands[0] not in before.arguments:
        return None
    counter = test.operands[0]
    position = before.arguments.index(counter)
    update = indices.definitions.get(after.terminator.operands[position])
    if update is None or update.name not in ("arith.addi", "arith.subi"):
        return None
    copies = [new for old, new in zip(forwarded, after.arguments, strict=True) if old is counter]
    start, stop = indices.constant(op.operands[position]), indices.constant(test.operands[1])
    step = indices.constant(update.operands[1])
    if update.operands[0] not in copies or start is None or stop is None or not step:
        return None
    step = step if update.name == "arith.addi" else -step
    relation = PREDICATES[test.get("predicate")][-2:]
    if relation not in (("lt", "le", "ne") if step > 0 else ("gt", "ge", "ne")):
        return None
    distance = (stop - start if step > 0 else start - stop) + (relation in ("le", "ge"))
    trips = max(0, -(-distance // abs(step)))
    last, half = start + trips * step, 1 << (width(counter.type) - 1)
    is_unsigned = PREDICATES[test.get("predicate")].startswith("u")
    if not -half <= last < half or (is_unsigned and min(start, stop, last) < 0):
        return None  # the counter wraps round
    return None if relation == "ne" and last != stop else trips


def block_weights(region: Region, indices: Indices, options: Options) -> list[float]:
    """How often each block runs when the region is entered once."""
    if len(region) == 1:
        return [1.0]
    flow = ControlFlow(region)
    cycles = flow.cycles()
    around: list[list[int]] = [[] for _ in region]  # the heads of its cycles, outermost first
    for head, members in cycles.items():
        for member in members:
            around[member].append(head)

    def left(source: int, target: int) -> int | None:
        return next((head for head in around[source] if target not in cycles[head]), None)

    exits = Counter(left(source, t) for source in flow.order for t in flow.successors[source])
    odds = [1.0] + [0.0] * (len(region) - 1)
    for source in flow.order:
        targets = flow.successors[source]
        shares = _shares(region[source].terminator, indices, options) if targets else []
        edges = [(t, share, left(source, t)) for t, share in zip(targets, shares, strict=True)]
        staying = sum(share for _, share, head in edges if head is None)
        for target, share, cycle in edges:
            if flow.is_back_edge(source, target):
                continue
            # To enter a cycle by the side counts as entering it at its head.
            target = next((head for head in around[target] if source not in cycles[head]), target)
            if cycle is not None:  # whatever enters a cycle leaves it in the end
                odds[target] += odds[cycle] / exits[cycle]
            elif share:
                odds[target] += odds[source] * share / staying
    trips = float(options.assume_trips)
    return [share * trips ** min(len(h), 32) for share, h in zip(odds, around, strict=True)]


def _shares(branch: Op, indices: Indices, options: Options) -> list[float]:
    if branch.name != "cf.cond_br":
        return [1 / len(branch.successors)] * len(branch.successors)
    holds = comparison(branch.operands[0], indices)
    odds = holds if isinstance(holds, int) else options.assume_odds
    return [odds, 1 - odds]


def _exceeds(left: Term, right: Term) -> Term:
    return combine("min", 1, combine("max", 0, combine("+", left, combine("*", right, -1))))


def _not(truth: Term) -> Term:
    return combine("+", 1, combine("*", truth, -1))
