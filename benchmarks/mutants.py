"""Break the specification or the fast rules, one rule at a time, and show that the other notices.

    python benchmarks/mutants.py [--drawn N] [PATTERN]

A mutant lacks one rule, or has one rule without one of its negations or proofs. The mutants are
read off the rule files, so a new rule gets its own. The status is 1 if any survives.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from unittest.mock import patch

from clingo import ast

import insitu
from insitu.analysis.solve.pose import local_facts
from insitu.rules.ground import grounding, specification
from insitu.rules.ground.evaluation import Evaluation
from insitu.rules.ground.oracles import IndexProofs

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from properties.agreement import Subject
from properties.hazards import HAZARDS, hazard
from properties.subjects import cases, for_programs, some_options
from properties.test_banned_allocations import PLUGIN, PROGRAM

FILES = ("spec", "aliasing", "conflicts")
# Without these a rule accepts the same plans.
SPARE_WORK = ("not hub(", "not wide(", "not fans_out(", "not idle(", "not separate(")


@dataclass(frozen=True)
class Mutant:
    file: str
    change: str
    text: str  # of the whole file
    probe: str  # a body that holds wherever the change can make a difference


def is_condition(literal: ast.AST) -> bool:
    """A negation, or a question to a function: what a rule may lack and still be safe."""
    text = str(literal)
    is_question = "@" in text and not re.match(r"(G|H|Box) = @", text)  # the others give a value
    return (bool(literal.sign) and not text.startswith(SPARE_WORK)) or is_question


def mutants(file: str) -> Iterator[Mutant]:
    statements: list[ast.AST] = []
    ast.parse_string(grounding.rule_text(file), statements.append)
    rules = [each for each in statements if each.ast_type != ast.ASTType.Comment]
    for at, rule in enumerate(rules):
        if rule.ast_type != ast.ASTType.Rule:
            continue
        place = f"{file}.lp:{rule.location.begin.line}"
        edits = [(f"no {rule.head}", [], list(map(str, rule.body)))]
        for condition in filter(is_condition, rule.body):
            rest = [other for other in rule.body if other != condition]
            opposite = str(condition.atom) if condition.sign else f"not {condition}"
            edits.append(
                (f"without {condition}", [rule.update(body=rest)], [*map(str, rest), opposite])
            )
        for change, edited, probe in edits:
            text = "\n".join(map(str, [*rules[:at], *edited, *rules[at + 1 :]]))
            yield Mutant(file, f"{place}: {change}", text, ", ".join(probe) or "#true")


class Witness:
    """A program with plans on which the two agree, and what each says of them."""

    def __init__(self, name: str, subject: Subject) -> None:
        self.name, self._subject = name, subject
        self._fast = list(subject.fast())
        self._plans = [subject.moves(plan) for plan in subject.plans]
        self._specified = list(map(subject.specified, self._plans))
        if found := subject.disagreement(self._fast, self._specified):
            sys.exit(f"the rules disagree as they are, on {name}: {found}")

    def victims(self, alive: list[Mutant]) -> Iterator[Mutant]:
        subject, forged = self._subject, self._subject.forged
        probed = [self._probed(moves, alive) for moves in self._plans]
        for number, mutant in enumerate(alive):
            with in_force(mutant):
                if mutant.file != "spec":
                    dies = subject.disagreement(specified=self._specified) is not None
                else:
                    rows = zip(self._plans, self._specified, probed, strict=True)
                    verdicts = (subject.specified(p) if number in hit else v for p, v, hit in rows)
                    dies = subject.disagreement(self._fast, verdicts) is not None or any(
                        rule not in subject.specified(moves)[0] for rule, moves in forged
                    )
            if dies:
                yield mutant

    def _probed(self, moves: dict, alive: list[Mutant]) -> set[int]:
        """The mutants of the specification that may judge a plan otherwise."""
        facts = local_facts(self._subject.graph, moves)
        probes = [f"probe({n}) :- {m.probe}." for n, m in enumerate(alive) if m.file == "spec"]
        lines = [grounding.rule_text("spec"), *probes, *facts.of(set(facts.graph.nodes))]
        rows = Evaluation([], lines, IndexProofs(facts.windows, facts.timeline.points)).rows(
            ("probe", 1)
        )
        return {row.arguments[0].number for row in rows}


@contextmanager
def in_force(mutant: Mutant) -> Iterator[None]:
    original = grounding.rule_text

    def rule_text(file: str) -> str:
        return mutant.text if file == mutant.file else original(file)

    with (
        patch.object(grounding, "rule_text", rule_text),
        patch.object(specification, "rule_text", rule_text),
    ):
        yield


def witnesses(drawn: int, scratch: Path) -> Iterator[Witness]:
    for name in HAZARDS:
        for eager in False, True:
            yield Witness(
                name,
                Subject(hazard(name).program, insitu.Options(), Random(0), count=72, eager=eager),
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
            for mutant in list(witness.victims(alive)):
                print(f"{mutant.change}: killed by {witness.name}", flush=True)
                alive.remove(mutant)
            if not alive:
                break
    print(*(f"{mutant.change}: SURVIVES" for mutant in alive), sep="\n")
    print(f"{count - len(alive)} of {count} mutants are killed")
    return int(bool(alive))


if __name__ == "__main__":
    sys.exit(main())
