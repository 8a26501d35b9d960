"""Promises to LLVM that hold of tensors are obeyed or dropped."""

import re

import pytest

from support import bufferized

UPDATE = "%u = tensor.insert %v into %t[%i] : T  return %u : T"


@pytest.mark.parametrize(
    "promise",
    [
        "llvm.readnone",
        'passthrough = ["readonly", "noinline"]',
        'passthrough = [["memory", "0"], "speculatable"]',
    ],
)
def test_a_function_on_buffers_is_not_free_of_effects(promise):
    header = f"func.func @entry(%t: T, %v: i32, %i: index) -> T attributes {{{promise}}}"
    output = bufferized(f"{header} {{ {UPDATE} }}").text
    assert not re.search(r"readnone|readonly|memory|speculatable", output)
    assert ("noinline" in output) == ("noinline" in promise)


def test_a_function_without_tensors_keeps_its_promises():
    text = "func.func private @pure(i32) -> i32 attributes {llvm.readnone}"
    assert "llvm.readnone" in bufferized(text).text


@pytest.mark.parametrize(
    ("visibility", "marks", "is_obeyed"),
    [
        ("public", "llvm.readonly", True),
        ("public", "llvm.readonly, bufferization.writable = true", False),
        ("private", "llvm.readonly", False),
    ],
)
def test_a_read_only_argument_is_copied_or_loses_its_mark(visibility, marks, is_obeyed):
    header = f"func.func {visibility} @entry(%t: T {{{marks}}}, %v: i32, %i: index) -> T"
    output = bufferized(f"{header} {{ {UPDATE} }}").text
    assert ("llvm.readonly" in output) == ("memref.copy" in output) == is_obeyed


def test_an_argument_that_is_returned_is_captured_and_aliased():
    text = "func.func @entry(%t: T {llvm.nocapture}) -> (T {llvm.noalias}) { return %t : T }"
    assert "llvm." not in bufferized(text).text


def test_an_argument_that_stays_a_tensor_keeps_its_mark_and_is_copied():
    header = "func.func private @entry(%t: T {llvm.readonly}, %v: i32, %i: index) -> T"
    options = {"donate_arguments": True, "bufferize_function_boundaries": False}
    output = bufferized(f"{header} {{ {UPDATE} }}", **options).text
    assert "llvm.readonly" in output
    assert "memref.copy" in output
