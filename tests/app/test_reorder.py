"""What `--allow reorder` moves, and what it must leave."""

from pathlib import Path

import pytest

import insitu
from support import PROGRAMS, bufferized, program, verified

HEAD = "func.func @entry(%a: T, %v: i32, %i: index, %m: memref<i32>, %p: i1) -> (T, i32) {"
WRITE = "%c0 = arith.constant 0 : index  %u = tensor.insert %v into %a[%c0] : T"


def names(done):
    return [op.name for op in done.program.module.walk()][2:-1]


def test_windows_are_read_before_they_are_overwritten():
    path = Path(__file__).parents[2] / "examples/windows.mlir"
    report = verified(insitu.parse(path.read_text()), allow="reorder").report
    assert (report.cost.copied, report.status, report.moves_chosen["reorder"]) == (16, "optimal", 1)


@pytest.mark.parametrize("strategy", ["optimal", "top-down"])
def test_an_old_element_is_read_first(strategy):
    text = f"{HEAD} {WRITE} %x = tensor.extract %a[%i] : T return %u, %x : T, i32 }}"
    done = bufferized(text, allow="reorder", strategy=strategy)
    assert names(done) == ["arith.constant", "memref.load", "memref.store"]
    assert bufferized(text, strategy=strategy).report.cost.copied == 16


@pytest.mark.parametrize(
    "effect", ['cf.assert %p, "in bounds"', "memref.store %v, %m[] : memref<i32>"]
)
def test_a_read_that_may_trap_stays_behind_an_effect(effect):
    write = "%u = tensor.insert %v into %a[%i] : T"
    text = f"{HEAD} {write} {effect} %x = tensor.extract %a[%i] : T return %u, %x : T, i32 }}"
    report = bufferized(text, allow="reorder").report
    assert (report.cost.copied, report.moves_chosen["reorder"]) == (16, 0)


def test_a_target_is_finished_before_a_value_is_built_in_it():
    text = """func.func @entry(%a: T, %h: H) -> T {
      %half = arith.muli %h, %h : H
      %whole = arith.addi %a, %a : T
      %r = tensor.insert_slice %half into %whole[0] [2] [1] : H into T
      return %r : T }"""
    assert bufferized(text).report.cost.copied == 8
    assert verified(text, allow="reorder").report.cost.copied == 0


def test_lifetimes_get_shorter():
    count = 12  # far too many orders to try them all
    made = (f"%t{n} = arith.muli %a, %a : T" for n in range(count))
    sums = (f"%s{n + 1} = arith.addi %s{n}, %t{n} : T" for n in range(count))
    text = f"func.func @entry(%s0: T, %a: T) -> T {{ {' '.join([*made, *sums])} return %s{count} : T }}"
    options = {"dealloc": True, "objective": "peak"}
    assert bufferized(text, **options).report.cost.peak == 16 * count
    report = verified(text, allow="reorder", **options).report
    assert (report.cost.peak, report.status) == (32, "optimal")


def test_a_leading_declaration_is_passed_over():
    text = f"func.func private @f(T) {HEAD} {WRITE} %x = tensor.extract %a[%i] : T return %u, %x : T, i32 }}"
    assert bufferized(text, allow="all").report.cost.copied == 0
    assert insitu.explain(program(text)).savings[0].liberty == "reorder"


def test_explain_names_the_cut_that_forces_the_peak():
    text = """func.func @entry(%a: T) -> T {
      %b = arith.muli %a, %a : T
      %c = arith.addi %b, %a : T
      %d = arith.subi %b, %c : T
      return %d : T }"""
    options = insitu.Options(allow="reorder", dealloc=True, objective="peak")
    found = insitu.explain(program(text), options)
    cut = found.peak.cut
    assert (cut.at.name, cut.bytes, cut.lower_bound) == ("%c", 32, 32)
    assert {each.at.name: each.bytes for each in cut.live} == {"%b": 16, "%c": 16}
    assert "in every order, 32 bytes are live at arith.addi" in found.to_text()


def test_no_op_moves_for_nothing():
    text = f"{HEAD} {WRITE} %w = arith.addi %v, %v : i32 %x = tensor.extract %u[%i] : T return %u, %x : T, i32 }}"
    assert (
        bufferized(text, allow="reorder", dealloc=True).text == bufferized(text, dealloc=True).text
    )


def test_the_liberty_to_reorder_does_not_raise_the_peak():
    options = insitu.Options(objective="peak", allow="reorder")
    assert insitu.bufferize(PROGRAMS / "switch_in_a_loop.mlir", options).report.cost.peak == 64
