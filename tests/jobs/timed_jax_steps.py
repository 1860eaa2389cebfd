"""As timed_steps.py, in JAX: one jitted step of training. Usage: timed_jax_steps.py MODEL

The transformer has the sizes of PyTorch's. The perceptron's step is about as short as one can be.
"""

import sys
import time

import jax
import jax.numpy as jnp


def dense(inputs, outputs):
    return jnp.ones((inputs, outputs)), jnp.ones(outputs)


def apply(layer, x):
    return x @ layer[0] + layer[1]


def normalise(layer, x):
    return jax.nn.standardize(x) * layer[0] + layer[1]


def transformer_loss(layers, x):
    for joined, out, first, up, down, second in layers:
        heads = jnp.split(apply(joined, x).reshape(8, 64, 12, 64), 3, axis=2)
        x = normalise(first, x + apply(out, jax.nn.dot_product_attention(*heads).reshape(x.shape)))
        x = normalise(second, x + apply(down, jax.nn.relu(apply(up, x))))
    return jnp.square(x).mean()


def perceptron_loss(layers, x):
    for layer in layers:
        x = jnp.tanh(apply(layer, x))
    return x.var()


@jax.jit
def adamw_step(layers, state, inputs):
    gradients = jax.grad(transformer_loss)(layers, inputs)
    means = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, state[0], gradients)
    squares = jax.tree.map(lambda old, new: 0.999 * old + 0.001 * new**2, state[1], gradients)
    layers = jax.tree.map(
        lambda own, mean, square: 0.99999 * own - 1e-3 * mean / (jnp.sqrt(square) + 1e-8),
        *(layers, means, squares),
    )
    return layers, (means, squares)


@jax.jit
def momentum_step(layers, state, inputs):
    gradients = jax.grad(perceptron_loss)(layers, inputs)
    state = jax.tree.map(lambda old, new: 0.9 * old + new, state, gradients)
    return jax.tree.map(jnp.subtract, layers, state), state


if sys.argv[1] == "transformer":
    norm = jnp.ones(256), jnp.zeros(256)
    layers = [
        (dense(256, 768), dense(256, 256), norm, dense(256, 1024), dense(1024, 256), norm)
    ] * 4
    train_step, state, inputs = adamw_step, (layers, layers), jnp.ones((8, 64, 256))
else:
    layers = [dense(64, 64) for _ in range(8)]
    train_step, state, inputs = momentum_step, layers, jnp.ones((64, 64))

for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        layers, state = train_step(layers, state, inputs)
    jax.block_until_ready(layers[0])
    print((time.perf_counter() - start) / int(line), flush=True)
