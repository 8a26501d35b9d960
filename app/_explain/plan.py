"""`insitu explain`: why each copy is there, and where a greedy plan went wrong."""

from __future__ import annotations

from collections.abc import Sequence

from insitu import _pipeline
from insitu._explain.records import Copy, Explanation, Mention, Mistake
from insitu._files import Source, as_program
from insitu._report import Stopwatch
from insitu._sites import Site, site_of
from insitu.analysis.explain.alternatives import Alternatives, Misstep
from insitu.analysis.explain.causes import Cause, Causes
from insitu.analysis.explain.wording import in_words
from insitu.analysis.solve.greedy import pinned_first
from insitu.analysis.solve.planner import greedy_order
from insitu.analysis.solve.problem import Charge, Problem
from insitu.analysis.solve.variants import MAIN
from insitu.ir import Location, Op
from insitu.rules.model.graph import Move, Node
from insitu.rules.options import Options

_WIDTH = 140  # of a quoted line


def explain(source: Source, options: Options | None = None) -> Explanation:
    """Explain the copies that `bufferize` makes with the same options. Raises InputError."""
    options, clock = options or Options(), Stopwatch()
    problem = _pipeline.pose_problem(as_program(source, options), options, clock)
    solved = _pipeline.solve_problem(problem, options.strategy, clock)
    return explain_solved(solved, options.strategy, widen=True)


def explain_solved(
    solved: _pipeline.Solved,
    strategy: str,
    order: Sequence[Node] | None = None,
    *,
    widen: bool = False,
) -> Explanation:
    """`order` is that of a user's greedy strategy. `widen` if the problem lacks some moves."""
    problem, outcome, charges = solved.problem, solved.outcome, solved.checked.charges
    prices, listing = problem.prices, problem.names.listing
    copies: list[Copy] = []
    mistakes: list[Mistake] = []
    optimum, is_proved = outcome.cost[MAIN], outcome.is_proved
    if not is_proved or any(charge.move.source for charge in charges):
        teller = _Teller(solved, _pipeline.with_every_move(problem) if widen else problem, strategy)
        optimum, is_proved = teller.alternatives.optimum, teller.alternatives.is_proved
        copies = [teller.copy(charge) for charge in charges if charge.move.source]
        if order is None and strategy != "optimal":
            order = greedy_order(problem, strategy)
        if order is not None:
            missteps = teller.alternatives.missteps([teller.own(n) for n in pinned_first(order)])
            mistakes = [teller.mistake(misstep) for misstep in missteps]
    return Explanation(
        file=listing.file,
        strategy=strategy,
        criterion=_pipeline.main_criterion(problem),
        cost=prices.amount(MAIN, outcome.cost[MAIN]),
        optimum=prices.amount(MAIN, optimum),
        is_proved=is_proved,
        copies=tuple(sorted(copies, key=lambda copy: (-copy.bytes, copy.at.location.line))),
        mistakes=tuple(sorted(mistakes, key=lambda each: (-each.loss, each.at.location.line))),
        lines=listing.lines,
    )


class _Teller:
    """Works on the problem with every move, since the refused ones hold the reasons."""

    def __init__(self, solved: _pipeline.Solved, problem: Problem, strategy: str) -> None:
        plan, posed = solved.checked.plan, solved.problem.graph.nodes
        self._problem, self._names, self._strategy = problem, problem.names, strategy
        self._moves = {site: _like(plan.move(posed[site.id - 1]), site) for site in problem.sites}
        self._causes = Causes(problem, self._moves)
        self.alternatives = Alternatives(problem, self._moves)

    def own(self, node: Node) -> Node:
        return self._problem.graph.nodes[node.id - 1]

    def copy(self, charge: Charge) -> Copy:
        node, prices = self.own(charge.node), self._problem.prices
        source, cause = _source(node), self._causes.of(node)
        conflict, other = cause.conflict, self.alternatives.without(node)
        rule, words = in_words(self._problem, node, source, cause, self._strategy)
        write = read = None
        if conflict and conflict.node:
            write = self._mention(conflict.node, conflict.node.op)
        if conflict and conflict.rule == "read_after_write" and conflict.tensor and conflict.other:
            read = self._mention(conflict.tensor, conflict.other)
        return Copy(
            site=self._site(node),
            at=self._mention(source, node.op),
            bytes=prices.of(node).bytes,
            times=prices.of(node).times,
            rule=rule,
            cause=words,
            definition=self._definition(_defined(cause) or source),
            write=write,
            read=read,
            alias_path=self._path(cause.path),
            without=None if other.weight is None else prices.amount(MAIN, other.weight),
            is_proved=other.is_proved,
            instead=self._copies(other.instead),
        )

    def mistake(self, misstep: Misstep) -> Mistake:
        node, site = misstep.site, self._site(misstep.site)
        return Mistake(
            site=site,
            at=self._mention(node, node.op),
            took=site.moves[node.moves.index(self._moves[node])],
            better=site.moves[node.moves.index(misstep.better)],
            loss=self._problem.prices.amount(MAIN, misstep.loss),
            forces=self._copies([copy for copy in misstep.copies if copy is not node]),
        )

    def _site(self, node: Node) -> Site:
        return site_of(node, self._problem.prices.of(node), self._names)

    def _copies(self, nodes: Sequence[Node]) -> tuple[Mention, ...]:
        return tuple(self._mention(_source(node), node.op) for node in nodes)

    def _path(self, nodes: Sequence[Node]) -> tuple[Mention, ...]:
        """Steps that are no values of the program's go by a neighbour's name, and are left out."""
        return tuple(dict.fromkeys(map(self._definition, nodes)))

    def _definition(self, node: Node) -> Mention:
        node, value = self._names.definition(node)
        return self._mention(node, node.op, value.location if value else None)

    def _mention(self, node: Node, op: Op, location: Location | None = None) -> Mention:
        listing, given = self._names.listing, location or op.location
        place = listing.place(given)
        return Mention(
            name=self._names.of(node),
            op=op.name,
            location=place,
            text=listing.excerpt(place, _WIDTH),
            origin=Location(given.file, given.line, given.column)
            if given.file != self._problem.graph.program.name
            else None,
        )


def _defined(cause: Cause) -> Node | None:
    """The tensor whose contents a conflict is about."""
    conflict = cause.conflict
    if conflict and conflict.rule == "read_after_write":
        return conflict.tensor
    return cause.path[0] if cause.path else None


def _source(node: Node) -> Node:
    return next(move.source for move in node.moves if move.source)


def _like(move: Move | None, site: Node) -> Move:
    """The same move in a graph that offers more."""
    assert move
    return next(each for each in site.moves if _key(each) == _key(move))


def _key(move: Move) -> tuple[object, ...]:
    return move.kind, move.parent and move.parent.id, bool(move.source), bool(move.refill)
