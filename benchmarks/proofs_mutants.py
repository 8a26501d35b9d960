"""Break proved outputs, and show that none that the interpreter finds wrong is still proved.

    python -m benchmarks.proofs_mutants [--wrong N] [--seed N]

The status is 1 if one is. It is printed with its tensor program.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from random import Random

import insitu
from benchmarks.proofs_mutations import MUTATIONS, mutant
from insitu._verify import demands_of
from insitu.ir import Program
from insitu.verify.check import check
from insitu.verify.strategies.dice import STEP_BYTES
from insitu.verify.strategies.draft import Switches
from insitu.verify.strategies.example import Example, build

_ROUNDS = 2  # mutants of each kind for one output


@dataclass(frozen=True)
class Trial:
    mutation: str
    example: Example
    options: insitu.Options
    output: Program
    fault: str  # what the interpreter says
    is_proved: bool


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


def _is_proved(example: Example, options: insitu.Options, output: Program) -> bool:
    keywords = {"against": output, "function": example.function, "search": False}
    return insitu.prove(example.program, options, **keywords).verdict == "proved"


def wrong_mutants(seed: int) -> Iterator[Trial]:
    """Those of one drawn program that go wrong on one of its inputs."""
    (example, options), random = drawn(seed), Random(seed)
    try:
        text = insitu.bufferize(example.program, options).text
    except insitu.InputError:
        return
    output, seen = insitu.parse(text, "<output>"), {text}
    if not _is_proved(example, options, output):
        return
    for mutation in MUTATIONS * _ROUNDS:
        changed = mutant(output, mutation, random)
        if changed is None or changed.text in seen:
            continue
        seen.add(changed.text)
        outcomes = (
            check(example.program, changed, example.function, given, **demands_of(options))
            for given in example.inputs
        )
        if fault := next((x.message for x in outcomes if x.verdict == "wrong"), None):
            is_proved = _is_proved(example, options, changed)
            yield Trial(mutation.__name__, example, options, changed, fault, is_proved)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wrong", type=int, default=5000, help="how many wrong mutants to try")
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    arguments = parser.parse_args()
    wrong, proved = Counter[str](), Counter[str]()
    for seed in count(arguments.seed):
        for trial in wrong_mutants(seed):
            wrong[trial.mutation] += 1
            proved[trial.mutation] += trial.is_proved
            if trial.is_proved:
                parts = trial.options, trial.fault, trial.example.text, trial.output.text
                print(f"seed {seed}: proved, and wrong", *parts, sep="\n", flush=True)
        if wrong.total() >= arguments.wrong:
            break
    print(f"{'mutation':20}{'wrong':>8}{'proved':>8}")
    for name in wrong:
        print(f"{name:20}{wrong[name]:8}{proved[name]:8}")
    print(f"{f'seeds to {seed}':20}{wrong.total():8}{proved.total():8}")
    return int(proved.total() > 0)


if __name__ == "__main__":
    sys.exit(main())
