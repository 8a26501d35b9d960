"""Tells each write's elements which ops need them."""

from __future__ import annotations

from functools import cached_property

from insitu.analysis.memory.relax.elements import Elements
from insitu.analysis.memory.relax.pieces import Pieces
from insitu.rules.model.graph import Graph, Need, Node, Use
from insitu.rules.model.views import Slice
from insitu.rules.moves.retype import inputs_as_wide


def add_needs(elements: Elements) -> None:
    needs = _Needs(elements)
    for use in elements.graph.uses:
        if use.need is Need.CONTENTS and use.is_sure and not use.only_for:
            needs.add(use)


class _Needs:
    def __init__(self, elements: Elements) -> None:
        self._elements, self._frames = elements, elements.frames
        self._idle = {node.op for node in elements.nodes if elements.may_not_run(node)}
        self._loop_ends = {loop.body.terminator for loop in self._frames.loops}

    def add(self, use: Use) -> None:
        elements, task = self._elements, self._frames.task_of(use)
        if task is None or not elements.pieces.get(use.node):
            return
        is_within = not self._frames.are_one(use.scope, use.node.scope)  # a region of the task's
        is_assumed = is_within and elements.is_estimate
        is_real, loop_end = is_assumed or self._is_real(use), self._frames.loop_end(use)
        if not is_real and not (loop_end and self._is_a_slice_in_use(use)):
            return
        is_late = use.point > elements.written_at.get(task, use.point)
        is_kept = is_assumed or (is_late and not _may_be_overwritten(elements.graph, use))
        for origin, size in self._read_by(use).items():
            if is_real and origin.maker is not task and (origin.is_held or not is_within):
                origin.need(task, size, is_kept=is_kept)
            if loop_end and origin.is_held:
                origin.need(loop_end, size, is_kept=True)

    def _read_by(self, use: Use) -> Pieces:
        elements = self._elements
        if not use.window or elements.is_estimate or self._protects_all(use):
            return elements.pieces[use.node]
        if use.feeds and use.feeds.view is use.window:
            return elements.sliced(use.feeds, use.node)
        return {}

    def _is_real(self, use: Use) -> bool:
        """True if an op that surely runs takes the elements, or a loop does."""
        elements, task = self._elements, self._frames.tasks.get(use.op)
        if use.op in self._idle:
            return False
        if use.feeds is None:
            return True
        if use.feeds is use.node or use.op in elements.graph.calls:
            is_of_a_loop = task in self._frames.loops or task in self._loop_ends
            return elements.is_estimate or (is_of_a_loop and use.node.is_needed)
        is_accumulator = use.inherited and use.feeds.is_computed and not use.window
        is_sure = use.feeds.is_needed and not use.node.refill
        return is_accumulator and is_sure and task in elements.written_at

    def _is_a_slice_in_use(self, use: Use) -> bool:
        """The rules take it for a read of all its window, whether it is copied or not."""
        part = use.feeds
        if not (part and use.inherited and isinstance(part.view, Slice)):
            return False
        return part.is_needed and part in self._elements.surely_used

    def _protects_all(self, use: Use) -> bool:
        """True if a read of a window keeps every write that counts away from the whole buffer."""
        sharing, updated = self._elements.sharing, self._elements.updated
        if sharing.is_nested(use.node):
            return False
        if updated.counts_whole(use.node):
            return self._frames.loop_end(use) is not None and updated.sees_every_update(use)
        return sharing.of(use.node) not in self._written_in_part

    @cached_property
    def _written_in_part(self) -> set[Node]:
        return self._elements.sharing.around(n for n in self._elements.nodes if n.is_placeable)


def _may_be_overwritten(graph: Graph, use: Use) -> bool:
    if any(use.node in inputs_as_wide(graph, result) for result in use.in_step):
        return True
    element = getattr(use.node.type, "element", None)
    return any(getattr(result.type, "element", None) == element for result in use.in_step)
