"""From a program to its graph: each op goes to the model that knows it."""

from __future__ import annotations

from insitu.ir import Op, Program, Value
from insitu.ir.indices import Indices
from insitu.ir.program import MODULES, is_function
from insitu.rules.extract.aligned import aligned_tensors
from insitu.rules.extract.declared import describe_effects
from insitu.rules.extract.describer import Describer, Model, Watch
from insitu.rules.extract.dialects import (
    arith,
    bufferization,
    builtin,
    func,
    linalg,
    linalg_ext,
    ml_program,
    scf,
    tensor,
    vector,
)
from insitu.rules.extract.materializations import settle_promises
from insitu.rules.extract.memref_effects import watch_entry, watch_memory
from insitu.rules.extract.program_index import MATERIALIZE, ProgramIndex
from insitu.rules.extract.result_sizes import ResultSizes, result_sizes
from insitu.rules.extract.unknown import describe_regions, describe_unknown
from insitu.rules.model.graph import Graph
from insitu.rules.model.registry import Declared, Registry
from insitu.rules.options import Options

_DIALECTS = (arith, bufferization, func, linalg, ml_program, scf, tensor, vector)
_BUILT_IN: dict[str, Model] = {
    name: model for dialect in _DIALECTS for name, model in dialect.MODELS.items()
}
_DEEPEST_SIZED_CALLS = 4


def describe(program: Program, options: Options, registry: Registry) -> Graph:
    """The sizes of results are found in one description, and make out-parameters in the next."""
    sizes: ResultSizes = {}
    graph = _describe(program, options, registry, sizes)
    has_outs = options.results_to_out_params or options.static
    for _ in range(_DEEPEST_SIZED_CALLS if has_outs else 0):
        found = result_sizes(graph)
        if all(results.keys() <= sizes.get(f, {}).keys() for f, results in found.items()):
            break
        for function, results in found.items():
            sizes.setdefault(function, {}).update(results)
        graph = _describe(program, options, registry, sizes)
    return graph


def _describe(program: Program, options: Options, registry: Registry, sizes: ResultSizes) -> Graph:
    index = ProgramIndex(program, registry)
    graph = Graph(program, options, registry, Indices(index.definitions, program.module))
    graph.has_map_layouts = index.has_map_layouts
    watch = Watch(watch_entry, watch_memory) if index.has_outside_storage else None
    d = Describer(graph, index, sizes, _visit, watch)
    d.anchored = _anchored(d)
    if program.module in index.around_tensors:
        _visit(d, program.module)
    func.link_calls(graph)
    graph.aligned = aligned_tensors(graph, index)
    settle_promises(graph, d.outside.materializations.in_tensors)
    return graph


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN or name.startswith(("builtin.", "cf.", "func.", "scf.", *MODULES))


def _visit(d: Describer, op: Op) -> None:
    index = d.index
    if op not in index.around_tensors:
        return
    d.begin(op)
    if op in index.foreign_types and not d.options.allow_unknown_ops:
        raise d.fail(
            f"no memref can hold a {index.foreign_types[op]}: "
            "--allow-unknown-ops leaves such tensors as they are"
        )
    if op.name in MODULES:
        with d.enter(op.body, d.tick(), is_root=True):
            d.visit(op.body.ops)
        d.close(op.regions)
    elif is_function(op):
        func.describe_function(d, op)
    elif (model := _model(d, op)) is not None:
        if isinstance(model, Declared):
            describe_effects(d, op, model.effects(op))
        else:
            model(d, op)
    elif op in index.on_tensors:
        d.demand_unknown_ops(op)
        describe_unknown(d, op)
    else:
        describe_regions(d, op)
    d.finish()


def _model(d: Describer, op: Op) -> Model | None:
    if op.name == "func.call":
        return _BUILT_IN[op.name]
    is_left_out = op in d.index.on_tensors and not d.is_allowed(op) and not _meets_memory(d, op)
    if op in d.index.foreign_types or is_left_out:
        return None
    if model := d.graph.registry.models.get(op.name) or _BUILT_IN.get(op.name):
        return model
    if op.name in linalg_ext.MODELS:  # not built in, so that a plugin may still describe them
        return linalg_ext.MODELS[op.name]
    if builtin.crosses(d.graph.registry, op):
        return builtin.describe_crossing
    if op.indexing_maps is not None and op in d.index.on_tensors:
        return linalg.STRUCTURED
    if op.dialect in arith.ELEMENTWISE_DIALECTS and op.origin is None and op.operands:
        return arith.ELEMENTWISE
    return None


def _meets_memory(d: Describer, op: Op) -> bool:
    """No filter may hide an op by which a tensor and a memref can change one another."""
    if op.name == "bufferization.to_tensor":
        return d.outside.aliases.may_change(op)
    return op.name == "bufferization.to_buffer" or (op.name == MATERIALIZE and not op.results)


def _anchored(d: Describer) -> set[Value]:
    """Destinations whose buffers the user can see afterwards, and the views on the way to them."""
    found: set[Value] = set()
    for op in d.index.by_name[MATERIALIZE]:
        chain = d.index.stored_in(op.operands[1])
        root = d.index.definitions[chain[-1]]
        is_argument = is_function(root) and chain[-1] in root.body.arguments
        is_argument = is_argument and not func.signature_of(d, root).keeps_tensors
        if (
            op.results
            and d.is_allowed(op)
            and (is_argument or root.name == "bufferization.to_tensor")
        ):
            found.update(chain)
    return found
