"""On programs with one hazard each, every plan that the rules accept computes the same.

A random plan of a drawn program seldom rests on one of the rarer rules alone. These do.
"""

from itertools import product

import pytest
from properties.plans import assert_right, carried_out, graph_of, solved_by

from insitu import Options
from insitu.analysis.solve.planner import pose
from insitu.ir import write
from insitu.verify.strategies import Example
from support import program

FILLS_BOTH = """func.func private @fill_both(%a: T, %b: T, %v: i32, %i: index) -> i32 {
    %w = arith.addi %v, %v : i32
    %f = linalg.fill ins(%v : i32) outs(%a : T) -> T
    %g = linalg.fill ins(%w : i32) outs(%b : T) -> T
    %x = tensor.extract %f[%i] : T
    %y = tensor.extract %g[%i] : T
    %z = arith.subi %x, %y : i32
    return %z : i32 }"""
HAZARDS = {
    "a callee writes one tensor twice": ("i32", """
        %e = tensor.empty() : T
        %x = call @fill_both(%e, %e, %v, %c0) : (T, T, i32, index) -> i32
        return %x : i32"""),
    "an updated slice moves within its tensor": ("T", """
        %s = tensor.extract_slice %t[0] [2] [1] : T to H
        %h = tensor.insert %v into %s[%c0] : H
        %u = tensor.insert_slice %h into %t[1] [2] [1] : H into T
        return %u : T"""),
    "one init for two shared outputs": ("T", """
        %e = bufferization.alloc_tensor() : T
        %a, %b = scf.forall (%i) in (2) shared_outs(%x = %e, %y = %e) -> (T, T) {
          %own = affine.apply affine_map<(i) -> (i * 2)>(%i)
          %other = affine.apply affine_map<(i) -> (2 - i * 2)>(%i)
          %s = tensor.extract_slice %x[%other] [2] [1] : T to H
          %f = linalg.fill ins(%v : i32) outs(%s : H) -> H
          %w = tensor.extract %f[%c0] : H
          %sum = arith.addi %w, %v : i32
          %h = tensor.from_elements %sum, %sum : H
          scf.forall.in_parallel { tensor.parallel_insert_slice %h into %y[%own] [2] [1] : H into T }
        }
        return %b : T"""),
    "a view outlives a freed tensor": ("i32", """
        %a = bufferization.alloc_tensor() copy(%t) : T
        %w = tensor.extract %a[%c0] : T
        %s = tensor.extract_slice %a[0] [2] [1] : T to H
        bufferization.dealloc_tensor %a : T
        %f = linalg.fill ins(%w : i32) outs(%s : H) -> H
        %x = tensor.extract %f[%c0] : H
        return %x : i32"""),
    "a constant is updated": ("T", """
        %k = arith.constant dense<[1, 2, 3, 4]> : T
        %u = tensor.insert %v into %k[%c0] : T
        return %u : T"""),
    "parallel iterations fill one tensor": ("T", """
        %e = tensor.empty() : T
        %r = scf.forall (%i) in (2) shared_outs(%o = %e) -> T {
          %at = affine.apply affine_map<(i) -> (i * 2)>(%i)
          %f = linalg.fill ins(%v : i32) outs(%t : T) -> T
          %s = tensor.extract_slice %f[0] [2] [1] : T to H
          scf.forall.in_parallel { tensor.parallel_insert_slice %s into %o[%at] [2] [1] : H into T }
        }
        return %r : T"""),
    "an argument passes a branch and dies": ("T", """
        %no = arith.cmpi ne, %v, %v : i32
        %b = scf.if %no -> T { scf.yield %t : T } else { scf.yield %t : T }
        %e = tensor.empty() : T
        %u = linalg.add ins(%b, %b : T, T) outs(%e : T) -> T
        return %u : T"""),
    "a strided view is collapsed": ("T", """
        %k = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
        %s = tensor.extract_slice %k[0, 0] [2, 2] [1, 1] : tensor<2x3xi32> to tensor<2x2xi32>
        %u = tensor.collapse_shape %s [[0, 1]] : tensor<2x2xi32> into T
        return %u : T"""),
}  # fmt: skip


@pytest.mark.parametrize("hazard", HAZARDS)
def test_every_legal_plan_computes_the_same(hazard):
    result, body = HAZARDS[hazard]
    callee = FILLS_BOTH * ("@fill_both" in body)
    source = program(f"""{callee} func.func @entry(%t: T, %v: i32) -> {result} {{
        %c0 = arith.constant 0 : index {body} }}""")
    example = Example(write(source), "entry", ([[10, 20, 30, 40], 7],), frozenset())
    problem = pose(graph_of(example.program, Options()))
    circuit, _ = problem.whole()
    plans = product(*map(range, circuit.widths))
    legal = [choice for choice in plans if circuit.cost(choice) is not None]
    assert legal
    for choice in legal:
        assert_right(example, carried_out(solved_by(problem, choice)), Options())
