"""JAX and PyTorch themselves. `make test-front-ends` installs them, and runs these."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import insitu
from insitu.verify.native import llvm

EXAMPLES = Path(__file__).parents[3] / "examples"
jax = pytest.importorskip("jax")
X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)


@pytest.mark.skipif(not llvm.is_installed(), reason="needs LLVM 22")
@pytest.mark.parametrize(
    ("script", "package", "shown"),
    [
        ("jax", "jax", "optimal: 512 bytes copied in each step\n8 native steps match JAX\n"),
        ("torch", "torch_mlir", "8 native steps match PyTorch\n"),
    ],
)
def test_a_decode_step_runs_natively(script, package, shown):
    pytest.importorskip(package)
    command = [sys.executable, EXAMPLES / f"decode_from_{script}.py"]
    assert subprocess.check_output(command, text=True).endswith(shown)


def test_drawn_programs_give_what_xla_gives():
    command = [sys.executable, "-m", "benchmarks.lowering", "--count=70", "--prove-every=5"]
    command += ["--native-every=25" if llvm.is_installed() else "--native-every=0"]
    done = subprocess.run(command, cwd=EXAMPLES.parent, capture_output=True, text=True)
    assert done.returncode == 0 and "70 interpreted right" in done.stdout, done.stdout + done.stderr


def assert_gives(source, function, x):
    done = insitu.bufferize(source, insitu.Options(lower=True))
    found = insitu.run(done.program, inputs=[x]).results
    for ours, theirs in zip(found, jax.tree.leaves(jax.jit(function)(x)), strict=True):
        np.testing.assert_allclose(ours.filled(0), theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.cumsum(0),
        lambda x: jax.lax.top_k(x, 2),
        lambda x: jax.numpy.pad(x[1:], 1).reshape(-1, 2),
        lambda x: jax.nn.gelu(x, approximate=False) - x.mean(0),
        lambda x: x.at[:, 1].set(0.0)[x.argmax(0)],
    ],
    ids=["cumsum", "top_k", "reshape", "gelu", "indexing"],
)
def test_a_function_is_exported_with_a_symbolic_dimension(function):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4"), np.float32)
    assert_gives(
        insitu.parse(jax.export.export(jax.jit(function))(shape).mlir_module()), function, X
    )


def test_a_serialized_export_is_read():
    exported = jax.export.export(jax.jit(jax.numpy.sort))(X)
    assert_gives(insitu.parse(exported.mlir_module_serialized), jax.numpy.sort, X)


def test_an_exported_top_k_is_not_a_whole_sort():
    exported = jax.export.export(jax.jit(lambda x: jax.lax.top_k(x, 2)))(X)
    text = insitu.bufferize(insitu.parse(exported.mlir_module()), insitu.Options(lower=True)).text
    assert "iree_linalg_ext.topk" in text and "iree_linalg_ext.sort" not in text


def test_an_approximate_top_k_is_exact():
    function = jax.jit(lambda x: jax.lax.approx_max_k(x, 2))
    assert_gives(function.lower(X), function, X)


def test_errors_point_at_the_python_source():
    lowered = jax.jit(lambda x: jax.pure_callback(np.sin, x, x)).lower(X)
    with pytest.raises(insitu.InputError, match=r"cannot lower 'stablehlo\.custom_call'") as caught:
        insitu.bufferize(lowered)
    assert caught.value.location.file == __file__


def test_a_function_that_is_only_jitted_is_told_what_is_missing():
    with pytest.raises(TypeError, match=r"pass its \.lower"):
        insitu.bufferize(jax.jit(abs))
