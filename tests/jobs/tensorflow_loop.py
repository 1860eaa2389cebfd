"""Eager operators and a tf.function. Usage: tensorflow_loop.py FAULT [MEMORY_LIMIT]

Each line that it prints has the time, and the bytes that get_memory_info counts.
"""

import sys
import time

import tensorflow as tf

fault = sys.argv[1]
(gpu,) = tf.config.list_physical_devices("GPU")
if sys.argv[2:]:
    limit = tf.config.LogicalDeviceConfiguration(memory_limit=int(sys.argv[2]))
    tf.config.set_logical_device_configuration(gpu, [limit])


def show():
    print("counter", time.time(), tf.config.experimental.get_memory_info("GPU:0")["current"])


square = tf.zeros((2048, 2048))
show()
shifted = square + 1
show()
weights = tf.Variable(square @ square)


@tf.function
def train_step(inputs):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.relu(inputs @ weights))
    weights.assign_sub(tape.gradient(loss, weights))


train_step(shifted)
show()
del shifted
show()
if fault == "eager":
    padding = tf.zeros(48 << 20)
    large = tf.zeros((4096, 4096))
    squared = large @ large
    product = squared @ large
if fault == "graph":
    train_step(tf.zeros((48000, 2048)))
history = []
for _ in range(200 if fault.startswith("leak") else 0):
    scores = tf.cast(square > 0, tf.float16)
    history.append(scores.numpy()[:1] if fault == "leak-cured" else scores * 2)
