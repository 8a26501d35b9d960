"""Says in words what a conflict is."""

from __future__ import annotations

from msgspec import Struct

from insitu.ir import Op
from insitu.rules.model.graph import Graph, Node

_CAUSES = {
    "read_after_write": "'{one}' would overwrite contents that '{other}' still reads",
    "written_twice": "'{one}' would write the same storage twice",
    "copy_onto_itself": "'{one}' would copy between overlapping views",
    "shared_storage": "'{one}' would pass on storage that must be its own",
    "use_after_free": "'{one}' would free storage that is still in use",
    "write_to_read_only": "'{one}' would write to read-only storage",
    "parallel_race": "'{one}' would write storage that parallel iterations share",
    "input_overwritten": "'{one}' would overwrite an argument that is only an input",
    "layout_misfit": "'{one}' cannot take the layout that '{other}' gives",
    "allocation_banned": "'{one}' would allocate in a region that may hold no allocation",
}


class Conflict(Struct, frozen=True):
    rule: str
    node: Node | None  # None if a user's rule names something else
    other: Op | None  # the reading op, or the one behind a second tensor
    tensor: Node | None  # the one that is read, or the second

    @property
    def cause(self) -> str:
        if self.rule not in _CAUSES or not self.node or not self.other:
            return f"the rule '{self.rule}' forbids it"
        return _CAUSES[self.rule].format(one=self.node.op.name, other=self.other.name)


def read_conflict(graph: Graph, name: str) -> Conflict:
    """From an atom's text, `conflict(Rule, Node, NodeOrUse)`."""
    rule, first, second = name.removeprefix("conflict(").removesuffix(")").split(",", 2)
    node = graph.nodes[int(first) - 1] if _is_among(first, len(graph.nodes)) else None
    if rule == "read_after_write":
        use = graph.uses[int(second) - 1]
        return Conflict(rule, node, use.op, use.node)
    tensor = graph.nodes[int(second) - 1] if _is_among(second, len(graph.nodes)) else None
    return Conflict(rule, node, tensor.op if tensor else None, tensor)


def _is_among(text: str, count: int) -> bool:
    return text.isdigit() and 1 <= int(text) <= count
