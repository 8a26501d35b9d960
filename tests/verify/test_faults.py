"""Each fault is reported at its op, and its nearest lawful neighbour is not."""

import re

import pytest

import insitu
from insitu.ir import InputError, parse

PRELUDE = """memref.global "private" constant @fixed : memref<4xi32> = dense<1>
memref.global "private" @loose : memref<4xi32> = dense<1>
func.func @f(%m: memref<4xi32>, %t: tensor<4xi32>, %g: memref<4xi32, strided<[?], offset: ?>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %minus = arith.constant -1 : index
  %v = arith.constant 7 : i32
  %a = memref.alloc() : memref<4xi32>
  %b = memref.alloc() : memref<4xi32>
"""
HALF = "memref<2xi32, strided<[1], offset: ?>>"

# In each body, `<<faulty|lawful>>` is the only difference, and `// !` marks the op at fault.
FAULTS = {
    "load past the end": ("out of bounds: index 4", "%x = memref.load %m[<<%c4|%c3>>] : memref<4xi32> // !"),
    "store before the start": ("out of bounds: index -1", "memref.store %v, %m[<<%minus|%c0>>] : memref<4xi32> // !"),
    "extract": ("out of bounds", "%x = tensor.extract %t[<<%c4|%c3>>] : tensor<4xi32> // !"),
    "insert": ("out of bounds", "%x = tensor.insert %v into %t[<<%c4|%c3>>] : tensor<4xi32> // !"),
    "slice": ("out of bounds", "%x = tensor.extract_slice %t[<<%c3|%c2>>] [2] [1] : tensor<4xi32> to tensor<2xi32> // !"),
    "subview": ("out of bounds", f"%x = memref.subview %m[<<%c3|%c2>>] [2] [1] : memref<4xi32> to {HALF} // !"),
    "past a view, within its storage": ("out of bounds", f"""
        %s = memref.subview %m[%c0] [2] [1] : memref<4xi32> to {HALF}
        %x = memref.load %s[<<%c2|%c1>>] : {HALF} // !"""),
    "reinterpreted": ("past its storage", f"""
        %s = memref.reinterpret_cast %m to offset: [<<%c3|%c2>>], sizes: [2], strides: [1] : memref<4xi32> to {HALF}
        %x = memref.load %s[%c1] : {HALF} // !"""),
    "strides ignored": ("between the elements", f"""
        %base, %offset, %size, %stride = memref.extract_strided_metadata %g : memref<4xi32, strided<[?], offset: ?>> -> memref<i32>, index, index, index
        %s = memref.reinterpret_cast %base to offset: [%offset], sizes: [2], strides: [1] : memref<i32> to {HALF}
        %x = memref.load %s[<<%c1|%c0>>] : {HALF} // !"""),
    "vector marked in bounds": ("out of bounds", "%x = vector.transfer_read %m[%c2], %v {in_bounds = [<<true|false>>]} : memref<4xi32>, vector<4xi32> // !"),
    "view of too few bytes": ("bytes 4 to 20", """
        %bytes = memref.alloc() : memref<16xi8>
        %x = memref.view %bytes[<<%c4|%c0>>][] : memref<16xi8> to memref<4xi32> // !"""),
    "misaligned view": ("misaligned", """
        %bytes = memref.alloc() : memref<32xi8>
        %x = memref.view %bytes[<<%c2|%c4>>][] : memref<32xi8> to memref<4xi32> // !"""),
    "store to a constant": ("write to read-only storage: a constant", """
        %k = memref.get_global <<@fixed|@loose>> : memref<4xi32>
        memref.store %v, %k[%c0] : memref<4xi32> // !"""),
    "fill of a constant": ("read-only", """
        %k = memref.get_global <<@fixed|@loose>> : memref<4xi32>
        linalg.fill ins(%v : i32) outs(%k : memref<4xi32>) // !"""),
    "store to a borrowed tensor": ("read-only", """
        %k = bufferization.to_buffer %t <<read_only|>> : tensor<4xi32> to memref<4xi32>
        memref.store %v, %k[%c0] : memref<4xi32> // !"""),
    "read after free": ("use after free", """
        memref.dealloc <<%a|%b>> : memref<4xi32>
        memref.copy %a, %m : memref<4xi32> to memref<4xi32> // !"""),
    "write after free, through a view": ("use after free", f"""
        %s = memref.subview %a[%c0] [2] [1] : memref<4xi32> to {HALF}
        memref.dealloc <<%a|%b>> : memref<4xi32>
        memref.store %v, %s[%c0] : {HALF} // !"""),
    "read after realloc": ("use after free", """
        %r = memref.realloc <<%a|%b>> : memref<4xi32> to memref<8xi32>
        %x = memref.load %a[%c0] : memref<4xi32> // !"""),
    "read after a stack frame": ("its stack frame ended", """
        %s = memref.alloca_scope -> memref<4xi32> {
          %k = memref.<<alloca|alloc>>() : memref<4xi32>
          memref.alloca_scope.return %k : memref<4xi32>
        }
        %x = memref.load %s[%c0] : memref<4xi32> // !"""),
    "double free": ("double free", """
        memref.dealloc <<%a|%b>> : memref<4xi32>
        memref.dealloc %a : memref<4xi32> // !"""),
    "double free by ownership": ("double free", """
        %owned = arith.constant <<true|false>>
        memref.dealloc %a : memref<4xi32>
        bufferization.dealloc (%a : memref<4xi32>) if (%owned) // !"""),
    "free of the stack": ("frees a buffer on the stack", """
        %k = memref.<<alloca|alloc>>() : memref<4xi32>
        memref.dealloc %k : memref<4xi32> // !"""),
    "free of a global": ("frees a global", """
        %k = memref.get_global @loose : memref<4xi32>
        memref.dealloc <<%k|%a>> : memref<4xi32> // !"""),
    **{
        f"overlapping {name} beside {lawful}": ("copy between views that overlap", f"""
        %low = memref.subview %m[%c0] [2] [1] : memref<4xi32> to {HALF}
        %high = memref.subview %m[<<%c1|{lawful}>>] [2] [1] : memref<4xi32> to {HALF}
        {copy} // !""")
        for lawful in ("%c0", "%c2")
        for name, copy in {
            "memref.copy": f"memref.copy %low, %high : {HALF} to {HALF}",
            "linalg.copy": f"linalg.copy ins(%low : {HALF}) outs(%high : {HALF})",
        }.items()
    },
    "copy of another size": ("shapes 4 and 3 differ", """
        %k = memref.alloc(<<%c3|%c4>>) : memref<?xi32>
        memref.copy %m, %k : memref<4xi32> to memref<?xi32> // !"""),
    "two writers": ("race: iteration 1 writes an element that another one wrote", """
        scf.forall (%i) in (4) {
          memref.store %v, %m[<<%c0|%i>>] : memref<4xi32> // !
        }"""),
    "a reader after a writer": ("race: iteration 1 reads an element that another one wrote", """
        scf.forall (%i) in (4) {
          %x = memref.load <<%m|%a>>[%c0] : memref<4xi32> // !
          memref.store %v, %m[%i] : memref<4xi32>
        }"""),
    "a writer after a reader": ("race: iteration 3 writes an element that another one read", """
        scf.parallel (%i) = (%c0) to (%c4) step (%c1) {
          %x = memref.load %m[<<%c3|%i>>] : memref<4xi32>
          memref.store %v, %m[%i] : memref<4xi32> // !
        }"""),
    "a shared temporary": ("race", """
        scf.forall (%i) in (2) {
          %own = memref.alloc() : memref<4xi32>
          scf.forall (%j) in (4) {
            memref.store %v, <<%a|%own>>[%j] : memref<4xi32> // !
          }
        }"""),
    "a free within a parallel loop": ("race: iteration 1 writes an element that another one read", """
        scf.forall (%i) in (2) {
          %last = arith.cmpi eq, %i, %c1 : index
          %x = memref.load %a[%c0] : memref<4xi32>
          scf.if %last {
            memref.dealloc <<%a|%b>> : memref<4xi32> // !
          }
        }"""),
    "tiles that overlap": ("race", """
        %one = tensor.splat %v : tensor<1xi32>
        %r = scf.forall (%i) in (4) shared_outs(%s = %t) -> tensor<4xi32> {
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %one into %s[<<%c0|%i>>] [1] [1] : tensor<1xi32> into tensor<4xi32> // !
          }
        }"""),
    "a cast that lies": ("is not a memref<4xi32>", """
        %k = memref.cast %m : memref<4xi32> to memref<4xi32, strided<[?], offset: ?>>
        %x = memref.cast <<%g|%k>> : memref<4xi32, strided<[?], offset: ?>> to memref<4xi32> // !"""),
    "a collapse of rows with gaps": ("not contiguous", """
        %k = memref.alloc() : memref<2x3xi32>
        %s = memref.subview %k[0, 0] [2, <<%c2|%c3>>] [1, 1] : memref<2x3xi32> to memref<2x?xi32, strided<[3, 1]>>
        %x = memref.collapse_shape %s [[0, 1]] : memref<2x?xi32, strided<[3, 1]>> into memref<?xi32, strided<[?]>> // !"""),
    "an undefined index": ("an index is undefined", """
        %x = memref.load <<%a|%m>>[%c0] : memref<4xi32>
        %i = arith.index_cast %x : i32 to index
        %y = memref.load %m[%i] : memref<4xi32> // !"""),
    "an undefined condition": ("the condition is undefined", """
        %x = memref.load <<%a|%m>>[%c0] : memref<4xi32>
        %c = arith.cmpi eq, %x, %v : i32
        scf.if %c {} // !"""),
    "division by zero": ("division by zero", "%x = arith.divui %c1, <<%c0|%c1>> : index // !"),
    "a step of zero": ("step is 0", "scf.for %i = %c0 to %c4 step <<%c0|%c1>> {} // !"),
    "a negative size": ("a size is negative", "%x = tensor.empty(<<%minus|%c0>>) : tensor<?xi32> // !"),
    "an assertion": ("assertion failed: no", """
        %c = arith.constant <<false|true>>
        cf.assert %c, "no" // !"""),
}  # fmt: skip


@pytest.mark.parametrize(("cause", "body"), FAULTS.values(), ids=FAULTS)
def test_fault_is_caught_at_its_op(cause, body):
    text = f"{PRELUDE}{body}\n  return\n}}"
    faulty, lawful = (parse(re.sub(r"<<(.*?)\|(.*?)>>", side, text)) for side in (r"\1", r"\2"))
    inputs = [[1, 2, 3, 4]] * 3
    assert insitu.run(lawful, inputs=inputs).results == []
    with pytest.raises(InputError, match=cause) as caught:
        insitu.run(faulty, inputs=inputs)
    assert caught.value.location.line == text[: text.index("// !")].count("\n") + 1
