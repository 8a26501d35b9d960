"""`bufferization.access` on a function with a body."""

import pytest

from insitu.ir import run_passes
from support import named, program, verified

READS = "%v = tensor.extract %t[%i] : T"
IGNORES = "%v = arith.constant 1 : i32"
WRITES = """%c = arith.constant 7 : i32
  %u = tensor.insert %c into %t[%i] : T
  %z = arith.constant 0 : index
  %v = tensor.extract %u[%z] : T"""
READ_AFTER = "%v = call @callee(%t, %i) : (T, index) -> i32\n%w = tensor.extract %t[%i] : T"
WRITTEN_BEFORE = """%c = arith.constant 9 : i32
  %u = tensor.insert %c into %t[%i] : T
  %v = call @callee(%t, %i) : (T, index) -> i32
  %z = arith.constant 0 : index
  %w = tensor.extract %u[%z] : T"""


def module(access, body, caller):
    mark = f'{{bufferization.access = "{access}"}}' if access else ""
    return f"""func.func private @callee(%t: T {mark}, %i: index) -> i32 {{
      {body}
      return %v : i32
    }}
    func.func @entry(%t: T, %i: index) -> (i32, i32) {{
      {caller}
      return %v, %w : i32, i32
    }}"""


def allocations(output):
    return [sum(op.name == "memref.alloc" for op in f.walk()) for f in named(output, "func.func")]


@pytest.mark.parametrize(
    ("access", "body", "caller", "in_caller"),
    [
        (None, READS, READ_AFTER, 0),
        ("read", READS, READ_AFTER, 0),
        ("read-write", READS, READ_AFTER, 1),
        ("write", IGNORES, READ_AFTER, 1),
        ("none", IGNORES, WRITTEN_BEFORE, 0),
        ("read", IGNORES, WRITTEN_BEFORE, 1),
    ],
)
def test_callers_go_by_it_as_in_one_shot(access, body, caller, in_caller):
    text = module(access, body, caller)
    theirs = run_passes(program(text), "one-shot-bufferize{bufferize-function-boundaries}")
    assert allocations(verified(text).program) == allocations(theirs) == [0, in_caller]


def test_a_body_that_would_write_copies_instead():
    assert allocations(verified(module("read", WRITES, READ_AFTER)).program) == [1, 0]


@pytest.mark.parametrize("access", ["none", "write"])
@pytest.mark.parametrize("caller", [READ_AFTER, WRITTEN_BEFORE])
def test_a_body_that_reads_gets_the_contents_all_the_same(access, caller):
    verified(module(access, READS, caller))
