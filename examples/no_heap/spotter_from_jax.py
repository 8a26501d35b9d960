"""A keyword spotter that hears one frame of sound at a time. It needs `jax`.

python spotter_from_jax.py export > spotter.mlir   # the step, as StableHLO
python spotter_from_jax.py check ./spotter         # hold the C program against JAX
"""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

BANDS, WINDOW, WIDTH, WORDS, FRAMES = 16, 8, 16, 4, 100

random = np.random.default_rng(0)  # in the place of trained weights
w_conv, w_gates, w_new, w_out = (
    random.normal(0, 0.2, shape).astype(np.float32)
    for shape in [(WIDTH, BANDS, 3), (2 * WIDTH, 2 * WIDTH), (2 * WIDTH, WIDTH), (WIDTH, WORDS)]
)


def step(frame, window, hidden):
    """A convolution over the latest frames, a gated recurrent unit, and the odds of each word."""
    window = jnp.concatenate([window[:, 1:], frame[:, None]], axis=1)
    features = jax.nn.relu(jax.lax.conv(window[None], w_conv, (1,), "VALID"))[0].mean(axis=1)
    update, reset = jnp.split(jax.nn.sigmoid(jnp.concatenate([features, hidden]) @ w_gates), 2)
    new = jnp.tanh(jnp.concatenate([features, reset * hidden]) @ w_new)
    hidden = update * new + (1 - update) * hidden
    return {"odds": jax.nn.softmax(hidden @ w_out), "window": window, "hidden": hidden}


jitted = jax.jit(step, donate_argnames=("window", "hidden"))
frames = random.normal(size=(FRAMES, BANDS)).astype(np.float32)
state = jnp.zeros((BANDS, WINDOW)), jnp.zeros(WIDTH)

match sys.argv[1:]:
    case ["export"]:
        jax.config.update("jax_traceback_in_locations_limit", 0)  # so that it names no file
        text = jitted.lower(frames[0], *state).as_text(debug_info=True)  # which keeps the names
        print(text.rstrip())
    case ["check", program]:
        written = subprocess.check_output([program], input=frames.tobytes())
        found = np.frombuffer(written, np.float32).reshape(FRAMES, WORDS)
        for frame, odds in zip(frames, found, strict=True):
            expected = jitted(frame, *state)
            np.testing.assert_allclose(odds, expected["odds"], rtol=1e-4, atol=1e-6)
            state = expected["window"], expected["hidden"]
        print(f"{FRAMES} frames match JAX")
    case _:
        sys.exit(__doc__)
