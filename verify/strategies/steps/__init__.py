"""The kinds of step that make up a drawn program: a file for each dialect, and for each theme."""

from insitu.verify.strategies.steps import (  # noqa: F401
    arith,
    bufferization,
    builtin,
    cf,
    chances,
    combinations,
    func,
    linalg,
    ml_program,
    plugged,
    scf,
    tensor,
    vector,
)
