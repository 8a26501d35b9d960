"""Programs that need copies, or keep many tensors alive at once. Each yields its lines."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.shapes import MATRIX, TILE, WHOLE, Lines, insert

_GPT2 = Path(__file__).with_name("models") / "gpt2.mlir"
OTHERS = {"%x": WHOLE, "%w": MATRIX, "%f": "f32", "%i": "index", "%p": "i1"}


def opening(results: int = 1, type_: str = WHOLE, name: str = "@entry") -> Lines:
    parameters = ", ".join(f"{each}: {its}" for each, its in ({"%t0": type_} | OTHERS).items())
    yield f"func.func {name}({parameters}) -> ({', '.join([type_] * results)}) {{"
    yield from (f"%c{number} = arith.constant {number} : index" for number in range(2))


def leaving(op: str, values: Sequence[str], type_: str = WHOLE) -> str:
    return f"{op} {', '.join(values)} : {', '.join([type_] * len(values))}\n}}"


def add(result: str, left: str, right: str, into: str) -> str:
    inputs = f"ins({left}, {right} : {WHOLE}, {WHOLE})"
    return f"{result} = linalg.add {inputs} outs({into} : {WHOLE}) -> {WHOLE}"


def write_then_read(result: str, tensor: str) -> Lines:
    yield insert(f"{result}.first", tensor)
    yield f"{result}.old = tensor.extract {tensor}[%c0] : {WHOLE}"
    yield f"{result} = tensor.insert {result}.old into {result}.first[%i] : {WHOLE}"


def _cut(k: int, tensor: str, type_: str) -> str:
    return f"%s{k} = tensor.extract_slice {tensor}[{8 * k}] [8] [1] : {type_} to {TILE}"


def last_conflict(n: int) -> Lines:
    """A chain of updates whose only conflict is at its end."""
    yield from opening()
    yield from (insert(f"%t{k + 1}", f"%t{k}") for k in range(n))
    yield from write_then_read("%r", f"%t{n}")
    yield leaving("return", ["%r"])


def conflicts(n: int) -> Lines:
    """A chain with a conflict in every ten ops."""
    links = n // 10 * 8
    yield from opening()
    for k in range(links):
        ends = f"%t{k + 1}", f"%t{k}"
        yield from [insert(*ends)] if (k + 1) % 8 else write_then_read(*ends)
    yield leaving("return", [f"%t{links}"])


def training(n: int) -> Lines:
    """Activations that all live until a backward pass reads them."""
    yield from opening()
    yield f"%e = tensor.empty() : {WHOLE}"
    for k in range(2 * n):
        yield add(f"%t{k + 1}", f"%t{k}", "%x" if k < n else f"%t{2 * n - 1 - k}", "%e")
    yield leaving("return", [f"%t{2 * n}"])


def readers(n: int) -> Lines:
    """An updated tensor whose old value has many readers."""
    yield from opening()
    yield insert("%t1", "%t0")
    yield from (add(f"%t{k + 1}", f"%t{k}", "%t0", f"%t{k}") for k in range(1, n + 1))
    yield leaving("return", [f"%t{n + 1}"])


def tiles_copy(n: int) -> Lines:
    """Tiles updated in turn, in a tensor whose old value is returned too."""
    whole = f"tensor<{8 * n}xf32>"
    yield from opening(2, whole)
    for k in range(n):
        yield _cut(k, f"%t{k}", whole)
        yield insert(f"%u{k}", f"%s{k}", TILE)
        place = f"%t{k}[{8 * k}] [8] [1]"
        yield f"%t{k + 1} = tensor.insert_slice %u{k} into {place} : {TILE} into {whole}"
    yield leaving("return", [f"%t{n}", "%t0"], whole)


def split(n: int) -> Lines:
    """Slices that are all cut, then all updated, and then joined."""
    whole = f"tensor<{8 * n}xf32>"
    yield from opening(1, whole)
    yield from (_cut(k, "%t0", whole) for k in range(n))
    yield from (insert(f"%u{k}", f"%s{k}", TILE) for k in range(n))
    updated = ", ".join(f"%u{k}" for k in range(n))
    yield f"%r = tensor.concat dim(0) {updated} : ({', '.join([TILE] * n)}) -> {whole}"
    yield leaving("return", ["%r"], whole)


def kv_cache(n: int) -> Lines:
    """Unrolled decoding: each step reads the last row of a cache and appends one."""
    cache, row = f"tensor<{n + 1}x64xf32>", "[{}, 0] [1, 64] [1, 1]"
    yield from opening(1, cache)
    yield f"%e = tensor.empty() : {WHOLE}"
    for k in range(n):
        yield f"%s{k} = tensor.extract_slice %t{k}{row.format(k)} : {cache} to {WHOLE}"
        yield add(f"%u{k}", f"%s{k}", "%x", "%e")
        place = f"%t{k}{row.format(k + 1)}"
        yield f"%t{k + 1} = tensor.insert_slice %u{k} into {place} : {WHOLE} into {cache}"
    yield leaving("return", [f"%t{n}"], cache)


def _nest(n: int, branches: range) -> Lines:
    yield from opening()
    for k in range(n):
        if k in branches:
            yield f"%r{k} = scf.if %p -> {WHOLE} {{"
            yield insert(f"%t{k + 1}", f"%t{k}")
        else:
            carried = f"iter_args(%t{k + 1} = %t{k}) -> {WHOLE}"
            yield f"%r{k} = scf.for %k{k} = %c0 to %i step %c1 {carried} {{"
    yield from write_then_read(f"%r{n}", f"%t{n}")
    for k in reversed(range(n)):
        yield leaving("scf.yield", [f"%r{k + 1}"]) + " else {" * (k in branches)
        yield from [leaving("scf.yield", [f"%t{k}"])] * (k in branches)
    yield leaving("return", ["%r0"])


def nest(n: int) -> Lines:
    """Nested loops that carry one tensor, with a conflict in the innermost."""
    return _nest(n, range(0))


def nest_if(n: int) -> Lines:
    """The same, with a branch in place of every second loop."""
    return _nest(n, range(n % 2, n, 2))


def iter_args(n: int, shift: int = 0) -> Lines:
    """A loop whose tensors all start as one, and are each updated from the next."""
    inits = ", ".join(f"%a{k} = %t0" for k in range(n))
    yield from opening(n)
    yield f"%r:{n} = scf.for %k = %c0 to %i step %c1 iter_args({inits})"
    yield f"-> ({', '.join([WHOLE] * n)}) {{"
    yield from (add(f"%b{k}", f"%a{k}", f"%a{(k + 1) % n}", f"%a{k}") for k in range(n))
    yield leaving("scf.yield", [f"%b{(k + shift) % n}" for k in range(n)])
    yield leaving("return", [f"%r#{k}" for k in range(n)])


def iter_args_shift(n: int) -> Lines:
    """The same, where each trip passes the tensors on by one place, as a pipeline does."""
    return iter_args(n, shift=1)


def cfg(n: int) -> Lines:
    """Diamonds of blocks, with a conflict on one side of each."""
    yield from opening()
    for k in range(n // 3):
        yield f"cf.cond_br %p, ^then{k}, ^else{k}\n^then{k}:"
        yield from write_then_read(f"%u{k}", f"%t{k}")
        yield f"cf.br ^join{k}(%u{k} : {WHOLE})\n^else{k}:"
        yield f"cf.br ^join{k}(%t{k} : {WHOLE})\n^join{k}(%t{k + 1}: {WHOLE}):"
    yield leaving("return", [f"%t{n // 3}"])


def calls_deep(n: int) -> Lines:
    """A chain of functions, each of which reads its argument after the next has updated it."""
    operands, types = ", ".join(OTHERS), ", ".join(OTHERS.values())
    for k in range(n + 1):
        yield from opening(name=f"private @f{k}" if k else "@entry")
        if k < n:
            yield f"%u = call @f{k + 1}(%t0, {operands}) : ({WHOLE}, {types}) -> {WHOLE}"
        yield add("%r", "%u", "%t0", "%u") if k < n else insert("%r", "%t0")
        yield leaving("return", ["%r"])


def gpt2(n: int) -> Lines:
    """GPT-2 with its ten middle layers run so many times over, on the same weights."""
    lines = _GPT2.read_text().splitlines()
    layer_ends = [at + 1 for at, line in enumerate(lines) if "3072x768xf32>) outs" in line]
    start, stop = layer_ends[0], layer_ends[-2]
    defined = {found[1] for line in lines[start:stop] if (found := re.match(r"    (%\w+)", line))}
    comes_round = {"%58": "%651", "%88": "%678"}  # what enters the layers, and what leaves them

    def in_pass(number: int, line: str) -> str:
        def name(value: re.Match[str]) -> str:
            if value[0] in comes_round and number:
                return f"%pass{number - 1}.{comes_round[value[0]][1:]}"
            return f"%pass{number}.{value[0][1:]}" if value[0] in defined else value[0]

        return re.sub(r"%\w+", name, line)

    yield from lines[:start]
    yield from (in_pass(number, line) for number in range(n) for line in lines[start:stop])
    yield from (in_pass(n - 1, line) for line in lines[stop:])


@dataclass(frozen=True)
class Shape:
    lines: Callable[[int], Lines]
    sizes: tuple[int, int] = (1_000, 10_000)


CROWDED = {
    shape.lines.__name__: shape
    for shape in (
        *map(Shape, (last_conflict, conflicts, training, readers, tiles_copy, split, kv_cache)),
        *(Shape(nest, (10, 100)), Shape(nest_if, (10, 100)), Shape(iter_args, (100, 1_000))),
        *(
            Shape(iter_args_shift, (100, 1_000)),
            Shape(cfg),
            Shape(calls_deep),
            Shape(gpt2, (1, 10)),
        ),
    )
}
