"""From TOSA to linalg, by MLIR's own passes."""

from __future__ import annotations

from msgspec.structs import replace

from insitu.ir.errors import InputError
from insitu.ir.front_ends.passes import run, run_until
from insitu.ir.program import Program

_PURPOSE = "the lowering of TOSA"
# The bindings have the passes for convolutions and control flow only as part of this pipeline.
_PIPELINE = "iree-tosa-input-transformation-pipeline"
# What the pipeline runs after its validation, and the scaling that it would leave behind.
_REST = (
    "func.func(tosa-to-linalg,iree-tosa-convert-i48-to-i64,"
    "tosa-to-arith{include-apply-rescale=true},tosa-to-tensor,"
    "canonicalize,iree-tosa-strip-signedness,canonicalize)"
)
# Its dynamic size fails the validation.
_BRAKE = """func.func @insitu.brake(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = tosa.abs %x : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}"""
# Levels, profiles and extensions say what hardware must take, and not what an op means.
_TARGET_CHECKS = ("failed level check", "requires extension", "requires [", "not profile-aligned")


def lower_tosa(program: Program) -> Program:
    program = run_until(_BRAKE, program, _PIPELINE, _PURPOSE, _TARGET_CHECKS)
    program = run(program, _REST, _PURPOSE)
    module = program.module
    for op in module.walk():
        if op.dialect == "tosa":
            raise InputError(op.location, f"cannot lower '{op.name}': MLIR has no lowering for it")
    attributes = module.attributes.discard("tosa.target_env")
    return replace(program, module=replace(module, attributes=attributes))
