"""The views that are emitted mean the same to the interpreter and to MLIR's next passes."""

import json

import numpy as np
import pytest

import insitu
from insitu.ir import run_passes
from support import PROGRAMS, bufferized, program, refusal, results, stem, verified

FAULTS = PROGRAMS / "faults"

NEXT_PASSES = ["canonicalize", "fold-memref-alias-ops", "expand-strided-metadata"]


def after_next_passes(done):
    output = insitu.parse(done.text)
    return [output, *(run_passes(output, f"builtin.module({name})") for name in NEXT_PASSES)]


@pytest.mark.parametrize("dealloc", [False, True])
@pytest.mark.parametrize("path", sorted(FAULTS.glob("*.json")), ids=stem)
def test_a_fault_gives_its_right_value(path, dealloc):
    given = json.loads(path.read_text())
    done = insitu.bufferize(path.with_suffix(".mlir"), insitu.Options(dealloc=dealloc))
    assert "tensor<" not in done.text
    for output in after_next_passes(done):
        assert results(output, given["args"]) == given["results"]


@pytest.mark.parametrize(
    "view",
    [
        "tensor.expand_shape %t [[0, 1]] output_shape [2, 8] : tensor<16xi32> into tensor<2x8xi32>",
        "tensor.extract_slice %t[4] [4] [1] : tensor<16xi32> to T",
    ],
)
def test_a_layout_without_strides_is_copied_before_it_is_viewed(view):
    layout = "affine_map<(i) -> ((i mod 4) * 4 + i floordiv 4)>"
    type_ = view.split()[-1]
    text = f"""func.func @entry(%t: tensor<16xi32> {{bufferization.buffer_layout = {layout}}})
        -> {type_} {{ %x = {view}  return %x : {type_} }}"""
    assert bufferized(text).report.cost.copied == 64


@pytest.mark.parametrize("rows", [2, 3])
def test_a_slice_keeps_the_unit_dimension_that_its_type_says(rows):
    wide, narrow = "tensor<?x?x?x?xi32>", "tensor<1x3x2xi32>"
    text = f"""func.func @entry(%t: {wide}, %x: {narrow}) -> ({narrow}, {wide}) {{
      %s = tensor.extract_slice %t[1, 0, 1, 0] [1, 3, 1, 2] [1, 1, 1, 1] : {wide} to {narrow}
      %a = arith.addi %s, %x : {narrow}
      %u = tensor.insert_slice %x into %t[0, 0, 1, 0] [1, 3, 1, 2] [1, 1, 1, 1]
        : {narrow} into {wide}
      return %a, %u : {narrow}, {wide} }}"""
    arguments = [np.arange(12 * rows).reshape(2, 3, rows, 2).tolist(), [[[7, 8]] * 3]]
    for output in after_next_passes(bufferized(text)):
        assert results(output, arguments) == results(program(text), arguments)


@pytest.mark.parametrize(
    "parts",
    [
        "tensor.concat dim(0) %t, %none : (T, tensor<0xi32>) -> T",
        """tensor.pad %none low[4] high[0] { ^bb0(%i: index): tensor.yield %v : i32 }
           : tensor<0xi32> to T""",
    ],
    ids=["concat", "pad"],
)
def test_an_empty_part_at_the_end_needs_no_view(parts):
    verified(
        f"func.func @entry(%t: T, %none: tensor<0xi32>, %v: i32) -> T {{ %r = {parts} return %r : T }}"
    )


@pytest.mark.parametrize("layout", ["strided<[-1]>", "strided<[0]>"])
def test_a_layout_that_no_allocation_can_have_is_refused(layout):
    text = f"""func.func private @callee(T {{bufferization.buffer_layout = {layout}}})
    func.func @entry(%t: T) {{ func.call @callee(%t) : (T) -> ()  return }}"""
    assert "no allocation can hold each element" in refusal(text)


def test_a_tensor_is_bitcast_to_an_unranked_one():
    verified("""func.func @entry(%t: T) -> tensor<4xf32> {
      %u = tensor.bitcast %t : T to tensor<*xf32>
      %r = tensor.cast %u : tensor<*xf32> to tensor<4xf32>
      return %r : tensor<4xf32> }""")


@pytest.mark.parametrize("window", ["[0, 0] [2, %six] [1, 1]", "[1, 1] [2, %six] [1, 2]"])
def test_a_dimension_is_split_into_several_dynamic_sizes(window):
    text = f"""func.func @entry(%t: tensor<3x12xi32>, %n: index, %m: index, %v: i32)
        -> tensor<2x?x1x?xi32> {{
      %six = arith.muli %n, %m : index
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %s = tensor.extract_slice %t{window} : tensor<3x12xi32> to tensor<2x?xi32>
      %e = tensor.expand_shape %s [[0], [1, 2, 3]] output_shape [2, %n, 1, %m]
        : tensor<2x?xi32> into tensor<2x?x1x?xi32>
      %u = tensor.insert %v into %e[%c1, %c1, %c0, %c0] : tensor<2x?x1x?xi32>
      return %u : tensor<2x?x1x?xi32> }}"""
    done, arguments = bufferized(text), [np.arange(36).reshape(3, 12).tolist(), 2, 3, 99]
    assert done.report.cost.copied == 0 and "expand_shape" not in done.text
    for output in after_next_passes(done):
        assert results(output, arguments) == results(program(text), arguments)
