"""What runs in the sandbox. Each generator yields its rows, and then any details."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module

from insitu._compare import details
from insitu._compare.results import Row
from insitu.ir import InputError, Program, TensorType, parse, run_passes, write
from insitu.rules.options import Options

Answer = Row | details.Detail | None  # None: the work that all the rows share is done

_ONE_SHOT_OPTIONS = (
    *("allow_unknown_ops", "bufferize_function_boundaries", "buffer_alignment"),
    *("check_parallel_regions", "dialect_filter", "function_boundary_type_conversion"),
    *("must_infer_memory_space", "no_analysis_func_filter", "unknown_type_conversion"),
    "use_encoding_for_memory_space",
)
_CLEAN_UP = "canonicalize,cse,canonicalize"
# MLIR's `buffer-deallocation-pipeline`, which the bindings do not know by that name. It frees at
# the end of a block, so a last pass moves each free up to the buffer's last use.
_DEALLOCATION = (
    "expand-realloc{emit-deallocs=false},canonicalize,ownership-based-buffer-deallocation,"
    "canonicalize,buffer-deallocation-simplification,bufferization-lower-deallocations,"
    "cse,canonicalize,func.func(optimize-allocation-liveness)"
)


@dataclass(frozen=True, slots=True)
class File:
    """A program as its bytes, which can travel to another machine."""

    name: str
    data: bytes

    def parse(self) -> Program:
        try:
            return parse(self.data.decode("utf-8-sig"), self.name)  # which keeps the text to quote
        except UnicodeDecodeError:  # bytecode, or a fault for the reader to locate
            return parse(self.data, self.name)

    def text(self) -> str:
        if b"\0" in self.data:  # bytecode
            return write(self.parse())
        return self.data.decode("utf-8-sig", errors="replace")


def strategies(
    file: File, options: Options, blanks: Sequence[Row], *, detailed: bool
) -> Iterator[Answer]:
    """They share one posed problem, and each is charged the seconds that posing it took."""
    from insitu import _bounds, _pipeline
    from insitu._report import Stopwatch

    import_module("insitu.analysis.solve.optimal")  # loading Z3 is no part of a search's time
    try:
        program = file.parse()
        start = time.perf_counter()
        problem = _pipeline.pose_problem(program, options, Stopwatch())
    except InputError as error:
        yield from (_failed(blank, error) for blank in blanks)
        return
    posing, plans = time.perf_counter() - start, []
    yield None
    for blank in blanks:
        start, clock = time.perf_counter(), Stopwatch()
        try:
            solved = _pipeline.solve_problem(problem, blank.strategy, clock)
            output, plan = _pipeline.carry_out(solved, clock)
        except InputError as error:
            yield _failed(blank, error)
            continue
        seconds = posing + time.perf_counter() - start
        report = _bounds.report(solved, output, plan, blank.strategy, clock)
        yield replace(blank, status=report.status, cost=report.cost, seconds=seconds)
        if detailed:
            plans.append((blank.strategy, solved, plan))
    if plans:
        yield from details.of_plans(plans)


def one_shot(file: File, options: Options, blank: Row, *, detailed: bool) -> Iterator[Answer]:
    try:
        program = file.parse()
        start = time.perf_counter()
        output = run_passes(program, one_shot_pipeline(options))
        row = _measured(output, options, replace(blank, seconds=time.perf_counter() - start))
    except InputError as error:
        yield _failed(blank, error)
        return
    yield row
    if detailed:
        yield details.of_output(row.strategy, output, options)


def one_shot_pipeline(options: Options) -> str:
    settings = ["allow-return-allocs-from-loops"]
    for name in _ONE_SHOT_OPTIONS:
        value = getattr(options, name)
        if value is not None and value != ():
            text = ",".join(value) if isinstance(value, tuple) else str(value).lower()
            settings.append(f"{name.replace('_', '-')}={text}")
    passes = [f"one-shot-bufferize{{{' '.join(settings)}}}", _CLEAN_UP]
    return ",".join(passes + [_DEALLOCATION] * options.dealloc)


def tool(
    file: File, options: Options, blank: Row, seconds: float, *, detailed: bool
) -> Iterator[Answer]:
    from insitu._tool import Misuse, Refusal, run_tool

    try:
        text = file.text()
        start = time.perf_counter()
        # Being stopped has to unwind, or the tool would outlive this process.
        before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        try:
            printed = run_tool(blank.strategy, text, seconds)
        finally:
            signal.signal(signal.SIGTERM, before)
            blank = replace(blank, seconds=time.perf_counter() - start)
        yield None
        output = parse(printed, "<output>")
        row = _measured(output, options, blank)
    except (InputError, Misuse, Refusal) as error:
        status = "timeout" if blank.seconds >= seconds else "failed"
        yield _failed(blank, error, status)
        return
    yield row
    if detailed:
        yield details.of_output(row.strategy, output, options)


def _measured(output: Program, options: Options, blank: Row) -> Row:
    from insitu.analysis.cost.measure import measure

    if not (options.allow_unknown_ops or options.dialect_filter):
        _refuse_tensors(output)
    return replace(blank, status="measured", cost=measure(output, options))


def _refuse_tensors(output: Program) -> None:
    """An op that is left on tensors would seem to cost nothing."""
    for op in output.module.walk():
        is_bridge = op.name in ("bufferization.to_buffer", "bufferization.to_tensor")
        has_tensor = any(isinstance(v.type, TensorType) for v in (*op.operands, *op.results))
        if has_tensor and not is_bridge and op.dialect != "func":
            raise InputError(op.location, f"'{op.name}' was left on tensors")


def _failed(blank: Row, error: Exception, status: str = "failed") -> Row:
    return replace(blank, status=status, message=str(error))
