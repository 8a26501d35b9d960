"""Why a plan has each of its copies and refills, and where a greedy one went wrong."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from insitu._bufferized import Bufferized
from insitu._explain.mentions import mention, source_of
from insitu._explain.peak import peak_of
from insitu._explain.records import Copy, Mention, Mistake
from insitu._explain.results import Explanation
from insitu._explain.text import cause_of
from insitu._explain.trades import trades_of
from insitu._sites import Site, Sites
from insitu.analysis.cost.moving import copies_in
from insitu.analysis.cost.prices import MAIN
from insitu.analysis.explain.alternatives import Alternatives, Misstep, is_copy, is_refill
from insitu.analysis.explain.causes import Cause, Causes
from insitu.analysis.explain.own_rules import copies_by_own_rule
from insitu.analysis.explain.wording import in_words
from insitu.analysis.forms.poser import with_every_move
from insitu.analysis.forms.rewritten import rewritten
from insitu.analysis.memory.finish import Finished
from insitu.analysis.solve.greedy import greedy_order, pinned_first
from insitu.analysis.solve.problem import Problem
from insitu.ir import Op
from insitu.rules.model.graph import Node, Offer


def explain_plan(
    done: Bufferized, order: Sequence[Node] | None = None, *, widen: bool = False
) -> Explanation:
    """`order` is that of a user's greedy strategy. `widen` if the problem lacks some moves."""
    planned, strategy = done._planned, done._planned.strategy
    problem, outcome, finished = planned.problem, planned.outcome, planned.finished
    charges = finished.checked.charges
    prices, listing = problem.prices, problem.names.listing
    copies = list(_spelled_out(problem))
    refills: list[Copy] = []
    mistakes: list[Mistake] = []
    optimum, is_proved = outcome.cost[MAIN], outcome.is_proved
    moving = [
        charge for charge in charges if is_copy(problem, charge) or is_refill(problem, charge)
    ]
    if moving or not is_proved:
        teller = _Teller(finished, with_every_move(problem) if widen else problem, strategy)
        optimum, is_proved = teller.alternatives.optimum, teller.alternatives.is_proved
        for charge in sorted(moving, key=lambda each: -prices.of(each.node).bytes):
            amounts = problem.amounts(charge)
            if is_copy(problem, charge):
                copies.append(teller.copy(charge.node, amounts["copied"]))
            if is_refill(problem, charge):
                refills.append(teller.copy(charge.node, amounts["refilled"], is_refill=True))
        if order is None and strategy != "optimal":
            order = greedy_order(problem, strategy)
        if order is not None:
            missteps = teller.alternatives.missteps([teller.own(n) for n in pinned_first(order)])
            mistakes = [teller.mistake(misstep) for misstep in missteps]
    # These searches see only one form of the program, and only the moves that were offered.
    graph, criterion = problem.graph, prices.main
    is_whole = problem.relaxed() is problem and not graph.dropped_offers and not graph.slow_views
    has_other_forms = (
        "reorder" in graph.options.allow
        or graph.extensions
        or graph.program is not problem.names.written
        or rewritten(graph.program, graph.options)
    )
    return Explanation(
        file=listing.file,
        strategy=strategy,
        criterion=criterion,
        cost=finished.amount(outcome.cost[MAIN]),
        optimum=finished.amount(optimum),
        is_proved=(is_proved and is_whole and not has_other_forms)
        or done.report.proved[:1] == (criterion,),
        copies=_costliest_first(copies),
        refills=_costliest_first(refills),
        mistakes=tuple(sorted(mistakes, key=lambda each: (-each.loss, each.at.location.line))),
        lines=listing.lines,
        peak=peak_of(done),
        trades=trades_of(planned),
    )


class _Teller:
    """Works on the problem with every move, since the refused ones hold the reasons."""

    def __init__(self, finished: Finished, problem: Problem, strategy: str) -> None:
        plan, posed, self._finished = finished.plan, finished.problem.graph.nodes, finished
        self._problem, self._names, self._strategy = problem, problem.names, strategy
        self._moves = {site: _like(plan.move(posed[site.id - 1]), site) for site in problem.sites}
        self._sites = Sites(problem.graph, problem.prices, problem.names)
        self._causes = Causes(problem, self._moves)
        self.alternatives = Alternatives(problem, self._moves)
        self._ruled = copies_by_own_rule(problem, self._moves)

    def own(self, node: Node) -> Node:
        return self._problem.graph.nodes[node.id - 1]

    def copy(self, node: Node, size: float, *, is_refill: bool = False) -> Copy:
        node, prices = self.own(node), self._problem.prices
        source, cause = source_of(self._problem.graph, node), self._causes.of(node)
        other = self.alternatives.without(node, or_refill=is_refill)
        if node in self._ruled:
            cause = replace(cause, own_rule=self._ruled[node])
        conflict = cause.conflict
        rule, words = in_words(self._problem, node, source, cause, self._strategy)
        write = read = None
        if conflict and conflict.node:
            write = self._mention(conflict.node, conflict.node.op)
        if conflict and conflict.rule == "read_after_write" and conflict.tensor and conflict.other:
            read = self._mention(conflict.tensor, conflict.other)
        return Copy(
            site=self._site(node),
            at=self._mention(source, node.op),
            bytes=size,
            times=prices.of(node).times,
            rule=rule,
            cause=words,
            definition=self._definition(_defined(cause) or source),
            write=write,
            read=read,
            alias_path=self._path(cause.path),
            without=None if other.weight is None else self._finished.amount(other.weight),
            is_proved=other.is_proved,
            instead=self._copies(other.instead),
        )

    def mistake(self, misstep: Misstep) -> Mistake:
        node, site = misstep.site, self._site(misstep.site)
        took = site.moves[node.moves.index(self._moves[node])]
        better = site.moves[node.moves.index(misstep.better)]
        forces = self._copies([copy for copy in misstep.copies if copy is not node])
        return Mistake(
            site=site,
            at=self._mention(node, node.op),
            took=took,
            better=better,
            loss=self._problem.prices.amount(MAIN, misstep.loss),
            forces=forces,
            cause=cause_of(took, better, forces),
        )

    def _site(self, node: Node) -> Site:
        return dataclasses.replace(self._sites.of(node), operation=None)

    def _copies(self, nodes: Sequence[Node]) -> tuple[Mention, ...]:
        return tuple(self._mention(source_of(self._problem.graph, node), node.op) for node in nodes)

    def _path(self, nodes: Sequence[Node]) -> tuple[Mention, ...]:
        """Steps that are no values of the program's go by a neighbour's name, and are left out."""
        return tuple(dict.fromkeys(map(self._definition, nodes)))

    def _definition(self, node: Node) -> Mention:
        node, value = self._names.definition(node)
        return mention(
            self._names, self._names.of(node), node.op, value.location if value else None
        )

    def _mention(self, node: Node, op: Op) -> Mention:
        return mention(self._names, self._names.of(node), op)


def _spelled_out(problem: Problem) -> Iterator[Copy]:
    """The program's own copies between memrefs, which no plan removes."""
    graph, names = problem.graph, problem.names
    for copy in copies_in(graph.program, problem.prices.frequencies):
        op, size, times = copy.op, copy.copied, copy.copies
        if op.results and op.name == "linalg.copy":  # on tensors, so a plan may do without it
            continue
        at = mention(names, names.listing.name(op.operands[0]) or "a buffer", op)
        site = Site(
            id=0,
            name=names.listing.name(op.operands[-1]) or "a buffer",
            op=op.name,
            function=None,
            location=at.location,
            type=str(op.operands[-1].type),
            space=None,
            bytes=size,
            times=times,
            is_destination=True,
            moves=(),
        )
        yield Copy(
            site=site,
            at=at,
            bytes=size,
            times=times,
            rule="requested",
            cause=f"the program spells it out, as {op.name}",
            definition=at,
            write=None,
            read=None,
            alias_path=(),
            without=None,
            is_proved=True,
            instead=(),
        )


def _costliest_first(copies: Iterable[Copy]) -> tuple[Copy, ...]:
    return tuple(sorted(copies, key=lambda copy: (-copy.bytes, copy.at.location.line)))


def _defined(cause: Cause) -> Node | None:
    """The tensor whose contents a conflict is about."""
    conflict = cause.conflict
    if conflict and conflict.rule == "read_after_write":
        return conflict.tensor
    return cause.path[0] if cause.path else None


def _like(move: Offer | None, site: Node) -> Offer:
    """The same move in a graph that offers more."""
    assert move
    return next(each for each in site.moves if _key(each) == _key(move))


def _key(move: Offer) -> tuple[object, ...]:
    work = move.work and (move.work.until, move.work.moved, move.work.copied)
    return move.kind, move.parent and move.parent.id, bool(move.source), bool(move.refill), work
