"""JAX and PyTorch themselves. `make test-front-ends` installs them, and runs these."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import insitu
from insitu.verify.native import llvm

EXAMPLES = Path(__file__).parents[2] / "examples"
jax = pytest.importorskip("jax")


@pytest.mark.skipif(not llvm.is_installed(), reason="needs LLVM 22")
@pytest.mark.parametrize(
    ("script", "package", "shown"),
    [
        ("jax", "jax", "optimal: 0 bytes copied in each step\n8 native steps match JAX\n"),
        ("torch", "torch_mlir", "8 native steps match PyTorch\n"),
    ],
)
def test_a_decode_step_runs_natively(script, package, shown):
    pytest.importorskip(package)
    command = [sys.executable, EXAMPLES / f"decode_from_{script}.py"]
    assert subprocess.check_output(command, text=True).endswith(shown)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jax.numpy.abs(jax.numpy.fft.rfft(x)),
        lambda x: jax.numpy.sort(x) + x,
        lambda x: x.cumsum(1) * x,
        lambda x: jax.lax.top_k(x, 3)[0],
        lambda x: x.at[jax.numpy.array([1, 1])].add(x) - x,
    ],
    ids=["fft", "sort", "scan", "topk", "scatter"],
)
def test_one_call_gives_the_buffer_program_of_a_jitted_function(function):
    x = np.random.default_rng(0).normal(size=(2, 8)).astype(np.float32)
    done = insitu.bufferize(jax.jit(function).lower(x))
    assert "iree_linalg_ext" in done.text
    (result,) = insitu.run(done.program, inputs=[x]).results
    np.testing.assert_allclose(result.filled(np.nan), jax.jit(function)(x), rtol=1e-4, atol=1e-5)


def test_errors_point_at_the_python_source():
    with pytest.raises(insitu.InputError, match="IREE's lowering") as caught:
        insitu.bufferize(jax.jit(lambda x: jax.numpy.fft.fft(x) * 2).lower(np.ones(8, np.float32)))
    assert caught.value.location.file == __file__


def test_a_function_that_is_only_jitted_is_told_what_is_missing():
    with pytest.raises(TypeError, match=r"pass its \.lower"):
        insitu.bufferize(jax.jit(abs))
