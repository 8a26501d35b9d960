"""One-Shot's output and native runs, for the tests that compare with them."""

import shutil
import subprocess

import pytest

from insitu.ir import parse
from insitu.verify.native import llvm

needs_llvm = pytest.mark.skipif(not llvm.is_installed(), reason="LLVM 22's tools are not installed")

DEFAULT = (
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops",
    *("--canonicalize", "--cse", "--canonicalize"),
)


def one_shot(path, flags=DEFAULT):
    """By `mlir-opt`, since the bindings' One-Shot lacks some dialects."""
    tool = shutil.which("mlir-opt-22") or "mlir-opt"
    return parse(subprocess.check_output([tool, path, *flags], text=True))
