"""A tensor-like type with a buffer type of its own, and ops on it.

insitu verify examples/grid.mlir --plugin examples/grid_plugin.py
"""

import numpy as np

from insitu.plugin import Effects, New, PlainType, Update


def length(type_):
    return int(str(type_).partition("<")[2].removesuffix(">"))


def allocate(b, buffer_type):
    return b.value("grid.alloc", [], buffer_type)


def rewrite_zeros(b, op, outputs):
    buffer = allocate(b, op.result.type)
    b.op("grid.clear", [buffer])
    return [buffer]


def rewrite_bump(b, op, outputs):
    b.op("grid.bump_in_place", op.operands)


def register(plugin):
    plugin.type(
        "!grid.cells",
        lambda cells: PlainType(f"!grid.buffer<{length(cells)}>"),
        allocate=allocate,
        copy=lambda b, source, target: b.op("grid.copy", [source, target]),
        size=lambda type_: 4 * length(type_),
    )
    plugin.op("grid.zeros", Effects(results=[New(owns_buffer=True)]), rewrite=rewrite_zeros)
    plugin.op("grid.bump", Effects(results=[Update(operand=0)]), rewrite=rewrite_bump)
    plugin.op("grid.sum", Effects(reads=[0]))  # the same op takes a buffer

    # For `verify`: cells and buffers alike are arrays, and only a buffer is ever changed.
    plugin.meaning("grid.zeros", lambda op, _: [np.zeros(length(op.result.type), np.int32)])
    plugin.meaning("grid.bump", lambda op, x: [x[0] + x[1]])
    plugin.meaning("grid.sum", lambda op, x: [x[0].sum()])
    plugin.meaning("grid.alloc", lambda op, _: [np.full(length(op.result.type), -1, np.int32)])
    plugin.meaning("grid.clear", lambda op, x: x[0].fill(0))
    plugin.meaning("grid.copy", lambda op, x: np.copyto(x[1], x[0]))
    plugin.meaning("grid.bump_in_place", lambda op, x: np.copyto(x[0], x[0] + x[1]))

    # For `fuzz`.
    cells = "!grid.cells<8>"
    plugin.draw("grid.zeros", [], [cells])
    plugin.draw("grid.bump", [cells, "i32"], [cells])
    plugin.draw("grid.sum", [cells], ["i32"])
