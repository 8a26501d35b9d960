"""An op faults on a value that it is not defined for."""

import pytest
from faulting import assert_caught_at_its_op

import insitu
from support import program

FAULTS = {
    "an undefined index": ("an index is undefined", """
        %x = memref.load <<%a|%m>>[%c0] : memref<4xi32>
        %i = arith.index_cast %x : i32 to index
        %y = memref.load %m[%i] : memref<4xi32> // !"""),
    "an undefined condition": ("the condition is undefined", """
        %x = memref.load <<%a|%m>>[%c0] : memref<4xi32>
        %c = arith.cmpi eq, %x, %v : i32
        scf.if %c {} // !"""),
    "division by zero": ("division by zero", "%x = arith.divui %c1, <<%c0|%c1>> : index // !"),
    "division that overflows": ("division overflows", """
        %least = arith.constant -9223372036854775808 : index
        %x = arith.remsi %least, <<%minus|%c1>> : index // !"""),
    "a step of zero": ("step is 0", "scf.for %i = %c0 to %c4 step <<%c0|%c1>> {} // !"),
    "a negative size": ("a size is negative", "%x = tensor.empty(<<%minus|%c0>>) : tensor<?xi32> // !"),
    "an assertion": ("assertion failed: no", """
        %c = arith.constant <<false|true>>
        cf.assert %c, "no" // !"""),
}  # fmt: skip


@pytest.mark.parametrize(("cause", "body"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_caught_at_its_op(cause, body):
    assert_caught_at_its_op(cause, body)


@pytest.mark.parametrize(
    "body",
    [
        "%r = tensor.splat %v : DEEP",
        "%r = arith.constant dense<1> : DEEP",
        "%r = tensor.from_elements %v : DEEP",
        "%s = tensor.splat %v : tensor<i32>  %r = tensor.expand_shape %s [] output_shape ONES : tensor<i32> into DEEP",
    ],
)
def test_a_rank_beyond_numpys_is_proved_but_not_run(body):
    text = f"func.func @f(%v: i32) -> DEEP {{ {body}  return %r : DEEP }}"
    source = program(text.replace("DEEP", f"tensor<{'1x' * 70}i32>").replace("ONES", str([1] * 70)))
    found = insitu.verify(source, examples=1)
    assert found.verdict == "undecided" and "the interpreter has no values of" in found.message
    assert insitu.prove(source).verdict == "proved"


def test_a_splat_of_booleans_selects_every_element():
    source = program("""func.func @f(%a: tensor<12xi32>) -> tensor<12xi32> {
      %mask = arith.constant dense<true> : tensor<12xi1>
      %zero = arith.constant dense<0> : tensor<12xi32>
      %r = arith.select %mask, %a, %zero : tensor<12xi1>, tensor<12xi32>
      return %r : tensor<12xi32> }""")
    assert insitu.run(source, inputs=[[5] * 12]).results[0].tolist() == [5] * 12
