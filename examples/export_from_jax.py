"""Print a small JAX model as StableHLO, for docs/tasks/bufferizing.md. It needs `jax`."""

import jax
import jax.numpy as jnp


def model(x, w1, w2):
    hidden = jax.nn.relu(x @ w1)
    return jnp.concatenate([hidden, jnp.tanh(hidden @ w2)], axis=1)


shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in [(4, 8), (8, 16), (16, 16)]]
print(jax.jit(model).lower(*shapes).as_text())
