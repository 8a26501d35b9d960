"""The graph that the rules are given."""

from dataclasses import FrozenInstanceError

import pytest

from insitu import Options, read
from insitu.analysis.solve.planner import build_graph
from insitu.rules.registry import Registry
from support import case


def test_a_graph_cannot_be_changed_once_its_moves_are_offered():
    graph = build_graph(read(case("recursive_reader")), Options(), Registry(), prune=True)
    node, (call, *_) = graph.nodes[-1], graph.calls.values()
    for record, name in (node, "base"), (graph.uses[0], "point"), (call, "lent"), (graph, "uses"):
        with pytest.raises(FrozenInstanceError):
            setattr(record, name, None)
    with pytest.raises(AttributeError):
        node.moves.append(None)
    with pytest.raises(TypeError):
        graph.given[node.value] = node
