"""The cases and the small models: right, optimal, and costing what the report says."""

import json

import numpy as np
import pytest

import insitu
from insitu.ir import TensorType
from insitu.rules.options import LAYOUT_CONVERSIONS
from support import CASES, MODELS, case, stem, verified

SETTINGS = [
    {},
    {"moves": "inplace"},
    {"bufferize_function_boundaries": False},
    {"dealloc": True, "arena": True},
    *({"function_boundary_type_conversion": layout} for layout in LAYOUT_CONVERSIONS),
]


@pytest.mark.parametrize("path", CASES, ids=stem)
def test_a_case_gives_the_results_that_were_worked_out_for_it(path):
    given = json.loads(path.with_suffix(".json").read_text())
    done = insitu.bufferize(path)
    results = insitu.run(insitu.parse(done.text), inputs=given["args"]).results
    assert [np.asarray(result).tolist() for result in results] == given["results"]
    assert done.report.status == "optimal"
    for options in SETTINGS:
        found = insitu.verify(path, insitu.Options(**options), inputs=given["args"])
        assert found.verdict == "right", (options, found.message)


@pytest.mark.parametrize(
    ("name", "moves", "copied"),
    [
        ("greedy_four_windows_one_write", "inplace", 256),
        ("greedy_no_single_order_wins", "inplace", 272),
        ("greedy_callee_makes_caller_copy", "inplace", 128),
        ("recursive_reader", "inplace", 0),
        ("read_in_one_arm_write_after_join", "inplace", 0),
        ("loop_yields_fresh_tensor", "inplace", 0),
        ("greedy_copy_in_loop_not_before", "all", 128),
        ("loop_swaps_two_tensors", "all", 0),
        ("write_one_half_read_the_other", "all", 0),
        ("loop_slices_init_not_iter_arg", "all", 0),
        ("result_built_aside_then_inserted", "all", 0),
        ("shared_empty_then_materialize", "all", 0),
    ],
)
def test_a_case_copies_no_more_than_it_must(name, moves, copied):
    assert insitu.bufferize(case(name), insitu.Options(moves=moves)).report.cost.copied == copied


@pytest.mark.parametrize("path", MODELS, ids=stem)
def test_a_model_is_right_and_its_report_is_what_a_run_counts(path):
    options = insitu.Options(dealloc=True)
    done = insitu.bufferize(path, options)
    output = insitu.parse(done.text)
    assert insitu.verify(path, options, against=output, examples=2).verdict == "right"
    assert done.report.status == "optimal"
    (entry,) = [
        op
        for op in output.module.body.ops
        if op.name == "func.func" and op.get("sym_visibility") != "private"
    ]
    zeros = [np.zeros(t.shape, int).tolist() for t in entry.get("function_type").inputs]
    counts = insitu.run(output, inputs=zeros).counts
    for criterion in ("copied", "allocated", "peak"):
        assert done.report.cost[criterion] == getattr(counts, criterion), criterion


def test_the_window_of_a_pooling_op_is_not_allocated():
    (unet,) = (path for path in MODELS if path.stem == "unet_tiny")
    assert "memref.get_global @__constant_2x2xf32" in insitu.bufferize(unet).text


@pytest.mark.parametrize("name", ["train_mlp_adam", "jax_heat", "fused_for_mlp"])
def test_a_model_copies_nothing(name):
    (path,) = (path for path in MODELS if path.stem == f"{name}_tiny")
    assert insitu.bufferize(path).report.cost.copied == 0


@pytest.mark.parametrize("path", MODELS[::3], ids=stem)
def test_without_boundaries_only_bridges_are_left_on_tensors(path):
    output = insitu.bufferize(path, insitu.Options(bufferize_function_boundaries=False)).program
    on_tensors = {
        op.name
        for op in output.module.walk()
        if any(isinstance(value.type, TensorType) for value in (*op.operands, *op.results))
    }
    assert on_tensors - {"func.call"} == {
        "bufferization.to_buffer",
        "bufferization.to_tensor",
        "func.return",
    }


@pytest.mark.parametrize("path", CASES[::4], ids=stem)
def test_a_second_run_on_the_output_changes_nothing(path):
    first = verified(path, dealloc=True).text
    assert insitu.bufferize(insitu.parse(first), insitu.Options(dealloc=True)).text == first


RANK_70 = f"tensor<{'1x' * 69}2xi32>"
UNUSUAL = {
    "rank 70": f"""func.func @f(%t: {RANK_70}, %v: i32, %i: index) -> ({RANK_70}, {RANK_70}) {{
      %k = arith.constant dense<3> : {RANK_70}
      %u = tensor.insert %v into %t[{", ".join(["%i"] * 70)}] : {RANK_70}
      %w = arith.addi %t, %k : {RANK_70}
      return %u, %w : {RANK_70}, {RANK_70} }}""",
    "llvm.func": """llvm.func @declared(i32)
    llvm.func @k(%v: i32 {llvm.noundef}) -> i32 attributes {passthrough = ["readnone"]} {
      %i = arith.constant 0 : index  %t = tensor.splat %v : tensor<4xi32>
      %x = tensor.extract %t[%i] : tensor<4xi32>
      llvm.return %x : i32 }""",
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_program_is_bufferized_and_explained(name):
    source = insitu.parse(UNUSUAL[name])
    options = insitu.Options(dealloc=True, arena=True, memory_limit=64, results_to_out_params=True)
    assert "tensor<" not in insitu.bufferize(source, options).text
    assert str(insitu.explain(source, options))
