"""Programs with many tensors alive at once: right, cheap, and with linear ground rules."""

import sys
from pathlib import Path
from random import Random

import pytest
from properties.agreement import Subject
from properties.plans import graph_of

import insitu
from insitu.analysis.memory.bounds.crests import Count
from insitu.analysis.memory.bounds.models import occupancy_of
from insitu.analysis.smt import Z3, Engine
from insitu.analysis.solve.pose import pose
from insitu.rules.ground.grounding import Derived
from insitu.rules.ground.windows import Windows
from support import program, verified

sys.path.append(str(Path(__file__).parents[3]))
from benchmarks.crowded import CROWDED
from benchmarks.repeated import REPEATED

# At N = 70, worked out from each shape: a tensor has 256 bytes, and a tile 32.
COPIED = {
    "last_conflict": 256,
    "conflicts": 7 * 256,
    "training": 0,
    "readers": 256,
    "tiles_copy": 70 * 32 + 2 * 32,
    "split": 70 * 32,
    "kv_cache": 0,
    "iter_args": 0,
    "cfg": 23 * 256 // 2,
    "calls_deep": 256,
}


def shape(name, n):
    return insitu.parse("\n".join((CROWDED | REPEATED)[name].lines(n)), f"{name}.mlir")


@pytest.mark.parametrize("name", COPIED)
def test_each_shape_is_solved_to_its_least_copies(name):
    report = insitu.bufferize(shape(name, 70)).report
    assert report.status == "optimal"
    assert report.cost.copied <= COPIED[name]


@pytest.mark.parametrize("name", ["tiles_copy", "split", "kv_cache", "readers", "nest_if"])
def test_a_shape_that_is_large_enough_for_the_indexes_stays_right(name):
    verified(shape(name, 3 if name == "nest_if" else 12))


@pytest.mark.parametrize("name", COPIED)
def test_twice_the_tensors_have_twice_the_ground_rules(name):
    def rules(n):
        problem = pose(graph_of(shape(name, n), insitu.Options()))
        return sum(map(len, problem.rules.values())) + len(problem.facts.windows.answers)

    assert rules(160) <= 2.2 * rules(80)


@pytest.mark.parametrize("name", ["growing_cache", "states", "wide_concat", "loop_row"])
def test_twice_the_steps_have_twice_the_pairs(name):
    def pairs(n):
        facts = pose(graph_of(shape(name, n), insitu.Options())).facts
        return len(Derived(facts, "", None).atoms("overlaps", 4))

    assert pairs(40) <= 2.2 * pairs(20)


@pytest.mark.parametrize(("name", "moments"), [("nest", slice(1)), ("iter_args", slice(None))])
def test_twice_the_tensors_have_twice_the_conditions_on_what_is_live(name, moments):
    def conditions(n):
        problem = pose(graph_of(shape(name, n), insitu.Options(dealloc=True)))
        model = occupancy_of("peak", problem)
        plans = model.conditions(lambda site, move: f"b{problem.move_atoms[move]}")
        for moment in range(n)[moments]:
            model.formula(Count(moment, is_later=True, has_gifts=False), plans)
        return len(plans.definitions)

    assert 0 < conditions(24) <= 2.3 * conditions(12)


def test_z3_counts_many_buffers_of_one_size_in_its_first_turn(monkeypatch):
    answers, ask = [], Z3.ask

    def noted(self, text, engine, *steps):
        answers.append((engine, ask(self, text, engine, *steps)))
        return answers[-1][1]

    monkeypatch.setattr(Z3, "ask", noted)
    insitu.bufferize(shape("iter_args", 70), insitu.Options(dealloc=True))
    limits = [answer.is_final for engine, answer in answers if engine is not Engine.OPTIMIZER]
    assert limits == [True]


def test_a_write_passes_over_the_updates_that_undo_it_all_at_once(monkeypatch):
    asked, covers = [], Windows.covers
    monkeypatch.setattr(Windows, "covers", lambda *args: asked.append(args) or covers(*args))
    pose(graph_of(shape("writers", 100), insitu.Options()))
    assert 100 <= len(asked) <= 500


def test_a_yielded_tensor_is_not_offered_the_buffers_of_the_other_arguments():
    graph = graph_of(shape("iter_args_shift", 40), insitu.Options())
    assert sum(move.kind == "place" for node in graph.nodes for move in node.moves) == 2 * 40
    assert not graph.dropped_offers


@pytest.mark.parametrize(("name", "n"), [("growing_cache", 5), ("states", 3), ("writers", 8)])
def test_the_pairs_that_are_left_out_change_no_verdict(name, n):
    assert Subject(shape(name, n), insitu.Options(), Random(0)).disagreement() is None
    assert verified(shape(name, n)).report.status == "optimal"


def accumulators(count):
    inits = ", ".join(f"%a{k} = %t" for k in range(count))
    types = ", ".join(["T"] * count)
    updates = "\n".join(f"%b{k} = tensor.insert %v into %a{k}[%i] : T" for k in range(1, count))
    return program(f"""func.func @entry(%t: T, %v: i32) -> ({types}) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %r:{count} = scf.for %i = %c0 to %c3 step %c1 iter_args({inits}) -> ({types}) {{
          %b0 = tensor.insert %v into %a0[%c3] : T
          {updates}
          scf.yield {", ".join(f"%b{k}" for k in range(count))} : {types}
        }}
        return {", ".join(f"%r#{k}" for k in range(count))} : {types} }}""")


def test_a_wide_loop_keeps_the_tensors_that_it_writes_apart():
    report = verified(accumulators(66)).report
    assert report.cost.copies == 65
    assert report.lower_bound["traffic"] <= report.cost.traffic


def test_only_the_piece_of_a_chain_that_has_a_conflict_gets_facts():
    def pairs(n):
        facts = pose(graph_of(shape("last_conflict", n), insitu.Options())).facts
        return len(Derived(facts, "", None).atoms("overlaps", 4))

    assert 0 < pairs(10) == pairs(50)


def test_a_cost_beyond_the_precision_of_floats_meets_its_bound():
    report = insitu.bufferize(shape("nest_if", 100), insitu.Options(effort=0.001)).report
    assert report.cost.moved > 2**53
    assert (report.status, report.lower_bound["moved"]) == ("optimal", report.cost.moved)
