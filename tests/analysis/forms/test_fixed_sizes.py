"""A dynamic size that has to equal a constant is priced as that constant."""

import pytest

import insitu
from support import program

D = "tensor<?xi32>"
FOUR = "%c4 = arith.constant 4 : index"
# With the bytes that each moves.
FIXED = {
    "a tensor's destination": (
        f"""func.func @entry(%d: {D}, %v: i32) -> {D} {{ {FOUR}
        %s = tensor.splat %v[%c4] : {D}
        %r = bufferization.materialize_in_destination %s in %d : ({D}, {D}) -> {D}
        return %r : {D} }}""",
        16,
    ),
    "a memref destination": (
        f"""func.func @entry(%m: memref<?xi32>, %v: i32) {{ {FOUR}
        %s = tensor.splat %v[%c4] : {D}
        bufferization.materialize_in_destination %s in writable %m : ({D}, memref<?xi32>) -> ()
        return }}""",
        16,
    ),
    "an inserted slice": (
        f"""func.func @entry(%d: {D}, %w: tensor<9xi32>) -> tensor<9xi32> {{ {FOUR}
        %r = tensor.insert_slice %d into %w[1] [%c4] [1] : {D} into tensor<9xi32>
        return %r : tensor<9xi32> }}""",
        32,
    ),
    "a part of a concat": (
        """func.func @entry(%a: tensor<1x?xi32>, %b: tensor<1x4xi32>) -> tensor<2x4xi32> {
        %r = tensor.concat dim(0) %a, %b : (tensor<1x?xi32>, tensor<1x4xi32>) -> tensor<2x4xi32>
        return %r : tensor<2x4xi32> }""",
        64,
    ),
}


@pytest.mark.parametrize(("text", "moved"), FIXED.values(), ids=FIXED)
def test_a_size_that_an_op_fixes_is_not_assumed(text, moved):
    done = insitu.bufferize(program(text))
    assert done.report.cost.moved == moved
    proof = insitu.prove(program(text), against=done.program)
    assert proof.verdict == "proved", proof.message
