"""Structured control flow."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any

from insitu.ir import Op, Region, Type
from insitu.verify.faults import Undecided
from insitu.verify.interpret.dialects.affine import constraints
from insitu.verify.prove.choices import at_most, below, both, equal, negated, restrict, truth
from insitu.verify.prove.flow import Edge, Passage, branch, resume, selected
from insitu.verify.prove.loops import Cycle
from insitu.verify.prove.marks import match_terminator
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.integers import signed, unsigned
from insitu.verify.prove.ops.scalars import applied, mixed
from insitu.verify.prove.ops.shapes import inserted_window
from insitu.verify.prove.parallel import Inserts, Iterations, describe_parallel, follow_parallel
from insitu.verify.prove.record import Loop
from insitu.verify.prove.regions import captured, run_cycle, run_region
from insitu.verify.prove.run import Run, Val, handles
from insitu.verify.prove.tensors import Tensor, width_of
from insitu.verify.prove.terms import Index, Term, maximum, minimum, wrap

_MOST_UNROLLED = 8


def _arm(run: Run, region: Region) -> Callable[[], list[Any]]:
    return partial(run_region, run, region) if region else list


@handles("scf.if")
def _if(run: Run, op: Op, operands: list[Term]) -> list[Any]:
    then, otherwise = (_arm(run, region) for region in op.regions)
    return branch(run, [(truth(run.control(operands[0])), then), (1, otherwise)])


@handles("affine.if", models="condition")
def _affine_if(run: Run, op: Op, operands: list[Term]) -> list[Any]:
    map_, relations = constraints(op.get("condition"))
    rows = zip(applied(map_, [run.control(x) for x in operands], run), relations, strict=True)
    holds = both(*((equal if relation == "==" else at_most)(0, side) for side, relation in rows))
    then, otherwise = (_arm(run, region) for region in op.regions)
    return branch(run, [(holds, then), (1, otherwise)])


@handles("scf.index_switch", models="cases")
def _index_switch(run: Run, op: Op, operands: list[Term]) -> list[Any]:
    flag, (default, *arms) = run.control(operands[0]), (_arm(run, region) for region in op.regions)
    tests = (equal(flag, case) for case in op.get("cases"))
    return branch(run, [*zip(tests, arms, strict=True), (1, default)])


@handles("scf.execute_region", "shape.assuming")
def _once(run: Run, op: Op, operands: list[Term]) -> list[Any]:
    if operands:
        run.expect(truth(operands[0]), "the assumption holds")
    return run_region(run, op.regions[0])


@handles("shape.const_witness", models="passing")
def _witness(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    return [int(op.get("passing"))]


@handles("shape.cstr_require", models="msg")
def _constraint(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    """It may be lowered to an assertion, or be removed, so what follows cannot rely on it."""
    holds = restrict(truth(operands[0]), run.state.guard)
    if holds != 1 and not run.passes(op.get("msg"), ((), holds)):
        run.require(holds, "the constraint holds")
    return [holds]


@handles("shape.assuming_all")
def _all(run: Run, op: Op, operands: list[Term]) -> list[Term]:
    return [both(*map(truth, operands))]


def chosen(run: Run, condition: Term, then: Val, otherwise: Val) -> Any:
    """A select between tensors or buffers."""
    return selected(restrict(truth(run.control(condition)), run.state.guard), then, otherwise)


def _trips(bounds: Index) -> range | None:
    start, end, step = bounds
    if isinstance(start, int) and isinstance(end, int) and isinstance(step, int) and step > 0:
        return range(start, end, step)
    return None


def counted(
    run: Run,
    key: Hashable,
    bounds: Index,
    inits: list[Any],
    types: Sequence[Type],
    body: Callable[[Term, list[Any]], list[Any]],
    memrefs: Sequence[Memref] = (),
) -> list[Any]:
    start, end, step = bounds
    run.expect(below(0, step), "the loop's step is positive")
    counters: Sequence[Term] | None = None
    if isinstance(span := end - start, int) and isinstance(step, int) and step > 0:
        if span <= step * (_MOST_UNROLLED if run.attempt.is_thorough else 1):
            counters = [start + offset for offset in range(0, span, step)]
    elif both(run.state.guard, below(start, end)) == 0:
        counters = []
    if counters is not None:
        path = run.path
        for trip, counter in enumerate(counters):
            run.path = run.attempt.path(path, (key, trip))
            inits = body(counter, inits) if run.state.guard != 0 else []
        run.path = path
        return inits

    def trip_of(loop: Loop, values: list[Any]) -> Passage:
        header, run.state = run.state, run.state.fork(loop.running)
        nexts = body(loop.counters[0], values) if run.state.guard != 0 else []
        return Passage(
            Edge(run.state, nexts) if run.state.guard != 0 else None, {0: Edge(header, values)}
        )

    return resume(
        run, run_cycle(run, Cycle("for", key, bounds, inits, types, trip_of, memrefs)).get(0)
    )


def _loop_over(run: Run, op: Op, bounds: Index, inits: list[Any], bits: int = 64) -> list[Any]:
    def body(counter: Term, values: list[Any]) -> list[Any]:
        return run_region(run, op.regions[0], [wrap(counter, bits), *values])

    types = [value.type for value in op.results]
    return counted(run, op, bounds, inits, types, body, captured(run, [op]))


@handles("scf.for", models="unsignedCmp")
def _for(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    bits, read = (
        width_of(op.operands[0].type) or 64,
        unsigned if "unsignedCmp" in op.attributes else signed,
    )
    if bits == 1:
        raise Undecided("the prover does not count in `i1`")
    return _loop_over(
        run, op, tuple(read(run.control(x), bits) for x in operands[:3]), operands[3:], bits
    )


@handles("affine.for", models="lowerBoundMap upperBoundMap step")
def _affine_for(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    lower, upper, _ = op.get("operandSegmentSizes")
    given = [run.control(x) for x in operands[: lower + upper]]
    start = reduce(maximum, applied(op.get("lowerBoundMap"), given[:lower], run))
    end = reduce(minimum, applied(op.get("upperBoundMap"), given[lower:], run))
    return _loop_over(run, op, (start, end, op.get("step")), operands[lower + upper :])


@handles("scf.while")
def _while(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    def trip(loop: Loop, values: list[Any]) -> Passage:
        tested = run_region(run, op.regions[0], values)
        if run.state.guard == 0:
            return Passage(None)
        goes_on, state = truth(run.control(tested[0])), run.state
        exits: dict[Hashable, Edge] = {0: Edge(state.fork(negated(goes_on)), tested[1:])}
        run.state = state.fork(goes_on)
        nexts = run_region(run, op.regions[1], tested[1:]) if run.state.guard != 0 else []
        return Passage(Edge(run.state, nexts) if run.state.guard != 0 else None, exits)

    types, guard = [value.type for value in op.operands], run.state.guard
    results = resume(
        run,
        run_cycle(run, Cycle("while", op, (), operands, types, trip, captured(run, [op]))).get(0),
    )
    if run.is_source and (ended := run.state.guard) != 0:
        # The tensor program does end, so what follows runs wherever the loop began.
        run.state.guard = guard
        run.expect(restrict(ended, guard), "the loop ends")
    return results


def _in_parallel(
    run: Run,
    op: Op,
    rows: Sequence[Index],
    totals: list[Term],
    shared: list[Tensor],
    body: Callable[[Index, list[Term]], tuple[list[Term], list[Inserts]]],
) -> list[Any]:
    """A dimension with one iteration is none, as MLIR's folders have it."""
    for row in rows:
        run.expect(below(0, row[2]), "the loop's step is positive")
    lengths = [None if (known := _trips(row)) is None else len(known) for row in rows]
    if 0 in lengths:
        return [*totals, *shared]
    wide = [d for d, length in enumerate(lengths) if length != 1]

    def iteration(counters: Index, values: list[Term]) -> tuple[list[Term], list[Inserts]]:
        return body(
            tuple(counters[wide.index(d)] if d in wide else x[0] for d, x in enumerate(rows)),
            values,
        )

    if not wide:
        totals, inserts = iteration((), totals)
        for at, parts in enumerate(inserts):
            for window, part in parts:
                shared[at] = shared[at].updated(window, part)
        return [*totals, *shared]
    types, bounds = [value.type for value in op.results], tuple(x for d in wide for x in rows[d])
    each = Iterations(
        bounds,
        totals,
        types[: len(totals)],
        shared,
        types[len(totals) :],
        iteration,
        captured(run, [op]),
    )
    return (describe_parallel if run.is_source else follow_parallel)(run, each)


@handles("scf.forall", models="staticLowerBound staticUpperBound staticStep")
def _forall(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    rest = iter(operands)
    bounds = [
        mixed(run, op, f"static{name}", rest) for name in ("LowerBound", "UpperBound", "Step")
    ]
    shared = [run.read(tensor) for tensor in rest]
    arguments, inits = op.body.arguments[len(bounds[0]) :], list(shared)
    if shared and not run.is_source:
        raise Undecided("the buffer program has a parallel loop on tensors")

    def body(counters: Index, _: list[Term]) -> tuple[list[Term], list[Inserts]]:
        run_region(run, op.regions[0], [*counters, *inits])
        inserts: list[Inserts] = [[] for _ in inits]
        for insert in op.body.terminator.body.ops if run.state.guard != 0 else ():
            if insert.name != "tensor.parallel_insert_slice":
                raise Undecided(f"the prover does not know '{insert.name}'")
            match_terminator(run, insert)
            part, whole, *dynamic = (run.values[value] for value in insert.operands)
            window = inserted_window(run, insert, part, whole, dynamic)
            inserts[arguments.index(insert.operands[1])].append((window, part))
        return [], inserts

    return _in_parallel(run, op, list(zip(*bounds, strict=True)), [], shared, body)


@handles("scf.parallel")
def _parallel(run: Run, op: Op, operands: list[Any]) -> list[Any]:
    rank = len(op.body.arguments)
    bounds, totals = tuple(run.control(x) for x in operands[: 3 * rank]), operands[3 * rank :]
    if any(isinstance(total, Tensor | Memref) for total in totals):
        raise Undecided("the prover knows only reductions of scalars")

    def body(counters: Index, values: list[Term]) -> tuple[list[Term], list[Inserts]]:
        terms = run_region(run, op.regions[0], counters)
        rows = zip(op.body.terminator.regions, values, terms, strict=False)
        return [
            x for reducer, total, term in rows for x in run_region(run, reducer, [total, term])
        ], []

    return _in_parallel(run, op, [bounds[d::rank] for d in range(rank)], totals, [], body)
