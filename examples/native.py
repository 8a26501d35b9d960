"""Compile a buffer program with LLVM 22's tools and a C compiler, and call it on NumPy arrays."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

TO_LLVM = """builtin.module(
    func.func(llvm-request-c-wrappers, convert-linalg-to-loops), expand-strided-metadata,
    lower-affine, convert-scf-to-cf, convert-math-to-llvm, convert-math-to-libm, convert-to-llvm,
    reconcile-unrealized-casts)"""


def build(text):
    """The function `main` of a module that has only MLIR's own dialects."""
    code = run(["mlir-opt-22", f"--pass-pipeline={TO_LLVM}"], text.encode())
    code = run(["mlir-translate-22", "--mlir-to-llvmir"], code)
    code = run(["opt-22", "-O3"], code)
    with tempfile.TemporaryDirectory() as folder:
        compiled, library = Path(folder, "main.o"), Path(folder, "main.so")
        run(["llc-22", "-O3", "-filetype=obj", "-relocation-model=pic", "-o", compiled], code)
        run(["cc", "-shared", compiled, "-o", library, "-lm"], b"")
        return ctypes.CDLL(str(library))._mlir_ciface_main


def run(command, data):
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


def call(function, arguments, ranks):
    """Gives results of `f32` and of these ranks, each a donated argument or a new allocation.

    Only `--results-owned` promises that no result is a constant, a view or another result.
    """
    # A memref is passed as words: its allocation, its data, an offset, the sizes and the strides.
    passed = [
        np.array([*[a.ctypes.data] * 2, 0, *a.shape, *(s // a.itemsize for s in a.strides)])
        for a in arguments
    ]
    lengths = [3 + 2 * rank for rank in ranks]
    returned = np.zeros(sum(lengths), np.int64)
    function(*(ctypes.c_void_p(words.ctypes.data) for words in (returned, *passed)))

    by_address = {a.ctypes.data: a for a in arguments}
    return [
        by_address[words[0]] if words[0] in by_address else take(*words.tolist())
        for words in np.split(returned, np.cumsum(lengths)[:-1])
    ]


def take(allocation, data, offset, *extents):
    """Copies a result into NumPy's hands, and frees it."""
    sizes, strides = np.split(np.array(extents), 2)
    first = np.ctypeslib.as_array((ctypes.c_float * 1).from_address(data + 4 * offset))
    array = np.lib.stride_tricks.as_strided(first, sizes, 4 * strides).copy()
    ctypes.CDLL(None).free(ctypes.c_void_p(allocation))
    return array
