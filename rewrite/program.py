"""From a program and a plan to a buffer program. Nothing is decided here."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from insitu.ir import Op, Program
from insitu.ir.program import is_function
from insitu.rewrite.dialects import (
    arith,
    bufferization,
    builtin,
    func,
    linalg,
    ml_program,
    scf,
    tensor,
    vector,
)
from insitu.rewrite.plugged import rewrite_plugged
from insitu.rewrite.rewriter import Rewrite, Rewriter
from insitu.rules.extract.dialects.arith import ELEMENTWISE_DIALECTS
from insitu.rules.model.graph import Graph, Offer
from insitu.rules.model.plan import Plan

_DIALECTS = (arith, bufferization, builtin, func, linalg, ml_program, scf, tensor, vector)
_BUILT_IN: dict[str, Rewrite] = {
    name: rewrite for dialect in _DIALECTS for name, rewrite in dialect.REWRITES.items()
}


class Draft(Struct, frozen=True):
    """Each new buffer is still a plain allocation, just before its first use."""

    program: Program
    allocations: list[Op]  # and the calls of external functions whose results are ours to free
    priced: set[Op]  # the ops that another choice of moves might do without
    plugged: dict[Op, Offer]  # those of them that plugins' moves have built


def rewrite(graph: Graph, plan: Plan) -> Draft:
    r = Rewriter(graph, plan, _choose)
    r.visit(graph.program.module)
    program, plugged = replace(graph.program, module=r.b.ops[0]), r.own_works.built
    if graph.options.static:
        from insitu.rewrite.memory.entry_checks import with_entry_checks  # few runs need it

        program = with_entry_checks(program, graph)
    return Draft(program, r.storage.allocations, r.priced.union(plugged), plugged)


def _choose(r: Rewriter, op: Op) -> Rewrite:
    if op in r.graph.verbatim:
        return builtin.keep_verbatim
    if op in r.graph.unknown:
        return Rewriter.rebuild
    if op.name in r.graph.registry.models and not is_function(op):
        return rewrite_plugged
    if found := _BUILT_IN.get(op.name):
        return found
    if is_function(op):
        return func.function
    if op.indexing_maps is not None:
        return linalg.structured
    if op.dialect in ELEMENTWISE_DIALECTS:
        return arith.elementwise
    return func.leave if op.name.endswith("return") else Rewriter.rebuild
