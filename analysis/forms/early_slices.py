"""Cuts a slice before the value that is inserted in it is computed.

`preslice` takes such a slice early only as a view. Cut here, it may be a copy, and hold the value.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from insitu.analysis.forms.dependences import has_effect
from insitu.analysis.forms.editing import edited
from insitu.ir import Block, Op, Program
from insitu.rules.options import Options

_FARTHEST = 32  # ops that a slice is moved past


def cut_early(program: Program, options: Options) -> Iterator[Program]:
    earlier: defaultdict[Op, list[Op]] = defaultdict(list)
    blocks = (block for block, op in program.outer_ops if op.name == "tensor.insert_slice")
    for block in dict.fromkeys(blocks):
        for cut, producer in _late_slices(block).items():
            earlier[producer].append(cut)
    edits: dict[Op, Sequence[Op]] = {cut: () for cuts in earlier.values() for cut in cuts}
    made_by = (*program.made_by, *["preslice"] * len(edits))
    edits.update({producer: (*cuts, producer) for producer, cuts in earlier.items()})
    if edits:
        yield replace(program, module=edited(program.module, edits), made_by=made_by)


def _late_slices(block: Block) -> dict[Op, Op]:
    """Each with the structured op that it can go before."""
    inserts = [op for op in block.ops if op.name == "tensor.insert_slice"]
    places = {value: place for place, op in enumerate(block.ops) for value in op.results}
    found = {}
    for insert in inserts:
        first, last = (places.get(value, -1) for value in insert.operands[:2])
        if not 0 <= first < last <= first + _FARTHEST:
            continue
        producer, cut = block.ops[first], block.ops[last]
        if producer.indexing_maps is None or cut.name != "tensor.extract_slice":
            continue
        is_known = all(places.get(value, -1) < first for value in cut.operands)
        passed = (inner for op in block.ops[first:last] for inner in op.walk())
        if is_known and not any(map(has_effect, passed)):  # an assertion may guard the slice
            found[cut] = producer
    return found
