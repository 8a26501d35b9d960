"""What a caller can see after a call, and the first place where two calls differ in it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from insitu.verify.interpret.buffers import Buffer
from insitu.verify.interpret.calls import Call
from insitu.verify.interpret.inputs import masked, to_json
from insitu.verify.interpret.values import Array, Data, Sizes, precision_of, spell
from insitu.verify.obligations import materialized_arguments

Visible = dict[str, Data | Buffer]  # by a name such as `result 0`


@dataclass(frozen=True, slots=True)
class Difference:
    name: str
    index: Sizes | None  # None where more than an element differs
    cause: str


def visible(call: Call, results: Sequence[Data | Buffer], other: Call) -> Visible:
    """The results, memref arguments, globals and printed values that both calls can be held to."""
    found: Visible = {f"result {at}": result for at, result in enumerate(results)}
    original = other if call.machine.is_bufferized else call
    found |= {f"argument {at}": call.arguments[at] for at in original.buffers}
    found |= _materialized(original, other if call is original else call, call is original)
    machines = (call.machine, other.machine)
    touched = {machine.symbols.names[op] for machine in machines for op in machine.globals}
    for name in sorted(touched):
        if all(name in machine.symbols.ops for machine in machines):
            found[f"global @{name}"] = call.global_(name)
    found |= {f"printed value {at}": value for at, value in enumerate(call.machine.printed)}
    return found


def _materialized(original: Call, bufferized: Call, wanted: bool) -> Visible:
    """The tensor arguments in which a value was materialized: as `wanted`, or as they are."""
    ran = original.machine.materialized
    if not ran or not bufferized.machine.is_bufferized or bufferized.machine.materialized:
        return {}  # an op that is left on tensors has no buffer to write yet
    positions = materialized_arguments(original.machine.symbols, original.function)
    return {
        f"argument {positions[op]}": data if wanted else bufferized.arguments[positions[op]]
        for op, data in ran.items()
        if op in positions and positions[op] in bufferized.buffers  # a tensor is only a value
    }


def first_difference(
    expected: Mapping[str, Data],
    actual: Mapping[str, Data],
    slack: Mapping[str, float] | None = None,
) -> Difference | None:
    """`slack` is for a native run: by name, how far its rounding may have moved a float."""
    for name, wanted in expected.items():
        if name not in actual:
            return Difference(name, None, f"{name} is missing")
        got = actual[name]
        if got.shape != wanted.shape:
            cause = f"{name} has shape {spell(got.shape)}, and should have {spell(wanted.shape)}"
            return Difference(name, None, cause)
        wrong = mismatches(wanted, got, None if slack is None else slack.get(name, 0))
        if wrong.any():
            index = tuple(np.argwhere(wrong)[0].tolist())
            place = f"{name} at {list(index)}" if index else name
            cause = f"{place} is {_shown(got, index)}, and should be {_shown(wanted, index)}"
            tally = f" ({wrong.sum()} of {wrong.size} elements differ)" if wrong.sum() > 1 else ""
            return Difference(name, index, cause + tally)
    extra = next((name for name in actual if name not in expected), None)
    return None if extra is None else Difference(extra, None, f"{extra} should not be there")


def mismatches(wanted: Data, got: Data, slack: float | None = None) -> Array:
    """An undefined element may become anything, and a defined one may not become undefined."""
    left, right = np.asarray(wanted.values), np.asarray(got.values)
    if left.dtype.names:
        left, right = left["lanes"], right["lanes"]
    with np.errstate(all="ignore"):
        same = np.asarray(left == right)
        if not same.all() and left.dtype.kind not in "biu":
            same = _close(left, right, slack)
    in_every_lane = same.all(axis=tuple(range(len(wanted.shape), same.ndim)))
    return np.asarray(~wanted.mask & (got.mask | ~in_every_lane))


def _close(wanted: Array, got: Array, slack: float | None) -> Array:
    """Folding may round differently. A machine's math library also does, and that adds up."""
    precision = precision_of(wanted.dtype)
    left, right = wanted.astype(complex), got.astype(complex)
    if slack is None:
        return np.asarray(np.isclose(right, left, min(8 * precision, 1e-6), 0, equal_nan=True))
    relative = min(1000 * precision, 0.02)
    absolute = slack + relative / 10 * np.abs(left[np.isfinite(left)]).max(initial=0)
    return np.asarray(np.isclose(right, left, relative, absolute, equal_nan=True))


def _shown(data: Data, index: Sizes) -> str:
    element = data.moved(lambda array: np.asarray(np.asarray(array)[index]))
    return "undefined" if element.mask else json.dumps(to_json(masked(element))).replace('"', "")
