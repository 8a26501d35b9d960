"""The kinds of step that make up a drawn program: a file for each dialect, and `chances`."""

from insitu.verify.strategies.steps import (  # noqa: F401
    arith,
    bufferization,
    builtin,
    cf,
    chances,
    func,
    linalg,
    ml_program,
    scf,
    tensor,
    vector,
)
