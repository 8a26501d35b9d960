"""Constants are equal by their bits, and flags make an op another op."""

import re

import pytest
from proving import assert_only_the_right_one_is_proved

import insitu
from support import program

BLOB = ' {{-# dialect_resources: {{ builtin: {{ {}: "0x0400000001000000020000000300000004000{}00" }} }} #-}}'


def returning(type_, body):
    return f"func.func @f(%x: {type_}) -> {type_} {{ {body}  return %r : {type_} }}"


def same_but(type_, body, cause="result 0"):
    """The tensor program is the right output."""
    source = re.sub(r"<<(.*?)\|.*? ?>>(?!>)", r"\1", body)
    return returning(type_, source), returning(type_, body), cause


PAIRS = {
    "a resource in a global": (
        returning("T", "%r = arith.constant dense_resource<w> : T") + BLOB.format("w", 0),
        'memref.global "private" constant @c : M = dense_resource<v>' + returning("M", "%r = memref.get_global @c : M") + BLOB.format("v", "<<0|1>>"),
        "result 0",
    ),
    "a resource of the same name": (
        returning("vector<4xi32>", "%r = arith.constant dense_resource<w> : vector<4xi32>") + BLOB.format("w", 0),
        returning("vector<4xi32>", "%r = arith.constant dense_resource<w> : vector<4xi32>") + BLOB.format("w", "<<0|1>>"),
        "result 0",
    ),
    "a resource on an unknown op": (
        returning("i32", '%r = "my.op"() {w = dense_resource<w> : T} : () -> i32') + BLOB.format("w", 0),
        returning("i32", '%r = "my.op"() {w = dense_resource<w> : T} : () -> i32') + BLOB.format("w", "<<0|1>>"),
        "on the same values",
    ),
    "the payload of a NaN": same_but("bf16", "%r = arith.constant <<0x7FC1|0x7FC2>> : bf16"),
    "a signalling NaN": same_but("f32", "%r = arith.constant <<0x7F800001|0x7FC00001>> : f32"),
    "the sign of zero": same_but("f32", "%r = arith.constant <<0.0|-0.0>> : f32"),
    "a library's function": (
        returning("f32", "%c = arith.constant <<4.0|1.0>> : f32  %r = math.<<sqrt|exp>> %c : f32"),
        returning("f32", "%r = arith.constant <<2.0|2.71828175>> : f32"),
        "result 0",
    ),
    "a flag on a neutral element": (
        returning("f32", "%c = arith.constant 1.0 : f32  %r = arith.divf %x, %c : f32"),
        returning("f32", "%c = arith.constant 1.0 : f32  %r = arith.mulf %x, %c <<|fastmath<nnan> >> : f32"),
        "result 0",
    ),
    "a rounding mode": same_but("f16", "%c = arith.constant 0.1 : f32  %r = arith.truncf %c <<|upward>> : f32 to f16"),
    "an exact division": same_but("i8", "%c = arith.constant 2 : i8  %r = arith.divui %x, %c <<|exact>> : i8"),
    "an overflow flag may go": (
        returning("i8", "%r = arith.addi %x, %x overflow<nsw> : i8"),
        returning("i8", "%r = arith.addi %x, %x <<|overflow<nuw> >> : i8"),
        "result 0",
    ),
    "poison that cancels": (
        returning("i8", "%r = arith.constant 0 : i8"),
        returning("i8", "%p = arith.<<andi|shli>> %x, %x : i8  %r = arith.subi %p, %p : i8"),
        "result 0",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIRS)
def test_only_the_right_output_is_proved(name):
    assert_only_the_right_one_is_proved(*PAIRS[name])


def test_an_assertion_on_weights_in_a_resource_is_proved():
    body = """%w = arith.constant dense_resource<w> : T  %z = arith.constant 0 : i32
      %r = linalg.map ins(%w : T) outs(%x : T) (%a: i32, %old: i32) {
        %p = arith.cmpi ne, %a, %z : i32  cf.assert %p, "zero"
        %q = arith.divsi %old, %a : i32  linalg.yield %q : i32 }"""
    assert insitu.prove(program(returning("T", body) + BLOB.format("w", 0))).verdict == "proved"


@pytest.mark.parametrize(("type_", "point"), [("i32", ""), ("f32", ".0")])
def test_an_element_of_a_constant_is_known_where_its_index_is(type_, point):
    def function(then):
        return f"""func.func @f(%i: index, %v: {type_}) -> {type_} {{
          %c1 = arith.constant 1 : index
          %p = arith.cmpi eq, %i, %c1 : index
          %r = scf.if %p -> {type_} {{
            {then}
            scf.yield %x : {type_}
          }} else {{ scf.yield %v : {type_} }}
          return %r : {type_} }}"""

    source = function(f"""%t = arith.constant dense<[5{point}, 7{point}]> : tensor<2x{type_}>
      %x = tensor.extract %t[%i] : tensor<2x{type_}>""")
    output = function(f"%x = arith.constant <<7|5>>{point} : {type_}")
    assert_only_the_right_one_is_proved(source, output, "result 0 is right")
