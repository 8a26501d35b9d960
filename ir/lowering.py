"""Others' passes that come before bufferization: from StableHLO or TOSA to linalg, and fusion."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from insitu.ir.attributes import Attribute
from insitu.ir.errors import InputError
from insitu.ir.program import Block, Op, Program, is_function
from insitu.ir.writer import run_passes

# Who is to blame, and the passes. IREE's first patterns for StableHLO do not look through calls.
_STABLEHLO = "IREE's lowering of StableHLO", "inline,iree-stablehlo-input-transformation-pipeline"
_TOSA = "IREE's lowering of TOSA", "iree-tosa-input-transformation-pipeline"
_FUSION = "MLIR's elementwise fusion", "linalg-fuse-elementwise-ops"
_LOWERINGS = {"stablehlo": _STABLEHLO, "chlo": _STABLEHLO, "vhlo": _STABLEHLO, "tosa": _TOSA}
_KEEPER = "insitu.keep"
LOWERED_DIALECTS = frozenset(_LOWERINGS)


def lower(program: Program) -> Program:
    """The program without StableHLO and TOSA. One that has neither is returned as it is."""
    dialects = {op.dialect for op in program.module.walk()}
    needed = dict.fromkeys(found for name, found in _LOWERINGS.items() if name in dialects)
    if not needed:
        return program
    lowered = program
    for who, pipeline in needed:
        lowered = _run(lowered, who, pipeline)
    return replace(lowered, module=_with_donation(lowered.module, program.module))


def fuse(program: Program) -> Program:
    """A program is fused once, so that all who ask for it see the same ops."""
    if program.is_fused:
        return program
    fused = _run(replace(program, module=_with_inits_kept(program.module)), *_FUSION)
    return replace(fused, module=_without_keepers(fused.module), is_fused=True)


def _with_inits_kept(op: Op) -> Op:
    """The pass empties each init that a body does not use, even one written only in part."""
    keepers = []
    if op.name == "linalg.generic" and op.results and op.indexing_maps:
        count = len(op.results)
        used = {value for inner in op.walk() for value in inner.operands}
        inits = zip(op.body.arguments[-count:], op.indexing_maps.value[-count:], strict=True)
        at_risk = (init for init, map_ in inits if init not in used and not map_.is_permutation)
        keepers = [Op(_KEEPER, (init,), location=op.location) for init in at_risk]
    return _with_blocks(op, lambda ops: (*keepers, *map(_with_inits_kept, ops)))


def _without_keepers(op: Op) -> Op:
    return _with_blocks(op, lambda ops: (_without_keepers(o) for o in ops if o.name != _KEEPER))


def _with_blocks(op: Op, change: Callable[[tuple[Op, ...]], Iterable[Op]]) -> Op:
    regions = (tuple(Block(b.arguments, tuple(change(b.ops))) for b in r) for r in op.regions)
    return replace(op, regions=tuple(regions)) if op.regions else op


def _run(program: Program, who: str, pipeline: str) -> Program:
    try:
        return run_passes(program, pipeline)
    except InputError as error:
        raise InputError(error.location, f"{who} failed: {error.cause}", error.notes) from None


def _with_donation(lowered: Op, original: Op) -> Op:
    """IREE keeps a donation that names a result, and drops all else that is said of arguments."""
    if is_function(lowered):
        return _with_argument_attributes(lowered, original)
    if lowered.name != "builtin.module":
        return lowered
    originals = {op.get("sym_name"): op for op in original.body.ops}
    ops = (_with_donation(op, originals.get(op.get("sym_name"), op)) for op in lowered.body.ops)
    return replace(lowered, regions=((Block((), tuple(ops)),),))


def _with_argument_attributes(function: Op, original: Op) -> Op:
    if "arg_attrs" not in original.attributes:
        return function
    before = [each.entries for each in original.attributes["arg_attrs"].elements]
    if len(before) != len(function.get("function_type").inputs):
        return function
    kept = function.attributes.get("arg_attrs")
    after = [each.entries for each in kept.elements] if kept else [{} for _ in before]
    for old, new in zip(before, after, strict=True):
        if "jax.buffer_donor" in old and old["jax.buffer_donor"].value:
            new["bufferization.writable"] = Attribute("true", True)
        new.update({name: old[name] for name in old if name.startswith("bufferization.")})
    attributes = Attribute.array(map(Attribute.dictionary, after))
    return replace(function, attributes=function.attributes.set("arg_attrs", attributes))
