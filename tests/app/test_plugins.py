"""Ops and types of the user's own."""

from importlib.metadata import EntryPoint
from pathlib import Path
from unittest.mock import patch

import pytest

import insitu
from insitu import _plugins
from insitu.cli import main
from support import bufferized, refusal, verified

EXAMPLES = Path(__file__).parents[2] / "examples"
GRID = {"plugins": [EXAMPLES / "grid_plugin.py"]}
SCALES = """func.func @entry(%t: T, %v: i32) -> (T, T) {
  %a = "my.scale"(%t, %v) : (T, i32) -> T
  %b = "my.scale"(%a, %v) : (T, i32) -> T
  return %t, %b : T, T
}"""
SCALE = """
def scale(op, operands):
    if not op.results:
        operands[0] *= operands[1]
        return []
    return [operands[0] * operands[1]]
plugin.meaning("my.scale", scale)
plugin.op("my.scale", Effects(results=[Update(operand=0%s)]))
"""


@pytest.fixture
def plugin(tmp_path):
    def options(body):
        lines = "".join(f"    {line}\n" for line in body.strip().splitlines())
        (path := tmp_path / "plugin.py").write_text(
            f"from insitu.plugin import *\ndef register(plugin):\n{lines}"
        )
        return {"plugins": [path]}

    return options


@pytest.mark.parametrize("options", [{}, {"dealloc": True}, {"strategy": "copy-before-write"}])
def test_a_custom_type_goes_through_a_loop_and_a_call(options):
    done = verified(EXAMPLES / "grid.mlir", **GRID, **options)
    assert "!grid.cells" not in done.text
    if not options:
        assert (done.text.count("grid.copy"), done.report.cost.copied) == (1, 32)


def test_a_custom_type_crosses_a_boundary_by_a_cast():
    options = insitu.Options(**GRID, bufferize_function_boundaries=False)
    text = insitu.bufferize(EXAMPLES / "grid.mlir", options).text
    assert "unrealized_conversion_cast %arg0 : !grid.cells<8> to !grid.buffer<8>" in text


def test_a_buffer_that_cannot_stand_for_a_custom_type_is_refused():
    text = """func.func @entry(%b: !grid.buffer<9>) -> i32 {
      %g = builtin.unrealized_conversion_cast %b : !grid.buffer<9> to !grid.cells<8>
      %s = "grid.sum"(%g) : (!grid.cells<8>) -> i32
      return %s : i32
    }"""
    assert "!grid.buffer<9> cannot stand for !grid.cells<8>" in refusal(text, **GRID)


def test_an_update_is_copied_only_where_its_operand_lives_on(plugin):
    assert verified(SCALES, **plugin(SCALE % "")).report.cost.copies == 1


def test_a_demand_to_stay_in_place_that_no_plan_meets_names_the_conflict(plugin):
    message = refusal(SCALES, **plugin(SCALE % ", must_stay_in_place=True"))
    assert (
        message.startswith("in.mlir:2:")
        and "must stay in place" in message
        and "in.mlir:4:" in message
    )


def test_a_new_result_is_handed_its_buffer(plugin):
    options = plugin("""
def rewrite(b, op, outputs):
    b.op("my.square_into", [op.operands[0], outputs[0]])
plugin.op("my.square", Effects(reads=[0], results=[New(like=0, in_step=[0])]), rewrite=rewrite)
plugin.meaning("my.square", lambda op, x: [x[0] ** 2])
plugin.meaning("my.square_into", lambda op, x: x[1].__setitem__(..., x[0] ** 2))
""")
    text = """func.func @entry(%t: T) -> T {
      %a = "my.square"(%t) : (T) -> T
      %b = "my.square"(%a) : (T) -> T
      return %b : T
    }"""
    assert verified(text, **options).report.cost.allocs == 1


def test_a_write_through_an_alias_is_seen(plugin):
    options = plugin("""
plugin.op("my.same", Effects(results=[Alias(operand=0)]))
plugin.meaning("my.same", lambda op, x: [x[0]])
""")
    text = """func.func @entry(%t: T, %v: i32, %i: index) -> (T, T) {
      %a = "my.same"(%t) : (T) -> T
      %b = tensor.insert %v into %a[%i] : T
      return %t, %b : T, T
    }"""
    assert verified(text, **options).report.cost.copies == 1


def test_a_region_can_be_kept_free_of_allocations(plugin):
    text = """func.func @entry(%t: T, %v: i32, %i: index) -> T {
      "my.kernel"() ({
        %u = tensor.insert %v into %t[%i] : T
        %x = tensor.extract %u[%i] : T
        "my.end"(%x) : (i32) -> ()
      }) : () -> ()
      return %t : T
    }"""
    described = 'plugin.op("my.kernel", Effects(regions_run="once", no_allocation_in_regions=%s))'
    assert "memref.alloc" in bufferized(text, **plugin(described % False)).text
    message = refusal(text, **plugin(described % True))
    assert "'my.kernel' may hold no allocation" in message and "still reads" in message


def test_the_ops_that_allocate_copy_and_free_can_be_replaced(plugin):
    options = plugin("""
for name in ("alloc", "copy", "dealloc"):
    def replacement(b, op, name=name):
        return b.op(f"dma.{name}", op.operands, [result.type for result in op.results]).results
    plugin.replace(f"memref.{name}", replacement)
    plugin.meaning(f"dma.{name}", f"memref.{name}")
""")
    text = """func.func @entry(%t: T, %v: i32, %i: index) -> (T, i32) {
      %u = tensor.insert %v into %t[%i] : T
      %c0 = arith.constant 0 : index
      %x = tensor.extract %u[%c0] : T
      return %t, %x : T, i32
    }"""
    output = verified(text, dealloc=True, **options).text
    for name in ("alloc", "copy", "dealloc"):
        assert f"dma.{name}" in output and f"memref.{name}" not in output


def test_an_installed_plugin_needs_no_flag(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    point = EntryPoint("grid", "grid_plugin", _plugins.PLUGIN_GROUP)
    with patch.object(_plugins, "_installed", return_value=[point]):
        assert "grid.copy" in insitu.bufferize(EXAMPLES / "grid.mlir").text


@pytest.mark.parametrize(
    ("body", "where", "words"),
    [
        ("1 +", "plugin.py:3:", "SyntaxError"),
        ("1 / 0", "plugin.py:3:", "ZeroDivisionError"),
        ("plugin.op('tensor.insert', Effects())", "plugin.py:3:", "is built in"),
        ("plugin.op('my.scale', Effects())", "in.mlir:2:", "describe 0 results"),
        (
            "plugin.op('my.scale', Effects(results=[Update(operand=1)]))",
            "in.mlir:2:",
            "it is a i32",
        ),
        ("plugin.op('my.scale', lambda op: op.nothing)", "plugin.py:3:", "AttributeError"),
        (
            "plugin.op('my.scale', Effects(results=[Alias(operand=0)]), rewrite=lambda *_: [])",
            "in.mlir:2:",
            "returned 0 values",
        ),
    ],
)
def test_a_mistake_in_a_plugin_is_located(plugin, body, where, words):
    first = refusal(SCALES, **plugin(body)).splitlines()[0]
    assert where in first and words in first


TALKS = """
from insitu.plugin import Effects, Update
print("loading")

def register(plugin):
    print("registering")
    plugin.op("my.keep", lambda op: print("describing") or Effects(results=[Update(operand=0)]))
    plugin.meaning("my.keep", lambda op, operands: print("running") or operands)
"""


@pytest.mark.parametrize(("command", "last"), [("bufferize", "describing"), ("run", "running")])
def test_what_a_plugin_prints_stays_out_of_the_output(tmp_path, capsys, command, last):
    (plugin := tmp_path / "talks.py").write_text(TALKS)
    (source := tmp_path / "in.mlir").write_text(
        """func.func @f() -> tensor<1xi8> {
          %c = arith.constant dense<1> : tensor<1xi8>
          %r = "my.keep"(%c) : (tensor<1xi8>) -> tensor<1xi8>
          return %r : tensor<1xi8> }"""
    )
    assert main([command, str(source), "--plugin", str(plugin)]) == 0
    out, err = capsys.readouterr()
    assert set(err.split()) == {"loading", "registering", last}
    assert out and not set(err.split()) & set(out.split())


@pytest.mark.parametrize(("reads", "copied"), [("", 16), ("reads=[], ", 0)])
def test_an_op_that_does_not_state_its_reads_reads_all_operands(plugin, reads, copied):
    text = """func.func @entry(%t: T, %v: i32, %i: index) -> (T, T) {
      %u = tensor.insert %v into %t[%i] : T
      %r = "my.double"(%t) : (T) -> T
      return %r, %u : T, T }"""
    options = plugin(f'plugin.op("my.double", Effects({reads}results=[New()]))')
    assert bufferized(text, **options).report.cost.copied == copied
