"""What each op means to the prover. Importing a module enters its ops in the run's table."""

from insitu.verify.prove.ops import (
    boundaries,
    calls,
    constants,
    control,
    linalg,
    memref,
    opaque,
    scalars,
    softmax,
    tasks,
    tensor,
    vector,
    views,
)

__all__ = [
    "boundaries",
    "calls",
    "constants",
    "control",
    "linalg",
    "memref",
    "opaque",
    "scalars",
    "softmax",
    "tasks",
    "tensor",
    "vector",
    "views",
]
