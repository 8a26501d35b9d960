"""Break the rules one at a time, and show that a property notices each break.

    python benchmarks/mutants.py [--all] [PATTERN]

A mutant lacks one conflict rule, or has one exemption without one of its conditions. The mutants
are read off the rule files, so a new rule gets its own. The status is 1 if any survives.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import clingo
import hypothesis
import pytest
from clingo import ast
from rich.console import Console
from rich.table import Table

from insitu.rules.ground import grounding

PROPERTIES = Path(__file__).parents[1] / "tests" / "properties"
# The other properties compare the rules with themselves, so they cannot tell.
WITNESSES = ("test_every_plan.py", "test_banned_allocations.py", "test_meaning.py", "test_cost.py")
FILES = ("aliasing", "conflicts")


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    change: str
    text: str  # of the whole file


def statements(text: str) -> list[ast.AST]:
    found: list[ast.AST] = []
    ast.parse_string(text, found.append)
    return [each for each in found if each.ast_type == ast.ASTType.Rule]


def atom(literal: ast.AST) -> ast.AST | None:
    is_symbolic = "atom" in literal.keys() and "symbol" in literal.atom.keys()  # noqa: SIM118
    return literal.atom.symbol if is_symbolic and "name" in literal.atom.symbol.keys() else None  # noqa: SIM118


def name(literal: ast.AST) -> str:
    symbol = atom(literal)
    return symbol.name if symbol else ""


def is_safe(rule: ast.AST) -> bool:
    control = clingo.Control(logger=lambda code, message: None)
    with suppress(RuntimeError):
        control.add(str(rule))
        control.ground()
        return True
    return False


class Proved(ast.Transformer):
    """Takes each question to the prover as answered yes."""

    def visit_Function(self, function: ast.AST) -> ast.AST:
        if function.external:
            return ast.SymbolicTerm(function.location, clingo.Number(1))
        return function.update(**self.visit_children(function))


class Widened(ast.Transformer):
    """Lets an exemption that names constants hold whatever stands in their place."""

    def __init__(self, head: ast.AST) -> None:
        self.head = head

    def visit_Literal(self, literal: ast.AST) -> ast.AST:
        symbol = atom(literal)
        if literal.sign != ast.Sign.Negation or not symbol or symbol.name != self.head.name:
            return literal
        anything = ast.Variable(literal.location, "_")
        pairs = zip(self.head.arguments, symbol.arguments, strict=True)
        arguments = [b if a.ast_type == ast.ASTType.Variable else anything for a, b in pairs]
        return literal.update(atom=ast.SymbolicAtom(symbol.update(arguments=arguments)))


def unconditional(rules: list[ast.AST], at: int) -> Iterator[tuple[str, list[ast.AST]]]:
    """Each way in which the exemption of one rule could ask for less."""
    rule, before, after = rules[at], rules[:at], rules[at + 1 :]
    if (proved := Proved()(rule)) != rule:
        yield "without a proof", [*before, proved, *after]
        return
    for condition in rule.body:
        rest = rule.update(body=[other for other in rule.body if other != condition])
        if name(condition) != "exemption" and is_safe(rest):
            yield f"without {condition}", [*before, rest, *after]
    if (widened := list(map(Widened(atom(rule.head)), rules))) != rules:
        yield "for any overlap", widened


def changes(rules: list[ast.AST], at: int, every_rule: bool) -> Iterator[tuple[str, list[ast.AST]]]:
    rule = rules[at]
    switches = [atom(each).arguments[0] for each in rule.body if name(each) == "exemption"]
    if name(rule.head) == "conflict" or (every_rule and rule.body):
        yield f"no {rule.head}", [*rules[:at], *rules[at + 1 :]]
    if switches:
        found = list(unconditional(rules, at))
        if not found:
            sys.exit(f"cannot tell what the condition of this exemption is: {rule}")
        yield from ((f"{switches[0]} {change}", edited) for change, edited in found)


def mutants(every_rule: bool) -> Iterator[Mutant]:
    for file in FILES:
        rules = statements(grounding.rule_text(file))
        for at, rule in enumerate(rules):
            for change, edited in changes(rules, at, every_rule):
                yield Mutant(file, rule.location.begin.line, change, "\n".join(map(str, edited)))


class FirstFailure:
    test = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.test = report.nodeid.rpartition("::test_")[2].replace("_", " ")


def failing_property(mutant: Mutant | None) -> str:
    original, seen = grounding.rule_text, FirstFailure()

    def rule_text(file: str) -> str:
        return mutant.text if mutant and file == mutant.file else original(file)

    phases = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
    hypothesis.settings.register_profile("unshrunk", phases=phases)
    hypothesis.settings.load_profile("unshrunk")
    tests = [str(PROPERTIES / file) for file in WITNESSES]
    with (
        patch.object(grounding, "rule_text", rule_text),
        open(os.devnull, "w") as nowhere,
        redirect_stdout(nowhere),
    ):
        status = pytest.main(["-x", "--tb=no", "-p", "no:cacheprovider", *tests], [seen])
    if status and not seen.test:
        raise RuntimeError(f"the properties did not run: pytest's status is {status}")
    return seen.test


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="", help="only changes that hold this text")
    parser.add_argument("--all", action="store_true", help="remove the supporting rules as well")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    chosen = [each for each in mutants(arguments.all) if arguments.pattern in each.change]
    if not chosen:
        parser.error("no mutant matches")
    table, survivors = Table("rule", "change", "property that fails", box=None), 0
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(arguments.jobs, context, max_tasks_per_child=1) as pool:
        if failing := pool.submit(failing_property, None).result():
            sys.exit(f"a property fails with the rules as they are: {failing}")
        for mutant, failing in zip(chosen, pool.map(failing_property, chosen), strict=True):
            row = f"{mutant.file}.lp:{mutant.line}", mutant.change, failing or "NONE"
            print(*row, sep=": ", file=sys.stderr)
            table.add_row(*row)
            survivors += not failing
    Console(markup=False, highlight=False).print(table)
    print(f"{len(chosen) - survivors} of {len(chosen)} mutants make a property fail")
    return int(survivors > 0)


if __name__ == "__main__":
    sys.exit(main())
