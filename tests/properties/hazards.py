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
CALLEES = {"@fill_both": FILLS_BOTH}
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
}  # fmt: skip


def hazard(name):
    result, body = HAZARDS[name]
    callees = "\n".join(text for callee, text in CALLEES.items() if f"{callee}(" in body)
    source = program(f"""{callees} func.func @entry(%t: T, %v: i32) -> ({result}) {{
        %c0 = arith.constant 0 : index {body} }}""")
    return Example(write(source), "entry", ([[10, 20, 30, 40], 7],), frozenset())
