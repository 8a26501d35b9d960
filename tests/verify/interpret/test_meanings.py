"""A plugin's op runs as a function over NumPy arrays, and is held to the same checks."""

import numpy as np

from insitu.ir import parse
from insitu.verify.check import check

T, M = "tensor<3xi32>", "memref<3xi32>"


def flip_into(op, operands):
    source, target = operands
    for at in range(len(source)):
        target[at] = source[-1 - at]


MEANINGS = {
    "my.flip": lambda op, operands: [operands[0][::-1]],
    "my.flip_into": flip_into,
    "my.wrap": lambda op, operands: [{"held": operands[0]}],
    "my.unwrap": lambda op, operands: [operands[0]["held"]],
}
FLIP = f'func.func @f(%t: {T}) -> {T} {{ %r = "my.flip"(%t) : ({T}) -> {T} \n return %r : {T} }}'


def flipping(source, target):
    return f"""func.func @f(%m: {M}) -> {M} {{
      %a = memref.alloc() : {M}
      "my.flip_into"({source}, {target}) : ({M}, {M}) -> ()
      return {target} : {M} }}"""


def judged(source, bufferized, meanings=MEANINGS, **demands):
    outcome = check(
        parse(source), parse(bufferized), "f", [[1, 2, 3]], extensions=meanings, **demands
    )
    return f"{outcome.verdict} {outcome.message}".strip()


def test_meanings_on_tensors_and_on_buffers_agree():
    assert judged(FLIP, flipping("%m", "%a")) == "right"


def test_a_meaning_sees_operands_that_overlap():
    assert "result 0 at [2] is 3, and should be 1" in judged(
        FLIP, flipping("%m", "%m"), donated=True
    )


def test_a_meaning_may_not_write_read_only_storage():
    kept = FLIP.replace(f"%t: {T}", f"%t: {T} {{bufferization.writable = false}}")
    assert ":3:7: error: write to read-only storage" in judged(kept, flipping("%m", "%m"))


def test_undefined_elements_pass_through_a_meaning():
    assert "result 0 at [0] is undefined" in judged(FLIP, flipping("%a", "%m"))


def test_a_meaning_may_not_use_what_is_freed():
    freed = flipping("%a", "%m").replace('"my.', f'memref.dealloc %a : {M} "my.')
    assert "use after free" in judged(FLIP, freed)


def test_a_plugins_type_holds_any_python_value():
    boxed = f"""func.func @f(%t: {T}) -> {T} {{
      %b = "my.wrap"(%t) : ({T}) -> !my.box
      %u = "my.unwrap"(%b) : (!my.box) -> {T}
      %r = "my.flip"(%u) : ({T}) -> {T}
      return %r : {T} }}"""
    assert judged(boxed, flipping("%m", "%a")) == "right"


def test_an_op_may_stand_for_a_built_in_one():
    own = {
        **MEANINGS,
        "my.alloc": "memref.alloc",
        "my.copy": "memref.copy",
        "my.free": "memref.dealloc",
    }
    free = f'"my.free"(%b) : ({M}) -> ()'
    text = f"""func.func @f(%m: {M}) -> {M} {{
      %a = "my.alloc"() : () -> {M}
      %b = "my.alloc"() : () -> {M}
      "my.copy"(%m, %b) : ({M}, {M}) -> ()
      "my.flip_into"(%b, %a) : ({M}, {M}) -> ()
      {free}
      return %a : {M} }}"""
    assert judged(FLIP, text, own, leaks=True) == "right"
    assert "leak" in judged(FLIP, text.replace(free, ""), own, leaks=True)


def test_a_missing_or_broken_meaning_leaves_the_verdict_open():
    for meanings, cause in [
        ({}, "does not know 'my.flip'"),
        ({"my.flip": lambda op, operands: 1 / 0}, "failed: ZeroDivisionError"),
        ({"my.flip": lambda op, operands: []}, "gave 0 results, not 1"),
        ({"my.flip": lambda op, operands: ["text"]}, "is not a tensor<3xi32>"),
        ({"my.flip": lambda op, operands: [np.zeros(2)]}, "is not a tensor<3xi32>"),
    ]:
        verdict = judged(FLIP, FLIP, meanings)
        assert verdict.startswith("undecided")
        assert cause in verdict
