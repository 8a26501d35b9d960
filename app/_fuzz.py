"""`insitu fuzz`: test a bufferizer on drawn programs, or find where a greedy strategy loses."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import insitu
from insitu._files import write_files
from insitu._fuzz_gap import Loss, loss_of
from insitu._fuzz_tool import Misuse
from insitu._fuzz_trial import DIED, OUTPUT_NAME, Subject
from insitu._fuzz_workers import Workers
from insitu.ir import InputError, Location, parse
from insitu.rules.options import STRATEGIES, Options
from insitu.verify.campaign import Finding, Progress, Tally, campaign
from insitu.verify.climb import Climb
from insitu.verify.inputs import encode_arguments
from insitu.verify.strategies import Example, programs
from insitu.verify.strategies.draft import Switches

_DEFAULTS = Options()
_GAP_OPS = 15


@dataclass(frozen=True, slots=True)
class Failure:
    """A shrunk program on which the bufferizer goes wrong."""

    example: Example
    message: str  # located diagnostics, or insitu's traceback
    output: str  # what the bufferizer made of it, if anything
    arguments: Sequence[Any] | None  # on which the two differ, if it came to a run
    path: Path | None = None  # where it was saved


@dataclass(frozen=True, slots=True)
class Gap:
    """A shrunk program, and the bytes that each plan for it copies."""

    example: Example
    greedy: int
    optimal: int


@dataclass(frozen=True, slots=True)
class Fuzzed:
    """Each figure counts programs."""

    seed: int
    examples: int
    verdicts: Mapping[str, int]  # right, failed, refused and undecided
    reasons: Mapping[str, str]  # the first message under `refused` and `undecided`
    with_copies: int
    with_tensors: int  # whose output still has ops on tensors
    ops: Mapping[str, int]
    hazards: Mapping[str, int]
    moves: Mapping[str, int]
    failures: tuple[Failure, ...] = ()
    gap: Gap | None = None


def fuzz(
    options: Options = _DEFAULTS,
    *,
    examples: int = 1000,
    seed: int = 0,
    tool: str | None = None,
    find_gap: str | None = None,
    jobs: int = 1,
    keep_going: bool = False,
    constant: bool = False,
    max_ops: int | None = None,
    one_shot: bool = False,
    save_to: str | os.PathLike[str] | None = None,
    progress: Callable[[str, int], object] = lambda doing, done: None,
) -> Fuzzed:
    """Check insitu, or the shell command `tool`, on programs drawn from the seed.

    It stops at the first failure, or with `keep_going` shrinks one of each kind, and saves them
    in the folder `save_to`. With `find_gap`, it searches for the program on which that strategy
    loses most instead. Raises ValueError for bad arguments, and InputError if a file is at fault.
    """
    _require_sense(options, examples, tool, find_gap, jobs)
    try:
        drawn = programs(constant=constant, max_ops=max_ops, one_shot=one_shot)
    except ValueError as error:
        raise Misuse(str(error).replace("_", "-")) from None
    if tool is None:
        insitu.bufferize(parse("module {}"), options)  # a bad rule file is no program's fault
    tally = Tally()
    if find_gap is not None:
        with Workers(partial(loss_of, find_gap, options), jobs, Loss(DIED)) as measure:
            climb = Climb(measure, Switches(True, one_shot), max_ops or _GAP_OPS, seed)
            failed, gap = _widest_gap(climb, tally, examples, progress)
        failures = [_saved(_failure(each, each.trial.message), save_to) for each in failed]
        return _summary(seed, tally, (), failures, gap)

    subject = Subject(options, tool)
    with Workers(subject, jobs, DIED) as judge:
        found = campaign(drawn, judge, tally, examples=examples, seed=seed, progress=progress)
        failures = [
            _saved(_failure(each, subject.confirmed(each.example, each.trial)), save_to)
            for each in islice(found, None if keep_going else 1)
        ]
    return _summary(seed, tally, options.moves if tool is None else (), failures, None)


def _require_sense(
    options: Options, examples: int, tool: str | None, find_gap: str | None, jobs: int
) -> None:
    greedy = [strategy for strategy in STRATEGIES if strategy != "optimal"]
    if examples < 1 or jobs < 1:
        raise Misuse(f"{'examples' if examples < 1 else 'jobs'} must be one or more")
    if tool is not None and find_gap is not None:
        raise Misuse("tool and find-gap exclude each other")
    if tool is not None and "{}" not in tool:
        raise Misuse("the tool's command needs {} where the program's file goes")
    if find_gap is not None and find_gap not in greedy:
        raise Misuse(f"cannot find a gap for '{find_gap}': choose from {', '.join(greedy)}")
    if options.test_analysis_only:
        raise Misuse("test-analysis-only leaves no buffer program to check")


def _widest_gap(
    climb: Climb[Loss], tally: Tally, examples: int, progress: Progress
) -> tuple[list[Finding], Gap | None]:
    """Also the first program of each kind that makes insitu crash."""
    failed = []
    for example, loss in climb.explore(examples):
        tally.add(example, loss.trial)
        if loss.trial.verdict == "failed" and tally.kinds[loss.trial.kind] == 1:
            failed.append(Finding(example, loss.trial))
        progress("searching", tally.verdicts.total())
    progress("shrinking", tally.verdicts.total())
    example, loss = climb.shrunk()
    return failed, Gap(example, loss.greedy, loss.optimal) if loss.greedy > loss.optimal else None


def _failure(found: Finding, message: str) -> Failure:
    return Failure(found.example, message, found.trial.output, found.trial.arguments)


def _saved(failure: Failure, folder: str | os.PathLike[str] | None) -> Failure:
    if folder is None:
        return failure
    example = failure.example
    stem = Path(folder, hashlib.sha256(example.text.encode()).hexdigest()[:10])
    source, inputs, output = (f"{stem}.{suffix}" for suffix in ("mlir", "json", "out"))
    arguments = example.inputs[0] if failure.arguments is None else failure.arguments
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        where = Location(os.fspath(folder))
        raise InputError(where, f"cannot make the folder: {error.strerror}") from None
    texts = {source: example.text, inputs: encode_arguments(arguments)}
    write_files({**texts, output: failure.output})
    message = failure.message.replace(example.program.name, source).replace(OUTPUT_NAME, output)
    return replace(failure, message=message, path=Path(source))


def _summary(
    seed: int, tally: Tally, moves: Sequence[str], failures: Sequence[Failure], gap: Gap | None
) -> Fuzzed:
    messages = tally.first_messages
    return Fuzzed(
        seed,
        tally.verdicts.total(),
        {name: tally.verdicts[name] for name in ("right", "failed", "refused", "undecided")},
        {name: messages[name] for name in ("refused", "undecided") if name in messages},
        tally.with_copies,
        tally.with_tensors,
        dict(tally.ops),
        dict(tally.hazards),
        {move: tally.moves[move] for move in moves},
        tuple(failures),
        gap,
    )
