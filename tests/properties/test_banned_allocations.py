"""A region that a plugin keeps free of allocations has none under any legal plan."""

from random import Random

from properties.plans import carried_out, graph_of, legal_choices, solved_by

from insitu import Options, parse
from insitu.analysis.solve.pose import pose

PLUGIN = """
from insitu.plugin import Effects

def register(plugin):
    plugin.op("my.kernel", Effects(regions_run="once", no_allocation_in_regions=True))
"""
PROGRAM = """
func.func @entry(%t: tensor<4xi32>, %v: i32, %i: index, %out: memref<i32>) {
  "my.kernel"() ({
    %a = tensor.insert %v into %t[%i] : tensor<4xi32>
    %b = arith.addi %a, %a : tensor<4xi32>
    %x = tensor.extract %b[%i] : tensor<4xi32>
    memref.store %x, %out[] : memref<i32>
    "my.end"() : () -> ()
  }) : () -> ()
  return
}
"""


def test_a_random_legal_plan_allocates_nothing_where_that_is_banned(tmp_path):
    (plugin := tmp_path / "kernel.py").write_text(PLUGIN)
    problem = pose(graph_of(parse(PROGRAM), Options(plugins=plugin)))
    assert problem.sites
    for choice in legal_choices(problem, Random(0), 20):
        ops = carried_out(solved_by(problem, choice)).module.walk()
        (kernel,) = (op for op in ops if op.name == "my.kernel")
        assert "memref.alloc" not in {op.name for op in kernel.walk()}
