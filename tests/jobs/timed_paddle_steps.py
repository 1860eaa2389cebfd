"""As timed_steps.py, in Paddle. The tensors are tiny, since its operators run on the CPU here."""

import sys
import time

import paddle
from paddle import nn

paddle.set_device("plugin")
model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 4)
optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
inputs = paddle.randn([1, 4, 8])

for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        optimizer.clear_grad(set_to_zero=False)
        model(inputs).square().mean().backward()
        optimizer.step()
    print((time.perf_counter() - start) / int(line), flush=True)
