"""Hold the liberties that trade work for memory against the interpreter, and against brute force.

    python -m benchmarks.fitting limits --count 5000
    python -m benchmarks.fitting splits --count 100

`limits` fuzzes under `--allow all`, each program with a limit below the peak that it has without
one. `splits` plans every combination of the splits that are offered for a short chain. The status
is 1 if an output is wrong or over its limit, or if brute force finds less work.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from random import Random

import insitu
from insitu._fuzz.trial import Subject, crash
from insitu._posing import poser_of
from insitu.analysis.forms.split.choice import Choice, Split, Splitter
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import Block, Program
from insitu.verify.strategies.dice import STEP_BYTES, Dice
from insitu.verify.strategies.draft import Draft, Switches
from insitu.verify.strategies.example import Example, build
from insitu.verify.strategies.steps import layers, training
from insitu.verify.strategies.steps.func import finish_entry
from insitu.verify.strategies.table import slots

_WHOLE = insitu.Options(dealloc=True, keep_arguments=True)


def drawn(seed: int) -> Example:
    """Three in four have a chain of layers or of training, on which there is something to trade."""
    random, switches = Random(seed), Switches(constant=seed % 3 > 0)
    table = slots(switches)
    header, *steps = (random.randbytes(STEP_BYTES) for _ in range(random.randint(1, 5)))
    wanted = (None, layers.layers, layers.layers, training.forward_and_backward)[seed % 4]
    while wanted:
        step = random.randbytes(STEP_BYTES)
        if getattr(table[Dice(step).below(len(table))], "step", None) is wanted:
            steps.insert(random.randint(0, len(steps)), step)
            break
    return build(header, steps, switches)


def under_a_tight_limit(seed: int, effort: float) -> list[str]:
    """What came of it. The lowest peak that was found replaces a limit that cannot be met."""
    example, random = drawn(seed), Random(seed)
    options = insitu.Options(dealloc=True, effort=effort, donate_arguments=random.random() < 0.2)
    try:
        peak = insitu.bufferize(example.program, options).report.cost.peak
    except insitu.InputError:
        return ["refused"]
    options = replace(options, allow=("all",), memory_limit=int(peak * random.uniform(0.5, 0.99)))
    try:
        done = insitu.bufferize(example.program, options)
    except insitu.InputError as error:
        if not (lowest := re.search(r"the lowest peak (?:found )?is ([\d,]+)", str(error))):
            return ["refused"]
        options = replace(options, memory_limit=int(lowest[1].replace(",", "")))
        try:
            done = insitu.bufferize(example.program, options)
        except insitu.InputError:
            return ["refused"]
    trial = Subject(options, None)._checked(example, options, done.text.encode())
    if trial.verdict != "right" or trial.proof != "proved":
        print(f"seed {seed}, limit {options.memory_limit}: {trial.message or trial.doubt}")
    trades = [trade.liberty for trade in done._planned.trades]
    outcomes = [trial.verdict, f"proof: {trial.proof}", *set(trades)]
    for inputs in example.inputs if trial.verdict == "right" else ():
        ran = insitu.run(done.program, inputs=inputs, function=example.function)
        if ran.counts.peak > (options.memory_limit or 0):
            print(f"seed {seed}: {ran.counts.peak} is over the limit of {options.memory_limit}")
            return [*outcomes, "failed"]
    return outcomes


def short_chain(seed: int, count: int = 2) -> Program:
    random = Random(seed)
    d = Draft(Dice(random.randbytes(STEP_BYTES)), iter(()), Switches(constant=True))
    d.dice, d.pairs = Dice(random.randbytes(200)), False
    layers.chain(d, count, rows=6)
    d.dice = Dice(bytes(STEP_BYTES))  # so that it returns only the last tensor
    finish_entry(d)
    return insitu.parse(d.text())


def _every_choice(splitter: Splitter, block: Block, end: int) -> Iterator[tuple[Split, ...]]:
    if end < 0:
        yield ()
        return
    yield from _every_choice(splitter, block, end - 1)
    for chain in splitter.chains_to(block, end):
        for way in splitter.ways_of(block, chain):
            for width in chain.widths:
                split = Split(block, way, width, chain.extra_work(width))
                yield from ((*x, split) for x in _every_choice(splitter, block, chain.start - 1))


def least_work_by_peak(program: Program, most_plans: int) -> dict[int, int] | None:
    """The peaks at which the least work falls, each with that work. None if there are too many."""
    splitter = Splitter(poser_of(program, _WHOLE).graph(program, Stopwatch()))
    block = program.module.body.ops[-1].body
    choices = [Choice(each, 0) for each in _every_choice(splitter, block, len(block.ops) - 1)]
    if len(choices) > most_plans:
        return None
    lowest = replace(_WHOLE, objective=("peak",))
    found = [
        (insitu.bufferize(splitter.apply(each).program, lowest).report.cost.peak, each.work)
        for each in choices
    ]
    front: dict[int, int] = {}
    for peak, work in sorted(found):
        if all(work < other for other in front.values()):
            front[peak] = work
    return front


def extra_work(program: Program, limit: int) -> int | None:
    try:
        done = insitu.bufferize(program, replace(_WHOLE, allow=("split",), memory_limit=limit))
    except insitu.InputError:
        return None
    return sum(trade.work for trade in done._planned.trades)


def against_brute_force(seed: int, most_plans: int) -> list[str]:
    program, outcomes = short_chain(seed), []
    front = least_work_by_peak(program, most_plans)
    for limit in sorted({peak - less for peak in front or () for less in (0, 1)} - {-1}):
        least = min((w for peak, w in (front or {}).items() if peak <= limit), default=None)
        if (found := extra_work(program, limit)) != least:
            print(f"seed {seed}, limit {limit}: {found}, and brute force {least}", flush=True)
        outcomes.append("equal" if found == least else "failed")
    return outcomes or ["too many plans"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fitting", description=__doc__)
    parser.add_argument("check", choices=("limits", "splits"))
    parser.add_argument("--count", type=int, default=100, help="programs to draw")
    parser.add_argument("--seed", type=int, default=0, help="the number of the first")
    parser.add_argument("--effort", type=float, default=0.02, help="under `limits`")
    parser.add_argument("--plans", type=int, default=1000, help="the most for one chain")
    given, outcomes = parser.parse_args(), Counter[str]()
    for seed in range(given.seed, given.seed + given.count):
        try:
            if given.check == "limits":
                outcomes.update(under_a_tight_limit(seed, given.effort))
            else:
                outcomes.update(against_brute_force(seed, given.plans))
        except Exception as error:
            print(f"seed {seed}: {crash(error).kind}: {error}")
            outcomes["failed"] += 1
    print(", ".join(f"{count:,} {name}" for name, count in sorted(outcomes.items())))
    return int(outcomes["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
