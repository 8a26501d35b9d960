"""Aliases in storage that no plan chooses: memrefs, globals and parameters."""

import pytest

import insitu
from support import program

VIEW = "memref<4xi32, strided<[1], offset: ?>>"
MEMREFS = insitu.parse(f"""memref.global @g : memref<8xi32>
func.func private @peek(%p: memref<8xi32>, %q: memref<8xi32>, %i: index) -> i32 {{
  %x = memref.load %p[%i] : memref<8xi32>
  return %x : i32 }}
func.func @f(%a: memref<8xi32>, %b: memref<8xi32>, %c: i1, %v: i32, %i: index) -> i32 {{
  %lo = memref.subview %a[0] [4] [1] : memref<8xi32> to memref<4xi32, strided<[1]>>
  %hi = memref.subview %a[4] [4] [1] : memref<8xi32> to memref<4xi32, strided<[1], offset: 4>>
  %m = memref.expand_shape %a [[0, 1]] output_shape [2, 4] : memref<8xi32> into memref<2x4xi32>
  %row = memref.subview %m[0, 0] [1, 4] [1, 1] : memref<2x4xi32> to memref<4xi32, strided<[1]>>
  %far = memref.reinterpret_cast %lo to offset: [%i], sizes: [4], strides: [1] : memref<4xi32, strided<[1]>> to {VIEW}
  %k = memref.cast %a : memref<8xi32> to memref<?xi32>
  %s = arith.select %c, %a, %b : memref<8xi32>
  %g1 = memref.get_global @g : memref<8xi32>
  %g2 = memref.get_global @g : memref<8xi32>
  memref.store %v, %lo[%i] : memref<4xi32, strided<[1]>>
  memref.copy %g1, %b : memref<8xi32> to memref<8xi32>
  linalg.fill ins(%v : i32) outs(%g2 : memref<8xi32>)
  %x = func.call @peek(%b, %s, %i) : (memref<8xi32>, memref<8xi32>, index) -> i32
  return %x : i32 }}""")


def others(source, goal, **keywords):
    return [row["other"] for row in insitu.query(source, goal, **keywords)]


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("alias(%a, X)", "%lo %hi %m %row %far %k %s"),
        ("alias(%hi, X)", "%a %m %far %k %s"),
        ("alias(%b, X)", "%s"),
        ("alias(%p, X)", "%q"),
        ("equivalent(%a, X)", "%k"),
        ("equivalent(%g1, X)", "%g2"),
    ],
)
def test_memrefs_and_their_views(goal, expected):
    assert others(MEMREFS, goal) == expected.split()


def test_what_reads_and_writes_a_memref():
    def accesses(name):
        return [(row["value"], row["op"]) for row in insitu.query(MEMREFS, name)]

    assert accesses("reads") == [("%p", "memref.load"), ("%b", "func.call"), ("%g1", "memref.copy")]
    assert accesses("writes") == [("%b", "memref.copy"), ("%lo", "memref.store"), ("%g2", "linalg.fill")]  # fmt: skip
    assert [row["line"] for row in insitu.query(MEMREFS, "live(%g1)")] == [13, 14, 15]


def test_tensors_meet_the_memrefs_that_they_are_made_of_or_into():
    source = program("""func.func @f(%m: memref<4xi32>, %a: T, %i: index) -> (i32, i32) {
      %t = bufferization.to_tensor %m restrict : memref<4xi32> to T
      %low = tensor.extract_slice %t[0] [2] [1] : T to H
      %top = memref.subview %m[2] [2] [1] : memref<4xi32> to memref<2xi32, strided<[1], offset: 2>>
      %own = bufferization.to_buffer %a read_only : T to memref<4xi32>
      %x = tensor.extract %low[%i] : H
      %y = memref.load %own[%i] : memref<4xi32>
      return %x, %y : i32, i32 }""")
    assert others(source, "alias(%top, X)") == ["%m", "%t"]
    assert others(source, "equivalent(%own, X)") == ["%a"]


CALLS = """func.func private @g(%p: T, %q: T, %i: index) -> T {{
  %k = arith.constant dense<[1, 2, 3, 4]> : T
  %low = tensor.extract_slice %p[0] [2] [1] : T to H
  %high = tensor.extract_slice %q[2] [2] [1] : T to H
  %x = tensor.extract %q[%i] : T
  return %p : T }}
func.func @f(%a: T, %b: T, %i: index) -> (T, T) {{
  %one = arith.constant dense<[1, 2, 3, 4]> : T
  %same = arith.constant dense<[1, 2, 3, 4]> : T
  %else = arith.constant dense<[4, 3, 2, 1]> : T
  %r = func.call @g({}, %i) : (T, T, index) -> T
  %s = func.call @g(%b, %a, %i) : (T, T, index) -> T
  return %r, %s : T, T }}"""


@pytest.mark.parametrize(
    ("passed", "expected"),
    [("%a, %b", ""), ("%a, %a", "%q"), ("%one, %same", "%q %k"), ("%one, %else", "%k")],
)
def test_parameters_meet_only_where_one_call_passes_them_one_buffer(passed, expected):
    source = program(CALLS.format(passed))
    assert others(source, "alias(%low, X)", all_in_place=True) == ["%p", *expected.split()]
    assert others(source, "alias(%s, X)", all_in_place=True) == ["%b"]
    assert others(source, "equivalent(%same, X)", all_in_place=True)[0] == "%one"


def test_a_bound_term_relates_no_other_pairs_of_a_long_chain(monkeypatch):
    loop = """%r{1} = scf.for %i = %n to %n step %n iter_args(%t = %r{0}) -> T {{
      %u = tensor.insert %v into %t[%i] : T
      scf.yield %u : T }}"""
    loops = "\n".join(loop.format(n, n + 1) for n in range(60))
    text = f"func.func @f(%r0: T, %n: index, %v: i32) -> T {{\n{loops}\nreturn %r60 : T }}"
    monkeypatch.delattr("insitu.rules.query.aliases.Evaluation")
    assert len(insitu.query(program(text), "alias(%r60, X)")) == 180
