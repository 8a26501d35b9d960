"""Rule files and exports of the first release keep their meaning."""

from pathlib import Path

import clingo
import pytest

import insitu

FOLDER = Path(__file__).parents[2] / "released" / "rules"


@pytest.mark.parametrize(("name", "copied"), [("own_alias", 512), ("no_large_copies", 976)])
def test_a_rule_file_gives_the_plan_that_it_gave(name, copied):
    options = insitu.Options(rules=FOLDER / f"{name}.lp")
    report = insitu.bufferize(FOLDER / "windows.mlir", options).report
    assert (report.status, report.cost.copied) == ("optimal", copied)


def test_a_question_to_exported_facts_has_the_same_answer(monkeypatch):
    def answer(facts):
        control = clingo.Control(["--warn=none"])
        control.add(facts)
        control.add("""found(N, M) :- copied(T, U), name(T, N), name(U, M).
                       found(N, M) :- shares(T, U), name(T, N), name(U, M), N < M.
                       found(N, B) :- allocated(T), name(T, N), bytes(T, B), version(1).""")
        control.ground()
        return sorted(str(atom.symbol) for atom in control.symbolic_atoms.by_signature("found", 2))

    monkeypatch.chdir(FOLDER)
    stored = answer(Path("windows.facts.lp").read_text())
    assert 'found("%ua","%a")' in stored
    assert answer(insitu.export("windows.mlir")) == stored
