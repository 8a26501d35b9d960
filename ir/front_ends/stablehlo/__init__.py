"""From StableHLO to linalg, tensor, scf and arith, with a file for each family of ops.

Each op gets the meaning that StableHLO's specification gives it, and where that is open, the one
that XLA gives it on a CPU. IREE's lowering is not used: it assumes indices in range, sorts without
ties, and signed integers.
"""

from __future__ import annotations

from msgspec.structs import replace
from pyrsistent import pmap

from insitu.ir.front_ends.passes import run
from insitu.ir.front_ends.stablehlo import (  # noqa: F401 (each registers its ops)
    control,
    custom_calls,
    elementwise,
    fft,
    indexing,
    layout,
    products,
    random_bits,
    reductions,
    sizes,
    sorting,
    triangular,
)
from insitu.ir.front_ends.stablehlo.lowering import Lowering
from insitu.ir.front_ends.stablehlo.prepare import PURPOSE, prepared
from insitu.ir.program import Program


def lower_stablehlo(program: Program) -> Program:
    program = prepared(program)
    module = Lowering().carry_over(program.module)
    kept = {name: x for name, x in module.attributes.items() if not name.startswith("mhlo.")}
    lowered = replace(program, module=replace(module, attributes=pmap(kept)))
    # This folds the arithmetic on sizes and indices, and drops what no op came to use.
    return run(lowered, "canonicalize", PURPOSE)
