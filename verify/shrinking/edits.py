"""The ways to make a program smaller.

An edit takes a module, and yields a function for each place where it applies, which makes the
edited module. That need be neither valid nor smaller: the shrinker checks both.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, product

from msgspec.structs import replace
from pyrsistent import pmap

from insitu.ir import Block, FunctionType, Op, TensorType, Value
from insitu.verify.shrinking import control_flow
from insitu.verify.shrinking.surgery import (
    Changes,
    blocks_in,
    calls_of,
    edited,
    functions_of,
    returns_of,
    taken_in,
    used_in,
    with_arguments,
    with_results,
    with_type,
    without,
)

Edit = Callable[[Op], Changes]

_MOST_SUBSTITUTIONS = 12  # for one op
_LENGTHS = [2**power for power in range(16, -1, -1)]  # of the runs of ops that are removed


def _without_dead_code(module: Op) -> Changes:
    yield partial(swept, module)


def swept(module: Op) -> Op:
    """Without the ops that have results and no use of them, whatever their effects."""
    uses = Counter(value for op in module.walk() for value in op.operands)
    dead: dict[Op, Sequence[Op]] = {}

    def sweep(ops: Sequence[Op]) -> None:
        for op in reversed(ops):
            if op.results and not any(uses[result] for result in op.results):
                dead[op] = ()
                uses.subtract(value for inner in op.walk() for value in inner.operands)
            else:
                sweep([inner for region in op.regions for block in region for inner in block.ops])

    sweep(module.body.ops)
    return edited(module, dead)


def _runs(ops: Sequence[Op], length: int) -> Iterator[Sequence[Op]]:
    """As in delta debugging, the last first. None if a shorter length would cover all the ops."""
    if 2 * len(ops) > length:
        for end in range(len(ops), 0, -length):
            yield ops[max(end - length, 0) : end]


def _without_symbols(length: int, module: Op) -> Changes:
    symbols = [op for op in module.walk() if "sym_name" in op.attributes and op is not module]
    for run in _runs(symbols, length):
        yield partial(edited, module, dict.fromkeys(run, ()))


def _without_runs(length: int, module: Op) -> Changes:
    runs = (
        (function, run)
        for function in functions_of(module)
        for block in blocks_in(function)
        for run in _runs([op for op in block.ops[:-1] if op.name != "arith.constant"], length)
    )
    for function, run in runs:
        yield partial(_cut, module, function, run, bypasses=True)
        yield partial(_cut, module, function, run)
        if run[0] in function.body.ops:
            yield partial(_cut, module, function, run, returns=True)


def _cut(
    module: Op, function: Op, run: Sequence[Op], *, bypasses: bool = False, returns: bool = False
) -> Op:
    """New arguments stand for the results that are still used.

    With `bypasses`, a value that the run took in does, where it has the type. With `returns`, the
    function returns the tensors that the run took in, so that they are still needed.
    """
    function_after, taken = edited(function, dict.fromkeys(run, ())), taken_in(run)
    results = [result for op in run for result in op.results]
    if returns and (ends := returns_of(function)):
        lost = [at for at, value in enumerate(ends[-1].operands) if value in results]
        kept = {*function.body.arguments, *ends[-1].operands}
        added = [v for v in taken if isinstance(v.type, TensorType) and v not in kept]
        function_after = with_results(function_after, lost, added)
    used = set(used_in([function_after]))
    wanted = [result for result in results if result in used]
    by_type = {value.type: value for value in reversed(taken)} if bypasses else {}
    stand_ins = {value: by_type[value.type] for value in wanted if value.type in by_type}
    if any(map(_may_count_trips, run)) and stand_ins:
        return module
    function_after = with_arguments(function_after, added=[v for v in wanted if v not in stand_ins])
    after = edited(module, {function: [function_after]}, stand_ins)
    return swept(after) if bypasses or returns else after


def _may_count_trips(op: Op) -> bool:
    """To bypass it could leave a loop without an end."""
    return op.name in ("arith.addi", "arith.subi") and str(op.result.type) == "index"


def _with_operand_for_result(module: Op) -> Changes:
    for op in reversed(list(module.walk())):
        if op.results and not _may_count_trips(op):
            taken = taken_in([op])
            choices = ([value for value in taken if value.type == r.type] for r in op.results)
            for chosen in islice(product(*choices), _MOST_SUBSTITUTIONS):
                yield partial(edited, module, {op: ()}, dict(zip(op.results, chosen, strict=True)))


def _without_constant(module: Op) -> Changes:
    """An argument in its place, if it is used. A loop keeps its bounds, and so its trips."""
    bounds = {value for op in module.walk() if op.name.startswith("scf.") for value in op.operands}
    for function in functions_of(module):
        for op in function.walk():
            if op.name != "arith.constant":
                continue
            if op.result not in bounds or isinstance(op.result.type, TensorType):
                yield partial(_cut, module, function, [op])


def _with_one_part(module: Op) -> Changes:
    """A callee, the body of a loop or branch, or one op, in the place of the last function."""
    functions = functions_of(module)
    for function in functions:
        for block in blocks_in(function):
            if not block.terminator.successors:
                yield partial(_alone, module, block.ops[:-1], block.terminator.operands)
    for op in (op for function in functions for op in function.walk()):
        if any(isinstance(result.type, TensorType) for result in op.results):
            yield partial(_alone, module, [op], op.results)


def _alone(module: Op, ops: Sequence[Op], returned: Sequence[Value]) -> Op:
    functions = functions_of(module)
    entry = next((op for op in reversed(functions) if not calls_of(op, module)), functions[-1])
    body = (*ops, Op("func.return", tuple(returned)))
    arguments = tuple(taken_in(body))
    name = pmap({"sym_name": entry.attributes["sym_name"]})
    function = Op("func.func", attributes=name, regions=((Block(arguments, body),),))
    inputs, results = (tuple(value.type for value in each) for each in (arguments, returned))
    module = edited(module, {entry: [with_type(function, FunctionType(inputs, results))]})
    while uncalled := [
        op
        for op in functions_of(module)
        if op.get("sym_name") != entry.get("sym_name") and not calls_of(op, module)
    ]:
        module = edited(module, dict.fromkeys(uncalled, ()))
    return module


def _without_result(module: Op) -> Changes:
    for function in functions_of(module):
        for position in reversed(range(len(function.get("function_type").results))):
            yield partial(_less_result, module, function, position, sweeps=True)
            yield partial(_less_result, module, function, position, sweeps=False)


def _less_result(module: Op, function: Op, position: int, *, sweeps: bool) -> Op:
    ops = {
        call: [replace(call, results=without(call.results, [position]))]
        for call in calls_of(function, module)
    }
    after = edited(module, {**ops, function: [with_results(function, [position])]})
    return swept(after) if sweeps else after


def _without_argument(module: Op) -> Changes:
    """All that are unused, and then each."""
    for function in functions_of(module):
        used = set(used_in([function]))
        unused = [at for at, value in enumerate(function.body.arguments) if value not in used]
        for positions in (unused, *([at] for at in unused)):
            yield partial(_less_arguments, module, function, positions)


def _less_arguments(module: Op, function: Op, positions: Sequence[int]) -> Op:
    ops = {
        call: [replace(call, operands=without(call.operands, positions))]
        for call in calls_of(function, module)
    }
    return edited(module, {**ops, function: [with_arguments(function, positions)]})


def _without_marks(module: Op) -> Changes:
    for function in functions_of(module):
        for name in sorted(set(function.attributes) - {"sym_name", "function_type"}):
            plain = replace(function, attributes=function.attributes.remove(name))
            yield partial(edited, module, {function: [plain]})


# Those that can take most away come first.
EDITS: tuple[Edit, ...] = (
    *(partial(_without_symbols, length) for length in _LENGTHS),
    _without_dead_code,
    _without_result,
    *(partial(_without_runs, length) for length in _LENGTHS),
    control_flow.without_yielded_value,
    control_flow.with_region_inlined,
    control_flow.without_branch,
    control_flow.with_blocks_merged,
    _with_one_part,
    _with_operand_for_result,
    _without_constant,
    _without_argument,
    _without_marks,
)
