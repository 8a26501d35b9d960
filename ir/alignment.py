"""The alignments that a program's ops claim of the buffers that they are given."""

from __future__ import annotations

from insitu.ir.program import Op

# On these, `alignment` asks for storage and claims nothing.
_ALLOCATING = ("memref.alloc", "memref.alloca", "memref.global", "memref.realloc")


def claimed_alignment(op: Op) -> int:
    """The strictest that an access, an assumption or a signature relies on, or 1."""
    claims = [op.get("alignment")] if op.name not in _ALLOCATING else []
    if op.name == "func.call" or op.regions:
        for name in ("arg_attrs", "res_attrs"):
            claims += listed_alignments(op, name)
    return max((claim for claim in claims if isinstance(claim, int)), default=1)


def listed_alignments(op: Op, name: str) -> list[int]:
    """What `arg_attrs` or `res_attrs` says of each argument or result, if the op has it."""
    listed = op.get(name)
    rows = listed if isinstance(listed, tuple) else ()
    claims = (row.get("llvm.align") if isinstance(row, dict) else None for row in rows)
    return [claim if isinstance(claim, int) else 1 for claim in claims]
