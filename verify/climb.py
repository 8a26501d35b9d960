"""Search for the drawn program that scores highest, by changing a few choices of the best so far.

Hypothesis's own targeting moves one number at a time, and here a step's choices are one value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Generic, Protocol, TypeVar

from insitu.verify.strategies.dice import STEP_BYTES
from insitu.verify.strategies.draft import Switches
from insitu.verify.strategies.example import Example, build_within, size_of
from insitu.verify.strategies.pruning import pruned

_GENERATION = 50
_PARENTS = 12
_NEW_SHARE = 0.25  # of a generation, the programs that have no parent
_TRIES = 20  # to find a program that was not seen before


class Scored(Protocol):
    @property
    def score(self) -> float: ...


S = TypeVar("S", bound=Scored)


@dataclass(frozen=True, slots=True)
class _Recipe:
    choices: list[bytes]  # the header's, and then each step's
    example: Example


class Climb(Generic[S]):
    def __init__(
        self,
        measure: Callable[[Sequence[Example]], Iterator[S]],
        switches: Switches,
        max_ops: int,
        seed: int,
    ) -> None:
        self._measure, self._switches, self._max_ops = measure, switches, max_ops
        self._random = Random(seed)
        self._results: dict[str, S] = {}  # by the program's text
        self._best: list[_Recipe] = []

    def explore(self, examples: int) -> Iterator[tuple[Example, S]]:
        """Measure so many different programs, or as many as there seem to be."""
        while (left := examples - len(self._results)) and (new := self._breed(left)):
            programs = [recipe.example for recipe in new]
            for example, result in zip(programs, self._measure(programs), strict=True):
                self._results[example.text] = result
                yield example, result
            # One parent for each score, the smallest, since it has the most room to change.
            by_size = sorted([*self._best, *new], key=lambda each: size_of(each.example))
            smallest = {self._score(recipe.example): recipe for recipe in reversed(by_size)}
            self._best = [smallest[score] for score in sorted(smallest, reverse=True)[:_PARENTS]]

    def shrunk(self) -> tuple[Example, S]:
        """The best program, made as small as it can be without a lower score."""
        recipe = self._best[0]
        while simpler := next(self._simpler_recipes(recipe), None):
            recipe = simpler
        least = self._score(recipe.example)
        best = pruned(recipe.example, lambda smaller: self._score(smaller) >= least)
        return best, self._results[best.text]

    def _simpler_recipes(self, recipe: _Recipe) -> Iterator[_Recipe]:
        others = map(self._build, _simpler(recipe.choices))
        return (other for other in others if self._beats(other.example, recipe.example))

    def _beats(self, new: Example, old: Example) -> bool:
        return size_of(new) < size_of(old) and self._score(new) >= self._score(old)

    def _score(self, example: Example) -> float:
        if example.text not in self._results:
            (self._results[example.text],) = self._measure([example])
        return self._results[example.text].score

    def _breed(self, most: int) -> list[_Recipe]:
        new: dict[str, _Recipe] = {}
        for _ in range(_TRIES * _GENERATION):
            if len(new) == min(most, _GENERATION):
                break
            if self._best and self._random.random() > _NEW_SHARE:
                choices = self._mutated(self._random.choice(self._best).choices)
            else:
                choices = [self._step() for _ in range(self._random.randint(3, 10))]
            recipe = self._build(choices)
            if recipe.example.text not in self._results:
                new.setdefault(recipe.example.text, recipe)
        return list(new.values())

    def _mutated(self, choices: list[bytes]) -> list[bytes]:
        random, choices = self._random, list(choices)
        for _ in range(random.choice((1, 1, 2, 3))):
            at, kind = random.randrange(len(choices)), random.randrange(6)
            if kind == 0 and at:
                del choices[at]
            elif kind == 1:
                choices.insert(at + 1, self._step())
            elif kind == 2:
                choices.insert(at + 1, random.choice(random.choice(self._best).choices))
            else:
                choices[at] = _with(choices[at], random.randrange(STEP_BYTES), self._step()[0])
        return choices

    def _step(self) -> bytes:
        return self._random.randbytes(STEP_BYTES)

    def _build(self, choices: list[bytes]) -> _Recipe:
        header, *steps = choices
        example, kept = build_within(self._max_ops, header, steps, self._switches)
        return _Recipe([header, *kept], example)


def _simpler(choices: list[bytes]) -> Iterator[list[bytes]]:
    for at in range(1, len(choices)):
        yield choices[:at] + choices[at + 1 :]
    for at, step in enumerate(choices):
        for position, byte in enumerate(step):
            for lower in (0, byte // 2):
                yield [*choices[:at], _with(step, position, lower), *choices[at + 1 :]]


def _with(step: bytes, position: int, byte: int) -> bytes:
    return step[:position] + bytes([byte]) + step[position + 1 :]
