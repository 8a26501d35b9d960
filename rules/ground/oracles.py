"""The functions that rules call with `@`: index proofs, and look-ups that spare a join."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cache
from math import inf

from clingo import Function, Number, Symbol, SymbolType, Tuple_

from insitu.rules.ground.facts import Facts
from insitu.rules.ground.windows import Fit, Windows
from insitu.rules.model.graph import Point

_TRUTH = Number(0), Number(1)
_MUST = Function("must")


class IndexProofs:
    """A point is a step, either bare or as `p(Step)`."""

    def __init__(self, windows: Windows, points: Sequence[Point]) -> None:
        self._windows, self._points = windows, points
        # clingo asks the same of many pairs of tensors.
        self._composed, self.after = cache(self._compose), cache(self._after)

    def compose(self, certainty: Symbol, first: Symbol, second: Symbol) -> list[Symbol]:
        may, must = self._composed(first, second)
        return must if certainty == _MUST else may

    def _compose(self, first: Symbol, second: Symbol) -> tuple[list[Symbol], list[Symbol]]:
        """The fit that may hold. It must too, if it is exact."""
        if (fit := self._windows.compose(_read_fit(first), _read_fit(second))) is None:
            return [], []
        found = [_fit_term(fit)]
        return found, found if fit[0] == "exact" else []

    def _after(self, fit: Symbol, step: Symbol) -> Symbol:
        number = step.number if step.type == SymbolType.Number else step.arguments[0].number
        return _fit_term(self._windows.after(_read_fit(fit), self._points[number]))

    def box(self, window: Symbol) -> Symbol:
        return window if window.number in self._windows.boxes else Number(0)

    def apart(self, earlier: Symbol, later: Symbol, loop: Symbol) -> Symbol:
        return _TRUTH[self._windows.apart(earlier.number, later.number, loop.number)]

    def covers(self, later: Symbol, earlier: Symbol, loop: Symbol) -> Symbol:
        return _TRUTH[self._windows.covers(later.number, earlier.number, loop.number)]


@cache
def _read_fit(term: Symbol) -> Fit:
    kind, own, other = term.arguments
    return kind.name, own.number, other.number


@cache
def _fit_term(fit: Fit) -> Symbol:
    return Tuple_([Function(fit[0]), Number(fit[1]), Number(fit[2])])


class Oracles(IndexProofs):
    def __init__(self, facts: Facts, deadline: float = inf) -> None:
        super().__init__(facts.windows, facts.points)
        self._facts, self._deadline = facts, deadline
        self._nodes = facts.graph.nodes

    def heirs(self, hub: Symbol, after: Symbol, until: Symbol, window: Symbol) -> list[Symbol]:
        found = self._facts.hubs.heirs(hub.number, after.number, until.number, window.number)
        return list(map(Number, found))

    def observers(self, written: Symbol, step: Symbol, tensor: Symbol, fit: Symbol) -> list[Symbol]:
        known = _read_fit(fit)
        writer, node = self._nodes[written.number - 1], self._nodes[tensor.number - 1]
        return [
            Tuple_([Number(move), Number(each.number)])
            for each in self._facts.observers.of(writer, self._points[step.number], node, known)
            for move in self._facts.any_of(each.use.only_for)
        ]

    def is_live(self, tensor: Symbol, step: Symbol) -> Symbol:
        node, point = self._nodes[tensor.number - 1], self._points[step.number]
        return _TRUTH[self._facts.observers.is_live(node, point)]

    def is_late(self, _: Symbol) -> Symbol:
        """Never true: it raises TimeoutError, and gives Python a moment to notice Ctrl-C."""
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return _TRUTH[False]
