"""An op does not run if nothing uses its result, or if that is at hand already."""

import pytest

import insitu
from support import UNFOLDED, bufferized, named, program, verified

FUNCTION = """func.func @entry(%t: T {{bufferization.writable = false}}, %u: T, %h: H, %v: i32,
    %i: index) -> T {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c2 = arith.constant 2 : index
  %k = arith.constant -7 : i32
  {}
  return %r : T }}"""
PAD = "{ ^bb0(%j: index): tensor.yield %k : i32 }"
UPDATE = "%r = tensor.insert %v into %u[%c0] : T"
LATE_OFFSET = """%m = arith.muli %h, %h : H
  %at = tensor.from_elements %c1 : tensor<1xindex>
  %new = tensor.insert %c2 into %at[%c0] : tensor<1xindex>
  %o = tensor.extract %new[%c0] : tensor<1xindex>
  %r = tensor.insert_slice %m into %u[%o] [2] [1] : H into T"""
PAD_IN_FILL = f"""%s = tensor.extract_slice %h[0] [1] [1] : H to tensor<1xi32>
  %p = tensor.pad %s low[1] high[0] {PAD} : tensor<1xi32> to H
  %z = linalg.fill ins(%k : i32) outs(%u : T) -> T
  %r = tensor.insert_slice %p into %z[%c1] [2] [1] : H into T"""
INSIDE = f"""%p = tensor.pad %t low[1] high[1] {{{PAD}}} : T to tensor<6xi32>
  %s = tensor.extract_slice %p[{{}}] [4] [1] : tensor<6xi32> to T  %r = arith.addi %s, %u : T"""
# With the bytes that each moves.
FOLDED = {
    "an unused pad": (f"%d = tensor.pad %h low[1] high[1] {PAD} : H to T  {UPDATE}", 0),
    "an unused read": (f"{UPDATE}  %d = arith.addi %u, %u : T", 0),
    "an unused loop": (
        f"""%d = scf.for %n = %c0 to %c2 step %c1 iter_args(%a = %t) -> T {{
          %b = tensor.insert %v into %a[%n] : T  scf.yield %b : T }}  {UPDATE}""",
        0,
    ),
    "a splat of a constant": ("%s = tensor.splat %k : T  %r = arith.addi %s, %t : T", 0),
    "a pad by nothing": (f"%r = tensor.pad %t low[%c0] high[0] {PAD} : T to T", 0),
    "a concat of one": ("%r = tensor.concat dim(0) %t : (T) -> T", 0),
    "an insert of the whole": (
        "%w = tensor.insert_slice %t into %u[0] [4] [1] : T into T  %r = arith.addi %w, %u : T",
        0,
    ),
    "a slice that was just inserted": (
        """%w = tensor.insert_slice %h into %t[%c1] [2] [1] : H into T
        %s = tensor.extract_slice %w[%c1] [2] [1] : T to H  %x = tensor.extract %s[%c0] : H
        %r = tensor.insert %x into %u[%c0] : T""",
        0,
    ),
    "a listed element": (
        """%l = tensor.from_elements %v, %k, %v, %k : T  %r = tensor.insert %v into %l[%i] : T
        %x = tensor.extract %l[%c1] : T  vector.print %x : i32""",
        0,
    ),
    "a copy onto itself": ("%r = linalg.copy ins(%u : T) outs(%u : T) -> T", 0),
    "a generic onto itself": (
        """%r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
          iterator_types = ["parallel"]} ins(%u : T) outs(%u : T) {
          ^bb0(%a: i32, %b: i32): linalg.yield %a : i32 } -> T""",
        0,
    ),
    "a part of a concat": (
        """%j = tensor.concat dim(0) %h, %t : (H, T) -> tensor<6xi32>
        %s = tensor.extract_slice %j[2] [4] [1] : tensor<6xi32> to T  %r = arith.addi %s, %u : T""",
        0,
    ),
    "the inside of a pad": (INSIDE.format(1), 0),
    "an offset that was just stored": (LATE_OFFSET, 0),
    "a pad in a fill of its value": (PAD_IN_FILL, 16 + 8),
}


@pytest.mark.parametrize(("body", "moved"), FOLDED.values(), ids=FOLDED)
def test_what_folds_does_not_run(body, moved):
    text = FUNCTION.format(body)
    done = verified(text)
    assert done.report.cost.moved == moved < bufferized(text, moves=UNFOLDED).report.cost.moved
    assert done.report.moves_chosen["fold"] and done.report.status == "optimal"
    proof = insitu.prove(program(text), against=done.program)
    assert proof.verdict == "proved", proof.message


KEPT = {
    "a loop that prints": f"""%d = scf.for %n = %c0 to %c2 step %c1 iter_args(%a = %t) -> T {{
      %b = tensor.insert %v into %a[%n] : T  %x = tensor.extract %b[%c0] : T
      vector.print %x : i32  scf.yield %b : T }}  {UPDATE}""",
    "a slice of a pad's border": INSIDE.format(0),
    "a nofold pad": f"%r = tensor.pad %t nofold low[0] high[0] {PAD} : T to T",
    "a pad of another value": PAD_IN_FILL.replace("ins(%k", "ins(%v"),
    "another element": LATE_OFFSET.replace("%at[%c0]", "%at[%i]"),
    "a copy to another space": """%e = bufferization.alloc_tensor() {memory_space = 1} : T
      %w = tensor.insert_slice %t into %e[0] [4] [1] : T into T  %r = arith.addi %w, %w : T""",
    # These would write %u, which the program never makes a destination.
    "a concat that is written": """%w = tensor.concat dim(0) %u : (T) -> T
      %r = tensor.insert %v into %w[%c0] : T""",
    "a pad that is written": f"""%w = tensor.pad %u low[0] high[0] {PAD} : T to T
      %r = tensor.insert %v into %w[%c0] : T""",
}


@pytest.mark.parametrize("body", KEPT.values(), ids=KEPT)
def test_what_has_a_purpose_stays(body):
    assert verified(FUNCTION.format(body)).report.moves_chosen["fold"] == 0


def test_a_caller_does_not_get_its_input_back_to_write():
    text = """func.func @same(%a: T) -> T { %r = tensor.concat dim(0) %a : (T) -> T  return %r : T }
    func.func @entry(%u: T, %v: i32, %i: index) -> T {
      %w = call @same(%u) : (T) -> T  %r = tensor.insert %v into %w[%i] : T  return %r : T }"""
    assert named(bufferized(text).program, "memref.copy")


@pytest.mark.parametrize(
    "constant", ["true", "0x7FC00001 : f32", "-0.0 : bf16", "5 : index", "-1 : i8"]
)
def test_a_splat_keeps_its_bits(constant):
    type_ = constant.partition(" : ")[2] or "i1"
    text = f"""func.func @entry() -> tensor<3x{type_}> {{
      %k = arith.constant {constant}  %s = tensor.splat %k : tensor<3x{type_}>
      return %s : tensor<3x{type_}> }}"""
    assert verified(text).report.cost.moved == 0


def test_a_splat_of_a_vector_stays():
    text = """func.func @entry(%i: index) -> vector<2xf32> {
      %k = arith.constant dense<[1.0, 2.0]> : vector<2xf32>
      %s = tensor.splat %k : tensor<3xvector<2xf32>>
      %r = tensor.extract %s[%i] : tensor<3xvector<2xf32>>
      return %r : vector<2xf32> }"""
    assert named(bufferized(text).program, "memref.load")
