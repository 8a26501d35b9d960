"""`linalg.softmax`, an uninterpreted function of each row."""

from __future__ import annotations

from typing import Any

from insitu.ir import AffineMap, Op
from insitu.ir.affine import Dim
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.ops.opaque import require_apart
from insitu.verify.prove.ops.results import constant_along, idle_axes
from insitu.verify.prove.ops.shapes import same_shape
from insitu.verify.prove.ops.tiles import Start, matched
from insitu.verify.prove.record import Computation
from insitu.verify.prove.run import Run, handles
from insitu.verify.prove.tensors import Tensor, element_type
from insitu.verify.prove.terms import point


@handles("linalg.softmax", models="dimension")
def _softmax(run: Run, op: Op, operands: list[Any]) -> list[Tensor]:
    source, target = run.read(operands[0]), operands[1]
    shape, axis = source.shape, op.get("dimension")
    same_shape(run, shape, run.shape_of(target))
    if isinstance(target, Memref) and isinstance(operands[0], Memref):
        require_apart(run, target, [operands[0]], [True])
    types = tuple(element_type(value.type) for value in op.operands)
    start, part, index = Start.of(run), run.part(source), point(shape, run.depth)
    node = run.node((op.name, axis, types), types[1], [part])
    result = constant_along(node, shape, idle_axes(node.parts[0], run.depth) - {axis})
    computation = Computation(
        op=op,
        frame=node.key,
        outputs=(AffineMap(len(shape), 0, tuple(map(Dim, range(len(shape))))),),
        sizes=shape,
        cuttable=[d for d in range(len(shape)) if d != axis],
        counters=index,
        values={},
        terms=[part[1]],
        inits=[None],
        results=[result],
        spelling=(op.name, [part[1]]),
    )
    (result,) = matched(run, computation, [result.at(index)], start)
    if isinstance(target, Memref):
        run.write(target, result)
        return []
    return [result]
