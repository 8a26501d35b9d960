"""Take a JAX decode step to native code, and hold its results against JAX's. It needs `jax`.

python examples/decode_from_jax.py              # decode, natively and in JAX
python examples/decode_from_jax.py --stablehlo  # only print the step, for the command
"""

import sys

import jax
import jax.numpy as jnp
import native
import numpy as np

import insitu

BATCH, HEADS, LENGTH, WIDTH = 2, 4, 128, 16
MODEL = HEADS * WIDTH


def step(w_in, w_out, x, keys, values, position):
    """One token of attention for each sequence, which stands at a position of its own."""
    q, k, v = (x @ w_in).reshape(BATCH, 3, HEADS, WIDTH).swapaxes(0, 1)
    keys = keys.at[jnp.arange(BATCH), position].set(k)
    values = values.at[jnp.arange(BATCH), position].set(v)
    scores = jnp.einsum("bhw,blhw->bhl", q, keys) / WIDTH**0.5
    is_seen = jnp.arange(LENGTH) <= position[:, None, None]
    weights = jax.nn.softmax(jnp.where(is_seen, scores, -1e30))
    mixed = jnp.einsum("bhl,blhw->bhw", weights, values).reshape(BATCH, MODEL)
    return x + jax.nn.gelu(mixed @ w_out), keys, values


random = np.random.default_rng(0)
w_in, w_out, x = (
    random.normal(0, 0.2, shape).astype(np.float32)
    for shape in [(MODEL, 3 * MODEL), (MODEL, MODEL), (BATCH, MODEL)]
)
keys, values = (np.zeros((BATCH, LENGTH, HEADS, WIDTH), np.float32) for _ in range(2))
position = np.array([0, 5], np.int32)

jitted = jax.jit(step, donate_argnames=("keys", "values"))
lowered = jitted.lower(w_in, w_out, x, keys, values, position)
if sys.argv[1:] == ["--stablehlo"]:
    print(lowered.as_text())
    sys.exit()

options = insitu.Options(fuse=True, dealloc=True, copy_op="linalg.copy")
done = insitu.bufferize(lowered, options)
print(f"{done.report.status}: {done.report.cost.copied:,} bytes copied in each step")

compiled = native.build(done.text)

expected = jnp.array(x), jnp.array(keys), jnp.array(values)
for token in range(8):
    expected = jitted(w_in, w_out, *expected, position + token)
    arguments = w_in, w_out, x, keys, values, position + token
    x, new_keys, new_values = native.call(compiled, arguments, ranks=[2, 4, 4])
    assert new_keys is keys and new_values is values  # updated where they lie
    for ours, theirs in zip((x, keys, values), expected, strict=True):
        np.testing.assert_allclose(ours, np.array(theirs), rtol=1e-3, atol=1e-4)
print("8 native steps match JAX")
