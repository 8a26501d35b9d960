"""Check a function on inputs that Hypothesis draws, and shrink the first that goes wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from hypothesis import HealthCheck, Phase, find, settings
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from insitu.verify.outcome import Example, Outcome

# Work is counted in the interpreter's steps and not in seconds, so that a verdict can be repeated.
STEPS_PER_INPUT = 500_000
_USUAL_STEPS = 100_000
_MOST_STEPS = 2_000_000
_LEAST_EXAMPLES = 4
_TRIES_PER_EXAMPLE = 5  # many drawn inputs are outside a program's domain


class _Enough(BaseException):
    """Ends the search. Hypothesis would take an Exception for a failure, and shrink it."""


@dataclass
class _Search:
    check: Callable[[Sequence[Any]], Outcome]
    wanted: int
    tried: dict[int, Example] = field(default_factory=dict)
    steps: int = 0
    decided: int = 0
    has_failed: bool = False

    def fails(self, arguments: Sequence[Any]) -> bool:
        key = hash(tuple((x.shape, x.tobytes()) for x in arguments))
        if key not in self.tried:
            if self.has_failed and self.steps > _MOST_STEPS // 2:
                return False
            if not self.has_failed and self._has_seen_enough():
                raise _Enough
            outcome = self.check(arguments)
            self.steps += outcome.steps
            self.decided += outcome.verdict != "discarded"
            self.has_failed |= outcome.verdict == "wrong"
            kept = arguments if outcome.verdict != "discarded" else ()
            self.tried[key] = Example(kept, outcome)
        return self.tried[key].outcome.verdict == "wrong"

    def _has_seen_enough(self) -> bool:
        allowed = _USUAL_STEPS if self.decided >= _LEAST_EXAMPLES else _MOST_STEPS
        return self.decided >= self.wanted or self.steps > allowed


def search(
    inputs: SearchStrategy[list[Any]],
    check: Callable[[Sequence[Any]], Outcome],
    examples: int,
    seed: int,
) -> list[Example]:
    """Each different input that was checked, in order. A wrong one is shrunk, and comes last."""
    state = _Search(check, examples)
    limits = settings(
        max_examples=_TRIES_PER_EXAMPLE * examples,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        suppress_health_check=list(HealthCheck),
    )
    failures = []
    with suppress(NoSuchExample, _Enough), without_cache():
        smallest = find(inputs, state.fails, settings=limits, random=Random(seed))
        failures.append(Example(smallest, check(smallest)))
    return [x for x in state.tried.values() if x.outcome.verdict != "wrong"] + failures


@contextmanager
def without_cache() -> Iterator[None]:
    """Keep Hypothesis from leaving a `.hypothesis` folder in the working directory."""
    with TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)
