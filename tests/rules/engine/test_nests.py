"""A tensor is not held throughout the inner levels of a nest, and that changes no verdict."""

from itertools import count, islice
from random import Random

import pytest
from properties.agreement import Subject
from properties.plans import graph_of

import insitu
from benchmarks.crowded import CROWDED
from insitu.analysis.solve.pose import pose
from insitu.rules.ground.grounding import Derived
from support import program, verified


def nest(seed):
    """Loops and branches that pass a tensor down and up, and now and then use an older one."""
    random, names = Random(seed), (f"%v{k}" for k in count())
    lines = []

    def define(text):
        lines.append(f"{(name := next(names))} = {text}")
        return name

    def pick(seen):
        return seen[-1] if random.random() < 0.85 else random.choice(seen)

    def ops(seen):
        for _ in range(random.choice([0, 0, 1, 1, 2])):
            old, kind = pick(seen), random.randrange(6)
            if kind == 0:
                tile = define(f"tensor.extract_slice {old}[1] [2] [1] : T to tensor<2xi32>")
                place = f"{pick(seen)}[2] [2] [1] : tensor<2xi32> into T"
                seen.append(define(f"tensor.insert_slice {tile} into {place}"))
            elif kind == 1:
                target = define("tensor.empty() : T")
                seen.append(define(f"linalg.add ins({old}, %u : T, T) outs({target} : T) -> T"))
            else:
                seen.append(define(f"tensor.insert %x into {old}[%c{kind % 2}] : T"))
                if kind < 4:
                    read = define(f"tensor.extract {old}[%c0] : T")
                    seen.append(define(f"tensor.insert {read} into {seen[-1]}[%c2] : T"))

    def block(seen, depth, end):
        ops(seen)
        if depth and random.random() < 0.7:
            carried = f"iter_args({(inner := next(names))} = {pick(seen)}) -> T"
            result = define(f"scf.for {next(names)} = %c0 to %c2 step %c1 {carried} {{")
            block([*seen, inner], depth - 1, "scf.yield")
            seen.append(result)
        elif depth:
            result = define("scf.if %p -> T {")
            block([*seen], depth - 1, "scf.yield")
            lines[-1] += " else {"
            block([*seen], 0, "scf.yield")
            seen.append(result)
        ops(seen)
        lines.append(f"{end} {pick(seen)} : T }}")

    lines.append("func.func @entry(%t: T, %u: T, %x: i32, %p: i1) -> T {")
    lines += (f"%c{k} = arith.constant {k} : index" for k in range(3))
    block(["%u", "%t"], random.randint(2, 4), "return")
    return program("\n".join(lines))


def pauses(source):
    return "nests" in pose(graph_of(source, insitu.Options())).facts.programs


def test_the_rules_agree_with_the_specification_on_nests():
    nests = list(islice(filter(pauses, map(nest, range(300))), 10))
    assert len(nests) == 10
    for source in nests:
        assert Subject(source, insitu.Options(), Random(0)).disagreement() is None
        verified(source)


@pytest.mark.parametrize("name", ["nest", "nest_if"])
def test_twice_the_levels_have_twice_the_pairs(name):
    def pairs(n):
        source = insitu.parse("\n".join(CROWDED[name].lines(n)))
        facts = pose(graph_of(source, insitu.Options())).facts
        return len(Derived(facts, "", None).atoms("overlaps", 4))

    assert pairs(40) <= 2.3 * pairs(20)
