"""Run a tensor program and its buffer program on one input, and compare them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from insitu.ir import Op, Program
from insitu.verify.outcome import Outcome

Meaning = Callable[[Op, Sequence[Any]], Sequence[Any]]


def check(
    source: Program,
    bufferized: Program,
    function: str,
    arguments: Sequence[Any],
    *,
    leaks: bool = False,
    native: bool = False,
    donated: bool = False,
    extensions: Mapping[str, Meaning] | None = None,
) -> Outcome:
    """Whether `bufferized` does what `source` does, when `function` gets these arguments.

    An argument is a number, nested lists or a NumPy array, and is never changed. `leaks` demands
    that the function free what it does not return, `native` also runs it through LLVM, and
    `donated` lets it write over any argument that is not marked read-only.

    `verify.inputs` has `encode_arguments(arguments) -> str` and
    `decode_arguments(text, name) -> list` for `{"args": [...]}`, and `verify.arguments` has the
    strategy `arguments(program, function) -> SearchStrategy[list]`.
    """
    raise NotImplementedError
