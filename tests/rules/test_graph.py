"""The graph that the rules are given."""

import pytest

from insitu import Options, read
from insitu.analysis.solve.pose import build_graph
from insitu.rules.model.registry import Registry
from support import case, program


def test_a_graph_cannot_be_changed_once_its_moves_are_offered():
    graph = build_graph(read(case("recursive_reader")), Options(), Registry(), prune=True)
    node, (call, *_) = graph.nodes[-1], graph.calls.values()
    for record, name in (node, "base"), (graph.uses[0], "point"), (call, "lent"), (graph, "uses"):
        with pytest.raises(AttributeError, match="frozen"):
            setattr(record, name, None)
    with pytest.raises(AttributeError):
        node.moves.append(None)
    with pytest.raises(TypeError):
        graph.given[node.value] = node


NEST = """func.func @f(%t: T, %v: i32, %n: index) -> T {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> T {{
    %u = tensor.insert %v into %a[%c0] : T
    %s = scf.for %j = %c0 to %n step %c1 iter_args(%b = %u) -> T {{
      %w = tensor.insert %v into %b[%c1] : T
      {inner}
      scf.yield %w : T }}
    {outer}
    scf.yield %s : T }}
  return %r : T }}"""
READ = "%x = tensor.extract {}[%n] : T  vector.print %x : i32"


@pytest.mark.parametrize(
    ("inner", "outer", "prune", "loops"),
    [
        ("", "", True, 0),
        ("", READ.format("%a"), True, 1),
        (READ.format("%b"), "", True, 2),
        ("", "", False, 2),
    ],
)
def test_a_copy_back_is_offered_only_where_a_tensor_may_have_to_leave(inner, outer, prune, loops):
    source = program(NEST.format(inner=inner, outer=outer))
    graph = build_graph(source, Options(), Registry(), prune=prune)
    yields = [node for node in graph.nodes if node.op.name == "scf.yield"]
    assert sum(move.kind == "place" for node in yields for move in node.moves) == loops
