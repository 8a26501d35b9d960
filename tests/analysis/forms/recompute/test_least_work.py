"""The least extra work for each limit, against brute force over what is offered."""

from itertools import product
from random import Random

import pytest

from insitu.analysis.budget import Budget, Work
from insitu.analysis.forms.recompute.descent import Descent
from insitu.analysis.forms.recompute.exact import exactly
from insitu.analysis.forms.recompute.problem import Problem
from insitu.analysis.forms.recompute.timeline import Timeline
from support import bufferized


class Chain:
    """Op k makes `x{k}` from the one before, and later `g{k}` from `g{k + 1}` and `x{k}`."""

    def __init__(self, seed, layers=4):
        dice = Random(seed)
        self.widths = [dice.choice((2, 4, 4, 6, 8)) for _ in range(layers + 1)]
        self.costs = [dice.randint(1, 4) for _ in range(layers + 1)]
        self.ops = [(f"x{k}", k, [(f"x{k - 1}", k - 1)]) for k in range(1, layers + 1)]
        for k in range(layers - 1, 0, -1):
            before = f"x{layers}" if k == layers - 1 else f"g{k + 1}"
            self.ops.append((f"g{k}", k, [(before, k + 1), (f"x{k}", k)]))
        self.layers = layers

    def orders(self):
        """Before each backward op, any stretch of the forward ops that ends in its operand."""
        backward = range(self.layers - 1, 0, -1)
        for starts in product(*(range(k + 1) for k in backward)):
            order = list(range(self.layers))
            for n, (k, start) in enumerate(zip(backward, starts, strict=True)):
                order += [*range(start, k), self.layers + n]
            yield order

    def text(self, order=None):
        lines, latest = [], {"x0": "%x0"}
        for n, op in enumerate(order or range(len(self.ops))):
            name, k, inputs = self.ops[op]
            lines += self._op(n, k, [(latest[each], width) for each, width in inputs])
            latest[name] = f"%r{n}"
        head = f"func.func @f(%x0: {self._type(0)}) -> {self._type(1)} {{"
        zero, end = "%zero = arith.constant 0 : i32", f"return {latest['g1']} : {self._type(1)}"
        return "\n".join([head, zero, *lines, end, "}"])

    def _type(self, k):
        return f"tensor<{self.widths[k]}xi32>"

    def _op(self, n, k, inputs):
        """Elementwise between equal widths, and else like a product."""
        own, reduces = self._type(k), self.widths[inputs[0][1]] != self.widths[k]
        loops = "(i, j)" if reduces else "(i)"
        kinds = '"parallel", "reduction"' if reduces else '"parallel"'
        indices = ["j" if reduces else "i", *["i"] * len(inputs)]
        maps = ", ".join(f"affine_map<{loops} -> ({index})>" for index in indices)
        names, types = [name for name, _ in inputs], [self._type(at) for _, at in inputs]
        body = [f"%s0 = arith.addi %a0, {'%out' if reduces else '%a0'} : i32"]
        body += [
            f"%s{m + 1} = arith.addi %s{m}, %a{len(inputs) - 1} : i32" for m in range(self.costs[k])
        ]
        return [
            f"%e{n} = tensor.empty() : {own}",
            *[f"%f{n} = linalg.fill ins(%zero : i32) outs(%e{n} : {own}) -> {own}"] * reduces,
            f"%r{n} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"ins({', '.join(names)} : {', '.join(types)}) outs(%{'f' if reduces else 'e'}{n} : {own}) {{",
            f"^bb0({', '.join(f'%a{m}: i32' for m in range(len(inputs)))}, %out: i32):",
            *body,
            f"linalg.yield %s{self.costs[k]} : i32",
            f"}} -> {own}",
        ]


def against_brute_force(chain, orders):
    """For each limit, the work that insitu needs and the least that any order does."""
    options = {"dealloc": True, "keep_arguments": True}
    costs = [
        bufferized(chain.text(each), objective="peak", **options).report.cost for each in orders
    ]
    for limit in sorted({cost.peak for cost in costs}):
        report = bufferized(chain.text(), allow="recompute", memory_limit=limit, **options).report
        assert report.cost.peak <= limit
        yield report.cost.work, min(cost.work for cost in costs if cost.peak <= limit)


@pytest.mark.parametrize("seed", [3])
def test_the_work_is_the_least_of_all_that_fit(seed):
    chain = Chain(seed)
    found, least = zip(*against_brute_force(chain, chain.orders()), strict=True)
    assert found == least
    assert len(set(found)) > 1


def drawn_problem(seed, layers):
    """A chain forwards and backwards, with skip connections."""
    dice, count = Random(seed), 2 * layers
    reads = [{}] + [{task - 1: dice.random() < 0.5} for task in range(1, count)]
    for task in range(2, layers):
        reads[task] |= {dice.randrange(task): True} if dice.random() < 0.2 else {}
    for task in range(layers, count):
        reads[task].setdefault(count - 1 - task, dice.random() < 0.5)
    sizes = [dice.choice((1, 2, 2, 4)) for _ in range(count - 1)]
    makes = [[task] for task in range(count - 1)] + [[]]
    work = [dice.choice((1, 2, 10, 20)) for _ in range(count - 1)] + [None]
    return Problem(sizes, range(count - 1), reads, makes, [0] * count, [*sizes, 0], work)


@pytest.mark.parametrize("seed", range(3))
def test_the_exact_search_finds_the_least_of_all_drops(seed):
    problem = drawn_problem(seed, 3)
    drops = [(task, place) for place in range(6) for task in range(min(place, 3))]
    picks = product((False, True), repeat=len(drops))
    every = [
        Timeline(problem, [d for d, on in zip(drops, row, strict=True) if on]) for row in picks
    ]
    assert problem.floor() <= min(each.peak for each in every)
    for limit in {each.peak for each in every}:
        found = exactly(problem, limit, Budget().steps(Work.EXACT_RERUNS))
        assert found.peak <= limit
        assert found.work == min(each.work for each in every if each.peak <= limit)


def test_the_local_search_mostly_equals_the_exact_one():
    extra = []
    for seed in range(12):
        problem = drawn_problem(seed, 6)
        limit = Timeline(problem).peak * 3 // 4
        if best := exactly(problem, limit, Budget(10).steps(Work.EXACT_RERUNS)):
            timeline = Descent(problem, limit, Budget().steps(Work.RERUNS)).least_work()
            assert timeline.peak <= limit
            extra.append(timeline.work - best.work)
    assert min(extra) == 0
    assert extra.count(0) >= 0.75 * len(extra) >= 6


def test_greedy_checkpoints_cost_more_work():
    text, options = Chain(5, layers=12).text(), {"dealloc": True, "allow": "recompute"}
    limit = bufferized(text, dealloc=True).report.cost.peak * 3 // 4
    reports = [
        bufferized(text, memory_limit=limit, strategy=s, **options).report
        for s in ("optimal", "bottom-up")
    ]
    assert all(each.cost.peak <= limit for each in reports)
    assert 1 < reports[0].work_ratio < reports[1].work_ratio
