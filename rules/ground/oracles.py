"""The functions that rules call with `@`: index proofs, and look-ups that spare a join."""

from __future__ import annotations

import time
from math import inf

from clingo import Number, Symbol, Tuple_

from insitu.rules.ground.facts import Facts
from insitu.rules.ground.rule_limits import RuleLimits
from insitu.rules.ground.windows import Windows

_TRUTH = Number(0), Number(1)


class IndexProofs:
    def __init__(self, windows: Windows) -> None:
        self._windows = windows

    def apart(self, earlier: Symbol, later: Symbol, loop: Symbol) -> Symbol:
        return _TRUTH[self._windows.apart(earlier.number, later.number, loop.number)]

    def covers(self, later: Symbol, earlier: Symbol, loop: Symbol) -> Symbol:
        return _TRUTH[self._windows.covers(later.number, earlier.number, loop.number)]


class Oracles(IndexProofs, RuleLimits):
    def __init__(self, facts: Facts, deadline: float = inf) -> None:
        IndexProofs.__init__(self, facts.windows)
        RuleLimits.__init__(self, len(facts.graph.nodes))
        self._facts, self._deadline = facts, deadline
        self._nodes, self._points = facts.graph.nodes, facts.points
        self._fits: dict[Symbol, tuple[str, int, int]] = {}

    def heirs(self, hub: Symbol, after: Symbol, until: Symbol, window: Symbol) -> list[Symbol]:
        found = self._facts.hubs.heirs(hub.number, after.number, until.number, window.number)
        return list(map(Number, found))

    def observers(self, written: Symbol, step: Symbol, tensor: Symbol, fit: Symbol) -> list[Symbol]:
        if (known := self._fits.get(fit)) is None:
            kind, own, other = fit.arguments
            known = self._fits[fit] = kind.name, own.number, other.number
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
