"""The fast rules, on the facts that can matter, say what the naive ones say on all the facts."""

from properties.plans import attempts, cautious_choice, graph_of
from properties.subjects import cases, for_programs, some_options

from insitu.analysis.solve.circuit import Trial
from insitu.analysis.solve.planner import pose


def conflicts(problem, numbers, trial):
    return [name for name, atom in problem.conflicts if trial.values[numbers[atom]]]


@for_programs(40, also=cases(), max_ops=40)
def test_the_naive_and_the_fast_rules_accept_the_same_plans(example, random):
    """A walk that turns back at each illegal plan stays where the two could differ."""
    graph = graph_of(example.program, some_options(random))
    problems = fast, _ = pose(graph), pose(graph, naive=True)
    circuits, numbers = zip(*(problem.whole() for problem in problems), strict=True)
    start = cautious_choice(fast)
    trials = [Trial(circuit, start) for circuit in circuits]

    def is_legal():
        assert bool(trials[0].violations) == bool(trials[1].violations), (
            graph.options,
            list(map(conflicts, problems, numbers, trials)),
        )
        return not trials[0].violations

    def move(site, position):
        for trial in trials:
            trial.move(site, position)

    assert is_legal()
    for _ in range(6):
        for site, position in attempts(fast, random):
            before = trials[0].choice[site]
            move(site, position)
            if not is_legal():
                move(site, before)
        choice = tuple(trials[0].choice)
        assert circuits[0].cost(choice) == circuits[1].cost(choice), graph.options
