"""What static code cannot hold is a located error."""

import pytest

from support import refusal

M = "memref<4xi32>"
CASES = {
    "the recursion of @entry": """func.func @entry(%a: T) -> T {
      %r = call @entry(%a) : (T) -> T
      return %r : T }""",
    "has no out-parameter for it": f"""func.func @entry() -> {M} {{
      %m = memref.alloc() : {M}
      return %m : {M} }}""",
    "cannot tell its size from the arguments": """func.func @entry(%a: tensor<i8>) -> tensor<?xi8> {
      %x = tensor.extract %a[] : tensor<i8>
      %n = arith.index_castui %x : i8 to index
      %r = tensor.splat %x[%n] : tensor<?xi8>
      return %r : tensor<?xi8> }""",
    "'memref.store' may keep it": f"""func.func @entry(%cell: memref<{M}>) {{
      %m = memref.alloc() : {M}
      memref.store %m, %cell[] : memref<{M}>
      return }}""",
    "a function without a body may keep it": f"""func.func private @keep({M})
    func.func @entry() {{
      %m = memref.alloc() : {M}
      call @keep(%m) : ({M}) -> ()
      return }}""",
    "only sometimes this buffer": f"""func.func @entry(%c: i1, %a: {M}) {{
      %m = memref.alloc() : {M}
      %s = arith.select %c, %m, %a : {M}
      memref.dealloc %s : {M}
      return }}""",
    "'memref.realloc' needs a heap": f"""func.func @entry(%a: {M}) -> memref<8xi32> {{
      %m = memref.realloc %a : {M} to memref<8xi32>
      return %m : memref<8xi32> }}""",
    "cannot have the layout": """func.func @entry() {
      %m = memref.alloc() : memref<4xi32, strided<[2]>>
      return }""",
    "each iteration needs its own": f"""func.func @entry(%n: index) {{
      scf.forall (%i) in (%n) {{ %m = memref.alloc() : {M} }}
      return }}""",
    "made within 'linalg.map'": f"""func.func @entry(%a: {M}) {{
      linalg.map outs(%a : {M}) (%x: i32) {{ %m = memref.alloc() : {M} linalg.yield %x : i32 }}
      return }}""",
    "its address is taken": f"""func.func private @f() {{ %m = memref.alloc() : {M} return }}
    func.func @entry() -> (() -> ()) {{
      %f = func.constant @f : () -> ()
      return %f : () -> () }}""",
}


@pytest.mark.parametrize("cause", CASES)
def test_the_error_names_its_cause(cause):
    assert cause in refusal(CASES[cause], static=True)
