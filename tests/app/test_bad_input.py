"""Bad files get a located error and lose nothing, and ordinary ones read like clean ones."""

import io
import json
import re
import subprocess
import sys
from codecs import BOM_UTF8

import pytest
from iree.compiler import ir as mlir

import insitu
from insitu.cli import main
from insitu.ir import limits, write
from support import case

CLEAN = case("greedy_no_single_order_wins").read_bytes()
ILL_TYPED = b"func.func @f(%t: tensor<4xi32>) -> tensor<5xi32> {\n  return %t : tensor<4xi32>\n}\n"
OLD = b"func.func @f(%t: tensor<4xi32>) {\n  %m = bufferization.to_memref %t : memref<4xi32>\n  return\n}\n"


def nested(levels):
    return b"func.func @f(%c: i1) {\n" + b"scf.if %c {\n" * levels + b"}\n" * levels + b"return\n}"


def bytecode():
    with mlir.Context():
        mlir.Module.parse(CLEAN).operation.write_bytecode(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "where", "words"),
    [
        (None, "1:1", "No such file"),
        (b"", "1:1", "empty"),
        (b"// nothing\n\n", "1:1", "empty"),
        (CLEAN[: len(CLEAN) // 2], r"\d+:\d+", "expected"),
        (bytecode()[:100], r"\d+:\d+", "."),
        (ILL_TYPED, "2:3", "doesn't match"),
        (OLD, r"2:\d+", "to_memref.*\n.*MLIR 22"),
        (CLEAN.decode().encode("utf-16"), "1:1", "neither UTF-8"),
        (b"// caf\xe9\n" + CLEAN, "1:7", "neither UTF-8"),
        (b"\x1b[32m" + CLEAN, "1:1", "colour codes"),
        (nested(201), r"\d+:\d+", "limit is 200 levels"),
        (nested(30_000), r"\d+:\d+", "limit is 200 levels"),
        (b"#a = " + b"[" * 30_000, r"1:\d+", "limit is 200 levels"),
        (b'"a.b"() : () -> ()\n' * (limits.MAX_OPS + 1), "2000001:1", "2 million"),
        (b'%t = "my.op"() : () -> tensor<4xi32>', "1:6", "cannot bufferize 'my.op'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_located_error_and_the_output_stays(
    tmp_path, capsys, content, where, words
):
    source, output = tmp_path / "in.mlir", tmp_path / "out.mlir"
    if content is not None:
        source.write_bytes(content)
    output.write_text("before")
    assert main(["bufferize", str(source), "-o", str(output)]) == 1
    out, err = capsys.readouterr()
    assert re.match(rf"{re.escape(str(source))}:{where}: error: .*{words}", err), err
    assert (out, output.read_text()) == ("", "before")
    assert set(tmp_path.iterdir()) <= {source, output}


def test_the_deepest_nesting_allowed_goes_through():
    assert insitu.bufferize(insitu.parse(nested(200))).text.count("scf.if") == 200


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.mlir", BOM_UTF8 + CLEAN),
        ("crlf.mlir", CLEAN.replace(b"\n", b"\r\n")),
        ("generic.mlir", write(insitu.parse(CLEAN), generic=True).encode()),
        ("modèle à moi.mlir", CLEAN),
        ("bytecode.mlirbc", bytecode()),
        ("large.mlir", BOM_UTF8 + CLEAN + b"// padding\n" * 100_000),
        ("-", CLEAN),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ordinary_file_reads_like_a_clean_one(tmp_path, monkeypatch, capsys, name, content):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    if name != "-":
        (tmp_path / name).write_bytes(content)
    assert main(["bufferize", name]) == 0
    assert capsys.readouterr() == (insitu.bufferize(insitu.parse(CLEAN)).text, "")


def test_neither_output_is_replaced_if_one_cannot_be_written(tmp_path, capsys):
    (output := tmp_path / "out.mlir").write_text("before")
    report = tmp_path / "missing" / "r.json"
    assert (
        main(["bufferize", str(case("two_return_ops")), "-o", str(output), "--report", str(report)])
        == 1
    )
    assert capsys.readouterr().err.startswith(f"{report}:1:1: error: cannot write")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


@pytest.mark.parametrize(
    "flags",
    [
        "--moves teleport",
        "--objective beauty",
        "--allow anything",
        "--keep-arguments --donate-arguments",
        "--emit-bytecode --split-input-file",
        "--time-limit -1",
        "--memory-limit lots",
        "--buffer-alignment 3",
        "--strategy top-down --copy-before-write",
    ],
)
def test_wrong_usage_is_status_2(flags, capsys):
    with pytest.raises(SystemExit) as caught:
        main(["bufferize", str(case("two_return_ops")), *flags.split()])
    assert caught.value.code == 2 and "error:" in capsys.readouterr().err


def test_a_report_reads_back(tmp_path, capsys):
    path = tmp_path / "r.json"
    assert main(["bufferize", str(case("greedy_no_single_order_wins")), "--report", str(path)]) == 0
    fields = json.loads(path.read_text())
    assert (fields["status"], fields["cost"]["moved"], fields["lower_bound"]["moved"]) == (
        "optimal",
        544,
        544,
    )
    assert json.loads(insitu.Report.from_json(path.read_text()).to_json()) == fields


def test_a_report_does_not_replace_the_input(tmp_path, capsys):
    (path := tmp_path / "in.mlir").write_bytes(CLEAN)
    with pytest.raises(SystemExit, match="2"):
        main(["bufferize", str(path), "--report", str(tmp_path / "." / "in.mlir")])
    assert "a file of its own" in capsys.readouterr().err
    assert path.read_bytes() == CLEAN


def test_an_amount_in_words_is_a_bad_option():
    with pytest.raises(ValueError, match="memory-limit must be a number"):
        insitu.Options(memory_limit="64MiB")


def test_help_imports_no_dependency():
    command = [sys.executable, "-X", "importtime", "-m", "insitu", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "argparse" in packages
    assert not packages & {"iree", "clingo", "z3", "numpy", "hypothesis", "rich", "pyrsistent"}


def test_prove_writes_only_what_is_proved(tmp_path, capsys):
    source, output = case("greedy_no_single_order_wins"), tmp_path / "out.mlir"
    command = ["bufferize", str(source), "--prove", "-o", str(output)]
    (plugin := tmp_path / "no_copies.py").write_text(
        "def register(plugin):\n    plugin.replace('memref.copy', lambda b, op: [])"
    )
    assert main([*command, "--plugin", str(plugin)]) == 1
    assert "wrong" in capsys.readouterr().err and not output.exists()
    assert main(command) == 0
    assert output.read_text() == insitu.bufferize(source).text


def test_flags_that_do_not_go_together_get_one_line(capsys):
    with pytest.raises(SystemExit) as caught:
        main(["bufferize", str(case("two_return_ops")), "--dealloc", "--max-size", "100"])
    (line,) = capsys.readouterr().err.splitlines()
    assert caught.value.code == 2 and line.startswith("insitu bufferize: error: max-size needs")


@pytest.mark.parametrize("text", [CLEAN.decode(), "func.func @f() { return }"])
def test_text_in_the_place_of_a_path_is_not_echoed(text):
    with pytest.raises(insitu.InputError, match=r"^<string>:1:1: error: .*insitu\.parse$"):
        insitu.bufferize(text)
