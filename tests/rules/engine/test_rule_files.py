"""A user's rule means what it says, or is refused at its place."""

import contextlib
import itertools
from pathlib import Path

import clingo
import pytest

import insitu
from insitu.rules.engine import evaluator, terms
from support import case, program

WINDOWS = case("greedy_no_single_order_wins")
BAN = "conflict(banned, T) :- copied(T, _), bytes(T, B), "
COPIED, COPIED_IF_BANNED = 272, 976  # if no copy of over 250 bytes is allowed


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def options(*texts):
    paths = [Path(f"{number}.lp") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return insitu.Options(rules=paths)


def copied(*texts, source=WINDOWS):
    return insitu.bufferize(source, options(*texts)).report.cost.copied


def refusal(*texts, source=WINDOWS):
    with pytest.raises(insitu.InputError) as caught:
        copied(*texts, source=source)
    return str(caught.value)


def test_sizes_and_their_arithmetic_are_exact_past_32_bits():
    huge = program("""func.func @f(%x: tensor<1073741824xf32> {bufferization.writable = false}, %v: f32, %i: index) -> tensor<1073741824xf32> {
      %a = tensor.insert %v into %x[%i] : tensor<1073741824xf32>
      return %a : tensor<1073741824xf32> }""")
    assert copied(BAN + "2 * B > 8589934592.", source=huge) == 1 << 32
    assert "no plan is legal" in refusal(BAN + "2 * B > 8589934591.", source=huge)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BAN + "C = B ** 90, C > 5.", "256 bits"),
        (BAN + "big(T, C), C > 0. big(T, B ** 90) :- bytes(T, B).", "256 bits"),
        (BAN + "B > 2 ** 2 ** 99.", "256 bits"),
        (BAN + f"B > {'9' * 90}.", "256 bits"),
        (BAN + "loop_depth(T, D), B / D > 5.", "divides by zero"),
        (BAN + "name(T, N), N + 1 > B.", "needs numbers"),
        (BAN + "B > limit.", "'limit' is an undefined constant"),
        (BAN + "B > 2 * kib.", "'kib' is an undefined constant"),
        (BAN + "B = 1..limit.", "'limit' is an undefined constant"),
        (BAN + "L = limit, B > L.", "'limit' is an undefined constant"),
        (BAN + "most(L), B > L. most(limit).", "'limit' is an undefined constant"),
        (BAN + "move(T, K), K != fresh.", 'such as "fresh"'),
        (BAN + "size(T, lrage). size(T, large) :- tensor(T).", "'lrage' is an undefined"),
        (BAN + "size(T, S), S = lrage. size(T, large) :- tensor(T).", "'lrage' is an undefined"),
        (f"n({'1 + ' * 3000}1).", "at most 100 levels"),
        ("#const limit = 250.", "state a fact"),
        (f"n({', '.join(['(1; 2)'] * 30)}).", "at most 10,000 rules"),
    ],
)
def test_a_rule_that_would_mean_something_else_is_refused(text, words):
    message = refusal(f"% first\n{text}")
    assert message.startswith("0.lp:2:") and words in message


@pytest.mark.parametrize(
    "text",
    [
        BAN + "2 * B > 500.",
        BAN + "B / 2 > 125.",
        BAN + "B * 10000000000 > 2500000000000.",
        BAN + "B > 0xfa.",
        BAN + "not 0 < B <= 250.",
        BAN + "250 < X < Y < 2000, Y = B + 1, X = B.",
        BAN + "pair(f(X, _), B), X > 250. pair(f(B, T), B) :- bytes(T, B).",
        BAN + "over(B). over(251). over(C) :- over(B), bytes(_, C), C > B.",
        BAN + f"B{' + 1' * 90} > 340.",
        BAN + "-B < -250.",
        BAN + "B = 251..2000000000.",
        BAN + "bytes(T, C + 250), C > 0.",
        BAN + "bytes(T, _ + 1), B > 250.",
        BAN + "limit(L), B > L. limit(5 * 50).",
        BAN + "size(T, large). size(T, large) :- bytes(T, B), B > 250.",
        BAN + "B > 250. conflict(guarded, T) :- bytes(T, B), B * 100000000 < 0, B < 20.",
        BAN + "B > 250. conflict(guarded, T) :- loop_depth(T, D), 5 / D > 1, D != 0.",
    ],
)
def test_a_sound_rule_keeps_its_meaning(text):
    assert copied(text) == COPIED_IF_BANNED


@pytest.mark.parametrize("form", terms.OPERATIONS)
def test_exact_arithmetic_is_clingos_where_that_has_a_result(form):
    for operands in itertools.product((-7, -2, -1, 0, 1, 2, 7), repeat=form.count("{}")):
        control = clingo.Control(["--warn=none"])
        control.add(f"r({form.format(*(f'({x})' for x in operands))}).")
        control.ground()
        theirs = [atom.symbol.arguments[0].number for atom in control.symbolic_atoms]
        ours = []
        with contextlib.suppress(ZeroDivisionError):
            ours.append(terms.OPERATIONS[form](*operands))
        assert theirs == ours, operands


@pytest.mark.parametrize(
    "text",
    [
        "n(1..2000000000).",
        "n(X) :- 0 < X < 2000000000.",
        "n(f(1..1000, 1..1000, 1..1000)).",
        "n((A, B, C, D, E)) :- name(_, A), tensor(B), tensor(C), tensor(D), tensor(E).",
        f"n(0) :- {', '.join(f'tensor({x})' for x in 'ABCDEFGH')}, (A, B, C, D, E, F, G, H) < 0.",
    ],
)
def test_grounding_stops_at_its_limit(text, monkeypatch):
    monkeypatch.setattr(evaluator, "MOST_MATCHES", 1000)
    message = refusal(f"{BAN} n(_).\n{text}")
    assert message.startswith("0.lp:2:1: error: the rules match more than")
    with pytest.raises(insitu.InputError, match="the rules match more than"):
        insitu.query(WINDOWS, "n", options(text))


def test_a_query_checks_its_arithmetic_too():
    with pytest.raises(insitu.InputError, match=r"^0.lp:1:9: error: .* divides by zero"):
        insitu.query(WINDOWS, "bits", options("bits(T, 8 / D) :- loop_depth(T, D)."))


@pytest.mark.parametrize("text", ["", "conflicts(banned, T) :- copied(T, _)."])
def test_a_file_that_forbids_nothing_is_refused(text):
    assert refusal(text).startswith("0.lp:1:1: error: no conflict follows")
    assert refusal(BAN + "B > 250.", text).startswith("1.lp:1:1: error: no conflict follows")


def test_a_file_may_serve_another_or_a_query():
    large = "large(T) :- bytes(T, B), B > 250."
    assert copied(BAN + "large(T).", large) == COPIED_IF_BANNED
    sizes = "size(T, B) :- copied(T, _), bytes(T, B)."
    for texts, total in ([sizes], COPIED), ([sizes, BAN + "large(T).", large], COPIED_IF_BANNED):
        rows = insitu.query(WINDOWS, "size", options(*texts))
        assert sum(row["term_2"] for row in rows) == total


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\x85", "\u2028"])
def test_any_line_ends_work(end):
    assert copied(f"% a comment{end}{BAN}{end}B > 250.{end}") == COPIED_IF_BANNED
    assert refusal(f"% a comment{end}{BAN}{end}B > limit.").startswith("0.lp:3:5:")


@pytest.mark.parametrize(
    "text",
    [
        "conflict(few, T) :- copied(T, _), #max { B : copied(U, _), bytes(U, B) } > 250.",
        "most(M) :- M = #max { B : copied(U, _), bytes(U, B) }. conflict(few, 0) :- most(M), M > 250.",
        "conflict(few, 0) :- #count { T : copied(T, _), bytes(T, B), B > 250 } >= 1.",
        "conflict(few, 0) :- #sum { B * 10000000000, T : copied(T, _), bytes(T, B), B > 250 } > 0.",
        'conflict(apart, A) :- value(A, "%a", _), value(U, "%ua", _), not equivalent(A, U).',
    ],
)
def test_aggregates_and_aliases_restrict_the_plan(text):
    assert copied(text) == COPIED_IF_BANNED


def test_a_sum_is_exact_at_its_limit():
    budget = "total(S) :- S = #sum {{ B, T : copied(T, _), bytes(T, B) }}. conflict(under, 0) :- total(S), S < {}."
    assert copied(budget.format(COPIED)) == COPIED
    assert copied(budget.format(COPIED + 1)) > COPIED


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("n(N) :- N = #count { M : n(M) }.", "depends on an aggregate of itself"),
        (BAN + "#sum { N : name(T, N) } > 1.", "#sum needs a number"),
        (BAN + "#sum { N : tensor(T) } > 1.", "'N' is bound by no positive atom"),
        (BAN + "#count { U : tensor(U) } > limit.", "'limit' is an undefined constant"),
        (BAN + "born(T, S), live(T, S).", "'S' is both a step and a line"),
    ],
)
def test_a_mistake_with_an_aggregate_or_a_line_is_located(text, words):
    message = refusal(text)
    assert message.startswith("0.lp:1:") and words in message
