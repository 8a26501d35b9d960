"""The kinds of step that make up a drawn program: a file for each dialect, and for each theme."""

from insitu.verify.strategies.steps import (  # noqa: F401
    aliases,
    arith,
    bufferization,
    builtin,
    cf,
    chances,
    combinations,
    func,
    indices,
    layouts,
    linalg,
    linalg_ext,
    ml_program,
    plugged,
    promises,
    scf,
    sizes,
    tasks,
    tensor,
    vector,
)
