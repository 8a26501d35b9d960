"""Programs that repeat one piece: a step, a loop, a branch or a function. Each yields its lines."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from benchmarks.crowded import OTHERS, Shape, add, leaving, opening, write_then_read
from benchmarks.shapes import WHOLE, Lines, insert

_RESNET = Path(__file__).with_name("models") / "resnet18.mlir"


def _call(result: str, callee: str, tensor: str) -> str:
    operands, types = ", ".join(OTHERS), ", ".join(OTHERS.values())
    return f"{result} = call {callee}({tensor}, {operands}) : ({WHOLE}, {types}) -> {WHOLE}"


def _calling_each(n: int) -> Lines:
    yield from opening()
    yield from (_call(f"%t{k + 1}", f"@f{k}", f"%t{k}") for k in range(n))
    yield leaving("return", [f"%t{n}"])


def _stacked(n: int, body: Callable[[str], Lines]) -> Lines:
    """Functions whose `body` is given the one below to call."""
    for k in range(n + 1):
        yield from opening(name=f"private @f{k}" if k < n else "@entry")
        if k == 0:
            yield add("%r", "%t0", "%x", "%t0")
        else:
            yield from body(f"@f{k - 1}") if k < n else [_call("%r", f"@f{k - 1}", "%t0")]
        yield leaving("return", ["%r"])


def call_tree(n: int) -> Lines:
    """Each function calls the one below it twice."""

    def body(below: str) -> Lines:
        yield _call("%once", below, "%t0")
        yield _call("%r", below, "%once")

    return _stacked(n, body)


def held_over_calls(n: int) -> Lines:
    """Each function keeps a temporary while the one below it runs."""

    def body(below: str) -> Lines:
        yield f"%e = tensor.empty() : {WHOLE}"
        yield add("%kept", "%t0", "%x", "%e")
        yield _call("%got", below, "%kept")
        yield add("%r", "%kept", "%got", "%e")

    return _stacked(n, body)


def states(n: int) -> Lines:
    """Functions that are called in turn, and each add to their own global."""
    for k in range(n):
        yield f"ml_program.global private mutable @g{k}(dense<1.0> : {WHOLE}) : {WHOLE}"
        yield from opening(name=f"private @f{k}")
        yield f"%old = ml_program.global_load @g{k} : {WHOLE}"
        yield add("%new", "%old", "%t0", "%old")
        yield f"ml_program.global_store @g{k} = %new : {WHOLE}"
        yield leaving("return", ["%new"])
    yield from _calling_each(n)


def small_functions(n: int) -> Lines:
    """Functions that are called in turn, and each need a copy."""
    for k in range(n):
        yield from opening(name=f"private @f{k}")
        yield from write_then_read("%r", "%t0")
        yield leaving("return", ["%r"])
    yield from _calling_each(n)


def writers(n: int) -> Lines:
    """A sum of updates that all start from one tensor."""
    yield from opening()
    yield f"%s0 = tensor.splat %f : {WHOLE}"
    for k in range(n):
        yield insert(f"%u{k}", "%t0")
        yield add(f"%s{k + 1}", f"%s{k}", f"%u{k}", f"%s{k}")
    yield leaving("return", [f"%s{n}"])


def parameters(n: int) -> Lines:
    """An optimizer's step, which returns each parameter in its own argument."""
    pairs = (f"%w{k}: {WHOLE} {{tf.aliasing_output = {k} : i32}}, %g{k}: {WHOLE}" for k in range(n))
    yield f"func.func @entry({', '.join(pairs)}) -> ({', '.join([WHOLE] * n)}) {{"
    yield f"%e = tensor.empty() : {WHOLE}"
    yield from (add(f"%r{k}", f"%w{k}", f"%g{k}", "%e") for k in range(n))
    yield leaving("return", [f"%r{k}" for k in range(n)])


def growing_cache(n: int) -> Lines:
    """Unrolled decoding: each step joins a row to a cache, and sums the cache to the next row."""
    caches = [f"tensor<{rows}x64xf32>" for rows in range(1, n + 2)]
    row = caches[0]
    yield f"func.func @entry(%t0: {row}, %h0: {WHOLE}, %f: f32) -> ({WHOLE}, {caches[n]}) {{"
    for k, (old, new) in enumerate(pairwise(caches)):
        yield f"%r{k} = tensor.expand_shape %h{k} [[0, 1]] output_shape [1, 64]"
        yield f": {WHOLE} into {row}"
        yield f"%t{k + 1} = tensor.concat dim(0) %t{k}, %r{k} : ({old}, {row}) -> {new}"
        yield f"%z{k} = tensor.splat %f : {WHOLE}"
        yield f"%h{k + 1} = linalg.reduce {{ arith.addf }} ins(%t{k + 1} : {new})"
        yield f"outs(%z{k} : {WHOLE}) dimensions = [0]"
    yield f"return %h{n}, %t{n} : {WHOLE}, {caches[n]}\n}}"


def wide_concat(n: int) -> Lines:
    """One concat of parts that are each computed from the last."""
    whole = f"tensor<{64 * n}xf32>"
    yield f"func.func @entry(%t0: {WHOLE}, %x: {WHOLE}) -> {whole} {{"
    yield f"%e = tensor.empty() : {WHOLE}"
    yield from (add(f"%t{k + 1}", f"%t{k}", "%x", "%e") for k in range(n))
    parts = ", ".join(f"%t{k + 1}" for k in range(n))
    yield f"%r = tensor.concat dim(0) {parts} : ({', '.join([WHOLE] * n)}) -> {whole}"
    yield leaving("return", ["%r"], whole)


def loop_row(n: int) -> Lines:
    """Loops in a row, each of which reads the tensor that it starts from."""
    yield from opening()
    for k in range(n):
        yield f"%t{k + 1} = scf.for %k = %c0 to %i step %c1 iter_args(%a = %t{k}) -> {WHOLE} {{"
        yield add("%b", "%a", f"%t{k}", "%a")
        yield leaving("scf.yield", ["%b"])
    yield leaving("return", [f"%t{n}"])


def branch_row(n: int) -> Lines:
    """Branches in a row, each of which gives a new tensor or its old one."""
    yield from opening()
    for k in range(n):
        yield f"%t{k + 1} = scf.if %p -> {WHOLE} {{"
        yield from write_then_read("%u", f"%t{k}")
        yield leaving("scf.yield", ["%u"]) + " else {"
        yield leaving("scf.yield", [f"%t{k}"])
    yield leaving("return", [f"%t{n}"])


def dynamic_batch(n: int) -> Lines:
    """Residual layers on a batch whose size each of them asks for."""
    batch, weights = "tensor<?x64xf32>", "tensor<64x64xf32>"
    yield f"func.func @entry(%t0: {batch}, %w: {weights}, %f: f32) -> {batch} {{"
    yield "%c0 = arith.constant 0 : index"
    for k in range(n):
        yield f"%n{k} = tensor.dim %t{k}, %c0 : {batch}"
        yield f"%e{k} = tensor.empty(%n{k}) : {batch}"
        yield f"%z{k} = linalg.fill ins(%f : f32) outs(%e{k} : {batch}) -> {batch}"
        yield f"%m{k} = linalg.matmul ins(%t{k}, %w : {batch}, {weights})"
        yield f"outs(%z{k} : {batch}) -> {batch}"
        yield f"%t{k + 1} = linalg.add ins(%m{k}, %t{k} : {batch}, {batch})"
        yield f"outs(%e{k} : {batch}) -> {batch}"
    yield leaving("return", [f"%t{n}"], batch)


def resnet(n: int) -> Lines:
    """Copies of ResNet-18 with weights of their own. Each one's image comes from the last."""
    found = re.search(
        r"(?s)(.*)  func.func @main\((.*?)\) -> (\S+) \{\n(.*)    return (%\w+) : \S+\n(.*)",
        _RESNET.read_text(),
    )
    assert found
    before, signature, scores, body, result, after = found.groups()
    (image, image_type), *weights = re.findall(r"(%arg\d+): (tensor<[^>]*>)", signature)

    def in_copy(k: int, text: str) -> str:
        return re.sub(r"%(\w+)", rf"%net{k}.\1", text)

    arguments = [in_copy(0, f"{image}: {image_type}")]
    arguments += [in_copy(k, f"{name}: {type_}") for k in range(n) for name, type_ in weights]
    yield f"{before}func.func @main({', '.join(arguments)}) -> {scores} {{"
    yield "%zero = arith.constant 0 : index"
    for k in range(n):
        if k:
            yield f"%score{k} = tensor.extract {in_copy(k - 1, result)}[%zero, %zero] : {scores}"
            yield f"{in_copy(k, image)} = tensor.splat %score{k} : {image_type}"
        yield in_copy(k, body)
    yield f"return {in_copy(n - 1, result)} : {scores}\n{after}"


_HUNDREDS = (100, 1_000)
REPEATED = {
    shape.lines.__name__: shape
    for shape in (
        *(Shape(call_tree, (4, 40)), Shape(held_over_calls, _HUNDREDS), Shape(states, _HUNDREDS)),
        *(Shape(small_functions, _HUNDREDS), Shape(writers), Shape(parameters, (300, 3_000))),
        *(Shape(growing_cache, _HUNDREDS), Shape(wide_concat, (300, 3_000))),
        *(Shape(loop_row, _HUNDREDS), Shape(branch_row, _HUNDREDS)),
        *(Shape(dynamic_batch, _HUNDREDS), Shape(resnet, (1, 10))),
    )
}
