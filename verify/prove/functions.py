"""The two runs of one function, and how their ends compare."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import insitu.verify.prove.ops  # noqa: F401
from insitu.ir import Location, MemRefType, Op, Value
from insitu.ir.program import is_public
from insitu.ir.types import is_static
from insitu.verify.convention import Bound, Signature
from insitu.verify.faults import Undecided
from insitu.verify.obligations import materialized_arguments
from insitu.verify.prove.choices import both, either, forms_of, negated
from insitu.verify.prove.entry_checks import asserted_sizes, within
from insitu.verify.prove.facts import Fact
from insitu.verify.prove.loops import as_tensor
from insitu.verify.prove.marks import require_none_dropped
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.narrowing import narrow
from insitu.verify.prove.ops.boundaries import global_storage, initial_value
from insitu.verify.prove.ops.calls import run_function
from insitu.verify.prove.ops.signatures import argument, passed, workspace
from insitu.verify.prove.record import Attempt, Record
from insitu.verify.prove.run import Run
from insitu.verify.prove.storage import Storage
from insitu.verify.prove.tensors import Tensor, element_type, filled
from insitu.verify.prove.terms import FIRST_LOOP_BIT, Index, Term, mask_of
from insitu.verify.symbols import is_mutable

_ANY_LOOP = -FIRST_LOOP_BIT


class Unproved(Undecided):
    """`case` is where the claim may fail."""

    def __init__(self, claim: str, case: Term, pair: Pair) -> None:
        super().__init__(f"cannot prove that {claim}")
        self.case, self.pair = case, pair


class Pair:
    """A function of the tensor program, run, and ready for its counterpart."""

    def __init__(self, attempt: Attempt, name: str, bounds: Sequence[Bound] = ()) -> None:
        self.name, self._attempt, self._bounds = name, attempt, bounds
        self.function = attempt.source.ops[name]
        self.same: dict[Term, Term] = {}
        self._run_source(())
        # What follows an assertion holds only once that is passed, so it may not narrow a term.
        facts = [x for x in self.record.facts.all if not x.finished & self.source.notes.asserted]
        if narrow(facts, self.same):
            # The second pass does not state again what the ranges say, but Z3 sees only its terms.
            sums = (x for x in facts if x.guard == 1 and not mask_of(x.claim))
            self._run_source(
                [x for x in sums if any(y.kind != "symbol" for y in forms_of(x.claim))]
            )
        self.settle(self.source)
        self.record.asserted = self.source.notes.asserted

    def _run_source(self, known: Sequence[Fact]) -> None:
        symbols, function = self._attempt.source, self.function
        self.record = Record(self.name, self._attempt)
        for fact in known:
            self.record.facts.add(1, fact.claim, 0)
        run = self.source = Run(symbols, function, self.record, is_source=True)
        parameters = function.body.arguments
        self.inputs = [
            argument(self.name, at, x.type, self.same) for at, x in enumerate(parameters)
        ]
        for bound in self._bounds:
            run.expect(within(bound, self.inputs), "its arguments are within their bounds")
        rows = enumerate(zip(parameters, self.inputs, strict=True))
        self.arguments = [
            passed(run, x, (self.name, at), value, "caller") for at, (x, value) in rows
        ]
        self.shadows: dict[int, Storage] = {}
        for op, at in materialized_arguments(symbols, function).items():
            if at not in self.shadows:
                shape, element = as_tensor(self.inputs[at]).shape, element_type(op.result.type)
                self.shadows[at] = run.allocate(at, shape, element, "tensor")
            self.record.shadows[op] = self.shadows[at]
        self.results = run_function(run, function, self.arguments)

    def start_target(
        self, target: Op, signature: Signature, unread: Collection[int] = ()
    ) -> tuple[Run, list[Any]]:
        run = Run(self._attempt.target, target, self.record, is_source=False)
        types = self.function.get("function_type")
        values = [
            filled(as_tensor(x).shape) if at in unread else x for at, x in enumerate(self.inputs)
        ]
        for at, parameter in zip(
            signature.out_params, target.body.arguments[signature.count :], strict=False
        ):
            if not self.results:
                raise Undecided("the tensor program gives no result on any input")
            values.append(filled(self._sizes_for(target, parameter, self.results[at])))
        owners = ["caller" if isinstance(x, MemRefType) else "tensor" for x in types.inputs]
        owners += ["tensor"] * len(signature.out_params)
        arguments: list[Any] = [
            passed(run, target.body.arguments[at], (self.name, at), value, owners[at])
            for at, value in enumerate(values)
        ]
        return run, arguments + [workspace(run, at) for at in signature.workspaces]

    def _sizes_for(self, target: Op, out_param: Value, result: Tensor | Memref) -> Index:
        """The formulas that the target checks on entry, if any. The ends show if they are right.

        The result's own sizes may come out of a loop, and nothing is known of those so early.
        """
        shape = self.source.shape_of(result)
        if all(isinstance(size, int) for size in shape):
            return shape
        asserted = asserted_sizes(self._attempt, self.name, target, self.inputs)
        return tuple(asserted.get((out_param, d), size) for d, size in enumerate(shape))

    def settle(self, run: Run) -> None:
        for debt in run.notes.debts:
            if not self.record.facts.rule_out(debt.case, debt.running, debt.given):
                claim = f"'{debt.op.name}' is safe: could not show that {debt.claim}"
                raise Unproved(claim, debt.case, self).at(debt.op.location)
        run.notes.debts.clear()

    def demand(self, run: Run, claim: Term, text: str, when: Term = 1) -> None:
        comparison = run.comparison()
        if not comparison.holds(claim, both(run.state.guard, self.source.state.guard, when)):
            raise Unproved(text, comparison.failure or 1, self).at(_exit_of(run))

    def compare(self, run: Run, wanted: Any, got: Any, what: str, when: Term = 1) -> None:
        comparison, care = run.comparison(), both(run.state.guard, self.source.state.guard, when)
        if care != 0 and isinstance(wanted, Tensor | Memref):
            tensors = _contents(self.source, wanted, when), _contents(run, got, care)
            agrees = comparison.tensors(*tensors, care, 0)
        else:
            agrees = care == 0 or comparison.terms(wanted, got, care)
        if not agrees:
            stop = Unproved(f"{what} is right", comparison.failure or 1, self)
            if stray := run.notes.stray:
                note = "is not known to be an op of the tensor program, or a tile of one"
                stop.notes = ((stray.location, f"this '{stray.name}' {note}"),)
            raise stop.at(_exit_of(run))

    def compare_ends(self, run: Run, results: Sequence[Any]) -> None:
        """Both runs have returned."""
        self.settle(run)
        self.source.op = run.op = run.function.regions[0][-1].terminator
        if self.source.state.guard == 0:
            raise Undecided("the tensor program gives no result on any input")
        if run.state.guard == 0:
            raise Unproved("the function returns", 1, self).at(run.function.location)
        for bit, op in (x for known in self.record.assertions.values() for x in known.items()):
            if bit & run.awaited:
                raise Unproved(f"the buffer program runs this '{op.name}' too", 1, self).at(
                    op.location
                )
        require_none_dropped(run)
        for at, (wanted, got) in enumerate(zip(self.results, results, strict=False)):
            self.compare(run, wanted, got, f"result {at}")
        self.compare(run, self.source.state.world, run.state.world, "the order of effects")

    def compare_globals(self, run: Run) -> None:
        source = self.source
        names = {each.symbols.names[symbol] for each in (source, run) for symbol in each.globals}
        for name, symbol in source.symbols.globals.items():
            if is_public(symbol) and is_static(symbol.get("type")):
                names.add(name)
        for name in sorted(names & source.symbols.globals.keys()):
            old, new = source.symbols.ops[name], run.symbols.ops.get(name)
            if new is None and source.globals[old] not in source.state.contents:
                continue
            if new is None or not new.name.endswith(".global"):
                raise Undecided(f"@{name} is gone").at(old.location)
            wanted, got = (Memref.of(global_storage(*x).whole) for x in ((source, old), (run, new)))
            self.compare(run, wanted, got, f"global @{name}")
            if is_mutable(old) or is_mutable(new):
                first, second = initial_value(old), initial_value(new)
                if (first is None) != (second is None) or (
                    first and second and not run.comparison().tensors(first, second, 1, 0)
                ):
                    raise Unproved(f"@{name} begins with the same value", 1, self).at(new.location)

    def require_no_leak(self, run: Run, results: Sequence[Any]) -> None:
        """What the tensor program leaks, marks as its own to free or gives a task is excused."""
        excuses, facts = _leaks(self.source, self.results), self.record.facts
        for storage, case in _leaks(run, results):
            op = storage.origin
            is_manual = "bufferization.manual_deallocation" in op.attributes
            if is_manual or storage in run.lent or facts.rule_out(case, mask_of(case)):
                continue
            alike = (x for x in excuses if x[0].origin.results[0].type == op.results[0].type)
            covering = (x for x in alike if facts.rule_out(both(case, negated(x[1])), _ANY_LOOP))
            if (excuse := next(covering, None)) is None:
                raise Unproved("this buffer is freed or returned", case, self).at(op.location)
            excuses.remove(excuse)


def _contents(run: Run, value: Tensor | Memref, when: Term) -> Tensor:
    guard, run.state.guard = run.state.guard, both(run.state.guard, when)
    tensor, run.state.guard = run.read(value), guard
    return tensor


def _exit_of(run: Run) -> Location:
    return run.function.regions[0][-1].terminator.location


def _leaks(run: Run, results: Sequence[Any]) -> list[tuple[Storage, Term]]:
    returned: dict[Storage, Term] = {}
    for when, view in (
        x for result in results if isinstance(result, Memref) for x in result.options
    ):
        returned[view.storage.root] = either(returned.get(view.storage.root, 0), when)
    found: dict[Storage, Term] = {}
    ends = (
        (x, both(run.state.guard, alive, negated(returned.get(x, 0))))
        for x, alive in run.state.alive.items()
    )
    for storage, case in (*run.notes.leaks, *ends):
        if storage.owner == "heap" and case != 0:
            found[storage] = either(found.get(storage, 0), case)
    return list(found.items())
