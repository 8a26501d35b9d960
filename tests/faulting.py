"""A faulty function beside its nearest lawful neighbour, for the tests of the interpreter."""

import re

import pytest

import insitu
from insitu.ir import InputError, parse

PRELUDE = """memref.global "private" constant @fixed : memref<4xi32> = dense<1>
memref.global "private" @loose : memref<4xi32> = dense<1>
func.func @f(%m: memref<4xi32>, %t: tensor<4xi32>, %g: memref<4xi32, strided<[?], offset: ?>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %minus = arith.constant -1 : index
  %v = arith.constant 7 : i32
  %a = memref.alloc() : memref<4xi32>
  %b = memref.alloc() : memref<4xi32>
"""
HALF = "memref<2xi32, strided<[1], offset: ?>>"


def assert_caught_at_its_op(cause, body):
    """In the body, `<<faulty|lawful>>` is the only difference, and `// !` marks the op at fault."""
    text = f"{PRELUDE}{body}\n  return\n}}"
    faulty, lawful = (parse(re.sub(r"<<(.*?)\|(.*?)>>", side, text)) for side in (r"\1", r"\2"))
    inputs = [[1, 2, 3, 4]] * 3
    assert insitu.run(lawful, inputs=inputs).results == []
    with pytest.raises(InputError, match=cause) as caught:
        insitu.run(faulty, inputs=inputs)
    assert caught.value.location.line == text[: text.index("// !")].count("\n") + 1
