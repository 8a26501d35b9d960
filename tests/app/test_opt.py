"""`insitu opt` takes mlir-opt's command lines."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import insitu
from insitu.cli import main
from support import PROGRAMS

pytestmark = pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs MLIR 22")

WINDOWS = str(PROGRAMS.parents[1] / "examples/windows.mlir")
BOUNDARIES = "--one-shot-bufferize=bufferize-function-boundaries"
UPDATE = """func.func @f(%t: tensor<4xf32>, %v: f32, %i: index) -> tensor<4xf32> {
  %c = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %a = arith.addf %t, %c : tensor<4xf32>
  %u = tensor.insert %v into %a[%i] : tensor<4xf32>
  return %u : tensor<4xf32>
}
"""
PREPARED = ("update.mlir", "--convert-elementwise-to-linalg")


@pytest.fixture
def opt(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("update.mlir").write_text(UPDATE)

    def run(*words, tool="mlir-opt-22"):
        return main(["opt", "--mlir-opt", tool, *words]), *capfd.readouterr()

    return run


def script(name, body):
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    Path(name).chmod(0o755)
    return f"./{name}"


def test_flags_and_a_pipeline_give_the_same_right_program(opt):
    status, out, err = opt(*PREPARED, BOUNDARIES, "-convert-linalg-to-loops")
    assert (status, err) == (0, "") and "scf.for" in out and "tensor" not in out
    pipeline = """builtin.module(func.func(convert-elementwise-to-linalg),
        one-shot-bufferize{bufferize-function-boundaries=1 dialect-filter={func,arith,linalg,tensor}},
        func.func(convert-linalg-to-loops))"""
    assert opt("--pass-pipeline", pipeline, "update.mlir") == (0, out, "")
    source = insitu.parse(opt(*PREPARED)[1])
    assert insitu.verify(source, against=insitu.parse(out), examples=3).verdict == "right"


@pytest.mark.parametrize("flag", ["--one-shot-bufferize", BOUNDARIES, f"{BOUNDARIES}=false"])
def test_the_signature_is_the_one_that_one_shot_gives(opt, flag):
    theirs = subprocess.check_output(["mlir-opt-22", WINDOWS, flag], text=True)
    ours = opt(WINDOWS, flag)[1]
    assert ours.splitlines()[1].split("->")[0] == theirs.splitlines()[1].split("->")[0]
    assert ours.count("memref.copy") < theirs.count("memref.copy")


def test_insitus_options_stand_in_the_pass_or_beside_it(opt):
    inside = opt(WINDOWS, f"{BOUNDARIES} dealloc objective=copied,peak prove report='a b.json'")
    beside = opt("--dealloc", "--objective", "copied,peak", WINDOWS, BOUNDARIES)
    assert inside == beside and inside[0] == 0
    assert "linalg.copy" in opt("--copy-op", "linalg.copy", WINDOWS, BOUNDARIES)[1]
    assert json.loads(Path("a b.json").read_text())["objective"] == ["copied", "peak"]


def test_what_shapes_the_output_leaves_the_hand_over_alone(opt):
    flags = ("--mlir-elide-elementsattrs-if-larger", "2", "--mlir-print-op-generic", "-o", "out")
    assert opt(*PREPARED, *flags, f"{BOUNDARIES} prove") == (0, "", "")
    assert "__elided__" in Path("out").read_text() and '"func.func"' in Path("out").read_text()
    assert opt(*PREPARED, BOUNDARIES, "--emit-bytecode", "-o=out")[0] == 0
    assert Path("out").read_bytes().startswith(b"ML\xefR")


def test_results_are_fit_for_the_deallocation_that_follows(opt):
    wave = str(PROGRAMS / "models/jax_wave_tiny.mlir")
    after = (
        "--canonicalize",
        "--buffer-deallocation-pipeline",
        "--convert-bufferization-to-memref",
    )
    status, out, _ = opt(wave, BOUNDARIES, *after)
    assert status == 0 and "bufferization." not in out


def test_static_code_passes_through_the_deallocation_that_follows(opt):
    status, out, _ = opt(*PREPARED, f"{BOUNDARIES} static", "--buffer-deallocation-pipeline")
    assert status == 0 and "memref.alloc" not in out


def test_each_bufferization_of_several_is_insitus(opt):
    first = "--one-shot-bufferize=dialect-filter=tensor report=first.json"
    status, out, _ = opt(*PREPARED, first, "--cse", f"{BOUNDARIES} report=second.json")
    assert status == 0 and "linalg.generic" in out and "tensor.insert" not in out
    assert Path("first.json").exists() and Path("second.json").exists()


def test_parts_and_response_files(opt):
    Path("two.mlir").write_text(f"{UPDATE}// =====\n{UPDATE}")
    Path("flags").write_text(f"--convert-elementwise-to-linalg\n'{BOUNDARIES} dealloc'")
    status, out, _ = opt("two.mlir", "--split-input-file=// =====", "@flags")
    assert status == 0 and out.count("memref.store") == 2 and "tensor" not in out


@pytest.mark.parametrize("anchor", ["builtin.module", "any"])
def test_a_nested_pass_bufferizes_the_nested_modules_alone(opt, anchor):
    text = f"module {{ {UPDATE} module @a {{ {UPDATE} }} module @b {{ {UPDATE} }} }}"
    Path("nested.mlir").write_text(f"{text}\n// -----\n{text}")
    pipeline = f"""builtin.module({anchor}(convert-elementwise-to-linalg,
        one-shot-bufferize{{bufferize-function-boundaries prove}}, convert-linalg-to-loops), cse)"""
    status, out, err = opt("nested.mlir", "--split-input-file", "-p", pipeline)
    assert (status, err) == (0, "")
    assert (out.count("tensor.insert"), out.count("scf.for"), out.count("memref.global")) == (
        2,
        4,
        4,
    )


def test_diagnostics_are_verified_where_none_is_expected(opt, capfd):
    assert opt(*PREPARED, BOUNDARIES, "--verify-diagnostics") == opt(*PREPARED, BOUNDARIES)
    Path("update.mlir").write_text(f"// expected-error @below {{{{no}}}}\n{UPDATE}")
    with pytest.raises(SystemExit, match="2"):
        opt(*PREPARED, BOUNDARIES, "--verify-diagnostics")
    assert "update.mlir expects diagnostics" in capfd.readouterr().err


def test_a_library_that_is_loaded_before_the_pass_serves_after_it(opt):
    Path("lib.mlir").write_text("""module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%m: !transform.any_op {transform.readonly}) {
        transform.debug.emit_remark_at %m, "from the library" : !transform.any_op
        transform.yield } }""")
    paths = "transform-library-paths=lib.mlir"
    passes = f"transform-preload-library{{{paths}}},one-shot-bufferize,transform-interpreter"
    flags = f"--transform-preload-library={paths}", BOUNDARIES, "--transform-interpreter"
    for words in (flags, ("-p", f"builtin.module({passes})")):
        status, _, err = opt(WINDOWS, *words)
        assert status == 0 and "remark: from the library" in err


def test_errors_name_the_users_lines_before_within_and_after(opt):
    Path("bad.mlir").write_text("\nfunc.func @f() { nonsense }")
    Path("odd.mlir").write_text(
        'func.func @f(%t: tensor<4xf32>) {\n  "my.op"(%t) : (tensor<4xf32>) -> ()\n  return\n}'
    )
    Path("freed.mlir").write_text(
        "func.func @f() {\n  %m = memref.alloc() : memref<4xf32>\n  memref.dealloc %m : memref<4xf32>\n  return\n}"
    )
    for words, place in [
        (["bad.mlir", BOUNDARIES], "bad.mlir:2:"),
        (["odd.mlir", "--allow-unregistered-dialect", BOUNDARIES], "odd.mlir:2:3: error"),
        (
            ["freed.mlir", BOUNDARIES, "--ownership-based-buffer-deallocation"],
            "freed.mlir:3:3: error",
        ),
    ]:
        status, _, err = opt(*words, "-o", "out")
        assert status == 1 and err.startswith(place) and not Path("out").exists()


def test_arguments_reach_the_tool_as_they_are_and_its_status_comes_back(opt):
    tool = script("my-opt", '[ "$1" = --help-hidden ] && exit 0\nprintf "%s\\n" "$@" >&2; exit 7')
    status, _, err = opt("a $(b);.mlir", "--my-pass=x='y z' *", BOUNDARIES, tool=tool)
    assert status == 7 and err.splitlines()[-2:] == ["--my-pass=x='y z' *", "a $(b);.mlir"]


def test_a_line_without_the_pass_runs_with_a_warning(opt):
    status, out, err = opt(*PREPARED)
    assert status == 0 and "linalg.generic" in out and "warning" in err


def test_a_tool_that_is_insitu_itself_does_not_run_for_ever(opt):
    tool = script("loop", f'exec "{sys.executable}" -m insitu opt --mlir-opt ./loop "$@"')
    status, _, err = opt(WINDOWS, BOUNDARIES, tool=tool)
    assert status == 2 and "insitu opt itself" in err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([f"{BOUNDARIES} dealoc"], "unrecognized arguments: --dealoc"),
        ([f"{BOUNDARIES}=maybe"], "none of true, false"),
        ([f"{BOUNDARIES} report=update.mlir"], "a file of its own"),
        ([BOUNDARIES, "--mlir-opt=no-such-opt"], "cannot find no-such-opt"),
        ([BOUNDARIES, "--run-reproducer"], "in one run"),
        ([BOUNDARIES, "-o"], "needs a value"),
        (["--dealloc"], "needs one-shot-bufferize"),
        (["-p", "builtin.module(func.func(one-shot-bufferize))"], "not on a func.func"),
        (["-p", "builtin.module(any(one-shot-bufferize{report=r}))"], "of one module"),
        (["-p", "builtin.module(one-shot-bufferize{dealloc)"], "closing } is missing"),
    ],
)
def test_wrong_usage(opt, capfd, words, cause):
    with pytest.raises(SystemExit, match="2"):
        opt("update.mlir", *words)
    assert cause in capfd.readouterr().err
