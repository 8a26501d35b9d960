"""The drawn programs are valid, have a meaning, keep to their switches and shrink."""

import pickle
import re
from collections import Counter
from functools import cache
from random import Random

import numpy as np
import pytest
from hypothesis import HealthCheck, find, given, seed, settings

import insitu
from insitu.ir import TensorType, run_passes
from insitu.ir.types import is_static
from insitu.verify.shrinking import count_ops
from insitu.verify.strategies import drawn_by, programs
from insitu.verify.strategies.dice import STEP_BYTES
from insitu.verify.strategies.draft import Switches
from insitu.verify.strategies.pruning import pruned

QUIET = settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
ONE_SHOT = "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops}"

DRAWN_OPS = {
    "affine": "for",
    "arith": "constant select index_cast",
    "bufferization": "alloc_tensor dealloc_tensor materialize_in_destination to_buffer to_tensor",
    "cf": "br cond_br switch",
    "func": "call",
    "linalg": "fill copy generic map reduce matmul transpose broadcast softmax pack unpack",
    "ml_program": "global_load global_store",
    "scf": "execute_region for forall if index_switch while",
    "shape": "assuming",
    "tensor": "bitcast cast collapse_shape concat dim empty expand_shape extract extract_slice "
    "from_elements gather generate insert insert_slice pad parallel_insert_slice rank reshape scatter splat",
    "vector": "gather scatter mask transfer_read transfer_write",
}
DRAWN_TEXT = (
    *("writable = false", "writable = true", 'access = "read"', "manual_deallocation"),
    *("buffer_layout = strided", "buffer_layout = affine_map", "memory_space", "module @"),
    *("tensor<?", "tensor<*", "tensor<i32>", "xcomplex<", "xvector<"),
)
RARE_HAZARDS = (
    *(
        "op that needs a dense buffer",
        "negative stride",
        "stride of zero",
        "layout without strides",
    ),
    *("one of two unit dimensions dropped", "index that wraps round", "integers of several widths"),
    *("equal values in two regions", "pad whose region is undefined inside", "asynchronous task"),
    *("tensor in the region of a reduction", "restrict memref that is reached another way"),
    *("chain that ends in a larger tensor", "offset that is read from a tensor"),
    *("op that only moves elements", "global that is loaded, updated and stored"),
    *("op of a front end", "result that is paired with an argument"),
    *("dynamic size with a bound", "select between a tensor and its update"),
    *("update of a value that was materialized", "concat that extends another"),
    *("assertion before an insertion", "load that states an alignment", "dense resource"),
    *("callee that is marked free of effects", "size that is passed to a callee"),
    *("expansion into several dynamic sizes", "step that passes the end of its loop"),
    "windows that overlap",
)


@cache
def sample(count, **switches):
    drawn = []

    @seed(0)
    @settings(QUIET, max_examples=count)
    @given(programs(**switches))
    def collect(example):
        drawn.append(example)

    collect()
    return drawn


@cache
def unrelated(count):
    """Hypothesis varies its earlier examples, so which rare kinds it shows is a matter of luck."""
    random = Random(0)
    return [drawn_by(lambda: random.randbytes(STEP_BYTES), Switches()) for _ in range(count)]


def test_each_program_has_defined_results_on_each_of_its_inputs():
    for example in sample(330):
        for arguments in example.inputs:
            ran = insitu.run(example.program, inputs=arguments, function=example.function)
            assert not any(np.ma.is_masked(result) for result in ran.results), example


def test_the_ops_layouts_and_attributes_all_come_up():
    wanted = {f"{dialect}.{op}" for dialect, ops in DRAWN_OPS.items() for op in ops.split()}
    assert wanted - {op for example in unrelated(1000) for op in example.ops} == set()
    text = "".join(example.text for example in unrelated(1000))
    assert [part for part in DRAWN_TEXT if part not in text] == []


@pytest.mark.parametrize(
    ("hazard", "least"),
    [
        ("use after an update", 500),
        ("shared init", 300),
        ("loop that swaps tensors", 50),
        ("slice of a slice", 30),
        ("update of a constant", 50),
        ("partial write", 50),
        ("masked write", 50),
        *((hazard, 5) for hazard in RARE_HAZARDS),
    ],
)
def test_hazards_are_dense(hazard, least):
    assert sum(hazard in example.hazards for example in unrelated(1000)) >= least


def test_ops_lists_what_the_parser_finds():
    for example in sample(330)[:100]:
        parsed = Counter(op.name for op in example.program.module.walk())
        assert not Counter(example.ops) - parsed
        unlisted = set(parsed - Counter(example.ops))  # the bodies that named ops imply
        assert all(re.match(r"arith|linalg.yield|vector.yield|builtin", op) for op in unlisted)


def test_constant_programs_have_constant_sizes_and_trips_and_no_branch():
    for example in sample(150, constant=True):
        ops = list(example.program.module.walk())
        assert not re.search(r"cf\.(cond_br|switch)|scf\.(if|while|index_switch)", example.text)
        assert example.text.count("func.func @") == 1
        assert all(
            is_static(r.type) for op in ops for r in op.results if isinstance(r.type, TensorType)
        )
        constants = {op.result for op in ops if op.name == "arith.constant"}
        assert all(set(op.operands[:3]) <= constants for op in ops if op.name == "scf.for")


@pytest.mark.parametrize("most", [2, 6, 15])
def test_max_ops_is_reached_and_never_passed(most):
    assert max(len(example.ops) for example in sample(60, max_ops=most)) == most


def test_no_program_has_fewer_than_two_ops():
    with pytest.raises(ValueError, match="at least 2"):
        programs(max_ops=1)


def test_one_shot_takes_nearly_all_that_is_drawn_for_it():
    def refusals(examples):
        count = 0
        for example in examples:
            try:
                run_passes(example.program, ONE_SHOT)
            except insitu.InputError:
                count += 1
        return count

    # The bindings' One-Shot lacks ml_program, which that of mlir-opt has.
    assert refusals(e for e in sample(100, one_shot=True) if "ml_program" not in e.text) <= 5


@pytest.mark.parametrize(("op", "fewest"), [("tensor.insert", 3), ("scf.for", 8), ("scf.if", 7)])
def test_a_program_shrinks_to_the_op_that_matters(op, fewest):
    limits = settings(QUIET, max_examples=500)

    def has_it(example):  # in its only function, since pruning never makes a callee the entry
        is_plain = not example.hazards & {
            "vector elements",
            "complex elements",
        }  # nor these arguments
        return is_plain and op in example.ops and example.ops.count("func.func") == 1

    found = find(programs(), has_it, settings=limits, random=Random(0))
    assert len(found.ops) <= 24  # the largest single step, as Hypothesis shrinks by whole steps
    assert len(pruned(found, lambda smaller: op in smaller.ops).ops) <= fewest


def test_pruning_gives_smaller_programs_with_an_input_for_each_argument():
    count = 0
    for example in sample(15, max_ops=15):
        tried = []
        assert pruned(example, tried.append) is example
        for smaller in tried:
            count += 1
            entry = next(
                op for op in smaller.program.module.walk() if op.get("sym_name") == "entry"
            )
            assert {len(each) for each in smaller.inputs} == {len(entry.body.arguments)}
            assert count_ops(smaller.program) <= count_ops(example.program)
    assert count > 200


def test_an_example_can_go_to_another_process_once_parsed():
    example = sample(330)[50]
    assert example.program.module.name == "builtin.module"
    assert pickle.loads(pickle.dumps(example)) == example
