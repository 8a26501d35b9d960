"""One-Shot's pipelines: its default, and the others that a careful user would try."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from itertools import product

from msgspec.structs import replace

from insitu._compare.request import on_the_heap
from insitu._compare.unsharing import unshared
from insitu.ir import Op, Program, parse, run_passes
from insitu.rules.options import Options

ORDERS = ("bottom-up", "top-down", "bottom-up-from-terminators")
ELIMINATE, DECOMPOSE = "eliminate-empty-tensors", "decompose"
OWN_FILLS, OWN_WRITTEN_FILLS = UNSHARINGS = "own-fills", "own-written-fills"
_PREPARATIONS = [
    (*unsharing, *passes)
    for unsharing in ((), (OWN_FILLS,), (OWN_WRITTEN_FILLS,))
    for passes in ((), (ELIMINATE,), (DECOMPOSE, ELIMINATE))
]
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
  transform.named_sequence @insitu_decompose(%module: !transform.any_op {transform.readonly}) {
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


def refills(pipeline: str) -> bool:
    """True if the pipeline of this name may fill more than its source. One-Shot never does."""
    return pipeline.startswith(UNSHARINGS)


def prepared(program: Program, preparation: tuple[str, ...]) -> Program:
    if set(UNSHARINGS) & set(preparation):
        program = unshared(program, readers_share=OWN_WRITTEN_FILLS in preparation)
    names = {op.name for op in program.module.walk()}
    if DECOMPOSE in preparation and not names.isdisjoint(("tensor.pad", "tensor.concat")):
        program = _decomposed(program)
    return run_passes(program, ELIMINATE) if ELIMINATE in preparation else program


def _decomposed(program: Program) -> Program:
    """The script is a part of the program while it runs."""
    script = parse(_DECOMPOSITION).module
    program = _with_ops(program, (*program.module.body.ops, script))
    program = run_passes(program, "transform-interpreter{entry-point=insitu_decompose}")
    return _with_ops(program, program.module.body.ops[:-1])


def _with_ops(program: Program, ops: tuple[Op, ...]) -> Program:
    body = replace(program.module.body, ops=ops)
    return replace(program, module=replace(program.module, regions=((body,),)))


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
    plain = dataclasses.replace(on_the_heap(options), dealloc=False)
    return apply_schedule(output, plan_memory(output, allocations, plain, Policy(hoists=True)))
