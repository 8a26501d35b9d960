"""`--lower`, `--fuse`, and programs that come as Python objects."""

import pytest
from iree.compiler import ir as mlir

import insitu
from insitu.cli import main
from support import PROGRAMS, bufferized, case, program, refusal, stem

PLAIN = """func.func @main(%a: T, %b: T) -> T {
  %sum = stablehlo.add %a, %b : T
  %product = stablehlo.multiply %sum, %b : T
  return %product : T
}"""
TOSA = """func.func @main(%a: T, %b: T) -> T {
  %sum = tosa.add %a, %b : (T, T) -> T
  return %sum : T
}"""
LOWER = insitu.Options(lower=True)


def as_module(text):
    return mlir.Module.parse(program(text).text, mlir.Context())


class Lowered:
    """What insitu uses of JAX's class, which test_frameworks.py tries for real."""

    def compiler_ir(self, dialect):
        return {"stablehlo": as_module(PLAIN)}[dialect]


@pytest.mark.parametrize("path", sorted((PROGRAMS / "stablehlo").glob("*.mlir")), ids=stem)
def test_jax_programs_go_through(path, capsys):
    assert main(["bufferize", str(path), "--lower", "--dealloc"]) == 0
    text = capsys.readouterr().out
    assert "memref.dealloc" in text and "stablehlo" not in text and "tensor." not in text


@pytest.mark.parametrize(
    ("text", "result"), [(PLAIN, [110, 440, 990, 1760]), (TOSA, [11, 22, 33, 44])]
)
def test_what_is_lowered_computes_the_same(text, result):
    done = bufferized(text, lower=True)
    found = insitu.run(done.program, inputs=[[1, 2, 3, 4], [10, 20, 30, 40]])
    assert found.results[0].tolist() == result
    assert "--lower" in refusal(text)


def test_fusion_comes_first():
    counts = [
        bufferized(PLAIN, lower=True, fuse=f).text.count("linalg.generic") for f in (False, True)
    ]
    assert counts == [2, 1]


def test_a_program_that_needs_no_lowering_is_left_as_it_is():
    path = PROGRAMS / "cases" / "call_with_tensor_argument.mlir"
    assert insitu.bufferize(path, LOWER).text == insitu.bufferize(path).text


@pytest.mark.parametrize("command", ["explain", "export", "verify", "prove", "compare", "query"])
def test_every_command_lowers_and_fuses(tmp_path, capsys, command):
    (path := tmp_path / "in.mlir").write_text(program(PLAIN).text)
    relation = ["alias"] if command == "query" else []
    assert main([command, str(path), *relation, "--lower", "--fuse"]) == 0
    assert "failed" not in capsys.readouterr().out


@pytest.mark.parametrize("command", ["verify", "prove"])
def test_a_verdict_says_that_the_passes_are_not_checked(tmp_path, capsys, command):
    (path := tmp_path / "in.mlir").write_text(program(PLAIN).text)
    assert main([command, str(path), "--lower"]) == 0
    assert "against the lowered program, not the source" in capsys.readouterr().out
    assert main([command, str(case("call_with_tensor_argument")), "--lower"]) == 0
    assert "lowered" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "make", [lambda: as_module(PLAIN), lambda: as_module(PLAIN).operation, Lowered]
)
def test_every_function_takes_objects(make):
    assert insitu.bufferize(make(), LOWER).text == bufferized(PLAIN, lower=True).text
    assert insitu.verify(make(), LOWER, examples=2).verdict == "right"
    assert insitu.prove(make(), LOWER).verdict == "proved"
    assert insitu.explain(make(), LOWER).copies == ()
    assert insitu.export(make(), LOWER) == insitu.export(program(PLAIN), LOWER).replace(
        "in.mlir", "<module>"
    )
    assert insitu.Experiment(make(), LOWER).sites


def test_compare_and_run_take_objects():
    rows = insitu.compare(Lowered(), strategies=["one-shot"]).rows
    assert [row.status for row in rows] == ["optimal", "measured"]
    assert insitu.run(Lowered(), inputs=[[1] * 4, [2] * 4]).results[0].tolist() == [6] * 4


def test_a_module_is_left_as_it_was_and_a_part_of_one_is_refused():
    module = as_module(PLAIN)
    before = str(module)
    insitu.bufferize(module, LOWER)
    assert str(module) == before
    with pytest.raises(insitu.InputError, match="pass its module"):
        insitu.bufferize(module.body.operations[0], LOWER)


@pytest.mark.parametrize(
    "name", ["bufferize", "compare", "explain", "export", "prove", "run", "verify", "Experiment"]
)
@pytest.mark.parametrize("source", [3, None, b"module {}", len])
def test_anything_else_is_a_type_error_that_says_what_is_taken(name, source):
    with pytest.raises(TypeError, match="a module of any MLIR bindings or a JAX Lowered"):
        getattr(insitu, name)(source)
