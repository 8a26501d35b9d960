"""From TOSA to linalg, by MLIR's own passes."""

from __future__ import annotations

from dataclasses import replace

from insitu.ir.errors import InputError
from insitu.ir.front_ends.passes import run
from insitu.ir.program import Program

_PURPOSE = "the lowering of TOSA"
# The bindings have the passes for convolutions and control flow only as part of this pipeline.
_PIPELINE = "iree-tosa-input-transformation-pipeline"
# What the pipeline runs after it has validated the program, and then the scaling that it leaves.
_REST = (
    "func.func(tosa-to-linalg,iree-tosa-convert-i48-to-i64,"
    "tosa-to-arith{include-apply-rescale=true},tosa-to-tensor,"
    "iree-tosa-strip-signedness,canonicalize)"
)


def lower_tosa(program: Program) -> Program:
    program = run(program, _PIPELINE, _PURPOSE, may_stop=_is_about_the_target)
    program = run(program, _REST, _PURPOSE)
    module = program.module
    for op in module.walk():
        if op.dialect == "tosa":
            raise InputError(op.location, f"cannot lower '{op.name}': MLIR has no lowering for it")
    attributes = module.attributes.discard("tosa.target_env")
    return replace(program, module=replace(module, attributes=attributes))


def _is_about_the_target(message: str) -> bool:
    """Levels, profiles and extensions say what hardware must take, and not what an op means."""
    return any(
        words in message for words in ("failed level check", "requires extension", "requires [")
    )
