"""Static code, written by hand. The right version is proved and runs, and the wrong one does neither."""

import re

import pytest
from proving import assert_only_the_right_one_is_proved, version

import insitu
from insitu.verify.native import llvm

STATIC = insitu.Options(static=True)
OUT = "%out: M {bufferize.result}"
# Two temporaries that are live at once.
CHAIN = """func.func @f(%x: T) -> T {
  %a = arith.addi %x, %x : T  %b = arith.muli %a, %x : T  %r = arith.subi %b, %a : T  return %r : T }"""
STEPS = """linalg.add ins(%x, %x : M, M) outs(%a : M)  linalg.mul ins(%a, %x : M, M) outs(%b : M)
  linalg.sub ins(%b, %a : M, M) outs(%out : M)"""


def workspace(size, name="%w", space=""):
    return f"{name}: memref<{size}xi8{space}> {{insitu.workspace, llvm.align = 16}}"


def view(name, offset, size, type_="M", of="%w"):
    return f"{name}_at = arith.constant {offset} : index  {name} = memref.view {of}[{name}_at][] : memref<{size}xi8> to {type_}\n"


def chain(size=32, second=16, steps=STEPS):
    return f"func.func @f(%x: M, {OUT}, {workspace(size)}) {{ {view('%a', 0, size)} {view('%b', second, size)} {steps} return }}"


def calling(frame=16, size=16):
    """The caller holds `%a` while its callee uses a frame."""
    return f"""func.func @f(%x: M, {OUT}, {workspace(32)}) {{
      {view("%a", 0, 32)} {view("%frame", frame, 32, f"memref<{size}xi8>")}
      linalg.add ins(%x, %x : M, M) outs(%a : M)
      call @g(%x, %a, %out, %frame) : (M, M, M, memref<{size}xi8>) -> ()  return }}
    func.func private @g(%x: M, %a: M, {OUT}, {workspace(size)}) {{ {view("%b", 0, size)}
      linalg.mul ins(%a, %x : M, M) outs(%b : M)  linalg.sub ins(%b, %a : M, M) outs(%out : M)  return }}"""


RING = """func.func @f(%x: T, %n: index) -> T { %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %a = arith.addi %x, %x : T
  %l = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> T {
    %u = arith.muli %t, %x : T  %v = arith.subi %u, %t : T  scf.yield %v : T }
  %r = arith.addi %l, %x : T  return %r : T }"""


def ring(second):
    return f"""func.func @f(%x: M, %n: index, {OUT}, {workspace(32)}) {{
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  {view("%a", 0, 32)} {view("%b", second, 32)}
      linalg.add ins(%x, %x : M, M) outs(%a : M)
      %l:2 = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a, %u = %b) -> (M, M) {{
        linalg.mul ins(%t, %x : M, M) outs(%u : M)  linalg.sub ins(%u, %t : M, M) outs(%u : M)
        scf.yield %u, %t : M, M }}
      linalg.add ins(%l#0, %x : M, M) outs(%out : M)  return }}"""


ROWS, ROW = "memref<3x4xi32>", "memref<4xi32, strided<[1], offset: ?>>"
THREADS = """func.func @f(%x: T) -> tensor<3x4xi32> { %e = tensor.empty() : tensor<3x4xi32>
  %k = arith.addi %x, %x : T
  %r = scf.forall (%i) in (3) shared_outs(%o = %e) -> tensor<3x4xi32> {
    %a = arith.muli %k, %x : T  %b = arith.subi %a, %k : T
    scf.forall.in_parallel { tensor.parallel_insert_slice %b into %o[%i, 0] [1, 4] [1, 1] : T into tensor<3x4xi32> } }
  return %r : tensor<3x4xi32> }"""


def threads(first=16, stride=16, size=64):
    return f"""func.func @f(%x: M, %out: {ROWS} {{bufferize.result}}, {workspace(size)}) {{ {view("%k", 0, size)}
      linalg.add ins(%x, %x : M, M) outs(%k : M)
      scf.forall (%i) in (3) {{
        %at = affine.apply affine_map<(i) -> ({first} + i * {stride})>(%i)
        %part = memref.view %w[%at][] : memref<{size}xi8> to memref<16xi8>  {view("%a", 0, 16, of="%part")}
        %row = memref.subview %out[%i, 0] [1, 4] [1, 1] : {ROWS} to {ROW}
        linalg.mul ins(%k, %x : M, M) outs(%a : M)  linalg.sub ins(%a, %k : M, M) outs(%row : {ROW}) }}
      return }}"""


D, DM = "tensor<?xi32>", "memref<?xi32>"
BOUNDED = re.sub(r"\bT\b", D, CHAIN).replace(f"%x: {D}", f"%x: {D} {{insitu.max_shape = array<i64: 4>}}")  # fmt: skip


def bounded(most=4, second=16):
    return f"""func.func @f(%x: {DM}, %out: {DM} {{bufferize.result}}, {workspace(32)}) {{
      %c0 = arith.constant 0 : index  %n = memref.dim %x, %c0 : {DM}  %most = arith.constant {most} : index
      %fits = arith.cmpi ule, %n, %most : index  cf.assert %fits, "too large"  %at = arith.constant {second} : index
      %a = memref.view %w[%c0][%n] : memref<32xi8> to {DM}  %b = memref.view %w[%at][%n] : memref<32xi8> to {DM}
      {re.sub("M", DM, STEPS)} return }}"""


GROWING = f"""func.func @f(%x: tensor<1xi32>, %n: index {{insitu.max_value = 16}}) -> {D} {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %first = tensor.cast %x : tensor<1xi32> to {D}
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %first) -> {D} {{
    %u = tensor.concat dim(0) %t, %x : ({D}, tensor<1xi32>) -> {D}  scf.yield %u : {D} }}
  return %r : {D} }}"""
GROWN = f"""func.func @f(%x: memref<1xi32>, %n: index, %out: {DM} {{bufferize.result}}) {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c16 = arith.constant 16 : index
  %fits = arith.cmpi ule, %n, %c16 : index  cf.assert %fits, "too large"
  %more = arith.constant <<1|2>> : index  %size = arith.addi %n, %more : index  %d = memref.dim %out, %c0 : {DM}
  %agrees = arith.cmpi eq, %d, %size : index  cf.assert %agrees, "another size"
  %v = memref.load %x[%c0] : memref<1xi32>  memref.store %v, %out[%c0] : {DM}
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %out) -> {DM} {{
    %at = arith.addi %i, %c1 : index  memref.store %v, %t[%at] : {DM}  scf.yield %t : {DM} }}
  return }}"""

PAIRS = {
    "the size of a result that grows": (GROWING, GROWN, "result 0 is right"),
    "a wrong offset": (CHAIN, chain(second="<<16|12>>"), "yet to read|is right"),
    "one place for two": (CHAIN, chain(second="<<16|0>>"), "is right"),
    "a workspace too small": (CHAIN, chain(size="<<32|31>>"), "stays within"),
    "an offset before it": (CHAIN, chain(second="<<16|-16>>"), "stays within"),
    "a misaligned offset": (CHAIN, chain(48, "<<20|18>>"), "aligned"),
    "contents on entry": (
        "func.func @f() -> i8 { %r = arith.constant 0 : i8  return %r : i8 }",
        f"""func.func @f({workspace(4)}) -> i8 {{ %i = arith.constant 0 : index  %z = arith.constant 0 : i8
          <<memref.store %z, %w[%i] : memref<4xi8>|>>  %r = memref.load %w[%i] : memref<4xi8>  return %r : i8 }}""",
        "result 0 is right",
    ),
    "a free": (CHAIN, chain(steps=STEPS + " <<|memref.dealloc %w : memref<32xi8> >>"), "on the heap"),
    "an allocation": (CHAIN, chain(steps=STEPS + " <<|%h = memref.alloc() : M  memref.dealloc %h : M>>"), "allocates on the heap"),
    "a result in it": (
        "func.func @f(%x: T {bufferization.writable = true}) -> T { %a = arith.addi %x, %x : T  return %a : T }",
        f"func.func @f(%x: M, {workspace(16)}) -> M {{ {view('%a', 0, 16)} linalg.add ins(%x, %x : M, M) outs(<<%x|%a>> : M)  return <<%x|%a>> : M }}",
        "lies in the workspace",
    ),
    "a frame over the caller's buffer": (CHAIN, calling(frame="<<16|0>>"), "is right"),
    "a frame too small": (CHAIN, calling(size="<<16|12>>"), "stays within"),
    "a ring": (RING, ring("<<16|0>>"), "is right"),
    "threads that share a part": (THREADS, threads(stride="<<16|0>>"), "no other iteration"),
    "parts that overlap": (THREADS, threads(stride="<<16|12>>"), "no other iteration"),
    "a part over what all threads read": (THREADS, threads(first="<<16|0>>"), "no other iteration|yet to read"),
    "no part for the last thread": (THREADS, threads(size="<<64|48>>"), "stays within"),
    "a bound that is checked too late": (BOUNDED, bounded(most="<<4|5>>"), "assertion holds"),
    "a bound that is too tight": (BOUNDED, bounded(most="<<4|3>>"), "assertion holds"),
    "too little room for the bound": (BOUNDED, bounded(second="<<16|12>>"), "yet to read|is right"),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIRS)
def test_only_the_right_output_passes(name):
    source, output, cause = PAIRS[name]
    source, right, wrong = version(source, 1), version(output, 1), version(output, 2)
    assert insitu.prove(source, STATIC, against=right, search=False).message == ""
    assert insitu.verify(source, STATIC, against=right, examples=8).message == ""
    assert re.search(cause, insitu.prove(source, STATIC, against=wrong, search=False).message)
    assert insitu.prove(source, STATIC, against=wrong).verdict == "wrong"


def test_threads_race_through_different_elements_of_a_part_that_moves():
    source = version("func.func @f() { scf.forall (%i) in (3) { }  return }", 1)
    output = f"""func.func @f({workspace(64)}) {{ %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %z = arith.constant 0 : i32
      scf.forall (%i) in (3) {{ %at = affine.apply affine_map<(i) -> (i * 4)>(%i)
        %a = memref.view %w[%at][] : memref<64xi8> to M
        %v = memref.load %a[%c1] : M  memref.store %z, %a[%c0] : M }}  return }}"""
    assert "race" in insitu.prove(source, STATIC, against=version(output, 1)).message


def test_a_bound_holds_only_if_the_user_grants_it():
    source, output = version(re.sub(r"\bT\b", D, CHAIN), 1), version(bounded(), 1)
    options = [insitu.Options(static=True, max_size=most) for most in (4, 5, None)]
    verdicts = [insitu.prove(source, each, against=output).verdict for each in options]
    assert verdicts == ["proved", "wrong", "wrong"]


def test_an_input_beyond_the_bound_is_no_evidence():
    source, output = version(BOUNDED, 1), version(bounded(), 1)
    found = insitu.verify(source, STATIC, against=output, inputs=[[1, 2, 3, 4, 5]])
    assert found.verdict == "undecided" and "so the buffer program @f gives no" in found.message


def test_run_provides_the_workspace():
    done = insitu.run(version(calling(), 1), inputs=[[1, 2, 3, 4]])
    assert [x.tolist() for x in done.results] == [[0, 4, 12, 24]] and list(done.buffers) == [0]
    done = insitu.run(version(bounded(), 1), inputs=[[1, 2], [7, 7]])
    assert [x.tolist() for x in done.results] == [[0, 4]]


@pytest.mark.skipif(not llvm.is_installed(), reason="needs LLVM 22")
def test_a_native_run_shows_a_wrong_offset():
    right, wrong = (
        insitu.verify(version(CHAIN, 1), STATIC, against=version(calling(at), 1), inputs=[[1, 2, 3, 4]], native=True)
        for at in (16, 0)
    )  # fmt: skip
    assert right.verdict == "right" and "a native run confirms it" in wrong.message


FAST = """func.func @f(%x: M, %out: memref<4xi32<<|, 1>>> {bufferize.result}) { %a = memref.alloc() : memref<4xi32, 1>
  linalg.add ins(%x, %x : M, M) outs(%a : memref<4xi32, 1>)
  memref.copy %a, %out : memref<4xi32, 1> to memref<4xi32<<|, 1>>>  memref.dealloc %a : memref<4xi32, 1>  return }"""
DOUBLING = "func.func @f(%x: T) -> T { %r = arith.addi %x, %x : T  return %r : T }"


@pytest.mark.parametrize(
    ("fast_memory", "which", "cause"),
    [("1=16", 1, ""), ("2=16", 1, "does not use the memory space 1"), ("1=16", 2, "the signature")],
)
def test_only_temporaries_may_go_to_the_fast_memory(fast_memory, which, cause):
    options, output = insitu.Options(fast_memory=fast_memory), version(FAST, which)
    proof = insitu.prove(version(DOUBLING, 1), options, against=output, search=False)
    assert cause in proof.message and (proof.verdict == "proved") == (not cause)


@pytest.mark.skipif(not llvm.is_installed(), reason="needs LLVM 22")
def test_a_native_run_frees_in_any_memory_space():
    source, output = version(DOUBLING, 1), version(FAST, 1)
    assert insitu.verify(source, against=output, inputs=[[1, 2, 3, 4]], native=True).message == ""


@pytest.mark.parametrize(
    ("offset", "cause"), [("<<16|0>>", "yet to read"), ("<<16|24>>", "stays within")]
)
def test_a_function_without_a_body_fills_an_out_parameter(offset, cause):
    source = """func.func private @g(T {bufferization.access = "read"}) -> (T, i32)
    func.func @f(%x: T) -> (T, i32) { %a = arith.addi %x, %x : T  %b, %n = call @g(%a) : (T) -> (T, i32)
      %r = arith.subi %b, %a : T  return %r, %n : T, i32 }"""
    output = f"""func.func private @g(M {{bufferization.access = "read"}}, M {{bufferize.result}}) -> i32
    func.func @f(%x: M, {OUT}, {workspace(32)}) -> i32 {{ {view("%a", 0, 32)} {view("%b", offset, 32)}
      linalg.add ins(%x, %x : M, M) outs(%a : M)  %n = call @g(%a, %b) : (M, M) -> i32
      linalg.sub ins(%b, %a : M, M) outs(%out : M)  return %n : i32 }}"""
    assert_only_the_right_one_is_proved(source, output, cause, static=True)


def test_parts_of_a_workspace_are_no_aliases_unless_they_overlap():
    source = """func.func private @g(%a: T {llvm.noalias}, %b: T) -> T {
      %r = linalg.add ins(%b, %b : T, T) outs(%a : T) -> T  return %r : T }
    func.func @f(%x: T) -> T { %b = arith.muli %x, %x : T  %e = tensor.empty() : T
      %a = call @g(%e, %b) : (T, T) -> T  %r = arith.subi %a, %x : T  return %r : T }"""
    output = f"""func.func private @g(%a: M {{llvm.noalias}}, %b: M) -> M {{
      linalg.add ins(%b, %b : M, M) outs(%a : M)  return %a : M }}
    func.func @f(%x: M, {OUT}, {workspace(32)}) {{ {view("%b", 0, 32)} {view("%e", "<<16|0>>", 32)}
      linalg.mul ins(%x, %x : M, M) outs(%b : M)  %a = call @g(%e, %b) : (M, M) -> M
      linalg.sub ins(%a, %x : M, M) outs(%out : M)  return }}"""
    assert_only_the_right_one_is_proved(source, output, "has no alias", static=True)
