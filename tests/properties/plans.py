"""Plans that no strategy would pick, and what they compute."""

from insitu import parse
from insitu._plugins import load_plugins
from insitu.analysis.budget import Budget
from insitu.analysis.memory.finish import finish
from insitu.analysis.solve import check as checking
from insitu.analysis.solve.circuit import Trial
from insitu.analysis.solve.pose import build_graph
from insitu.analysis.solve.strategies import solve
from insitu.analysis.stopwatch import Stopwatch
from insitu.ir import write
from insitu.rewrite.stand_ins import with_own_ops
from insitu.verify.check import check


def graph_of(program, options, *, prune=False):
    return build_graph(program, options, load_plugins(options.plugins), prune=prune)


def cautious_choice(problem):
    moves = solve(problem, "copy-before-write", Budget()).moves
    return tuple(site.moves.index(moves[site]) for site in problem.sites)


def attempts(problem, random):
    """Each site with each of its moves. Most sites end on one that shares storage."""
    for site in random.sample(range(len(problem.sites)), len(problem.sites)):
        moves = problem.sites[site].moves
        positions = random.sample(range(len(moves)), len(moves))
        if random.random() < 0.8:
            positions.sort(key=lambda position: moves[position].parent is not None)
        yield from ((site, position) for position in positions)


def legal_choices(problem, random, count):
    """The different plans at which a random walk through the legal ones stops."""
    trial, found = Trial(problem.whole()[0], cautious_choice(problem)), {}
    for _ in range(count):
        for site, position in attempts(problem, random):
            before = trial.choice[site]
            trial.move(site, position)
            if trial.violations:
                trial.move(site, before)
        found[tuple(trial.choice)] = None
    return list(found)


def solved_by(problem, choice):
    moves = {site: site.moves[at] for site, at in zip(problem.sites, choice, strict=True)}
    return finish(problem, checking.check(problem, moves), Stopwatch())


def carried_out(finished):
    return with_own_ops(finished.program, finished.problem.graph.registry)


def assert_right(example, output, options, *, native=False):
    """The outcome on each input. The output is printed and read again, so MLIR verifies it."""
    text = write(output)
    program = parse(text, "<output>")
    demands = {"leaks": options.dealloc, "donated": options.donate_arguments, "native": native}
    outcomes = [
        check(example.program, program, example.function, x, **demands) for x in example.inputs
    ]
    for outcome in outcomes:
        assert outcome.verdict == "right", f"{outcome.message}\n{options}\n{text}"
    return outcomes
