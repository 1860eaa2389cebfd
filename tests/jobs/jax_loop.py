"""A jitted training step. Usage: jax_loop.py FAULT [BATCH]

Each line that it prints has the time, and JAX's bytes_in_use.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy

fault = sys.argv[1]
batch = int(sys.argv[2]) if sys.argv[2:] else 256
(device,) = jax.devices()
assert device.platform == "gpu"


def show(*arrays):
    jax.block_until_ready(arrays)
    print("counter", time.time(), device.memory_stats()["bytes_in_use"], flush=True)


def predict(weights, inputs):
    for scale in weights.values():
        inputs = jnp.tanh(jnp.cumsum(inputs * scale, axis=0))
    return inputs


@jax.jit
def train_step(weights, inputs):
    gradients = jax.grad(lambda weights: predict(weights, inputs).var())(weights)
    return jax.tree.map(jnp.subtract, weights, gradients), inputs * weights["first"]


weights = {"first": jax.device_put(numpy.ones(4096, "f")), "second": jnp.ones(4096)}
inputs = jnp.ones((batch, 4096))
show(weights, inputs)
history = []
for _ in range(60 if fault.startswith("leak") else 3):
    weights, outputs = train_step(weights, inputs)
    show(weights, outputs)
    if fault.startswith("leak"):
        history.append(jax.device_get(outputs) if fault == "leak-cured" else outputs)
    del outputs

doubled = jax.jit(lambda array: array * 2, donate_argnums=0)(inputs)
show(doubled)
doubled.delete()
show()
