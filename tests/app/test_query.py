"""Questions about a program, with answers worked out from its text."""

import csv
import io
import json
from pathlib import Path

import clingo
import pytest

import insitu
from insitu.cli import main
from insitu.rules.query.relations import RELATIONS
from support import case, program

ROOT = Path(__file__).parents[2]
WINDOWS = ROOT / "examples" / "windows.mlir"
CHAIN = program("""func.func @entry(%a: T, %v: i32, %i: index, %p: i1) -> (T, i32) {
    %b = tensor.insert %v into %a[%i] : T
    %low = tensor.extract_slice %b[0] [2] [1] : T to H
    %high = tensor.extract_slice %b[2] [2] [1] : T to H
    %x = tensor.extract %low[%i] : H
    %y = tensor.extract %high[%i] : H
    %c = scf.if %p -> T {
      %u = tensor.insert %x into %b[%i] : T
      scf.yield %u : T
    } else {
      %u = tensor.insert %y into %b[%i] : T
      scf.yield %u : T
    }
    %d = tensor.insert %v into %c[%i] : T
    return %d, %y : T, i32 }""")
LOOP = program("""func.func @entry(%a: T, %k: T, %n: index) -> T {
    %c1 = arith.constant 1 : index
    %r = scf.for %i = %c1 to %n step %c1 iter_args(%t = %a) -> T {
      %x = tensor.extract %k[%i] : T
      %u = tensor.insert %x into %t[%i] : T
      scf.yield %u : T
    }
    return %r : T }""")


def column(source, goal, name, **keywords):
    return [row[name] for row in insitu.query(source, goal, **keywords)]


def rules(tmp_path, text):
    (tmp_path / "own.lp").write_text(text)
    return insitu.Options(rules=tmp_path / "own.lp")


def test_the_ends_of_a_chain_are_equivalent_though_never_live_together():
    assert column(CHAIN, "equivalent(%a, X)", "other") == ["%b", "%c", "%u", "%u", "%d"]
    assert column(CHAIN, "live(%a)", "line") == []


def test_a_slice_aliases_its_tensor_but_not_a_slice_that_is_apart():
    assert column(CHAIN, "alias(%low, X)", "other") == ["%a", "%b", "%c", "%u", "%u", "%d"]
    assert column(CHAIN, "equivalent(%low, _)", "other") == []
    assert len(insitu.query(CHAIN, "alias(%low, %high)")) == 0


def test_a_line_tells_values_of_one_name_apart():
    assert column(CHAIN, "equivalent(%u:8, X)", "other_line") == [1, 2, 7, 11, 14]
    assert column(CHAIN, "dominates(%u, X)", "other") == []


def test_reads_and_writes_name_their_ops():
    reads = [(row["value"], row["line"], row["op"]) for row in insitu.query(CHAIN, "reads")]
    assert reads == [("%low", 5, "tensor.extract"), ("%high", 6, "tensor.extract"), ("%d", 15, "func.return")]  # fmt: skip
    assert column(CHAIN, "writes", "line") == [2, 8, 11, 14]
    assert column(CHAIN, 'writes(X, 14, "tensor.insert")', "value") == ["%d"]


def test_dominance_and_liveness_follow_the_loop():
    assert column(LOOP, "dominates(X, %r)", "value") == ["%a", "%k", "%n", "%c1"]
    assert column(LOOP, "dominates(%t, X)", "other") == ["%x", "%u"]
    assert column(LOOP, "live(%k)", "line") == [2, 4, 5, 6]
    assert column(LOOP, "live(%t)", "line") == [4]
    assert column(LOOP, "live(X, 3)", "value") == ["%r"]


@pytest.mark.parametrize("name", ["branch_loop_with_temporary", "two_return_ops"])
def test_a_bound_term_gives_the_rows_of_the_whole_relation(name):
    for relation in "dominates", "alias":
        rows = insitu.query(case(name), relation).rows
        other = rows[-1]["other"]
        asked = insitu.query(case(name), f"{relation}(_, {other})").rows
        assert asked == tuple(row for row in rows if row["other"] == other)


def test_conflicts_show_only_where_all_stays_in_place():
    assert len(insitu.query(WINDOWS, "conflict")) == 0
    found = insitu.query(WINDOWS, "conflict", all_in_place=True)
    assert [(row["value"], row["other"], row["other_use_line"]) for row in found] == [
        *(("%ua", f"%w{k}", 11 + k) for k in range(4)),
        ("%ub", "%head", 18),
    ]


def test_public_relations_speak_of_values_once_each():
    copies = [(row["value"], row["other"]) for row in insitu.query(WINDOWS, "copied")]
    assert copies == [("%head", "%b"), ("%ua", "%a")]
    assert column(WINDOWS, "op(%w0, X)", "text") == ["tensor.extract_slice"]


def test_a_derivation_goes_from_source_lines_to_the_fact():
    answer = insitu.query(WINDOWS, "conflict(_, %ub)", all_in_place=True, why=True)
    (steps,) = answer.derivations
    assert steps[-1].fact.startswith("conflict(read_after_write")
    assert all(premise <= at for at, step in enumerate(steps) for premise in step.premises)
    assert {8, 10, 18} <= {step.location.line for step in steps if step.location and not step.rule}
    lines = (ROOT / "rules" / "datalog" / "spec.lp").read_text().splitlines()
    for step in filter(lambda step: step.rule, steps):
        line = lines[int(step.rule_location.removeprefix("spec.lp:")) - 1]
        assert line.startswith(step.fact.partition("(")[0])
    assert "%ub = tensor.insert" in answer.to_text()


def test_a_rule_file_that_defines_alias_keeps_its_meaning(tmp_path):
    options = rules(tmp_path, "alias(T, U) :- copied(T, U).\nconflict(same, T) :- alias(T, T).")
    answer = insitu.query(WINDOWS, "alias(%ua, X)", options, why=True)
    assert [row["term_2"] for row in answer] == ["%a"]
    assert answer.derivations[0][-1].rule_location.endswith("own.lp:1")


def test_a_users_conflict_is_a_row_too(tmp_path):
    options = rules(
        tmp_path, 'conflict(kept, T) :- destination(T), stored_in(T, U), name(U, "%b").'
    )
    rows = insitu.query(WINDOWS, "conflict(kept)", options, all_in_place=True).rows
    assert [row["value"] for row in rows] == ["%ub"]


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("alais", "unknown relation 'alais': did you mean alias"),
        ("alias(%hed, X)", "unknown value '%hed': did you mean %head"),
        ("alias(%a:9)", "unknown value '%a:9': did you mean %ua:9, %a:3"),
        ("alias(X, Y, Z)", "too many terms: the relation is alias(value, other)"),
        ("live(X, %a)", "the line of 'live' is a line's number"),
        ("live(%v)", "'live' is of tensors and memrefs that have a buffer, and %v is none"),
        ("alias(%a, %i)", "%i is none: its type is index"),
        ("bytes(%i, N)", "'bytes' is of tensors that have a buffer"),
        ("live(X, 999)", "no op starts on line 999"),
        ("conflict(read_after_wirte)", "did you mean read_after_write"),
        ('move(X, "frsh")', "unknown kind of move 'frsh': did you mean fresh"),
        ('bytes(X, "large")', "the number of 'bytes' is a number"),
        ("live(A, A)", "A cannot be both a value and a line"),
        ("live(A, L), A < L", "A is a value, and L is a line"),
        ("live(A, 9), not alias(A, B)", "B is bound by no relation"),
        ("live(A, 9),", "cannot read"),
        ("alias(%a) :- x. #script", "cannot read"),
    ],
)
def test_a_bad_question_is_a_usage_error_that_helps(goal, message, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["query", str(WINDOWS), goal])
    assert stopped.value.code == 2
    assert message in capsys.readouterr().err


def test_the_formats_hold_the_same_rows_and_no_formula(tmp_path, capsys):
    path = tmp_path / "in.mlir"
    path.write_text(WINDOWS.read_text().replace("@entry", '@"=1+1"'))

    def printed(format):
        assert main(["query", str(path), "equivalent(%b)", "--format", format]) == 0
        return capsys.readouterr().out

    row = {"function": "=1+1", "value": "%b", "value_line": 3, "other": "%ub", "other_line": 10}
    assert json.loads(printed("json"))["rows"] == [row]
    assert [*csv.reader(io.StringIO(printed("csv")))] == [[*row], ["'=1+1", "%b", "3", "%ub", "10"]]
    assert printed("table").split() == [*row, *map(str, row.values())]


def test_an_impossible_pin_gives_the_derivation_of_its_conflict():
    experiment = insitu.Experiment(program("""func.func @entry(%a: T, %v: i32, %i: index) -> (T, i32) {
        %u = tensor.insert %v into %a[%i] : T
        %x = tensor.extract %a[%i] : T
        return %u, %x : T, i32 }"""))  # fmt: skip
    with pytest.raises(insitu.InputError) as caught:
        experiment.pin(experiment.site("%u"), "inplace").solve()
    assert "would overwrite contents that 'tensor.extract' still reads" in caught.value.cause
    notes = [(place.line, note) for place, note in caught.value.notes]
    assert any(line == 2 and "is_equivalent(%u, %a) is given" in note for line, note in notes)
    assert "conflict(read_after_write" in notes[-1][1]


def test_a_conjunction_joins_its_relations():
    head = ROOT / "examples" / "head.mlir"
    goal = "live(A, L), live(B, L), alias(A, B), A < B"
    answer = insitu.query(head, goal, all_in_place=True, why=True)
    assert [(row["A"], row["B"], row["L"]) for row in answer] == [("%a", "%head", 2), ("%head", "%u", 3)]  # fmt: skip
    told = [step.fact.partition("(")[0] for step in answer.derivations[0]]
    assert (told.count("live"), told[-1]) == (2, "alias")
    assert all(p <= at for at, step in enumerate(answer.derivations[0]) for p in step.premises)
    assert len(insitu.query(head, goal)) == 0
    assert column(CHAIN, "alias(%b, X), not equivalent(%b, X), bytes(X, N), N < 9", "X") == ["%low", "%high"]  # fmt: skip
    assert column(CHAIN, "writes(X, L), born(X, L), L > 10", "X") == ["%u", "%d"]


def premises(source, fact, *options, **keywords):
    return [
        row["premise"] for row in insitu.query(source, fact, *options, why_not=True, **keywords)
    ]


def test_why_not_names_the_premises_that_fail(capsys):
    assert "are proved apart" in premises(CHAIN, "alias(%low, %high)")[-1]
    assert premises(WINDOWS, "alias(%ua, %a)")[-1].startswith("link(may, %ua, _, _)")
    assert premises(CHAIN, "live(%a, 5)") == ["ahead(<a use of %a>, <after line 5>, _)"]
    assert premises(CHAIN, "dominates(%u:8, %d)") == ["not avoids(<line 8>, <line 14>)"]
    assert premises(CHAIN, "copied(%b)") == ['it is not given, unlike move(%b, "inplace")']
    assert premises(WINDOWS, "conflict(read_after_write, %ub)")[0].startswith("spoils(")
    with pytest.raises(ValueError, match="that fact holds"):
        premises(CHAIN, "alias(%a, %b)")
    with pytest.raises(ValueError, match="needs the first two terms"):
        premises(WINDOWS, "alias(%head, X)")
    assert main(["query", str(WINDOWS), "--why-not", "alias(%ua, %a)"]) == 0
    assert capsys.readouterr().out.startswith("alias(%ua, %a) does not hold\n")


def test_why_not_goes_down_through_a_users_rules(tmp_path):
    text = "big(T) :- bytes(T, B), B > 100. costly(T) :- big(T), allocated(T), tensor(T)."
    assert premises(WINDOWS, "costly(%w0)", rules(tmp_path, text)) == ["allocated(%w0)"]  # fmt: skip
    assert premises(WINDOWS, "costly(%head)", rules(tmp_path, text)) == ["big(%head)", "16 > 100"]


def test_the_interference_graph_of_the_examples():
    source = program("""func.func @entry(%a: T, %v: i32, %i: index) -> (T, i32) {
        %b = tensor.insert %v into %a[%i] : T
        %x = tensor.extract %a[%i] : T
        %c = tensor.from_elements %x, %v : H
        %y = tensor.extract %c[%i] : H
        %d = tensor.insert %y into %b[%i] : T
        return %d, %y : T, i32 }""")
    options = insitu.Options(rules=ROOT / "examples" / "interference.lp", moves=["inplace"])

    def rows(goal):
        return [(row["term_1"], row["term_2"]) for row in insitu.query(source, goal, options)]

    assert rows("interferes") == [("%a", "%b"), ("%b", "%a"), ("%b", "%c"), ("%c", "%b")]
    assert rows("degree") == [("%a", 1), ("%b", 2), ("%c", 1)]
    assert rows("pressure") == [(2, 32), (3, 16), (4, 24), (5, 16), (6, 16)]
    assert [*insitu.query(source, "most_pressure", options)] == [{"term_1": 32}]


def test_a_query_a_rule_file_a_plan_and_an_export_have_the_same_relations(tmp_path):
    source = case("loop_swaps_two_tensors")
    control = clingo.Control(["--warn=none"])
    control.add(insitu.export(source))
    control.ground()
    plan = insitu.Experiment(source).solve()
    for name, columns in RELATIONS.items():
        exported = [*control.symbolic_atoms.by_signature(name, len(columns))]
        assert len(plan.query(name)) == len(exported) or name == "offered", (
            name
        )  # it has every move
    for name in "alias", "live", "dominates", "writes", "next", "jump":
        terms = ", ".join("ABC"[: len(RELATIONS[name])])
        options = rules(tmp_path, f"mine({terms}) :- {name}({terms}).")
        mine, public = (insitu.query(source, each, options) for each in ("mine", name))
        assert [[*row.values()] for row in mine] == [[*row.values()] for row in public] != []


def test_a_slice_in_place_is_a_view_of_its_operand_and_not_equivalent():
    def pairs(question, **keywords):
        answer = insitu.query(ROOT / "examples/head.mlir", question, why=True, **keywords)
        return [(row["value"], row["other"]) for row in answer]

    assert pairs("is_view", all_in_place=True) == [("%head", "%a")]
    assert pairs("is_view(%head, X)", all_in_place=True) == [("%head", "%a")]
    assert pairs("is_equivalent", all_in_place=True) == [("%u", "%a")]
    assert pairs("is_view") == []  # the plan copies the slice


def test_options_in_the_place_of_the_question_are_named():
    with pytest.raises(TypeError, match=r"expected a question .* not Options"):
        insitu.query(WINDOWS, insitu.Options(), "alias")
