"""What a function owes a caller from outside the program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from insitu.ir import MemRefType, Op, TensorType
from insitu.ir.program import is_public
from insitu.verify.faults import Undecided
from insitu.verify.obligations import Demands, paired_results, protection
from insitu.verify.prove.choices import all_equal, both, either, equal, inside, is_empty, negated
from insitu.verify.prove.entry_checks import checked_bounds
from insitu.verify.prove.functions import Pair
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.modules import require_no_heap, require_same_surroundings
from insitu.verify.prove.ops.calls import run_function
from insitu.verify.prove.ops.signatures import signature_of, storage_of
from insitu.verify.prove.ops.views import has_layout
from insitu.verify.prove.promises import require_kept
from insitu.verify.prove.record import Attempt
from insitu.verify.prove.run import Run
from insitu.verify.prove.steps import Strides, dense_strides, dot
from insitu.verify.prove.storage import Storage
from insitu.verify.prove.terms import Term, point, product
from insitu.verify.symbols import argument_attribute


def prove_entry(attempt: Attempt, name: str, demands: Demands) -> None:
    """Raises Undecided."""
    function, target = attempt.source.ops[name], attempt.target.function(name)
    if target is None:
        raise Undecided(f"@{name} is gone").at(function.location)
    require_same_surroundings(attempt.source, attempt.target, attempt.extras.fast_space)
    if demands.static:
        require_no_heap(attempt.target, attempt.extras.aliases)
    signature = signature_of(function, target)
    pair = Pair(attempt, name, checked_bounds(attempt, name, target, demands.max_size))
    run, arguments = pair.start_target(target, signature)
    for at, value in enumerate(arguments[: signature.count]):
        if isinstance(value, Memref):
            storage = storage_of(value)
            storage.read_only = protection(attempt.source, function, at, demands)
            if any(s == 0 and n != 1 for n, s in zip(storage.shape, storage.strides, strict=True)):
                storage.read_only = f"argument {at}, whose elements coincide"
    _require_room(run, function, arguments)
    returned = run_function(run, target, arguments)
    require_kept(run, target, arguments, returned, 0)
    results = signature.results(arguments, returned) if run.state.guard != 0 else []
    pair.compare_ends(run, results)
    _compare_arguments(pair, run, target, arguments)
    pair.compare_globals(run)
    if is_public(target):
        _require_workspaces_given_back(pair, run, returned)
    _require_captures_alive(pair, pair.source)
    _require_captures_alive(pair, run)

    wanted, promised = function.get("function_type").results, paired_results(function)
    positions = [at for at in range(len(wanted)) if at not in signature.out_params]
    taken: dict[Storage, Term] = {}
    for at, type_ in zip(positions, target.get("function_type").results, strict=True):
        if isinstance(wanted[at], TensorType):
            _require_lasting(pair, run, at, results[at])
        if isinstance(wanted[at], TensorType) and isinstance(type_, MemRefType):
            if demands.results_owned:
                _require_owned(pair, run, at, results[at], taken)
            elif demands.paired and at in promised:
                _require_in(pair, run, at, results[at], storage_of(arguments[promised[at]]))
    memrefs = [at for at in positions if isinstance(wanted[at], MemRefType)]
    _require_same_places(pair, run, {at: (pair.results[at], results[at]) for at in memrefs})
    if demands.leaks:
        pair.require_no_leak(run, returned)
    pair.settle(run)


def _require_room(run: Run, function: Op, arguments: Sequence[Any]) -> None:
    """A layout that the bufferizer chose has to hold any tensor. A caller chooses the `?` in it."""
    types = function.get("function_type").inputs
    for at, value in enumerate(arguments):
        is_given = at < len(types) and isinstance(types[at], MemRefType)
        is_asked_for = argument_attribute(function, at, "bufferization.buffer_layout")
        if isinstance(value, Memref) and not (is_given or is_asked_for):
            storage = storage_of(value)
            if storage.strides != dense_strides(storage.shape):
                fixed = [d for d, x in enumerate(storage.strides) if isinstance(x, int)]
                sizes, strides = (
                    tuple(x[d] for d in fixed) for x in (storage.shape, storage.strides)
                )
                claim = f"the layout of argument {at} gives each element a place"
                run.require(
                    Strides(0, sizes, strides).is_injective, claim, negated(is_empty(storage.shape))
                )


def _compare_arguments(pair: Pair, run: Run, target: Op, arguments: Sequence[Any]) -> None:
    for at, (wanted, got) in enumerate(zip(pair.arguments, arguments, strict=False)):
        if isinstance(wanted, Memref):
            is_kept = pair.source.state.alive[storage_of(wanted)]
            pair.demand(
                run, run.state.alive[storage_of(got)], f"argument {at} is not freed", is_kept
            )
            pair.compare(run, wanted, got, f"argument {at}", is_kept)
    for at, shadow in pair.shadows.items() if pair.record.shadows else ():
        what = f"what is materialized in argument {at}"
        if isinstance(target.body.arguments[at].type, MemRefType):  # a tensor is only a value
            pair.compare(run, Memref.of(shadow.whole), arguments[at], what)


def _require_captures_alive(pair: Pair, run: Run) -> None:
    for read in run.pending:
        is_alive = run.state.is_alive(read.view.storage)
        pair.demand(run, is_alive, "what a task may yet read is not freed", read.guard)


def _require_workspaces_given_back(pair: Pair, run: Run, returned: Sequence[Any]) -> None:
    for result in (x for x in returned if isinstance(x, Memref)):
        for when, view in run.options(result):
            if view.storage.root.owner == "workspace":
                pair.demand(run, is_empty(view.shape), "no result lies in the workspace", when)


def _may_change(pair: Pair, run: Run, storage: Storage) -> bool:
    """False for a global that each call of the tensor program leaves as it was."""
    name, source = run.symbols.names[storage.origin], pair.source.symbols
    return name not in source.globals or storage.origin.get("sym_name") in source.stored


def _require_lasting(pair: Pair, run: Run, at: int, result: Memref) -> None:
    for when, view in run.options(result):
        root, some = view.storage.root, both(when, negated(is_empty(view.shape)))
        if root.owner == "global" and not root.read_only and _may_change(pair, run, root):
            pair.demand(run, 0, f"no later call changes result {at}, which lies in a global", some)


def _require_same_places(
    pair: Pair, run: Run, results: Mapping[int, tuple[Memref, Memref]]
) -> None:
    """A caller can tell where a result lies that was a memref all along, and what it overlaps."""
    rows = [
        (at, both(when, also), old, new)
        for at, (wanted, got) in results.items()
        for when, old in wanted.under(pair.source.state.guard)
        for also, new in got.under(run.state.guard)
        if old.storage.owner != "tensor"  # the bufferizer chooses where that lies
    ]
    for at, when, old, new in rows:
        before, after = old.storage.root, new.storage.root
        is_same = (before.owner, before.name) == (after.owner, after.name)
        is_aligned = after.alignment >= before.alignment
        claim = has_layout(new, old.offset, old.strides) if is_same and is_aligned else 0
        pair.demand(run, claim, f"result {at} lies where the tensor program's does", when)
        for other, also, old_too, new_too in rows:
            if (old_too.storage.root is before) != (new_too.storage.root is after):
                text = f"results {at} and {other} share storage just as in the tensor program"
                pair.demand(run, 0, text, both(when, also))


def _require_owned(
    pair: Pair, run: Run, at: int, result: Memref, taken: dict[Storage, Term]
) -> None:
    """`taken` has the storage of the results before this one."""
    for when, view in run.options(result):
        root = view.storage.root
        is_alive = run.state.is_alive(root) if root.owner == "heap" else 0
        is_own = both(is_alive, negated(taken.get(root, 0)))
        pair.demand(run, is_own, f"the caller can free result {at}", when)
        taken[root] = either(taken.get(root, 0), when)


def _require_in(pair: Pair, run: Run, at: int, result: Memref, home: Storage) -> None:
    """The elements lie at the same places in the same order, whatever the two shapes."""
    for when, view in run.options(result):
        index = point(view.shape, 0)
        claim: Term = 0
        if view.storage is home:
            place = dot(home.whole.place_of(view, index), dense_strides(home.shape))
            in_order = equal(place, dot(index, dense_strides(view.shape)))
            claim = both(in_order, equal(product(view.shape), product(home.shape)))
        fits = all_equal(view.shape, home.shape) if len(view.shape) == len(home.shape) else 1
        some = both(when, fits, inside(index, view.shape))
        pair.demand(run, claim, f"result {at} is returned in its argument", some)
