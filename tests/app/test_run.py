import json

import pytest

from insitu.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, inputs, *flags):
        (tmp_path / "p.mlir").write_text(text)
        (tmp_path / "i.json").write_bytes(inputs if isinstance(inputs, bytes) else inputs.encode())
        status = main(["run", "p.mlir", "--inputs", "i.json", *flags])
        out, err = capsys.readouterr()
        return status, json.loads(out) if status == 0 else err

    return run


def identity(type_, name="f"):
    return f"func.func @{name}(%x: {type_}) -> {type_} {{ return %x : {type_} }}\n"


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("i1", True),
        ("i64", -(2**63)),
        ("tensor<f32>", 0.1),
        ("tensor<?xbf16>", [1.5, "nan", "-inf"]),
        ("tensor<?xf32>", []),
        ("tensor<?x3xf32>", {"shape": [0, 3]}),
        ("tensor<*xui8>", [[255], [0]]),
        ("tensor<1xcomplex<f32>>", [[1.0, -2.0]]),
        ("vector<2xi32>", [1, 2]),
        ("tensor<1xvector<3xf32>>", [[1.0, 2.0, 3.0]]),
        ("memref<2x2xi16, strided<[?, ?], offset: ?>>", [[1, 2], [3, 4]]),
    ],
)
def test_a_value_comes_back_as_it_was_written(run, type_, value):
    assert run(identity(type_), json.dumps({"args": [value]})) == (0, {"results": [value]})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_inputs_may_come_from_windows(run, encoding):
    assert run(identity("i8"), '{"args":\r\n [3]}\r\n'.encode(encoding)) == (0, {"results": [3]})


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ('{"args":\n [1,]}', "i.json:2:5: error: the file is not JSON"),
        ("", "not JSON"),
        (b"\xc3\x28", "i.json:1:1: error: "),
        ("[[1, 2]]", 'expected {"args"'),
        ('{"version": 2, "args": []}', "only version 1"),
        ('{"args": []}', "must list 1 argument, not 0"),
        ('{"args": [[1, 2, 3]]}', "its shape is 3"),
        ('{"args": [[1, [2]]]}', "rows differ"),
        ('{"args": [[1, 2.5]]}', "2.5, which is not a value of i8"),
        ('{"args": [[1, 256]]}', "256, which is not a value of i8"),
        ('{"args": [[1, NaN]]}', "not a value of i8"),
        ('{"args": [[1, null]]}', "null, which is no number"),
        ('{"args": [[1, {}]]}', "which is no number"),
        ('{"args": [{"shape": [0, 99999999999999999999]}]}', "has type tensor<2xi8>"),
        ('{"args": [' + "[" * 100 + "1" + "]" * 100 + "]}", "has type tensor<2xi8>"),
        ('{"args": [' + "[" * 100_000, "too deep"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_inputs_are_blamed_on_their_file(run, inputs, cause):
    status, error = run(identity("tensor<2xi8>"), inputs)
    assert status == 1
    assert error.startswith("i.json:")
    assert cause in error


def test_one_of_several_functions_must_be_chosen(run):
    text = identity("i8") + identity("f32", "g")
    assert (
        "choose a function with --function (public functions: @f, @g)"
        in run(text, '{"args": [1]}')[1]
    )
    assert "no function @h" in run(text, '{"args": [1]}', "--function", "h")[1]
    assert run(text, '{"args": [1.5]}', "--function", "g") == (0, {"results": [1.5]})
    assert run(text, '{"args": [1.5]}', "--function", "@g") == (0, {"results": [1.5]})


def test_details_show_effects_and_bytes(run):
    text = """func.func @f(%m: memref<2xi32>, %v: i32) -> memref<2xi32> {
      %old = bufferization.clone %m : memref<2xi32> to memref<2xi32>
      linalg.fill ins(%v : i32) outs(%m : memref<2xi32>)
      vector.print %v : i32
      %fresh = memref.alloc() : memref<2xi32>
      return %fresh : memref<2xi32> }"""
    assert run(text, '{"args": [[1, 2], 7]}', "--details")[1] == {
        "results": [[None, None]],
        "buffers": {"0": [7, 7]},
        "printed": [7],
        "counts": {"copied": 8, "allocated": 16, "peak": 16, "copies": 1, "allocs": 2},
    }


def test_a_fault_is_status_1_and_an_unknown_op_status_3(run):
    def applying(op):
        return f'func.func @f(%x: i8) -> i8 {{\n%r = "{op}"(%x, %x) : (i8, i8) -> i8\nreturn %r : i8 }}'

    assert run(applying("arith.divui"), '{"args": [0]}') == (
        1,
        "p.mlir:2:6: error: division by zero\n",
    )
    assert run(applying("my.op"), '{"args": [0]}') == (
        3,
        "p.mlir:2:6: error: the interpreter does not know 'my.op'\n",
    )
