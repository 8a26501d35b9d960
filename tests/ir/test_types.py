"""The bytes of an element are those that LLVM gives it."""

import pytest

import insitu
from insitu.ir.types import element_bytes
from insitu.ir.writer import parse_type

SIZES = {"i1": 1, "i24": 4, "i129": 32, "i257": 48, "f80": 16, "complex<f64>": 16, "index": 8}
SIZES |= {"vector<8xi1>": 1, "vector<9xi1>": 2, "vector<3x8xi4>": 12, "vector<3xf32>": 16}
SIZES |= {"vector<5xi24>": 16, "memref<4x?xf32>": 56, "memref<*xf32>": 16}


@pytest.mark.parametrize("text", SIZES)
def test_the_size_of_an_element(text):
    assert element_bytes(parse_type(text, insitu.parse("module {}"))) == SIZES[text]
