"""One-Shot's pipelines: its default, and the others that a careful user would try."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from insitu._termination import unwinding_on_termination
from insitu.ir import Program, run_passes
from insitu.rules.options import Options

ORDERS = ("bottom-up", "top-down", "bottom-up-from-terminators")
ELIMINATE, DECOMPOSE = "eliminate-empty-tensors", "decompose"
_PREPARATIONS = ((), (ELIMINATE,), (DECOMPOSE, ELIMINATE))
_CLEAN_UP = "canonicalize,cse,canonicalize"
_SHARED_OPTIONS = (
    *("allow_unknown_ops", "bufferize_function_boundaries", "buffer_alignment"),
    *("check_parallel_regions", "dialect_filter", "function_boundary_type_conversion"),
    *("must_infer_memory_space", "no_analysis_func_filter", "unknown_type_conversion"),
    "use_encoding_for_memory_space",
)
# MLIR has these patterns in no pass of their own.
_DECOMPOSITION = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%module: !transform.any_op {transform.readonly}) {
    %all = transform.structured.match ops{["func.func"]} in %module
        : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %all {
      transform.apply_patterns.linalg.decompose_pad
      transform.apply_patterns.tensor.decompose_concat
    } : !transform.any_op
    transform.yield
  }
}
"""


@dataclass(frozen=True, slots=True)
class Pipeline:
    preparation: tuple[str, ...] = ()
    order: str = ORDERS[0]
    layout: str | None = None  # None for what the options say
    hoists: bool = False

    def __str__(self) -> str:
        return self.with_analysis(" ".join(filter(None, [self.order, self.layout])))

    def with_analysis(self, words: str) -> str:
        return " ".join([*self.preparation, words, *["hoist"] * self.hoists])


def pipelines(options: Options) -> list[Pipeline]:
    """The plainest first, so that it wins a tie."""
    is_open = options.function_boundary_type_conversion is None
    layouts = [None, "identity-layout-map"] if is_open else [None]
    return [Pipeline(*each) for each in product(_PREPARATIONS, ORDERS, layouts, (False, True))]


def prepared(program: Program, preparation: tuple[str, ...]) -> Program:
    names = {op.name for op in program.module.walk()}
    if DECOMPOSE in preparation and not names.isdisjoint(("tensor.pad", "tensor.concat")):
        with unwinding_on_termination(), tempfile.TemporaryDirectory(prefix="insitu-") as folder:
            (script := Path(folder, "decompose.mlir")).write_text(_DECOMPOSITION)
            load = f'transform-preload-library{{transform-library-paths="{script}"}}'
            program = run_passes(program, f"{load},transform-interpreter")
    return run_passes(program, ELIMINATE) if ELIMINATE in preparation else program


def bufferized(program: Program, pipeline: Pipeline, options: Options) -> Program:
    """A prepared program after One-Shot and the clean-up, and before any hoisting."""
    given = {name: getattr(options, name) for name in _SHARED_OPTIONS}
    given["analysis_heuristic"] = pipeline.order
    if pipeline.layout:
        given["function_boundary_type_conversion"] = pipeline.layout
    settings = ["allow-return-allocs-from-loops"]
    for name, value in given.items():
        if value is not None and value != ():
            text = ",".join(value) if isinstance(value, tuple) else str(value).lower()
            settings.append(f"{name.replace('_', '-')}={text}")
    return run_passes(program, f"one-shot-bufferize{{{' '.join(settings)}}},{_CLEAN_UP}")


def hoisted(output: Program, options: Options) -> Program:
    """What `--buffer-loop-hoisting` does. In the bindings' build, that pass moves no allocation."""
    from insitu.analysis.memory import Policy, plan_memory
    from insitu.rewrite.memory import apply_schedule

    allocations = [op for op in output.module.walk() if op.name == "memref.alloc"]
    plain = replace(options, dealloc=False, arena=False)
    return apply_schedule(output, plan_memory(output, allocations, plain, Policy(hoists=True)))
