"""Brute force over moves, buffer assignments and orders, for programs without control flow.

Lifetimes and sharing are worked out here from the rewritten program, with no code of the planner's.
"""

import re
from itertools import product
from math import prod

from msgspec.structs import replace

from insitu.analysis.solve.check import check
from insitu.analysis.solve.pose import build_graph, pose
from insitu.ir import InputError, MemRefType
from insitu.rewrite.program import rewrite
from insitu.rules.model.registry import Registry

SIZES = (2, 4, 6)
KINDS = ("add", "add", "insert", "read", "outer", "outer", "slice", "paste")
SHARING_KINDS = (*KINDS, "fill", "fill", "pad", "concat", "copy", "reshape", "narrow")


def straight_program(random, steps, kinds=KINDS):
    """One function of that many computing ops, on tensors of a few sizes."""
    tensors, lines = {"%a": 4, "%b": 6}, []

    def kind(size):
        return f"tensor<{size}xi32>"

    for n in range(steps):
        names = list(tensors)
        new, old = f"%t{n}", random.choice(names + names[-2:])
        size, wanted = tensors[old], random.choice(SIZES)
        other = random.choice([name for name in names if tensors[name] == size])
        small = [name for name in names if tensors[name] < size]
        empty = f"%e{n} = tensor.empty() : {kind(size)}"
        match random.choice(kinds):
            case "add":
                into = random.choice([f"%e{n}", old])
                lines += [empty] * (into != old)
                ins = f"ins({old}, {other} : {kind(size)}, {kind(size)})"
                lines.append(
                    f"{new} = linalg.add {ins} outs({into} : {kind(size)}) -> {kind(size)}"
                )
            case "read":
                lines.append(f"%x{n} = tensor.extract {other}[%i] : {kind(size)}")
                lines.append(f"{new} = tensor.insert %x{n} into {old}[%i] : {kind(size)}")
            case "slice" if size > 2:
                cut = f"{old}[1] [2] [1] : {kind(size)} to {kind(2)}"
                lines.append(f"{new} = tensor.extract_slice {cut}")
                size = 2
            case "paste" if small:
                part = random.choice(small)
                where = f"{old}[0] [{tensors[part]}] [1] : {kind(tensors[part])} into {kind(size)}"
                lines.append(f"{new} = tensor.insert_slice {part} into {where}")
            case "fill":
                lines.append(f"{new} = tensor.splat %v : {kind(size)}")
            case "pad" if size < 6:
                border = "{ ^bb0(%k: index): tensor.yield %v : i32 }"
                types = f"{kind(size)} to {kind(size := size + 2)}"
                lines.append(f"{new} = tensor.pad {old} low[1] high[1] {border} : {types}")
            case "concat" if size < 4:
                types = f"({kind(size)}, {kind(size)}) -> {kind(size := 2 * size)}"
                lines.append(f"{new} = tensor.concat dim(0) {old}, {other} : {types}")
            case "copy":
                ends = f"ins({old} : {kind(size)}) outs({other} : {kind(size)})"
                lines.append(f"{new} = linalg.copy {ends} -> {kind(size)}")
            case "reshape":
                lines.append(f"{new} = tensor.cast {old} : {kind(size)} to {kind(size)}")
            case "narrow" if size > 2:
                cut = f"{old}[{size - 2}] [2] [1] : {kind(size)} to {kind(size := 2)}"
                lines.append(f"{new} = tensor.extract_slice {cut}")
            case "outer":
                read = f"%y = tensor.extract {old}[%i] : {kind(size)} tensor.yield %y : i32"
                lines.append(
                    f"{new} = tensor.generate {{ ^bb0(%k: index): {read} }} : {kind(wanted)}"
                )
                size = wanted
            case _:
                lines.append(f"{new} = tensor.insert %v into {old}[%i] : {kind(size)}")
        tensors[new] = size
    unused = [name for name in tensors if len(re.findall(rf"{name}\b", " ".join(lines))) == 1]
    results = [name for name in unused if name.startswith("%t")]
    types = ", ".join(kind(tensors[name]) for name in results)
    head = f"func.func @entry(%a: {kind(4)}, %b: {kind(6)}, %v: i32, %i: index) -> ({types}) {{"
    return "\n".join([head, *lines, f"return {', '.join(results)} : {types}", "}"])


def every_plan(program, options, most):
    """The peak, allocated bytes and traffic of each legal plan, or None if they are too many."""
    problem = pose(build_graph(program, options, Registry(), prune=False))
    if prod(len(site.moves) for site in problem.sites) > most:
        return None
    found = []
    for choice in product(*(site.moves for site in problem.sites)):
        try:
            checked = check(problem, dict(zip(problem.sites, choice, strict=True)))
        except InputError:
            continue
        buffers = _buffers(rewrite(problem.graph, checked.plan).program)
        prices = (problem.amounts(charge) for charge in checked.charges)
        traffic = round(sum(price["traffic"] for price in prices))
        found.append({"peak": _peak(buffers), "allocated": _least(buffers, []), "traffic": traffic})
    return found


def _buffers(draft):
    """The first step, last step and bytes of each allocation, and whether it is returned."""
    (function,) = (op for op in draft.module.body.ops if op.name == "func.func")
    roots, buffers = {}, {}
    for step, op in enumerate(function.body.ops):
        used = [roots[value] for inner in op.walk() for value in inner.operands if value in roots]
        for root in used:
            buffers[root] = buffers[root][0], step, buffers[root][2], op.name == "func.return"
        if op.name == "memref.alloc":
            roots[op.result] = op.result
            buffers[op.result] = step, step, 4 * prod(op.result.type.shape), False
        elif used and op.results and isinstance(op.results[0].type, MemRefType):
            roots[op.results[0]] = used[0]
    return list(buffers.values())


def _peak(buffers):
    live = (sum(b[2] for b in buffers if b[0] <= step <= b[1]) for step, *_ in buffers)
    return max(live, default=0)


def _least(buffers, allocations):
    """Each buffer takes a dead allocation or a new one. A result must be all of its own."""
    if not buffers:
        return sum(size for _, size in allocations)
    (first, last, size, is_result), *rest = buffers
    ways = [[*allocations, (last, size)]]
    for n, (busy_until, room) in enumerate(allocations):
        if busy_until < first and not (is_result and room > size):
            ways.append([*allocations[:n], (last, max(room, size)), *allocations[n + 1 :]])
    return min(_least(rest, way) for way in ways)


def every_order(program):
    """The program with its one block in each order that defines values before it uses them."""
    (function,) = program.module.body.ops
    *ops, last = function.body.ops
    own = {value for op in ops for value in op.results}

    def orders(done):
        if len(done) == len(ops):
            yield done
        known = {value for op in done for value in op.results}
        for op in ops:
            needs = {value for inner in op.walk() for value in inner.operands} & own
            if op not in done and needs <= known:
                yield from orders((*done, op))

    for order in orders(()):
        changed = replace(function, regions=((replace(function.body, ops=(*order, last)),),))
        body = replace(program.module.body, ops=(changed,))
        yield replace(program, module=replace(program.module, regions=((body,),)))
