"""Frees the buffers of an output, so that its peak can stand beside any other's."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from insitu._compare.request import on_the_heap
from insitu.analysis.memory import plan_memory
from insitu.ir import InputError, Program, run_passes
from insitu.rewrite.memory import apply_schedule
from insitu.rules.options import Options

_LOWERING = "bufferization-lower-deallocations,cse,canonicalize"
# MLIR's `buffer-deallocation-pipeline`, which the bindings do not know by that name. It frees at
# the end of a block, so a last pass moves each free up to the buffer's last use.
_DEALLOCATION = (
    "expand-realloc{emit-deallocs=false},canonicalize,ownership-based-buffer-deallocation,"
    f"canonicalize,buffer-deallocation-simplification,{_LOWERING},"
    "func.func(optimize-allocation-liveness)"
)
_MAKING = ("memref.alloc", "memref.copy", "bufferization.clone")


def freed_by_insitu(output: Program, options: Options) -> Program:
    """Adds frees after the last uses, and changes nothing else."""
    freeing = replace(on_the_heap(options), dealloc=True, results_owned=False)
    return apply_schedule(output, plan_memory(output, [], freeing))


def freed_foreign(
    source: Program, output: Program, options: Options, *, trusts_mlir: bool
) -> tuple[Program, str]:
    """Another tool's output with its buffers freed, and who freed them, unless it did itself.

    MLIR's pipeline may clone a buffer or allocate lists of pointers. Those bytes are no part of
    the bufferization that is being compared, so insitu's frees then take its place.
    """
    before = _census(output)
    if before["bufferization.dealloc"]:
        return run_passes(output, _LOWERING), ""
    if before["memref.dealloc"] > _census(source)["memref.dealloc"] or not any(
        before[name] for name in ("memref.alloc", "bufferization.clone")
    ):
        return output, ""
    if trusts_mlir:
        with suppress(InputError):
            freed = run_passes(output, _DEALLOCATION)
            after = _census(freed)
            if all(after[name] == before[name] for name in _MAKING):
                return freed, "freed-by-mlir"
    return freed_by_insitu(output, options), "freed-by-insitu"


def _census(program: Program) -> Counter[str]:
    return Counter(op.name for op in program.module.walk())
