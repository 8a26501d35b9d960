"""`--header`: the C compiles cleanly, and calls the lowered function as it expects."""

import re
import shutil
import subprocess

import pytest

import insitu
from insitu.cli import main
from support import bufferized, program

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wcast-qual", "-Wshadow", "-pedantic", "-Werror"]
COMPILERS = (["cc", "-std=c99"], ["c++", "-std=c++11", "-x", "c++"])
LOWERING = """--pass-pipeline=builtin.module(func.func(llvm-request-c-wrappers, convert-linalg-to-loops),
    expand-strided-metadata, lower-affine, convert-scf-to-cf, convert-to-llvm, reconcile-unrealized-casts)"""
TOOLS = ("cc", "c++", "mlir-opt-22", "mlir-translate-22", "llc-22")
needs_tools = pytest.mark.skipif(
    not all(map(shutil.which, TOOLS)), reason="needs C, C++ and LLVM 22"
)


def call_from_c(folder, text, name, checks, **options):
    """Each of the `checks` is a statement, or a condition that must hold."""
    done = bufferized(text, static=True, copy_op="linalg.copy", **options)
    (folder / "it.h").write_text(done.to_header(name), encoding="ascii")
    code = done.text.encode()
    for command in (
        ["mlir-opt-22", LOWERING],
        ["mlir-translate-22", "--mlir-to-llvmir"],
        ["llc-22", "-filetype=obj", "-relocation-model=pic", "-o", folder / "it.o"],
    ):
        code = subprocess.check_output(command, input=code)
    lines = [
        x if x.endswith(";") else f"if (!({x})) return {at};" for at, x in enumerate(checks, 1)
    ]
    body = "\n".join(lines)
    (folder / "main.c").write_text(
        f'#include "it.h"\n#include "it.h"\nint main(void) {{\n{body}\nreturn 0; }}\n'
    )
    for compiler in COMPILERS:
        files = [folder / "main.c", "-x", "none", folder / "it.o", "-o", folder / "main"]
        subprocess.run([*compiler, *STRICT, *files], check=True)
        status = subprocess.run([folder / "main"], check=False).returncode
        assert status == 0, checks[status - 1] if status > 0 else status


@needs_tools
def test_buffers_sizes_and_numbers_arrive_where_they_belong(tmp_path):
    D = "tensor<?x2xi32>"
    text = f"""func.func @step(%x: {D} {{insitu.max_shape = array<i64: 3, 2>}} loc("x"), %flag: i1,
        %kv: T {{tf.aliasing_output = 2}} loc("cache['k']")) -> ({D}, i1, T, f64 {{jax.result_info = "result['loss']"}}) {{
      %a = arith.addi %x, %x : {D}  %b = arith.muli %a, %x : {D}  %c = arith.muli %b, %b : {D}
      %d = arith.subi %c, %a : {D}  %r = arith.addi %d, %b : {D}
      %new = arith.addi %kv, %kv : T  %half = arith.constant 0.5 : f64
      return %r, %flag, %new, %half : {D}, i1, T, f64 }}
    func.func @narrow(%n: i8) -> i1 {{ %r = arith.trunci %n : i8 to i1  return %r : i1 }}
    func.func @nothing() {{ return }}"""
    call = "m_step(x, {0}, true, kv, r, {0}, &flag, &loss, {1})".format
    checks = [
        "static unsigned char room[M_STEP_WORKSPACE_BYTES + M_STEP_WORKSPACE_ALIGNMENT + 1];",
        "unsigned char *w = room + (0 - (uintptr_t)room) % M_STEP_WORKSPACE_ALIGNMENT;",
        "const int32_t x[M_STEP_IN_X_MAX_ELEMENTS] = {1, 2, 3, 4, 5, 6};",
        "int32_t r[6] = {0}, kv[M_STEP_IN_CACHE_K_DIM0] = {1, 2, 3, 4}; bool flag = false; double loss = 0;",
        "sizeof kv == M_STEP_IN_CACHE_K_BYTES && sizeof x == M_STEP_IN_X_MAX_BYTES",
        f"{call(4, 'w')} == INSITU_OUT_OF_BOUNDS && {call(-1, 'w')} == INSITU_OUT_OF_BOUNDS",
        f"{call(2, 'w + 1')} == INSITU_MISALIGNED && kv[3] == 4",
        f"{call(2, 'w')} == INSITU_OK",
        "r[0] == 4 && r[1] == 68 && r[3] == 1048 && r[4] == 0 && kv[3] == 8 && flag && loss > 0.49",
        "m_narrow(6, &flag) == INSITU_OK && !flag && m_nothing() == INSITU_OK",
    ]
    call_from_c(tmp_path, text, "m", checks)


@needs_tools
def test_any_name_becomes_an_identifier_of_its_own(tmp_path):
    names = {
        "a.b": "static_a_b_3",
        "a_b": "static_a_b",
        "A_B": "static_A_B_2",
        "assert": "static_assert_2",
        "3 größe": "static_3_grou00dfe",
        "*/ ??/": "static_function",
        "模型": "static_u6a21u578b",
    }
    labels = ("int", "x", "X", "x_dim0", "*/", "linux")
    arguments = ", ".join(f'%a{at}: i32 loc("{label}")' for at, label in enumerate(labels))
    text = "\n".join(
        f'func.func @"{name}"({arguments}) -> i32 {{ %r = arith.constant {at} : i32  return %r : i32 }}'
        for at, name in enumerate(names)
    )
    calls = (f"!{x}(0, 0, 0, 0, 0, 0, &r) && r == {at}" for at, x in enumerate(names.values()))
    call_from_c(tmp_path, text, "static", ["int32_t r;", *calls])


@pytest.mark.parametrize(
    ("name", "start"), [("3d-net", "model_3d_net"), ("__", "model"), ("é", "e")]
)
def test_the_prefix_is_an_identifier(name, start):
    assert f"int {start}_f(void)" in bufferized("func.func @f() { return }").to_header(name)


def test_only_what_is_never_written_is_const():
    text = """func.func @f(%a: T, %b: T, %m: memref<2xbf16>) -> T {
      %r = linalg.add ins(%a, %a : T, T) outs(%b : T) -> T  return %r : T }"""
    for options, b in (({}, "int32_t"), ({"keep_arguments": True}, "const int32_t")):
        header = bufferized(text, results_to_out_params=True, **options).to_header()
        declared = re.search(r"model_f\((.*?)\)", header, re.S)[1].split()
        assert (
            " ".join(declared) == f"const int32_t *in_0, {b} *in_1, uint16_t *in_2, int32_t *out_0"
        )


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("func.func @f(\n%x: f16) { return }", "2:1: .*argument 0 of @f, a f16: C has no type"),
        ("func.func @f(%x: tensor<2xi4>) { return }", "C has no type for i4"),
        ("func.func @f(%x: vector<4xf32>) { return }", "C has no type for vector"),
        ("func.func @f(%x: tensor<*xf32>) { return }", "its rank is unknown"),
        ("func.func @f(%x: memref<4xf32, strided<[2]>>) { return }", "its layout is not dense"),
        ("func.func @f() -> i128 { %r = arith.constant 1 : i128  return %r : i128 }", "result 0 .* i128"),
        ("func.func @f(%x: T) -> T { return %x : T }", "--static makes out-parameters"),
        ('func.func @"a\\0Ab"() { return }', "no linker takes"),
        ("module {}\nmodule @m { func.func @f() { return } }", "2:13: .*nested module"),
        ("func.func private @f() { return }", "no public function"),
    ],
)  # fmt: skip
def test_what_c_cannot_pass_is_a_located_error(text, shown):
    with pytest.raises(insitu.InputError, match=rf"^in.mlir:.*{shown}"):
        insitu.bufferize(program(text)).to_header()


def test_a_failed_run_leaves_every_file_as_it_was(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {"in.mlir": "func.func @f(%x: f16) { return }", "ok.mlir": "func.func @f() { return }"}
    files |= {"net.h": "old", "out.mlir": "old"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main(["bufferize", "in.mlir", "-o", "in.mlir", "--header", "net.h"]) == 1
    assert main(["bufferize", "ok.mlir", "-o", "out.mlir", "--header", "missing/net.h"]) == 1
    assert main(["bufferize", "ok.mlir", "-o", "missing/out.mlir", "--header", "net.h"]) == 1
    for flags in (["--header", "ok.mlir"], ["-o", "net.h"], ["--split-input-file"]):
        with pytest.raises(SystemExit, match="2"):
            main(["bufferize", "ok.mlir", "--header", "net.h", *flags])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
    assert main(["bufferize", "ok.mlir", "-o", "out.mlir", "--header", "net.h"]) == 0
    assert "int net_f(void)" in (tmp_path / "net.h").read_text()


def test_each_memory_space_has_a_workspace_and_a_cache_may_not_change_its_size():
    D = "tensor<?xi32>"
    text = f"""func.func @f(%x: T, %kv: {D} {{tf.aliasing_output = 1}}) -> (T, {D}) {{
      %a = arith.addi %x, %x : T  %b = arith.muli %a, %a : T  %c = arith.muli %b, %x : T
      %d = arith.subi %c, %b : T  %r = arith.subi %d, %a : T  %new = arith.addi %kv, %kv : {D}
      return %r, %new : T, {D} }}"""
    header = bufferized(text, static=True, max_size=8, fast_memory="1=16").to_header("m")
    assert re.search(r"void \*workspace,\s+void \*workspace_1\)", header)
    assert "#define M_F_WORKSPACE_1_BYTES 16\n" in header
    assert "if (results.r0.sizes[0] != in_1_dim0) return INSITU_RESIZED;" in header


def test_a_bound_too_large_for_c_gets_no_macro():
    text = "func.func @f(%x: tensor<?xi32>) { return }"
    assert "_MAX_BYTES" in bufferized(text, static=True, max_size=8).to_header("m")
    assert "_MAX_BYTES" not in bufferized(text, static=True, max_size=2**62).to_header("m")
