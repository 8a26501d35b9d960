"""Whatever the plan, a draft computes what it did before, and `measure` counts as a run does."""

import pytest
from drafts import entry_arguments, random_draft
from planning import counts, planned

from insitu.analysis.cost.measure import measure
from insitu.analysis.memory import plan_memory
from insitu.ir import parse
from insitu.rewrite.memory import apply_schedule
from insitu.rules.options import Options

MODES = [
    {},
    {"arena": True},
    {"dealloc": True},
    {"dealloc": True, "arena": True},
    {"dealloc": True, "moves": "inplace"},
    {"dealloc": True, "objective": "allocated"},
]


@pytest.mark.parametrize("seed", range(48))
def test_values_survive_and_nothing_leaks(seed):
    draft = parse(random_draft(seed))
    for options in MODES[seed % 2 :: 2]:
        program = planned(draft, **options)
        counts(draft, program, entry_arguments(seed), freed="dealloc" in options)
        if "dealloc" in options:
            again = plan_memory(program, [], Options(**options))
            assert apply_schedule(program, again) is program


@pytest.mark.parametrize("seed", range(100, 124))
def test_measure_equals_a_run_where_all_is_constant(seed):
    draft = parse(random_draft(seed, constant=True).replace("public @f", "private @f"))
    arguments = entry_arguments(seed)
    before = counts(draft, draft, arguments)
    for options in MODES[seed % 2 :: 2]:
        program = planned(draft, **options)
        run, cost = counts(draft, program, arguments), measure(program, Options())
        for criterion in ("copied", "copies", "allocated", "allocs", "peak"):
            assert cost[criterion] == getattr(run, criterion), (criterion, options)
        assert run.copied == before.copied


@pytest.mark.parametrize("seed", range(200, 218))
def test_values_survive_in_a_workspace(seed):
    draft = parse(random_draft(seed, static=True))
    program = planned(draft, static=True, moves="inplace" if seed % 3 == 0 else "all")
    assert counts(draft, program, entry_arguments(seed)).allocs == 0
