"""What insitu has no business with comes out as it went in."""

import pytest
from msgspec.structs import replace

import insitu
from insitu.ir import Block, InputError, parse, write
from support import bufferized

TEXT = """
module attributes {my.note = "kept"} {
  func.func @entry(%t: T {my.argument}, %v: i32, %i: index) -> (T {my.result = 1 : i8}) attributes {my.flag} {
    %w = "my.scalar"(%v) <{kind = #my.kind<"a">}> {extra = [1, "two"]} : (i32) -> i32
    %u = tensor.insert %w into %t[%i] : T loc("model.py":12:3)
    return %u : T
  }
}"""


def test_attributes_and_ops_without_tensors_survive():
    text = bufferized(TEXT).text
    for part in ('my.note = "kept"', "{my.argument}", "my.result = 1 : i8", "my.flag"):
        assert part in text
    assert '"my.scalar"(%arg1) <{kind = #my.kind<"a">}> {extra = [1, "two"]}' in text


def test_locations_are_printed_only_on_demand():
    done = bufferized(TEXT)
    assert "loc(" not in done.text
    (store,) = (
        op for op in parse(done.to_text(debug_info=True)).module.walk() if op.name == "memref.store"
    )
    assert str(store.location) == "model.py:12:3"


def test_resources_survive():
    text = """func.func @entry() -> tensor<2xi8> {
      %w = arith.constant dense_resource<w> : tensor<2xi8>
      return %w : tensor<2xi8>
    }
    {-# dialect_resources: { builtin: { w: "0x010000000708" } } #-}"""
    assert insitu.run(parse(bufferized(text).text), inputs=[]).results[0].tolist() == [7, 8]


def test_writing_is_stable():
    once = write(bufferized(TEXT).program)
    assert write(parse(once)) == once


def test_a_value_without_a_definition_is_an_error_and_no_crash():
    program = parse('%0 = "my.make"() : () -> i32\n"my.use"(%0) : (i32) -> ()')
    body = Block((), program.module.body.ops[1:])
    with pytest.raises(InputError, match="1:6: error: this i32 is used in the output"):
        write(replace(program, module=replace(program.module, regions=((body,),))))
