"""The prover's arithmetic and index maps, against Python's integers and NumPy's views."""

import itertools
import operator
from random import Random

import numpy as np
import pytest

from insitu.verify.prove import choices, terms
from insitu.verify.prove.samples import can_hold
from insitu.verify.prove.smt import Smt
from insitu.verify.prove.steps import Pick, Reshape, Slice, Strides

SPANS = [(-4, 5), (0, 6), (1, 3)]
POINTS = list(itertools.product(*(range(low, high + 1) for low, high in SPANS)))


@pytest.fixture(autouse=True)
def symbols():
    with terms.own_terms():
        yield [terms.unknown(("x", at), (), span) for at, span in enumerate(SPANS)]


def value(term, point):
    """Rebuilding a term on numbers leaves a number."""
    if isinstance(term, int):
        return term
    args = [value(arg, point) for arg in term.args]
    match term.kind:
        case "symbol":
            return point[term.head[1]]
        case "sum":
            return term.head[0] + sum(x * n for x, (_, n) in zip(args, term.head[1], strict=True))
        case "choice":
            return args[1 + sum(cut <= args[0] for cut in term.head)]
        case "div":
            return args[0] // args[1]
    return min(args) if term.kind == "min" else int(np.prod(args))


def drawn(random, symbols, depth):
    """A term, and the function that it should be."""
    if depth == 0:
        at, n = random.randrange(4), random.randint(-3, 8)
        return (symbols[at], lambda p: p[at]) if at < 3 else (n, lambda p: n)
    (a, f), (b, g) = (drawn(random, symbols, random.randrange(depth)) for _ in range(2))
    n = random.choice([2, 3, 4, 6, 12, -2])
    plain = random.choice([operator.add, operator.sub, operator.mul])
    return random.choice(
        [
            lambda: (plain(a, b), lambda p: plain(f(p), g(p))),
            lambda: (a * n + b, lambda p: f(p) * n + g(p)),
            lambda: (terms.div(a, n), lambda p: f(p) // n),
            lambda: (terms.mod(a, n), lambda p: f(p) % n),
            lambda: (terms.div(a, symbols[2]), lambda p: f(p) // p[2]),
            lambda: (terms.wrap(a, 3), lambda p: (f(p) + 4) % 8 - 4),
            lambda: (terms.maximum(a, b), lambda p: max(f(p), g(p))),
            lambda: (choices.at_most(a, b), lambda p: int(f(p) <= g(p))),
            lambda: (choices.ite(choices.equal(a, n), a, b), lambda p: f(p) if f(p) == n else g(p)),
        ]
    )()


def test_simplified_terms_keep_their_values_and_ranges(symbols):
    random = Random(0)
    for _ in range(600):
        term, function = drawn(random, symbols, 5)
        for point in random.sample(POINTS, 25):
            assert terms.low(term) <= value(term, point) == function(point) <= terms.high(term)


def test_restricting_and_projecting_a_diagram(symbols):
    random = Random(1)
    for _ in range(150):
        (a, f), (b, g), (c, h) = (drawn(random, symbols, 3) for _ in range(3))
        care = choices.either(choices.below(a, 2), choices.equal(b, 1))
        term = choices.ite(choices.both(choices.below(a, 1), choices.below(c, 3)), b, c)
        simpler = choices.restrict(term, care)
        for p in random.sample(POINTS, 25):
            if f(p) < 2 or g(p) == 1:
                assert value(simpler, p) == (g(p) if f(p) < 1 and h(p) < 3 else h(p))


def test_z3_refutes_only_what_no_point_meets(symbols):
    random, smt, refuted = Random(2), Smt(), 0
    for _ in range(120):
        (a, f), (b, g) = (drawn(random, symbols, 3) for _ in range(2))
        case = [choices.equal(a, b + 1), choices.below(symbols[0], a)]
        is_met = any(f(p) == g(p) + 1 and p[0] < f(p) for p in POINTS)
        assert is_met or not can_hold(case)
        if smt.refutes(case):
            refuted += 1
            assert not is_met
    assert refuted > 30


WHOLE = np.arange(24).reshape(4, 1, 6)
FLAT = WHOLE.reshape(-1)
STEPS = [
    (WHOLE, Slice((1, 0, 1), (2, 1, 3), (2, 1, 2), (0, 2)), WHOLE[1::2, 0, 1::2]),
    (WHOLE, Slice((3, 0, 5), (4, 1, 2), (-1, 1, -3), (0, 1, 2)), WHOLE[::-1, :, ::-3]),
    (WHOLE, Reshape.whole((4, 1, 6), (3, 2, 4)), WHOLE.reshape(3, 2, 4)),
    (WHOLE, Pick((6, 4, 1), (1, 2, 0)), WHOLE.transpose(2, 0, 1)),
    (FLAT, Strides(1, (2, 3), (2, 8)), FLAT.reshape(3, 8)[:, 1:4:2].T),
    (FLAT, Strides(18, (4, 2), (-6, 1)), FLAT.reshape(4, 6)[::-1, :2]),
]


@pytest.mark.parametrize(("whole", "step", "part"), STEPS)
def test_a_step_finds_each_element_both_ways(whole, step, part):
    assert step.is_injective == 1
    for index in np.ndindex(part.shape):
        assert whole[step.forward(index)] == part[index]
    for index in np.ndindex(whole.shape):
        within, own = step.backward(index)
        assert within == (whole[index] in part)
        assert not within or part[own] == whole[index]


def test_strides_that_may_meet_are_not_injective():
    assert Strides(0, (3, 3), (2, 1)).is_injective != 1
    assert Slice((0,), (2,), (0,), (0,)).is_injective == 0
    assert Pick((2, 3), (0,)).is_injective == 0
