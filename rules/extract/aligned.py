"""The tensors whose buffers the program takes to be aligned, as new buffers are."""

from __future__ import annotations

from insitu.ir import Op
from insitu.ir.alignment import claimed_alignment, listed_alignments
from insitu.rules.extract.program_index import ProgramIndex
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Node


def aligned_tensors(graph: Graph, index: ProgramIndex) -> set[Node]:
    """Those that an op with a claim may see, and all whose storage they may have."""
    claiming: set[Op] = set()
    for ops in index.by_name.values():
        alike = {id(op.attributes): op for op in ops}  # the reader makes equal attributes once
        keys = {key for key, op in alike.items() if claimed_alignment(op) > 1}
        claiming.update(op for op in ops if keys and id(op.attributes) in keys)
    if not claiming:
        return set()
    claiming.update(index.by_name["bufferization.to_buffer"])  # its memref may reach any of them
    seen = [node for (op, _), node in graph.taken.items() if op in claiming]
    for function, signature in graph.signatures.items():
        for name, nodes in (("arg_attrs", signature.parameters), ("res_attrs", signature.exits)):
            claims = zip(nodes, listed_alignments(function, name), strict=False)
            seen += [node for node, claim in claims if node and claim > 1]
    return closure(seen, lambda node: [node.base] if node.base else node.incoming)
