"""Small programs that each rest on one of the rarer rules."""

from insitu.ir import write
from insitu.verify.strategies import Example
from support import program

FILLS_BOTH = """func.func private @fill_both(%a: T, %b: T, %v: i32, %i: index) -> i32 {
    %w = arith.addi %v, %v : i32
    %f = linalg.fill ins(%v : i32) outs(%a : T) -> T
    %g = linalg.fill ins(%w : i32) outs(%b : T) -> T
    %x = tensor.extract %f[%i] : T
    %y = tensor.extract %g[%i] : T
    %z = arith.subi %x, %y : i32
    return %z : i32 }"""
CALLEES = {
    "@fill_both": FILLS_BOTH,
    "@same": "func.func private @same(%a: H) -> H { return %a : H }",
    "@half": """func.func private @half(%a: T) -> H {
        %h = tensor.extract_slice %a[0] [2] [1] : T to H
        return %h : H }""",
    "@doubled": """func.func private @doubled(%a: T) -> T {
        %d = arith.addi %a, %a : T
        return %d : T }""",
    "@by_way_of": """ml_program.global private mutable @state(dense<[1, 2, 3, 4]> : T) : T
        func.func private @set(%v: i32) {
          %s = tensor.splat %v : T
          ml_program.global_store @state = %s : T
          return }
        func.func private @by_way_of(%a: T, %v: i32) {
          call @set(%v) : (i32) -> ()
          return }""",
}
CONSTANTS = "\n".join(f"%c{number} = arith.constant {number} : index" for number in range(4))
HAZARDS = {
    "a callee writes one tensor twice": ("i32", """
        %e = tensor.empty() : T
        %x = call @fill_both(%e, %e, %v, %c0) : (T, T, i32, index) -> i32
        return %x : i32"""),
    "an updated slice moves within its tensor": ("T", """
        %s = tensor.extract_slice %t[0] [2] [1] : T to H
        %h = tensor.insert %v into %s[%c0] : H
        %u = tensor.insert_slice %h into %t[1] [2] [1] : H into T
        return %u : T"""),
    "one init for two shared outputs": ("T", """
        %e = bufferization.alloc_tensor() : T
        %a, %b = scf.forall (%i) in (2) shared_outs(%x = %e, %y = %e) -> (T, T) {
          %own = affine.apply affine_map<(i) -> (i * 2)>(%i)
          %other = affine.apply affine_map<(i) -> (2 - i * 2)>(%i)
          %s = tensor.extract_slice %x[%other] [2] [1] : T to H
          %f = linalg.fill ins(%v : i32) outs(%s : H) -> H
          %w = tensor.extract %f[%c0] : H
          %sum = arith.addi %w, %v : i32
          %h = tensor.from_elements %sum, %sum : H
          scf.forall.in_parallel { tensor.parallel_insert_slice %h into %y[%own] [2] [1] : H into T }
        }
        return %b : T"""),
    "a view outlives a freed tensor": ("i32", """
        %a = bufferization.alloc_tensor() copy(%t) : T
        %w = tensor.extract %a[%c0] : T
        %s = tensor.extract_slice %a[0] [2] [1] : T to H
        bufferization.dealloc_tensor %a : T
        %f = linalg.fill ins(%w : i32) outs(%s : H) -> H
        %x = tensor.extract %f[%c0] : H
        return %x : i32"""),
    "a constant is updated": ("T", """
        %k = arith.constant dense<[1, 2, 3, 4]> : T
        %u = tensor.insert %v into %k[%c0] : T
        return %u : T"""),
    "parallel iterations fill one tensor": ("T", """
        %e = tensor.empty() : T
        %r = scf.forall (%i) in (2) shared_outs(%o = %e) -> T {
          %at = affine.apply affine_map<(i) -> (i * 2)>(%i)
          %f = linalg.fill ins(%v : i32) outs(%t : T) -> T
          %s = tensor.extract_slice %f[0] [2] [1] : T to H
          scf.forall.in_parallel { tensor.parallel_insert_slice %s into %o[%at] [2] [1] : H into T }
        }
        return %r : T"""),
    "an argument passes a branch and dies": ("T", """
        %no = arith.cmpi ne, %v, %v : i32
        %b = scf.if %no -> T { scf.yield %t : T } else { scf.yield %t : T }
        %e = tensor.empty() : T
        %u = linalg.add ins(%b, %b : T, T) outs(%e : T) -> T
        return %u : T"""),
    "a strided view is collapsed": ("T", """
        %k = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
        %s = tensor.extract_slice %k[0, 0] [2, 2] [1, 1] : tensor<2x3xi32> to tensor<2x2xi32>
        %u = tensor.collapse_shape %s [[0, 1]] : tensor<2x2xi32> into T
        return %u : T"""),
    "blocks in a cycle read what an earlier one wrote over": ("i32", """
        %no = arith.cmpi ne, %v, %v : i32
        cf.br ^write
      ^write:
        %a = tensor.from_elements %v, %v, %v, %v : T
        %w = arith.addi %v, %v : i32
        %u = tensor.insert %w into %a[%c0] : T
        %y = tensor.extract %u[%c0] : T
        cf.br ^between
      ^between:
        cf.br ^read
      ^read:
        %x = tensor.extract %a[%c0] : T
        %z = arith.subi %x, %y : i32
        cf.cond_br %no, ^write, ^end
      ^end:
        return %z : i32"""),
    "an inner loop reads what the outer one writes later": ("i32", """
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%s = %v) -> i32 {
          %q = scf.for %j = %c0 to %c2 step %c1 iter_args(%p = %s) -> i32 {
            %x = tensor.extract %t[%i] : T
            %sum = arith.addi %p, %x : i32
            scf.yield %sum : i32
          }
          %u = tensor.insert %q into %t[%i] : T
          %y = tensor.extract %u[%i] : T
          scf.yield %y : i32
        }
        return %r : i32"""),
    "a reshaped slice is written": ("tensor<2x2xi32>, i32", """
        %w = tensor.concat dim(0) %t, %t : (T, T) -> tensor<8xi32>
        %s = tensor.extract_slice %w[0] [4] [1] : tensor<8xi32> to T
        %e = tensor.expand_shape %s [[0, 1]] output_shape [2, 2] : T into tensor<2x2xi32>
        %u = linalg.fill ins(%v : i32) outs(%e : tensor<2x2xi32>) -> tensor<2x2xi32>
        %x = tensor.extract %w[%c0] : tensor<8xi32>
        return %u, %x : tensor<2x2xi32>, i32"""),
    "a loop carries out a window of its own counter": ("T, i32", """
        %h = tensor.from_elements %v, %v : H
        %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %h) -> H {
          %s = tensor.extract_slice %t[%i] [2] [1] : T to H
          scf.yield %s : H
        }
        %u = tensor.insert %v into %t[%c1] : T
        %x = tensor.extract %r[%c0] : H
        return %u, %x : T, i32"""),
    "a loop carries out a tensor and a window of it": ("i32, i32", """
        %h = tensor.from_elements %v, %v : H
        %r:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %t, %b = %h) -> (T, H) {
          %f = tensor.from_elements %v, %v, %v, %v : T
          %s = tensor.extract_slice %f[%i] [2] [1] : T to H
          scf.yield %f, %s : T, H
        }
        %w = arith.addi %v, %v : i32
        %u = tensor.insert %w into %r#0[%c1] : T
        %x = tensor.extract %r#1[%c0] : H
        %y = tensor.extract %u[%c1] : T
        return %x, %y : i32, i32"""),
    "a window passes to another block": ("T", """
        %any = arith.index_cast %v : i32 to index
        %k = arith.andi %any, %c1 : index
        %s = tensor.extract_slice %t[%k] [2] [1] : T to H
        cf.br ^next(%s : H)
      ^next(%h: H):
        %u = tensor.insert_slice %h into %t[%k] [2] [1] : H into T
        return %u : T"""),
    "both arms leave a slice where it was": ("T", """
        %no = arith.cmpi ne, %v, %v : i32
        %s = tensor.extract_slice %t[0] [2] [1] : T to H
        %h = arith.select %no, %s, %s : H
        %u = tensor.insert_slice %h into %t[0] [2] [1] : H into T
        return %u : T"""),
    "a loop starts with a slice and goes on with another tensor": ("i32", """
        %s = tensor.extract_slice %t[0] [2] [1] : T to H
        %r:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %s, %p = %v) -> (H, i32) {
          %u = tensor.insert_slice %a into %t[0] [2] [1] : H into T
          %x = tensor.extract %u[%c0] : T
          %h = tensor.from_elements %v, %v : H
          scf.yield %h, %x : H, i32
        }
        return %r#1 : i32"""),
    "a callee hands back its argument, which is written": ("H, i32", """
        %a = tensor.extract_slice %t[0] [2] [1] : T to H
        %h = call @same(%a) : (H) -> H
        %u = tensor.insert %v into %h[%c0] : H
        %x = tensor.extract %a[%c0] : H
        return %u, %x : H, i32"""),
    "a callee hands back a slice, which goes where it was": ("T", """
        %s = tensor.extract_slice %t[0] [2] [1] : T to H
        %h = call @same(%s) : (H) -> H
        %u = tensor.insert_slice %h into %t[0] [2] [1] : H into T
        return %u : T"""),
    "a callee hands back half of its argument": ("i32, i32", """
        %h = call @half(%t) : (T) -> H
        %u = tensor.insert %v into %h[%c0] : H
        %x = tensor.extract %t[%c0] : T
        %y = tensor.extract %u[%c0] : H
        return %x, %y : i32, i32"""),
    "a callee could write over an input": ("T", """
        %d = call @doubled(%t) : (T) -> T
        return %d : T"""),
    "a callee's callee stores a global": ("i32", """
        %g = ml_program.global_load @state : T
        call @by_way_of(%t, %v) : (T, i32) -> ()
        %x = tensor.extract %g[%c0] : T
        return %x : i32"""),
    "undefined contents are kept after a write": ("i32, i32", """
        %e = bufferization.alloc_tensor() : T
        %f = linalg.fill ins(%v : i32) outs(%e : T) -> T
        %x = tensor.extract %f[%c1] : T
        %u = tensor.insert %v into %e[%c0] : T
        %y = tensor.extract %u[%c0] : T
        return %x, %y : i32, i32"""),
    "a slice of old contents is only filled": ("i32, H", """
        %u = tensor.insert %v into %t[%c0] : T
        %x = tensor.extract %u[%c0] : T
        %s = tensor.extract_slice %t[0] [2] [1] : T to H
        %f = linalg.fill ins(%v : i32) outs(%s : H) -> H
        return %x, %f : i32, H"""),
    "a parallel loop writes a memref": ("i32", """
        %m = memref.alloca() : memref<4xi32>
        scf.forall (%i) in (1) {
          bufferization.materialize_in_destination %t in writable %m : (T, memref<4xi32>) -> ()
        }
        %x = memref.load %m[%c0] : memref<4xi32>
        return %x : i32"""),
    "one half is written and the other read": ("i32, i32", """
        %low = tensor.extract_slice %t[0] [2] [1] : T to H
        %high = tensor.extract_slice %t[2] [2] [1] : T to H
        %f = linalg.fill ins(%v : i32) outs(%low : H) -> H
        %x = tensor.extract %high[%c0] : H
        %y = tensor.extract %f[%c0] : H
        return %x, %y : i32, i32"""),
    "a reshape is read after its source is written": ("i32, i32", """
        %shape = arith.constant dense<[2, 2]> : tensor<2xindex>
        %r = tensor.reshape %t(%shape) : (T, tensor<2xindex>) -> tensor<2x2xi32>
        %u = tensor.insert %v into %t[%c0] : T
        %x = tensor.extract %r[%c0, %c0] : tensor<2x2xi32>
        %y = tensor.extract %u[%c0] : T
        return %x, %y : i32, i32"""),
    "a block is passed one tensor three times": ("i32, i32", """
        cf.br ^next(%t, %t, %t : T, T, T)
      ^next(%a: T, %b: T, %c: T):
        %u = tensor.insert %v into %a[%c0] : T
        %x = tensor.extract %c[%c0] : T
        %y = tensor.extract %u[%c0] : T
        return %x, %y : i32, i32"""),
    "one init for two shared outputs that nothing writes": ("i32", """
        %a, %b = scf.forall (%i) in (2) shared_outs(%x = %t, %y = %t) -> (T, T) {
          scf.forall.in_parallel { }
        }
        %r = tensor.extract %b[%c0] : T
        return %r : i32"""),
}  # fmt: skip


def hazard(name):
    result, body = HAZARDS[name]
    callees = "\n".join(text for callee, text in CALLEES.items() if f"{callee}(" in body)
    source = program(f"""{callees} func.func @entry(%t: T, %v: i32) -> ({result}) {{
        {CONSTANTS} {body} }}""")
    return Example(write(source), "entry", ([[10, 20, 30, 40], 7],), frozenset())
