"""The front ends' ops mean what IREE's own lowering to loops makes of them."""

import numpy as np
import pytest

import insitu
from insitu.ir import parse, run_passes

SUBTRACTS = "{ ^bb0(%x: f32, %y: f32): %z = arith.subf %x, %y : f32  D.yield %z : f32 }"
COMPARES = "{ ^bb0(%x: f32, %y: f32): %z = arith.cmpf ogt, %x, %y : f32  D.yield %z : i1 }"
BY_KEY = COMPARES.replace("%y: f32)", "%y: f32, %p: i32, %q: i32)")
SCATTER = "scatter dimension_map = {} unique_indices(false)"
# The op, its inputs, its inits and its region.
OPS = {
    "scatter of rows": (SCATTER.format([0]), "5x3xf32 5x1xi32", "4x3xf32", SUBTRACTS),
    "scatter without a last dimension": (SCATTER.format([0]), "2x3x2xf32 2x3xi32", "4x2xf32", SUBTRACTS),
    "scatter of elements": (SCATTER.format([1, 0]), "6xf32 6x2xi32", "3x4xf32", SUBTRACTS),
    "gather": ("gather dimension_map = [1, 0]", "3x4x2xf32 5x2xi32", "5x2xf32", ""),
    "sort with ties": ("sort dimension(0)", "", "7x2xf32 7x2xi32", BY_KEY),
    "sort of one": ("sort dimension(1)", "", "2x1xf32", COMPARES),
    "inclusive scan": ("scan dimension(1) inclusive(true)", "2x4xf32", "2x4xf32 2xf32", SUBTRACTS),
    "exclusive scan": ("scan dimension(0) inclusive(false)", "4xf32", "4xf32 f32", SUBTRACTS),
    "scan of one": ("scan dimension(0) inclusive(true)", "1xf32", "1xf32 f32", SUBTRACTS),
    "topk": ("topk dimension(1)", "2x7xf32", "2x3xf32 2x3xi32", COMPARES),
    "topk with indices": ("topk dimension(0)", "7xf32 7xi32", "3xf32 3xi32", COMPARES),
    "fft": ("fft", "stage", "2x8xf32 2x8xf32", ""),
    "fft with factors": ("fft", "stage 2xf32 2xf32", "8xf32 8xf32", ""),
}  # fmt: skip


def written(kind, head, inputs, inits, region, dialect="iree_linalg_ext"):
    types = ["index" if x == "stage" else f"{kind}<{x}>" for x in f"{inputs} {inits}".split()]
    names, count = [f"%a{at}" for at in range(len(types))], len(inputs.split())

    def group(word, part):
        return f"{word}({', '.join(names[part])} : {', '.join(types[part])})" * bool(names[part])

    text = f"{dialect}.{head} {group('ins', slice(count))} {group('outs', slice(count, None))}"
    text += f" {region.replace('D.', f'{dialect}.')}"
    header = f"func.func @f({', '.join(map(': '.join, zip(names, types, strict=True)))})"
    if kind == "memref":
        return parse(f"{header} {{ {text}\nreturn }}")
    results, own = ", ".join(types[count:]), ", ".join(f"%r{n[2:]}" for n in names[count:])
    arrow = ":" if head == "fft" else "->"
    return parse(
        f"{header} -> ({results}) {{ {own} = {text} {arrow} {results}\nreturn {own} : {results} }}"
    )


def drawn(types, random):
    shapes = ([int(n) for n in type_.split("x")[:-1]] for type_ in types.split())
    return [
        2 if t == "stage" else random.integers(0, 3, s)
        for t, s in zip(types.split(), shapes, strict=True)
    ]


@pytest.mark.parametrize("name", OPS)
def test_an_op_does_what_its_loops_do(name):
    _, inputs, inits, _ = op = OPS[name]
    on_tensors, on_buffers = written("tensor", *op), written("memref", *op)
    loops = run_passes(on_buffers, "func.func(iree-linalg-ext-to-loops)")
    assert not any(op.dialect == "iree_linalg_ext" for op in loops.module.walk())
    for seed in range(3):
        arguments = drawn(f"{inputs} {inits}", np.random.default_rng(seed))
        count = len(inits.split())
        wanted = list(insitu.run(loops, inputs=arguments).buffers.values())[-count:]
        for got in (
            insitu.run(on_tensors, inputs=arguments).results,
            list(insitu.run(on_buffers, inputs=arguments).buffers.values())[-count:],
        ):
            for ours, theirs in zip(got, wanted, strict=True):
                np.testing.assert_allclose(ours.filled(-99), theirs.filled(99), atol=1e-5)


def attended(query, key, value, scale, mask):
    powers = np.exp(query @ key.swapaxes(1, 2) * scale) * mask
    return powers / powers.sum(2, keepdims=True) @ value


def test_attention_is_a_softmax_between_two_products():
    types = "2x3x4xf32 2x5x4xf32 2x5x6xf32"
    *operands, init = drawn(f"{types} 2x3x6xf32", np.random.default_rng(0))
    mask = np.broadcast_to(np.tril(np.ones((3, 5), bool)), (2, 3, 5))
    torch = written("tensor", "attention", f"{types} 2x3x5xi1", "2x3x6xf32", "", "tm_tensor")
    (got,) = insitu.run(torch, inputs=[*operands, mask, init]).results
    np.testing.assert_allclose(got, attended(*operands, 0.5, mask), 1e-5)

    maps = (
        f"affine_map<(b, m, k, j, n) -> ({x})>"
        for x in ("b, m, k", "b, j, k", "b, j, n", "", "b, m, n")
    )
    q, k, v, o = (f"tensor<{x}>" for x in f"{types} 2x3x6xf32".split())
    iree = parse(f"""func.func @f(%q: {q}, %k: {k}, %v: {v}, %s: f32, %o: {o}) -> {o} {{
      %r = iree_linalg_ext.attention {{indexing_maps = [{", ".join(maps)}]}}
          ins(%q, %k, %v, %s : {q}, {k}, {v}, f32) outs(%o : {o}) {{
      ^bb0(%x: f32):
        %y = arith.negf %x : f32
        iree_linalg_ext.yield %y : f32
      }} -> {o}
      return %r : {o} }}""")
    (got,) = insitu.run(iree, inputs=[*operands, 0.25, init]).results
    np.testing.assert_allclose(got, attended(*operands, -0.25, 1), 1e-5)


def test_an_output_may_not_overlap_an_input():
    source = parse(f"""func.func @f(%a: memref<4xf32>, %t: memref<f32>) {{
      iree_linalg_ext.scan dimension(0) inclusive(false) ins(%a : memref<4xf32>)
          outs(%a, %t : memref<4xf32>, memref<f32>) {SUBTRACTS.replace("D.", "iree_linalg_ext.")}
      return }}""")
    with pytest.raises(insitu.InputError, match="overlaps another operand"):
        insitu.run(source, inputs=[[1, 2, 3, 4], 0])
