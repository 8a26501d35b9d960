"""Functions that are recursive, or large and called from several places.

A call of one is uninterpreted, and a summary says what it does to storage. The function is proved
on its own, with the summary assumed of its recursive calls. The summary starts from a function that
never returns, and grows until the proof adds nothing to it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from insitu.ir import Op, TensorType, Type, Value
from insitu.verify.convention import Signature
from insitu.verify.faults import Undecided
from insitu.verify.obligations import Demands
from insitu.verify.prove.callees import callees_of, has_memrefs
from insitu.verify.prove.choices import all_equal, both, equal
from insitu.verify.prove.flow import Edge, join, resume
from insitu.verify.prove.functions import Pair
from insitu.verify.prove.handover import ways
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.boundaries import global_storage
from insitu.verify.prove.ops.calls import run_function
from insitu.verify.prove.ops.opaque import require_apart, require_twin, result_shape
from insitu.verify.prove.ops.shapes import same_shape
from insitu.verify.prove.ops.signatures import FLAGGED, signature_of, storage_of
from insitu.verify.prove.ops.views import layout_for
from insitu.verify.prove.record import Attempt, Extras
from insitu.verify.prove.run import Run
from insitu.verify.prove.storage import Storage, View
from insitu.verify.prove.tensors import WORLD, Node, Tensor, element_type, filled
from insitu.verify.prove.terms import MAYBE_UNDEFINED, Index, unknown
from insitu.verify.symbols import Symbols

_MOST_OUTCOMES = 64

# Where each result lies, or a flag's value: ("argument", n), ("new", n), ("constant", n), a number.
Outcome = tuple[Hashable, ...]
_Use = tuple[Op, frozenset[int]]  # a function, and the arguments whose contents must not matter


@dataclass
class _Summary:
    written: set[int] = field(default_factory=set)  # arguments
    globals: set[str] = field(default_factory=set)  # that are written
    outcomes: dict[Outcome, None] = field(default_factory=dict)


class Summaries:
    """Both programs, and what is known of the functions whose calls are not followed."""

    def __init__(
        self,
        source: Symbols,
        target: Symbols,
        extras: Extras,
        demands: Demands,
        *,
        is_thorough: bool,
        may_abridge: bool,
    ) -> None:
        self.source, self.target = source, target
        self.attempt = Attempt(source, target, extras, is_thorough, may_abridge, self._call)
        self._demands = demands
        self._known: dict[_Use, _Summary] = {}
        self._open: list[_Use] = []

    def _needs_summary(self, run: Run, callee: Op) -> bool:
        name, originals = run.symbols.names[callee], self.source.ops
        if name == run.symbols.names[run.function] + FLAGGED and name not in originals:
            return False  # the tensor program makes no call from a wrapper to its own body
        if callees_of(run.symbols).is_recursive(callee):
            return True
        original = originals.get(name) or originals.get(name.removesuffix(FLAGGED))
        return original in callees_of(self.source).repeated and self.attempt.abridges()

    def _original(self, symbols: Symbols, callee: Op) -> str:
        name = symbols.names[callee]
        name = name if name in self.source.ops else name.removesuffix(FLAGGED)
        if not self.source.function(name):
            raise Undecided(f"the tensor program has no function @{name}")
        return name

    def _call(self, run: Run, op: Op, callee: Op, operands: list[Any]) -> list[Any] | None:
        if not self._needs_summary(run, callee):
            return None
        name = self._original(run.symbols, callee)
        original = self.source.ops[name]
        types = original.get("function_type")
        if has_memrefs(original):
            raise Undecided("the prover follows recursion only on tensors and scalars")
        reach = callees_of(self.source).reach(original)
        state = _globals(run, sorted(reach.used))
        handed = [*operands[: len(types.inputs)], *state.values()]
        given = [run.read(x) if isinstance(x, Tensor | Memref) else x for x in handed]
        whole = run.node(("call", name), WORLD, [run.part(x) for x in (run.state.world, *given)])
        whole, unread = _twin(run, whole, types.inputs)
        require_twin(run, whole)
        if reach.may_stop:
            run.may_stop(whole)
        run.state.world, parts = whole.at(()), [((), whole.at(()))]
        summary = None if run.is_source else self._summary((callee, unread))
        for symbol, memref in state.items():
            if symbol in reach.stored:
                node = run.node((name, symbol), storage_of(memref).element, parts)
                node.mask |= MAYBE_UNDEFINED
                run.write(memref, node.tensor(run.shape_of(memref)))
        if summary:
            for symbol, memref in state.items():
                passed = (
                    x
                    for at, x in enumerate(operands)
                    if isinstance(x, Memref)
                    and (at in summary.written or symbol in summary.globals)
                )
                require_apart(run, memref, list(passed))
        results: list[Any] = []
        for at, type_ in enumerate(types.results):
            node = run.node((name, at), element_type(type_), parts)
            node.mask |= MAYBE_UNDEFINED
            is_tensor = isinstance(type_, TensorType)
            results.append(
                node.tensor(result_shape(run, (name, at), type_, parts))
                if is_tensor
                else node.at(())
            )
        if summary is None:
            return results
        signature = signature_of(original, callee, may_have_flags=True)
        return _apply(run, op, summary, signature, operands, results)

    def _summary(self, use: _Use) -> _Summary:
        if use in self._known:
            return self._known[use]
        outer, callees = self._open, callees_of(self.target)
        is_inner = bool(outer) and callees.group[outer[0][0]] is callees.group[use[0]]
        self._known[use] = _Summary()
        if is_inner:  # the proof of its cycle is under way, and comes to it in this round
            outer.append(use)
            return self._known[use]
        self._open = [use]
        try:
            while self._size() != self._size_after_a_round() and callees.is_recursive(use[0]):
                pass
        except Undecided:
            for each in self._open:
                del self._known[each]
            raise
        finally:
            self._open = outer
        return self._known[use]

    def _size(self) -> int:
        known = (self._known[use] for use in self._open)
        return sum(1 + len(x.written) + len(x.globals) + len(x.outcomes) for x in known)

    def _size_after_a_round(self) -> int:
        for use in self._open:
            self._prove(*use, self._known[use])
        return self._size()

    def _prove(self, callee: Op, unread: frozenset[int], summary: _Summary) -> None:
        pair = Pair(self.attempt, self._original(self.target, callee))
        signature = signature_of(pair.function, callee, may_have_flags=True)
        run, arguments = pair.start_target(callee, signature, unread)
        returned = run_function(run, callee, arguments)
        if run.pending or pair.source.pending:
            raise Undecided("the prover does not follow a task that a recursive function starts")
        storages = {storage_of(x): at for at, x in enumerate(arguments) if isinstance(x, Memref)}
        written = [x.view.storage.root for x in run.notes.accesses if x.writes]
        summary.globals.update(self.target.names[x.origin] for x in written if x.owner == "global")
        reach = callees_of(self.source).reach(pair.function)
        used = {self.target.names[x] for x, storage in run.globals.items() if not storage.read_only}
        if not (summary.globals <= reach.stored and used <= reach.used):
            cause = "this function uses a global in a way that its original does not"
            raise Undecided(cause).at(callee.location)
        summary.written.update(storages[x] for x in written if x in storages)
        if run.state.guard == 0:
            pair.settle(run)
            return
        results = signature.results(arguments, returned)
        pair.compare_ends(run, results)
        pair.compare_globals(run)
        if self._demands.leaks:
            pair.require_no_leak(run, returned)
        pair.settle(run)
        found = ways(run.state.guard, results, range(len(pair.results), len(results)))
        summary.outcomes |= dict.fromkeys(
            tuple(_home(x, row, storages) for x in row) for _, row in found
        )
        if len(summary.outcomes) > _MOST_OUTCOMES:
            raise Undecided("the results of this function may lie in too many places").at(
                callee.location
            )


def _globals(run: Run, names: Sequence[str]) -> dict[str, Memref]:
    if gone := [name for name in names if name not in run.symbols.ops]:
        raise Undecided(f"@{gone[0]} is gone")
    return {x: Memref.of(global_storage(run, run.symbols.ops[x]).whole) for x in names}


def _twin(run: Run, call: Node, types: Sequence[Type]) -> tuple[Node, frozenset[int]]:
    """The tensor program's call, and the arguments in which the buffer program's differs."""
    comparison, guard = run.comparison(), run.state.guard
    tensors = frozenset(at for at, type_ in enumerate(types) if isinstance(type_, TensorType))
    found = []
    for other in run.twins(call) if call.guard == 0 else ():
        pairs = list(zip(other.parts, call.parts, strict=True))
        if comparison.holds(both(*(all_equal(a[0], b[0]) for a, b in pairs)), guard):
            agree = (comparison.parts(a, b, guard, run.depth) for a, b in pairs)
            differing = frozenset(at for at, is_same in enumerate(agree, -1) if not is_same)
            found += (
                [(other, differing)] if differing <= tensors and other.depth == run.depth else []
            )
    return min(found, key=lambda twin: len(twin[1]), default=(call, frozenset()))


def _home(view: Any, row: list[Any], arguments: dict[Storage, int]) -> Hashable:
    if not isinstance(view, View):
        return view  # type: ignore[no-any-return]
    root = view.storage.root
    if root in arguments:
        if view is not root.whole:
            raise Undecided("a recursive function returns a part of its argument")
        return "argument", arguments[root]
    sharing = [at for at, x in enumerate(row) if isinstance(x, View) and x.storage.root is root]
    is_constant = root.read_only is not None
    if is_constant or root.owner == "heap":
        is_plain = all(row[at] is view for at in sharing) and view.is_injective == 1
        if is_constant or is_plain:
            return "constant" if is_constant else "new", sharing[0] if is_plain else row.index(view)
    raise Undecided("the prover cannot say where the results of this recursive function lie")


def _apply(
    run: Run,
    op: Op,
    summary: _Summary,
    signature: Signature,
    operands: list[Any],
    results: list[Any],
) -> list[Any]:
    for at in summary.written:
        others = (x for other, x in enumerate(operands) if other != at and isinstance(x, Memref))
        require_apart(run, operands[at], list(others))
    for at, position in enumerate(signature.out_params, signature.count):
        same_shape(run, run.shape_of(operands[at]), results[position].shape)
    for at in summary.written:
        run.write(operands[at], filled(run.shape_of(operands[at])))
    before, last = run.state, len(summary.outcomes) - 1
    which = unknown((op, run.path, last), (), (0, last), run.scope) if last > 0 else 0
    values: list[Any] = signature.results([None] * len(operands), op.results)
    arms = []
    for number, outcome in enumerate(summary.outcomes):
        run.state = before.fork(equal(which, number))
        returned = [results[at] if at < len(results) else home for at, home in enumerate(outcome)]
        for home in dict.fromkeys(x for x in outcome if isinstance(x, tuple)):
            places = [at for at, other in enumerate(outcome) if other == home]
            tensors = [results[at] for at in places]
            if home[0] == "argument":
                memref, is_new = operands[home[1]], home[1] in summary.written
            else:
                memref, is_new = _new(run, values[places[0]], home[0], tensors[0].shape), True
            for at, named in zip(places, _hold(run, memref, tensors, is_new), strict=True):
                returned[at] = named
        kept = [result for result, value in zip(returned, values, strict=True) if value]
        arms.append((equal(which, number), Edge(run.state, kept)))
    run.state = before
    return resume(run, join(arms) if arms else None)


def _new(run: Run, value: Value, kind: str, shape: Index) -> Memref:
    layout = layout_for(run, value.type, shape, (value, run.path))
    owner = "heap" if kind == "new" else "tensor"
    storage = run.allocate(value, shape, element_type(value.type), owner, layout)
    storage.read_only = "a constant" if kind == "constant" else None
    return Memref.of(storage.whole)


def _hold(run: Run, memref: Memref, results: list[Tensor], is_new: bool) -> list[Memref]:
    shape, state = run.shape_of(memref), run.state
    nodes: list[Node] = [x.at((0,) * len(shape)).head for x in results]  # type: ignore[union-attr]
    state.guard = both(state.guard, *(all_equal(x.shape, shape) for x in results))
    for when, view in memref.under(state.guard):
        state.hold(view, nodes, when, is_new=is_new)
    return [Memref(memref.options, names={node: 1}) for node in nodes]
