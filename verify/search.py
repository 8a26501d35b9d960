"""Check a function on inputs that Hypothesis draws, and shrink the first that goes wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from insitu.verify.outcome import Example, Outcome

# Work is counted in the interpreter's steps and not in seconds, so that a verdict can be repeated.
STEPS_PER_INPUT = 500_000
_STEPS_PER_BOUNDARY = 20_000
_USUAL_STEPS = 100_000
_MOST_STEPS = 2_000_000
_LEAST_EXAMPLES = 4
_TRIES_PER_EXAMPLE = 5  # many drawn inputs are outside a program's domain


class _Enough(BaseException):
    """Ends the search. Hypothesis would take an Exception for a failure, and shrink it."""


class Check(Protocol):
    def __call__(
        self, arguments: Sequence[Any], *, then: Sequence[Any] | None, max_steps: int
    ) -> Outcome: ...


Calls = tuple[Sequence[Any], Sequence[Any] | None]  # the arguments of a call and of the next


@dataclass
class _Search:
    check: Check
    wanted: int
    tried: dict[int, Example] = field(default_factory=dict)
    steps: int = 0
    decided: int = 0
    has_failed: bool = False

    def fails(self, calls: Calls, max_steps: int = STEPS_PER_INPUT) -> bool:
        arguments, then = calls
        key = hash(tuple((x.shape, x.tobytes()) for x in (*arguments, *(then or ()))))
        if key not in self.tried:
            if self.has_failed and self.steps > _MOST_STEPS // 2:
                return False
            if not self.has_failed and self.has_seen_enough():
                raise _Enough
            outcome = self.check(arguments, then=then, max_steps=max_steps)
            self.steps += outcome.steps
            self.decided += outcome.verdict != "discarded"
            self.has_failed |= outcome.verdict == "wrong"
            kept = arguments if outcome.verdict != "discarded" else ()
            self.tried[key] = Example(kept, outcome)
        return self.tried[key].outcome.verdict == "wrong"

    def has_seen_enough(self) -> bool:
        allowed = _USUAL_STEPS if self.decided >= _LEAST_EXAMPLES else _MOST_STEPS
        return self.decided >= self.wanted or self.steps > allowed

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
    inputs: SearchStrategy[list[Any]],
    check: Check,
    examples: int,
    seed: int,
    *,
    boundaries: Callable[[], Iterator[Sequence[Any]]] = lambda: iter(()),
    twice: bool = False,
) -> list[Example]:
    """Each different input that was checked, in order. A wrong one comes last.

    Inputs are drawn, and shrunk if wrong. Up to half are left to the `boundaries`, and last drawn
    ones make up for any of those that have no result. With `twice`, two calls get an input each.
    """
    calls = st.tuples(inputs, inputs if twice else st.none())
    state = _Search(check, examples - sum(1 for _ in islice(boundaries(), examples // 2)))
    failures = _drawn(state, calls, examples, Random(seed))
    if not failures:
        steps, state.wanted = state.steps, examples
        with suppress(_Enough):
            failures = state.sweep(islice(boundaries(), _TRIES_PER_EXAMPLE * examples), twice)
        state.steps = steps
    if not failures and not state.has_seen_enough():
        failures = _drawn(state, calls, examples, Random(f"{seed} again"))
    return [x for x in state.tried.values() if x.outcome.verdict != "wrong"] + failures


def _drawn(
    state: _Search, calls: SearchStrategy[Calls], examples: int, random: Random
) -> list[Example]:
    limits = settings(
        max_examples=_TRIES_PER_EXAMPLE * examples,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        suppress_health_check=list(HealthCheck),
    )
    with suppress(NoSuchExample, _Enough), without_cache():
        arguments, then = find(calls, state.fails, settings=limits, random=random)
        return [Example(arguments, state.check(arguments, then=then, max_steps=STEPS_PER_INPUT))]
    return []


@contextmanager
def without_cache() -> Iterator[None]:
    """Keep Hypothesis from leaving a `.hypothesis` folder in the working directory."""
    with TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)
