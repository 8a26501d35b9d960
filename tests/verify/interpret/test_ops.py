"""Ops that no native run can vouch for, against values worked out with NumPy or by hand."""

import numpy as np
import pytest

import insitu
from insitu.ir import parse


def result(parameters, type_, body, *inputs):
    text = f"func.func @f({parameters}) -> {type_} {{ {body} \n return %r : {type_} }}"
    return insitu.run(parse(text), inputs=inputs).results[0].tolist()


def test_pack_pads_tiles_and_permutes():
    body = """%e = tensor.empty() : tensor<2x1x2x2xi32>
      %r = linalg.pack %t padding_value(%p : i32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [2, 2] into %e : tensor<2x3xi32> -> tensor<2x1x2x2xi32>"""
    packed = result(
        "%t: tensor<2x3xi32>, %p: i32", "tensor<2x1x2x2xi32>", body, [[1, 2, 3], [4, 5, 6]], -1
    )
    assert packed == [[[[1, 4], [2, 5]]], [[[3, 6], [-1, -1]]]]


def test_unpack_drops_the_padding():
    body = """%e = tensor.empty() : tensor<2x3xi32>
      %r = linalg.unpack %t outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [2, 2] into %e : tensor<2x1x2x2xi32> -> tensor<2x3xi32>"""
    packed = [[[[1, 4], [2, 5]]], [[[3, 6], [-1, -1]]]]
    assert result("%t: tensor<2x1x2x2xi32>", "tensor<2x3xi32>", body, packed) == [
        [1, 2, 3],
        [4, 5, 6],
    ]


@pytest.mark.parametrize(
    ("type_", "shape"), [("tensor<2x2xi32>", (2, 2)), ("tensor<2x2x1xi32>", (2, 2, 1))]
)
def test_gather_and_scatter_move_slices(type_, shape):
    whole, parameters = [[1, 2, 3], [4, 5, 6]], "%t: tensor<2x3xi32>, %at: tensor<2x1xindex>"
    columns = np.reshape([[3, 6], [1, 4]], shape)
    gather = f"%r = tensor.gather %t[%at] gather_dims([1]) : (tensor<2x3xi32>, tensor<2x1xindex>) -> {type_}"
    assert result(parameters, type_, gather, whole, [[2], [0]]) == columns.tolist()
    scatter = f"%r = tensor.scatter %s into %t[%at] scatter_dims([1]) unique : ({type_}, tensor<2x3xi32>, tensor<2x1xindex>) -> tensor<2x3xi32>"
    scattered = result(
        f"{parameters}, %s: {type_}", "tensor<2x3xi32>", scatter, whole, [[2], [0]], -columns
    )
    assert scattered == [[-1, 2, -3], [-4, 5, -6]]


def test_bitcast_keeps_the_bits():
    body = "%r = tensor.bitcast %t : tensor<2xf32> to tensor<2xi32>"
    assert result("%t: tensor<2xf32>", "tensor<2xi32>", body, [1.0, -0.0]) == [0x3F800000, -(2**31)]


def test_scalar_ops_apply_to_each_element_of_a_tensor():
    body = """%s = math.sqrt %t : tensor<?xf32>
      %c = arith.cmpf olt, %s, %t : tensor<?xf32>
      %n = arith.negf %t : tensor<?xf32>
      %p = arith.select %c, %s, %n : tensor<?xi1>, tensor<?xf32>
      %i = arith.fptosi %p : tensor<?xf32> to tensor<?xi8>
      %r = arith.index_cast %i : tensor<?xi8> to tensor<?xindex>"""
    assert result("%t: tensor<?xf32>", "tensor<?xindex>", body, [9, 1, 16]) == [3, -1, 4]


def test_affine_loops_carry_tensors():
    body = """%r = affine.for %i = 1 to 6 step 2 iter_args(%x = %t) -> tensor<6xindex> {
        %y = tensor.insert %i into %x[%i] : tensor<6xindex>
        affine.yield %y : tensor<6xindex>
      }"""
    assert result("%t: tensor<6xindex>", "tensor<6xindex>", body, [0] * 6) == [0, 1, 0, 3, 0, 5]


def test_softmax_runs_along_its_dimension():
    body = "%r = linalg.softmax dimension(0) ins(%t : tensor<2x2xf64>) outs(%t : tensor<2x2xf64>) -> tensor<2x2xf64>"
    got = result("%t: tensor<2x2xf64>", "tensor<2x2xf64>", body, np.log([[1, 2], [3, 2]]))
    assert np.allclose(got, [[0.25, 0.5], [0.75, 0.5]])


def test_undefined_elements_spread_only_to_what_uses_them():
    body = """%e = tensor.empty() : tensor<2x2xi32>
      %half = tensor.insert_slice %t into %e[0, 0] [1, 2] [1, 1] : tensor<2xi32> into tensor<2x2xi32>
      %r = linalg.reduce { arith.addi } ins(%half : tensor<2x2xi32>) outs(%t : tensor<2xi32>) dimensions = [1]"""
    assert result("%t: tensor<2xi32>", "tensor<2xi32>", body, [3, 4]) == [10, None]


def test_a_masked_write_keeps_the_other_lanes():
    body = """%c0 = arith.constant 0 : index
      %v = arith.constant dense<9> : vector<3xi32>
      %m = vector.create_mask %n : vector<3xi1>
      %r = vector.mask %m { vector.transfer_write %v, %t[%c0] : vector<3xi32>, tensor<3xi32> } : vector<3xi1> -> tensor<3xi32>"""
    assert result("%t: tensor<3xi32>, %n: index", "tensor<3xi32>", body, [1, 2, 3], 2) == [9, 9, 3]


def test_calls_may_nest_deeper_than_python_usually_allows():
    body = """%c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %stop = arith.cmpi eq, %n, %c0 : i32
      %r = scf.if %stop -> i32 { scf.yield %c0 : i32 } else {
        %m = arith.subi %n, %c1 : i32
        %rest = func.call @f(%m) : (i32) -> i32
        %sum = arith.addi %rest, %n : i32
        scf.yield %sum : i32
      }"""
    assert result("%n: i32", "i32", body, 900) == sum(range(901))
    with pytest.raises(insitu.InputError, match="nest more than 1,000 deep"):
        result("%n: i32", "i32", body, -1)


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("addi %a, %b overflow<nsw>", (127, 1), None),
        ("addi %a, %b overflow<nuw>", (127, 1), -128),
        ("subi %a, %b overflow<nuw>", (1, 2), None),
        ("muli %a, %b overflow<nsw>", (-64, 2), -128),
        ("muli %a, %b overflow<nsw, nuw>", (-64, 2), None),
        ("shli %a, %b overflow<nsw>", (64, 1), None),
    ],
)
def test_an_overflow_that_a_flag_rules_out_is_poison(op, inputs, expected):
    assert result("%a: i8, %b: i8", "i8", f"%r = arith.{op} : i8", *inputs) == expected


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [((0.1, 10.0, -1.0), 2**-54), ((1e308, 2.0, -1e308), 1e308), ((1e308, -9.0, 0.0), -np.inf)],
)
def test_a_fused_multiply_add_rounds_once(inputs, expected):
    body = "%r = math.fma %a, %b, %c : f64"
    assert result("%a: f64, %b: f64, %c: f64", "f64", body, *inputs) == expected
