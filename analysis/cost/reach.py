"""Which blocks of a tensor program the run behind `peak` is sure to reach, under every plan."""

from __future__ import annotations

from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.peak import Peak
from insitu.rules.model.graph import Graph, Scope


class Reach:
    def __init__(self, graph: Graph, frequencies: Frequencies) -> None:
        self._frequencies = frequencies
        nested = {
            block.terminator for block, scope in graph.scopes.items() if block.ops and scope.parent
        }
        peak = Peak(frequencies, graph.indices, graph.options, watched=nested)
        self._reached = peak.run.bytes_during()
        # What a caller's arguments steer may happen in one call and not in another.
        self.steered = {
            function
            for function, sites in frequencies.call_graph.sites.items()
            if sites and function.regions[0] and peak.is_steered(function)
        }

    def runs_in_each_call(self, scope: Scope) -> bool:
        function = self._frequencies.function(scope.block)
        if function in self.steered:
            return scope.block is function.body
        return self._is_reached(scope) and not self._frequencies.follows_counters(scope.block)

    def runs(self, scope: Scope) -> bool:
        return self._is_reached(scope) and self.runs_in_each_call(scope)

    def _is_reached(self, scope: Scope) -> bool:
        return bool(scope.block.ops) and scope.block.terminator in self._reached
