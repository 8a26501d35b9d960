"""Put many drawn programs before a judge, and shrink those that fail."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, Literal
from zlib import crc32

from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from insitu.verify.strategies.example import Example, size_of
from insitu.verify.strategies.pruning import pruned

# The programs of a batch depend only on the seed, so a short campaign is the start of a long one.
_BATCH = 250


@dataclass(frozen=True, slots=True)
class Trial:
    """What became of one program."""

    verdict: Literal["right", "failed", "refused", "undecided"]
    message: str = ""
    kind: str = ""  # of failure: the shrinker keeps to it
    output: str = ""  # the bufferized program that failed
    arguments: Sequence[Any] | None = None  # on which it did
    copies: bool = False
    has_tensors: bool = False
    moves: frozenset[str] = frozenset()
    then: Sequence[Any] | None = None  # the arguments of a second call, if only that failed
    proof: str = ""  # the prover's verdict, if it was asked
    doubt: str = ""  # what it could not show


@dataclass(frozen=True, slots=True)
class Finding:
    example: Example
    trial: Trial


@dataclass(slots=True)
class Tally:
    """Each figure counts programs."""

    verdicts: Counter[str] = field(default_factory=Counter)
    ops: Counter[str] = field(default_factory=Counter)
    hazards: Counter[str] = field(default_factory=Counter)
    moves: Counter[str] = field(default_factory=Counter)
    proofs: Counter[str] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    first_messages: dict[str, str] = field(default_factory=dict)  # by verdict
    with_copies: int = 0
    with_tensors: int = 0

    def add(self, example: Example, trial: Trial) -> None:
        self.verdicts[trial.verdict] += 1
        self.ops.update(set(example.ops))
        self.hazards.update(example.hazards)
        self.moves.update(trial.moves)
        self.first_messages.setdefault(trial.verdict, trial.message)
        if trial.proof:
            self.proofs[trial.proof] += 1
        if trial.doubt:
            self.first_messages.setdefault("not proved", trial.doubt)
        self.with_copies += trial.copies
        self.with_tensors += trial.has_tensors
        if trial.verdict == "failed":
            self.kinds[trial.kind] += 1


Judge = Callable[[Sequence[Example]], Iterator[Trial]]  # a trial for each, in order
Progress = Callable[[str, int], object]  # what is being done, and how many programs were tried


def campaign(
    programs: SearchStrategy[Example],
    judge: Judge,
    tally: Tally,
    *,
    examples: int,
    seed: int,
    progress: Progress,
) -> Iterator[Finding]:
    """The first failure of each kind among so many different programs, shrunk."""
    seen: set[int] = set()
    for number in count():
        batch = _Batch(programs, f"{seed}/{number}")
        new = [each for each in batch.draw() if hash(each.text) not in seen][: examples - len(seen)]
        seen.update(hash(each.text) for each in new)
        for example, trial in zip(new, judge(new), strict=True):
            tally.add(example, trial)
            if trial.verdict == "failed" and tally.kinds[trial.kind] == 1:
                progress("shrinking", tally.verdicts.total())
                yield batch.shrink(Finding(example, trial), judge)
            progress("checking", tally.verdicts.total())
        if not new or len(seen) == examples:
            return
        gc.collect()  # which cannot see how much of MLIR's memory a dead program holds


@dataclass(frozen=True, slots=True)
class _Batch:
    """One run of Hypothesis. It is made twice if need be, so that many can judge at once."""

    programs: SearchStrategy[Example]
    seed: str

    def draw(self) -> list[Example]:
        drawn: dict[str, Example] = {}
        self._run(lambda example: not drawn.setdefault(example.text, example))
        return [replace(each, variant=crc32(text.encode())) for text, each in drawn.items()]

    def shrink(self, first: Finding, judge: Judge) -> Finding:
        tried: dict[str, Finding] = {}

        def fails(example: Example) -> bool:
            if not tried and example.text != first.example.text:
                return False
            tried.setdefault(first.example.text, first)
            if example.text not in tried:
                example = replace(example, variant=first.example.variant)
                (trial,) = judge([example])
                tried[example.text] = Finding(example, trial)
            return tried[example.text].trial.kind == first.trial.kind

        self._run(fails)
        tried.setdefault(first.example.text, first)
        # Hypothesis ends at the fewest choices, which need not be the fewest ops.
        best = min(filter(fails, [found.example for found in tried.values()]), key=size_of)
        return tried[pruned(best, fails).text]

    def _run(self, condition: Callable[[Example], bool]) -> None:
        limits = settings(
            max_examples=_BATCH,
            database=None,
            deadline=None,
            derandomize=False,
            phases=(Phase.generate, Phase.shrink),
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        with suppress(NoSuchExample):
            find(self.programs, condition, settings=limits, random=Random(self.seed))


@contextmanager
def without_cache() -> Iterator[None]:
    """Keep Hypothesis from leaving a `.hypothesis` folder in the working directory."""
    with TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)
