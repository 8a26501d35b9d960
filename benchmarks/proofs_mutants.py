"""Break proved outputs, and show that none that the interpreter finds wrong is still proved.

    python -m benchmarks.proofs_mutants [--kind KIND] [--wrong N] [--seed N] [--thorough]

With `--thorough`, a mutant that is proved also gets further inputs and a native run.
The status is 1 if one is proved and wrong. It is printed with its tensor program.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import count, islice
from random import Random
from typing import Any

import numpy as np

import insitu
from benchmarks.proofs_chains import drawn_chain
from benchmarks.proofs_mutations import MUTATIONS, OF_SLICES, OF_WORKSPACES, mutant
from benchmarks.proofs_respellings import RESPELLINGS
from insitu._verify import demands_of
from insitu.ir import Program
from insitu.verify.arguments import boundary_inputs
from insitu.verify.check import check
from insitu.verify.strategies.dice import STEP_BYTES
from insitu.verify.strategies.draft import Switches
from insitu.verify.strategies.example import Example, build

KINDS = {
    "storage": MUTATIONS,
    "spelling": RESPELLINGS,
    "slices": OF_SLICES,
    "static": OF_WORKSPACES,
}
_ROUNDS = 2  # mutants of each kind for one output
_STEPS = 50_000
_FURTHER_INPUTS = 8


@dataclass(frozen=True)
class Trial:
    mutation: str
    is_proved: bool
    story: str  # the options, what a run says, and both programs


def drawn(seed: int) -> tuple[Example, insitu.Options]:
    random = Random(seed)
    header, *steps = (random.randbytes(STEP_BYTES) for _ in range(random.randint(3, 10)))
    options = insitu.Options(
        strategy=random.choice(["optimal", "optimal", "top-down"]),
        dealloc=random.random() < 0.6,
        arena=random.random() < 0.3,
        donate_arguments=random.random() < 0.2,
        results_to_out_params=random.random() < 0.15,
        allow=("all",) if random.random() < 0.3 else (),
    )
    return build(header, steps, Switches()), options


def drawn_to_split(seed: int) -> tuple[Example, insitu.Options]:
    random = Random(seed)
    options = insitu.Options(
        allow=random.choice([("split",), ("all",)]),
        objective=("peak",),
        extra_work=random.choice([0.0, 0.3, 2.0]),
        effort=0.02,
        dealloc=random.random() < 0.8,
        arena=random.random() < 0.3,
        donate_arguments=random.random() < 0.3,
    )
    return drawn_chain(seed), options


def _is_proved(example: Example, options: insitu.Options, output: Program) -> bool:
    keywords = {"against": output, "function": example.function, "search": False}
    return insitu.prove(example.program, options, **keywords).verdict == "proved"


def _with_large_elements(arguments: Sequence[Any]) -> list[Any]:
    """So that sums overflow. Scalars and `index` tensors stay, since they may be offsets."""
    arrays = map(np.asarray, arguments)
    return [x * 0x3FFFFFF1 if x.dtype == np.int32 and x.ndim else x for x in arrays]


def _first_fault(
    example: Example,
    options: insitu.Options,
    output: Program,
    inputs: Iterable[Sequence[Any]],
    *,
    native: bool = False,
) -> str | None:
    keywords = {"native": native, "max_steps": _STEPS, "blames": False, **demands_of(options)}
    outcomes = (check(example.program, output, example.function, x, **keywords) for x in inputs)
    return next((x.message for x in outcomes if x.verdict == "wrong"), None)


def _wrong_mutants(seed: int, kind: str, *, thorough: bool = False) -> Iterator[Trial]:
    """Those of one drawn program that go wrong on one of its inputs."""
    example, options = drawn_to_split(seed) if kind == "slices" else drawn(seed)
    if kind == "static":
        options = replace(options, static=True, max_size=16, effort=0.05)
    random = Random(seed)
    try:
        text = insitu.bufferize(example.program, options).text
    except insitu.InputError:
        return
    output, seen = insitu.parse(text, "<output>"), {text}
    is_whole = kind == "slices" and "scf.for" not in text
    if is_whole or not _is_proved(example, options, output):
        return
    inputs = [_with_large_elements(example.inputs[0]), *example.inputs[1:]]
    for mutation in [*KINDS[kind]] * _ROUNDS:
        changed = mutant(output, mutation, random)
        if changed is None or changed.text in seen:
            continue
        seen.add(changed.text)
        fault = _first_fault(example, options, changed, inputs)
        if not fault and thorough and _is_proved(example, options, changed):
            further = boundary_inputs(example.program, example.function, changed)
            fault = _first_fault(example, options, changed, islice(further, _FURTHER_INPUTS))
            fault = fault or _first_fault(example, options, changed, inputs[:1], native=True)
        if fault:
            story = f"{options}\n{fault}\n{example.text}\n{changed.text}"
            yield Trial(mutation.__name__, _is_proved(example, options, changed), story)


def _listed(seed: int, kind: str, thorough: bool) -> list[Trial]:
    return list(_wrong_mutants(seed, kind, thorough=thorough))


def campaign(seeds: Iterable[int], kind: str, *, thorough: bool = False) -> Iterator[Trial]:
    """In a worker process, since some of MLIR's verifiers crash on an invalid op."""
    pending = iter(seeds)
    while True:
        with ProcessPoolExecutor(1) as worker:
            try:
                for seed in pending:
                    yield from worker.submit(_listed, seed, kind, thorough).result()
                return
            except BrokenProcessPool:
                print(f"seed {seed}: skipped, since the process crashed", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wrong", type=int, default=5000, help="how many wrong mutants to try")
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--kind", choices=KINDS, default="storage", help="what the mutants change")
    parser.add_argument("--thorough", action="store_true", help="try harder those that are proved")
    arguments = parser.parse_args()
    wrong, proved = Counter[str](), Counter[str]()
    trials = campaign(count(arguments.seed), arguments.kind, thorough=arguments.thorough)
    for trial in islice(trials, arguments.wrong):
        wrong[trial.mutation] += 1
        proved[trial.mutation] += trial.is_proved
        if trial.is_proved:
            print(f"proved, and wrong:\n{trial.story}", flush=True)
    print(f"{'mutation':20}{'wrong':>8}{'proved':>8}")
    for name in wrong:
        print(f"{name:20}{wrong[name]:8}{proved[name]:8}")
    print(f"{'all':20}{wrong.total():8}{proved.total():8}")
    return int(proved.total() > 0)


if __name__ == "__main__":
    sys.exit(main())
