"""IREE's `iree_linalg_ext` and torch-mlir's `tm_tensor`, which define their ops alike.

Each op reads its inputs, and each result is an init, written over. On buffers it is the same op
without results. What an op does to its inits is taken from its lowering to loops.
"""

from __future__ import annotations

from collections.abc import Sequence

from insitu.ir import Op, TensorType
from insitu.rules.model.effects import Effects, Update
from insitu.rules.model.registry import Declared

DIALECTS = ("iree_linalg_ext", "tm_tensor")


def _effects(op: Op, keeps_old: Sequence[bool]) -> Effects:
    inputs = len(op.operands) - len(op.results)
    inits = zip(range(inputs, len(op.operands)), keeps_old, strict=False)
    return Effects(
        reads=range(inputs), results=[Update(operand=at, keeps_old=keeps) for at, keeps in inits]
    )


def _updates(op: Op) -> Effects:
    return _effects(op, [True] * len(op.results))


def _overwrites(op: Op) -> Effects:
    return _effects(op, [False] * len(op.results))


def _scan(op: Op) -> Effects:
    """Only an exclusive scan reads its accumulator, and only the steps after the first write it."""
    source = op.operands[0].type
    shape = source.shape if isinstance(source, TensorType) else None
    steps = (shape[op.get("dimension")] or 0) if shape else 0
    return _effects(op, [False, not op.get("inclusive") or steps < 2])


_SHARED = {
    "attention": _overwrites,
    "scan": _scan,
    "scatter": _updates,
    "sort": _updates,
    "topk": _updates,  # the inits are the best so far
}
MODELS: dict[str, Declared] = {
    "iree_linalg_ext.fft": Declared(_updates),
    "iree_linalg_ext.gather": Declared(_overwrites),
    **{f"{d}.{name}": Declared(effects) for d in DIALECTS for name, effects in _SHARED.items()},
}
