"""Compile a buffer program into an executable that times one call of its first public function."""

from __future__ import annotations

import math
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from benchmarks.loop_orders import with_suitable_orders
from benchmarks.processes import MLIR_OPT, Failed, output_of
from insitu.ir import MemRefType, Op, Type, parse, run_passes, write
from insitu.ir.layouts import dense
from insitu.ir.program import is_public
from insitu.ir.types import is_static
from insitu.ir.workspace import RESULT

TOOLS = ("mlir-translate-22", "opt-22", "llc-22", "cc")
_DRIVER = "benchmark"
_LEAST_CALLS, _MOST_CALLS = 6, 40
_MOST_SECONDS = 20  # of calls to one program, for each repeat
_QUIET = 0.03
_WIDENINGS = {"f32": "arith.extf", "i8": "arith.sitofp"}  # of the results that are summed
_LOWERING = (
    *("--convert-bufferization-to-memref", "--scf-forall-to-for", "--convert-linalg-to-loops"),
    *("--lower-vector-mask", "--lower-vector-multi-reduction"),
    *("--convert-vector-to-scf=full-unroll", "--expand-strided-metadata", "--lower-affine"),
    *("--canonicalize", "--cse", "--convert-scf-to-cf", "--arith-expand"),
    *("--convert-vector-to-llvm", "--convert-math-to-llvm", "--convert-math-to-libm"),
    *("--convert-to-llvm", "--reconcile-unrealized-casts"),
)
_RUNTIME = """
func.func private @clock() -> i64
func.func private @printI64(i64)
func.func private @printF64(f64)
func.func private @printComma()
func.func private @printNewline()
func.func private @varied(%count: index, %top: f32) -> memref<?xf32>
    attributes {no_inline, passthrough = ["noinline"]} {
  %buffer = memref.alloc(%count) {alignment = 64} : memref<?xf32>
  linalg.map outs(%buffer : memref<?xf32>) (%old: f32) {
    %i = linalg.index 0 : index
    %mixed = affine.apply affine_map<(i) -> (i * 31 mod 97 + 1)>(%i)
    %whole = arith.index_cast %mixed : index to i32
    %real = arith.sitofp %whole : i32 to f32
    %most = arith.constant 97.0 : f32
    %part = arith.divf %real, %most : f32
    %new = arith.mulf %part, %top : f32
    linalg.yield %new : f32
  }
  return %buffer : memref<?xf32>
}
"""


def transform(name: str) -> tuple[str, str]:
    """The passes that run a script in `transforms/`."""
    script = Path(__file__).with_name("transforms") / f"{name}.mlir"
    return (
        f"--transform-preload-library=transform-library-paths={script}",
        "--transform-interpreter",
    )


def build(text: str, path: Path, calls: int = 1) -> Path:
    """For each call, the executable prints a line: its CPU microseconds, and its results' sums."""
    if "iree_linalg_ext." in text:
        text = write(run_passes(parse(text), "func.func(iree-linalg-ext-to-loops)"))
    function = next(op for op in parse(text).module.body.ops if _is_entry(op))
    driver = "\n".join(_driver(function, calls))
    module, _, resources = text.partition("\n}\n")
    inlining = (f"--symbol-privatize=exclude={_DRIVER}", "--inline", "--symbol-dce")
    code = output_of(
        (MLIR_OPT, *inlining, "--linalg-generalize-named-ops"),
        f"{module}{_RUNTIME}{driver}\n}}\n{resources}",
    )
    code = output_of((MLIR_OPT, *_LOWERING), with_suitable_orders(code))
    code = output_of(("mlir-translate-22", "--mlir-to-llvmir"), code)
    machine = ("-mtriple", output_of(("cc", "-dumpmachine")).strip(), "-mcpu=native")
    code = output_of(("opt-22", "-O3", "-S", *machine), code)
    compiled = path.with_suffix(".o")
    output_of(
        ("llc-22", "-O3", *machine, "-filetype=obj", "-relocation-model=pic", "-o", compiled), code
    )
    libraries = Path(shutil.which(MLIR_OPT) or MLIR_OPT).resolve().parents[1] / "lib"
    runtime = min(libraries.glob("libmlir_c_runner_utils.so*"))
    linking = (f"-Wl,-rpath,{libraries},--defsym=main={_DRIVER}", runtime, "-lm")
    output_of(("cc", compiled, *linking, "-o", path))
    return path


def call(executable: Path) -> tuple[float, list[float]]:
    """The seconds of the quickest call in a new process, and the sums of its results."""
    calls = [line.split(",") for line in output_of((executable,)).splitlines()]
    return min(int(each[0]) for each in calls) / 1e6, list(map(float, calls[0][1:]))


def alternate(executables: Mapping[str, Path], repeats: int) -> dict[str, list[float]]:
    """Seconds for each call. They take turns until the noise is low, and results must agree."""
    first = {name: call(executable) for name, executable in executables.items()}
    expected = next(iter(first.values()))[1]
    for name, (_, sums) in first.items():
        if not all(math.isclose(*pair, rel_tol=1e-3) for pair in zip(sums, expected, strict=True)):
            raise Failed(f"the results of {name} sum to {sums}, and not to {expected}")
    times = {name: [seconds] for name, (seconds, _) in first.items()}
    for calls in range(1, _MOST_CALLS):
        going = [name for name in times if sum(times[name]) < _MOST_SECONDS * repeats]
        if not going or (calls >= _LEAST_CALLS and noise(*map(times.__getitem__, going)) < _QUIET):
            break
        for name in going:
            times[name].append(call(executables[name])[0])
    return times


def noise(*series: list[float]) -> float:
    """How far the quickest call of every other round lies from that of the rest, at worst."""
    halves = ((min(times[::2]), min(times[1::2] or times)) for times in series)
    return max(max(pair) / max(min(pair), 1e-6) - 1 for pair in halves)


def _is_entry(op: Op) -> bool:
    return op.name == "func.func" and is_public(op) and bool(op.regions[0])


def _driver(function: Op, calls: int) -> Iterator[str]:
    name, signature = function.get("sym_name"), function.get("function_type")
    yield 'func.func private @timed() attributes {no_inline, passthrough = ["noinline"]} {'
    for k, type_ in enumerate(signature.inputs):
        yield from _argument(f"%a{k}", _static(type_))
    arguments = ", ".join(f"%a{k}" for k in range(len(signature.inputs)))
    yield "%start = func.call @clock() : () -> i64"
    defined = f"%r:{len(signature.results)} = " if signature.results else ""
    yield f'{defined}func.call @"{name}"({arguments}) : {signature}'
    yield "%end = func.call @clock() : () -> i64"
    yield "%time = arith.subi %end, %start : i64"
    yield "func.call @printI64(%time) : (i64) -> ()"
    results = [(f"%r#{k}", type_) for k, type_ in enumerate(signature.results)]
    for k, marks in enumerate(function.get("arg_attrs") or ()):
        if RESULT in marks:
            results.insert(marks[RESULT], (f"%a{k}", signature.inputs[k]))
    for k, (buffer, type_) in enumerate(results):
        if str(_static(type_).element) in _WIDENINGS:
            yield from _printed_sum(f"%sum{k}", buffer, _static(type_))
    yield "func.call @printNewline() : () -> ()"
    yield "return\n}"
    yield f"func.func @{_DRIVER}() -> i32 {{"
    yield from ["func.call @timed() : () -> ()"] * calls
    yield "%status = arith.constant 0 : i32"
    yield "return %status : i32\n}"


def _static(type_: Type) -> MemRefType:
    if not isinstance(type_, MemRefType) or not is_static(type_):
        raise Failed(f"the native benchmark passes only tensors of constant size, not {type_}")
    return type_


def _argument(name: str, type_: MemRefType) -> Iterator[str]:
    """Integers are indices, and get zero. Floats vary, and are scaled to keep a network finite."""
    shape = tuple(size or 1 for size in type_.shape or ())
    element, count = type_.element, math.prod(shape)
    flat = MemRefType((None,), element)
    yield f"{name}_count = arith.constant {count} : index"
    if str(element) == "f32":
        yield f"{name}_top = arith.constant {1 / math.prod(shape[1:]):e} : f32"
        yield f"{name}_flat = call @varied({name}_count, {name}_top) : (index, f32) -> {flat}"
    else:
        yield f"{name}_flat = memref.alloc({name}_count) {{alignment = 64}} : {flat}"
        yield f"{name}_zero = arith.constant {'0.0' if 'f' in str(element) else 0} : {element}"
        yield f"linalg.fill ins({name}_zero : {element}) outs({name}_flat : {flat})"
    shaped = replace(type_, layout=None)
    layout = f"offset: [0], sizes: {list(shape)}, strides: {list(dense(shape).strides)}"
    yield f"{name}_shaped = memref.reinterpret_cast {name}_flat to {layout} : {flat} to {shaped}"
    yield f"{name} = memref.cast {name}_shaped : {shaped} to {type_}"


def _printed_sum(name: str, buffer: str, type_: MemRefType) -> Iterator[str]:
    dimensions = list(range(len(type_.shape or ())))
    yield f"{name}_cell = memref.alloca() : memref<f64>"
    yield f"{name}_zero = arith.constant 0.0 : f64"
    yield f"memref.store {name}_zero, {name}_cell[] : memref<f64>"
    yield f"linalg.reduce ins({buffer} : {type_}) outs({name}_cell : memref<f64>)"
    yield f"dimensions = {dimensions} (%element: {type_.element}, %total: f64) {{"
    yield f"%wide = {_WIDENINGS[str(type_.element)]} %element : {type_.element} to f64"
    yield "%more = arith.addf %total, %wide : f64"
    yield "linalg.yield %more : f64\n}"
    yield f"{name} = memref.load {name}_cell[] : memref<f64>"
    yield "func.call @printComma() : () -> ()"
    yield f"func.call @printF64({name}) : (f64) -> ()"
