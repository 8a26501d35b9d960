"""Programs of about N ops, in shapes that make analyses slow. Each yields its lines."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

WHOLE, TILE, MATRIX = "tensor<64xf32>", "tensor<8xf32>", "tensor<64x64xf32>"
NEST_DEPTH = 50

Lines = Iterator[str]
_ENTRY = f"func.func @entry(%t0: {WHOLE}, %x: {WHOLE}, %f: f32, %i: index) -> {WHOLE} {{"


def insert(result: str, into: str, type_: str = WHOLE) -> str:
    return f"{result} = tensor.insert %f into {into}[%i] : {type_}"


def _add(k: int, into: str) -> str:
    inputs = f"ins(%t{k}, %x : {WHOLE}, {WHOLE})"
    return f"%t{k + 1} = linalg.add {inputs} outs({into} : {WHOLE}) -> {WHOLE}"


def _end(op: str, value: str) -> str:
    return f"{op} {value} : {WHOLE}\n}}"


def insert_chain(n: int) -> Lines:
    yield _ENTRY
    yield from (insert(f"%t{k + 1}", f"%t{k}") for k in range(n))
    yield _end("return", f"%t{n}")


def linalg_chain(n: int) -> Lines:
    yield _ENTRY
    yield from (_add(k, f"%t{k}") for k in range(n))
    yield _end("return", f"%t{n}")


def unrolled_tiles(n: int) -> Lines:
    yield _ENTRY
    for k in range(n // 3):
        at = f"[{k % 8 * 8}] [8] [1]"
        yield f"%s{k} = tensor.extract_slice %t{k}{at} : {WHOLE} to {TILE}"
        yield insert(f"%u{k}", f"%s{k}", TILE)
        yield f"%t{k + 1} = tensor.insert_slice %u{k} into %t{k}{at} : {TILE} into {WHOLE}"
    yield _end("return", f"%t{n // 3}")


def shared_empty(n: int) -> Lines:
    yield _ENTRY
    yield f"%e = tensor.empty() : {WHOLE}"
    yield from (_add(k, "%e") for k in range(n))
    yield _end("return", f"%t{n}")


def shared_fill(n: int) -> Lines:
    yield _ENTRY
    yield f"%e = tensor.empty() : {WHOLE}"
    yield f"%w = tensor.splat %f : {MATRIX}"
    yield f"%z = linalg.fill ins(%f : f32) outs(%e : {WHOLE}) -> {WHOLE}"
    for k in range(n):
        inputs = f"ins(%w, %t{k} : {MATRIX}, {WHOLE})"
        yield f"%t{k + 1} = linalg.matvec {inputs} outs(%z : {WHOLE}) -> {WHOLE}"
    yield _end("return", f"%t{n}")


def call_chain(n: int) -> Lines:
    signature, last = f"({WHOLE}, f32, index) -> {WHOLE}", n // 3
    for k in range(last + 1):
        yield f"func.func private @f{k}(%t: {WHOLE}, %f: f32, %i: index) -> {WHOLE} {{"
        yield insert("%u", "%t")
        if k < last:
            yield f"%r = call @f{k + 1}(%u, %f, %i) : {signature}"
        yield _end("return", "%r" if k < last else "%u")
    yield _ENTRY
    yield f"%r = call @f0(%t0, %f, %i) : {signature}"
    yield _end("return", "%r")


def deep_nests(n: int) -> Lines:
    """Nests of loops, one after another, with a write at every level."""
    nests = max(n // (3 * NEST_DEPTH), 1)
    yield _ENTRY
    yield from (f"%c{number} = arith.constant {number} : index" for number in range(3))
    for k in range(nests):
        for level in range(NEST_DEPTH):
            result, init = (f"%r{level}", f"%u{level - 1}") if level else (f"%t{k + 1}", f"%t{k}")
            carried = f"iter_args(%a{level} = {init}) -> {WHOLE}"
            yield f"{result} = scf.for %i{level} = %c0 to %c2 step %c1 {carried} {{"
            yield insert(f"%u{level}", f"%a{level}")
        yield _end("scf.yield", f"%u{NEST_DEPTH - 1}")
        yield from (_end("scf.yield", f"%r{level}") for level in range(NEST_DEPTH - 1, 0, -1))
    yield _end("return", f"%t{nests}")


def wide_switch(n: int) -> Lines:
    """One branch with many arms, each of which writes the same tensor."""
    yield _ENTRY
    yield f"%r = scf.index_switch %i -> {WHOLE}"
    for k in range(n // 2):
        yield f"case {k} {{"
        yield insert("%u", "%t0")
        yield _end("scf.yield", "%u")
    yield "default {"
    yield _end("scf.yield", "%t0")
    yield _end("return", "%r")


def branch_chain(n: int) -> Lines:
    """Many branches in a row, each of which writes in one arm."""
    yield _ENTRY
    yield "%c = arith.cmpf ord, %f, %f : f32"
    for k in range(n // 4):
        yield f"%t{k + 1} = scf.if %c -> {WHOLE} {{"
        yield insert("%u", f"%t{k}")
        yield _end("scf.yield", "%u") + " else {"
        yield _end("scf.yield", f"%t{k}")
    yield _end("return", f"%t{n // 4}")


SHAPES: dict[str, Callable[[int], Lines]] = {
    shape.__name__: shape
    for shape in (
        *(insert_chain, linalg_chain, unrolled_tiles, shared_empty, shared_fill, call_chain),
        *(deep_nests, wide_switch, branch_chain),
    )
}


def write_lines(lines: Lines, path: Path) -> Path:
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def write_program(shape: str, ops: int, folder: Path) -> Path:
    return write_lines(SHAPES[shape](ops), folder / f"{shape}_{ops}.mlir")
