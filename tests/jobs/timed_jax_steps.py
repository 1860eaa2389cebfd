"""As timed_steps.py, in JAX: one jitted step of a perceptron with momentum, with 32 arrays."""

import sys
import time

import jax
import jax.numpy as jnp


def loss(layers, inputs):
    for weight, bias in layers:
        inputs = jnp.tanh(inputs @ weight + bias)
    return inputs.var()


@jax.jit
def train_step(layers, momenta, inputs):
    momenta = jax.tree.map(
        lambda old, new: 0.9 * old + new, momenta, jax.grad(loss)(layers, inputs)
    )
    return jax.tree.map(jnp.subtract, layers, momenta), momenta


layers = momenta = [(jnp.ones((64, 64)), jnp.ones(64)) for _ in range(8)]
inputs = jnp.ones((64, 64))

for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        layers, momenta = train_step(layers, momenta, inputs)
    jax.block_until_ready(layers[0])
    print((time.perf_counter() - start) / int(line), flush=True)
