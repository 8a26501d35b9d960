"""The ops of `iree_linalg_ext` and `tm_tensor` stay the same ops, and copy only what they must."""

import pytest

import insitu
from support import PROGRAMS, bufferized, verified

F = "tensor<4xf32>"
Q = "tensor<1x2x2xf32>"
ADD = "{ ^bb0(%x: i32, %y: i32): %z = arith.addi %x, %y : i32\n D.yield %z : i32 }"
MORE = "{ ^bb0(%x: i32, %y: i32): %z = arith.cmpi sgt, %x, %y : i32\n D.yield %z : i1 }"
ROWS = "%i = arith.constant dense<[[3], [1]]> : tensor<2x1xi32>\n"
MAPS = ", ".join(
    f"affine_map<(b, m, k, j, n) -> ({each})>"
    for each in ("b, m, k", "b, j, k", "b, j, n", "", "b, m, n")
)
BOTH, IREE, TORCH = ("iree_linalg_ext", "tm_tensor"), ("iree_linalg_ext",), ("tm_tensor",)


def scan(inclusive, type_="T"):
    op = f"%r:2 = D.scan dimension(0) inclusive({inclusive}) ins(%in0 : {type_}) OUTS {ADD}"
    return [type_], [type_, "tensor<i32>"], op


# The dialects, the inputs, the inits, the op, and the bytes of the inits that it needs.
OPS = {
    "scatter": (IREE, ["H"], ["T"], f"{ROWS}%r:1 = D.scatter dimension_map = [0] unique_indices(true) ins(%in0, %i : H, tensor<2x1xi32>) OUTS {ADD}", 16),
    "torch's scatter": (TORCH, ["H"], ["T"], f"{ROWS}%r:1 = D.scatter {{dimension_map = array<i64: 0>}} unique_indices(true) ins(%in0, %i : H, tensor<2x1xi32>) OUTS {ADD}", 16),
    "gather": (IREE, ["T"], ["H"], f"{ROWS}%r:1 = D.gather dimension_map = [0] ins(%in0, %i : T, tensor<2x1xi32>) OUTS", 0),
    "sort": (BOTH, [], ["T"], f"%r:1 = D.sort dimension(0) OUTS {MORE}", 16),
    "inclusive scan": (BOTH, *scan("true"), 0),
    "exclusive scan": (BOTH, *scan("false"), 4),
    "scan of one element": (BOTH, *scan("true", "tensor<1xi32>"), 4),
    "topk": (BOTH, ["T"], ["H", "H"], f"%r:2 = D.topk dimension(0) ins(%in0 : T) OUTS {MORE}", 16),
    "fft": (IREE, [], [F, F], "%s = arith.constant 1 : index\n%r:2 = D.fft ins(%s : index) OUTS", 32),
    "attention": (IREE, [Q] * 3, [Q], f"%s = arith.constant 0.5 : f32\n%r:1 = D.attention {{indexing_maps = [{MAPS}]}} ins(%in0, %in1, %in2, %s : {Q}, {Q}, {Q}, f32) OUTS {{ ^bb0(%x: f32): D.yield %x : f32 }}", 0),
    "torch's attention": (TORCH, [Q] * 3, [Q], f"%r:1 = D.attention ins(%in0, %in1, %in2 : {Q}, {Q}, {Q}) OUTS", 0),
}  # fmt: skip


def function(name, dialect, *, returns_inits):
    _, inputs, inits, op, _ = OPS[name]
    names = [f"%out{at}" for at in range(len(inits))]
    parameters = [f"%in{at}: {t}" for at, t in enumerate(inputs)]
    parameters += [f"{n}: {t}" for n, t in zip(names, inits, strict=True)]
    op = op.replace("D.", f"{dialect}.").replace(
        "OUTS", f"outs({', '.join(names)} : {', '.join(inits)})"
    )
    values = [f"%r#{at}" for at in range(len(inits))] + names * returns_inits
    types = ", ".join(inits * (1 + returns_inits))
    return f"""func.func @f({", ".join(parameters)}) -> ({types}) {{
      {op} {":" if name == "fft" else "->"} {", ".join(inits)}
      return {", ".join(values)} : {types}
    }}"""


@pytest.mark.parametrize(("name", "dialect"), [(n, d) for n, op in OPS.items() for d in op[0]])
def test_an_init_is_copied_only_if_the_op_and_a_later_reader_both_need_it(name, dialect):
    in_place = verified(function(name, dialect, returns_inits=False), dealloc=True)
    assert f"{dialect}." in in_place.text and "memref.alloc" not in in_place.text
    aside = verified(function(name, dialect, returns_inits=True), dealloc=True)
    assert aside.report.cost.copied == OPS[name][-1]


def test_an_input_is_not_written_over_while_it_is_read():
    text = function("exclusive scan", "iree_linalg_ext", returns_inits=False)
    assert verified(text.replace("outs(%out0", "outs(%in0")).report.cost.allocs == 1


def test_an_update_of_a_cache_copies_only_its_indices():
    assert insitu.bufferize(PROGRAMS / "jax" / "kv_at_set.mlir").report.cost.copied < 1000


@pytest.mark.parametrize("name", ["kv_at_set_tiny", "sample_tiny"])
def test_jax_programs_are_right(name):
    verified(insitu.read(PROGRAMS / "jax" / f"{name}.mlir"), dealloc=True)


def test_a_plugin_may_still_describe_these_ops(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(
        "from insitu.plugin import *\n"
        "def register(plugin):\n"
        "    plugin.op('iree_linalg_ext.gather', Effects(reads=[0, 1], results=[Update(operand=2)]))\n"
    )
    text = function("gather", "iree_linalg_ext", returns_inits=True)
    assert bufferized(text, plugins=[plugin]).report.cost.copied == 8
