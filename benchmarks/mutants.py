"""Break the specification or the fast rules, one rule at a time, and show that the other notices.

    python benchmarks/mutants.py [--drawn N] [PATTERN]

A mutant lacks one rule, or has one rule without one of its negations or proofs. The mutants are
read off the rule files, so a new rule gets its own. The status is 1 if any survives.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from unittest.mock import patch

from clingo import ast

import insitu
from insitu.rules.ground import grounding, specification

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from properties.agreement import Subject
from properties.hazards import HAZARDS, hazard
from properties.subjects import cases, for_programs, some_options
from properties.test_banned_allocations import PLUGIN, PROGRAM

FILES = ("spec", "aliasing", "conflicts")


@dataclass(frozen=True)
class Mutant:
    file: str
    change: str
    text: str  # of the whole file


def is_condition(literal: ast.AST) -> bool:
    """A negation, or a question to a function: what a rule may lack and still be safe."""
    return bool(literal.sign) or "@" in str(literal)


def mutants(file: str) -> Iterator[Mutant]:
    statements: list[ast.AST] = []
    ast.parse_string(grounding.rule_text(file), statements.append)
    rules = [each for each in statements if each.ast_type == ast.ASTType.Rule]
    for at, rule in enumerate(rules):
        place = f"{file}.lp:{rule.location.begin.line}"
        edits: dict[str, list[ast.AST]] = {f"{place}: no {rule.head}": []}
        for condition in filter(is_condition, rule.body):
            rest = [other for other in rule.body if other != condition]
            edits[f"{place}: without {condition}"] = [rule.update(body=rest)]
        for change, edited in edits.items():
            yield Mutant(
                file, change, "\n".join(map(str, [*rules[:at], *edited, *rules[at + 1 :]]))
            )


class Witness:
    """A program with plans on which the two agree, and what each says of them."""

    def __init__(self, name: str, subject: Subject) -> None:
        self.name, self._subject = name, subject
        self._fast = list(subject.fast())
        self._specified = [subject.specified(subject.moves(plan)) for plan in subject.plans]
        if found := subject.disagreement(self._fast, self._specified):
            sys.exit(f"the rules disagree as they are, on {name}: {found}")

    def kills(self, mutant: Mutant) -> bool:
        original = grounding.rule_text

        def rule_text(file: str) -> str:
            return mutant.text if file == mutant.file else original(file)

        known = {"fast": self._fast} if mutant.file == "spec" else {"specified": self._specified}
        with (
            patch.object(grounding, "rule_text", rule_text),
            patch.object(specification, "rule_text", rule_text),
        ):
            return self._subject.disagreement(**known) is not None


def witnesses(drawn: int, scratch: Path) -> Iterator[Witness]:
    for name in HAZARDS:
        for eager in False, True:
            yield Witness(
                name,
                Subject(hazard(name).program, insitu.Options(), Random(0), count=32, eager=eager),
            )
    (plugin := scratch / "kernel.py").write_text(PLUGIN)
    options = insitu.Options(plugins=(plugin,))
    yield Witness("a banned allocation", Subject(insitu.parse(PROGRAM), options, Random(0)))
    examples = []
    for_programs(drawn, also=cases(), max_ops=30)(lambda *each: examples.append(each))()
    for number, (example, random) in enumerate(examples):
        subject = Subject(example.program, some_options(random), random, eager=number % 2 == 1)
        yield Witness(f"program {number}", subject)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="*", help="only changes that hold one of these texts")
    parser.add_argument("--drawn", type=int, default=100, help="programs, after the written ones")
    arguments = parser.parse_args()
    every = (mutant for file in FILES for mutant in mutants(file))
    alive = [m for m in every if any(text in m.change for text in arguments.pattern or [""])]
    if not (count := len(alive)):
        parser.error("no mutant matches")
    with tempfile.TemporaryDirectory() as scratch:
        for witness in witnesses(arguments.drawn, Path(scratch)):
            for mutant in [each for each in alive if witness.kills(each)]:
                print(f"{mutant.change}: killed by {witness.name}", flush=True)
                alive.remove(mutant)
            if not alive:
                break
    print(*(f"{mutant.change}: SURVIVES" for mutant in alive), sep="\n")
    print(f"{count - len(alive)} of {count} mutants are killed")
    return int(bool(alive))


if __name__ == "__main__":
    sys.exit(main())
