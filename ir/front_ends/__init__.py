"""What comes before bufferization: StableHLO and TOSA are lowered to linalg, and ops are fused."""

from __future__ import annotations

from msgspec.structs import replace

from insitu.ir.program import Program

_STABLEHLO = frozenset({"stablehlo", "chlo", "vhlo"})
LOWERED_DIALECTS = _STABLEHLO | {"tosa"}


def lower(program: Program, *, donate_arguments: bool = False) -> Program:
    """The program without StableHLO and TOSA. One that has neither is returned as it is."""
    dialects = {op.dialect for op in program.module.walk()}
    if "mhlo.num_partitions" in program.module.attributes:  # JAX's, though it may have no op
        dialects.add("stablehlo")
    if not dialects & LOWERED_DIALECTS:
        return program

    from insitu.ir.front_ends.arguments import with_donation_marked
    from insitu.ir.front_ends.stablehlo import lower_stablehlo
    from insitu.ir.front_ends.tosa import lower_tosa

    if dialects & _STABLEHLO:
        program = lower_stablehlo(program)
    if "tosa" in dialects:
        program = lower_tosa(program)
    module = with_donation_marked(program.module, protect=not donate_arguments)
    return replace(program, module=module, is_lowered=True)


def fuse(program: Program) -> Program:
    """A program is fused once, so that all who ask for it see the same ops."""
    if program.is_fused:
        return program

    from insitu.ir.front_ends.fusion import fuse_elementwise

    return replace(fuse_elementwise(program), is_fused=True)
