"""One drawn program, run by XLA and by insitu."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import jax
import numpy as np

import insitu
from benchmarks.lowering.draft import Array, Draft
from benchmarks.lowering.families import FAMILIES

# Without excess precision, XLA rounds wherever the program says so.
_XLA_OPTIONS: dict[str, bool | int] = {"xla_allow_excess_precision": False}
# These halve the time that it takes to compile. The older emitters that they choose reduce a NaN
# to infinity where no mantissa is left, so a difference counts only if it stays without them.
_QUICK_OPTIONS = _XLA_OPTIONS | {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
_TOLERANCES = {"bfloat16": 2e-2, "float16": 4e-3, "float32": 1e-4, "complex64": 1e-4}
Verdict = tuple[str, str]  # and the reason, if it is a failure


class Trial:
    def __init__(self, seed: int) -> None:
        self._draft = draft = Draft(seed)
        with jax.enable_x64(True):
            for _ in range(draft.dice.randint(1, 3)):
                draft.dice.choice(FAMILIES)(draft)
            jitted = jax.jit(draft.function, keep_unused=True)
            self._lowered = jitted.lower(*draft.arguments)
        self.text = self._lowered.as_text()
        self._inputs = [_signless(argument) for argument in draft.arguments]
        self._options = insitu.Options(
            lower=True,
            fuse=draft.chance(0.3),
            dealloc=draft.chance(0.5),
            donate_arguments=draft.chance(0.3),
        )

    @cached_property
    def _source(self) -> insitu.Program:
        return insitu.parse(self.text, "drawn.mlir")

    @cached_property
    def _output(self) -> insitu.Program:
        return insitu.bufferize(self._source, self._options).program

    def interpreted(self) -> Verdict:
        try:
            output = self._output
        except insitu.InputError as error:
            return "refused", str(error)
        try:
            results = insitu.run(output, inputs=self._inputs).results
        except insitu.InputError as error:
            return "wrong", str(error)
        why = self._difference(results, _QUICK_OPTIONS) and self._difference(results, _XLA_OPTIONS)
        return ("wrong" if why else "right"), why

    def _difference(self, results: Sequence[Array], options: dict[str, bool | int]) -> str:
        with jax.enable_x64(True):
            expected = self._lowered.compile(options)(*self._draft.arguments)
        rows = zip(self._draft.results, results, expected, strict=True)
        for at, (result, ours, theirs) in enumerate(rows):
            if not _agree(ours, _signless(np.asarray(theirs)), result.is_exact):
                return f"result {at} is {ours.tolist()}, and XLA's {theirs.tolist()}"
        return ""

    def native(self) -> Verdict:
        """Native code against the interpreter, which `interpreted` holds against XLA."""
        found = insitu.verify(
            self._source, self._options, against=self._output, inputs=self._inputs, native=True
        )
        return found.verdict, found.message

    def proved(self) -> Verdict:
        proof = insitu.prove(self._source, self._options, against=self._output, search=False)
        return proof.verdict, proof.message


def _signless(array: Array) -> Array:
    return array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array


def _agree(ours: Array, theirs: Array, is_exact: bool) -> bool:
    if np.ma.is_masked(ours) or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if theirs.dtype.kind in "bi":
        return np.array_equal(ours, theirs)
    tolerance = 0 if is_exact else _TOLERANCES.get(theirs.dtype.name, 1e-9)
    wide = complex if theirs.dtype.kind == "c" else float
    with np.errstate(all="ignore"):
        ours, theirs = np.ma.getdata(ours).astype(wide), theirs.astype(wide)
        return np.allclose(ours, theirs, rtol=tolerance, atol=10 * tolerance, equal_nan=True)
