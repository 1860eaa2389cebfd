"""As timed_steps.py, in Paddle."""

import sys
import time

import paddle
from paddle import nn

paddle.set_device("plugin")
model = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024), 4)
optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
inputs = paddle.randn([8, 64, 256])

for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        optimizer.clear_grad(set_to_zero=False)
        model(inputs).square().mean().backward()
        optimizer.step()
    print((time.perf_counter() - start) / int(line), flush=True)
