"""How far a machine's math library may move a result, by rounding its functions differently."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from insitu.ir import Op
from insitu.verify.faults import Stop
from insitu.verify.interpret.calls import Call, Passed, call
from insitu.verify.interpret.machine import Machine
from insitu.verify.interpret.values import Array, Data, precision_of

_TRIALS = 3
_MARGIN = 16  # so few trials only sample the error
_EXACT = ("absf", "ceil", "floor", "trunc", "round", "roundeven", "copysign", "clampf", "sqrt")


def reruns(original: Call, passed: Sequence[Passed]) -> list[Call]:
    """The call again, with each inexact function off by a unit in the last place."""
    arguments = [Passed(x.data, may_free=True) for x in passed[: len(original.arguments)]]
    done = []
    for seed in range(_TRIALS):
        with suppress(Stop):
            done.append(call(_Nudging(original.machine, seed), original.function, arguments))
    return done


def slack(expected: Mapping[str, Data], others: Sequence[Mapping[str, Data]]) -> dict[str, float]:
    """For each value, the error that rounding explains."""
    return {
        name: _MARGIN * max((_distance(data, other[name]) for other in others), default=0)
        for name, data in expected.items()
    }


def _distance(left: Data, right: Data) -> float:
    if not _is_inexact(left.values) or left.shape != right.shape:
        return 0
    with np.errstate(all="ignore"):
        gaps = np.asarray(np.abs(left.values.astype(complex) - right.values.astype(complex)))
    return float(gaps[np.isfinite(gaps) & ~left.mask].max(initial=0))


def _is_inexact(values: Array) -> bool:
    return values.dtype.kind not in "biu" and values.dtype.names is None


class _Nudging(Machine):
    def __init__(self, like: Machine, seed: int) -> None:
        super().__init__(like.symbols, like.meanings)
        self._random = np.random.default_rng(seed)

    def execute(self, op: Op) -> None:
        super().execute(op)
        is_function = op.dialect in ("math", "complex") and op.name.partition(".")[2] not in _EXACT
        if is_function or op.name == "linalg.softmax":
            self.values.update({value: self._nudged(self.values[value]) for value in op.results})

    def _nudged(self, data: Any) -> Any:
        if not isinstance(data, Data) or not _is_inexact(data.values):
            return data
        dtype = data.values.dtype
        factors = 1 + precision_of(dtype) * self._random.choice((-1, 1), data.shape)
        wide = data.values.astype(complex if dtype.kind == "c" else float)
        return Data(np.asarray(wide * factors).astype(dtype), data.undefined)
