"""The kinds of step, and how often each is drawn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from insitu.verify.strategies.draft import MAX_DEPTH, Draft, Step, Switches

_END_SHARE = 0.22  # of the steps, those that end the innermost open block

S = TypeVar("S", bound=Step)


@dataclass(frozen=True, slots=True)
class _Kind:
    step: Step
    weight: int
    ops: int
    nests: bool
    varies: bool
    one_shot: bool
    plugged: bool

    def __call__(self, d: Draft) -> None:
        if not self.nests or d.place.depth < MAX_DEPTH:
            self.step(d)


_KINDS: list[_Kind] = []


def step(
    weight: int,
    *,
    ops: int = 1,
    nests: bool = False,
    varies: bool = False,
    one_shot: bool = True,
    plugged: bool = False,
) -> Callable[[S], S]:
    """Register a kind of step.

    It takes about `ops` ops, and the shrinker prefers those with fewer. `nests` says that later
    steps go inside it, `varies` that it branches or has sizes or trips that are not constant,
    `one_shot` that One-Shot Bufferize takes it, and `plugged` that it needs the ops of plugins.
    """

    def register(function: S) -> S:
        _KINDS.append(_Kind(function, weight, ops, nests, varies, one_shot, plugged))
        return function

    return register


@cache
def slots(switches: Switches) -> list[Step | None]:
    """Each allowed kind as often as its weight, the simplest first. None ends a block."""
    kinds = [
        kind
        for kind in sorted(_KINDS, key=lambda kind: (kind.ops, -kind.weight, kind.step.__name__))
        if (kind.one_shot or not switches.one_shot) and not (kind.varies and switches.constant)
        if switches.signatures or not kind.plugged
        for _ in range(kind.weight)
    ]
    return [*[None] * round(len(kinds) * _END_SHARE / (1 - _END_SHARE)), *kinds]
