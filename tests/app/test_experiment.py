"""Costs, orders, pins, queries and runners-up from Python, and rule files."""

from codecs import BOM_UTF8
from itertools import starmap
from pathlib import Path

import pytest

import insitu
from support import case, verified

FOUR_WINDOWS = case("greedy_four_windows_one_write")
ROOT = Path(__file__).parents[2]
CASES = sorted((ROOT / "tests/programs/cases").glob("*.mlir"))
TOO_LARGE = "conflict(too_large, T) :- copied(T, _), bytes(T, B), B > 250.\n"


@pytest.fixture(scope="module")
def experiment():
    return insitu.Experiment(FOUR_WINDOWS)


def the_write(experiment):
    (site,) = (site for site in experiment.sites if site.op == "tensor.insert")
    return site


def test_an_order_decides_a_greedy_plan(experiment):
    assert [experiment.solve(order).cost for order in (None, list, reversed)] == [512, 512, 1920]
    with pytest.raises(ValueError, match="twice"):
        experiment.solve(lambda sites: sites * 2)


def test_a_pin_holds_and_leaves_the_experiment_as_it_was(experiment):
    site = the_write(experiment)
    plan = experiment.pin(site, "inplace").solve()
    assert (plan.moves[site].kind, plan.cost, experiment.solve().cost) == ("inplace", 1920, 512)
    done = plan.bufferize()
    assert done.report.restrictions and done.report.cost.copied == 960
    assert (
        insitu.verify(FOUR_WINDOWS, against=insitu.parse(done.text), examples=5).verdict == "right"
    )


def test_a_cost_function_changes_the_plan():
    plan = insitu.Experiment(FOUR_WINDOWS, cost=lambda site, move: move.copied > 250).solve()
    assert (plan.cost, sum(move.copied for move in plan.moves.values())) == (0, 960)
    with pytest.raises(ValueError, match="must return a number"):
        insitu.Experiment(FOUR_WINDOWS, cost=lambda site, move: -1).solve()


@pytest.mark.parametrize("unit", [1e-200, 1e-6, 1, 10**40])
def test_a_cost_may_have_any_unit(unit):
    def seconds(site, move):
        return move.copies * unit * (50 if move.copied > 250 else 1)

    plan = insitu.Experiment(ROOT / "examples/windows.mlir", cost=seconds).solve()
    assert plan.is_proved and plan.cost / unit == pytest.approx(5)
    assert f"cost is {5 * unit:.3g}" in plan.explain().to_text()


def test_a_view_that_a_layout_map_forbids_still_has_a_price():
    program = insitu.parse("""#m = affine_map<(d) -> ((d mod 2) * 4 + d floordiv 2)>
    func.func @f(%a: tensor<8xi32> {bufferization.buffer_layout = #m}, %i: index) -> i32 {
      %s = tensor.extract_slice %a[1] [4] [1] : tensor<8xi32> to tensor<4xi32>
      %x = tensor.extract %s[%i] : tensor<4xi32>
      return %x : i32
    }""")
    assert insitu.Experiment(program, cost=lambda site, move: move.copies).solve().cost == 1


def test_a_cost_function_sees_the_op_the_strides_and_the_spaces():
    program = insitu.parse(
        """func.func @f(%a: tensor<4x2xi32>, %b: tensor<4x6xi32>) -> W {
      %j = tensor.concat dim(1) %a, %b : (tensor<4x2xi32>, tensor<4x6xi32>) -> W
      %k = bufferization.alloc_tensor() copy(%j) {memory_space = "near"} : W
      return %k : W
    }""".replace("W", "tensor<4x8xi32>")
    )
    seen = set()

    def cost(site, move):
        if move.copied:
            sides = move.source_strides, move.strides, move.is_contiguous, move.space
            seen.add((site.operation.get("dim"), *sides))
        return 0

    options = insitu.Options(function_boundary_type_conversion="identity-layout-map")
    insitu.Experiment(program, options, cost=cost).solve()
    assert seen >= {(1, (2, 1), (8, 1), False, None), (None, (8, 1), (8, 1), True, '"near"')}


@pytest.mark.parametrize("path", CASES[::3], ids=lambda path: path.stem)
def test_the_moves_of_a_plan_add_up_to_its_cost(path):
    plan = insitu.Experiment(path).solve()
    measured = plan.bufferize().report.cost
    assert plan.cost == measured.moved
    for name in ("moved", "traffic", "copies"):
        total = sum(getattr(move, name) for move in plan.moves.values())
        assert total == pytest.approx(measured[name], abs=1)

    def cost(site, move):  # neither additive, nor nothing where there is no work
        return 1e-3 + (move.moved + move.refilled) ** 0.5

    own = insitu.Experiment(path, cost=cost).solve()
    assert own.is_proved and own.cost == pytest.approx(sum(starmap(cost, own.moves.items())))


def test_a_cost_prices_every_row_of_a_comparison():
    costs = {"bytes": lambda site, move: move.traffic, "broken": lambda site, move: 1 / 0}
    found = insitu.compare(FOUR_WINDOWS, strategies=["one-shot"], costs=costs, check=False)
    priced = [row for row in found.rows if row.cost]
    assert [row.strategy for row in priced] == ["optimal", "one-shot", "bytes"]
    for row in priced:
        assert row.prices == {"bytes": row.cost.traffic, "broken": None}
        assert "ZeroDivisionError" in row.message
    assert insitu.Comparison.from_json(found.to_json()).rows == found.rows
    assert "price: bytes" in found.to_csv()


def test_a_query_gives_sites(experiment):
    ((target, _),) = experiment.solve().query("copied")
    assert target == the_write(experiment)


def test_the_best_plans_are_distinct_and_in_order(experiment):
    plans = experiment.best(7)
    assert [plan.cost for plan in plans] == [512, 992, 992, 992, 992, 1024, 1472]
    assert len({tuple(plan.moves.values()) for plan in plans}) == 7


@pytest.mark.parametrize("saved", [TOO_LARGE.encode(), BOM_UTF8 + f"% é\r\n{TOO_LARGE}".encode()])
def test_a_rule_file_adds_a_conflict(tmp_path, saved):
    (rules := tmp_path / "rules.lp").write_bytes(saved)
    assert verified(FOUR_WINDOWS, rules=rules).report.cost.copied == 960
    assert {
        copy.rule for copy in insitu.explain(FOUR_WINDOWS, insitu.Options(rules=rules)).copies
    } == {"too_large"}


def test_an_exemption_can_be_switched_off():
    halves = case("write_one_half_read_the_other")
    assert verified(halves, without_exemptions="apart").report.cost.copied > 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("conflict(a, T) :- copied(T, _)", "syntax error"),
        ("conflict(a, T) :- copeid(T, _).", "did you mean copied/2"),
        ("conflict(a, T) :- not tensor(T).", "bound by no positive atom"),
        ("conflict(a, T) :- overlaps(may, T, _, _, _, _).", "neither public nor defined"),
        ("copied(1, 2).", "public relation"),
        (":- copied(_, _).", "needs a head"),
        ("p(T) :- tensor(T), not p(T).", "own negation"),
        ("p(0). p(N + 1) :- p(N).", "might not end"),
        ("{ p(1) }.", "choice"),
        ("conflict(a, T) :- move(T, fresh).", "a string goes here"),
        ("#script (python)\nopen('ran', 'w')\n#end.", "script"),
        ("p(@f(1)).", "script"),
        ('#include "other.lp".', "cannot include"),
    ],
)
def test_a_mistake_in_a_rule_file_is_located(tmp_path, monkeypatch, text, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.lp").write_text(f"% first\n{text}\n")
    with pytest.raises(insitu.InputError, match=rf"^rules.lp:2:\d+: error: .*{words}"):
        insitu.bufferize(FOUR_WINDOWS, insitu.Options(rules="rules.lp"))
    assert not (tmp_path / "ran").exists()


def test_a_site_may_be_given_by_its_name(experiment):
    name = the_write(experiment).name
    assert experiment.pin(name, "inplace").solve().cost == 1920
    assert experiment.forbid_copy(name).solve().cost == 1920
    with pytest.raises(ValueError, match="no sites match %none"):
        experiment.pin("%none", "fresh")


def test_with_the_peak_first_a_plan_shows_its_peak():
    options = insitu.Options(dealloc=True, objective="peak")
    experiment = insitu.Experiment(ROOT / "examples/windows.mlir", options)
    best, greedy = experiment.solve(), experiment.solve(insitu.orders.bottom_up)
    assert best.is_proved and not greedy.is_proved
    assert best.peak == best.bufferize().report.cost.peak < greedy.peak
    assert repr(best) == f"<Plan: peak {best.peak}, moved {best.cost}>"
    assert best.cost == sum(move.moved for move in best.moves.values())
