"""The evaluator of users' rules derives what clingo does, under every choice of open facts."""

from itertools import product
from random import Random

import clingo
import pytest

from insitu.rules.engine import conditions as circuits
from insitu.rules.engine.conditions import Conditions
from insitu.rules.engine.evaluator import Evaluator
from insitu.rules.engine.from_clingo import from_symbol, rule_from
from insitu.rules.engine.tables import Table
from insitu.rules.ground.evaluation import parse_rules

SUM = "{ W, T : e(T, W) }"
PROGRAMS = [
    *(f"r(K) :- K = -3..14, #sum {SUM} {sign} K." for sign in ("<", "<=", "=", "!=", ">", ">=")),
    *(f"r(S) :- S = {each} {SUM}." for each in ("#count", "#sum", "#sum+", "#min", "#max")),
    *(f"r(K) :- K = 0..6, not 1 < {each} {SUM} <= K." for each in ("#count", "#min", "#max")),
    f"r(K) :- K = 0..9, S = #sum {SUM}, S > 1, K >= S.",
    "r((T, N)) :- e(T, W), N = #count { U : e(U, V), V < W; 9 : not e(1, _) }.",
    "r(S) :- S = #sum { W : e(_, W) }.",
    "p(T, U) :- e(T, W), e(U, W - 1). p(T, V) :- p(T, U), p(U, V). r((T, U)) :- p(T, U), not p(U, T).",
    "a(1). a(U) :- b(T), e(T, U). b(U) :- a(T), e(U, T). r(T) :- T = 0..5, not a(T), not b(T).",
    'r((X, Y)) :- v(X), v(Y), X < Y, e(1, _). v(3; a; "s"; f(1); (1, 2); g(0, 0); #sup; #inf).',
    "r(X) :- e(T, 2 * X + 1). r(X) :- e(3 - X, _). r(f(X)) :- e(-X, _), (X, 1) != (-2, 1).",
]


def models(text):
    """For each set of the facts that hold, the rows of `r`."""
    control = clingo.Control(["0", "--warn=none"])
    control.add("{ on(1..5) }." + text)
    control.ground()
    found = {}
    with control.solve(yield_=True) as solutions:
        for atoms in (model.symbols(atoms=True) for model in solutions):
            chosen = frozenset(atom for atom in atoms if atom.name == "on")
            assert chosen not in found
            found[chosen] = {from_symbol(a.arguments[0]) for a in atoms if a.name == "r"}
    return found


@pytest.mark.parametrize(("text", "most_states"), [*product(PROGRAMS, [20_000]), *product(PROGRAMS[:6], [0])])  # fmt: skip
def test_open_rules_mean_what_they_do_to_clingo(text, most_states, monkeypatch):
    monkeypatch.setattr(circuits, "_MOST_STATES", most_states)
    rules = [rule_from(each.tree, "own.lp") for each in parse_rules(text, "own.lp")]
    for random in map(Random, range(3)):
        entries = [((n, random.randint(-2, 6)), f"on({n})" if n < 6 else None) for n in range(1, 7)]
        table, conditions = Table(entries), Conditions()
        evaluator = Evaluator(rules, lambda _, key, rows=table.rows: rows(key), conditions, 0)
        for (value,), condition in evaluator.rows(("r", 1), (None,)):
            conditions.define(f"r({value})", (condition,) if condition else ())
        given = "".join(f"e{row} :- {condition or '#true'}." for row, condition in entries)
        assert models("".join(conditions.rules)) == models(given + text)
