"""Check a function on drawn inputs, and shrink the first that goes wrong."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from random import Random
from typing import Any, Protocol, TypeVar

from insitu.verify.outcome import Example, Outcome

# Work is counted in the interpreter's steps and not in seconds, so that a verdict can be repeated.
STEPS_PER_INPUT = 500_000
_STEPS_PER_BOUNDARY = 20_000
_USUAL_STEPS = 100_000
_MOST_STEPS = 2_000_000
_LEAST_EXAMPLES = 4
_TRIES_PER_EXAMPLE = 5  # many drawn inputs are outside a program's domain
_MOST_SIMPLER = 8  # options that are tried in place of one that was picked

Option = TypeVar("Option")


class _Enough(Exception):
    """Ends the search."""


class Picks:
    """The choices that make one input. An earlier option is a simpler one."""

    def __init__(self, given: Sequence[int] = (), random: Random | None = None) -> None:
        self._given, self._random = iter(given), random
        self.made: list[int] = []

    def __call__(self, options: Sequence[Option]) -> Option:
        at = self._random.randrange(len(options)) if self._random else next(self._given, 0)
        self.made.append(min(at, len(options) - 1))
        return options[self.made[-1]]


class Check(Protocol):
    def __call__(
        self, arguments: Sequence[Any], *, then: Sequence[Any] | None, max_steps: int
    ) -> Outcome: ...


Calls = tuple[Sequence[Any], Sequence[Any] | None]  # the arguments of a call and of the next


@dataclass
class _Search:
    check: Check
    wanted: int
    left: float  # of the steps for the whole search
    tried: dict[int, Example] = field(default_factory=dict)
    steps: int = 0
    decided: int = 0
    has_failed: bool = False

    def fails(self, calls: Calls, max_steps: int = STEPS_PER_INPUT) -> bool:
        arguments, then = calls
        key = _key(calls)
        if key not in self.tried:
            if not self.has_failed and self.has_seen_enough():
                raise _Enough
            outcome = self.check(arguments, then=then, max_steps=max_steps)
            self.steps += outcome.steps
            self.left -= outcome.steps
            self.decided += outcome.verdict != "discarded"
            self.has_failed |= outcome.verdict == "wrong"
            kept = arguments if outcome.verdict != "discarded" else ()
            self.tried[key] = Example(kept, outcome)
        return self.tried[key].outcome.verdict == "wrong"

    def has_seen_enough(self) -> bool:
        allowed = _USUAL_STEPS if self.decided >= _LEAST_EXAMPLES else _MOST_STEPS
        return self.decided >= self.wanted or self.steps > allowed or self.left <= 0

    def must_stop_shrinking(self) -> bool:
        return self.steps > _MOST_STEPS // 2 or self.left <= 0

    def sweep(self, inputs: Iterator[Sequence[Any]], twice: bool) -> list[Example]:
        """Check inputs as they come, with steps of their own, up to one that goes wrong."""
        longest = max((x.outcome.steps for x in self.tried.values()), default=0)
        self.steps, previous = 0, None
        for arguments in inputs:
            # A constant may be a count of trips that would take all the steps there are.
            if self.fails((arguments, previous), _STEPS_PER_BOUNDARY + 2 * longest):
                return [x for x in self.tried.values() if x.outcome.verdict == "wrong"]
            previous = arguments if twice else None
        return []


def search(
    draw: Callable[[Picks], list[Any]],
    check: Check,
    examples: int,
    seed: int,
    *,
    boundaries: Callable[[], Iterator[Sequence[Any]]] = lambda: iter(()),
    twice: bool = False,
    steps: float = math.inf,
) -> list[Example]:
    """Each different input that was checked, in order. A wrong one comes last.

    Inputs are drawn, and shrunk if wrong. Up to half are left to the `boundaries`, and last drawn
    ones make up for any of those that have no result. With `twice`, two calls get an input each.
    No further input is begun once they have taken `steps` in all.
    """
    calls = partial(_calls, draw, twice)
    state = _Search(check, examples - sum(1 for _ in islice(boundaries(), examples // 2)), steps)
    failures = _drawn(state, calls, examples, Random(seed))
    if not failures:
        spent, state.wanted = state.steps, examples
        with suppress(_Enough):
            failures = state.sweep(islice(boundaries(), _TRIES_PER_EXAMPLE * examples), twice)
        state.steps = spent
    if not failures and not state.has_seen_enough():
        failures = _drawn(state, calls, examples, Random(f"{seed} again"))
    return [x for x in state.tried.values() if x.outcome.verdict != "wrong"] + failures


def _calls(draw: Callable[[Picks], list[Any]], twice: bool, picks: Picks) -> Calls:
    return draw(picks), draw(picks) if twice else None


def _drawn(
    state: _Search, calls: Callable[[Picks], Calls], examples: int, random: Random
) -> list[Example]:
    """The simplest input comes first."""
    with suppress(_Enough):
        for number in range(_TRIES_PER_EXAMPLE * examples):
            picks = Picks(random=random if number else None)
            if state.fails(calls(picks)):
                return [state.tried[_key(calls(Picks(_shrunk(state, calls, picks.made))))]]
    return []


def _shrunk(state: _Search, calls: Callable[[Picks], Calls], made: list[int]) -> list[int]:
    """Picks that still go wrong, and of which none can be an earlier option."""
    at, has_shrunk = 0, False
    while at < len(made):
        for simpler in range(min(made[at], _MOST_SIMPLER)):
            picks = Picks([*made[:at], simpler, *made[at + 1 :]])
            if not state.must_stop_shrinking() and state.fails(calls(picks)):
                made, has_shrunk = picks.made, True
                break
        at += 1
    return _shrunk(state, calls, made) if has_shrunk else made


def _key(calls: Calls) -> int:
    arguments, then = calls
    return hash(tuple((x.shape, x.tobytes()) for x in (*arguments, *(then or ()))))
