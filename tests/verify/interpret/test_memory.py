"""Storage is written only where that is allowed, used only while it lives, and freed once."""

import pytest
from faulting import HALF, assert_caught_at_its_op

FAULTS = {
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
}  # fmt: skip


@pytest.mark.parametrize(("cause", "body"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_caught_at_its_op(cause, body):
    assert_caught_at_its_op(cause, body)
