"""Each obligation, as a right output that is proved and a wrong one that an input shows up.

In an output, `<<right|wrong>>` marks where the two differ. `M` is the buffer of a `T`.
"""

import pytest
from proving import version

import insitu
from support import program

C = "%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c4 = arith.constant 4 : index"
INSERT = f"""func.func @f(%t: T, %v: i32, %i: index) -> i32 {{ {C}
  %u = tensor.insert %v into %t[%i] : T
  %x = tensor.extract %t[%c1] : T
  %y = tensor.extract %u[%c0] : T
  %z = arith.subi %x, %y : i32
  return %z : i32 }}"""
DOUBLE = """func.func @f(%t: T) -> T {
  %e = tensor.empty() : T
  %u = linalg.add ins(%t, %t : T, T) outs(%e : T) -> T
  return %u : T }"""


def insert_on(storage, end=""):
    return f"""func.func @f(%t: M, %v: i32, %i: index) -> i32 {{ {C}
      {storage}
      memref.copy %t, %u : M to M
      memref.store %v, %u[%i] : M
      %x = memref.load %t[%c1] : M
      %y = memref.load %u[%c0] : M
      %z = arith.subi %x, %y : i32
      {end}
      return %z : i32 }}"""


def around_task(header, read, meanwhile):
    return f"""{header} {C}
      %gate = "async.runtime.create"() : () -> !async.token
      %done, %later = "async.execute"(%gate) <{{operandSegmentSizes = array<i32: 1, 0>}}> ({{
        %x = {read}
        "async.yield"(%x) : (i32) -> ()
      }}) : (!async.token) -> (!async.token, !async.value<i32>)
      {meanwhile}
      "async.runtime.set_available"(%gate) : (!async.token) -> ()
      %y = "async.await"(%later) : (!async.value<i32>) -> i32
      return %y : i32 }}"""


TASK = around_task("func.func @f(%t: T, %v: i32) -> i32 {", "tensor.extract %t[%c1] : T", "")
ON_A_COPY = """func.func @f(%t: M, %v: i32) -> i32 {
  %u = memref.alloc() : M  %w = memref.alloc() : M  memref.copy %t, %u : M to M"""
ALLOC, FREE = "%u = memref.alloc() : M", "memref.dealloc %u : M"
PAIRS = {
    "old value": (INSERT, insert_on("%u = <<memref.alloc()|memref.cast %t : M to>><< :|>> M"), {}),
    "leak": (INSERT, insert_on(ALLOC, f"<<{FREE}|>>"), {"dealloc": True}),
    "double free": (INSERT, insert_on(ALLOC, f"{FREE}\n<<|{FREE}>>"), {}),
    "use after free": (INSERT, insert_on(f"{ALLOC}\n<<|{FREE}>>"), {}),
    "free of an argument": (INSERT, insert_on(ALLOC, "memref.dealloc <<%u|%t>> : M"), {}),
    "leak on one path": (
        INSERT,
        insert_on(ALLOC, f"%p = arith.cmpi <<sle|slt>>, %c0, %i : index  scf.if %p {{ {FREE} }}"),
        {"dealloc": True},
    ),
    "write before a task reads": (
        TASK,
        around_task(ON_A_COPY, "memref.load %u[%c1] : M", "memref.store %v, <<%w|%u>>[%c1] : M"),
        {},
    ),
    "free before a task reads": (
        TASK,
        around_task(ON_A_COPY, "memref.load %u[%c1] : M", "memref.dealloc <<%w|%u>> : M"),
        {},
    ),
    "arena too small": (
        INSERT,
        insert_on(
            "%a = memref.alloc() : memref<20xi8>  %s = arith.constant <<4|8>> : index  %u = memref.view %a[%s][] : memref<20xi8> to M"
        ),
        {},
    ),
    "sections that overlap": (
        INSERT,
        insert_on(
            "%a = memref.alloc() : memref<32xi8>  %u = memref.view %a[%c0][] : memref<32xi8> to M"
        ).replace(
            "%x =",
            "%s = arith.constant <<16|0>> : index  %w = memref.view %a[%s][] : memref<32xi8> to memref<2xi32>  memref.store %v, %w[%c0] : memref<2xi32>  %x =",
        ),
        {},
    ),
    "argument that is only read": (
        DOUBLE,
        "func.func @f(%t: M) -> M { %e = memref.alloc() : M  linalg.add ins(%t, %t : M, M) outs(<<%e|%t>> : M)  return <<%e|%t>> : M }",
        {},
    ),
    "promised argument": (
        DOUBLE.replace("%t: T)", "%t: T {tf.aliasing_output = 0 : i32})"),
        "func.func @f(%t: M) -> M { %e = memref.alloc() : M  linalg.add ins(%t, %t : M, M) outs(<<%t|%e>> : M)  return <<%t|%e>> : M }",
        {},
    ),
    "owned result": (
        "func.func @f(%t: T) -> T { return %t : T }",
        "func.func @f(%t: M) -> M { %e = memref.alloc() : M  memref.copy %t, %e : M to M  return <<%e|%t>> : M }",
        {"results_owned": True},
    ),
    "materialized": (
        "func.func @f(%t: T, %d: T) -> T { %r = bufferization.materialize_in_destination %t in %d : (T, T) -> T  return %r : T }",
        "func.func @f(%t: M, %d: M) -> M { <<memref.copy %t, %d : M to M|>>  return %t : M }",
        {},
    ),
    "layout": (
        "func.func @f(%t: T) -> H { %h = tensor.extract_slice %t[0] [2] [2] : T to H  return %h : H }",
        """func.func @f(%t: M) -> memref<2xi32, strided<[<<2|1>>]>> {
          %h = memref.subview %t[0] [2] [2] : M to memref<2xi32, strided<[2]>>
          %g = memref.cast %h : memref<2xi32, strided<[2]>> to memref<2xi32, strided<[?]>>
          %r = memref.cast %g : memref<2xi32, strided<[?]>> to memref<2xi32, strided<[<<2|1>>]>>
          return %r : memref<2xi32, strided<[<<2|1>>]>> }""",
        {},
    ),
    "op that overwrites its input": (
        """func.func @f(%t: tensor<2x2xi32>) -> tensor<2x2xi32> {
          %u = linalg.transpose ins(%t : tensor<2x2xi32>) outs(%t : tensor<2x2xi32>) permutation = [1, 0]
          return %u : tensor<2x2xi32> }""",
        """func.func @f(%t: memref<2x2xi32>) -> memref<2x2xi32> {
          %e = memref.alloc() : memref<2x2xi32>
          linalg.transpose ins(%t : memref<2x2xi32>) outs(<<%e|%t>> : memref<2x2xi32>) permutation = [1, 0]
          return <<%e|%t>> : memref<2x2xi32> }""",
        {},
    ),
    "undefined operands that cancel": (
        "func.func @f(%t: T) -> T { %u = linalg.sub ins(%t, %t : T, T) outs(%t : T) -> T  return %u : T }",
        """func.func @f(%t: M) -> M { %e = memref.alloc() : M
          %a = memref.subview %t[0] [<<4|2>>] [1] : M to memref<<<4|2>>xi32, strided<[1]>>
          %b = memref.subview %e[0] [<<4|2>>] [1] : M to memref<<<4|2>>xi32, strided<[1]>>
          memref.copy %a, %b : memref<<<4|2>>xi32, strided<[1]>> to memref<<<4|2>>xi32, strided<[1]>>
          linalg.sub ins(%e, %e : M, M) outs(%t : M)  return %t : M }""",
        {},
    ),
    "order of effects": (
        "func.func @f(%a: i32, %b: i32) { vector.print %a : i32  vector.print %b : i32  return }",
        "func.func @f(%a: i32, %b: i32) { vector.print <<%a|%b>> : i32  vector.print <<%b|%a>> : i32  return }",
        {},
    ),
    "result in a global": (
        """ml_program.global private mutable @g(dense<0> : T) : T
          func.func @f(%t: T) -> T { ml_program.global_store @g = %t : T  return %t : T }""",
        """memref.global "private" @g : M = dense<0>
          func.func @f(%t: M) -> M { %g = memref.get_global @g : M  memref.copy %t, %g : M to M  return <<%t|%g>> : M }""",
        {},
    ),
    "first value of a global": (
        """ml_program.global private mutable @g(dense<7> : T) : T
          func.func @f(%i: index) -> i32 { %g = ml_program.global_load @g : T  %x = tensor.extract %g[%i] : T  return %x : i32 }""",
        """memref.global "private" @g : M = dense<<<7|8>>>
          func.func @f(%i: index) -> i32 { %g = memref.get_global @g : M  %x = memref.load %g[%i] : M  return %x : i32 }""",
        {},
    ),
    "wrap-round": (
        "func.func @f(%a: i8) -> i1 { %one = arith.constant 1 : i8  %b = arith.addi %a, %one : i8  %p = arith.cmpi sgt, %b, %a : i8  return %p : i1 }",
        "func.func @f(%a: i8) -> i1 { %k = arith.constant 127 : i8  %p = arith.cmpi <<ne|sle>>, %a, %k : i8  return %p : i1 }",
        {},
    ),
    "one rare size": (
        "func.func @f(%t: tensor<?xi32>) -> tensor<?xi32> { return %t : tensor<?xi32> }",
        f"""func.func @f(%t: memref<?xi32>) -> memref<?xi32> {{ {C}
          %n = memref.dim %t, %c0 : memref<?xi32>  %e = memref.alloc(%n) : memref<?xi32>
          %k = affine.apply affine_map<(n) -> ((n * 7 + 3) mod 1009 + <<1|0>>)>(%n)  %p = arith.cmpi ne, %k, %c0 : index
          scf.if %p {{ memref.copy %t, %e : memref<?xi32> to memref<?xi32> }}
          return %e : memref<?xi32> }}""",
        {},
    ),
    "init that a later trip reads": (
        f"""func.func @f(%t: T, %n: index) -> T {{ {C}
          %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> T {{
            %b = linalg.add ins(%a, %t : T, T) outs(%a : T) -> T  scf.yield %b : T }}
          return %r : T }}""",
        f"""func.func @f(%t: M, %n: index) -> M {{ {C}  %e = memref.alloc() : M  memref.copy %t, %e : M to M
          scf.for %i = %c0 to %n step %c1 {{ linalg.add ins(%e, <<%t|%e>> : M, M) outs(%e : M) }}
          return %e : M }}""",
        {},
    ),
    "row that an earlier trip wrote": (
        f"""func.func @f(%t: tensor<?xi32>, %n: index, %d: index) -> tensor<?xi32> {{ {C}
          %p = arith.cmpi <<sge|sle>>, %d, %c0 : index  cf.assert %p, "direction"
          %r = scf.for %i = %c1 to %n step %c1 iter_args(%a = %t) -> tensor<?xi32> {{
            %j = arith.addi %i, %d : index  %x = tensor.extract %t[%j] : tensor<?xi32>
            %b = tensor.insert %x into %a[%i] : tensor<?xi32>  scf.yield %b : tensor<?xi32> }}
          return %r : tensor<?xi32> }}""",
        f"""func.func @f(%t: memref<?xi32>, %n: index, %d: index) -> memref<?xi32> {{ {C}
          %p = arith.cmpi <<sge|sle>>, %d, %c0 : index  cf.assert %p, "direction"
          scf.for %i = %c1 to %n step %c1 {{
            %j = arith.addi %i, %d : index  %x = memref.load %t[%j] : memref<?xi32>
            memref.store %x, %t[%i] : memref<?xi32> }}
          return %t : memref<?xi32> }}""",
        {},
    ),
    "ring": (
        f"""func.func @f(%t: T, %u: T, %n: index) -> T {{ {C}
          %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t, %b = %u) -> (T, T) {{
            %c = linalg.add ins(%a, %b : T, T) outs(%a : T) -> T  scf.yield %b, %c : T, T }}
          return %r#1 : T }}""",
        f"""func.func @f(%t: M, %u: M, %n: index) -> M {{ {C}
          %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t, %b = %u) -> (M, M) {{
            linalg.add ins(%a, %b : M, M) outs(%a : M)  scf.yield %b, %a : M, M }}
          return <<%r#1|%u>> : M }}""",
        {},
    ),
    "trips": (
        f"""func.func @f(%t: T, %n: index) -> T {{ {C}
          %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> T {{
            %b = linalg.add ins(%a, %a : T, T) outs(%a : T) -> T  scf.yield %b : T }}
          return %r : T }}""",
        f"""func.func @f(%t: M, %n: index) -> M {{ {C}
          scf.for %i = <<%c0|%c1>> to %n step %c1 {{ linalg.add ins(%t, %t : M, M) outs(%t : M) }}
          return %t : M }}""",
        {},
    ),
    "race on a temporary": (
        f"""func.func @f(%t: T, %v: i32) -> T {{ {C}
          %r = scf.forall (%i) in (4) shared_outs(%o = %t) -> T {{
            %s = tensor.from_elements %v : tensor<1xi32>
            scf.forall.in_parallel {{ tensor.parallel_insert_slice %s into %o[%i] [1] [1] : tensor<1xi32> into T }} }}
          return %r : T }}""",
        f"""func.func @f(%t: M, %v: i32) -> M {{ {C}  %s = memref.alloc() : M
          scf.forall (%i) in (4) {{
            memref.store %v, %s[<<%i|%c0>>] : M  %x = memref.load %s[<<%i|%c0>>] : M  memref.store %x, %t[%i] : M }}
          return %t : M }}""",
        {},
    ),
    "recursive writer": (
        f"""func.func @f(%t: T, %n: index) -> T {{ {C}
          %p = arith.cmpi sgt, %n, %c0 : index
          %r = scf.if %p -> T {{
            %m = arith.subi %n, %c1 : index  %a = func.call @f(%t, %m) : (T, index) -> T
            %b = linalg.add ins(%a, %t : T, T) outs(%a : T) -> T  scf.yield %b : T
          }} else {{ scf.yield %t : T }}
          return %r : T }}""",
        f"""func.func @f(%t: M, %n: index) -> M {{ {C}
          %p = arith.cmpi sgt, %n, %c0 : index
          %r = scf.if %p -> M {{
            %m = arith.subi %n, %c1 : index  %a = func.call @f(%t, %m) : (M, index) -> M
            %e = memref.alloc() : M  linalg.add ins(%a, %t : M, M) outs(<<%e|%a>> : M)  scf.yield <<%e|%a>> : M
          }} else {{ scf.yield %t : M }}
          return %r : M }}""",
        {},
    ),
}


def test_the_search_is_aimed_at_a_function_that_takes_a_vector():
    scatter = """func.func @f(%t: {0}, %at: vector<2xi32>, %on: vector<2xi1>, %v: vector<2xi32>) {{
      %c0 = arith.constant 0 : index
      {1}vector.scatter %t[%c0][%at], %on, %v : {0}, vector<2xi32>, vector<2xi1>, vector<2xi32>{2}
      return }}"""
    source = program(scatter.format("T", "%u = ", " -> T"))
    output = program(scatter.format("memref<4xi32, strided<[?]>>", "", ""))
    assert insitu.prove(source, against=output).verdict == "wrong"


@pytest.mark.parametrize("name", PAIRS)
def test_the_right_output_is_proved(name):
    source, output, options = PAIRS[name]
    proof = insitu.prove(version(source, 1), insitu.Options(**options), against=version(output, 1))
    assert (proof.verdict, proof.message, proof.functions) == ("proved", "", ("f",))


@pytest.mark.parametrize("name", PAIRS)
def test_the_wrong_output_gets_an_input_that_shows_it(name):
    source, output, options = PAIRS[name]
    source, output, options = version(source, 2), version(output, 2), insitu.Options(**options)
    assert insitu.prove(source, options, against=output, search=False).verdict == "undecided"
    proof = insitu.prove(source, options, against=output)
    assert proof.verdict == "wrong"
    if proof.next_arguments is None:
        found = insitu.verify(source, options, against=output, inputs=list(proof.arguments))
        assert found.verdict == "wrong"
