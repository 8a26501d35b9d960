"""Paths that fork and join. Where they join, values become choices: no path is followed twice."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import both, choose, either, ite, negated, restrict
from insitu.verify.prove.memory import Memref, State, joined
from insitu.verify.prove.run import Run, Val
from insitu.verify.prove.storage import View
from insitu.verify.prove.tensors import Tensor
from insitu.verify.prove.terms import Term


@dataclass(slots=True)
class Edge:
    state: State
    values: list[Any]


@dataclass(slots=True)
class Passage:
    """The ways out of one trip of a loop."""

    back: Edge | None
    exits: dict[Hashable, Edge] = field(default_factory=dict)


def selected(condition: Term, then: Val | None, otherwise: Val | None) -> Any:
    if then is None or otherwise is None or then is otherwise:
        return otherwise if then is None else then
    if isinstance(condition, int):
        return then if condition else otherwise
    if isinstance(then, Tensor) and isinstance(otherwise, Tensor):
        if len(then.shape) != len(otherwise.shape):
            raise Undecided("the rank of a tensor depends on the path")
        shape = tuple(
            ite(condition, *pair) for pair in zip(then.shape, otherwise.shape, strict=True)
        )
        return Tensor(
            shape, lambda i: choose(condition, lambda: then.at(i), lambda: otherwise.at(i))
        )
    if isinstance(then, Memref) and isinstance(otherwise, Memref):
        first, second = ({view: c for c, view in x.options} for x in (then, otherwise))
        views: dict[View, Term] = first | second
        options = ((ite(condition, first.get(v, 0), second.get(v, 0)), v) for v in views)
        pairs = (
            (x, then.names.get(x, 0), otherwise.names.get(x, 0))
            for x in {**then.names, **otherwise.names}
        )
        names = {node: ite(condition, a, b) for node, a, b in pairs}
        return Memref(tuple(option for option in options if option[0] != 0), names=names)
    assert not isinstance(then, Tensor | Memref) and not isinstance(otherwise, Tensor | Memref)
    return ite(condition, then, otherwise)


def join(arms: Sequence[tuple[Term, Edge]]) -> Edge:
    """Each arm is taken if its condition holds and no earlier one does."""
    if len(arms) == 1:
        return arms[0][1]
    values = arms[-1][1].values
    for condition, edge in reversed(arms[:-1]):
        values = [selected(condition, *pair) for pair in zip(edge.values, values, strict=True)]
    guard = either(*(edge.state.guard for _, edge in arms))
    return Edge(joined([(condition, edge.state) for condition, edge in arms], guard), values)


def meet(edges: Sequence[Edge]) -> Edge | None:
    """Join paths of which at most one is taken."""
    edges = [edge for edge in edges if edge.state.guard != 0]
    guards = [edge.state.guard for edge in edges]
    arms = [(restrict(guards[at], either(*guards[at:])), edge) for at, edge in enumerate(edges)]
    return join(arms) if arms else None


def resume(run: Run, edge: Edge | None) -> list[Any]:
    """Go on from an edge. Without one, nothing that follows is reached."""
    run.state = edge.state if edge else run.state.fork(0)
    return edge.values if edge else []


def branch(run: Run, arms: Sequence[tuple[Term, Callable[[], list[Any]]]]) -> list[Any]:
    """Run each arm under its condition, less those of the arms before it."""
    before, ends = run.state, []
    left: Term = 1
    for condition, arm in arms:
        run.state = before.fork(both(left, condition))
        if run.state.guard != 0:
            values = arm()
            if run.state.guard != 0:
                ends.append((restrict(condition, before.guard), Edge(run.state, values)))
        left = both(left, negated(condition))
    return resume(run, join(ends) if ends else None)
