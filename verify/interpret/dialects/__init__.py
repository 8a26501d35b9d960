"""What each op means. Importing a module enters its ops in the interpreter's tables."""

from insitu.verify.interpret.dialects import (
    affine,
    arith,
    async_,
    bufferization,
    builtin,
    cf,
    func,
    linalg,
    linalg_ext,
    math,
    memref,
    ml_program,
    scf,
    tensor,
    vector,
)

__all__ = [
    "affine",
    "arith",
    "async_",
    "bufferization",
    "builtin",
    "cf",
    "func",
    "linalg",
    "linalg_ext",
    "math",
    "memref",
    "ml_program",
    "scf",
    "tensor",
    "vector",
]
