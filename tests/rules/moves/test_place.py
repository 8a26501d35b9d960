"""Where a value may not be built ahead of its insertion."""

import pytest

import insitu
from support import bufferized, results, verified

SHUFFLED = "{bufferization.buffer_layout = affine_map<(d0) -> ((d0 mod 2) * 2 + d0 floordiv 2)>}"


def test_nothing_is_built_in_a_slice_whose_stride_may_be_zero():
    text = """func.func @entry(%t: T, %x: H, %k: index) -> T {
      %one = arith.constant dense<1> : H
      %a = linalg.map ins(%x : H) outs(%one : H) (%in: i32, %old: i32) {
        %sum = arith.addi %in, %old : i32
        linalg.yield %sum : i32 }
      %u = tensor.insert_slice %a into %t[0] [2] [%k] : H into T
      return %u : T }"""
    assert results(insitu.parse(bufferized(text).text), [[0] * 4, [5, 5], 0]) == [[6, 0, 0, 0]]


@pytest.mark.parametrize(
    ("operand", "target", "copied"), [("%x", "%t", 0), ("%x", "%z", 0), ("%s", "%t", 8)]
)
def test_a_result_that_is_only_inserted_is_built_at_any_stride(operand, target, copied):
    text = f"""func.func @entry(%t: T, %x: H, %k: index) -> T {{
      %s = tensor.extract_slice %t[0] [2] [%k] : T to H
      %a = arith.addi {operand}, {operand} : H
      %z = arith.constant dense<5> : T
      %u = tensor.insert_slice %a into {target}[0] [2] [%k] : H into T
      return %u : T }}"""
    done = bufferized(text)
    assert done.report.cost.copied == copied
    output = insitu.parse(done.text)
    assert results(output, [[5] * 4, [5, 5], 0]) == [[10, 5, 5, 5]]
    assert results(output, [[5] * 4, [5, 5], 3]) == [[10, 5, 5, 10]]


def test_a_place_in_a_buffer_without_strides_is_not_taken():
    source = f"""func.func @entry(%t: H, %v: i32, %i: index, %a: T {SHUFFLED}) -> H {{
      %u = tensor.insert %v into %t[%i] : H
      %s = tensor.extract_slice %a[1] [2] [1] : T to H
      %r = tensor.insert_slice %u into %s[0] [2] [1] : H into H
      return %r : H }}"""
    verified(source, results_owned=True, allow="all")


CHECKS = {
    "an assertion": 'cf.assert %fits, "out of range"',
    "a branch": 'scf.if %fits {} else { cf.assert %fits, "out of range" }',
    "a callee": "func.call @relay(%fits) : (i1) -> ()",
    "an external function": "func.call @external(%fits) : (i1) -> ()",
    "an unknown op": '"my.check"(%fits) : (i1) -> ()',
}
GUARDED = """func.func private @external(i1)
func.func private @check(%c: i1) {{ cf.assert %c, "out of range"  return }}
func.func private @relay(%c: i1) {{ call @check(%c) : (i1) -> ()  return }}
func.func @entry(%s: H, %t: {whole}, %i: index, %fits: i1) -> {whole} {{
  %c0 = arith.constant 0 : index  %c2 = arith.constant 2 : index
  %low = arith.maxsi %i, %c0 : index  %clamped = arith.minsi %low, %c2 : index
  {before}
  %m = arith.muli %s, %s : H
  {between}
  %r = tensor.insert_slice %m into %t[{at}] [2] [1] : H into {whole}
  return %r : {whole} }}"""


def copied(*, before="", between="", at="%i", whole="T"):
    text = GUARDED.format(before=before, between=between, at=at, whole=whole)
    return bufferized(text).report.cost.copied


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
def test_nothing_is_written_before_the_check_of_its_offset(check):
    assert (copied(between=check), copied(before=check)) == (8, 0)


def test_nothing_is_written_before_the_check_of_its_targets_size():
    assert copied(between=CHECKS["an assertion"], at="2", whole="tensor<?xi32>") == 8


@pytest.mark.parametrize("at", ["2", "%clamped"])
def test_a_place_that_is_always_in_bounds_need_not_wait_for_a_check(at):
    assert copied(between=CHECKS["an assertion"], at=at) == 0
