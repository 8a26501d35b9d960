"""Holds the specification and the fast rules against each other, plan by plan."""

from contextlib import ExitStack
from itertools import product
from math import prod
from unittest.mock import patch

from msgspec.structs import replace
from properties.plans import attempts, cautious_choice, graph_of

from insitu.analysis.solve.circuit import Trial
from insitu.analysis.solve.pose import local_facts, pose
from insitu.rules.ground import fan_outs, segments, specification
from insitu.rules.model.demand import used_under
from insitu.rules.model.graph import Offer


class Subject:
    """One program with some of its plans. `eager` turns on what only large programs reach."""

    def __init__(self, program, options, random, *, count=12, eager=False):
        self.graph, self._eager = graph_of(program, options), eager
        problem = self._pose()
        self.plans = list(dict.fromkeys(_plans(problem, random, count)))
        self._sites = problem.sites
        self.forged = [*_forged(self.graph, self.moves(cautious_choice(problem)), random)]

    def _pose(self):
        with ExitStack() as patches:
            if self._eager:
                patches.enter_context(patch.object(fan_outs, "_MOST_CHILDREN", 0))
                patches.enter_context(patch.object(fan_outs, "WIDEST_JUMP", 1))
                patches.enter_context(patch.object(segments, "_FEWEST", 1))
            return pose(self.graph)

    def moves(self, choice):
        return {site: site.moves[at] for site, at in zip(self._sites, choice, strict=True)}

    def specified(self, moves):
        """The rules that a plan breaks, and the copies that have nothing to do."""
        facts = local_facts(self.graph, moves)
        found = specification.evaluate(facts, specification.CONFLICT, set(self.graph.nodes))
        rules = {row.arguments[0].name for row in found.rows(specification.CONFLICT)}
        return rules, {row.arguments[0].arguments[0].number for row in found.rows(("stays", 1))}

    def fast(self):
        """The same for each plan, and whether the rules find the right tensors to be in use."""
        problem = self._pose()
        circuit, numbers = problem.whole()
        for choice in self.plans:
            values, moves = circuit.evaluate(choice), self.moves(choice)
            true = [name for name, atom in problem.atoms.items() if values[numbers[atom]]]
            rules = {name[9:].partition(",")[0] for name in true if name.startswith("conflict(")}
            stays = {int(name[6:-1]) for name in true if name.startswith("stays(")}
            used = used_under(self.graph, lambda n, m=moves: m.get(n) or next(iter(n.moves), None))
            doubtful = (
                n for n in self.graph.nodes if n.may_move and n not in problem.graph.surely_used
            )
            yield rules, stays, all((n in used) == (f"used({n.id})" in true) for n in doubtful)

    def disagreement(self, fast=None, specified=None):
        """A sentence, or None. Either side's verdicts may be given, if they are known."""
        if specified is None:
            specified = (self.specified(self.moves(choice)) for choice in self.plans)
            for rule, moves in self.forged:
                if rule not in self.specified(moves)[0]:
                    return f"the specification misses {rule}"
        for choice, ours, theirs in zip(self.plans, fast or self.fast(), specified, strict=True):
            (rules, stays, is_used_right), (broken, idle) = ours, theirs
            if rules == {"crowded"}:  # the one rule that may be stricter
                continue
            if bool(rules) != bool(broken) or (not rules and stays != idle) or not is_used_right:
                return f"{choice}: fast {ours}, specified {theirs}, under {self.graph.options}"
        return None


def _plans(problem, random, count):
    """All, if they are few. Else a walk that turns back at each illegal one, near the border."""
    circuit, _ = problem.whole()
    if prod(circuit.widths) <= count:
        return product(*map(range, circuit.widths))
    trial = Trial(circuit, cautious_choice(problem))
    legal, illegal = [tuple(trial.choice)], {}
    for _ in range(max(3, count // 4)):
        for site, position in attempts(problem, random):
            before = trial.choice[site]
            trial.move(site, position)
            if trial.violations:
                illegal[tuple(trial.choice)] = None
                trial.move(site, before)
        legal.append(tuple(trial.choice))
    return [*legal, *random.sample(list(illegal), min(count, len(illegal)))]


def _forged(graph, moves, random):
    """Moves that no site is offered, each with the rule that it breaks."""
    copying = [site for site, move in moves.items() if move.source and not move.parent]
    for site in random.sample(copying, min(1, len(copying))):
        yield "contents_lost", moves | {site: replace(moves[site], source=None)}
    by_block = {site.scope: site for site in reversed(moves)}
    for site in random.sample(list(by_block.values()), min(2, len(by_block))):
        later = [n for n in graph.nodes if n.point > site.point and n.scope is site.scope]
        for parent in later[:1]:
            yield "not_yet_defined", moves | {site: Offer("place", site, parent)}
