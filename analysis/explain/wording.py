"""The cause of a copy, as a rule's name and a sentence in the program's own names."""

from __future__ import annotations

from insitu.analysis.explain.causes import Cause
from insitu.analysis.solve.diagnosis import Conflict
from insitu.analysis.solve.problem import Problem
from insitu.ir.program import is_function
from insitu.rules.model.graph import Node
from insitu.rules.model.naming import Names

_CONFLICTS = {
    "read_after_write": "{writer} would overwrite {other}, which {reader} still reads",
    "written_twice": "{writer} would write {one} and {other} to the same storage",
    "copy_onto_itself": "{writer} would copy {other} onto a view that overlaps it",
    "shared_storage": "{one} would share storage with {other}, and each needs its own",
    "use_after_free": "{writer} would free {other}, which is still in use",
    "write_to_read_only": "{writer} would write to {owner}, which is read-only",
    "parallel_race": "{writer} would write to storage that parallel iterations share",
    "input_overwritten": "{writer} would overwrite {owner}, which the caller lends as an input",
    "layout_misfit": "{writer} cannot take the layout that {other} would have",
    "allocation_banned": "{writer} would allocate in a region that may hold no allocation",
    "crowded": "{writer} would write to storage that several of very many tensors "
    "passed on together share",
    "pinned": "the move of {one} is pinned",
    "copy_forbidden": "{writer} would make a copy that is forbidden",
}
_OTHER_CAUSES = "trade_off strategy not_analysed memory_space requested fixed_storage not_placed"
RULES = (*_CONFLICTS, *_OTHER_CAUSES.split())


def in_words(
    problem: Problem, node: Node, source: Node, cause: Cause, strategy: str
) -> tuple[str, str]:
    names, options = problem.names, problem.graph.options
    if cause.own_rule:
        fires = _conflict(names, cause.own_rule, ())
        return cause.own_rule.rule, f"a cheaper plan does without it, but there {fires}"
    if problem.prices.of(node).is_copy and not cause.conflict:
        return "requested", f"the program spells it out, as {node.op.name}"
    if not cause.changes:
        return _unavoidable(problem, node, source)
    supposing = _supposing(names, node, source, cause)
    if cause.conflict:
        return cause.conflict.rule, f"{supposing}, {_conflict(names, cause.conflict, cause.path)}"
    if names.function(node) in options.no_analysis_func_filter:
        return "not_analysed", f"--no-analysis-func-filter names @{names.function(node)}"
    if cause.instead and strategy != "copy-before-write":
        more = f", and make {len(cause.instead) - 1} more" if cause.instead[1:] else ""
        return "trade_off", f"{supposing}, {_op(names, cause.instead[0])} would copy instead{more}"
    if strategy == "optimal":
        return "trade_off", f"{supposing}, the plan would be legal, but no better by the objective"
    return "strategy", f"{supposing}, the plan would be legal, but {strategy} did not choose that"


def _supposing(names: Names, node: Node, source: Node, cause: Cause) -> str:
    move = cause.changes.get(node)
    if move is None or move.source:
        target = (move.parent if move else node.base) or node
        return f"with {names.of(source)} built in the buffer of {names.of(target)}"
    if move.is_view and move.parent:
        return f"as a view of {names.of(move.parent)}"
    if move.condition:
        return "in place under a branch"
    if move.parent and move.parent is node.base:
        return "in place"
    return f"in the buffer of {names.of(move.parent)}" if move.parent else "with a refill"


def _conflict(names: Names, conflict: Conflict, path: tuple[Node, ...]) -> str:
    one, other = conflict.node, conflict.tensor
    if conflict.rule not in _CONFLICTS or not one or not other or not conflict.other:
        named = " and ".join(dict.fromkeys(names.of(end) for end in (one, other) if end))
        return f"the rule '{conflict.rule}' would fire{f' for {named}' if named else ''}"
    line = names.listing.place(conflict.other.location).line
    return _CONFLICTS[conflict.rule].format(
        writer=_op(names, one),
        reader="it" if conflict.other is one.op else f"{conflict.other.name} (line {line})",
        one=names.of(one),
        other=names.of(other),
        owner=names.of(path[0]),
    )


def _unavoidable(problem: Problem, node: Node, source: Node) -> tuple[str, str]:
    names, owner = problem.names, source
    copied, op = names.of(source), node.op.name
    if source.space != node.space:
        spaces = [space or "default" for space in (source.space, node.space)]
        return "memory_space", f"{copied} must get from memory space {' to '.join(spaces)}"
    if node.may_move and node.base is None:
        return "requested", f"{op} asks for a copy of {copied} in a new buffer"
    target = node.base or node
    while target.op is node.op and target.base:  # the op's destination, rather than its result
        target = target.base
    is_named = names.definition(target)[1] is not None or target.op is not node.op
    needs = f"{op} needs {copied} inside the buffer of "
    needs += names.of(target) if is_named else "its result"
    while owner.base and not owner.is_destination:
        owner = owner.base
    if owner.supply is not None or (is_function(owner.op) and owner.value):
        what = "an argument" if is_function(owner.op) else f"given by {owner.op.name}"
        return "fixed_storage", f"{needs}, but {names.of(owner)} is {what} and has its own"
    if "place" not in problem.graph.options.moves:
        return "not_placed", f"{needs}, and --moves leaves out place, which could build it there"
    if owner is not source and names.of(owner) != copied:
        return "not_placed", f"{needs}, but it is a view of {names.of(owner)}, which lies elsewhere"
    return "not_placed", f"{needs}, and no move lets {_op(names, owner)} build it there"


def _op(names: Names, node: Node) -> str:
    return f"{node.op.name} (line {names.place(node).line})"
