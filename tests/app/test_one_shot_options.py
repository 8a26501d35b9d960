"""One-Shot's options keep their names and meanings."""

import re

import pytest

import insitu
from insitu.cli import main
from insitu.ir import run_passes, write
from support import PROGRAMS, bufferized, case, refusal, verified

KEEPS = """func.func @entry(%t: T, %v: i32, %i: index) -> (T, T) {
  %a = tensor.insert %v into %t[%i] {__inplace_operands_attr__ = ["stale"]} : T
  %b = tensor.insert %v into %a[%i] : T
  return %t, %b : T, T
}"""
NEW = """func.func @entry(%v: i32) -> TYPE {
  %t = tensor.from_elements %v : TYPE
  return %t : TYPE
}"""


def test_analysis_only_marks_operands_and_replaces_stale_marks():
    text = bufferized(KEEPS, test_analysis_only=True).text
    first, second = (line for line in text.splitlines() if "tensor.insert" in line)
    assert '__inplace_operands_attr__ = ["none", "false", "none"]' in first
    assert '__inplace_operands_attr__ = ["none", "true", "none"]' in second
    assert "stale" not in text and "memref" not in text


def test_function_boundaries_are_marked_as_one_shot_marks_them():
    def marks(text):
        return re.findall(
            r'bufferization.access = "[\w-]+"|__equivalent_func_args__ = \[.*?\]', text
        )

    source = insitu.read(PROGRAMS / "boundaries.mlir")
    ours = insitu.bufferize(source, insitu.Options(test_analysis_only=True)).text
    theirs = run_passes(
        source, "one-shot-bufferize{bufferize-function-boundaries test-analysis-only}"
    )
    assert len(marks(ours)) == 22 and marks(ours) == marks(write(theirs))


def test_an_argument_that_is_copied_is_only_read():
    text = bufferized(KEEPS, test_analysis_only=True).text
    assert 'bufferization.access = "read"}' in text and "__equivalent_func_args__ = [0, -1]" in text


def test_conflicts_and_alias_sets_can_be_marked_too():
    text = bufferized(
        KEEPS, test_analysis_only=True, print_conflicts=True, dump_alias_sets=True
    ).text
    assert all(
        mark in text
        for mark in ("C_0[CONFL-WRITE: 1]", "C_0[READ: 0]", "__opresult_alias_set_attr__")
    )


@pytest.mark.parametrize(
    ("options", "copies"),
    [({}, 1), ({"strategy": "copy-before-write"}, 2), ({"no_analysis_func_filter": "entry"}, 2)],
)
def test_every_write_can_be_made_to_copy(options, copies):
    assert verified(KEEPS, **options).report.cost.copies == copies


@pytest.mark.parametrize(
    ("alignment", "shown"),
    [(64, "{alignment = 64 : i64}"), (16, "{alignment = 16 : i64}"), (0, "alloc() :")],
)
def test_buffer_alignment(alignment, shown):
    assert shown in bufferized(KEEPS, buffer_alignment=alignment).text


def test_linalg_can_do_the_copying():
    text = verified(KEEPS, copy_op="linalg.copy").text
    assert "linalg.copy" in text and "memref.copy" not in text


def test_memory_spaces_can_be_demanded_or_taken_from_encodings():
    assert "could not infer memory space" in refusal(
        NEW.replace("TYPE", "tensor<1xi32>"), must_infer_memory_space=True
    )
    text = NEW.replace("TYPE", "tensor<1xi32, 3 : i64>")
    assert "memref<1xi32, 3>" in bufferized(text, use_encoding_for_memory_space=True).text


def test_the_check_of_parallel_regions_can_be_switched_off():
    text = """func.func @entry(%t: T, %v: i32, %out: memref<4xi32>) {
      scf.forall (%i) in (4) {
        %u = linalg.fill ins(%v : i32) outs(%t : T) -> T
        %x = tensor.extract %u[%i] : T
        memref.store %x, %out[%i] : memref<4xi32>
      }
      return
    }"""
    assert "memref.alloc" in verified(text).text
    assert "memref.alloc" not in bufferized(text, check_parallel_regions=False).text


@pytest.mark.parametrize(
    ("flags", "strategy"),
    [
        ("--analysis-heuristic=top-down", "top-down"),
        ("--analysis-heuristic=fuzzer", "random"),
        ("--copy-before-write --allow-return-allocs-from-loops", "copy-before-write"),
    ],
)
def test_aliases_of_strategies(tmp_path, capsys, flags, strategy):
    report = tmp_path / "r.json"
    assert (
        main(["bufferize", str(case("two_return_ops")), "--report", str(report), *flags.split()])
        == 0
    )
    assert insitu.Report.from_json(report.read_text()).strategy == strategy


def test_each_part_of_a_split_file_is_tried_and_errors_keep_their_lines(tmp_path, capsys):
    good = NEW.replace("TYPE", "tensor<1xi32>")
    (path := tmp_path / "in.mlir").write_text(f"{good}\n// -----\nnonsense\n// -----\n{good}")
    assert main(["bufferize", str(path), "--split-input-file"]) == 1
    out, err = capsys.readouterr()
    assert (out.count("memref.alloc"), out.count("// -----")) == (2, 2)
    assert err.startswith(f"{path}:6:1: error:")
