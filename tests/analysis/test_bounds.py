"""Each bound is tight on some program, where one byte more is an internal error."""

from pathlib import Path

import pytest
from msgspec.structs import replace

import insitu
from insitu.analysis import settle, smt
from insitu.analysis.forms import floor
from insitu.analysis.memory.bounds import crests, queries
from insitu.analysis.memory.order import search
from insitu.analysis.memory.relax import bounding
from insitu.ir.errors import InternalError
from support import PROGRAMS, bufferized, program

WINDOWS = Path(__file__).parents[2] / "examples/windows.mlir"
CHAIN = """func.func @entry(%a: T) -> T {
  %b = arith.muli %a, %a : T
  %c = arith.addi %b, %b : T
  return %c : T }"""
CALLS = "func.func private @f0(%t: T) -> T { return %t : T }" + "".join(
    f"""func.func {"private" * (n < 4)} @f{n}(%t: T) -> T {{
      %a = arith.muli %t, %t : T
      %u = arith.addi %a, %t : T
      %b = call @f{n - 1}(%u) : (T) -> T
      %r = arith.addi %a, %b : T
      return %r : T }}"""
    for n in range(1, 5)
)
PEAK = {"dealloc": True, "objective": "peak"}


def model(name):
    return PROGRAMS / "models" / f"{name}_tiny.mlir"


def raised(owner, name, by):
    def patch(monkeypatch):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: by(original(*given, **named)))

    return patch


def one_more_of_each(floors):
    return {name: amount + 1 for name, amount in floors.items()}


def crest_by_one(monkeypatch):
    original = crests.Crests.__init__

    def init(self, *given):
        original(self, *given)
        self.peak += 1

    monkeypatch.setattr(crests.Crests, "__init__", init)


BOUNDS = {
    "the moves' prices": (WINDOWS, {}, raised(settle, "_bound", lambda bound: bound + 1)),
    "the fixed ops": (CHAIN, {}, raised(settle, "as_reported", one_more_of_each)),
    "what is surely live": (CHAIN, PEAK, crest_by_one),
    "Z3's least at a crest": (
        CALLS,
        PEAK,
        raised(queries.Queries, "least_at_the_crest", lambda least: least + 1),
    ),
    "Z3's least price": (
        model("jax_rnn_grad"),
        {},
        raised(smt.Z3, "ask", lambda answer: replace(answer, least=answer.least + 1)),
    ),
    "a cut": (
        CHAIN,
        {**PEAK, "allow": "reorder"},
        raised(search, "cut_at", lambda found: (replace(found[0], bytes=found[0].bytes + 1), ())),
    ),
    "an order's peak": (
        CHAIN,
        {**PEAK, "allow": "reorder"},
        raised(bounding.Searched, "peak", lambda n: n + 1),
    ),
    "what any order moves": (
        WINDOWS,
        {"allow": "reorder"},
        raised(floor, "in_units", lambda n: n + 1),
    ),
}


@pytest.mark.parametrize("name", BOUNDS)
def test_a_bound_above_the_cost_is_an_internal_error(name, monkeypatch):
    source, options, raise_it = BOUNDS[name]
    source, options = (
        program(source) if isinstance(source, str) else source,
        insitu.Options(**options),
    )
    assert insitu.bufferize(source, options).report.status == "optimal"
    raise_it(monkeypatch)
    with pytest.raises(InternalError):
        insitu.bufferize(source, options)


@pytest.mark.parametrize(
    "name", ["fused_for_mlp", "jax_heat", "jax_rnn_grad", "padded_for_mlp", "vectorized_mlp"]
)
def test_loops_are_bounded_in_every_order(name):
    path = Path(__file__).parents[2] / f"benchmarks/models/{name}.mlir"
    report = insitu.bufferize(path, insitu.Options(allow="reorder", **PEAK)).report
    assert report.status == "optimal"


@pytest.mark.parametrize(("name", "allocs"), [("jax_wave", 4), ("unet", 14)])
def test_the_plan_with_the_lower_peak_makes_no_needless_allocations(name, allocs):
    path = Path(__file__).parents[2] / f"benchmarks/models/{name}.mlir"
    assert insitu.bufferize(path, insitu.Options(dealloc=True)).report.cost.allocs <= allocs


def test_a_bound_on_traffic_is_rounded_as_its_cost_is():
    text = """func.func @entry(%i: index, %a: tensor<4xi32>) -> tensor<4xi32> {
      %r = scf.index_switch %i -> tensor<4xi32>
      case 0 {
        %copy = bufferization.alloc_tensor() copy(%a) : tensor<4xi32>
        scf.yield %copy : tensor<4xi32>
      }
      case 1 { scf.yield %a : tensor<4xi32> }
      default { scf.yield %a : tensor<4xi32> }
      return %r : tensor<4xi32>
    }"""
    report = insitu.bufferize(program(text), insitu.Options(objective="traffic")).report
    assert (report.cost.traffic, report.lower_bound["traffic"]) == (10, 10)  # a third of 32


def test_a_tensor_is_not_live_until_its_dealloc_tensor():
    text = """func.func @f(%x: T, %i: index) -> (i32, T) {
      %e = bufferization.alloc_tensor() : T
      %a = linalg.add ins(%x, %x : T, T) outs(%e : T) -> T
      %first = tensor.extract %a[%i] : T
      %o = tensor.empty() : T
      %b = linalg.mul ins(%x, %x : T, T) outs(%o : T) -> T
      bufferization.dealloc_tensor %a : T
      return %first, %b : i32, T
    }"""
    report = bufferized(text, dealloc=True, objective="peak").report
    assert (report.cost.peak, report.status) == (16, "optimal")


def test_a_window_whose_size_is_a_constant_operand_is_bounded():
    text = """func.func @f(%x: T) -> (T, tensor<?xi32>) {
      %c2 = arith.constant 2 : index
      %e = tensor.empty() : T
      %a = linalg.add ins(%x, %x : T, T) outs(%e : T) -> T
      %part = tensor.extract_slice %a[0] [%c2] [1] : T to tensor<?xi32>
      return %a, %part : T, tensor<?xi32>
    }"""
    assert bufferized(text, dealloc=True, objective="peak", allow="reorder").report.cost.peak == 16


def test_a_fill_is_not_live_until_slices_of_it_that_are_all_filled_anew():
    path = PROGRAMS / "slices_of_a_fill_in_parallel.mlir"
    assert insitu.bufferize(path, insitu.Options(dealloc=True)).report.cost.peak <= 192


def test_the_source_of_a_copy_may_make_room_for_another_result_of_its_op():
    """%s is copied to the out-parameter, and only then does %r#0 need a buffer."""
    text = """func.func @entry(%a: T, %b: T, %i: index, %v: i32) -> (tensor<i32>, i32) {
      %u = tensor.insert %v into %a[%i] : T
      %x = tensor.extract %u[%i] : T
      %s = tensor.extract_slice %u[0] [1] [1] : T to tensor<i32>
      %r:2 = iree_linalg_ext.scan dimension(0) inclusive(false)
          ins(%a : T) outs(%b, %s : T, tensor<i32>) {
      ^bb0(%left: i32, %right: i32):
        iree_linalg_ext.yield %v : i32
      } -> T, tensor<i32>
      return %r#1, %x : tensor<i32>, i32 }"""
    options = {"donate_arguments": True, "results_to_out_params": True}
    report = bufferized(text, objective="allocated", moves="place,reuse,deliver", **options).report
    assert report.cost.allocated == report.lower_bound["allocated"] == 0


def test_a_part_may_be_assumed_larger_than_the_window_that_it_is_built_in():
    text = """func.func @entry(%t: T, %n: index, %i: index, %v: i32) -> T {
      %c2 = arith.constant 2 : index
      %s = tensor.splat %v[%n] : tensor<?xi32>
      %r = tensor.insert_slice %s into %t[%i] [%c2] [1] : tensor<?xi32> into T
      return %r : T }"""
    report = insitu.bufferize(program(text), insitu.Options(moves="refill,place")).report
    assert report.lower_bound["moved"] <= report.cost.moved == 8
