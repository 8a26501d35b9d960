"""Costs of buffer programs, and so the frequencies, trips, sums and sizes behind them."""

from itertools import count, product
from random import Random

import pytest
from planning import counts, draft_of, planned

from insitu.analysis.cost.measure import live_at_peak, measure
from insitu.ir import parse
from insitu.rules.options import Options

COPY = "memref.copy %out, %out : B to B"


def cost(body, functions="", **options):
    return measure(draft_of(body, functions=functions), Options(**options))


def loop(body, stop, counter="%i", start="%c0", step="%c1"):
    return f"scf.for {counter} = {start} to {stop} step {step} {{ {body} }}"


def counting(predicate, start, stop, update):
    return f"""scf.while (%i = {start}) : (index) -> index {{
        %more = arith.cmpi {predicate}, %i, {stop} : index
        scf.condition(%more) %i : index
      }} do {{ ^body(%j: index):
        {COPY}
        %k = arith.{update} %j, %c2 : index
        scf.yield %k : index
      }}"""


@pytest.mark.parametrize(
    ("body", "copies"),
    [
        (COPY, 1),
        ("linalg.copy ins(%out : B) outs(%out : B)", 1),
        (loop(COPY, "%c5", step="%c2"), 3),
        (loop(COPY, "%c1", start="%c5"), 0),
        (loop(loop(COPY, "%c3", "%j"), "%c5"), 15),
        (loop(loop(COPY, "%i", "%j"), "%c5"), 10),
        (loop(f"%odd = arith.cmpi ult, %i, %c2 : index scf.if %odd {{ {COPY} }}", "%c5"), 2),
        (f"scf.forall (%i, %j) in (3, 4) {{ {COPY} }}", 12),
        (f"affine.for %i = 1 to 8 step 3 {{ {COPY} }}", 3),
        (counting("slt", "%c0", "%c5", "addi"), 3),
        (counting("sge", "%c5", "%c1", "subi"), 3),
        (f"scf.index_switch %c2 case 2 {{ {COPY} scf.yield }} default {{ {COPY} {COPY} }}", 1),
    ],
)
def test_constant_trips_are_multiplied_in(body, copies):
    found = cost(body)
    assert (found.copies, found.copied, found.traffic) == (copies, 16 * copies, 32 * copies)


def test_a_conversion_is_no_copy():
    body = "new %a : memref<4xi64> linalg.copy ins(%out : B) outs(%a : memref<4xi64>)"
    assert cost(body).copied == 0


def test_the_last_tile_counts_at_its_own_size():
    tile = """%size = affine.min affine_map<(i) -> (2, 5 - i)>(%i)
      %a = memref.alloc(%size) : memref<?xi32>"""
    assert cost(loop(tile, "%c5", step="%c2")).allocated == 20


def test_unknowns_take_defaults_that_can_be_overridden():
    assert cost(loop(COPY, "%n")).copies == 16
    assert cost(loop(COPY, "%n"), assume_trips=3).copies == 3
    assert cost("new %a : memref<?xi32>").allocated == 64 * 4
    assert cost("new %a : memref<?xi32>", assume_size=5).allocated == 20
    assert cost(f"scf.if %c {{ {COPY} }}").copied == 8
    assert cost(f"scf.if %c {{ {COPY} }}", assume_odds=0.25).copied == 4


def test_a_cycle_of_blocks_is_a_loop_and_what_follows_it_runs_once():
    body = f"cf.br ^again ^again: {COPY} cf.cond_br %c, ^again, ^after ^after: {COPY}"
    assert cost(body, assume_trips=10).copies == 11


def test_a_callee_counts_once_for_each_call():
    callee = f"func.func private @f(%out: B) {{ {COPY} return }}"
    assert cost("", callee).copies == 0
    assert cost(loop("func.call @f(%out) : (B) -> ()", "%c5"), callee).copies == 5


def test_recursion_counts_as_a_loop():
    call = "func.call @f(%out, %c) : (B, i1) -> ()"
    callee = f"func.func private @f(%out: B, %c: i1) {{ {COPY} scf.if %c {{ {call} }} return }}"
    assert cost(call, callee, assume_trips=7).copies == 7


def test_a_long_chain_of_calls_needs_no_deep_stack():
    links = (
        f"func.func private @f{n}() {{ %a = memref.alloc() : memref<i8> func.call @f{n + 1}() : () -> () return }}"
        for n in range(1500)
    )
    ends = "func.func private @f1500() func.func @entry() { func.call @f0() : () -> () return }"
    program = planned(parse("\n".join([*links, ends])), dealloc=True)
    found = measure(program, Options())
    assert (found.allocated, found.peak) == (1500, 1)


def test_what_a_long_loop_leaks_adds_up_to_the_peak():
    body = "%many = arith.constant 1000001 : index new %b memref.dealloc %b : B"
    assert cost(f"{body} {loop('new %a', '%many')}").peak == 16 * 1000001


def test_the_peak_takes_the_worse_arm():
    large = "new %b : memref<9xi32> memref.dealloc %b : memref<9xi32>"
    assert cost(f"scf.if %c {{ new %a memref.dealloc %a : B }} else {{ {large} }}").peak == 36


def test_the_buffers_live_at_the_peak_are_listed_largest_first():
    draft = draft_of("new %a use %a new %b new %d : memref<9xi32> use %b use %d : memref<9xi32>")
    program = planned(draft, dealloc=True, moves="inplace")
    assert [size for _, size in live_at_peak(program, Options())] == [36, 16]


def branching(random, names, depth, old):
    """Ops that give a buffer, by way of branches on `%c` and on `%n`, loops and calls."""
    new, kind = f"%v{next(names)}", random.choice(["new", "if", "if", "for", "call", "select"])
    condition = random.choice(["%c", "%not", "%some"])
    if not depth or kind == "new":
        big = f"memref<{random.randint(1, 9)}xi32>"
        return f"new {new}t : {big} new {new} use {old} use {new}t : {big}", new
    first, one = branching(random, names, depth - 1, f"{new}a" if kind == "for" else old)
    second, other = branching(random, names, depth - 1, old if kind == "if" else one)
    return {
        "if": f"""{new} = scf.if {condition} -> B {{ {first} scf.yield {one} : B }}
            else {{ {second} scf.yield {random.choice([other, old])} : B }}""",
        "for": f"""{new} = scf.for {new}i = %c0 to %c3 step %c1 iter_args({new}a = {old}) -> B {{
            {first} {second} scf.yield {other} : B }}""",
        "call": f"{first} {new} = func.call @f({one}, {condition}) : (B, i1) -> B {second} use {other}",
        "select": f"{first} {second} {new} = arith.select {condition}, {one}, {other} : B",
    }[kind], new


@pytest.mark.parametrize("seed", range(16))
def test_the_peak_is_the_highest_that_a_run_reaches(seed):
    body, result = branching(Random(seed), count(), 3, "%out")
    conditions = """%true = arith.constant true %not = arith.xori %c, %true : i1
      %some = arith.cmpi ne, %n, %c0 : index"""
    callee = """func.func private @f(%a: B, %p: i1) -> B {
      %r = scf.if %p -> B { new %b scf.yield %b : B } else { scf.yield %a : B }
      return %r : B }"""
    draft = draft_of(f"{conditions} {body} use {result}", functions=callee)
    program = planned(draft, dealloc=seed % 4 > 0, moves=["inplace", "all"][seed % 2])
    runs = (counts(draft, program, [[1, 2, 3, 4], *row]) for row in product([True, False], [0, 1]))
    assert measure(program, Options()).peak == max(run.peak for run in runs)
