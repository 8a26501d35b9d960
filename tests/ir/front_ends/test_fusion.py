"""`--fuse` changes no result, and makes no body run more often."""

import json

import pytest

import insitu
from insitu.ir.front_ends import fuse, lower
from support import PROGRAMS, case, program

FUSE = insitu.Options(fuse=True)
LOWERING = PROGRAMS / "lowering"
SQUARES = """#id = affine_map<(i) -> (i)>
func.func @main(%x: T, %y: T, %m: tensor<4x4xi32>, %n: index) -> RESULT {
  %e = tensor.empty() : T
  %squares = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]} ins(%x : T) outs(%e : T) {
  ^bb0(%a: i32, %o: i32):
    %s = arith.muli %a, %a : i32
    linalg.yield %s : i32
  } -> T
  USE
  return %r : RESULT
}"""
ADD = """linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]} ins(%squares : T) outs(%y : T) {
  ^bb0(%a: i32, %o: i32):
    %s = arith.addi %a, %o : i32
    linalg.yield %s : i32
  } -> T"""
IN_A_LOOP = f"""%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%z = %y) -> T {{
    %next = {ADD.replace("%y", "%z")}
    scf.yield %next : T
  }}"""
BROADCAST = """%r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%squares : T) outs(%m : tensor<4x4xi32>) {
  ^bb0(%a: i32, %o: i32):
    %s = arith.addi %a, %o : i32
    linalg.yield %s : i32
  } -> tensor<4x4xi32>"""


def bodies_with(name, fused):
    generics = (op for op in fused.module.walk() if op.name == "linalg.generic")
    bodies = [{inner.name for inner in op.body.ops} for op in generics]
    return [body for body in bodies if name in body]


@pytest.mark.parametrize(
    ("use", "result", "is_fused"),
    [(f"%r = {ADD}", "T", True), (IN_A_LOOP, "T", False), (BROADCAST, "tensor<4x4xi32>", False)],
    ids=["once", "loop", "broadcast"],
)
def test_a_body_is_fused_only_where_each_element_is_read_once(use, result, is_fused):
    fused = fuse(program(SQUARES.replace("USE", use).replace("RESULT", result)))
    (body,) = bodies_with("arith.muli", fused)
    assert ("arith.addi" in body) == is_fused


def test_an_activation_stays_out_of_the_product_that_reads_it():
    fused = fuse(lower(insitu.read(LOWERING / "fuse_recomputes_gelu.mlir")))
    (activation,) = (
        op
        for op in fused.module.walk()
        if op.name == "linalg.generic" and any(x.name == "math.tanh" for x in op.body.ops)
    )
    assert "reduction" not in activation.attributes["iterator_types"].text
    assert len(bodies_with("arith.mulf", fused)) == 3


def test_a_body_stays_out_of_a_named_product_that_a_reshape_makes_generic():
    use = """%square = tensor.expand_shape %squares [[0, 1]] output_shape [1, 4] : T into tensor<1x4xi32>
      %flat = tensor.collapse_shape %doubled [[0, 1]] : tensor<1x4xi32> into T
      %r = linalg.vecmat ins(%flat, %m : T, tensor<4x4xi32>) outs(%y : T) -> T"""
    doubled = """%e2 = tensor.empty() : tensor<1x4xi32>
      %doubled = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%square : tensor<1x4xi32>) outs(%e2 : tensor<1x4xi32>) {
      ^bb0(%a: i32, %o: i32):
        %s = arith.shli %a, %a : i32
        linalg.yield %s : i32
      } -> tensor<1x4xi32>
      %flat"""
    fused = fuse(
        program(SQUARES.replace("USE", use.replace("%flat", doubled, 1)).replace("RESULT", "T"))
    )
    (body,) = bodies_with("arith.shli", fused)
    assert "arith.addi" not in body


def test_a_body_that_loads_is_not_moved_past_a_store():
    known = json.loads((LOWERING / "fuse_moves_load.json").read_text())
    done = insitu.bufferize(LOWERING / "fuse_moves_load.mlir", FUSE)
    found = insitu.run(done.program, inputs=known["args"]).results
    assert [x.tolist() for x in found] == known["results"]


def test_a_load_sees_a_store_through_to_buffer():
    path = LOWERING / "lowered_load_sees_store_through_to_buffer.mlir"
    known = json.loads(path.with_suffix(".json").read_text())
    done = insitu.bufferize(path, insitu.Options(lower=True, fuse=True))
    found = insitu.run(done.program, inputs=known["args"]).results
    assert [x.tolist() for x in found] == known["results"]


def test_masked_accesses_and_sizes_of_memrefs_stay_valid():
    text = """func.func @main(%m: memref<?xi32>, %v: vector<4xi32>, %mask: vector<4xi1>) {
      %c0 = arith.constant 0 : index
      affine.for %i = 0 to 2 {
        %n = memref.dim %m, %c0 : memref<?xi32>
        affine.for %j = 0 to %n {
          vector.mask %mask { vector.transfer_write %v, %m[%j] : vector<4xi32>, memref<?xi32> } : vector<4xi1>
        }
      }
      return
    }"""
    assert "vector.transfer_write" in insitu.bufferize(program(text), FUSE).text


def test_what_an_op_does_not_write_is_kept():
    path = case("generic_writes_only_diagonal")
    done = insitu.bufferize(path, FUSE)
    assert insitu.verify(path, against=insitu.parse(done.text), examples=3).verdict == "right"
