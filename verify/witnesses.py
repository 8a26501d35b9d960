"""Look for an input that goes wrong: first where the proof failed, and then anywhere."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from insitu.ir import Program
from insitu.verify.arguments import arguments, boundary_inputs
from insitu.verify.check import check
from insitu.verify.faults import Undecided
from insitu.verify.interpret.dialects.arith import wrapped
from insitu.verify.interpret.meanings import Meaning
from insitu.verify.interpret.values import declared_shape, dtype_for, element_of
from insitu.verify.obligations import Demands
from insitu.verify.outcome import Example, Outcome
from insitu.verify.prove import Gap
from insitu.verify.search import search
from insitu.verify.symbols import symbols_of

_EXAMPLES = 100
_STEPS = 300_000  # a few seconds. `verify` is there for a longer search
_MOST_ELEMENTS = 2**24


def witness(
    source: Program, output: Program, gap: Gap, demands: Demands, meanings: Mapping[str, Meaning]
) -> Example | None:
    name = gap.function
    keywords: dict[str, Any] = {"extensions": meanings, **asdict(demands)}
    on_input: Callable[..., Outcome] = partial(check, source, output, name, **keywords)
    steps = _STEPS
    try:
        for given in _aimed(source, gap):
            if (outcome := on_input(given, max_steps=_STEPS)).verdict == "wrong":
                return Example(given, outcome)
            # The suspects may make too many trips, which says nothing of other inputs.
            steps -= outcome.steps if outcome.verdict == "right" else 0
        tried = search(
            arguments(source, name, output),
            on_input,
            _EXAMPLES,
            0,
            boundaries=partial(boundary_inputs, source, name, output),
            twice=symbols_of(output).has_state,
            steps=steps,
        )
    except Undecided:
        return None
    return next((example for example in tried if example.outcome.verdict == "wrong"), None)


def _aimed(source: Program, gap: Gap) -> Iterator[list[Any]]:
    """The suspect sizes and integers, with elements that all differ, and then with small ones."""
    types = [value.type for value in symbols_of(source).ops[gap.function].body.arguments]
    for modulus in (_MOST_ELEMENTS, 2) if gap.suspects else ():
        given, first = [], 1
        for position, type_ in enumerate(types):
            suspect, dtype = gap.suspects.get(position), dtype_for(type_)
            sizes = suspect if isinstance(suspect, tuple) else declared_shape(type_) or ()
            shape = [4 if size is None else size for size in sizes]
            if first + math.prod(shape) > _MOST_ELEMENTS or dtype.names:
                return
            numbers = (first + np.arange(math.prod(shape)).reshape(shape)) % modulus
            first += numbers.size
            if dtype.kind in "biu":
                numbers = np.full(shape, suspect, np.int64) if isinstance(suspect, int) else numbers
                given.append(wrapped(np.asarray(numbers), element_of(type_)))
            else:
                given.append(np.asarray(numbers).astype(dtype))
        yield given
