"""An access stays within its view, and a view within its storage and its type."""

import pytest
from faulting import HALF, assert_caught_at_its_op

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
    "copy of another size": ("shapes 4 and 3 differ", """
        %k = memref.alloc(<<%c3|%c4>>) : memref<?xi32>
        memref.copy %m, %k : memref<4xi32> to memref<?xi32> // !"""),
    "a cast that lies": ("is not a memref<4xi32>", """
        %k = memref.cast %m : memref<4xi32> to memref<4xi32, strided<[?], offset: ?>>
        %x = memref.cast <<%g|%k>> : memref<4xi32, strided<[?], offset: ?>> to memref<4xi32> // !"""),
    "a collapse of rows with gaps": ("not contiguous", """
        %k = memref.alloc() : memref<2x3xi32>
        %s = memref.subview %k[0, 0] [2, <<%c2|%c3>>] [1, 1] : memref<2x3xi32> to memref<2x?xi32, strided<[3, 1]>>
        %x = memref.collapse_shape %s [[0, 1]] : memref<2x?xi32, strided<[3, 1]>> into memref<?xi32, strided<[?]>> // !"""),
}  # fmt: skip


@pytest.mark.parametrize(("cause", "body"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_caught_at_its_op(cause, body):
    assert_caught_at_its_op(cause, body)
