"""Moves that a plugin offers."""

import re
from pathlib import Path
from random import Random

import pytest
from properties.agreement import Subject

import insitu
from support import refusal, verified

EXAMPLES = Path(__file__).parents[2] / "examples"
UNDO, PROGRAM = EXAMPLES / "undo_move.py", EXAMPLES / "read_then_undone.mlir"


def function(body, results="i32, T"):
    head = f"func.func @f(%a: T, %v: i32, %i: index, %j: index) -> ({results})"
    update = "%u = tensor.insert %v into %a[%i] : T"
    return f"{head} {{\n{update}\n{body} : {results}\n}}".replace("T", "tensor<64xi32>")


READ = "%x = tensor.extract %u[%j] : T\n"


@pytest.fixture
def changed(tmp_path):
    def options(old, new):
        text = UNDO.read_text()
        assert old in text
        (path := tmp_path / "move.py").write_text(text.replace(old, new))
        return {"plugins": [path]}

    return options


def test_the_example_is_short_saves_the_copy_and_is_proved():
    assert len(UNDO.read_text().splitlines()) < 60
    done = verified(PROGRAM, plugins=UNDO)
    report = done.report
    assert (report.cost.copied, report.cost.moved, report.status) == (0, 8, "optimal")
    assert report.moves_chosen["undo"] == 1
    assert insitu.prove(PROGRAM, against=insitu.parse(done.text)).verdict == "proved"


@pytest.mark.parametrize(
    ("options", "moved"),
    [
        ({"moves": "inplace,undo"}, 8),
        ({"moves": "inplace"}, 8192),
        ({"moves": list(insitu.Options().moves)}, 8192),
        ({"strategy": "bottom-up"}, 8),
        ({"keep_arguments": True}, 8192),
        ({"allow": "all", "objective": "peak,moved", "dealloc": True}, 8),
    ],
)
def test_options_know_the_move(options, moved):
    assert verified(PROGRAM, plugins=UNDO, **options).report.cost.moved == moved


def test_an_unknown_move_is_refused_with_the_plugins_among_the_choices():
    with pytest.raises(insitu.InputError, match=r"unknown move 'redo': choose from .*undo"):
        insitu.bufferize(PROGRAM, insitu.Options(plugins=UNDO, moves="redo"))


def test_each_move_has_a_row_for_it():
    options = insitu.Options(plugins=UNDO, moves="undo")
    found = insitu.compare(PROGRAM, options, strategies=[], each_move=True, check=False)
    rows = {row.moves: row.cost.moved for row in found.rows if row.series == "moves"}
    assert rows == {("inplace",): 8192, ("inplace", "undo"): 8}


@pytest.mark.parametrize(
    "program",
    [
        function(f"%y = tensor.extract %a[%j] : T\n{READ}return %x, %y, %a", "i32, i32, T"),
        function(f"{READ}return %u, %a", "T, T"),
        function(
            "%s = tensor.extract_slice %u[0] [32] [1] : T to tensor<32xi32>\n"
            "%x = tensor.extract %s[%j] : tensor<32xi32>\nreturn %x, %a"
        ),
        function(f"%w = linalg.fill ins(%v : i32) outs(%u : T) -> T\n{READ}return %x, %a").replace(
            "%u[%j]", "%w[%j]"
        ),
    ],
    ids=["old_read_between", "both_returned", "view_read_later", "written_again"],
)
def test_the_rules_judge_the_offer(program):
    chosen = verified(program, plugins=UNDO, moves="inplace,undo", objective="allocs").report
    assert chosen.cost.allocs == 1
    subject = Subject(insitu.parse(program), insitu.Options(plugins=UNDO), Random(0), count=32)
    assert subject.disagreement() is None


def test_the_specification_allows_what_the_fast_rules_do():
    subject = Subject(insitu.read(PROGRAM), insitu.Options(plugins=UNDO), Random(0))
    assert subject.disagreement() is None


def test_it_undoes_on_each_trip_of_a_loop():
    program = """func.func @f(%a: T, %v: i32, %j: index) -> (i32, T) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %r = scf.for %i = %c0 to %c8 step %c1 iter_args(%s = %v) -> i32 {
        %u = tensor.insert %s into %a[%i] : T
        %x = tensor.extract %u[%j] : T
        %n = arith.addi %x, %s : i32
        scf.yield %n : i32
      }
      return %r, %a : i32, T
    }""".replace("T", "tensor<64xi32>")
    report = verified(program, plugins=UNDO).report
    assert (report.cost.moved, report.cost.allocs, report.status) == (64, 0, "optimal")


def test_an_offer_may_take_any_tensor_that_is_dead(tmp_path):
    (path := tmp_path / "move.py").write_text(
        "from insitu.plugin import Offer\n"
        "def register(plugin):\n"
        "    plugin.move('first', lambda site: [Offer(parent=site.op.operands[0])])\n"
    )
    program = """func.func @f(%a: T, %b: T) -> (T, T) {
      %u = tensor.insert_slice %a into %b[0] [64] [1] : T into T
      return %u, %b : T, T
    }""".replace("T", "tensor<64xi32>")
    options = {"plugins": path, "moves": "first"}
    assert verified(program, donate_arguments=True, **options).report.cost.allocs == 0
    assert verified(program, **options).report.cost.allocs == 1


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("yield Offer(", "yield dict(", "not an Offer"),
        ("parent=site.destination", "parent=new", "a i32 as its parent"),
        ("parent=site.destination", "parent=site.value", "not defined before"),
        ("parent=site.destination", "parent=None", "only the site's destination"),
        ("restore=restore,", "", "both `restore` and `until`"),
        ("readers[-1] if", "3 if", "needs as `until`"),
        ("moved=2 *", "moved=-2 *", "not a number of bytes"),
        ("save=save", "save=1", "in place of a function"),
        ("new, _,", "1 / 0; new, _,", r"move.py:\d+:\d+: .*ZeroDivisionError"),
        ("[*saved, buffer,", "[site.value, buffer,", "not given or made"),
        ('b.op("memref.store"', 'b.op("memref.copy", [buffer] * 2); b.op("memref.store"', "states"),
        ("[*saved, buffer,", "[new, buffer,", "wrong with the move 'undo'"),
        ('"undo", undo', '"place", undo', "built in"),
    ],
)
def test_a_malformed_or_wrong_offer_is_a_located_error(changed, old, new, words):
    assert re.search(words, refusal(PROGRAM.read_text(), **changed(old, new)))
