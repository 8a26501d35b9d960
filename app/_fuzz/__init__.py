"""`insitu fuzz`: test a bufferizer on drawn programs, or find where a contender loses."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import insitu
from insitu._compare.duel import duel_with
from insitu._compare.request import PEERS
from insitu._files import as_program, make_folder, write_files
from insitu._fuzz.gap import Loss, gap_criterion, loss_of
from insitu._fuzz.mixing import DRAWN, left_open
from insitu._fuzz.trial import OUTPUT_NAME, Subject, died
from insitu._fuzz.workers import mapping
from insitu._plugins import load_plugins
from insitu._tool import Misuse
from insitu.ir import parse
from insitu.rules.options import STRATEGIES, Options
from insitu.verify.campaign import Finding, Progress, Tally, campaign
from insitu.verify.climb import Climb
from insitu.verify.interpret.inputs import encode_arguments
from insitu.verify.strategies import Example, programs
from insitu.verify.strategies.draft import Signature, Switches

if TYPE_CHECKING:
    from insitu._sites import Order
    from insitu._strategy import Strategy

_DEFAULTS = Options()
_GAP_OPS = 15
_GAP_SECONDS = 150  # for one contender on one program


@dataclass(frozen=True, slots=True)
class Failure:
    """A shrunk program on which the bufferizer goes wrong."""

    example: Example
    message: str  # located diagnostics, or insitu's traceback
    output: str  # what the bufferizer made of it, if anything
    arguments: Sequence[Any] | None  # on which the two differ, if it came to a run
    path: Path | None = None  # where it was saved
    options: Options = _DEFAULTS  # that it was bufferized and checked with
    next_arguments: Sequence[Any] | None = None  # of a second call, if only that shows it


@dataclass(frozen=True, slots=True)
class Gap:
    """A shrunk program, and what the contender and the optimum cost on it."""

    example: Example
    greedy: float  # the contender
    optimal: float
    criterion: str = "copied"


@dataclass(frozen=True, slots=True)
class Fuzzed:
    """Each figure counts programs."""

    seed: int
    examples: int
    verdicts: Mapping[str, int]  # right, failed, refused and undecided
    reasons: Mapping[str, str]  # the first message under `refused`, `undecided`, `not proved`
    with_copies: int
    with_tensors: int  # whose output still has ops on tensors
    ops: Mapping[str, int]
    hazards: Mapping[str, int]
    moves: Mapping[str, int]
    failures: tuple[Failure, ...] = ()
    gap: Gap | None = None
    proofs: Mapping[str, int] = field(default_factory=dict)  # proved and undecided


def fuzz(
    options: Options = _DEFAULTS,
    *,
    examples: int = 1000,
    seed: int = 0,
    tool: str | None = None,
    find_gap: str | Order | Strategy | None = None,
    jobs: int = 1,
    keep_going: bool = False,
    constant: bool = False,
    max_ops: int | None = None,
    one_shot: bool = False,
    mixed_options: bool | Collection[str] = False,
    prove: bool = True,
    save_to: str | os.PathLike[str] | None = None,
    progress: Callable[[str, int], object] = lambda doing, done: None,
) -> Fuzzed:
    """Check insitu, or the shell command `tool`, on programs drawn from the seed.

    It stops at the first failure, or with `keep_going` shrinks one of each kind, and saves them
    in the folder `save_to`. With `find_gap`, it searches for the program on which that contender
    loses most instead: a strategy, One-Shot, a command or a function.
    `mixed_options` draws options for each program: those that it names, or
    those that `options` leaves at their defaults. Raises ValueError for bad arguments, and
    InputError if a file is at fault.
    """
    _require_sense(options, examples, tool, find_gap, jobs)
    mixed = tuple(left_open(options) if mixed_options is True else mixed_options or ())
    if unknown := set(mixed) - set(DRAWN):
        raise Misuse(f"cannot draw the option '{min(unknown)}': choose from {', '.join(DRAWN)}")
    if mixed_options and (tool or find_gap):
        raise Misuse(f"mixed-options and {'tool' if tool else 'find-gap'} exclude each other")
    signatures = tuple(Signature(*each) for each in load_plugins(options.plugins).drawn)
    try:
        drawn = programs(
            constant=constant, max_ops=max_ops, one_shot=one_shot, signatures=signatures
        )
    except ValueError as error:
        raise Misuse(str(error).replace("max_ops", "max-ops")) from None
    # A bad filter or rule file is no drawn program's fault.
    empty = as_program(parse("func.func @entry() { return }"), options)
    if tool is None:
        insitu.bufferize(empty, options)
    tally = Tally()
    if find_gap is not None:
        switches = Switches(True, one_shot or find_gap in PEERS, signatures)
        with (
            ThreadPoolExecutor(jobs) as threads,
            duel_with(find_gap, options, _GAP_SECONDS) as duel,
        ):
            measure = partial(threads.map, partial(loss_of, duel))
            climb = Climb[Loss](measure, switches, max_ops or _GAP_OPS, seed)
            failed, gap = _widest_gap(climb, tally, examples, progress)
        gap = gap and replace(gap, criterion=gap_criterion(options))
        failures = [_saved(_failure(each, each.trial.message, options), save_to) for each in failed]
        return _summary(seed, tally, (), failures, gap)

    subject = Subject(options, tool, mixed, prove)
    with mapping(subject, jobs, died) as judge:
        found = campaign(drawn, judge, tally, examples=examples, seed=seed, progress=progress)
        failures = [
            _saved(_failure(each, message, subject.options_for(each.example)), save_to)
            for each in islice(found, None if keep_going else 1)
            for message in [subject.confirmed(each.example, each.trial)]
        ]
    return _summary(seed, tally, options.moves if tool is None else (), failures, None)


def _require_sense(
    options: Options,
    examples: int,
    tool: str | None,
    find_gap: str | Order | Strategy | None,
    jobs: int,
) -> None:
    if examples < 1 or jobs < 1:
        raise Misuse(f"{'examples' if examples < 1 else 'jobs'} must be one or more")
    if tool is not None and find_gap is not None:
        raise Misuse("tool and find-gap exclude each other: give the command to find-gap")
    if tool is not None and "{}" not in tool:
        raise Misuse("the tool's command needs {} where the program's file goes")
    if find_gap == "optimal":
        others = ", ".join((*STRATEGIES[1:], *PEERS))
        raise Misuse(f"cannot find a gap for 'optimal': choose from {others}")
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


def _failure(found: Finding, message: str, options: Options) -> Failure:
    trial = found.trial
    return Failure(found.example, message, trial.output, trial.arguments, None, options, trial.then)


def _saved(failure: Failure, folder: str | os.PathLike[str] | None) -> Failure:
    if folder is None:
        return failure
    example = failure.example
    stem = Path(folder, hashlib.sha256(example.text.encode()).hexdigest()[:10])
    source, inputs, output = (f"{stem}.{suffix}" for suffix in ("mlir", "json", "out"))
    arguments = example.inputs[0] if failure.arguments is None else failure.arguments
    make_folder(os.fspath(folder))
    texts = {source: example.text, inputs: encode_arguments(arguments, failure.next_arguments)}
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
        {
            name: messages[name]
            for name in ("refused", "undecided", "not proved")
            if name in messages
        },
        tally.with_copies,
        tally.with_tensors,
        dict(tally.ops),
        dict(tally.hazards),
        {move: tally.moves[move] for move in moves},
        tuple(failures),
        gap,
        {name: tally.proofs[name] for name in ("proved", "undecided") if tally.proofs},
    )
